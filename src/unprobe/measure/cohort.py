"""Which rows a probe or an eraser gets, and with which classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.measure.rows import Rows
from unprobe.metrics.predictions import TREE, Task
from unprobe.report.phrases import joined

CROSS = " x "


@dataclass(frozen=True)
class OwnRows:
    """Each task has the rows with a label for it, and its own classes."""

    def needs(self, name: str) -> list[str]:
        return [name]

    def labelled(self, labels: Rows, name: str) -> Task:
        """On all the rows of `labels`, whether or not they have such a label."""
        return labels.task_of(labels.column(name), tuple(labels.classes[name]))


@dataclass(frozen=True)
class Cohort:
    """The rows that have the task's label and every protected one. `positive` merges the task's classes into two."""

    task: str
    protected: tuple[str, ...]
    positive: tuple[str, ...] | None

    def needs(self, name: str) -> list[str]:
        return self.columns

    def labelled(self, labels: Rows, name: str) -> Task:
        return self.classes(labels) if name == self.task else self.groups(labels)[name]

    @property
    def columns(self) -> list[str]:
        return [self.task, *self.protected]

    @property
    def concept(self) -> str:
        """What is erased. To erase the intersections is to erase each column too."""
        return CROSS.join(self.protected)

    def classes(self, labels: Rows) -> Task:
        """`labels` are those of the cohort's rows, here and below."""
        names, label_ids = labels.classes[self.task], labels.column(self.task)
        if not self.positive:
            return _recoded(labels, label_ids, names.__getitem__)
        sides = [[name for name in sorted(names) if (name in self.positive) == side] for side in (False, True)]
        is_positive = np.isin(label_ids, [names.index(name) for name in self.positive])
        return _recoded(labels, is_positive.astype(int), lambda side: joined(sides[side], "or"))

    def groups(self, labels: Rows) -> dict[str, Task]:
        """By each protected column, and last by `concept`."""
        each = {
            column: _recoded(labels, labels.column(column), labels.classes[column].__getitem__)
            for column in self.protected
        }
        cells, label_ids = np.unique(
            np.stack(list(map(labels.column, self.protected)), axis=1), axis=0, return_inverse=True
        )

        def named(cell: int) -> str:
            parts = zip(self.protected, cells[cell], strict=True)
            return CROSS.join(labels.classes[column][label_id] for column, label_id in parts)

        return each | {self.concept: _recoded(labels, label_ids, named)}

    def check(self, every_row: Rows) -> None:
        if unknown := [name for name in self.positive or [] if name not in every_row.classes[self.task]]:
            names = name_some(every_row.classes[self.task], 30)
            raise UnprobeError(f"--positive: {self.task} is never {unknown[0]!r}. It has {names}.")
        labels, among = every_row.subset(*self.columns), f"Among the rows that have {joined(self.columns)}"
        if not labels.folds.has_every_part:
            raise UnprobeError(f"{among}, a {'fold' if labels.folds.is_cross_validation else 'split'} has none.")
        for fold in map(labels.in_fold, labels.folds.numbers):
            for name, task in {self.task: self.classes(fold), **self.groups(fold)}.items():
                # The test rows of a cross-validation are all rows.
                targets = {"train": task.train} | ({} if labels.folds.is_cross_validation else {"test": task.test})
                for split, target in targets.items():
                    if len(found := np.unique(target.y)) < 2:
                        raise UnprobeError(f"{among}, {name} is always {target.classes[found[0]]!r} in {split}.")


@dataclass(frozen=True)
class WholeTrees:
    """Every word, with its place in its sentence's tree."""

    def needs(self, name: str) -> list[str]:
        return []

    def labelled(self, labels: Rows, name: str) -> Task:
        return labels.task_of(labels.trees, (TREE,))


Labelling = OwnRows | Cohort | WholeTrees


def control_task(labels: Rows, task: str, seed: int) -> Task:
    """Each word type gets one tag, drawn at the task's training frequencies (Hewitt and Liang, 2019)."""
    labels = labels.subset(task)
    types = labels.word_types
    drawn = np.random.default_rng(seed).choice(labels.task(task).train.y, size=types.max() + 1)[types]
    trained = np.unique(drawn[labels.rows("train")])
    # The tags that no training word drew count as one class, which the probe can never give.
    label_ids = np.where(np.isin(drawn, trained), np.searchsorted(trained, drawn), len(trained))
    return labels.task_of(label_ids, tuple(map(str, range(label_ids.max() + 1))))


def _recoded(labels: Rows, label_ids: np.ndarray, name_of: Callable[[int], str]) -> Task:
    """With the classes that these rows have, those of train first."""
    trained = np.unique(label_ids[labels.rows("train")])
    order = np.concatenate([trained, np.setdiff1d(label_ids, trained)])
    positions = np.zeros(order.max() + 1, int)
    positions[order] = np.arange(len(order))
    return labels.task_of(positions[label_ids], tuple(map(name_of, order.tolist())))
