"""Named columns of cells: the common ground of CSV, JSON, Parquet, workbooks and Python records."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError


class Trimmed(str):
    """A cell without the blanks round it, which remembers them in case it turns out to be a text."""

    written: str


class Number(str):
    """A number of a JSON file, as it was written."""


class Gap(str):
    """An empty label. It is an error only if it is used, so it remembers what to say then."""

    cause: str


@dataclass
class Table:
    name: str
    columns: dict[str, list[Any]]
    lines: list[int]  # where each row starts
    breaks: dict[int, int] = field(default_factory=dict)  # row -> the first of the blank lines just above it
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    unnamed: dict[int, list[str]] = field(default_factory=dict)  # columns with a blank header, by their position
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of the columns that were stored as numbers
    lost_returns: bool = False  # whether line breaks inside its cells were CR LF, and are now LF

    def where(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.lines[row]}"

    def fault(self, row: int, cause: str) -> UnprobeError:
        return UnprobeError(f"{self.where(row)}: {cause}")

    def choose(self, chosen: str | None, usual: Sequence[str], flag: str) -> str | None:
        """The column that an option names, or else the one that has a usual name."""
        if chosen is not None and names.canonical(chosen) not in self.columns:
            raise UnprobeError(f"{self.name} has no column {chosen!r} ({flag}). It has {name_some(self.columns, 30)}.")
        found = [names.canonical(chosen)] if chosen else [name for name in usual if name in self.columns]
        if len(found) > 1:
            raise UnprobeError(f"{self.name} has the columns {name_some(found)}. Choose one with {flag}.")
        return found[0] if found else None

    def text(self, row: int, column: str, value: Any) -> str:
        """A cell, or an item of a list in one, as a string."""
        if isinstance(value, str):
            if not value.isascii() and re.search("[\ud800-\udfff]", value):
                raise self.fault(row, f"{column} holds half of a surrogate pair, which is not a character.")
            return str(value)
        if is_missing(value):
            raise self.fault(row, f"no value for {column}.")
        if not isinstance(value, int | float):
            raise self.fault(row, f"{column} holds a {type(value).__name__} where text or a number belongs.")
        return str(value).lower()

    def texts(self, column: str) -> list[str]:
        values = [self.text(row, column, cell) for row, cell in enumerate(self.columns[column])]
        for row, value in enumerate(values):
            if not value.strip(" \t"):
                raise self.fault(row, f"no value for {column}.")
        return values

    def gap(self, row: int, cause: str) -> Gap:
        gap = Gap()
        gap.cause = f"{self.where(row)}: {cause}"
        return gap

    def label(self, row: int, column: str, value: Any) -> str:
        if is_missing(value) or not (label := self.text(row, column, value).strip()):
            return value if isinstance(value, Gap) else self.gap(row, f"no value for {column}.")
        # An accent typed as one character or as two is the same label.
        return label if label.isascii() else unicodedata.normalize("NFC", label)

    def labels(self, column: str) -> list[str]:
        return [self.label(row, column, value) for row, value in enumerate(self.columns[column])]

    def tasks_and_extras(self, taken: Sequence[str | None], lists: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The columns that label most rows, and the others that hold plain values."""
        tasks = []
        for name, cells in self.columns.items():
            fitting = sum(map(_is_tag_list if lists else _is_label, cells))
            expected = name in names.LABEL and (fitting > 0 or all(map(is_missing, cells)))
            if name not in taken and (fitting >= len(cells) / 2 or (fitting > 0 and lists) or expected):
                tasks.append(name)
        others = [name for name in self.columns if name not in tasks]
        if unused := name_some((name for name in others if name not in taken), 20):
            kind = "list of tags" if lists else "single label"
            self.notes.append(f"{self.name}: columns that are no default tasks, as most rows have no {kind}: {unused}.")
        plain = [name for name in others if all(_is_label(cell) or is_missing(cell) for cell in self.columns[name])]
        return tuple(tasks), tuple(plain)


def gap_fault(task: str, tags: Iterable[str]) -> UnprobeError:
    cause = getattr(next(tag for tag in tags if not tag), "cause", f"Some rows have no {task}.")
    return UnprobeError(f"{cause} Fill it in, use other columns, or leave such rows out with --ignore-label ''.")


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or (isinstance(value, str) and not value)


def with_numbers(cell: Any) -> Any:
    """The cell as JSON would give it: in plain lists, and with its numbers as numbers."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, dict):
        return {key: with_numbers(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(with_numbers, cell))
    cell = json.loads(cell) if isinstance(cell, Number) else cell
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str | int | float) and not is_missing(cell)


def _is_tag_list(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and not isinstance(cell[0], list | dict)


def check_distinct(name: str, columns: Sequence[str]) -> None:
    if len(set(columns)) < len(columns):
        raise UnprobeError(f"{name}: two columns have the same name ({name_some(columns, 30)}).")
