"""A figure with its bootstrap draws. Figures on the same clusters have the same draws, so differences are paired."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from unprobe.metrics.predictions import Predictions, Target

Found = TypeVar("Found")
ERROR_RATE = 0.05
RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50
FEW_CLUSTERS = 3000
STEADY_CLUSTERS = 50
NORMAL_QUANTILE = 1.96
ROUNDING = 1e-9


@dataclass(frozen=True)
class Interval:
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Headroom:
    """How far a bounded figure could move if unseen rows all disagreed with those seen.

    The bootstrap only redraws what was seen, so where every row agrees it gives no width at all.

    Attributes:
        below, above: From the figure to its least and to its greatest possible value.
        rows, clusters: How many of each it was measured on.
    """

    below: float
    above: float
    rows: int
    clusters: int

    def scaled(self, factor: float) -> "Headroom":
        below, above = (self.below, self.above) if factor > 0 else (self.above, self.below)
        return replace(self, below=below * abs(factor), above=above * abs(factor))

    def __add__(self, other: "Headroom") -> "Headroom":
        rows, clusters = min(self.rows, other.rows), min(self.clusters, other.clusters)
        return Headroom(self.below + other.below, self.above + other.above, rows, clusters)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`series` has shape (1 + resamples,): the measured value, and then its value in each resample."""

    series: np.ndarray
    headroom: Headroom | None = None

    @classmethod
    def mean_of(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        series = np.mean([estimate.series for estimate in estimates], axis=0)
        if not (rooms := [estimate.headroom for estimate in estimates if estimate.headroom]):
            return cls(series)
        return cls(series, sum(rooms[1:], rooms[0]).scaled(1 / len(rooms)))

    def bounded(self, *, rows: int, clusters: int, least: float = 0, most: float = 1) -> "Estimate":
        """The same, for a figure that cannot leave that range."""
        return Estimate(self.series, Headroom(self.value - least, most - self.value, rows, clusters))

    @property
    def value(self) -> float:
        return float(self.series[0])

    @property
    def draws(self) -> np.ndarray:
        return self.series[1:]

    def __sub__(self, other: "Estimate") -> "Estimate":
        headroom = self.headroom + other.headroom.scaled(-1) if self.headroom and other.headroom else None
        return Estimate(self.series - other.series, headroom)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.series, self.headroom and self.headroom.scaled(-1))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        headroom = self.headroom.scaled(1 / other.value) if self.headroom and other.value else None
        return Estimate(ratio(self.series, other.series), headroom)

    @property
    def is_defined(self) -> bool:
        return not (np.isnan(self.value) or np.isnan(self.draws).all())

    @property
    def interval(self) -> Interval:
        """The percentile interval, widened for a bounded figure to allow for rows of a kind that the sample missed.

        Where every row is right, that is Clopper and Pearson's interval.
        """
        low, high = np.nanpercentile(self.draws, [2.5, 97.5]).tolist()
        if room := self.headroom:
            # With no spread, nothing shows that the rows of a cluster are independent.
            seen = room.clusters if high - low < ROUNDING else room.rows
            missed = 1 - (ERROR_RATE / 2) ** (1 / max(seen, 1))
            low, high = min(low, self.value - missed * room.below), max(high, self.value + missed * room.above)
        return Interval(self.value, low, high)

    @property
    def standard_error(self) -> float:
        """The bootstrap's, or what the interval implies if the resamples all agree."""
        if (spread := float(np.nanstd(self.draws))) > ROUNDING:
            return spread
        found = self.interval
        return max(found.high - found.value, found.value - found.low) / NORMAL_QUANTILE

    def exceeds(self, margin: float = 0) -> bool:
        """Whether the whole interval is above `margin`."""
        return self.is_defined and self.interval.low > margin


def remembered(metric: Callable[[Target, Predictions], Found]) -> Callable[[Target, Predictions], Found]:
    """For a metric that several rules and tables ask for. Its result is kept for as long as the predictions are."""
    found: WeakKeyDictionary[Predictions, dict[Target, Found]] = WeakKeyDictionary()

    @wraps(metric)
    def recalled(target: Target, predictions: Predictions) -> Found:
        if target not in (own := found.setdefault(predictions, {})):
            own[target] = metric(target, predictions)
        return own[target]

    return recalled


def interval_of(estimate: Estimate | None) -> Interval | None:
    return estimate.interval if estimate and estimate.is_defined else None


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is zero."""
    return np.divide(numerator, denominator, out=np.full(numerator.shape, np.nan), where=denominator != 0)


@lru_cache(maxsize=8)
def _times_drawn(clusters: int, drawn: int) -> list[np.ndarray]:
    """Blocks of shape (clusters, resamples). The first is the sample itself, which holds each cluster once."""
    generator, blocks = np.random.default_rng(0), [np.ones((clusters, 1), np.uint8)]
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = generator.integers(clusters, size=(RESAMPLES_AT_ONCE, drawn))
        blocks.append(np.stack([np.bincount(row, minlength=clusters) for row in draws], axis=1).astype(np.uint8))
    # A product converts its block to floats, so while that takes little room it is done here, once.
    return [np.hstack(blocks).astype(np.float64)] if clusters <= FEW_CLUSTERS else blocks


def _clusters_drawn(total: int, is_out_of_fold: bool) -> int:
    """To draw fewer than there are widens an interval, by the root of the ratio.

    Out of fold, any two rows meet twice, as each helps to predict the other, which can double a figure's variance.
    And a few clusters understate their own spread, which is what Student's t allows for.
    """
    drawn = total / 2 if is_out_of_fold else total
    if 1 < total < STEADY_CLUSTERS:
        drawn *= (1 - 1 / total) * (NORMAL_QUANTILE / stdtrit(total - 1, 1 - ERROR_RATE / 2)) ** 2
    return max(int(drawn), min(total, 2))


def resampled_sums(values: np.ndarray, target: Target, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows' `values` in each of `count` groups, as measured and in each resample of the clusters.

    `values` and `groups` have shape (rows,), and the result (1 + resamples, count). A row whose cluster is -1 is
    left out, and one that is scored in several repeats counts once in all.
    """
    clusters = target.clusters
    if not (is_scored := clusters >= 0).all():
        values, clusters, groups = values[is_scored], clusters[is_scored], groups[is_scored]
    total = int(clusters.max()) + 1
    blocks = _times_drawn(total, _clusters_drawn(total, target.is_out_of_fold))
    by_cluster = sparse.csr_array((values.astype(np.float64), (groups, clusters)), shape=(count, total))
    by_cluster.eliminate_zeros()
    sums = [by_cluster @ block for block in blocks]
    whole = sums[0] if len(sums) == 1 else np.hstack(sums)
    return np.divide(whole, target.repeats, out=whole).T


@lru_cache(maxsize=4)
def _resampled_rows(target: Target) -> np.ndarray:
    return resampled_sums(np.ones(len(target.y)), target, np.zeros_like(target.clusters), 1)[:, 0]


def resampled_mean(values: np.ndarray, target: Target) -> Estimate:
    """The mean over the rows whose value is not NaN."""
    known, together = ~np.isnan(values), np.zeros_like(target.clusters)
    total = resampled_sums(np.where(known, values, 0), target, together, 1)[:, 0]
    rows = _resampled_rows(target) if known.all() else resampled_sums(known, target, together, 1)[:, 0]
    return Estimate(ratio(total, rows))


def resampled_share(values: np.ndarray, target: Target, least: float = 0) -> Estimate:
    """The same, for values that lie between `least` and 1."""
    counted = target.clusters[~np.isnan(values) & (target.clusters >= 0)]
    rows, clusters = len(counted) // target.repeats, len(np.unique(counted))
    return resampled_mean(values, target).bounded(rows=rows, clusters=clusters, least=least)
