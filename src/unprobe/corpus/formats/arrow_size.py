"""What Parquet and Arrow data will take in memory, found before it is unpacked."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

BYTES_A_VALUE = 8


def written_out(column: Any) -> int:
    """Its bytes with each row's value in full. A dictionary or a view lets one long text stand in every row."""
    from pyarrow import types

    kind, least = column.type, BYTES_A_VALUE * len(column)
    if types.is_dictionary(kind):
        uses = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary))
        return max(least, int(uses @ _lengths(column.dictionary)))
    if types.is_struct(kind):
        return sum(map(written_out, column.flatten()))
    if hasattr(column, "offsets") or types.is_fixed_size_list(kind):
        return least + written_out(column.values)
    return max(least, column.nbytes, int(_lengths(column).sum()) if str(kind).endswith("_view") else 0)


def _lengths(values: Any) -> np.ndarray:
    from pyarrow import compute

    if str(values.type).endswith("_view"):
        # Each view is 16 bytes, and opens with its length.
        return np.frombuffer(values.buffers()[1], np.int32)[4 * values.offset :: 4][: len(values)]
    if str(values.type).endswith(("string", "binary")):
        return compute.binary_length(values).fill_null(0).to_numpy().astype(np.int64)
    return np.full(len(values), values.nbytes // max(len(values), 1))


def declared_sizes(content: bytes, is_file: bool) -> Iterator[int]:
    """Of the compressed buffers of an Arrow file or stream, each of which opens with its unpacked size.

    pyarrow has no call that gives them, so they are read from the messages, by the field numbers of Arrow's schema.
    """
    for message in _messages(content, is_file):
        root = _Flatbuffer.root(message.metadata.to_pybytes())
        batch = root.table(2).table(1) if message.type == "dictionary" else root.table(2)
        if message.type != "schema" and batch.has(3):
            for offset, length in batch.structs(2, "<qq"):
                yield max(0, struct.unpack_from("<q", message.body, offset)[0]) if length else 0


def _messages(content: bytes, is_file: bool) -> Iterator[Any]:
    from pyarrow import ipc, py_buffer

    if not is_file:
        yield from ipc.MessageReader.open_stream(content)
        return
    (footer_size,) = struct.unpack("<i", content[-10:-6])
    footer = _Flatbuffer.root(content[-10 - footer_size : -10])
    for offset, _, _ in (*footer.structs(2, "<qi4xq"), *footer.structs(3, "<qi4xq")):
        yield ipc.read_message(py_buffer(content).slice(offset))


class _Flatbuffer:
    """A table of a FlatBuffers message, whose fields go by number."""

    def __init__(self, data: bytes, start: int) -> None:
        self._data, self._start = data, start

    @classmethod
    def root(cls, data: bytes) -> "_Flatbuffer":
        return cls(data, struct.unpack_from("<I", data)[0])

    def has(self, field: int) -> bool:
        return self._offset(field) > 0

    def table(self, field: int) -> "_Flatbuffer":
        return _Flatbuffer(self._data, self._target(field))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        start = self._target(field) + 4 if self.has(field) else 0
        size = struct.calcsize(layout) * self._read("<I", start - 4) if start else 0
        return struct.iter_unpack(layout, self._data[start : start + size])

    def _offset(self, field: int) -> int:
        vtable, entry = self._start - self._read("<i", self._start), 4 + 2 * field
        return self._read("<H", vtable + entry) if entry < self._read("<H", vtable) else 0

    def _target(self, field: int) -> int:
        pointer = self._start + self._offset(field)
        return pointer + self._read("<I", pointer)

    def _read(self, layout: str, at: int) -> int:
        return struct.unpack_from(layout, self._data, at)[0]
