"""Named columns of cells: the common ground of CSV, TSV, JSON Lines and Python records."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError


class Trimmed(str):
    """A cell without the blanks round it, which remembers them in case it turns out to be a text."""

    written: str


def trimmed(cell: str) -> str:
    if (bare := cell.strip(" \t")) == cell:
        return cell
    remembering = Trimmed(bare)
    remembering.written = cell
    return remembering


@dataclass
class Table:
    name: str
    columns: dict[str, list[Any]]
    lines: list[int]  # where each row starts
    breaks: dict[int, int] = field(default_factory=dict)  # row -> the first of the blank lines just above it
    notes: list[str] = field(default_factory=list)
    unit: str = "line"

    def where(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.lines[row]}"

    def fault(self, row: int, cause: str) -> UnprobeError:
        return UnprobeError(f"{self.where(row)}: {cause}")

    def text(self, row: int, column: str, value: Any) -> str:
        """A cell, or an item of a list in one, as a string."""
        if isinstance(value, str):
            if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
                raise self.fault(row, f"{column} holds half of a surrogate pair, which is not a character.")
            return str(value)
        if is_missing(value):
            raise self.fault(row, f"no value for {column}.")
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            return str(value)
        raise self.fault(row, f"{column} holds a {type(value).__name__} where text or a number belongs.")

    def label(self, row: int, column: str, value: Any) -> str:
        if not (label := self.text(row, column, value).strip()):
            raise self.fault(row, f"no value for {column}.")
        # An accent typed as one character or as two is the same label.
        return label if label.isascii() else unicodedata.normalize("NFC", label)

    def labels(self, column: str) -> list[str]:
        return [self.label(row, column, value) for row, value in enumerate(self.columns[column])]


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or (isinstance(value, str) and not value)


def table_of_records(name: str, records: Iterable[tuple[int, Any]], unit: str = "line") -> Table:
    """A key that a record lacks becomes a missing value, which is reported if its column is used."""
    table = Table(name, {}, [], unit=unit)
    for row, (line, record) in enumerate(records):
        table.lines.append(line)
        if not isinstance(record, Mapping):
            raise table.fault(row, 'not a record of named fields, such as {"tokens": [...], "tags": [...]}.')
        for key, value in record.items():
            if str(key) not in table.columns:
                if len(table.columns) >= 1000:
                    raise table.fault(row, "more than 1,000 different fields.")
                table.columns[str(key)] = []
            cells = table.columns[str(key)]
            cells += [*[None] * (row - len(cells)), _plain(value)]
    for cells in table.columns.values():
        cells += [None] * (len(table.lines) - len(cells))
    return table


def keep_fields(table: Table, keys: Sequence[str] | None) -> Table:
    """Records name their own fields, so for them `columns` chooses among those."""
    if keys is not None:
        if absent := [key for key in keys if key not in table.columns]:
            raise UnprobeError(f"{table.name} has no field {name_some(absent)}. It has {name_some(table.columns, 30)}.")
        table.columns = {key: table.columns[key] for key in keys}
    return table


def _plain(value: Any, nested: bool = False) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item, True) for item in value] if isinstance(value, list | tuple) and not nested else value
