"""Parquet and Arrow, which is how Hugging Face data sets come."""

import json
from collections.abc import Iterator
from typing import Any

from unprobe.corpus.layouts import interpret
from unprobe.corpus.limits import check_unpacked
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.records import keep_fields, table_of_records, with_class_names
from unprobe.corpus.source import Source
from unprobe.corpus.table import Table, check_distinct

_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_BYTES_A_VALUE, _BATCH_BYTES = 8, 2**27


def recognise(source: Source, options: Options) -> bool:
    return source.suffix in (".parquet", ".arrow") or source.magic.startswith((_PARQUET + b"\x15", _ARROW_FILE))


def read(source: Source, options: Options) -> Part:
    return interpret(keep_fields(read_table(source), options.columns), options)


def read_table(source: Source) -> Table:
    with source.unpacked() as stream:
        content = stream.read()
        check_unpacked(source.name, (_size(column) for batch in _batches(source, content) for column in batch.columns))
        batches = list(_batches(source, content))
        table = table_of_records(source.name, enumerate((row for batch in batches for row in batch.to_pylist()), 1))
        if batches:
            check_distinct(source.name, (schema := batches[0].schema).names)
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            table = with_class_names(table, described.get("info", {}).get("features", {}))
    return table


def _size(column: Any) -> int:
    """With a dictionary's texts written out in each row."""
    from pyarrow import compute, types

    is_coded = types.is_dictionary(column.type) and "string" in str(column.type.value_type)
    written_out = compute.binary_length(column.dictionary).take(column.indices).sum().as_py() if is_coded else 0
    return max(column.nbytes, _BYTES_A_VALUE * len(column), written_out or 0)


def _batches(source: Source, content: bytes) -> Iterator[Any]:
    from pyarrow import BufferReader, ipc, parquet

    if content.startswith(_ARROW_FILE):
        yield from map((file := ipc.open_file(content)).get_batch, range(file.num_record_batches))
    elif content.startswith(_ARROW_STREAM):
        yield from ipc.open_stream(content)
    else:
        file = parquet.ParquetFile(BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [group.column(column) for group in groups for column in range(group.num_columns)]
        # A run of equal values takes next to no room in the file, and one long text can stand in every row.
        check_unpacked(
            source.name, (each.total_uncompressed_size + _BYTES_A_VALUE * each.num_values for each in chunks)
        )
        largest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
        yield from file.iter_batches(min(_BATCH_BYTES // (largest + 1) + 1, 2**16))
