"""Cells of text that stand for lists: as pandas writes them to CSV, or with spaces between their items."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.table import Table, is_missing

_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++)"""
_LIST = re.compile(rf"\[\s*+{_ITEM}(?:(?:\s*+,\s*+|\s++){_ITEM})*+\s*+\]")


def unpack_lists(table: Table, column: str, spaced: bool) -> None:
    if isinstance(first := table.columns[column][0], str) and _LIST.fullmatch(first) and re.search("['\"]", first):
        for name, cells in table.columns.items():
            if isinstance(cells[0], str) and _LIST.fullmatch(cells[0]):
                table.columns[name] = [_parsed(table, row, name, cell) for row, cell in enumerate(cells)]
    elif spaced and (parallel := parallel_columns(table, column)):
        for name in (column, *parallel):
            table.columns[name] = [cell.split() if isinstance(cell, str) else cell for cell in table.columns[name]]


def _parsed(table: Table, row: int, column: str, cell: Any) -> list[Any] | None:
    if is_missing(cell):
        return None
    if isinstance(cell, str) and _LIST.fullmatch(cell):
        with suppress(ValueError):
            return json.loads(cell)
        # Item by item: Python would run the comma-less items of a printed NumPy array together.
        with suppress(ValueError, SyntaxError, Warning), warnings.catch_warnings(action="error"):
            return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
    raise table.fault(row, f"{column} is not a list like the one in the first row.")


def parallel_columns(table: Table, column: str) -> list[str]:
    """Columns that, in most rows, have a space-separated item for each of several words."""

    def items(name: str, row: int) -> int:
        return len(cell.split()) if isinstance(cell := table.columns[name][row], str) else 0

    several = {row: length for row in range(len(table.lines)) if (length := items(column, row)) > 1}
    others = [name for name in table.columns if name != column and name not in names.TEXT]
    matches = {name: sum(items(name, row) == length for row, length in several.items()) for name in others}
    return [name for name in others if matches[name] > 0.8 * len(several) and len(several) > len(table.lines) / 2]
