"""The tables of fairness, and their rows from classifiers' predictions. Every figure is a share from 0 to 1."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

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
from unprobe.corpus.wording import name_some
from unprobe.erasers.methods import NEEDS_LABELS, method_named
from unprobe.measure.cells import FAIRNESS, Cell
from unprobe.measure.conditions import NO_EDIT, SHUFFLED_GROUPS
from unprobe.measure.results import Results
from unprobe.measure.tables import NO_CHANGE, WarningRow
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies, decide, margin_of
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.groups import GroupRates
from unprobe.metrics.predictions import Target, Task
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
    """The gaps of one classifier, after one eraser. Each change is from the original vectors, and is paired.

    Attributes:
        classifier: `frozen` or `refitted`.
        protected: The column, or the intersection, whose groups are compared.
        tpr_gap_floor: The gap of shuffled groups, with the middle 95% of those.
        placebo_tpr_gap: The gap that the eraser leaves when it is fitted on shuffled groups.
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
    """A classifier's rates in one group, for one class against the others.

    `rows` counts the group's test rows of that class.
    """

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


@dataclass(frozen=True, eq=False)
class Comparison:
    """One classifier between the groups of one protected column, or of their intersection."""

    results: Results
    cell: Cell
    protected: str
    groups: Target
    least_rows: int

    @property
    def _is_erased(self) -> bool:
        return self.cell.condition.edit is not None

    @cached_property
    def _classifier(self) -> tuple[Any, ...]:
        """The columns of a `ClassifierRow`."""
        condition = self.cell.condition
        needs_labels = self._is_erased and not condition.erasure.method.projects
        return self.cell.layer, condition.columns["eraser"], self.cell.readout.columns["probe"], needs_labels

    def _rates(self, cell: Cell, test: Target | None = None) -> GroupRates:
        found = self.results[cell]
        assert found.predictions.classes is not None
        return GroupRates(test or found.target, self.groups, found.predictions.classes)

    def _with_shuffled_groups(self, test: Target | None = None) -> GroupRates | None:
        control = self.cell.under(replace(self.cell.condition, control=SHUFFLED_GROUPS))
        return self._rates(control, test) if control in self.results else None

    def rows(self) -> Iterator[Row]:
        before, after = self._rates(self.cell.untouched), self._rates(self.cell)
        yield self._summary(before, after)
        for (group, label), rows in np.ndenumerate(after.rows[0]):
            tpr, fpr, selection = after.of_cell(group, label)
            old_tpr, old_fpr, _ = before.of_cell(group, label)
            changes = [margin_of(tpr, old_tpr), margin_of(fpr, old_fpr)]
            if not self._is_erased:
                changes = [change and NO_CHANGE for change in changes]
            layer, eraser, classifier, needs_labels = self._classifier
            yield GroupRateRow(
                layer,
                eraser,
                classifier,
                needs_labels,
                self.protected,
                group=self.groups.classes[group],
                label=self.results[self.cell].target.classes[label],
                rows=int(rows),
                is_small=rows < self.least_rows,
                tpr=interval_of(tpr),
                fpr=interval_of(fpr),
                selection_rate=interval_of(selection),
                tpr_change=changes[0],
                fpr_change=changes[1],
            )

    def _rule(self, test: Target) -> tuple[str, Estimate]:
        after = self._rates(self.cell, test)
        if not self._is_erased:
            return verdict_on_gap(after), after.tpr_gap
        before = self._rates(self.cell.untouched, test)
        return verdict_on_change(before, after, self._with_shuffled_groups(test)), after.tpr_gap

    def _summary(self, before: GroupRates, after: GroupRates) -> FairnessRow:
        found, reason = self.results[self.cell], self.results.reason(self.cell.untouched, self.cell)
        otherwise = NO_CLEAR_CHANGE if self._is_erased else NO_CLEAR_GAP
        claims = (GAP, NARROWER, WIDER, REVERSED)
        decision = decide(found.target, self._rule, claims=claims, otherwise=otherwise, reason=reason)
        turned = reversal(before, after) if self._is_erased and not reason else None
        shuffled = self._with_shuffled_groups()

        def change(name: str) -> Interval | None:
            return margin_of(getattr(after, name), getattr(before, name)) if self._is_erased else None

        layer, eraser, classifier, needs_labels = self._classifier
        assert found.majority is not None
        return FairnessRow(
            layer,
            eraser,
            classifier,
            needs_labels,
            self.cell.probe.task,
            self.protected,
            decision.verdict,
            Gaps(
                accuracy=after.accuracy.interval,
                tpr_gap=interval_of(after.tpr_gap),
                demographic_parity=interval_of(after.demographic_parity),
                worst_group=after.worst_group.interval,
            ),
            tpr_gap_floor=floor_of(after),
            placebo_tpr_gap=shuffled.tpr_gap.value if shuffled and shuffled.tpr_gap.is_defined else None,
            accuracy_change=change("accuracy"),
            tpr_gap_change=change("tpr_gap"),
            demographic_parity_change=change("demographic_parity"),
            worst_group_change=change("worst_group"),
            reversed_class=found.target.classes[turned.label] if turned else None,
            was_ahead=self.groups.classes[turned.was_ahead] if turned else None,
            was_behind=self.groups.classes[turned.was_behind] if turned else None,
            directions_removed=found.rank,
            majority=found.majority,
            rows=found.target.row_count,
            small_cells=int((before.rows[0] < self.least_rows).sum()),
            without_copies=decision.without_copies,
        )


def group_warnings(protected: str, task: Task, groups: Task, least_rows: int) -> Iterator[WarningRow]:
    counts = np.zeros((len(groups.test.classes), len(task.test.classes)), int)
    np.add.at(counts, (groups.test.y, task.test.y), 1)
    counts //= task.test.repeats
    small = [
        f"{groups.test.classes[group]} with {task.test.classes[label]} ({rows})"
        for (group, label), rows in sorted(np.ndenumerate(counts), key=lambda cell: cell[1])
        if rows < least_rows
    ]
    if small:
        text = f"These have under {least_rows} test rows: {name_some(small, 12)}. They count in every figure, "
        text += "so a gap may be mostly their noise, and their own intervals are too narrow."
        text += " One with no rows has no recall, and is left out of that class's gap." if not counts.all() else ""
        yield WarningRow(None, "small groups", protected, text)
    if unseen := groups.train.classes[len(groups.trained_classes) :]:
        text = f"No eraser was fitted on these, which train lacks: {name_some(unseen, 12)}."
        yield WarningRow(None, "unseen groups", protected, text)
