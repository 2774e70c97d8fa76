"""The rule that turns accuracies into a verdict on separability."""

from dataclasses import dataclass

from unprobe.metrics.estimate import Estimate, Interval

# An eraser estimated from a sample misses a little even of an identical subspace, so LARGE is not 1 - SMALL.
SMALL, LARGE = 0.1, 0.8
LEAK_MARGIN = 0.01
UNSEEN_ROWS = 3
"""Where no test row was lost the bootstrap has no spread, yet at 95% this many could have been: the rule of three."""

RULE = (
    "A verdict compares the probed task after an erasure with the same task after removing as many random directions. "
    "The share lost is (random - erased) / (random - majority), with a paired 95% interval over test sentences. "
    f"Separable: the whole interval is under {SMALL:.0%}. Inseparable: it is over {LARGE:.0%}. "
    "Partly shared: it lies between the two. Inconclusive: it crosses either line, or test is too small to tell. "
    "There is no verdict if the vectors are constant or the space collapsed, if a probe did not converge, "
    "if either task was not read above majority to begin with, "
    f"if the erased task stays over majority by more than {LEAK_MARGIN * 100:.0f} point, interval included, "
    "or if the same eraser does about as much damage when it is fitted on shuffled labels."
)


@dataclass(frozen=True)
class Evidence:
    """The probed task's accuracy under each condition. `erased_lead` is the erased task's, less majority, untouched."""

    after: Estimate
    random: Estimate
    shuffled: Estimate | None
    majority: Estimate
    erased_lead: Estimate
    rows: int


def leaks(after: Estimate, majority: Estimate) -> bool:
    return (after - majority).exceeds(LEAK_MARGIN)


def verdict_on(evidence: Evidence) -> tuple[str, Interval | None]:
    """The verdict, and the share lost that it rests on."""
    lead = evidence.random - evidence.majority
    if not (lead.exceeds() and evidence.erased_lead.exceeds()):
        return "unreadable", None
    share = ((evidence.random - evidence.after) / lead).interval
    if share.high < SMALL:
        is_resolved = UNSEEN_ROWS / evidence.rows < SMALL * lead.value
        return "separable" if is_resolved else "inconclusive", share
    if share.low > 0 and not _is_specific(evidence):
        return "not specific", share
    if share.low > LARGE:
        return "inseparable", share
    return "partly shared" if share.low >= SMALL and share.high <= LARGE else "inconclusive", share


def _is_specific(evidence: Evidence) -> bool:
    """Whether the damage is the concept's, and not what this eraser would do with any labels."""
    if evidence.shuffled is None:
        return False
    lost, lost_to_shuffled = evidence.random - evidence.after, evidence.random - evidence.shuffled
    return (lost - lost_to_shuffled).exceeds() and lost_to_shuffled.value < LARGE * lost.value
