"""The rule that says whether a model relies on a concept."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from unprobe.analyses.interventions.spec import FEWEST_PLACEBOS
from unprobe.metrics.estimate import ERROR_RATE, Estimate, Interval

RELIES, FOLLOWS, NOT_BEYOND_PLACEBOS = "relies", "follows", "not beyond placebos"

RULE = (
    "The model is said to rely on a concept at a layer when erasing it does more damage than erasing placebo concepts "
    "does, and more than any draw of random directions. A placebo trades the tags between words that are about as "
    "frequent, or labels whole texts by random scores for their words, evenly within each class of the concept. It "
    "gets the same eraser on the same rows. The 95% interval of the difference covers the variation between placebos "
    "and between test sentences, and holds over all the layers at once. The concept must also be decodable, on test "
    "rows, from the directions that are removed."
)


def beyond_placebos(erased: Estimate, placebos: Sequence[Estimate], places: int) -> Interval | None:
    """A loss less the mean of its placebos', with an interval that holds at that many `places` at once.

    A meaningless concept is one more draw, and not the mean of many. So the part for the draws is a prediction
    interval. Bonferroni's correction assumes nothing of how the layers go together.
    """
    if (draws := len(placebos)) < FEWEST_PLACEBOS:
        return None
    excess, quantile = erased - Estimate.mean_of(placebos), 1 - ERROR_RATE / 2 / places
    spread_of_a_draw = np.std([placebo.value for placebo in placebos], ddof=1) * math.sqrt(1 + 1 / draws)
    reach = math.hypot(
        stats.t.ppf(quantile, draws - 1) * spread_of_a_draw, stats.norm.ppf(quantile) * excess.standard_error
    )
    return Interval(excess.value, excess.value - reach, excess.value + reach)


def verdict_on(added: Estimate, beyond_random: Estimate, excess: Interval | None) -> str:
    """`added` is the loss beyond the untouched model's, and `excess` that beyond the placebos'."""
    if excess is None:
        return "too few placebos"
    if excess.low <= 0:
        return NOT_BEYOND_PLACEBOS
    return RELIES if added.exceeds() and beyond_random.exceeds() else "not beyond random"


def verdict_on_following(excess: Interval | None) -> str:
    """`excess` is how much more often the behaviour flips than under the placebos' counterfactuals."""
    return "too few placebos" if excess is None else FOLLOWS if excess.low > 0 else NOT_BEYOND_PLACEBOS
