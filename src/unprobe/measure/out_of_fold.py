"""A task in each of its folds, and the folds' predictions as those of one set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unprobe.measure.rows import Rows
from unprobe.metrics.predictions import Predictions, Target, Task, renumbered


@dataclass(frozen=True, eq=False)
class FoldedTask:
    """`whole.test` has the test rows of every fold in turn. Under cross-validation, `whole.train` is all rows.

    Attributes:
        labels: The rows that have its label.
        rows, folds: For each row of `whole.test`, where it lies among those, and its fold.
    """

    labels: Rows
    by_fold: list[Task]
    whole: Task
    rows: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(cls, labels: Rows, task_of: Callable[[Rows], Task]) -> "FoldedTask":
        numbers = labels.folds.numbers
        by_fold, tests = [task_of(labels.in_fold(number)) for number in numbers], list(map(labels.folds.test, numbers))
        rows, folds = np.concatenate(tests), np.repeat(numbers, list(map(len, tests)))
        if not labels.folds.is_cross_validation:
            return cls(labels, by_fold, by_fold[0], rows, folds)
        saved = task_of(labels.as_saved)
        classes = tuple(dict.fromkeys(label for task in (saved, *by_fold) for label in task.test.classes))
        test = Target(
            rows,
            np.concatenate([task.test.in_classes(classes).y for task in by_fold]),
            classes,
            clusters=pd.factorize(labels.groups)[0][rows],
            has_copy=np.concatenate([task.test.has_copy for task in by_fold if task.test.has_copy is not None]),
            is_out_of_fold=True,
            repeats=labels.folds.repeats,
        )
        return cls(labels, by_fold, replace(saved, test=test), rows, folds)

    def joined(self, by_fold: Sequence[Predictions]) -> Predictions:
        """Each fold's are in its own classes."""
        if len(by_fold) == 1:
            return by_fold[0]
        classes = self.whole.test.classes
        return Predictions.concatenated(
            [
                own
                if own.classes is None
                else replace(own, classes=renumbered(own.classes, task.test.classes, classes))
                for own, task in zip(by_fold, self.by_fold, strict=True)
            ]
        )


def on_other_set(
    own: Rows, task_of: Callable[[Rows], Task], test: Target, scored_by: Sequence[int] | None,
    predict: Callable[[int, np.ndarray | slice, Target], Predictions],
) -> Predictions:  # fmt: skip
    """Each row of another set by its fold's fit, or all by the saved one. They come in the saved fit's classes.

    `predict` takes a fold, which of the rows it scores, and those rows' labels in that fold's classes.
    """
    classes = task_of(own.as_saved).train.classes
    if scored_by is None:
        return predict(own.folds.saved, slice(None), test.in_classes(classes))
    folds, parts = np.array(scored_by), []
    for fold in np.unique(folds).tolist():
        rows, its_classes = np.flatnonzero(folds == fold), task_of(own.in_fold(fold)).train.classes
        found = predict(fold, rows, replace(test, y=test.y[rows]).in_classes(its_classes))
        if found.classes is not None:
            found = replace(found, classes=renumbered(found.classes, its_classes, classes))
        parts.append(found)
    return Predictions.concatenated(parts).only(np.argsort(np.argsort(folds, kind="stable")))
