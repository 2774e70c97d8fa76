"""What is asked of a probe or a model, and what it answered, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from unprobe.arrays import Array

TREE = "tree"


@dataclass(frozen=True, eq=False)
class Target:
    """One task on one set of rows.

    Attributes:
        rows: Where the rows lie among a layer's vectors.
        y: Each row's position among `classes`, shape (rows,). A numeric task has the row's number here. A tree
            has three columns: the word's position, its head's, and whether it is punctuation.
        classes: Those of the training set, and then any that only another set has. A numeric task has none.
        clusters: What the bootstrap resamples each row with, such as its sentence, numbered from 0. Shape (rows,).
            A row with -1 counts in no figure.
        has_copy: Whether train has a copy of each row's sentence. None if it has of none, and for train and dev.
        is_out_of_fold: Whether the folds of a cross-validation score these rows. Its own come one fold after another.
        repeats: How many times it was repeated, and so how often each row is here.
    """

    rows: slice | np.ndarray
    y: np.ndarray
    classes: tuple[str, ...]
    clusters: np.ndarray
    has_copy: np.ndarray | None = None
    is_out_of_fold: bool = False
    repeats: int = 1

    @property
    def is_numeric(self) -> bool:
        return not self.classes

    @property
    def is_tree(self) -> bool:
        return self.y.ndim == 2

    @property
    def is_scored(self) -> np.ndarray:
        return self.clusters >= 0

    @property
    def row_count(self) -> int:
        return int(self.is_scored.sum()) // self.repeats

    @property
    def cluster_count(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    @property
    def has_one_label(self) -> bool:
        """Then no probe can do better than chance, or worse."""
        return len(np.unique(self.y[self.is_scored])) == 1

    def without_copies(self) -> "Target | None":
        """The same rows, of which only those with no copy in train count. None if that is all of them."""
        if self.has_copy is None or not self.has_copy.any():
            return None
        return replace(self.only(~self.has_copy), has_copy=None)

    def only(self, counted: np.ndarray) -> "Target":
        """The same rows, of which no others count."""
        clusters, counted = np.full_like(self.clusters, -1), counted & self.is_scored
        clusters[counted] = np.unique(self.clusters[counted], return_inverse=True)[1]
        return replace(self, clusters=clusters)

    def in_classes(self, classes: tuple[str, ...]) -> "Target":
        """The same labels, as positions among these classes."""
        return replace(self, y=renumbered(self.y, self.classes, classes), classes=classes)

    def shuffled(self, seed: int) -> "Target":
        """Targets of the same rows are all shuffled alike, so they keep their relation to each other."""
        return replace(self, y=self.y[np.random.default_rng(seed).permutation(len(self.y))])


@dataclass(frozen=True)
class Task:
    """One concept's labels: fitted on train, chosen on dev and scored on test."""

    train: Target
    dev: Target
    test: Target

    @property
    def trained_classes(self) -> tuple[str, ...]:
        """Those that a probe can give."""
        return self.train.classes[: int(self.train.y.max()) + 1]

    def shuffled(self, seed: int) -> "Task":
        return Task(*(target.shuffled(seed) for target in (self.train, self.dev, self.test)))

    def majority(self) -> "Predictions":
        """Always guessing the most frequent training class, or the mean training number, on test."""
        if self.train.is_numeric:
            return Predictions(numbers=np.full_like(self.test.y, self.train.y.mean()))
        return Predictions(classes=np.full_like(self.test.y, np.bincount(self.train.y).argmax()))


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each array has shape (rows,), and is None where it does not apply.

    Attributes:
        classes: The class predicted, coded as in the `Target`.
        credit: How right a prediction was, from 0 to 1, where it is of something other than the target's classes.
        losses: Cross-entropy in nats. NaN for a class that the probe has no output for.
        scores: With two classes, the log odds of the second.
        divergences: KL divergence from the untouched model.
        changes: The squared change that an edit made to the row's state, as a share of the states' variance.
        numbers: The number predicted, for a numeric task. In a tree, where the word is linked to.
        correlations: In a tree, the rank correlation of the word's predicted distances with the true ones.
        logs: The log probability of each of a classifier's own labels or a task's classes, shape (rows, labels).
        harm: Under an edit, the accuracy that a pair lost, or whether a classifier's decision changed.
        followed: Whether the edit turned a right choice, or a decision. NaN where it could not have.
    """

    classes: Array | None = None
    credit: Array | None = None
    losses: Array | None = None
    scores: Array | None = None
    divergences: Array | None = None
    changes: Array | None = None
    numbers: Array | None = None
    correlations: Array | None = None
    logs: Array | None = None
    harm: Array | None = None
    followed: Array | None = None

    @classmethod
    def from_logs(cls, logs: np.ndarray, y: np.ndarray) -> "Predictions":
        """From log probabilities, shape (rows, classes), of the first classes of `y`."""
        known = y < logs.shape[1]
        losses = np.where(known, -logs[np.arange(len(y)), y * known], np.nan)
        scores = logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else None
        return cls(classes=np.nan_to_num(logs, nan=-np.inf).argmax(axis=1), losses=losses, scores=scores)

    def hits(self, target: Target) -> np.ndarray:
        """How right each row is, from 0 to 1."""
        return np.asarray(self.classes == target.y if self.credit is None else self.credit, np.float64)

    def only(self, rows: np.ndarray) -> "Predictions":
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Predictions(**{name: own[rows] for name, own in arrays.items() if own is not None})

    @classmethod
    def concatenated(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """It has the arrays that every part has."""
        arrays = {field.name: [getattr(part, field.name) for part in parts] for field in fields(cls)}
        return cls(**{name: np.concatenate(own) for name, own in arrays.items() if all(a is not None for a in own)})


def renumbered(y: np.ndarray, old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    """From positions among the `old` classes to those among the `new`."""
    if old == new:
        return y
    position_of = {label: position for position, label in enumerate(new)}
    return np.array([position_of[label] for label in old])[y]
