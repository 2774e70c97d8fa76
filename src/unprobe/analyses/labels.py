"""A corpus's labels as integers, in a form that workers read from a file."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unprobe.corpus import Corpus, task_named
from unprobe.errors import UnprobeError
from unprobe.metrics.predictions import Target, Task
from unprobe.probes.inputs import require_classes
from unprobe.storage import atomic_path

SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, eq=False)
class Labels:
    """Rows run through train, dev and test.

    Attributes:
        sizes: The rows in each split.
        sentences: Each row's sentence, counted within its split. Shape (rows,).
        word_types: A number for each row that is the same where the word is. Shape (rows,).
        classes: Each task's, with those of train first.
        codes: Each row's class, shape (tasks, rows).
    """

    sizes: np.ndarray
    sentences: np.ndarray
    word_types: np.ndarray
    classes: dict[str, list[str]]
    codes: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, tasks: list[str]) -> "Labels":
        words = [word for split in SPLITS for sentence in corpus.sentences(split) for word in sentence]
        sentences = [corpus.sentence_ids(split) for split in SPLITS]
        classes, codes = {}, []
        for task in tasks:
            train, *others = (corpus.labels(task, split) for split in SPLITS)
            classes[task] = sorted(set(train)) + sorted(set(np.concatenate(others)) - set(train))
            codes.append(pd.Index(classes[task]).get_indexer(pd.Index(np.concatenate([train, *others]))))
        sizes, word_types = np.array(list(map(len, sentences))), pd.factorize(np.array(words, dtype=object))[0]
        return cls(sizes, np.concatenate(sentences), word_types, classes, np.stack(codes))

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            np.savez(scratch, allow_pickle=False, **vars(self) | {"classes": json.dumps(self.classes)})

    @classmethod
    def load(cls, path: Path) -> "Labels":
        with np.load(path) as stored:
            return cls(**dict(stored) | {"classes": json.loads(str(stored["classes"]))})

    def rows(self, split: str) -> slice:
        start = int(self.sizes[: SPLITS.index(split)].sum())
        return slice(start, start + int(self.sizes[SPLITS.index(split)]))

    def column(self, task: str) -> np.ndarray:
        """The task's codes for the rows of all splits."""
        return self.codes[list(self.classes).index(task)]

    def task(self, name: str) -> Task:
        return self.task_of(self.column(name), tuple(self.classes[name]))

    def task_of(self, codes: np.ndarray, classes: tuple[str, ...]) -> Task:
        return Task(*(Target(rows, codes[rows], classes, self.sentences[rows]) for rows in map(self.rows, SPLITS)))


def checked_tasks(corpus: Corpus, tasks: list[str]) -> list[str]:
    """The distinct tasks as the corpus spells them. One that no probe could be fitted to or scored on is refused."""
    for task in tasks:
        require_classes(trained := set(corpus.labels(task, "train")), f"In the train split, {task}")
        for split in ("dev", "test"):
            if trained.isdisjoint(corpus.labels(task, split)):
                raise UnprobeError(f"No {task} tag of the {split} split occurs in train.")
    return list(dict.fromkeys(task_named(corpus, task) for task in tasks))
