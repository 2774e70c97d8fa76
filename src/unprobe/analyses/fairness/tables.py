"""From classifiers' predictions to rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from unprobe.analyses.copies import WithoutCopies
from unprobe.analyses.fairness.rows import NONE, Arm, FairnessRow, Gaps, GroupRateRow
from unprobe.analyses.fairness.verdicts import (
    GAP,
    NARROWER,
    NO_CLEAR_CHANGE,
    NO_CLEAR_GAP,
    REVERSED,
    WIDER,
    floor_of,
    reversal,
    verdict_on_change,
    verdict_on_gap,
)
from unprobe.analyses.rows import NO_CHANGE, WarningRow
from unprobe.corpus.wording import name_some
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.groups import GroupRates
from unprobe.metrics.predictions import Target, Task
from unprobe.report.rows import Row


@dataclass(frozen=True, eq=False)
class Decided:
    """The test predictions of one arm and of its placebo. `obstacle` says why it can have no verdict, if so."""

    arm: Arm
    classes: np.ndarray
    placebo: np.ndarray | None
    rank: int | None
    obstacle: str | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Between the groups of one protected column, or of their intersection. `untouched` has the first predictions."""

    task: str
    protected: str
    gold: Target
    groups: Target
    untouched: np.ndarray
    majority: float
    least_rows: int

    @cached_property
    def _before(self) -> GroupRates:
        return GroupRates(self.gold, self.groups, self.untouched)

    @cached_property
    def _is_small(self) -> np.ndarray:
        return self._before.rows[0] < self.least_rows

    def rows(self, decided: Decided) -> Iterator[Row]:
        after = GroupRates(self.gold, self.groups, decided.classes)
        yield self._summary(decided, after)
        for (group, label), rows in np.ndenumerate(after.rows[0]):
            tpr, fpr, selection = after.of_cell(group, label)
            old_tpr, old_fpr, _ = self._before.of_cell(group, label)
            changes = [interval_of(tpr - old_tpr), interval_of(fpr - old_fpr)]
            if decided.arm.eraser == NONE:
                changes = [change and NO_CHANGE for change in changes]
            figures = [*map(interval_of, (tpr, fpr, selection)), *changes]
            names = self.groups.classes[group], self.gold.classes[label]
            yield GroupRateRow(decided.arm, self.protected, *names, int(rows), rows < self.least_rows, *figures)

    def _judged_on(self, decided: Decided, test: Target) -> tuple[str, Estimate]:
        before, after = (GroupRates(test, self.groups, classes) for classes in (self.untouched, decided.classes))
        if decided.arm.eraser == NONE:
            return verdict_on_gap(after), after.tpr_gap
        placebo = None if decided.placebo is None else GroupRates(test, self.groups, decided.placebo)
        return verdict_on_change(before, after, placebo), after.tpr_gap

    def _summary(self, decided: Decided, after: GroupRates) -> FairnessRow:
        before, is_erased = self._before, decided.arm.eraser != NONE
        placebo = None if decided.placebo is None else GroupRates(self.gold, self.groups, decided.placebo)
        without_copies = WithoutCopies.of(self.gold, partial(self._judged_on, decided))
        verdict = without_copies.confirmed(
            self._judged_on(decided, self.gold)[0],
            claims=(GAP, NARROWER, WIDER, REVERSED),
            otherwise=NO_CLEAR_CHANGE if is_erased else NO_CLEAR_GAP,
        )
        turned = reversal(before, after) if is_erased and not decided.obstacle else None

        def change(name: str) -> Interval | None:
            return interval_of(getattr(after, name) - getattr(before, name)) if is_erased else None

        gaps = interval_of(after.tpr_gap), interval_of(after.demographic_parity)
        return FairnessRow(
            decided.arm,
            self.task,
            self.protected,
            decided.obstacle or verdict,
            Gaps(after.accuracy.interval, *gaps, after.worst_group.interval),
            tpr_gap_floor=floor_of(after),
            placebo_tpr_gap=placebo.tpr_gap.value if placebo and placebo.tpr_gap.is_defined else None,
            accuracy_change=change("accuracy"),
            tpr_gap_change=change("tpr_gap"),
            demographic_parity_change=change("demographic_parity"),
            worst_group_change=change("worst_group"),
            reversed_class=self.gold.classes[turned.label] if turned else None,
            was_ahead=self.groups.classes[turned.was_ahead] if turned else None,
            was_behind=self.groups.classes[turned.was_behind] if turned else None,
            directions_removed=decided.rank,
            majority=self.majority,
            rows=len(decided.classes),
            small_cells=int(self._is_small.sum()),
            without_copies=without_copies,
        )


def group_warnings(protected: str, task: Task, groups: Task, least_rows: int) -> Iterator[WarningRow]:
    counts = np.zeros((len(groups.test.classes), len(task.test.classes)), int)
    np.add.at(counts, (groups.test.codes, task.test.codes), 1)
    small = [
        f"{groups.test.classes[group]} with {task.test.classes[label]} ({rows})"
        for (group, label), rows in sorted(np.ndenumerate(counts), key=lambda cell: cell[1])
        if rows < least_rows
    ]
    if small:
        text = f"These have under {least_rows} test rows: {name_some(small, 12)}. They count in every figure, "
        text += "so a gap may be mostly their noise, and their own intervals are too narrow."
        text += " One with no rows has no recall, and is left out of that class's gap." * (not counts.all())
        yield WarningRow(None, "small groups", protected, text)
    if unseen := groups.train.classes[len(groups.trained_classes) :]:
        text = f"No eraser was fitted on these, which train lacks: {name_some(unseen, 12)}."
        yield WarningRow(None, "unseen groups", protected, text)
