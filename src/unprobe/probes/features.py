"""The rows that a probe trains on, in memory when they fit and streamed when they do not."""

from functools import cached_property
from typing import Any

import torch

from unprobe.linalg.bases import Basis, DenseBasis
from unprobe.linalg.devices import fits_in_memory, full_precision
from unprobe.linalg.rows import Matrix, device_of, read, rounding, spans, working_dtype
from unprobe.linalg.subspaces import add_upper_gram, mirrored, orthonormalise
from unprobe.linalg.whitening import typical_variance
from unprobe.probes.spectrum import Spectrum, sketched

SAMPLE_ROWS = 4096
"""The covariance only steers the solver, and a few rows for each dimension are enough for that."""
VARIANCE_FLOOR = 1e-6
"""About ten times float32's rounding, so that the eigenvalues stay positive."""
MASSIVE = 10
"""A row is massive when it lies this many times as far from the middle as the median row does."""
SKETCH_SHARE, FEWEST_SKETCH_ROWS = 1 / 5, 256
"""Enough rows to find the widest few directions, at the cost of about three passes."""


class Features:
    """`(X - mean) @ basis`. Probes for several tasks and penalties share one, and with it one eigenbasis.

    When the rows are streamed, the basis is applied to the weights instead of to every block.
    """

    @full_precision()
    def __init__(self, X: Matrix, basis: Basis | None = None, device: torch.device | None = None) -> None:
        self.count = len(X)
        self.width = X.shape[1] if basis is None else basis.width
        self.dtype, self.device = working_dtype(X), device or device_of(X)
        self._source = X
        total = torch.zeros(X.shape[1], dtype=torch.float64)
        for rows in spans(self.count, 512):
            total += read(X, rows, self.dtype, self.device).sum(0).cpu()
        self.mean = (total / self.count).to(self.dtype).to(self.device)
        self._basis = None if basis is None else basis.like(self.mean)
        self._resident: torch.Tensor | None = None
        if fits_in_memory(self.count * self.width * self.dtype.itemsize, self.device):
            resident = self.mean.new_empty(self.count, self.width)
            for rows in spans(self.count, 1024):
                if basis is None:
                    torch.sub(read(X, rows, self.dtype, self.device), self.mean, out=resident[rows])
                else:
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
        return stored_rows if self._resident is not None or self._basis is None else self._basis.apply(stored_rows)

    def in_source_coordinates(self, weights: torch.Tensor) -> torch.Tensor:
        return weights if self._basis is None else self._basis.lift(weights)

    def _at(self, rows: Any) -> torch.Tensor:
        return torch.as_tensor(rows, device=self.device)

    @cached_property
    def typical_variance(self) -> float:
        """That of the median column of X, in a sample of the rows that are not massive."""
        rows = self._sample(self._ordinary_rows(), SAMPLE_ROWS).numpy()
        return typical_variance(read(self._source, rows, torch.float64).var(dim=0, correction=0))

    @cached_property
    def massive_rows(self) -> torch.Tensor:
        """The positions of rows such as a decoder's first token, whose activations dwarf the others'."""
        sample = read(self._source, self._sample(torch.arange(self.count), 256).numpy(), self.dtype, self.device)
        middle = sample.median(dim=0).values
        spreads = (sample - middle).abs().median(dim=0).values
        # A column that is wide in every row must not hide what is massive in the others.
        spreads = spreads.clamp(min=spreads.median()) if spreads.median() > 0 else torch.ones_like(spreads)
        distances = torch.empty(self.count, dtype=self.dtype)
        for rows in spans(self.count, 512):
            distances[rows] = (read(self._source, rows, self.dtype, self.device) - middle).div_(spreads).norm(dim=1)
        return (distances > MASSIVE * distances[distances > 0].median()).nonzero()[:, 0]

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of all the rows. It comes from a sample, which is drawn apart for the massive ones lest it miss them."""
        groups = [rows for rows in (self._ordinary_rows(), self.massive_rows) if len(rows)]
        return self._decomposed(sum(self._second_moment(rows) * (len(rows) / self.count) for rows in groups))

    @cached_property
    def ordinary_spectrum(self) -> Spectrum:
        """Of the rows that are not massive, about their own mean."""
        return self._decomposed(self._second_moment(self._ordinary_rows(), centred=True))

    @cached_property
    def sketch(self) -> Spectrum:
        """A rough spectrum, which builds no width x width matrix."""
        size = min(max(int(SKETCH_SHARE * self.count), FEWEST_SKETCH_ROWS), SAMPLE_ROWS)
        sample = self.reduce(self.stored(self._sample(torch.arange(self.count), size).numpy()))
        return sketched(sample, self._residue.median().item())

    def imitation(self, slopes: torch.Tensor) -> torch.Tensor:
        """The weights on these features whose scores are nearest those of `slopes` on the columns of X."""
        rows = self._sample(torch.arange(self.count), max(SAMPLE_ROWS, 4 * self.width)).numpy()
        scores = (read(self._source, rows, self.dtype, self.device) - self.mean) @ slopes.T
        covariances = self.reduce(scores.T @ self.stored(rows)) / len(rows)
        return self.spectrum.solve(covariances, slopes.new_ones(1), penalty=0)

    @cached_property
    def in_row_span(self) -> tuple["Features", torch.Tensor]:
        """The same rows along orthonormal axes of their own span, and those axes, of shape (width, rows)."""
        axes = orthonormalise(self.reduce(self.stored(slice(None))).cpu().double().T).to(self.dtype).to(self.device)
        return Features(self._source, DenseBasis(self.in_source_coordinates(axes.T).T), self.device), axes

    @property
    def _residue(self) -> torch.Tensor:
        """A floor for each column's variance, which keeps the solver from magnifying rounding until it looks real."""
        return (4 * rounding(self._source) * self.mean).square() * (100.0 * self.count * self.width)

    def _ordinary_rows(self) -> torch.Tensor:
        return torch.ones(self.count, dtype=torch.bool).index_fill_(0, self.massive_rows, False).nonzero()[:, 0]

    @staticmethod
    def _sample(rows: torch.Tensor, size: int) -> torch.Tensor:
        return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:size].sort().values]

    def _second_moment(self, rows: torch.Tensor, centred: bool = False) -> torch.Tensor:
        sample = self.reduce(self.stored(self._sample(rows, max(SAMPLE_ROWS, 4 * self.width)).numpy()))
        if len(self.massive_rows):
            # In float32, the rounding of a massive direction would bury the others.
            sample = sample.cpu().double()
        sample = sample - sample.mean(dim=0) if centred else sample
        products = mirrored(add_upper_gram(sample.new_zeros(self.width, self.width), sample))
        return (products / len(sample)).cpu().double()

    def _decomposed(self, covariance: Any) -> Spectrum:
        residue = self._residue if self._basis is None else self._residue @ self._basis.matrix.square()
        variances = covariance.diagonal()
        variances += VARIANCE_FLOOR * variances + residue.cpu().double()
        if self.width and not len(self.massive_rows) and variances.max() < 1e3 * variances.min():
            covariance = covariance.to(self.dtype)
        floor = VARIANCE_FLOOR * variances.min().item() if self.width else 0.0
        values, vectors = torch.linalg.eigh(covariance)
        return Spectrum(*(part.to(self.dtype).to(self.device) for part in (values.clamp(min=floor), vectors)))
