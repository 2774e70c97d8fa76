"""The stated limits, with small files that unpack to far more than a process is allowed."""

import gzip
import re
import subprocess
import sys
import time
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from unprobe.corpus import limits, read_corpus, source
from unprobe.errors import UnprobeError

CAPPED_READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from unprobe import UnprobeError, read_corpus
try:
    read_corpus(sys.argv[1])
except UnprobeError as error:
    print(error)
"""


def test_limits_on_lines_sentences_and_classes(write):
    with pytest.raises(UnprobeError, match="line 2: longer than the limit of 10,000,000 characters"):
        read_corpus(write("a", "word\ttag\n" + "x" * (limits.LINE_CHARACTERS + 1)))
    with pytest.raises(UnprobeError, match="line 1: a sentence longer than the limit of 100,000 words"):
        read_corpus(write("b", "a/B " * (limits.SENTENCE_WORDS + 1)), "slash")
    many = [str(i) for i in range(limits.CLASSES + 1)]
    with pytest.raises(UnprobeError, match="10,001 classes, over the limit of 10,000"):
        read_corpus([{"tokens": many, "tags": many}]).labels("tags", "train")


@pytest.mark.parametrize("limit", ["UNPACKED_BYTES", "STREAMED_CHARACTERS", "BLANK_LINES"])
def test_limits_on_what_gzip_unpacks_to(write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(UnprobeError, match="limit of 1,000"):
        read_corpus(write("a.tsv.gz", gzip.compress(b"\n" * 5000 + b"word\ttag\na\tB\n")))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("word\ttag\n", "owl\tN\n"),
        ("", "owl N\nhoots V\n"),
        ("", "owl\tN\nhoots\tV\n"),
        ("sentence_id,word,tag\n", "1,owl,N\n"),
        ("word\ttag\nfirst\tN\n\n", 'owl\tN\n"\tP\n'),
    ],
)
def test_a_file_with_no_sentence_marks_is_refused_without_reading_on(write, monkeypatch, header, row):
    path, furthest, lines = write("a", header + row * (28_000_000 // len(row))), [0], source.Source.lines

    def counted(*arguments):
        for furthest[0], text in lines(*arguments):
            yield furthest[0], text

    monkeypatch.setattr(source.Source, "lines", counted)
    started = time.process_time()
    with pytest.raises(UnprobeError, match="a sentence longer than the limit of 100,000 words"):
        read_corpus(path)
    assert furthest[0] < 1.01 * limits.SENTENCE_WORDS and time.process_time() - started < 5


def test_as_many_rows_of_texts_are_no_fault(write):
    rows = limits.SENTENCE_WORDS + 2
    assert read_corpus(write("a.csv", "text,label\n" + "a b,x\n" * rows)).summary()["sentences"] == rows


def streams(path):
    with xopen(path, "wb", threads=0) as stream:
        stream.write(b"a\tB\n" * 2**22)
    path.write_bytes(path.read_bytes() * 65)


def equal_numbers(path):
    block = pa.table({"label": np.zeros(2**23, np.int8)})
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(20):
            writer.write_table(block)


def one_long_text(path):
    table = pa.table({"text": pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["word " * 200_000])})
    if path.suffix == ".parquet":
        pq.write_table(table, path, store_schema=path.stem == "typed", dictionary_pagesize_limit=2**24)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)


def large_sheet(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("sheet", "w") as sheet:
        for _ in range(65):
            sheet.write(bytes(2**24))


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "x"
    book.save(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
@pytest.mark.parametrize(
    ("name", "make"),
    [
        *((f"a.tsv.{packing}", streams) for packing in ("gz", "xz", "zst", "bz2")),
        ("a.parquet", equal_numbers),
        *((name, one_long_text) for name in ("plain.parquet", "typed.parquet", "a.arrow")),
        ("a.xlsx", large_sheet),
        ("corner.xlsx", far_corner),
    ],
)
def test_what_unpacks_past_the_limit_is_refused_in_little_memory(tmp_path, name, make):
    make(tmp_path / name)
    found = subprocess.run([sys.executable, "-c", CAPPED_READ, tmp_path / name], capture_output=True, text=True)
    assert re.match(f"{name} (is larger, unpacked, than the limit|.*Cell limit)", found.stdout), found.stderr[-500:]
