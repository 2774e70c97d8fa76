"""The rule that turns accuracies and the overlap of two subspaces into a verdict."""

from dataclasses import dataclass

from unprobe.analyses.separability.overlap import Overlap
from unprobe.measure.verdicts import Reason, compare
from unprobe.metrics.estimate import Estimate

SEPARABLE, PARTLY_SHARED, INSEPARABLE, COSTLY = "separable", "partly shared", "inseparable", "costly"
CLAIMS, INCONCLUSIVE, NOT_TESTED = (SEPARABLE, PARTLY_SHARED, INSEPARABLE, COSTLY), "inconclusive", "not tested"
# An eraser estimated from a sample misses a little even of an identical subspace, so LARGE is not 1 - SMALL.
SMALL, LARGE = 0.1, 0.8
LEAK_MARGIN = 0.01
RULE = (
    "A verdict on separability rests on erasing only what one task adds beyond the other, and compares the other "
    "with itself after removing as many random directions. The share lost is (random - erased) / (random - majority), "
    f"with a paired 95% interval over test sentences. Separable: the whole interval is under {SMALL:.0%}. "
    "Partly shared: it is over that, and the two subspaces overlap more than by chance. "
    f"Inseparable: as well, it is over {LARGE:.0%}, or the overlap is over {LARGE:.0%} of a subspace's with itself. "
    "Any other clear loss, and all that plain erasure takes, is only a cost: independent subspaces can lose as much. "
    "There is no verdict if the vectors are constant or the space collapsed, if a probe did not converge, "
    "if either task was not decoded above majority to begin with, if the erasure took nothing of its own task, "
    "or if the same eraser does about as much damage when it is fitted on shuffled labels."
)


@dataclass(frozen=True)
class Evidence:
    """The probed task's accuracy under each condition.

    Attributes:
        erased_margin: The erased task's accuracy on the untouched vectors, less majority.
        erased_drop: What the erased task loses, if only what it adds beyond the probed one was erased.
        overlap: That of the two tasks' subspaces, if it could be measured.
    """

    after: Estimate
    random: Estimate
    shuffled: Estimate | None
    majority: Estimate
    erased_margin: Estimate
    erased_drop: Estimate | None = None
    overlap: Overlap | None = None

    @property
    def share_lost(self) -> Estimate | None:
        """None if either task was not read to begin with."""
        margin = self.random - self.majority
        return (self.random - self.after) / margin if margin.exceeds() and self.erased_margin.exceeds() else None


def leaks(after: Estimate, majority: Estimate) -> bool:
    return (after - majority).exceeds(LEAK_MARGIN)


def verdict_on(evidence: Evidence) -> str:
    if (lost := evidence.share_lost) is None:
        return Reason.UNREADABLE
    share = lost.interval
    if share.high < SMALL:
        if evidence.erased_drop and not evidence.erased_drop.exceeds():
            return Reason.NOTHING_ERASED
        return SEPARABLE
    if share.low > 0 and not _is_specific(evidence):
        return Reason.NOT_SPECIFIC
    if share.low < SMALL:
        return INCONCLUSIVE
    # Where labels go together, each subspace helps to read both tasks, so erasure costs even independent ones.
    overlap = evidence.overlap
    if evidence.erased_drop is None or overlap is None or not overlap.is_above_chance:
        return COSTLY
    # An eraser misses the part of a faint subspace that noise hides, so the share lost can understate what is shared.
    measures = [share, *filter(None, [overlap.relative])]
    if any(measure.low > LARGE for measure in measures):
        return INSEPARABLE
    return PARTLY_SHARED if all(measure.high <= LARGE for measure in measures) else INCONCLUSIVE


def _is_specific(evidence: Evidence) -> bool:
    """Whether the damage is the concept's, and not what this eraser would do with any labels."""
    if evidence.shuffled is None:
        return False
    lost, lost_to_shuffled = evidence.random - evidence.after, evidence.random - evidence.shuffled
    return compare(lost, [lost_to_shuffled]).is_above and lost_to_shuffled.value < LARGE * lost.value
