"""Reading a matrix a block at a time, so that a memmap is never loaded whole."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.linalg.devices import fits_in_memory

Matrix = np.ndarray | torch.Tensor
Labelled = tuple[Matrix, np.ndarray]
BLOCK_ROWS = 4096


def spans(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def read(matrix: Matrix, rows: Any, dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.Tensor:
    """Rows as a tensor that may share memory with `matrix`, so it must not be written to."""
    if isinstance(matrix, torch.Tensor):
        block = matrix.detach()[rows]
        # Cast on the side that is not MPS, which has no float64.
        return block.to(dtype).to(device) if torch.device(device).type == "mps" else block.to(device).to(dtype)
    block = matrix[rows]
    if not block.dtype.isnative or min(block.strides) < 0 or block.dtype == np.longdouble:
        block = block.astype(np.float64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(block).to(dtype).to(device)


def resident(vectors: np.ndarray, device: torch.device) -> Matrix:
    """The vectors on an accelerator, if it has room, so that they are not uploaded again for every pass."""
    if device.type == "cpu" or not fits_in_memory(vectors.size * torch.float32.itemsize, device):
        return vectors
    uploaded = torch.empty(vectors.shape, dtype=torch.float32, device=device)
    for rows in spans(len(vectors)):
        uploaded[rows] = read(vectors, rows, torch.float32, device)
    return uploaded


def working_dtype(matrix: Matrix) -> torch.dtype:
    """float32 for floats of up to 32 bits, and float64 for everything else. MPS has no float64."""
    if device_of(matrix).type == "mps":
        return torch.float32
    is_float = matrix.is_floating_point() if isinstance(matrix, torch.Tensor) else matrix.dtype.kind == "f"
    return torch.float32 if is_float and matrix.dtype.itemsize <= 4 else torch.float64


def rounding(matrix: Matrix) -> float:
    """The relative size under which a value in `matrix` is rounding residue."""
    return 2e-7 if working_dtype(matrix) == torch.float32 else 1e-12


def device_of(matrix: Matrix) -> torch.device:
    return matrix.device if isinstance(matrix, torch.Tensor) else torch.device("cpu")


def float64_device(matrix: Matrix) -> torch.device:
    """The matrix's own device, unless that is MPS, which has no float64."""
    return device_of(matrix) if device_of(matrix).type == "cuda" else torch.device("cpu")


def is_constant(matrix: Matrix, size: float | None = None) -> bool:
    """Whether the rows differ by no more than a model's rounding of values of that size: by default, their own."""
    first = read(matrix, slice(1), working_dtype(matrix))
    tolerance = 1e-5 * (first.norm().item() if size is None else size)
    blocks = (read(matrix, rows, first.dtype) for rows in spans(len(matrix)))
    return all((block - first).norm(dim=1).max() <= tolerance for block in blocks)


def require_finite(matrix: Matrix, name: str = "X", first_row: int = 0) -> None:
    for rows in spans(len(matrix)):
        block = read(matrix, rows, working_dtype(matrix), device_of(matrix))
        # A sum is far quicker than a mask, and is finite unless a value is not or the sum overflows.
        if not block.sum().isfinite() and len(bad := (~block.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            kind = "NaN" if block[row, column].isnan() else "infinity"
            raise UnprobeError(f"{name} contains {kind} at row {first_row + rows.start + row}, column {column}.")
