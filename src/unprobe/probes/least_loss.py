"""The linear probe with the least loss on dev, for measures in nats, which accuracy is too coarse to tune."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit
from unprobe.probes.penalty import WarmFits, natural_exponent

MOST_POWERS = 6
"""Powers of ten from what suits the vectors' scale. That far down a probe is a constant, and that far up it is free."""
LEAST_GAIN = 1e-4
"""Nats a row, under which a further power of ten is not worth its fit."""
FLAT = 0.05
"""Losses that differ by less than this share may differ by the luck of a small dev set."""


def least_loss_fit(
    features: Features, y: np.ndarray, dev_loss: Callable[[Fit], float], grid: Sequence[float] | None = None
) -> tuple[float, Fit]:
    """The C with the least loss, and its fit."""
    fits = WarmFits(features, y)
    C = least_loss_C(cache(lambda C: dev_loss(fits.at(C))), natural_exponent(features.statistics), grid)
    return C, fits.at(C)


def least_loss_C(loss_at: Callable[[float], float], natural: int, grid: Sequence[float] | None = None) -> float:
    """With no `grid`, it walks by powers of ten from 10 ** `natural`, for as long as the loss falls."""
    if grid:
        return min(grid, key=loss_at)

    def loss(power: int) -> float:
        return loss_at(10.0 ** (natural + power))

    # Down comes first, as a stronger penalty is the quicker to fit.
    best = 0
    for step in (-1, 1):
        while abs(best + step) <= MOST_POWERS and loss(best) - LEAST_GAIN > loss(best + step):
            best += step
    # A concept in faint directions shows only after a stretch where the loss hardly moves, or even rises a little.
    if best < 1 and loss(best) > (1 - FLAT) * loss(-MOST_POWERS):
        for power in range(1, MOST_POWERS + 1):
            if loss(power) > (1 + FLAT) * loss(best):
                break
            best = power if loss(power) < loss(best) - LEAST_GAIN else best
    return 10.0 ** (natural + best)
