"""The study's probes, scored on other sets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from unprobe.activations.stored import layer_checksum, layer_file, unknown_share
from unprobe.analyses.base import FEWEST_SENTENCES, ONE_LABEL, Outcome, Subject, TokenizerWarnings, Workspace
from unprobe.analyses.conditions import UNTOUCHED
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.following import AfterProbing
from unprobe.analyses.probing.jobs import LayerInputs
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION, LayerPlan
from unprobe.analyses.probing.sweep import Sweep, probed
from unprobe.analyses.probing.verdicts import ACCURACY, R2, confirmed, judged_without_copies
from unprobe.analyses.rows import NO_CHANGE, Cell, ResultRow
from unprobe.analyses.transfer.account import account
from unprobe.analyses.transfer.jobs import ScoreReference, ScoreSaved
from unprobe.analyses.transfer.sets import OtherSet
from unprobe.analyses.transfer.spec import TransferSpec
from unprobe.analyses.transfer.verdicts import TransferRow, judged_elsewhere, ranking
from unprobe.jobs.job import Done, Job
from unprobe.jobs.running import JOBS_FOLDER
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Interval, interval_of
from unprobe.metrics.predictions import Predictions
from unprobe.metrics.r2 import score
from unprobe.models.tokens.warnings import MOSTLY_UNKNOWN
from unprobe.report.content import Account
from unprobe.report.rows import Row
from unprobe.storage import digest


def _labels_file(workspace: Workspace, other: OtherSet) -> Path:
    return workspace.folder / JOBS_FOLDER / f"codes-{digest([other.labels.key, list(other.labels.classes)])}.npz"


@dataclass(frozen=True)
class _Trial:
    """One kind of probe for one task, on one other set."""

    other: OtherSet
    kind: str
    task: str

    def _inputs(self, plan: LayerPlan) -> LayerInputs:
        activations = plan.workspace.other_sets[self.other.name, plan.source]
        return replace(
            plan.inputs,
            checksum=layer_checksum(activations, plan.layer),
            corpus_hash=self.other.labels.key,
            vectors=layer_file(activations, plan.layer),
            labels=_labels_file(plan.workspace, self.other),
        )

    def of_model(self, plan: LayerPlan) -> Job[Predictions]:
        original = plan.original(self.task, self.kind)

        def work(done: Done) -> ScoreSaved:
            return ScoreSaved(done[original].probe or "", self._inputs(plan), self.task)

        return Job(f"{original.name}, on {self.other.name}", work, needs=[original])

    def of_untrained(self, sweep: Sweep) -> Job[Predictions]:
        def work(done: Done) -> ScoreReference:
            best = sweep.best(done, self.task, self.kind)
            assert best is not None
            return ScoreReference(best.fitting(self.task, self.kind), self._inputs(best))

        name = f"the untrained model, best layer: probe {self.task}, {self.kind}, on {self.other.name}"
        return Job(name, work, needs=sweep.originals(self.task, self.kind))

    def row(self, plan: LayerPlan, done: Done, predictions: Predictions, is_best: bool) -> TransferRow:
        own, reading = plan.tasks[self.task], done[plan.original(self.task, self.kind)].reading
        task = replace(own, test=self.other.labels.task(self.task).test)
        judgement = judged_elsewhere(task, predictions)
        measure = R2 if task.test.is_numeric else ACCURACY
        without_copies = judged_without_copies(task, predictions, measure, rule=judged_elsewhere)
        return TransferRow(
            self.other.name,
            plan.source,
            plan.layer,
            self.task,
            self.kind,
            verdict=self._obstacle(plan)
            or (confirmed(judgement, without_copies) if reading.converged else "not converged"),
            measure=judgement.measure,
            is_best=is_best,
            rows=len(task.test.codes),
            majority=None if task.test.is_numeric else task.majority().hits(task.test).mean(),
            on_test=interval_of(score(own.test, reading.test)),
            metrics=measured(task.test, predictions),
            without_copies=without_copies,
        )

    def lead(self, ours: Predictions, theirs: Predictions) -> Interval | None:
        test = self.other.labels.task(self.task).test
        return interval_of(ranking(test, ours) - ranking(test, theirs))

    def _obstacle(self, plan: LayerPlan) -> str | None:
        if unknown_share(plan.workspace.other_sets[self.other.name, plan.source]) >= MOSTLY_UNKNOWN:
            return "unknown words"
        target = self.other.labels.task(self.task).test
        if target.unit_count < FEWEST_SENTENCES:
            return "too few sentences"
        return ONE_LABEL if target.has_one_label else plan.obstacle()


class Transfer(AfterProbing[TransferSpec]):
    own_keys = ("eval",)

    def __init__(self, spec: TransferSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        own, trained = subject.corpus, Labels.of(subject.corpus, self.tasks, spec)
        self._sets = [OtherSet.read(name, path, spec, own, trained) for name, path in (spec.eval or {}).items()]
        self.other_corpora = {other.name: other.corpus for other in self._sets}
        self._trials = [_Trial(other, kind, task) for other, (kind, task) in product(self._sets, probed(spec))]

    @staticmethod
    def is_asked(spec: TransferSpec) -> bool:
        return spec.probing and bool(spec.eval)

    def check(self, has_model: bool) -> TokenizerWarnings:
        return TokenizerWarnings([note for other in self._sets for note in other.notes])

    def write_inputs(self, workspace: Workspace) -> None:
        for other in self._sets:
            other.labels.save(_labels_file(workspace, other))

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        yield from (trial.of_model(plan) for plan, trial in product(self.sweep(workspace).plans, self._trials))
        if untrained := self.untrained(workspace):
            yield from (trial.of_untrained(untrained) for trial in self._trials)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        model, untrained = self.sweep(workspace), self.untrained(workspace)
        for trial in self._trials:
            best = model.best(done, trial.task, trial.kind)
            for plan in (plan for plan in model.plans if trial.of_model(plan) in done):
                yield (row := trial.row(plan, done, done[trial.of_model(plan)], plan is best))
                yield self._result(row, done[plan.original(trial.task, trial.kind)].C)
            if untrained and (job := trial.of_untrained(untrained)) in done:
                their_best = untrained.best(done, trial.task, trial.kind)
                assert their_best is not None
                ours = done.get(trial.of_model(best)) if best else None
                lead = trial.lead(ours, done[job]) if ours else None
                yield replace(trial.row(their_best, done, done[job], is_best=True), model_lead=lead)

    def _result(self, row: TransferRow, C: float | None) -> ResultRow:
        cell = Cell(self.subject.model, row.layer, UNTOUCHED, row.task, row.probe, eval_set=row.eval_set)
        return ResultRow(cell, 0, row.majority, row.metrics, NO_CHANGE, row.rows, C=C)

    def disk_needed(self, labels: Labels) -> int:
        rows = sum(int(trial.other.labels.sizes[-1]) for trial in self._trials)
        return BYTES_PER_PREDICTION * rows * (len(self.layers) + 1)

    @staticmethod
    def account(outcome: Outcome[TransferSpec]) -> Account:
        return account(outcome.tables)

    @staticmethod
    def replaced(old: TransferSpec, new: TransferSpec) -> list[str]:
        kept = {(name, Path(path).resolve()) for name, path in (new.eval or {}).items()}
        gone = [name for name, path in (old.eval or {}).items() if (name, Path(path).resolve()) not in kept]
        return [f"the scores on {name}" for name in gone if new.probing]
