"""Each row's labels as numbers, its group and its place, in a form that workers read from a file."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import copied_from_train, groups_in, places_in_input, trees_in
from unprobe.corpus.limits import CLASSES
from unprobe.corpus.splits import SPLITS
from unprobe.errors import UnprobeError
from unprobe.measure.folds import Folds
from unprobe.metrics.predictions import Target, Task
from unprobe.selection.rows import Selected, by_split, selected_in
from unprobe.selection.spec import Selection
from unprobe.storage import atomic_path, digest

_OF_EACH_ROW = ("clusters", "groups", "copies", "has_copy", "word_types", "places", "trees")


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows run through train, dev and test: the corpus's, or those of one fold. Arrays have shape (rows,).

    Attributes:
        key: A hash of everything here but the folds, on which results may depend.
        spans: Where each split starts and stops, shape (3, 2).
        clusters: What each row is resampled with: its sentence or its group, counted within its split.
        groups, copies: The same counted over the whole corpus, and a number that a text shares with its copies.
        has_copy: Whether each row is of a test sentence that has a copy in train.
        word_types: A number for each row that is the same where the word is.
        places: Each row's place in the user's input, from 0.
        trees: As `trees_in` gives them, shape (rows, 3), or with no columns.
        classes: Each task's, with those of train first. A numeric task has none.
        columns: Each task's label ids or numbers. A row with no label has one id more, or NaN.
        folds: Those that probes and erasers of stored activations go by.
    """

    key: str
    spans: np.ndarray
    clusters: np.ndarray
    groups: np.ndarray
    copies: np.ndarray
    has_copy: np.ndarray
    word_types: np.ndarray
    places: np.ndarray
    trees: np.ndarray
    classes: dict[str, list[str]]
    columns: dict[str, np.ndarray]
    folds: Folds
    _subsets: dict[tuple[str, ...], "Rows"] = field(default_factory=dict, init=False)
    _in_folds: dict[int, tuple["Rows", np.ndarray | None]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, corpus: Corpus, tasks: list[str], selection: Selection | None = None, folds: Folds | None = None
    ) -> "Rows":
        """With no `folds`, they have the corpus's own split."""
        selected, classes, columns = selected_in(corpus, selection or Selection()), {}, {}
        for task in tasks:
            classes[task], columns[task] = _coded(corpus, selected, task)
        words = [word for split in SPLITS for sentence in corpus.sentences(split) for word in sentence]

        sentences = [corpus.sentence_ids(split) for split in SPLITS]
        starts = np.cumsum([0, *(len(corpus.sentences(split)) for split in SPLITS[:-1])])
        sentence_of_row = np.concatenate([start + ids for start, ids in zip(starts, sentences, strict=True)])
        sizes, groups = list(map(len, sentences)), groups_in(corpus).numbers[sentence_of_row]
        clusters = _numbered_within(groups, spans := _spans_of(sizes))

        key = corpus.fingerprint
        if not np.array_equal(clusters, np.concatenate(sentences)):
            key = digest([key, _checksum(clusters)])
        if (trees := trees_in(corpus)).size:
            key = digest([key, _checksum(trees)])
        labels = cls(
            key,
            spans,
            clusters=clusters,
            groups=groups,
            copies=groups_in(corpus).copies[sentence_of_row],
            has_copy=np.r_[np.zeros(sum(sizes[:-1]), bool), copied_from_train(corpus)[sentences[-1]]],
            word_types=pd.factorize(np.array(words, dtype=object))[0],
            places=places_in_input(corpus),
            trees=trees,
            classes=classes,
            columns=columns,
            folds=folds or Folds.single(*sizes),
        )
        # The corpus's own hash does not change with the tasks, so where it says all, adding a task repeats no job.
        if any(not (classes[task] and task in corpus.tasks and labels.kept(task).all()) for task in tasks):
            return replace(labels, key=digest([key, classes, list(map(_checksum, columns.values()))]))
        return labels

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in ("spans", *_OF_EACH_ROW)} | {"parts": self.folds.parts}
        with atomic_path(path) as scratch:
            described = json.dumps([self.key, self.classes, self.folds.count])
            np.savez(scratch, *self.columns.values(), allow_pickle=False, described=described, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Rows":
        with np.load(path) as stored:
            key, classes, count = json.loads(str(stored["described"]))
            columns = {task: stored[f"arr_{position}"] for position, task in enumerate(classes)}
            arrays = {name: stored[name] for name in ("spans", *_OF_EACH_ROW)}
            return cls(key, classes=classes, columns=columns, folds=Folds(count, stored["parts"]), **arrays)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each split."""
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def class_tasks(self) -> list[str]:
        return [task for task, classes in self.classes.items() if classes]

    @cached_property
    def folds_key(self) -> str:
        """Empty for the corpus's own split."""
        is_own = np.array_equal(self.folds.parts, Folds.single(*self.sizes.tolist()).parts)
        return "" if is_own else digest([_checksum(self.folds.parts), _checksum(self.groups)])

    @property
    def scored(self) -> int:
        """How many predictions a probe makes, in all folds."""
        return int((self.folds.parts >= 0).sum())

    def rows(self, split: str) -> slice:
        return slice(*self.spans[SPLITS.index(split)].tolist())

    def column(self, task: str) -> np.ndarray:
        return self.columns[task]

    def kept(self, *tasks: str) -> np.ndarray:
        """Whether each row has a label for all these tasks."""
        kept = np.ones(len(self), bool)
        for task in tasks:
            kept &= (
                self.columns[task] < len(self.classes[task]) if self.classes[task] else ~np.isnan(self.columns[task])
            )
        return kept

    def subset(self, *tasks: str) -> "Rows":
        """Only the rows that have a label for all these tasks."""
        if (kept := self.kept(*tasks)).all():
            return self
        if tasks not in self._subsets:
            self._subsets[tasks] = self._taken(np.flatnonzero(kept), np.r_[0, np.cumsum(kept)][self.spans])
        return self._subsets[tasks]

    def in_fold(self, number: int, dev_apart: bool = False) -> "Rows":
        """Those of one fold, with its train first. With `dev_apart`, train leaves out dev, even in cross-validation."""
        own = self._in_fold(number)[0]
        if not (dev_apart and self.folds.is_cross_validation and own.spans[1, 0]):
            return own
        return replace(own, spans=np.r_[[[0, own.spans[1, 0]]], own.spans[1:]])

    def order_in_fold(self, number: int) -> np.ndarray | None:
        """Where each row of `in_fold` lies among these. None if it has them in this order."""
        return self._in_fold(number)[1]

    def _in_fold(self, number: int) -> tuple["Rows", np.ndarray | None]:
        if not self.folds_key:
            return self, None
        if number not in self._in_folds:
            fold = self.folds.fold(number, self.groups, [self.columns[task] for task in self.class_tasks])
            rest = np.setdiff1d(fold.train, fold.dev)
            order = np.concatenate([rest, fold.dev, fold.test])
            spans = _spans_of([len(rest), len(fold.dev), len(fold.test)])
            spans[0, 1] = len(fold.train)
            # A few rows may spare no dev, and the fit on all rows has no test. Their scores there are never shown.
            for split in (1, 2):
                spans[split] = spans[split] if spans[split, 0] < spans[split, 1] else spans[split - 1]
            self._in_folds[number] = self._taken(order, spans)._as_trained(), order
        return self._in_folds[number]

    def _taken(self, rows: np.ndarray, spans: np.ndarray) -> "Rows":
        arrays = {name: getattr(self, name)[rows] for name in _OF_EACH_ROW}
        arrays["clusters"] = _numbered_within(arrays["groups"], spans)
        columns = {task: column[rows] for task, column in self.columns.items()}
        return Rows(self.key, spans, classes=self.classes, columns=columns, folds=self.folds.of_rows(rows), **arrays)

    def _as_trained(self) -> "Rows":
        """With the classes of its own train first, and the copies of its own train marked."""
        train, classes, columns = self.rows("train"), dict(self.classes), dict(self.columns)
        for task in self.class_tasks:
            is_absent = ~np.isin(np.arange(len(classes[task])), columns[task][train])
            order = np.argsort(is_absent, kind="stable")
            classes[task] = [classes[task][position] for position in order]
            columns[task] = np.r_[np.argsort(order), len(order)][columns[task]]
        return replace(self, classes=classes, columns=columns, has_copy=np.isin(self.copies, self.copies[train]))

    def task(self, name: str) -> Task:
        """Its rows are counted among those of `subset(name)`."""
        own = self.subset(name)
        return own.task_of(own.columns[name], tuple(self.classes[name]))

    def task_of(self, y: np.ndarray, classes: tuple[str, ...]) -> Task:
        train, dev, test = (Target(rows, y[rows], classes, self.clusters[rows]) for rows in map(self.rows, SPLITS))
        return Task(train, dev, replace(test, has_copy=self.has_copy[test.rows]))

    @property
    def as_saved(self) -> "Rows":
        """Those of the fit that a study keeps. Under cross-validation, its train is all of them."""
        return self.in_fold(self.folds.saved)


def _spans_of(sizes: list[int]) -> np.ndarray:
    stops = np.cumsum(sizes)
    return np.c_[stops - sizes, stops]


def _numbered_within(groups: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """From 0 in each split. Where they overlap, train's numbers stand."""
    clusters = np.empty(len(groups), np.int64)
    for start, stop in spans[::-1]:
        clusters[start:stop] = pd.factorize(groups[start:stop])[0]
    return clusters


def _checksum(array: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(array.tobytes())


def _coded(corpus: Corpus, selected: Selected, task: str) -> tuple[list[str], np.ndarray]:
    if selected.is_numeric(task):
        return [], selected.numbers(task)
    tags, kept = selected.column(task), selected.kept(task)
    trained = set(by_split(corpus, tags)[0][by_split(corpus, kept)[0]])
    classes = sorted(trained) + sorted(set(tags[kept]) - trained)
    if len(classes) > CLASSES:
        advice = "If they are numbers, pass --numeric."
        raise UnprobeError(
            f"{task} in {corpus.name} has {len(classes):,} classes, over the limit of {CLASSES:,}. {advice}"
        )
    return classes, np.where(kept, pd.Index(classes).get_indexer(pd.Index(tags)), len(classes))
