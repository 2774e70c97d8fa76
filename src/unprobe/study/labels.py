"""A corpus's labels as integers, in a form that workers read from a file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unprobe.corpus import Corpus
from unprobe.storage import atomic_path, digest

SPLITS = ("train", "dev", "test")


@dataclass(frozen=True)
class Labels:
    """Rows run through train, dev and test. A task's training classes come first, and the unseen ones after."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, corpus: Corpus, tasks: list[str]) -> "Labels":
        words = [word for split in SPLITS for sentence in corpus.sentences(split) for word in sentence]
        arrays = {
            "sizes": np.array([len(corpus.sentence_ids(split)) for split in SPLITS]),
            "sentences": np.concatenate([corpus.sentence_ids(split) for split in SPLITS]),
            "words": pd.factorize(np.array(words, dtype=object))[0],
        }
        for task in tasks:
            tags = np.concatenate([corpus.labels(task, split) for split in SPLITS])
            arrays[_stored(task)] = pd.Index(class_names(corpus, task)).get_indexer(pd.Index(tags))
        return cls(arrays)

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            np.savez(scratch, allow_pickle=False, **self.arrays)

    @classmethod
    def load(cls, path: Path) -> "Labels":
        with np.load(path) as stored:
            return cls(dict(stored))

    def rows(self, split: str) -> slice:
        start = int(self.arrays["sizes"][: SPLITS.index(split)].sum())
        return slice(start, start + int(self.arrays["sizes"][SPLITS.index(split)]))

    def codes(self, task: str) -> np.ndarray:
        return self.arrays[_stored(task)]

    @property
    def word_types(self) -> np.ndarray:
        return self.arrays["words"]

    def sentence_ids(self, split: str) -> np.ndarray:
        return self.arrays["sentences"][self.rows(split)]


def _stored(task: str) -> str:
    """A task may be called anything, and the name of a file in an archive may not."""
    return f"task-{digest(task)}"


def class_names(corpus: Corpus, task: str) -> list[str]:
    seen = set(corpus.labels(task, "train"))
    return sorted(seen) + sorted({*corpus.labels(task, "dev"), *corpus.labels(task, "test")} - seen)
