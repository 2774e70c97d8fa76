"""Labels for vectors that the user already has. Row i labels vector i, so no row may be skipped."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from unprobe.corpus import names
from unprobe.corpus.delimited import DELIMITERS, filled, plain_header, read_table, table_of_rows
from unprobe.corpus.formats import arrow, jsonl, workbook
from unprobe.corpus.options import Options
from unprobe.corpus.records import table_of_objects
from unprobe.corpus.source import Source, fault
from unprobe.corpus.table import Table, is_missing
from unprobe.corpus.wording import clip
from unprobe.errors import UnprobeError


def read_labels(path: str | os.PathLike[str], encoding: str | None = None) -> dict[str, list[str]]:
    """Each column of a table, by its name as written. A `.txt` or `.npy` file has no header, and gives "label"."""
    source = Source.from_path(path, encoding)
    if (table := read_label_table(source)).breaks:
        cause = "a blank line among the labels. Each vector needs one row, so fill it in or delete it."
        raise fault(source.name, min(table.breaks.values()), cause)
    return _columns_of(table)


def labels_in(data: Any, encoding: str | None = None) -> dict[str, list[str]]:
    """The same from a path, a data frame or records. A plain list or array gives "label"."""
    if isinstance(data, str | os.PathLike):
        return read_labels(data, encoding)
    if hasattr(data, "columns") or hasattr(data, "with_format") or isinstance(next(iter(data), None), Mapping):
        return _columns_of(table_of_objects("labels", data))
    return _columns_of(table_of_objects("labels", [{"label": label} for label in data]))


def _columns_of(table: Table) -> dict[str, list[str]]:
    labels = {name: table.labels(name) for name, cells in table.columns.items() if not all(map(is_missing, cells))}
    if not labels:
        raise UnprobeError(f"{table.name} holds no labels.")
    return labels


def read_label_table(source: Source) -> Table:
    source.check()
    if source.magic.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_array(source)
    return _read_list(source) if source.suffix == ".txt" else read_any_table(source)


def read_any_table(source: Source) -> Table:
    """A file of named columns, in any format, with no meaning given to them."""
    source.check()
    options = Options(text_column=names.SKIP)
    for format in (arrow, jsonl):
        if format.recognise(source, options):
            return format.read_table(source)
    sheet, *others = workbook.sheets(source)[0].values() if workbook.recognise(source, options) else [source]
    if others:
        raise UnprobeError(f"{source.name} has several sheets. Keep only the one that is to be read.")
    table = read_table(sheet, *plain_header(sheet, DELIMITERS if sheet is source else ","), None, options)
    for name, cells in table.columns.items():
        if name in cells and names.canonical(name) not in (*names.WORD, *names.TEXT):
            advice = "The first line must be a header, and no other. A plain list of labels goes in a .txt file."
            raise table.fault(cells.index(name), f"{clip(name)!r} is both a value and the name of its column. {advice}")
    return table


def _read_array(source: Source) -> Table:
    with source.unpacked() as stream:
        array = np.load(io.BytesIO(stream.read()), allow_pickle=False)
        columns = np.atleast_2d((array.astype(str) if array.dtype.kind == "S" else array).T).tolist()
    if array.ndim not in (1, 2):
        raise UnprobeError(f"{source.name} must have shape (rows,) or (rows, concepts), not {array.shape}.")
    named = {f"label{number}" if len(columns) > 1 else "label": cells for number, cells in enumerate(columns, 1)}
    return Table(source.name, named, list(range(len(array))), unit="row")


def _read_list(source: Source) -> Table:
    rows = ((number, filled(text.strip().split("\t"))) for number, text in source.lines())
    table = table_of_rows(source, rows, ["label"], "a .txt file, unlike a .tsv file, has", Options(text_column="label"))
    if (values := table.columns["label"]) and values[0].lower() in ("label", "labels") and values[0] not in values[1:]:
        raise table.fault(0, "this looks like a header, and a .txt file has none. Delete it, or name the file .csv.")
    return table
