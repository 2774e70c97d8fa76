"""The rules that say whether there is a gap, and what an eraser did to it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from unprobe.measure.verdicts import Reason, compare
from unprobe.metrics.estimate import ERROR_RATE, Estimate, Interval
from unprobe.metrics.groups import GroupRates

GAP, NO_CLEAR_GAP = "gap", "no clear gap"
NARROWER, WIDER, REVERSED, NO_CLEAR_CHANGE = "narrower", "wider", "reversed", "no clear change"
GUESSES, NO_GAP_DEFINED = Reason.GUESSES, Reason.NO_GAP_DEFINED
NOT_BEYOND_PLACEBO = "not beyond the placebo"

RULE = (
    "The TPR gap is the root mean square, over classes, of the highest group's recall less the lowest's. Noise alone "
    "gives one, so there is a gap only when it is above that of 97.5% of shuffled groups. An eraser makes it narrower "
    "when there was one, and it falls, by paired intervals, below both that and the gap that the same eraser leaves "
    "when it is fitted on shuffled groups. It is reversed when a group that was clearly ahead in a class is clearly "
    "behind."
)


@dataclass(frozen=True)
class Reversal:
    """By their label ids: in that class, the first group's recall was above the second's, and is now below."""

    label: int
    was_ahead: int
    was_behind: int


def floor_of(rates: GroupRates) -> Interval | None:
    """The mean gap of shuffled groups, and the middle 95% of those gaps."""
    if not rates.tpr_gap.is_defined:
        return None
    gaps = rates.shuffled_tpr_gaps()
    return Interval(float(gaps.mean()), *np.percentile(gaps, [2.5, 97.5]).tolist())


def verdict_on_gap(rates: GroupRates) -> str:
    if (floor := floor_of(rates)) is None:
        return NO_GAP_DEFINED
    if not rates.margin_over_guessing.exceeds():
        return GUESSES
    return GAP if rates.tpr_gap.value > floor.high else NO_CLEAR_GAP


def reversal(before: GroupRates, after: GroupRates) -> Reversal | None:
    """The largest, among each class's two groups that were furthest apart."""
    found, recalls = {}, before.true_positive[0]
    compared = np.flatnonzero((~np.isnan(recalls)).sum(axis=0) > 1).tolist()
    for label in compared:
        ahead, behind = int(np.nanargmax(recalls[:, label])), int(np.nanargmin(recalls[:, label]))
        margins = [
            _margin(rates, label, *pair) for rates, pair in ((before, (ahead, behind)), (after, (behind, ahead)))
        ]
        if all(margin > stats.norm.isf(ERROR_RATE / 2 / len(compared)) for margin in margins):
            found[Reversal(label, ahead, behind)] = min(margins)
    return max(found, key=found.__getitem__, default=None)


def _margin(rates: GroupRates, label: int, first: int, second: int) -> float:
    """In standard errors. Resamples of a few rows that all agree show no noise, so that of a coin is the least."""
    margin = Estimate(rates.true_positive[:, first, label] - rates.true_positive[:, second, label])
    rows, recalls = rates.rows[0, [first, second], label], rates.true_positive[0, [first, second], label]
    smoothed = (recalls * rows + 1) / (rows + 2)
    error = max(np.nanstd(margin.draws), np.sqrt((smoothed * (1 - smoothed) / rows).sum()))
    return float(margin.value / error)


def verdict_on_change(before: GroupRates, after: GroupRates, placebo: GroupRates | None) -> str:
    was, now = verdict_on_gap(before), verdict_on_gap(after)
    if unjudged := {was, now} - {GAP, NO_CLEAR_GAP}:
        return min(unjudged)
    if now == GAP and compare(after.tpr_gap, [before.tpr_gap]).is_above:
        return WIDER
    if was == GAP and reversal(before, after):
        return REVERSED
    if was == GAP and compare(before.tpr_gap, [after.tpr_gap]).is_above:
        return NARROWER if placebo and compare(placebo.tpr_gap, [after.tpr_gap]).is_above else NOT_BEYOND_PLACEBO
    return NO_CLEAR_CHANGE
