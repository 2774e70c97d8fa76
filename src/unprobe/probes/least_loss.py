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
    return trial(best)[0]
