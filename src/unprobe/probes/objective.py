"""The objective of L2-penalised softmax regression, over all rows or over those that still matter.

Weights have shape (classes, width + 1), with the unpenalised intercept last.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch

from unprobe.linalg.devices import fits_in_memory, sums_by_class
from unprobe.linalg.rows import spans
from unprobe.probes.features import Features
from unprobe.probes.spectrum import Spectrum

BATCH_ROWS = 2048
"""Enough rows for a matrix product to run at full rate, and few enough to stay in the cache for the second one."""
UNSETTLED_LOSS = 0.06
"""A row with this much loss is always in a sample. One with less is drawn in proportion."""
LARGEST_SAMPLE = 0.5
"""A larger share of the rows saves too little to pay for the full pass that checks it."""
LEAST_CURVATURE = 1e-3
"""A class whose rows are all settled has none, and would get an endless step."""


def dot(first: torch.Tensor, second: torch.Tensor) -> float:
    return torch.dot(first.reshape(-1), second.reshape(-1)).item()


@dataclass(frozen=True)
class Preconditioner:
    """The Hessian, taken as (curvature of each class) x (covariance) + penalty, about a centre for each class.

    A class's curvature sits around its own mean. The intercept is free, so it can absorb that shift exactly.
    """

    spectrum: Spectrum
    penalty: float
    curvature: torch.Tensor
    centres: torch.Tensor | None = None

    def __call__(self, gradient: torch.Tensor) -> torch.Tensor:
        slopes, intercepts = gradient[:, :-1], gradient[:, -1:]
        if self.centres is not None:
            slopes = slopes - intercepts * self.centres
        slopes = self.spectrum.solve(slopes, self.curvature, self.penalty)
        intercepts = intercepts / self.curvature
        if self.centres is not None:
            intercepts = intercepts - (slopes * self.centres).sum(1, keepdim=True)
        return torch.cat([slopes, intercepts], dim=1)

    def exact(self) -> "Preconditioner":
        """The same in float64, on the CPU."""
        centres = None if self.centres is None else self.centres.cpu().double()
        return Preconditioner(self.spectrum.exact(), self.penalty, self.curvature.cpu().double(), centres)


@dataclass(frozen=True)
class Point:
    weights: torch.Tensor
    value: float
    gradient: torch.Tensor
    losses: torch.Tensor | None = None
    preconditioner: Preconditioner | None = None


def residuals_of(
    block: torch.Tensor, y: torch.Tensor, slopes: torch.Tensor, intercepts: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's loss, and its probabilities less its one-hot label."""
    scores = torch.addmm(intercepts, block, slopes.T).log_softmax(dim=1)
    losses = -scores.gather(1, y[:, None])
    # The clamp avoids subnormal numbers, which make the next product many times slower.
    return losses, scores.clamp_(min=-40).exp_().scatter_(1, y[:, None], torch.expm1(-losses))


class Objective:
    """Summed cross-entropy + penalty / 2 x |slopes|^2."""

    def __init__(self, features: Features, y: torch.Tensor, penalty: float) -> None:
        self.features, self.y, self.penalty = features, y, penalty

    @property
    def spectrum(self) -> Spectrum:
        return self.features.spectrum

    @cached_property
    def counts(self) -> torch.Tensor:
        return torch.bincount(self.y).to(self.features.dtype)

    def without_massive_rows(self) -> "Objective":
        return _Ordinary(self.features, self.y, self.penalty)

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        """Rows, their labels and, if they are a sample, how many rows each stands for."""
        return ((self.features.stored(rows), self.y[rows], None) for rows in spans(len(self.y), BATCH_ROWS))

    def gradient(self, weights: torch.Tensor, slopes: torch.Tensor, intercepts: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.features.reduce(slopes) + self.penalty * weights[:, :-1], intercepts[:, None]], dim=1)

    def at(self, weights: torch.Tensor, refresh: bool = False) -> Point:
        """One pass. With `refresh`, it also makes a new preconditioner."""
        slopes, intercepts = self.features.expand(weights[:, :-1]).contiguous(), weights[:, -1].contiguous()
        slope_gradient, curvature_times_rows = slopes.new_zeros(2, *slopes.shape[::-1])
        intercept_gradient, curvature = intercepts.new_zeros(2, len(intercepts))
        # A small tensor kept from each block would fragment the heap, and memory would grow with the rows.
        losses = slopes.new_empty(len(self.y))
        for (block, y, multiples), kept in zip(self.blocks(), losses.split(BATCH_ROWS), strict=True):
            loss, residuals = residuals_of(block, y, slopes, intercepts)
            if multiples is not None:
                loss, residuals = loss.mul_(multiples), residuals.mul_(multiples)
            kept.copy_(loss[:, 0])
            slope_gradient.addmm_(block.T, residuals)
            intercept_gradient += residuals.sum(0)
            if refresh:
                # |p - y| is close to the curvature p(1 - p), but does not vanish on rows that are badly wrong.
                curvature_times_rows.addmm_(block.T, residuals.abs_())
                curvature += residuals.sum(0)
        by_row = losses.cpu()
        value = by_row.sum(dtype=torch.float64).item() + self.penalty / 2 * weights[:, :-1].square().sum().item()
        preconditioner = None
        if refresh:
            curvature = curvature[:, None] + LEAST_CURVATURE
            centres = self.features.reduce(curvature_times_rows.T) / curvature
            preconditioner = Preconditioner(self.spectrum, self.penalty, curvature, centres)
        return Point(
            weights, value, self.gradient(weights, slope_gradient.T, intercept_gradient), by_row, preconditioner
        )

    def at_prior(self) -> Point:
        """The weights that guess by class frequency. Their gradient needs only the class sums."""
        counts = self.counts
        weights = counts.new_zeros(len(counts), self.features.width + 1)
        weights[:, -1] = counts.log()
        sums = torch.zeros_like(self.features.expand(weights[:, :-1]))
        for block, y, _ in self.blocks():
            sums += sums_by_class(block, y, len(sums))
        shares = counts / len(self.y)
        gradient = self.gradient(weights, shares[:, None] * sums.sum(0) - sums, torch.zeros_like(counts))
        return Point(weights, -(counts * shares.log()).sum().item(), gradient)

    def sampled(self, anchor: Point, generator: torch.Generator) -> "Sample | None":
        """A cheap stand-in near `anchor`, if enough rows are settled for it to be much cheaper."""
        assert anchor.losses is not None
        chances = (anchor.losses / UNSETTLED_LOSS).clamp(max=1)
        rows = (torch.rand(len(chances), generator=generator) < chances).nonzero()[:, 0]
        fits = fits_in_memory(len(rows) * self.features.mean.nbytes, self.features.device)
        if len(chances) < 2 * BATCH_ROWS or not 0 < len(rows) <= LARGEST_SAMPLE * len(chances) or not fits:
            return None
        return Sample(self, anchor, rows, 1 / chances[rows, None])


class _Ordinary(Objective):
    @property
    def spectrum(self) -> Spectrum:
        return self.features.ordinary_spectrum

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        counted = self.features.mean.new_ones(len(self.y), 1)
        counted[self.features.massive_rows] = 0
        for (block, y, _), multiples in zip(super().blocks(), counted.split(BATCH_ROWS), strict=True):
            yield block, y, multiples


class Sample(Objective):
    """The objective over an importance sample, tilted to have the true value and gradient at its anchor."""

    def __init__(self, whole: Objective, anchor: Point, rows: torch.Tensor, multiples: torch.Tensor) -> None:
        super().__init__(whole.features, whole.y[rows], whole.penalty)
        self._rows = [whole.features.stored(part.numpy()) for part in rows.split(BATCH_ROWS)]
        self._multiples = multiples.to(anchor.weights)
        untilted = super().at(anchor.weights, refresh=True)
        self._anchor, self._offset = anchor.weights, anchor.value - untilted.value
        self._tilt = anchor.gradient - untilted.gradient
        self.preconditioner = untilted.preconditioner

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        return zip(self._rows, self.y.split(BATCH_ROWS), self._multiples.split(BATCH_ROWS), strict=True)

    def at(self, weights: torch.Tensor, refresh: bool = False) -> Point:
        found = super().at(weights)
        value = found.value + self._offset + dot(self._tilt, weights - self._anchor)
        return Point(weights, value, found.gradient + self._tilt)
