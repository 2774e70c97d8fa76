"""The name table of formats. Recognition tries them in this order."""

from collections.abc import Callable
from typing import NamedTuple

from unprobe.corpus.formats import csv_tsv, pmb_conll
from unprobe.corpus.options import TABLE_OPTIONS, Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source


class FileFormat(NamedTuple):
    recognise: Callable[[Source, Options], bool]
    read: Callable[[Source, Options], Part]
    options: tuple[str, ...] = ()


FILE_FORMATS = {
    "pmb-conll": FileFormat(pmb_conll.recognise, pmb_conll.read),
    "tsv": FileFormat(csv_tsv.recognise_tsv, csv_tsv.read_tsv, TABLE_OPTIONS),
    "csv": FileFormat(csv_tsv.recognise_csv, csv_tsv.read_csv, TABLE_OPTIONS),
}
