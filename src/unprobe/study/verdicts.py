"""The rule that turns accuracies into a verdict on separability."""

from typing import Any

import numpy as np

from unprobe.probes.metrics import ratio, with_interval

# An eraser estimated from a sample misses a little even of an identical subspace, so LARGE is not 1 - SMALL.
SMALL, LARGE = 0.1, 0.8
LEAK_MARGIN = 0.01
FEWEST_SENTENCES = 5
"""Resamples of fewer are so alike that their interval means nothing."""

RULE = (
    "A verdict compares the probed task after an erasure with the same task after removing as many random directions. "
    "The share lost is (random - erased) / (random - majority), with a paired 95% interval over test sentences. "
    f"Separable: the whole interval is under {SMALL:.0%}. Inseparable: it is over {LARGE:.0%}. "
    "Partly shared: it lies between the two. Inconclusive: it crosses either line. "
    "There is no verdict if the vectors are constant or the space collapsed, if a probe did not converge, "
    "if either task was not read above majority to begin with, "
    f"if the erased task stays over majority by more than {LEAK_MARGIN * 100:.0f} point, interval included, "
    "or if the same eraser does about as much damage when it is fitted on shuffled labels."
)


def _exceeds(series: np.ndarray, margin: float) -> bool:
    return bool(np.percentile(series[1:], 2.5) > margin)


def leaks(after: np.ndarray, majority: np.ndarray) -> bool:
    return _exceeds(after - majority, LEAK_MARGIN)


def _is_specific(after: np.ndarray, random: np.ndarray, shuffled: np.ndarray | None) -> bool:
    """Whether the damage is the concept's, and not what this eraser would do with any labels."""
    if shuffled is None:
        return False
    return _exceeds(shuffled - after, 0) and random[0] - shuffled[0] < LARGE * (random[0] - after[0])


def judge(
    after: np.ndarray,
    random: np.ndarray,
    shuffled: np.ndarray | None,
    majority: np.ndarray,
    erased_lead: np.ndarray,
    obstacle: str | None,
) -> dict[str, Any]:
    """Arguments are accuracy series. `erased_lead` is the erased task's lead over majority before erasure."""
    share = with_interval("share_lost", ratio(random - after, random - majority))
    low, high = share["share_lost_low"], share["share_lost_high"]
    if obstacle or low is None or high is None or not (_exceeds(random - majority, 0) and _exceeds(erased_lead, 0)):
        return {"verdict": obstacle or "unreadable", **dict.fromkeys(share)}
    if high < SMALL:
        verdict = "separable"
    elif low > 0 and not _is_specific(after, random, shuffled):
        verdict = "not specific"
    elif low > LARGE:
        verdict = "inseparable"
    else:
        verdict = "partly shared" if low >= SMALL and high <= LARGE else "inconclusive"
    return {"verdict": verdict, **share}
