"""NumPy arrays in files: large ones written in blocks, and small ones inside JSON."""

import base64
import io
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from unprobe.storage import atomic_path


def write_blocks(path: Path, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    """Write a `.npy` file in order. Unlike a writable memmap, this meets a full disk with an error, not a crash."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
        )
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype=dtype).reshape(-1).data)


def on_disk(folder: Path, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The blocks end to end, flat and in float32, mapped from a file that has no name.

    The system frees such a file with its last mapping, even after a kill, so none is ever replaced or left behind.
    """
    with tempfile.TemporaryFile(dir=folder) as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float32).data)
        file.flush()
        return np.memmap(file, np.float32, mode="r")


def by_text(states: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rows of each text, as an array of arrays. They are views, so to choose or reorder texts copies no states."""
    return np.fromiter(np.split(np.asarray(states), np.cumsum(lengths)[:-1]), object, len(lengths))


def _packed(array: np.ndarray) -> str:
    np.save(content := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(zlib.compress(content.getvalue(), level=1)).decode()


def _unpacked(value: str | np.ndarray) -> np.ndarray:
    try:
        return value if isinstance(value, np.ndarray) else np.load(io.BytesIO(zlib.decompress(base64.b64decode(value))))
    except zlib.error as error:
        raise ValueError("a damaged array") from error


Array = Annotated[np.ndarray, PlainValidator(_unpacked), PlainSerializer(_packed)]
"""An array in a job's result. It is stored as a `.npy` file, compressed, in base64."""
