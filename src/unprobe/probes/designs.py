"""Which rows the fits of one probe are fitted on, and which rows they score to choose a penalty or to be tested."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from unprobe.metrics.predictions import Task


@dataclass(frozen=True)
class Scored:
    """Some rows, and for each the fit that scores it. A row may be here once for each repeat."""

    rows: np.ndarray
    fits: np.ndarray
    repeats: int = 1


@dataclass(frozen=True)
class Selection:
    """One choice of a penalty. `train` has the rows whose class frequencies are the guess to beat."""

    train: np.ndarray
    dev: Scored
    test: Scored


@dataclass(frozen=True)
class Design:
    """`masks` has shape (fits, rows). The last fit is the one that is kept, at the penalty of the last selection."""

    masks: np.ndarray
    selections: list[Selection]

    @classmethod
    def single(cls, task: Task, count: int) -> "Design":
        """One fit, on the task's train, among `count` rows."""
        train, dev, test = (np.arange(count)[target.rows] for target in (task.train, task.dev, task.test))
        scored = (Scored(rows, np.zeros_like(rows)) for rows in (dev, test))
        return cls(np.isin(np.arange(count), train)[None], [Selection(train, *scored)])

    @classmethod
    def nested(cls, parts: np.ndarray) -> "Design":
        """Each fold chooses by cross-validating on the others. `parts` has each row's fold in each repeat.

        The fit that leaves out folds i and j serves both, so five folds take 15 fits for each penalty, and not 25.
        One more selection, with no test rows, is for a fit on all rows.
        """
        count = int(parts.max()) + 1
        masks: list[np.ndarray] = []
        selections = []
        for part in parts:
            fit_without = np.empty((count, count), int)
            for first, second in combinations_with_replacement(range(count), 2):
                fit_without[first, second] = fit_without[second, first] = len(masks)
                masks.append((part != first) & (part != second))
            for fold in range(count):
                dev, test = (
                    Scored(rows, fit_without[fold, part[rows]])
                    for rows in (np.flatnonzero(part != fold), np.flatnonzero(part == fold))
                )
                selections.append(Selection(dev.rows, dev, test))
        rows, fits = (np.concatenate([getattr(each.test, name) for each in selections]) for name in ("rows", "fits"))
        selections.append(Selection(rows, Scored(rows, fits, len(parts)), Scored(rows[:0], fits[:0])))
        return cls(np.stack([*masks, np.ones_like(masks[0])]), selections)
