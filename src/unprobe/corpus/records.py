"""Records into a Table: those of JSON and Parquet, and lists, data frames and datasets that are already in Python."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from unprobe.corpus.names import canonical
from unprobe.corpus.table import Number, Table, check_distinct
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError

_MOST_FIELDS = 1000
_NOT_SCORED = -100  # what transformers puts in the place of a label


def table_of_records(name: str, records: Iterable[tuple[int, Any]], unit: str = "record") -> Table:
    """A key that a record lacks becomes a missing value, which is reported if its column is used."""
    table = Table(name, {}, [], unit=unit)
    for row, (line, record) in enumerate(records):
        table.lines.append(line)
        if not isinstance(record, Mapping | str):
            raise table.fault(row, 'not a record of named fields, such as {"tokens": [...], "tags": [...]}.')
        for key, value in ({"text": record} if isinstance(record, str) else record).items():
            cells = table.columns.setdefault(str(key), [])
            cells += [*[None] * (row - len(cells)), _plain(value)]
        if len(table.columns) > _MOST_FIELDS:
            raise table.fault(row, f"more than {_MOST_FIELDS:,} different fields.")
    for cells in table.columns.values():
        cells += [None] * (len(table.lines) - len(cells))
    return table


def _plain(value: Any, nested: bool = False) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Decimal | date):
        return Number(value) if isinstance(value, Decimal) else str(value)
    return [_plain(item, True) for item in value] if isinstance(value, list | tuple) and not nested else value


def table_of_objects(name: str, records: Any) -> Table:
    if hasattr(records, "with_format"):
        table = table_of_records(name, enumerate(records.with_format(None)))
        return with_class_names(table, records.features.to_dict() if records.features else {})
    if hasattr(records, "iloc") and hasattr(records, "columns"):
        check_distinct(name, list(records.columns))
        records = records.astype(object).where(records.notna(), None).to_dict("records")
    elif not isinstance(records, list | tuple):
        raise UnprobeError(f"{name} is of type {type(records).__name__}: no path, list of records, frame or dataset.")
    return table_of_records(name, enumerate(records))


def keep_fields(table: Table, keys: Sequence[str] | None) -> Table:
    """Records name their own fields, so for them `columns` chooses among those."""
    if absent := [key for key in keys or () if key not in table.columns]:
        raise UnprobeError(f"{table.name} has no field {name_some(absent)}. It has {name_some(table.columns, 30)}.")
    table.columns = {key: table.columns[key] for key in keys or table.columns}
    return table


def with_class_names(table: Table, features: Mapping[str, Any]) -> Table:
    """Hugging Face stores a class as its number, and the names among the data set's features."""

    def named(row: int, column: str, value: Any, classes: list[str]) -> Any:
        if isinstance(value, list):
            return [named(row, column, item, classes) for item in value]
        if not isinstance(value, int) or value == _NOT_SCORED:
            return value
        cause = f"{column} is {value}, which is no class. Are the labels of this split withheld?"
        return classes[value] if 0 <= value < len(classes) else table.gap(row, cause)

    for column in features.keys() & table.columns.keys():
        feature = features[column]
        if classes := (feature[0] if isinstance(feature, list) else feature.get("feature", feature)).get("names"):
            table.class_names[canonical(column)] = classes
            table.columns[column] = [named(at, column, cell, classes) for at, cell in enumerate(table.columns[column])]
    return table
