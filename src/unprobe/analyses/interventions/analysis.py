"""Erasing a concept inside a language model at each layer, and scoring its predictions."""

from collections.abc import Iterator, Mapping
from typing import Any

from unprobe.analyses.base import (
    FEWEST_SENTENCES,
    Analysis,
    Outcome,
    Subject,
    Unseen,
    Workspace,
    changed_values,
    dropped_values,
)
from unprobe.analyses.conditions import Erasure, erasures
from unprobe.analyses.interventions.account import account
from unprobe.analyses.interventions.fitting import Treatment
from unprobe.analyses.interventions.jobs import Fits
from unprobe.analyses.interventions.plan import AmnesicPlan
from unprobe.analyses.interventions.rows import TASK_PREFIX
from unprobe.analyses.interventions.spec import MODES, AmnesicSpec, InterventionsSpec
from unprobe.analyses.interventions.tables import SweepTables, recovery_rows
from unprobe.analyses.interventions.workbench import ModelInputs, checked_model
from unprobe.analyses.labels import Labels, checked_tasks
from unprobe.analyses.rows import FittedRow, WarningRow
from unprobe.erasers.methods import projecting_method
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.models.encoder import source_of
from unprobe.models.language_model import Reader
from unprobe.models.sites import check_layer, one_thread_at_a_time
from unprobe.models.unseen import MOSTLY_UNKNOWN
from unprobe.report.content import Account
from unprobe.report.rows import Row
from unprobe.storage import write_json

PIECES_PER_WORD = 1.5
COPIES_OF_STATES = 4
"""The states and their pieces, at one layer and the next."""
BYTES_PER_SCORE = 22
"""Four float32 figures, in base64."""


class Interventions(Analysis[InterventionsSpec]):
    reads_vectors = False

    def __init__(self, spec: InterventionsSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        corpus, depth = subject.corpus, subject.encoder.depth
        assert spec.amnesic is not None
        self._amnesic = amnesic = spec.amnesic
        if corpus.level != "word":
            raise UnprobeError(f"Amnesic probing needs a tag for each word, and {corpus.name} labels whole texts.")
        amnesic.concepts = checked_tasks(corpus, amnesic.concepts, spec)
        self.tasks = checked_tasks(corpus, [*(amnesic.tasks or spec.class_tasks), *amnesic.concepts], spec)
        if numeric := [task for task in spec.numeric or [] if task in self.tasks]:
            raise UnprobeError(f"Amnesic probing needs classes, and {numeric[0]} is numeric.")
        amnesic.tasks = None if self.tasks == spec.tasks else self.tasks
        for name in amnesic.erasers:
            projecting_method(name, "Amnesic probing")
        self._erasures = list(erasures(amnesic.erasers, amnesic.concepts, self.tasks))
        for layer in amnesic.layers or []:
            check_layer(layer, depth)
        self._layers = amnesic.layers = sorted(amnesic.layers or range(depth + 1))
        self._reader = Reader(source_of(subject.encoder), spec.model.verbatim)
        predicts_next = self._reader.predicts_next
        possible = [name for name, mode in MODES.items() if mode.predicts_next == predicts_next]
        self._modes = amnesic.modes = list(dict.fromkeys(amnesic.modes or possible))
        if impossible := [mode for mode in self._modes if mode not in possible]:
            only = ", ".join(possible)
            raise UnprobeError(f"{spec.model.name} cannot be scored in the mode {impossible[0]}, only {only}.")
        available = len(corpus.sentences("test"))
        self._sentences = min(amnesic.max_sentences or available, available)

    @staticmethod
    def is_asked(spec: InterventionsSpec) -> bool:
        return spec.amnesic is not None

    @staticmethod
    def added_tasks(spec: InterventionsSpec) -> list[str]:
        return spec.amnesic.concepts if spec.amnesic and not spec.amnesic.tasks else []

    def check(self, has_model: bool) -> Unseen:
        corpus = self.subject.corpus
        if has_model:
            with one_thread_at_a_time():
                checked_model(self._reader, self.subject.machine.device).check_layers(self._layers)
        cut = self._reader.cut([words for split in corpus.splits for words in corpus.model_words(split)])
        return Unseen(cut.notes, cut.unknown_share)

    def _plan(self, workspace: Workspace) -> AmnesicPlan:
        source, corpus_hash = self._reader.source, self.subject.corpus.fingerprint
        inputs = ModelInputs(
            source.revision,
            source.dtype,
            self._reader.verbatim,
            workspace.labels.key,
            self._reader,
            sentences=workspace.labels_file.with_name(f"words-{corpus_hash[:24]}.json"),
            labels=workspace.labels_file,
            device=self.subject.machine.device,
        )
        return AmnesicPlan(self._amnesic, inputs, self._erasures, self._layers, self.tasks, self._sentences)

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        return self._plan(workspace).jobs()

    def write_inputs(self, workspace: Workspace) -> None:
        corpus = self.subject.corpus
        write_json(
            self._plan(workspace).inputs.sentences, {split: corpus.model_words(split) for split in corpus.splits}
        )

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        plan, labels = self._plan(workspace), workspace.labels
        groups = labels.units[labels.rows("test")] if self.subject.corpus.split_by else None
        for erasure in self._erasures:
            yield from _fitting_rows(plan, done, erasure)
            if recovery := done.get(plan.recovery(erasure)):
                yield from recovery_rows(erasure, recovery, labels, groups)
            for mode in self._modes:
                jobs = plan.sweeps(erasure, mode)
                # A sweep that lost a part would pass for one over all its sentences.
                if all(job in done and done[job].scored for job in jobs):
                    sweeps = [done[job] for job in jobs]
                    tables = SweepTables(self.subject.model, erasure, TASK_PREFIX + mode, sweeps, labels, groups)
                    fits = plan.fits(done, Treatment(erasure))
                    yield from tables.rows(self._obstacles(workspace, fits, tables.units))

    def _obstacles(self, workspace: Workspace, fits: Fits, units: int) -> dict[int, str]:
        """Why there is no verdict, for the layers that have none."""
        places = fits.by_place()
        if workspace.unknown_share >= MOSTLY_UNKNOWN:
            return dict.fromkeys(places, "unknown words")
        if units < FEWEST_SENTENCES:
            return dict.fromkeys(places, "too few sentences")
        return {place: "collapsed" for place, erasers in places.items() if any(each.collapsed for each in erasers)}

    def disk_needed(self, labels: Labels) -> int:
        width, layers, (train, _, test) = self.subject.encoder.width, len(self._layers), labels.sizes
        states = COPIES_OF_STATES * train * PIECES_PER_WORD * width * 4
        placebos = self._amnesic.placebos
        # Alone and for scrubbing: the eraser, a table that is a quarter of its size, and the placebos' erasers.
        erasers = 2 * (1.25 + placebos) * layers * sum(erasure.most_bytes(labels, width) for erasure in self._erasures)
        pieces = PIECES_PER_WORD * test * self._sentences / len(self.subject.corpus.sentences("test"))
        variants = len(self._erasures) * len(self._modes) * (layers + 1) * (2 + len(self._amnesic.seeds) + placebos)
        return int(states + erasers + variants * pieces * BYTES_PER_SCORE)

    @staticmethod
    def account(outcome: Outcome[InterventionsSpec]) -> Account:
        return account(outcome.tables)

    @classmethod
    def carried_on(cls, old: InterventionsSpec, new: InterventionsSpec) -> Mapping[str, object]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        lists = {"concepts", "tasks"}
        if earlier and later and earlier.model_dump(exclude=lists) == later.model_dump(exclude=lists):
            joined = {key: list(dict.fromkeys([*getattr(earlier, key), *getattr(later, key)])) for key in lists}
            later = later.model_copy(update=joined)
        return {"amnesic": later or earlier}

    @staticmethod
    def replaced(old: InterventionsSpec, new: InterventionsSpec) -> list[str]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        assert earlier is not None
        if later is None:
            return [f"the amnesic results for {', '.join(earlier.concepts)}"]
        changes = [*dropped_values(earlier, later, "concepts", "tasks", "erasers", "layers", "seeds", "modes")]
        changes += changed_values(
            earlier, later, "placebos", "max_sentences", "recovery", "recovery_sentences", "scrub"
        )
        return [f"the amnesic results that were made with {' or '.join(changes)}"] if changes else []


def _with_own_tasks(spec: InterventionsSpec) -> AmnesicSpec | None:
    return spec.amnesic.model_copy(update={"tasks": spec.amnesic.tasks or spec.tasks}) if spec.amnesic else None


def _fitting_rows(plan: AmnesicPlan, done: Done, erasure: Erasure) -> Iterator[Row]:
    if plan.fit() not in done:
        return
    for each in plan.fitted(done, Treatment(erasure)).erasers:
        yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, each.layer, "pieces", each.eraser)
    for treatment in plan.treatments(erasure):
        # All the placebos share a subject, so that the report says once what befell several.
        title = erasure.title + (", a placebo" if treatment.placebo else "")
        cautions = {title: plan.fitted(done, treatment).cautions}
        cautions |= {f"scrubbing by {title}": done[job][0].cautions for job in plan.scrubbing(treatment) if job in done}
        for subject, said in cautions.items():
            yield from (WarningRow(each.layer, each.kind, f"in the model: {subject}", each.text) for each in said)
