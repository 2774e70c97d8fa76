"""The rows that a probe trains on, in memory when they fit and streamed when they do not."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from unprobe.linalg.bases import Basis, DenseBasis
from unprobe.linalg.devices import fits_in_memory, full_precision
from unprobe.linalg.rows import Matrix, rounding, spans
from unprobe.linalg.subspaces import add_upper_gram, mirrored, orthonormalise
from unprobe.linalg.whitening import DEAD_SHARE
from unprobe.probes.spectrum import Spectrum, sketched
from unprobe.probes.statistics import SAMPLE_ROWS, FeatureStatistics, sample_of

VARIANCE_FLOOR = 1e-6
"""About ten times float32's rounding, so that the eigenvalues stay positive."""
SKETCH_SHARE, FEWEST_SKETCH_ROWS = 1 / 5, 256
"""Enough rows to find the widest few directions, at the cost of about three passes."""
FEWEST_MERGED, MOST_LEFT = 8192, 0.6
"""Rows, and a share of them."""


class Features:
    """`(X - mean) @ basis`. Probes for several tasks and penalties share one, and with it one eigenbasis.

    When the rows are streamed, the basis is applied to the weights instead of to every block.
    """

    @full_precision()
    def __init__(
        self, X: Matrix | FeatureStatistics, basis: Basis | None = None, device: torch.device | None = None
    ) -> None:
        self.statistics = statistics = X if isinstance(X, FeatureStatistics) else FeatureStatistics(X, device)
        self.count = len(statistics.X)
        self.width = len(statistics.mean) if basis is None else basis.width
        self.dtype, self.device, self.mean = statistics.dtype, statistics.device, statistics.mean
        self._basis = None if basis is None else basis.like(self.mean)
        self._resident: torch.Tensor | None = None
        if fits_in_memory(self.count * self.width * self.dtype.itemsize, self.device):
            resident = self.mean.new_empty(self.count, self.width)
            for rows in spans(self.count, 1024):
                if basis is None:
                    torch.sub(statistics.read(rows), self.mean, out=resident[rows])
                else:
                    resident[rows] = self.reduce(self.stored(rows))
            self._resident = resident

    def merged(self, y: np.ndarray) -> tuple["Features", np.ndarray, np.ndarray] | None:
        """One of each set of identical rows that have one label, with those labels and how many each stands for.

        None unless that leaves far fewer, as it does of word vectors that know no context.
        """
        if self._resident is None or not self._resident.is_cpu or self.count < FEWEST_MERGED or len(self.massive_rows):
            return None
        _, rows, counts = np.unique(self.statistics.first_copies * (y.max() + 1) + y, True, return_counts=True)
        if len(rows) > MOST_LEFT * self.count:
            return None
        # The rows' covariance, which steers the solver, is that of all.
        fewer = copy.copy(self)
        fewer.spectrum, fewer.count, fewer._resident = self.spectrum, len(rows), self.stored(rows)
        return fewer, y[rows], counts

    def stored(self, rows: Any) -> torch.Tensor:
        """Centred rows in the coordinates that `expand` gives weights in."""
        if self._resident is not None:
            return self._resident[rows] if isinstance(rows, slice) else self._resident.index_select(0, self._at(rows))
        return self.statistics.read(rows) - self.mean

    def expand(self, weights: torch.Tensor) -> torch.Tensor:
        return weights if self._resident is not None else self.in_source_coordinates(weights)

    def reduce(self, stored_rows: torch.Tensor) -> torch.Tensor:
        return stored_rows if self._resident is not None or self._basis is None else self._basis.apply(stored_rows)

    def in_source_coordinates(self, weights: torch.Tensor) -> torch.Tensor:
        return weights if self._basis is None else self._basis.lift(weights)

    def _at(self, rows: Any) -> torch.Tensor:
        return torch.as_tensor(rows, device=self.device)

    @property
    def massive_rows(self) -> torch.Tensor:
        return self.statistics.massive_rows

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of all the rows. It comes from a sample, which is drawn apart for the massive ones lest it miss them."""
        groups = [rows for rows in (self.statistics.ordinary_rows(), self.massive_rows) if len(rows)]
        return self._decomposed(sum(self._second_moment(rows) * (len(rows) / self.count) for rows in groups))

    @cached_property
    def ordinary_spectrum(self) -> Spectrum:
        """Of the rows that are not massive, about their own mean."""
        return self._decomposed(self._second_moment(self.statistics.ordinary_rows(), centred=True))

    def spectrum_about(self, centres: torch.Tensor, y: torch.Tensor, weights: torch.Tensor) -> Spectrum:
        """Of the rows less the centres of their classes `y`, in a sample drawn by the rows' `weights`."""
        size, shares = max(SAMPLE_ROWS, 4 * self.width), (weights.double() + torch.finfo(self.dtype).tiny).cumsum(dim=0)
        marks = (torch.arange(size, dtype=torch.float64) + 0.5) / size * shares[-1]
        rows, times = torch.searchsorted(shares, marks).unique(return_counts=True)
        sample = self.reduce(self.stored(rows.numpy())) - centres[y[self._at(rows)]]
        sample *= (times / size).sqrt().to(sample)[:, None]
        return self._decomposed(self._products(sample))

    @cached_property
    def sketch(self) -> Spectrum:
        """A rough spectrum, which builds no width x width matrix."""
        size = min(max(int(SKETCH_SHARE * self.count), FEWEST_SKETCH_ROWS), SAMPLE_ROWS)
        sample = self.reduce(self.stored(sample_of(torch.arange(self.count), size).numpy()))
        return sketched(sample, self._residue.median().item())

    def imitation(self, slopes: torch.Tensor) -> torch.Tensor:
        """The weights on these features whose scores are nearest those of `slopes` on the columns of X."""
        rows = sample_of(torch.arange(self.count), max(SAMPLE_ROWS, 4 * self.width)).numpy()
        scores = (self.statistics.read(rows) - self.mean) @ slopes.T
        covariances = self.reduce(scores.T @ self.stored(rows)) / len(rows)
        # A dead dimension, as MiniLM's embeddings have, gets no weight.
        values = self.spectrum.values
        alive = replace(self.spectrum, values=values.where(values > DEAD_SHARE * values.max(), torch.inf))
        return alive.solve(covariances, slopes.new_ones(1), penalty=0)

    @cached_property
    def in_row_span(self) -> tuple["Features", torch.Tensor]:
        """The same rows along orthonormal axes of their own span, and those axes, of shape (width, rows)."""
        axes = orthonormalise(self.reduce(self.stored(slice(None))).cpu().double().T).to(self.dtype).to(self.device)
        return Features(self.statistics, DenseBasis(self.in_source_coordinates(axes.T).T)), axes

    @property
    def _residue(self) -> torch.Tensor:
        """A floor for each column's variance, which keeps the solver from magnifying rounding until it looks real."""
        return (4 * rounding(self.statistics.X) * self.mean).square() * (100.0 * self.count * self.width)

    def _second_moment(self, rows: torch.Tensor, centred: bool = False) -> torch.Tensor:
        sample = self.reduce(self.stored(sample_of(rows, max(SAMPLE_ROWS, 4 * self.width)).numpy()))
        if len(self.massive_rows):
            # In float32, the rounding of a massive direction would bury the others.
            sample = sample.cpu().double()
        sample = sample - sample.mean(dim=0) if centred else sample
        return self._products(sample) / len(sample)

    def _products(self, sample: torch.Tensor) -> torch.Tensor:
        return mirrored(add_upper_gram(sample.new_zeros(self.width, self.width), sample)).cpu().double()

    def _decomposed(self, covariance: Any) -> Spectrum:
        residue = self._residue if self._basis is None else self._residue @ self._basis.matrix.square()
        variances = covariance.diagonal()
        variances += VARIANCE_FLOOR * variances + residue.cpu().double()
        if self.width and not len(self.massive_rows) and variances.max() < 1e3 * variances.min():
            covariance = covariance.to(self.dtype)
        floor = VARIANCE_FLOOR * variances.min().item() if self.width else 0.0
        values, vectors = torch.linalg.eigh(covariance)
        return Spectrum(*(part.to(self.dtype).to(self.device) for part in (values.clamp(min=floor), vectors)))
