"""Choosing a probe's C on dev data, at any scale of the vectors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from unprobe.linalg.rows import Matrix
from unprobe.metrics.predictions import Predictions
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, fit_converged
from unprobe.probes.statistics import FeatureStatistics

USUAL_C = 0.1
C_TIMES_VARIANCE = 0.03
"""A probe depends on C only through this product. This is about what suits BERT, whose C is 0.1."""
USUAL_WIDTH = 768

MOST_WIDENINGS = 4
"""Powers of ten by which a search may go beyond its first three values."""
LEAST_LEARNT = 3
"""Nats over all of dev, which is odds of 20 to 1. Less may be chance, with the concept in columns too faint as yet."""
LITTLE_LOSS = 0.1
"""A probe that saves this much less of the dev loss than another is underfitted, however accurate it is on dev."""
OVERFITTED = 0.2
"""A probe whose dev loss is this much above that of guessing has been fitting noise."""


@dataclass(frozen=True)
class Choice:
    """`at_edge` says that C is the largest that was tried, so that a larger one may do better."""

    C: float
    probe: Fit
    at_edge: bool


@dataclass(frozen=True)
class Trial:
    """How one C did on dev. `learnt` is the loss saved over all its rows, beside the loss of `guessing`."""

    accuracy: float
    learnt: float
    guessing: float

    @classmethod
    def of(cls, found: Predictions, y_dev: np.ndarray, y_train: np.ndarray, repeats: int = 1) -> "Trial":
        assert found.losses is not None
        known = ~np.isnan(found.losses)
        prior_losses = -np.log(np.bincount(y_train)[y_dev[known]] / len(y_train))
        guessing, loss = (float(losses.sum(dtype=float)) / repeats for losses in (prior_losses, found.losses[known]))
        return cls(float(np.mean(found.classes == y_dev)), guessing - loss, guessing)


class WarmFits:
    """Fits of the same rows. Each starts from that of the nearest C, if that is within reach."""

    REACH = 1000

    def __init__(self, features: Features, y: np.ndarray) -> None:
        self._features, self._y = features, y
        self._fits: dict[float, Fit] = {}

    def at(self, C: float) -> Fit:
        if C not in self._fits:
            nearest = min(self._fits, key=lambda tried: abs(math.log(tried / C)), default=math.inf)
            start = self._fits[nearest].solution.weights if nearest < self.REACH * C else None
            self._fits[C] = fit_converged(self._features, self._y, C, start)
        return self._fits[C]


def natural_exponent(statistics: FeatureStatistics) -> int:
    """The power of ten of the C that suits the vectors' scale."""
    return round(math.log10(C_TIMES_VARIANCE / statistics.typical_variance))


def readable_C(features: Features) -> float:
    """For a probe with no dev data: the usual C, or more if the vectors are so small that it would underfit."""
    return max(USUAL_C, 10.0 ** natural_exponent(features.statistics))


def scaled_C(features: Features) -> float:
    """For a probe that is given no C: the power of ten that suits the vectors' scale.

    Few dimensions are harder to overfit, and get a weaker penalty.
    """
    suited = C_TIMES_VARIANCE * max(1, USUAL_WIDTH / features.width) / features.statistics.typical_variance
    return 10.0 ** round(math.log10(suited))


def choose_C(
    features: Features, y: np.ndarray, dev: tuple[Matrix, np.ndarray], grid: Sequence[float] | None = None
) -> Choice:
    """By a `PenaltySearch`, on one dev set."""
    fits, search = WarmFits(features, y), PenaltySearch(natural_exponent(features.statistics), len(dev[1]), grid)
    while C := search.next_C():
        search.trials[C] = Trial.of(fits.at(C).predictions(*dev), dev[1], y)
    return Choice(search.chosen, fits.at(search.chosen), search.at_edge)


class PenaltySearch:
    """It names one C after another, and is told in `trials` how each did.

    With no `grid`, three powers of ten are tried around 10 ** `natural`, and more while the best is at an edge or none
    has learnt anything. That last reason lapses once the probes overfit, if `is_in_faint_directions` finds nothing.
    Under cross-validation and for several labels, that test is leave-one-out least squares with no penalty.
    """

    def __init__(
        self, natural: int, dev_rows: int, grid: Sequence[float] | None = None,
        is_in_faint_directions: Callable[[], bool] = lambda: True,
    ) -> None:  # fmt: skip
        self.trials: dict[float, Trial] = {}
        self._is_in_faint_directions = cache(is_in_faint_directions)
        self._first = sorted(set(grid or [10.0 ** (natural + step) for step in (-1, 0, 1)]))
        self._most, self._dev_rows = len(self._first) + (0 if grid else MOST_WIDENINGS), dev_rows

    def next_C(self) -> float | None:
        """None once the search is over."""
        trials = self.trials
        if len(trials) < len(self._first):
            return self._first[len(trials)]
        if len(trials) == self._most or self._is_hopeless:
            return None
        *others, last = (trials[C].learnt for C in sorted(trials))
        has_learnt_nothing = max(*others, last) < LEAST_LEARNT
        # On a small dev set, accuracy is too coarse to show this.
        is_still_learning = last * (1 - LITTLE_LOSS) > max(others)
        # A gain in accuracy too small to be chosen is not worth following once the loss has turned.
        is_still_rising = self._stands_out(max(trials)) and last > max(others)
        if has_learnt_nothing or is_still_learning or is_still_rising or self.at_edge:
            return 10.0 ** round(math.log10(max(trials)) + 1)
        return 10.0 ** round(math.log10(min(trials)) - 1) if self._stands_out(min(trials)) else None

    @property
    def chosen(self) -> float:
        """The smallest C whose dev accuracy is within a standard error of the best."""
        return _smallest_adequate(self.trials, self._dev_rows)

    @property
    def at_edge(self) -> bool:
        """Whether that is the largest that was tried."""
        return len(self.trials) > 1 and self.chosen == max(self.trials) and not self._is_hopeless

    @property
    def _is_hopeless(self) -> bool:
        last, most_learnt = self.trials[max(self.trials)], max(trial.learnt for trial in self.trials.values())
        is_overfitted = last.learnt < -OVERFITTED * last.guessing
        return most_learnt < LEAST_LEARNT and is_overfitted and not self._is_in_faint_directions()

    def _stands_out(self, C: float) -> bool:
        return all(trial.accuracy < self.trials[C].accuracy for tried, trial in self.trials.items() if tried != C)


def _smallest_adequate(trials: dict[float, Trial], dev_rows: int) -> float:
    # On unbalanced classes, a probe that has learnt next to nothing is as accurate as one that has learnt much.
    most = max(trials, key=lambda C: trials[C].learnt)
    enough = trials[most].learnt * (1 - LITTLE_LOSS)
    fitted = {C: trial.accuracy for C, trial in trials.items() if most <= C or trial.learnt >= enough}
    best = max(fitted.values())
    return min(C for C, accuracy in fitted.items() if accuracy >= best - math.sqrt(best * (1 - best) / dev_rows))
