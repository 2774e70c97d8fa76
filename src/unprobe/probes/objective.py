"""The objective of L2-penalised softmax regression, over all rows or over those that still matter.

Weights have shape (classes, width + 1), with the unpenalised intercept last.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from unprobe.linalg.devices import fits_in_memory, sums_by_class
from unprobe.linalg.products import linear
from unprobe.linalg.rows import spans
from unprobe.probes.curvature import Errors, Preconditioner
from unprobe.probes.features import Features

BATCH_ROWS = 2048
"""Enough rows for a matrix product to run at full rate, and few enough to stay in the cache for the second one."""
LARGEST_SAMPLE = 0.5
"""A larger share of the rows saves too little to pay for the full pass that checks it."""
MEASURABLE = 2
"""Up to this ratio of a covariance's entries to a pass's scores, measuring it again costs only a few passes."""
FEW_CLASSES = 16
"""With fewer, a pass takes as long as reading the rows does."""


def dot(first: torch.Tensor, second: torch.Tensor) -> float:
    return torch.dot(first.reshape(-1), second.reshape(-1)).item()


def cost_of_covariance(features: Features, classes: int) -> float:
    """Its entries, over the scores of one pass."""
    return features.width**2 / (features.count * max(classes, FEW_CLASSES))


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
    """Each row's loss, shape (1, rows), and its probabilities less its one-hot label, shape (classes, rows)."""
    scores = linear(slopes, block).add_(intercepts).log_softmax(dim=0)
    losses = -scores.gather(0, y[None])
    # The clamp avoids subnormal numbers, which make the next product many times slower.
    return losses, scores.clamp_(min=-40).exp_().scatter_(0, y[None], torch.expm1(-losses))


class Objective:
    """Summed cross-entropy + penalty / 2 x |slopes|^2. `row_weights` are positive, with a mean of 1."""

    def __init__(
        self, features: Features, y: torch.Tensor, penalty: float, row_weights: torch.Tensor | None = None
    ) -> None:
        self.features, self.y, self.penalty, self.row_weights = features, y, penalty, row_weights

    def like(self, kind: type["Objective"], features: Features | None = None) -> "Objective":
        """The same labels, weights and penalty."""
        return kind(features or self.features, self.y, self.penalty, self.row_weights)

    def weights_of(self, rows: Any) -> torch.Tensor | None:
        return None if self.row_weights is None else self.row_weights[rows]

    def epoch(self, generator: torch.Generator) -> torch.Tensor:
        """As many rows as there are, in a random order. Each comes about as often as its weight says."""
        order = torch.randperm(len(self.y), generator=generator)
        if self.row_weights is None:
            return order
        totals = self.row_weights.cpu().double().cumsum(dim=0)
        return torch.searchsorted(totals, (order.double() + 0.5) / len(order) * totals[-1])

    @cached_property
    def counts(self) -> torch.Tensor:
        weights = None if self.row_weights is None else self.row_weights.cpu().double()
        return torch.bincount(self.y.cpu(), weights).to(self.features.dtype).to(self.features.device)

    def without_massive_rows(self) -> "Objective":
        return self.like(_Ordinary)

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        """Rows, their labels and, if they are weighted or a sample, how many rows each stands for."""
        for rows in spans(len(self.y), BATCH_ROWS):
            yield self.features.stored(rows), self.y[rows], self.weights_of(rows)

    def gradient(self, weights: torch.Tensor, slopes: torch.Tensor, intercepts: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.features.reduce(slopes) + self.penalty * weights[:, :-1], intercepts[:, None]], dim=1)

    def at(self, weights: torch.Tensor, refresh: bool = False) -> Point:
        """One pass. With `refresh`, it also makes a new preconditioner."""
        slopes, intercepts = self.features.expand(weights[:, :-1]).contiguous(), weights[:, -1:].contiguous()
        slope_gradient, intercept_gradient = torch.zeros_like(slopes), slopes.new_zeros(len(slopes))
        errors = Errors(self.features, slopes) if refresh else None
        # A small tensor kept from each block would fragment the heap, and memory would grow with the rows.
        losses = slopes.new_empty(len(self.y))
        for (block, y, multiples), kept in zip(self.blocks(), losses.split(BATCH_ROWS), strict=True):
            loss, residuals = residuals_of(block, y, slopes, intercepts)
            if multiples is not None:
                loss, residuals = loss.mul_(multiples), residuals.mul_(multiples)
            kept.copy_(loss[0])
            slope_gradient += linear(residuals, block.T)
            intercept_gradient += residuals.sum(1)
            if errors:
                errors.add(residuals.abs_(), block, y)
        by_row = losses.cpu()
        value = by_row.sum(dtype=torch.float64).item() + self.penalty / 2 * weights[:, :-1].square().sum().item()
        gradient = self.gradient(weights, slope_gradient, intercept_gradient)
        return Point(weights, value, gradient, by_row, self._steering(errors, by_row) if errors else None)

    def _steering(self, errors: Errors, losses: torch.Tensor) -> Preconditioner:
        features = self.features
        # A massive row's curvature comes and goes from step to step, so it must count even while it is settled.
        if len(features.massive_rows) or cost_of_covariance(features, len(self.counts)) > MEASURABLE:
            return errors.class_by_class(features.spectrum, self.penalty)
        multiples = 1 if self.row_weights is None else self.row_weights.cpu()
        return errors.among_unsettled(self.y, -torch.expm1(-losses / multiples) * multiples, self.penalty)

    def at_prior(self) -> Point:
        """The weights that guess by class frequency. Their gradient needs only the class sums."""
        counts = self.counts
        weights = counts.new_zeros(len(counts), self.features.width + 1)
        weights[:, -1] = counts.log()
        sums = torch.zeros_like(self.features.expand(weights[:, :-1]))
        for block, y, multiples in self.blocks():
            sums += sums_by_class(block if multiples is None else block * multiples[:, None], y, len(sums))
        shares = counts / len(self.y)
        gradient = self.gradient(weights, shares[:, None] * sums.sum(0) - sums, torch.zeros_like(counts))
        return Point(weights, -(counts * shares.log()).sum().item(), gradient)

    def sampled(self, anchor: Point, unsettled: float, generator: torch.Generator) -> "Sample | None":
        """A cheap stand-in near `anchor`, if enough rows are settled for it to be much cheaper.

        It has every row whose loss is at least `unsettled`, and draws the others in proportion to theirs.
        """
        assert anchor.losses is not None
        chances = (anchor.losses / unsettled).clamp(max=1)
        rows = (torch.rand(len(chances), generator=generator) < chances).nonzero()[:, 0]
        fits = fits_in_memory(len(rows) * self.features.mean.nbytes, self.features.device)
        if len(chances) < 2 * BATCH_ROWS or not 0 < len(rows) <= LARGEST_SAMPLE * len(chances) or not fits:
            return None
        return Sample(self, anchor, rows, 1 / chances[rows])


class _Ordinary(Objective):
    def _steering(self, errors: Errors, losses: torch.Tensor) -> Preconditioner:
        return errors.class_by_class(self.features.ordinary_spectrum, self.penalty)

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        counted = self.features.mean.new_ones(len(self.y)) if self.row_weights is None else self.row_weights.clone()
        counted[self.features.massive_rows] = 0
        for (block, y, _), multiples in zip(super().blocks(), counted.split(BATCH_ROWS), strict=True):
            yield block, y, multiples


class Sample(Objective):
    """The objective over an importance sample, tilted to have the true value and gradient at its anchor."""

    def __init__(self, whole: Objective, anchor: Point, rows: torch.Tensor, multiples: torch.Tensor) -> None:
        super().__init__(whole.features, whole.y[rows], whole.penalty)
        self._rows = [whole.features.stored(part.numpy()) for part in rows.split(BATCH_ROWS)]
        self._multiples = multiples.to(anchor.weights)
        if whole.row_weights is not None:
            self._multiples *= whole.row_weights[rows]
        untilted = super().at(anchor.weights)
        self._anchor, self._offset = anchor.weights, anchor.value - untilted.value
        self._tilt = anchor.gradient - untilted.gradient

    def blocks(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]]:
        return zip(self._rows, self.y.split(BATCH_ROWS), self._multiples.split(BATCH_ROWS), strict=True)

    def at(self, weights: torch.Tensor, refresh: bool = False) -> Point:
        found = super().at(weights)
        value = found.value + self._offset + dot(self._tilt, weights - self._anchor)
        return Point(weights, value, found.gradient + self._tilt)
