"""NumPy arrays in files: large ones written in blocks, and small ones inside JSON."""

import base64
import io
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
