"""The table that labels users' own arrays. Row i labels row i of each array, and it needs no text."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.corpus import names
from unprobe.corpus.chats import holds_chats
from unprobe.corpus.headers import is_free_text
from unprobe.corpus.labels import read_label_table
from unprobe.corpus.layouts import flattened
from unprobe.corpus.multi_label import pack_labels, unpack_labels
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part, Sentence, joined
from unprobe.corpus.reading import read_part
from unprobe.corpus.records import keep_fields, table_of_objects
from unprobe.corpus.source import Source, fault
from unprobe.corpus.splits import SPLITS, take_splits
from unprobe.corpus.table import Table, check_distinct
from unprobe.errors import UnprobeError

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".arrow", ".xlsx", ".xls", ".ods", ".npy")


def read_labelled_rows(data: Any, options: Options) -> tuple[str, Part]:
    """Its name and its rows. Any texts are read as a corpus's are, since they show which rows are copies."""
    options.check()
    tables = _tables_in(data, options)
    if tables and not any(_has_text(table, options) for table in tables.values()):
        parts = [(split, _without_text(table, options)) for split, table in tables.items()]
        unpack_labels(whole := joined(parts), options.multi_label)
        return (tables[None].name if None in tables else "data"), whole
    name, whole = read_part(data, options)
    is_folder = isinstance(data, str | os.PathLike) and whole.table is None and not Path(data).expanduser().is_file()
    if is_folder and whole.splits != sorted(whole.splits, key=SPLITS.index):
        raise UnprobeError(
            f"{name} has several files, so the order of its rows is ambiguous. Give one table, with a column of splits."
        )
    return name, whole


def keyed_by(whole: Part, keys: np.ndarray) -> None:
    """Give rows that have no text these keys in its place."""
    for at, sentence in enumerate(whole.sentences):
        whole.sentences[at] = Sentence((f"{keys[sentence.place]:x}",), sentence.tags, place=sentence.place)


def _tables_in(data: Any, options: Options) -> dict[str | None, Table]:
    """By their split. There are none if it is in a format that is no table."""
    if isinstance(data, Mapping):
        splits = [names.SPLIT_OF_FILE.get(str(key).lower()) for key in data]
        if None in splits or len(set(splits)) < len(splits):
            return {}
        return {split: table_of_objects(str(key), data[key]) for split, key in zip(splits, data, strict=True)}
    if not isinstance(data, str | os.PathLike):
        return {None: keep_fields(table_of_objects("data", data), options.columns)}
    if options.format or options.columns or options.span or Path(data).expanduser().is_dir():
        return {}
    source = Source.from_path(data, options.encoding)
    is_list = source.suffix == ".txt" and all(len(line.split()) == 1 for line in source.head)
    return {None: read_label_table(source)} if is_list or source.suffix in _TABLES else {}


def _has_text(table: Table, options: Options) -> bool:
    if options.text_column or options.word_column:
        return options.text_column != names.SKIP
    columns = {names.canonical(name): cells for name, cells in table.columns.items()}
    texts = [name for name, cells in columns.items() if is_free_text(cells) or holds_chats(cells)]
    if words := next((columns[name] for name in names.WORD if name in columns), None):
        return bool(table.breaks or columns.keys() & set(names.SENTENCE_ID)) or isinstance(words[0], list)
    if len(texts) > 1 and columns.keys() & set(names.SECOND_TEXT):
        return False
    is_named = any(isinstance(columns[name][0], str) for name in names.TEXT if name in columns)
    return is_named or len(texts) == 1


def _without_text(table: Table, options: Options) -> Part:
    if table.breaks:
        raise fault(table.name, min(table.breaks.values()), "a blank line among the labels. Fill it in, or delete it.")
    flat = [column for name, cells in table.columns.items() for column in flattened(names.canonical(name), cells)]
    check_distinct(table.name, [name for name, _ in flat])
    as_read, table = table, replace(table, columns=dict(flat), notes=list(table.notes))
    pack_labels(table, options.multi_label)
    splits = take_splits(table, "", options)
    part = Part(table.name, *table.tasks_and_extras([], lists=False), level="sentence", has_text=False)
    columns = {name: table.labels(name) for name in (*part.tasks, *part.extras)}
    # A million rows have few different labels, and share them.
    shared: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for row, values in enumerate(zip(*columns.values(), strict=True) if columns else [()] * len(table.lines)):
        if values not in shared:
            shared[values] = {name: [value] for name, value in zip(columns, values, strict=True)}
        part.sentences.append(Sentence(("",), shared[values], place=row))
    part.rows, part.splits, part.notes, part.table = len(table.lines), splits, table.notes, as_read
    return part
