"""A figure with its bootstrap draws. Every figure on the same units has the same draws, so differences are paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

ERROR_RATE = 0.05
RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50


@dataclass(frozen=True)
class Interval:
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """`series` has shape (1 + resamples,): the measured value, and then its value in each resample."""

    series: np.ndarray

    @classmethod
    def mean_of(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        return cls(np.mean([estimate.series for estimate in estimates], axis=0))

    @property
    def value(self) -> float:
        return float(self.series[0])

    @property
    def draws(self) -> np.ndarray:
        return self.series[1:]

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.series - other.series)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        return Estimate(ratio(self.series, other.series))

    @property
    def is_defined(self) -> bool:
        return not (np.isnan(self.value) or np.isnan(self.draws).all())

    @property
    def interval(self) -> Interval:
        low, high = np.nanpercentile(self.draws, [2.5, 97.5])
        return Interval(self.value, float(low), float(high))

    def exceeds(self, margin: float = 0) -> bool:
        """Whether the whole interval is above `margin`."""
        return self.is_defined and self.interval.low > margin


def interval_of(estimate: Estimate | None) -> Interval | None:
    return estimate.interval if estimate and estimate.is_defined else None


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is zero."""
    return np.divide(numerator, denominator, out=np.full(numerator.shape, np.nan), where=denominator != 0)


@lru_cache(maxsize=8)
def _times_drawn(units: int) -> list[np.ndarray]:
    """Blocks of shape (units, resamples). The first is the sample itself, which holds each unit once."""
    generator, blocks = np.random.default_rng(0), [np.ones((units, 1), np.uint8)]
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = generator.integers(units, size=(RESAMPLES_AT_ONCE, units))
        blocks.append(np.stack([np.bincount(row, minlength=units) for row in draws], axis=1).astype(np.uint8))
    return blocks


def resampled_sums(values: np.ndarray, units: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows' `values` in each of `count` groups, as measured and in each resample of the units.

    The first three arguments have shape (rows,), and the result (1 + resamples, count).
    """
    by_unit = sparse.csr_array((values.astype(np.float64), (groups, units)), shape=(count, units.max() + 1))
    return np.concatenate([(by_unit @ block).T for block in _times_drawn(by_unit.shape[1])])


def resampled_mean(values: np.ndarray, units: np.ndarray) -> Estimate:
    """The mean over the rows whose value is not NaN."""
    known, together = ~np.isnan(values), np.zeros_like(units)
    total, rows = (resampled_sums(part, units, together, 1)[:, 0] for part in (np.where(known, values, 0), known))
    return Estimate(ratio(total, rows))
