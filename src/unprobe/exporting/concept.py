"""The labelled rows on which an export is fitted and probed."""

from dataclasses import dataclass, replace

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import is_chat
from unprobe.corpus.relations import rows_of
from unprobe.corpus.splits import SPLITS
from unprobe.errors import UnprobeError
from unprobe.measure.cohort import Cohort
from unprobe.measure.in_model.inputs import seeded_sample
from unprobe.measure.rows import Rows
from unprobe.measure.tasks import checked_tasks
from unprobe.metrics.predictions import Target, Task
from unprobe.models.export.kind import SAMPLE_TEXTS, Place
from unprobe.selection.spec import Selection

DAMAGE_TEXTS = 100


@dataclass(frozen=True)
class Split:
    """One split's vectors that have a label, with those labels and the second concept's."""

    vectors: np.ndarray
    target: Target
    given: np.ndarray | None

    def only(self, chosen: np.ndarray) -> "Split":
        clusters = np.unique(self.target.clusters[chosen], return_inverse=True)[1]
        target = replace(self.target, y=self.target.y[chosen], clusters=clusters)
        return Split(self.vectors[chosen], target, None if self.given is None else self.given[chosen])


@dataclass(frozen=True)
class Splits:
    train: Split
    dev: Split
    test: Split

    @property
    def task(self) -> Task:
        return Task(self.train.target, self.dev.target, self.test.target)


@dataclass(frozen=True)
class Concept:
    """`given` is the eraser's second concept, if it has one."""

    corpus: Corpus
    labels: Rows
    name: str
    given: str | None

    @classmethod
    def of(cls, corpus: Corpus, name: str, given: str | None, selection: Selection) -> "Concept":
        labels = _labels(corpus, [name, *filter(None, [given])], selection)
        tasks = list(labels.columns)
        return cls(corpus, labels, tasks[0], tasks[-1] if given else None)

    @classmethod
    def of_cohort(cls, corpus: Corpus, cohort: Cohort, given: str | None, selection: Selection) -> "Concept":
        """The groups of a fairness study, on its rows, and given its task's classes as it merged them."""
        cohort.check(labels := _labels(corpus, cohort.columns, selection))
        kept, classes, columns = labels.kept(*cohort.columns), {}, {}
        for name in (cohort.concept, cohort.task):
            task = cohort.labelled(labels.subset(*cohort.columns), name)
            classes[name], columns[name] = list(task.train.classes), np.full(len(labels), len(task.train.classes))
            columns[name][kept] = np.concatenate([task.train.y, task.dev.y, task.test.y])
        return cls(corpus, replace(labels, classes=classes, columns=columns), cohort.concept, given)

    @property
    def train_rows(self) -> int:
        return int(self.labels.kept(self.name)[self.labels.rows("train")].sum())

    @property
    def test_texts(self) -> list[str]:
        """Those on which a language model's damage is measured."""
        if is_chat(self.corpus):
            return list(SAMPLE_TEXTS)
        return seeded_sample([" ".join(words) for words in self.corpus.model_words("test")], DAMAGE_TEXTS)

    def at(self, place: Place) -> Splits:
        labels, rows = self.labels, place.rows
        given = labels.column(self.given)[rows] if self.given else None
        target = Target(
            slice(None), labels.column(self.name)[rows], tuple(labels.classes[self.name]), labels.clusters[rows]
        )
        whole, has_label = Split(place.vectors, target, given), labels.kept(self.name)[rows]
        spans = map(labels.rows, SPLITS)
        return Splits(*(whole.only(has_label & (span.start <= rows) & (rows < span.stop)) for span in spans))


def _labels(corpus: Corpus, tasks: list[str], selection: Selection) -> Rows:
    if corpus.row_kind not in ("word", "text"):
        raise UnprobeError(
            f"An export is fitted on words or single texts, and {corpus.name} has {rows_of(corpus.row_kind)}."
        )
    return Rows.of(corpus, checked_tasks(corpus, tasks, selection), selection)
