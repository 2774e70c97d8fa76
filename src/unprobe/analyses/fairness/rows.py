"""The tables of fairness. Every figure is a share from 0 to 1."""

from dataclasses import dataclass

from unprobe.erasers.methods import NEEDS_LABELS, method_named
from unprobe.measure.cells import FAIRNESS
from unprobe.measure.conditions import NO_EDIT
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies
from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Row


@dataclass(frozen=True)
class ClassifierRow(Row):
    """Of one classifier on one set of vectors. The first one, on the vectors as they are, counts as frozen."""

    layer: int
    eraser: str
    classifier: str
    needs_labels: bool

    @property
    def is_erased(self) -> bool:
        return self.eraser != NO_EDIT

    @property
    def eraser_title(self) -> str:
        if not self.is_erased:
            return "None"
        return method_named(self.eraser).title + (NEEDS_LABELS if self.needs_labels else "")


@dataclass(frozen=True)
class Gaps:
    accuracy: Interval
    tpr_gap: Interval | None
    demographic_parity: Interval | None
    worst_group: Interval


@dataclass(frozen=True)
class FairnessRow(ClassifierRow):
    """Each change is from the untouched vectors, and paired.

    Attributes:
        protected: The column, or the intersection, whose groups are compared.
        tpr_gap_floor: The gap of shuffled groups, with the middle 95% of those.
        placebo_tpr_gap: What the eraser leaves when it is fitted on shuffled groups.
        reversed_class, was_ahead, was_behind: Where a gap in recall clearly changed sides, if anywhere.
        small_cells: How many pairs of a group and a class have too few test rows. They count in every figure.
    """

    table = FAIRNESS
    task: str
    protected: str
    verdict: str
    gaps: Gaps
    tpr_gap_floor: Interval | None
    placebo_tpr_gap: float | None
    accuracy_change: Interval | None
    tpr_gap_change: Interval | None
    demographic_parity_change: Interval | None
    worst_group_change: Interval | None
    reversed_class: str | None
    was_ahead: str | None
    was_behind: str | None
    directions_removed: int | None
    majority: float
    rows: int
    small_cells: int
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class GroupRateRow(ClassifierRow):
    """One group and one class, against the other classes. `rows` is the group's test rows of that class."""

    table = "group_rates"
    protected: str
    group: str
    label: str
    rows: int
    is_small: bool
    tpr: Interval | None
    fpr: Interval | None
    selection_rate: Interval | None
    tpr_change: Interval | None
    fpr_change: Interval | None
