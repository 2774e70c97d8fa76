"""The rows that a probe trains on, in memory when they fit and streamed when they do not."""

from functools import cached_property
from typing import Any

import torch

from unprobe.linalg.rows import RESIDENT_BYTES, Matrix, device_of, read, rounding, spans, working_dtype
from unprobe.linalg.subspaces import add_upper_gram, mirrored

SAMPLE_ROWS = 4096
VARIANCE_FLOOR = 1e-6


class Features:
    """`(X - mean) @ basis`. Probes for several tasks and penalties share one, and with it one eigenbasis.

    When the rows are streamed, the basis is applied to the weights instead of to every block.
    """

    def __init__(self, X: Matrix, basis: torch.Tensor | None = None, device: torch.device | None = None) -> None:
        self.count = len(X)
        self.width = X.shape[1] if basis is None else basis.shape[1]
        self.dtype, self.device = working_dtype(X), device or device_of(X)
        self._source = X
        self._basis = None if basis is None else basis.to(self.dtype).to(self.device)
        total = torch.zeros(X.shape[1], dtype=torch.float64)
        for rows in spans(self.count, 512):
            total += read(X, rows, self.dtype, self.device).sum(0).cpu()
        self.mean = (total / self.count).to(self.dtype).to(self.device)
        self._resident: torch.Tensor | None = None
        if self.count * self.width * self.dtype.itemsize <= RESIDENT_BYTES:
            resident = self.mean.new_empty(self.count, self.width)
            for rows in spans(self.count, 1024):
                resident[rows] = self.reduce(self.stored(rows))
            self._resident = resident

    def stored(self, rows: Any) -> torch.Tensor:
        """Centred rows in the coordinates that `expand` gives weights in."""
        if self._resident is not None:
            return self._resident[rows] if isinstance(rows, slice) else self._resident.index_select(0, self._at(rows))
        return read(self._source, rows, self.dtype, self.device) - self.mean

    def expand(self, weights: torch.Tensor) -> torch.Tensor:
        return weights if self._resident is not None else self.in_source_coordinates(weights)

    def reduce(self, stored_rows: torch.Tensor) -> torch.Tensor:
        return stored_rows if self._resident is not None or self._basis is None else stored_rows @ self._basis

    def in_source_coordinates(self, weights: torch.Tensor) -> torch.Tensor:
        return weights if self._basis is None else weights @ self._basis.T

    def _at(self, rows: Any) -> torch.Tensor:
        return torch.as_tensor(rows, device=self.device)

    @cached_property
    def spectrum(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Eigenvalues and eigenvectors of the covariance, from a sample: they only steer the solver."""
        size = max(SAMPLE_ROWS, 4 * self.width)
        chosen = torch.randperm(self.count, generator=torch.Generator().manual_seed(0))[:size].sort().values
        sample = self.reduce(self.stored(chosen.numpy()))
        products = mirrored(add_upper_gram(sample.new_zeros(self.width, self.width), sample))
        covariance = (products / len(sample)).cpu().double()
        # The floors keep the solver from magnifying rounding residue until it looks like signal.
        residue = (4 * rounding(self._source) * self.mean).square()
        residue = residue if self._basis is None else residue @ self._basis.square()
        variances = covariance.diagonal()
        variances += VARIANCE_FLOOR * variances + residue.cpu().double() * self.count * self.width * 100
        if self.width and variances.max() < 1e3 * variances.min():
            covariance = covariance.to(self.dtype)
        floor = VARIANCE_FLOOR * variances.min().item() if self.width else 0.0
        values, vectors = torch.linalg.eigh(covariance)
        return values.clamp(min=floor).to(self.dtype).to(self.device), vectors.to(self.dtype).to(self.device)
