"""Corpora that are already Python objects: lists of records, data frames and Hugging Face datasets."""

from collections.abc import Mapping
from typing import Any

from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import TABLE_OPTIONS, Options
from unprobe.corpus.part import Part
from unprobe.corpus.splits import SPLIT_NAMES
from unprobe.corpus.table import Table, keep_fields, table_of_records
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError


def read_objects(data: Any, options: Options) -> list[tuple[str | None, Part]]:
    options.allow_only(TABLE_OPTIONS, "data in memory")
    if not isinstance(data, Mapping):
        return [(None, _read_records("data", data, options))]
    splits = [SPLIT_NAMES.get(str(key).lower()) for key in data]
    if not splits or None in splits or len(set(splits)) < len(splits):
        raise UnprobeError(
            f"A dict of splits takes the keys train, dev (or validation) and test, each once, "
            f"not ({name_some(data, 10)})."
        )
    return [(split, _read_records(str(key), data[key], options)) for split, key in zip(splits, data, strict=True)]


def _read_records(name: str, records: Any, options: Options) -> Part:
    features = getattr(records, "features", None)
    if hasattr(records, "with_format"):
        records = records.with_format(None)
    elif hasattr(records, "iloc") and hasattr(records, "columns"):
        if not records.columns.is_unique:
            raise UnprobeError(f"{name}: two columns have the same name ({name_some(records.columns, 30)}).")
        records = records.astype(object).where(records.notna(), None).to_dict("records")
    elif not isinstance(records, list | tuple):
        raise UnprobeError(
            f"{name} is of type {type(records).__name__}. A corpus is a path, a list of records, "
            "a dict of such lists by split, or a Hugging Face dataset."
        )
    table = keep_fields(table_of_records(name, enumerate(records), unit="record"), options.columns)
    for column, feature in (features or {}).items():
        inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
        if column in table.columns and (classes := getattr(inner, "names", None)):
            _name_classes(table, column, classes)
    return interpret(table, options)


def _name_classes(table: Table, column: str, classes: list[str]) -> None:
    def name(row: int, value: Any) -> Any:
        if isinstance(value, list):
            return [name(row, item) for item in value]
        if not isinstance(value, int) or not 0 <= value < len(classes):
            raise table.fault(row, f"{column} is {value}, which is no class. Are the labels of this split withheld?")
        return classes[value]

    table.columns[column] = [name(row, cell) for row, cell in enumerate(table.columns[column])]
