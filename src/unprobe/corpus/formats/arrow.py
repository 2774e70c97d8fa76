"""Parquet and Arrow, which is how Hugging Face data sets come."""

import json
from collections.abc import Iterator
from typing import Any

from unprobe.corpus.formats.arrow_size import BYTES_A_VALUE, declared_sizes, written_out
from unprobe.corpus.layouts import interpret
from unprobe.corpus.limits import check_unpacked
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.records import keep_fields, table_of_records, with_class_names
from unprobe.corpus.source import Source
from unprobe.corpus.table import Table, check_distinct

_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_BATCH_BYTES = 2**27


def recognise(source: Source, options: Options) -> bool:
    return source.suffix in (".parquet", ".arrow") or source.magic.startswith((_PARQUET + b"\x15", _ARROW_FILE))


def read(source: Source, options: Options) -> Part:
    return interpret(keep_fields(read_table(source), options.columns), options)


def read_table(source: Source) -> Table:
    with source.unpacked() as stream:
        content = stream.read()
        measured = _batches(source, content, keeps_dictionaries=True)
        check_unpacked(source.name, (written_out(column) for batch in measured for column in batch.columns))
        batches = list(_batches(source, content))
        table = table_of_records(source.name, enumerate((row for batch in batches for row in batch.to_pylist()), 1))
        if batches:
            check_distinct(source.name, (schema := batches[0].schema).names)
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            table = with_class_names(table, described.get("info", {}).get("features", {}))
    return table


def _batches(source: Source, content: bytes, keeps_dictionaries: bool = False) -> Iterator[Any]:
    from pyarrow import ipc

    if not content.startswith((_ARROW_FILE, _ARROW_STREAM)):
        return _parquet_batches(source, content, keeps_dictionaries)
    check_unpacked(source.name, declared_sizes(content, is_file := content.startswith(_ARROW_FILE)))
    if is_file:
        return map((file := ipc.open_file(content)).get_batch, range(file.num_record_batches))
    return iter(ipc.open_stream(content))


def _parquet_batches(source: Source, content: bytes, keeps_dictionaries: bool) -> Iterator[Any]:
    from pyarrow import BufferReader, parquet

    metadata = parquet.read_metadata(BufferReader(content))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(column) for group in groups for column in range(group.num_columns)]
    # A run of equal values takes next to no room in the file.
    check_unpacked(source.name, (each.total_uncompressed_size + BYTES_A_VALUE * each.num_values for each in chunks))
    # Texts that are stored as differences cannot be kept as a dictionary. Each is at most as long as its chunk.
    of_differences = [chunk for chunk in chunks if any(name.startswith("DELTA") for name in chunk.encodings)]
    coded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page and keeps_dictionaries}
    coded -= {chunk.path_in_schema for chunk in of_differences}
    longest_row = sum(chunk.total_uncompressed_size for chunk in of_differences) // max(metadata.num_row_groups, 1)
    file = parquet.ParquetFile(BufferReader(content), read_dictionary=sorted(coded))
    return file.iter_batches(min(_BATCH_BYTES // (longest_row + 1) + 1, 2**16))
