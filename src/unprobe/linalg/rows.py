"""Reading a matrix a block at a time, so that a memmap is never loaded whole."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from unprobe.errors import UnprobeError

Matrix = np.ndarray | torch.Tensor
BLOCK_ROWS = 4096
RESIDENT_BYTES = 512 * 2**20
"""A matrix larger than this is streamed rather than copied."""


def spans(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def read(matrix: Matrix, rows: Any, dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.Tensor:
    """Rows as a tensor that may share memory with `matrix`, so it must not be written to."""
    if isinstance(matrix, torch.Tensor):
        return matrix.detach()[rows].to(device).to(dtype)
    block = matrix[rows]
    if not block.dtype.isnative or min(block.strides) < 0 or block.dtype == np.longdouble:
        block = block.astype(np.float64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(block).to(dtype).to(device)


def working_dtype(matrix: Matrix) -> torch.dtype:
    """float32 for floats of up to 32 bits, and float64 for everything else."""
    is_float = matrix.is_floating_point() if isinstance(matrix, torch.Tensor) else matrix.dtype.kind == "f"
    return torch.float32 if is_float and matrix.dtype.itemsize <= 4 else torch.float64


def rounding(matrix: Matrix) -> float:
    """The relative size under which a value in `matrix` is rounding residue."""
    return 2e-7 if working_dtype(matrix) == torch.float32 else 1e-12


def device_of(matrix: Matrix) -> torch.device:
    return matrix.device if isinstance(matrix, torch.Tensor) else torch.device("cpu")


def is_constant(matrix: Matrix, size: float | None = None) -> bool:
    """Whether the rows differ by no more than a model's rounding of values of that size: by default, their own."""
    first = read(matrix, slice(1), working_dtype(matrix))
    tolerance = 1e-5 * (first.norm().item() if size is None else size)
    blocks = (read(matrix, rows, first.dtype) for rows in spans(len(matrix)))
    return all((block - first).norm(dim=1).max() <= tolerance for block in blocks)


def require_finite(matrix: Matrix, name: str = "X") -> None:
    for rows in spans(len(matrix)):
        block = read(matrix, rows, working_dtype(matrix), device_of(matrix))
        # A sum is far quicker than a mask, and is finite unless a value is not or the sum overflows.
        if not block.sum().isfinite() and len(bad := (~block.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            kind = "NaN" if block[row, column].isnan() else "infinity"
            raise UnprobeError(f"{name} contains {kind} at row {rows.start + row}, column {column}.")
