"""The linear probe with the least loss on dev, for measures in nats, which accuracy is too coarse to tune."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, fit_converged
from unprobe.probes.penalty import natural_exponent

MOST_POWERS = 6
"""Powers of ten from what suits the vectors' scale. That far down a probe is a constant, and that far up it is free."""
LEAST_GAIN = 1e-4
"""Nats a row, under which a further power of ten is not worth its fit."""
FLAT = 0.05
"""Losses that differ by less than this share may differ by the luck of a small dev set."""


def least_loss_fit(
    features: Features, y: np.ndarray, dev_loss: Callable[[Fit], float], grid: Sequence[float] | None = None
) -> Fit:
    """With no `grid` of C's, it walks by powers of ten for as long as the loss falls."""
    if grid:
        return min((fit_converged(features, y, C) for C in grid), key=dev_loss)
    natural = natural_exponent(features)

    @cache
    def trial(power: int) -> tuple[Fit, float]:
        start = trial(power - int(np.sign(power)))[0].solution.weights if power else None
        fit = fit_converged(features, y, 10.0 ** (natural + power), start)
        return fit, dev_loss(fit)

    # Down comes first, as a stronger penalty is the quicker to fit.
    best = 0
    for step in (-1, 1):
        while abs(best + step) <= MOST_POWERS and trial(best + step)[1] < trial(best)[1] - LEAST_GAIN:
            best += step
    # A concept in faint directions shows only after a stretch where the loss hardly moves, or even rises a little.
    constant = dev_loss(fit_converged(features, y, 10.0 ** (natural - MOST_POWERS)))
    for power in range(1, MOST_POWERS + 1) if best < 1 and trial(best)[1] > (1 - FLAT) * constant else ():
        if trial(power)[1] > (1 + FLAT) * trial(best)[1]:
            break
        best = power if trial(power)[1] < trial(best)[1] - LEAST_GAIN else best
    return trial(best)[0]
