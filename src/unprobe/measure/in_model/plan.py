"""Grouping the cells of a model's own predictions into jobs that share its passes, and reading their results back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unprobe.jobs.job import Done, Job
from unprobe.measure.cells import Cell
from unprobe.measure.conditions import NO_EDIT
from unprobe.measure.in_model.behaviours import Behaviour, OfLanguage
from unprobe.measure.in_model.gold import Answers
from unprobe.measure.in_model.inputs import ModelAndCorpus, ModelInputs
from unprobe.measure.in_model.scoring import Intervention, Scored
from unprobe.measure.in_model.where import Tokens, Where
from unprobe.measure.names import ALL, PAIRS, TASK_PREFIX
from unprobe.measure.results import Measurement, Results
from unprobe.measure.tables import NO_CHANGE
from unprobe.metrics.estimate import resampled_share
from unprobe.metrics.predictions import Predictions, Target
from unprobe.models.sites.hooks import one_thread_at_a_time


class StoredEdit(Protocol):
    """A frozen dataclass that names the files of an intervention."""

    def load(self, folder: Path) -> tuple[Intervention, int]:
        """With the directions that it removes."""


class ModelEdits(Protocol):
    """Where the interventions of some cells come from."""

    @property
    def inputs(self) -> ModelInputs: ...

    def title(self, cell: Cell) -> str:
        """Cells with the same title and readout are scored together."""

    def needs(self, cell: Cell) -> Iterable[Job[Any]]: ...

    def stored(self, done: Done, cell: Cell) -> StoredEdit | None: ...


@dataclass(frozen=True)
class ModelReadout:
    """One behaviour of the model, with the same tokens edited throughout.

    Attributes:
        task: Its loss in one mode, minimal pairs or its classifier.
        tokens: The kind that its erasers are fitted on.
        is_by_tag: Whether only the rows with a label for the concept count, each under its tag.
        parts: Each job's share, by what the job's name says of it.
        answers: Those of a classifier.
        skipped, offered: Of a file of pairs, how many cannot be scored, and how many it has.
    """

    task: str
    concept: str
    where: Where
    tokens: Tokens
    is_by_tag: bool
    parts: Mapping[str, Behaviour] = field(compare=False)
    edits: ModelEdits = field(compare=False)
    answers: Answers | None = field(compare=False, default=None)
    skipped: int = 0
    offered: int = 0

    @property
    def is_of_language(self) -> bool:
        return self.task.startswith(TASK_PREFIX)

    @property
    def columns(self) -> dict[str, str | None]:
        return {"task": self.task, "probe": None, "positions": self.where.name}


def readout_of(cell: Cell) -> ModelReadout:
    assert isinstance(cell.readout, ModelReadout)
    return cell.readout


@dataclass(frozen=True)
class ScoredEdits:
    """`ranks` and `scored.edited` follow the edits. `majority_hits` counts the commonest subword token of train."""

    ranks: list[int]
    scored: Scored | None = None
    majority_hits: int = 0


@dataclass(frozen=True)
class ScoreEdits:
    """Score one part of a behaviour under each of these edits, which share the untouched pass."""

    inputs: ModelInputs
    concept: str
    layers: list[int]
    edits: Sequence[StoredEdit]
    behaviour: Behaviour
    where: Where

    @one_thread_at_a_time()
    def run(self, folder: Path) -> ScoredEdits:
        if not self.edits:
            return ScoredEdits([])
        loaded, behaviour = ModelAndCorpus(self.inputs, self.layers), self.behaviour
        interventions, ranks = zip(*(edit.load(folder) for edit in self.edits), strict=True)
        scored = behaviour.scorer(loaded, self.concept, self.where).score(interventions)
        majority_hits = behaviour.majority_hits(loaded, self.concept) if isinstance(behaviour, OfLanguage) else 0
        return ScoredEdits(list(ranks), scored, majority_hits)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelMeasurement(Measurement):
    """`words` has the place in test of each row's word or text."""

    words: np.ndarray


class ModelPlan:
    def __init__(self, cells: Iterable[Cell]) -> None:
        groups: dict[object, list[Cell]] = defaultdict(list)
        for cell in (cell for cell in cells if cell.condition.control != NO_EDIT):
            groups[readout_of(cell).edits.title(cell), cell.readout, cell.eval_set].append(cell)
        self._groups = [(own, _jobs(own)) for own in groups.values()]

    def jobs(self) -> Iterator[Job[Any]]:
        for _, jobs in self._groups:
            yield from (*jobs[0].needs, *jobs)

    def collect(self, results: Results) -> None:
        done = results.done
        for cells, jobs in self._groups:
            # A sweep that lost a part would pass for one over all its sentences.
            if cells[0] not in results and all(job in done and done[job].scored for job in jobs):
                _collect(results, list(_with_edits(done, cells)), [done[job] for job in jobs])


def _with_edits(done: Done, cells: Sequence[Cell]) -> dict[Cell, StoredEdit]:
    return {cell: edit for cell in cells if (edit := readout_of(cell).edits.stored(done, cell))}


def _jobs(cells: Sequence[Cell]) -> list[Job[ScoredEdits]]:
    readout = readout_of(cells[0])
    needs = list(dict.fromkeys(job for cell in cells for job in readout.edits.needs(cell)))
    title = readout.edits.title(cells[0]) + ("" if readout.where.name == ALL else f" at {readout.where.name}")

    def job(name: str, behaviour: Behaviour) -> Job[ScoredEdits]:
        def work(done: Done) -> ScoreEdits:
            edits = _with_edits(done, cells)
            layers = sorted({cell.layer for cell in edits if cell.site.layer is not None})
            return ScoreEdits(
                readout.edits.inputs, readout.concept, layers, [*edits.values()], behaviour, readout.where
            )

        return Job(f"{title}, {name}", work, needs)

    return [job(*part) for part in readout.parts.items()]


def _collect(results: Results, cells: Sequence[Cell], found: Sequence[ScoredEdits]) -> None:
    """Put the parts end to end. A corpus's groups are resampled, where it has them, and not its sentences."""
    readout, labels = readout_of(cells[0]), results.workspace.labels
    parts = [each.scored for each in found if each.scored]
    firsts = np.cumsum([0, *(part.clusters.max() + 1 for part in parts)])
    sentences = np.concatenate([part.clusters + first for part, first in zip(parts, firsts, strict=False)])
    words = np.concatenate([part.clusters if part.words is None else part.words for part in parts])
    clusters, has_copy = sentences, np.zeros(len(words), bool)
    if readout.task != PAIRS:
        clusters, has_copy = (column[labels.rows("test")][words] for column in (labels.clusters, labels.has_copy))
    classes: tuple[str, ...] = ("all",)
    tags = np.zeros(len(words), int)
    if readout.is_by_tag:
        classes, tags = tuple(labels.classes[readout.concept]), np.concatenate([part.tags for part in parts])
    kept = tags < len(classes)
    target = Target(slice(None), tags[kept], classes, numbered(clusters[kept]), has_copy[kept])

    raw_untouched, scored_words = Predictions.concatenated([part.untouched for part in parts]).only(kept), words[kept]

    def measurement(raw: Predictions, rank: int) -> Measurement:
        common = ModelMeasurement(target, raw, rank, sentences=len(np.unique(sentences[kept])), words=scored_words)
        if readout.is_of_language:
            return replace(common, majority=sum(each.majority_hits for each in found) / max(len(target.y), 1))
        if readout.answers is None:
            return replace(common, predictions=_of_pairs(raw_untouched, raw))
        gold = np.full(kept.sum(), -1) if readout.answers.gold is None else readout.answers.gold[scored_words]
        decided, flipped = _of_classifier(raw_untouched, raw, gold), NO_CHANGE
        if raw is not raw_untouched and kept.any():
            assert decided.harm is not None
            flipped = resampled_share(decided.harm, target).interval
        return replace(common, predictions=decided, further_metrics={"flipped": flipped})

    untouched = measurement(raw_untouched, 0)
    for at, (cell, rank) in enumerate(zip(cells, found[0].ranks, strict=True)):
        results.cells[cell.untouched] = untouched
        results.cells[cell] = measurement(
            Predictions.concatenated([part.edited[at] for part in parts]).only(kept), rank
        )


def _of_pairs(untouched: Predictions, edited: Predictions) -> Predictions:
    assert untouched.scores is not None and edited.scores is not None
    # A tie is half right.
    before, after = ((np.sign(each) + 1) / 2 for each in (untouched.scores, edited.scores))
    return Predictions(
        credit=after,
        losses=np.logaddexp(0, -edited.scores),
        changes=edited.changes,
        harm=before - after,
        followed=np.where(before == 1, after == 0, np.nan),
    )


def _of_classifier(untouched: Predictions, edited: Predictions, gold: np.ndarray) -> Predictions:
    assert untouched.logs is not None and edited.logs is not None
    decided = edited.logs.argmax(axis=1)
    flipped = (decided != untouched.logs.argmax(axis=1)).astype(float)
    return Predictions(
        credit=np.where(gold >= 0, decided == gold, np.nan),
        losses=np.where(gold >= 0, -edited.logs[np.arange(len(gold)), gold], np.nan),
        divergences=(np.exp(untouched.logs) * (untouched.logs - edited.logs)).sum(axis=1).clip(min=0),
        changes=edited.changes,
        logs=edited.logs,
        harm=flipped,
        followed=flipped,
    )


def numbered(clusters: np.ndarray) -> np.ndarray:
    return np.unique(clusters, return_inverse=True)[1]
