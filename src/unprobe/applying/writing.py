"""Writing rows as CSV, TSV or JSON Lines, in which users' text stays text."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from unprobe.corpus.table import with_numbers
from unprobe.errors import UnprobeError
from unprobe.report.exports import not_a_formula
from unprobe.storage import atomic_path

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
Rows = Iterable[Sequence[Any]]


def _as_json(cell: Any) -> str:
    return json.dumps(with_numbers(cell), ensure_ascii=False, default=str)


def _for_spreadsheet(cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return _as_json(cell)
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell if isinstance(cell, str) and _NUMBER.fullmatch(cell.strip()) else not_a_formula(cell)


def _write_delimited(file: TextIO, header: Sequence[str], rows: Rows, delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(map(not_a_formula, header))
    writer.writerows(map(_for_spreadsheet, row) for row in rows)


def _write_lines(file: TextIO, header: Sequence[str], rows: Rows) -> None:
    file.writelines(_as_json(dict(zip(header, row, strict=True))) + "\n" for row in rows)


_WRITERS: dict[str, Callable[[TextIO, Sequence[str], Rows], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".jsonl": _write_lines,
}


def check_out(out: Path) -> None:
    if not (out.suffix.lower() in _WRITERS or is_page(out)) or out.is_dir():
        raise UnprobeError(f"--out must be a file that ends in {', '.join(_WRITERS)} or .html, and not {out.name}.")


def is_page(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() == ".html"


def write_rows(out: Path, header: Sequence[str], rows: Rows) -> None:
    # Half of a surrogate pair, in a column that is only passed through, is written as its JSON escape.
    with (
        atomic_path(out) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        _WRITERS[out.suffix.lower()](file, header, rows)
