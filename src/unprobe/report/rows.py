"""Typed rows, and the flat tables that they are stored in.

A row is a frozen dataclass. An `Interval` in it takes three columns, and a dataclass in it takes those of its fields.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from unprobe.metrics.estimate import Interval

Scalar = str | int | float | bool | None
Columns = dict[str, Scalar]
ENDINGS = ("", "_low", "_high")


class Row:
    """`table` names the table that rows of this class go in."""

    table: ClassVar[str]

    def to_row(self) -> Columns:
        return columns_of(self)

    def order(self) -> tuple[int, ...]:
        """Rows are stored by this, and otherwise as they were made."""
        return ()


Kind = TypeVar("Kind", bound=Row)


@dataclass(frozen=True)
class Column:
    """In `Annotated`, it names the column of a field that is called something else.

    `{}` stands for the name of the field that holds this one's dataclass, so that a row can have several of those.
    """

    name: str


@cache
def layout_of(kind: Any, holder: str = "") -> list[tuple[str, str, Any]]:
    """Each field's name, its column, and its type. An optional interval counts as an interval."""
    hints, layout = get_type_hints(kind, include_extras=True), []
    for name in (part.name for part in fields(kind)):
        hint, column = get_args(hints[name]) if get_origin(hints[name]) is Annotated else (hints[name], Column(name))
        layout.append((name, column.name.format(holder), Interval if hint == Interval | None else hint))
    return layout


def _is_intervals_by_name(kind: Any) -> bool:
    return get_origin(kind) is dict and get_args(kind)[1] is Interval


def _interval_columns(name: str, interval: Interval | None) -> Columns:
    values = (interval.value, interval.low, interval.high) if interval else (None, None, None)
    return {name + ending: value for ending, value in zip(ENDINGS, values, strict=True)}


def columns_of(value: object, holder: str = "") -> Columns:
    columns: Columns = {}
    for name, column, kind in layout_of(type(value), holder):  # type: ignore[arg-type]
        content = getattr(value, name)
        if kind is Interval:
            columns |= _interval_columns(column, content)
        elif _is_intervals_by_name(kind):
            for metric, interval in content.items():
                columns |= _interval_columns(metric, interval)
        elif is_dataclass(kind):
            columns |= columns_of(content, name)
        else:
            columns[column] = content.item() if isinstance(content, np.generic) else content
    return columns


def _interval_in(columns: Mapping[str, Any], name: str) -> Interval | None:
    return None if columns.get(name) is None else Interval(*(columns[name + ending] for ending in ENDINGS))


def intervals_in(columns: Mapping[str, Scalar]) -> dict[str, Interval]:
    return {name: found for name in columns if f"{name}_low" in columns and (found := _interval_in(columns, name))}


def _built(kind: Any, columns: Mapping[str, Scalar], holder: str = "") -> Any:
    """A column that an earlier release did not write is None."""
    values: dict[str, object] = {}
    for name, column, part in layout_of(kind, holder):
        if part is Interval:
            values[name] = _interval_in(columns, column)
        elif _is_intervals_by_name(part):
            others = {column for _, column, _ in layout_of(kind)}
            values[name] = {metric: found for metric, found in intervals_in(columns).items() if metric not in others}
        else:
            values[name] = _built(part, columns, name) if is_dataclass(part) else columns.get(column)
    return kind(**values)


class Tables:
    """All the rows of a run. `stored` is what results.json holds."""

    def __init__(self, stored: Mapping[str, list[Columns]]) -> None:
        self.stored = {name: rows for name, rows in stored.items() if rows}

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Tables":
        stored: dict[str, list[Columns]] = {}
        for row in sorted(rows, key=lambda row: row.order()):
            stored.setdefault(row.table, []).append(row.to_row())
        return cls(stored)

    def __add__(self, other: "Tables") -> "Tables":
        names = dict.fromkeys([*self.stored, *other.stored])
        return Tables({name: [*self.stored.get(name, []), *other.stored.get(name, [])] for name in names})

    def marked(self, **columns: Scalar) -> "Tables":
        """With these columns first in every row."""
        return Tables({name: [columns | row for row in rows] for name, rows in self.stored.items()})

    def narrowed(self, column: str, value: Scalar, only: str | None = None) -> "Tables":
        """Without the rows that have another value in that column, in every table or `only` in one."""
        return Tables(
            {
                name: [row for row in rows if row.get(column, value) == value] if only in (None, name) else rows
                for name, rows in self.stored.items()
            }
        )

    def of_model(self, label: str | None) -> "Tables":
        """One model's rows, in a study of several. A study of one has no label."""
        return self.narrowed("model", label) if label else self

    def without(self, column: str, values: Collection[Scalar]) -> "Tables":
        """Without the rows that have any of these values in that column."""
        return Tables(
            {name: [row for row in rows if row.get(column) not in values] for name, rows in self.stored.items()}
        )

    def rows(self, kind: type[Kind], /, *parts: object, **columns: Scalar) -> list[Kind]:
        """The rows of that class that have these parts, such as an erasure, and these values in these columns."""
        for part in parts:
            columns = columns_of(part) | columns
        wanted, stored = columns.items(), self.stored.get(kind.table, [])
        return [_built(kind, row) for row in stored if all(row.get(column) == value for column, value in wanted)]

    def frame(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.stored.get(name, [])).convert_dtypes()
