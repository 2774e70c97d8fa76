"""How far two tasks' subspaces lie in the same directions, apart from what their labels share.

A task's subspace is the span of what its tags add to the vectors once the other task's are known. One is
taken from one half of the sentences and the other from the other half, as errors from the same rows correlate.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from unprobe.linalg.moments import Design, SharedRows
from unprobe.linalg.rows import read, spans
from unprobe.linalg.subspaces import column_space
from unprobe.linalg.whitening import safe_colouring
from unprobe.measure.layers import LayerInputs
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import Target

FEWEST_EXAMPLES, MOST_TAGS = 40, 100
"""A rarer tag's direction is mostly noise. Only so many of the commonest are used, to bound the memory."""
FEWEST_CONTRASTING_ROWS = 2.0
"""A contrast between tags must be worth this many rows once the other task is known, or the labels do not allow it."""
BLOCKS = 10
"""Each half's sentences are dealt into this many blocks, which a jackknife leaves out in turn."""
LEAST_UNEXPLAINED = 1e-3
"""This share of each column's variance is added, as the tags may explain it all and leave nothing to whiten by."""


@dataclass(frozen=True)
class Overlap:
    """Sums of squared cosines of principal angles: as measured, and then without each block.

    Attributes:
        ranks: Those of the two subspaces.
        between: Of one task's subspace in one half with the other's in the other half.
        within: For each task, of its subspace in one half with its own in the other.
    """

    first: str
    second: str
    ranks: tuple[int, int]
    dimensions: int
    between: list[float]
    within: tuple[list[float], list[float]]

    @property
    def chance(self) -> float:
        return max(self.ranks) / self.dimensions

    @property
    def mean_squared_cosine(self) -> Interval:
        """The interval covers the choice of sentences, and how much two random subspaces differ from chance."""
        found = _jackknifed(np.array(self.between), self._chance_spread(*self.ranks))
        return Interval(*np.clip(np.array([found.value, found.low, found.high]) / min(self.ranks), 0, 1).tolist())

    @property
    def is_above_chance(self) -> bool:
        return self.mean_squared_cosine.low > self.chance

    @property
    def relative(self) -> Interval | None:
        """0 at chance, and 1 if the two are as alike as each is to itself in the other half. None if that is chance."""
        own = [np.array(sums) - rank**2 / self.dimensions for sums, rank in zip(self.within, self.ranks, strict=True)]
        for excess, rank in zip(own, self.ranks, strict=True):
            if excess.min() <= 1e-6 or _jackknifed(excess, self._chance_spread(rank, rank)).low <= 0:
                return None
        ceiling = np.sqrt(own[0] * own[1])
        excess = np.array(self.between) - math.prod(self.ranks) / self.dimensions
        return _jackknifed(excess / ceiling, self._chance_spread(*self.ranks) / ceiling[0])

    def _chance_spread(self, first: int, second: int) -> float:
        """The standard deviation of such a sum, between uniformly random subspaces of these ranks."""
        size = self.dimensions
        return math.sqrt(2 * first * second * (size - first) * (size - second) / max(1, (size - 1) * (size + 2))) / size


def _jackknifed(series: np.ndarray, other_spread: float) -> Interval:
    value, left_out = float(series[0]), series[1:]
    spread = math.sqrt((len(left_out) - 1) * left_out.var())
    reach = math.hypot(stats.t.ppf(0.975, len(left_out) - 1) * spread, stats.norm.ppf(0.975) * other_spread)
    return Interval(value, value - reach, value + reach)


@dataclass(frozen=True)
class Overlaps:
    """`dimensions` is how many the vectors vary in. A pair is left out if either subspace cannot be measured."""

    dimensions: int
    pairs: list[Overlap]


@dataclass(frozen=True)
class MeasureOverlaps:
    inputs: LayerInputs
    tasks: list[str]
    seed: int

    def run(self, folder: Path) -> Overlaps:
        layer, labels = self.inputs.open(self.tasks[0]).as_saved()
        rank = layer.rows.moments.span().shape[1]
        # Too few rows to fill the space do not show that the vectors are confined to a part of it.
        dimensions = rank if 2 * rank <= layer.rows.moments.count else layer.width
        pairs = []
        for first, second in combinations(self.tasks, 2) if rank else ():
            if self.inputs.open(first).labels.as_saved.subset(second).sizes[0] < FEWEST_EXAMPLES:
                continue
            layer, labels = self.inputs.open(first, second).as_saved()
            subspaces = _Subspaces(layer.rows, labels.task(first).train, labels.task(second).train, self.seed)
            if min(subspaces.ranks) > 0:
                ranks = min(subspaces.ranks[0], dimensions), min(subspaces.ranks[1], dimensions)
                between, *within = np.array([subspaces.overlaps(block) for block in (None, *range(BLOCKS))]).T.tolist()
                pairs.append(Overlap(first, second, ranks, dimensions, between, (within[0], within[1])))
        return Overlaps(dimensions, pairs)


def _frequent(label_ids: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's place among the frequent tags, and their number, which is also the place of all the rare ones."""
    counts = np.bincount(label_ids)
    kept = np.argsort(-counts, kind="stable")[: min(MOST_TAGS, np.sum(counts >= FEWEST_EXAMPLES))]
    places = np.full(len(counts), len(kept))
    places[kept] = np.arange(len(kept))
    return places[label_ids], len(kept)


class _Subspaces:
    """The sums of a regression of the vectors on both tag sets, for each half and block."""

    def __init__(self, rows: SharedRows, first: Target, second: Target, seed: int) -> None:
        (one, ones), (other, others) = _frequent(first.y), _frequent(second.y)
        self._columns, size = (slice(0, ones), slice(ones, ones + others)), ones + others
        parts = (np.random.default_rng(seed).permutation(first.clusters.max() + 1) % (2 * BLOCKS))[first.clusters]
        # A row with a rare tag goes to a further part, which is dropped.
        is_used = (one < ones) & (other < others)
        entries = np.where(is_used[:, None], parts[:, None] * size + np.c_[one, ones + other], 2 * BLOCKS * size)
        design, mean = Design(torch.from_numpy(entries), 2 * BLOCKS * size + 1), rows.moments.mean
        sums = mean.new_zeros(design.width, len(mean))
        for span in spans(len(parts)):
            sums += design.transposed_times(span, read(rows.X, span, torch.float64) - mean)
        sums = sums[:-1].view(BLOCKS, 2, size, len(mean))
        counts = np.zeros((2 * BLOCKS, size, size))
        columns = np.c_[one, ones + other][is_used]
        np.add.at(counts, (parts[is_used, None, None], columns[:, :, None], columns[:, None, :]), 1)
        self._counts = torch.from_numpy(counts).view(BLOCKS, 2, size, size)

        all_counts, all_sums = self._counts.sum(dim=(0, 1)), sums.sum(dim=(0, 1))
        self._contrasts = [self._possible_contrasts(all_counts, task) for task in (0, 1)]
        self.ranks = [contrasts.shape[1] for contrasts in self._contrasts]
        # Whitening by the whole covariance would turn two subspaces together as far as their labels correlate.
        explained = all_sums.T @ torch.linalg.pinv(all_counts, rtol=1e-10, hermitian=True) @ all_sums / len(parts)
        covariance = rows.moments.covariance
        colouring = safe_colouring(covariance - explained + LEAST_UNEXPLAINED * covariance.diag().diag(), len(parts))
        self._sums = colouring.whiten(sums.flatten(end_dim=2).T).T.reshape(sums.shape)

    def _beyond_other(self, counts: torch.Tensor, products: torch.Tensor, task: int) -> torch.Tensor:
        """The products with one task's tags, less what the other's tags account for."""
        own, other = self._columns[task], self._columns[1 - task]
        return products[own] - counts[own, other] / counts[other, other].diagonal().clamp(min=1) @ products[other]

    def _possible_contrasts(self, counts: torch.Tensor, task: int) -> torch.Tensor:
        rows_worth, contrasts = torch.linalg.eigh(self._beyond_other(counts, counts, task)[:, self._columns[task]])
        return (contrasts / rows_worth.clamp(min=1).sqrt())[:, rows_worth >= FEWEST_CONTRASTING_ROWS]

    def overlaps(self, without: int | None) -> tuple[float, float, float]:
        """Between the two tasks, and within each."""
        blocks = [block for block in range(BLOCKS) if block != without]
        halves = list(zip(self._counts[blocks].sum(dim=0), self._sums[blocks].sum(dim=0), strict=True))
        first, second = (
            [column_space(self._beyond_other(counts, sums, task).T @ self._contrasts[task]) for counts, sums in halves]
            for task in (0, 1)
        )

        def shared(one: torch.Tensor, other: torch.Tensor) -> float:
            return (one.T @ other).square().sum().item()

        return (shared(first[0], second[1]) + shared(first[1], second[0])) / 2, shared(*first), shared(*second)
