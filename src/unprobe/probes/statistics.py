"""What the probes need to know of some rows, in whichever coordinates they read them."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import xxhash

from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, device_of, read, spans, working_dtype
from unprobe.linalg.whitening import typical_variance

SAMPLE_ROWS = 4096
"""The covariance only steers the solver, and a few rows for each dimension are enough for that."""
MASSIVE = 10
"""A row is massive when it lies this many times as far from the middle as the median row does."""


def sample_of(rows: torch.Tensor, size: int) -> torch.Tensor:
    """The same few of these positions every time, in order."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:size].sort().values]


def _medians(rows: torch.Tensor) -> torch.Tensor:
    """Each column's lower median. NumPy sorts several times as fast as torch selects."""
    return torch.from_numpy(np.sort(rows.T.cpu().numpy())[:, (len(rows) - 1) // 2].copy()).to(rows.device)


class FeatureStatistics:
    """Each finding takes a pass over X, so the views of one layer share it."""

    @full_precision()
    def __init__(self, X: Matrix, device: torch.device | None = None) -> None:
        self.X, self.dtype, self.device = X, working_dtype(X), device or device_of(X)
        total = torch.zeros(X.shape[1], dtype=torch.float64)
        for rows in spans(len(X), 512):
            total += self.read(rows).sum(0).cpu()
        self.mean = (total / len(X)).to(self.dtype).to(self.device)

    def read(self, rows: Any) -> torch.Tensor:
        return read(self.X, rows, self.dtype, self.device)

    @cached_property
    def typical_variance(self) -> float:
        """That of the median column, in a sample of the rows that are not massive."""
        rows = sample_of(self.ordinary_rows(), SAMPLE_ROWS).numpy()
        return typical_variance(read(self.X, rows, torch.float64).var(dim=0, correction=0))

    @cached_property
    def massive_rows(self) -> torch.Tensor:
        """The positions of rows such as a decoder's first token, whose activations dwarf the others'."""
        sample = self.read(sample_of(torch.arange(len(self.X)), 256).numpy())
        middle = _medians(sample)
        spreads = _medians((sample - middle).abs())
        # A column that is wide in every row must not hide what is massive in the others.
        spreads = spreads.clamp(min=spreads.median()) if spreads.median() > 0 else torch.ones_like(spreads)
        distances = torch.empty(len(self.X), dtype=self.dtype)
        for rows in spans(len(self.X), 512):
            distances[rows] = (self.read(rows) - middle).div_(spreads).norm(dim=1)
        return (distances > MASSIVE * distances[distances > 0].median()).nonzero()[:, 0]

    @cached_property
    def first_copies(self) -> np.ndarray:
        """For each row, the position of the first that is identical to it."""
        digests = [xxhash.xxh3_128_digest(row) for rows in spans(len(self.X)) for row in self._on_host(rows)]
        _, firsts, inverse = np.unique(np.array(digests, "V16"), return_index=True, return_inverse=True)
        return firsts[inverse]

    def _on_host(self, rows: slice) -> np.ndarray:
        return read(self.X, rows, self.dtype).contiguous().numpy()

    def ordinary_rows(self) -> torch.Tensor:
        return torch.ones(len(self.X), dtype=torch.bool).index_fill_(0, self.massive_rows, False).nonzero()[:, 0]
