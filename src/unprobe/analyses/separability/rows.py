"""The tables that separability has to itself. Accuracies are shares from 0 to 1."""

from dataclasses import dataclass
from typing import Annotated

from unprobe.measure.conditions import Erasure
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies
from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Column, Row


@dataclass(frozen=True)
class ErasureRow(Row):
    layer: int
    erasure: Erasure


@dataclass(frozen=True)
class VerdictRow(ErasureRow):
    """What one erasure costs one other task.

    Attributes:
        original, accuracy: The task's accuracy before and after the erasure.
        random, shuffled: Its accuracy after as many random directions, and after the same eraser on shuffled labels.
        beyond_random: `accuracy` less `random`.
    """

    table = "verdicts"
    title: Annotated[str, Column("erasure")]
    task: str
    directions_removed: int
    original: float
    majority: float
    accuracy: Interval
    random: Interval
    beyond_random: Interval
    shuffled: float | None
    verdict: str
    share_lost: Interval | None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class SeparabilityRow(Row):
    """Whether `task` is separable from `erased` at one layer, in the model or a baseline.

    Attributes:
        overlap: The mean squared cosine between the two subspaces, which for random ones is `chance`.
        share_lost, cost: The share of `task` lost to conditional erasure, and to the study's plain exact eraser.
        model_loses_more: For a baseline, the model's share lost less this one.
        directions: The most that the two subspaces can take, of the `dimensions` that the vectors vary in.
    """

    table = "separability"
    source: str
    layer: int
    erased: str
    task: str
    verdict: str
    overlap: Interval | None
    chance: float | None
    relative_overlap: Interval | None
    share_lost: Interval | None
    model_loses_more: Interval | None
    cost: Interval | None
    directions: int
    dimensions: int | None
    is_expected: bool
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class AuditRow(ErasureRow):
    """The audit of one erasure at one layer.

    Attributes:
        largest_class_auc: The highest of the AUCs in `leakage`.
        test_majority: The share of test's commonest class, which the refitted probe can learn.
    """

    table = "audits"
    rank: int | None
    variance_changed: float
    majority: float
    linear_accuracy: float
    refit_accuracy: float | None
    nonlinear_accuracy: float
    largest_class_auc: float | None
    test_majority: float | None = None
    mlp_accuracy: float | None = None


@dataclass(frozen=True)
class LeakageRow(ErasureRow):
    """The AUC of a linear probe for one tag of the erased task, after the erasure."""

    table = "leakage"
    tag: str
    auc: float


@dataclass(frozen=True)
class TagRow(ErasureRow):
    """The recall of one tag of a probed task, before and after an erasure."""

    table = "tags"
    task: str
    tag: str
    count: int
    recall_before: float
    recall_after: float

    @property
    def items_lost(self) -> float:
        return self.count * (self.recall_before - self.recall_after)


@dataclass(frozen=True)
class RoundRow(ErasureRow):
    """One round of INLP."""

    table = "inlp_path"
    round: int
    rank: int
    dev_accuracy: float
    converged: bool
    stop_reason: str


@dataclass(frozen=True)
class AngleRow(Row):
    """One principal angle between two tasks' class means.

    Correlated labels alone make these small, so use `overlap` in `separability` instead.
    """

    table = "angles"
    layer: int
    first: str
    second: str
    index: int
    degrees: float
    shuffled_degrees: float | None
