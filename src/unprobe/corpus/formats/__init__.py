"""The name tables of formats. Recognition tries them in this order."""

from collections.abc import Callable
from typing import NamedTuple

from unprobe.corpus.folders import Folder
from unprobe.corpus.formats import (
    arrow,
    auto,
    columns,
    conll_u,
    csv_tsv,
    jsonl,
    one_line,
    parallel,
    pmb_conll,
    pmb_release,
    sem,
    workbook,
)
from unprobe.corpus.options import TABLE_OPTIONS, Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source


class FileFormat(NamedTuple):
    recognise: Callable[[Source, Options], bool]
    read: Callable[[Source, Options], Part]
    options: tuple[str, ...] = ()


class ReleaseFormat(NamedTuple):
    """A folder with a layout of its own, in place of one file for each split."""

    recognise: Callable[[Folder], bool]
    read: Callable[[Folder, Options], Part]
    options: tuple[str, ...] = ()


FILE_FORMATS = {
    **dict.fromkeys(("parquet", "arrow"), FileFormat(arrow.recognise, arrow.read, TABLE_OPTIONS)),
    "workbook": FileFormat(workbook.recognise, workbook.read, TABLE_OPTIONS),
    "sem": FileFormat(sem.recognise, sem.read),
    "jsonl": FileFormat(jsonl.recognise, jsonl.read, TABLE_OPTIONS),
    "pmb-release": FileFormat(pmb_release.recognise, pmb_release.read),
    "auto": FileFormat(auto.recognise, auto.read),
    "label-text": FileFormat(one_line.recognise_fasttext, one_line.read_label_text),
    "conllu": FileFormat(conll_u.recognise, conll_u.read, ("arcs",)),
    "pmb-conll": FileFormat(pmb_conll.recognise, pmb_conll.read),
    "tsv": FileFormat(csv_tsv.recognise_tsv, csv_tsv.read_tsv, TABLE_OPTIONS),
    "csv": FileFormat(csv_tsv.recognise_csv, csv_tsv.read_csv, TABLE_OPTIONS),
    "slash": FileFormat(one_line.refuse_unasked, one_line.read_slash),
    "columns": FileFormat(lambda *_: True, columns.read, TABLE_OPTIONS),  # it refuses what is not tagged words
}

RELEASE_FORMATS = {
    "sem": ReleaseFormat(sem.recognise_release, sem.read_release, ("quality",)),
    "pmb-release": ReleaseFormat(pmb_release.recognise_release, pmb_release.read_release, ("quality", "language")),
    "parallel": ReleaseFormat(lambda _: False, parallel.read),
}
