"""A classifier for one task, before and after each eraser of the protected groups."""

from collections.abc import Iterator, Mapping
from typing import Any

from unprobe.activations.stored import layer_checksum, layer_file
from unprobe.analyses.base import Analysis, Outcome, Subject, TokenizerWarnings, Workspace, changed_values
from unprobe.analyses.conditions import UNTOUCHED, Condition, Erasure
from unprobe.analyses.fairness.account import account
from unprobe.analyses.fairness.cohort import Cohort
from unprobe.analyses.fairness.jobs import EraseGroups, FitClassifier, Treated, classes_of
from unprobe.analyses.fairness.rows import FAIRNESS, FROZEN, NONE, Arm
from unprobe.analyses.fairness.spec import FairnessSpec
from unprobe.analyses.fairness.tables import Comparison, Decided, group_warnings
from unprobe.analyses.labels import Labels, checked_tasks
from unprobe.analyses.probing.jobs import LayerInputs, Original
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION
from unprobe.analyses.probing.spec import LINEAR, RECIPES
from unprobe.analyses.rows import NO_CHANGE, NOT_CONVERGED, Cell, FittedRow, ResultRow, WarningRow, origin_of
from unprobe.analyses.sources import MODEL
from unprobe.corpus.corpus import is_chat
from unprobe.erasers.methods import method_named
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.metrics.catalogue import measured
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import Predictions
from unprobe.models.encoding.encoder import checked_layers
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.probes.base import Tuning
from unprobe.report.content import Account
from unprobe.report.phrases import joined
from unprobe.report.rows import Row
from unprobe.saved import Origin

RECIPE = RECIPES["converged"]


class Fairness(Analysis[FairnessSpec]):
    def __init__(self, spec: FairnessSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        assert spec.fairness is not None
        self._own = own = spec.fairness
        (own.task,) = checked_tasks(subject.corpus, [own.task], spec)
        own.protected = checked_tasks(subject.corpus, own.protected, spec)
        if own.task in own.protected:
            raise UnprobeError(f"{own.task} cannot be both the task and protected.")
        self._cohort = cohort = Cohort(own.task, own.protected, own.positive)
        self.tasks = cohort.columns
        if numeric := [task for task in spec.numeric or [] if task in self.tasks]:
            raise UnprobeError(f"Fairness is measured between classes and groups, and {numeric[0]} is numeric.")
        self.layers = own.layers = checked_layers(
            subject.encoder, subject.corpus, own.layers or [subject.encoder.depth]
        )
        self._every_row = Labels.of(subject.corpus, self.tasks, spec)
        cohort.check(self._every_row)
        self._labels = self._every_row.subset(*self.tasks)
        self._task, self._groups = cohort.classes(self._labels), cohort.groups(self._labels)
        self._majority = float(self._task.majority().hits(self._task.test).mean())
        self._erasures = [
            Erasure(name, cohort.concept, own.task if method_named(name).second else None) for name in own.erasers
        ]
        for erasure in self._erasures:
            erasure.method.check(self._groups[cohort.concept].trained_classes, subject.encoder.width, cohort.concept)

    @staticmethod
    def is_asked(spec: FairnessSpec) -> bool:
        return spec.fairness is not None

    @staticmethod
    def added_tasks(spec: FairnessSpec) -> list[str]:
        return [spec.fairness.task, *spec.fairness.protected] if spec.fairness else []

    def check(self, has_model: bool) -> TokenizerWarnings:
        (train, _, test), kept = self._labels.sizes, self._every_row.kept(*self.tasks)
        if all((self._every_row.kept(task) == kept).all() for task in self.tasks):
            return TokenizerWarnings()
        return TokenizerWarnings(
            [f"Fairness is of the rows that have {joined(self.tasks)}: {train:,} in train, {test:,} in test."]
        )

    def _inputs(self, workspace: Workspace, layer: int) -> LayerInputs:
        activations, machine = workspace.activations[MODEL], self.subject.machine
        vectors, labels = layer_file(activations, layer), workspace.labels_file
        return LayerInputs(
            layer_checksum(activations, layer), workspace.labels.key, RECIPE, vectors, labels, machine.device
        )

    def _origin(self, layer: int) -> Origin:
        corpus, revision = self.subject.corpus, self.subject.encoder.revision
        return origin_of(self.spec.model, revision, corpus.level, layer, self._own.task, is_chat(corpus))

    def _classifier(self, workspace: Workspace, layer: int) -> Job[Original]:
        def work(_: Done) -> FitClassifier:
            tuning = Tuning(RECIPE.solver, grid=None)
            return FitClassifier(self._inputs(workspace, layer), self._cohort, tuning, self._origin(layer))

        return Job(f"fairness, layer {layer}: classify {self._own.task}", work)

    def _erased(self, workspace: Workspace, layer: int, erasure: Erasure, is_placebo: bool = False) -> Job[Treated]:
        classifier, placebo = self._classifier(workspace, layer), self._own.seed if is_placebo else None

        def work(done: Done) -> EraseGroups:
            inputs, first = self._inputs(workspace, layer), done[classifier]
            return EraseGroups(inputs, self._cohort, erasure, first.probe or "", first.C, self._origin(layer), placebo)

        return Job(f"fairness, layer {layer}: {erasure.title}{', shuffled groups' * is_placebo}", work, [classifier])

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for layer in self.layers:
            yield self._classifier(workspace, layer)
            for erasure in self._erasures:
                yield from (self._erased(workspace, layer, erasure, is_placebo) for is_placebo in (False, True))

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for protected, groups in self._groups.items():
            yield from group_warnings(protected, self._task, groups, self._own.least_rows)
        for layer in (layer for layer in self.layers if self._classifier(workspace, layer) in done):
            first = done[self._classifier(workspace, layer)]
            arms, untouched = list(self._arms(workspace, done, layer)), classes_of(first.reading.test)
            for protected, groups in self._groups.items():
                targets = self._task.test, groups.test
                comparison = Comparison(
                    self._own.task, protected, *targets, untouched, self._majority, self._own.least_rows
                )
                yield from (row for _, decided in arms for row in comparison.rows(decided))
            yield from (self._result(first, condition, decided) for condition, decided in arms)
            yield from self._fitted(workspace, done, layer)

    def _arms(self, workspace: Workspace, done: Done, layer: int) -> Iterator[tuple[Condition, Decided]]:
        first = done[self._classifier(workspace, layer)].reading
        obstacle = workspace.obstacle(self._task.test.unit_count, layer in workspace.constant_layers)
        obstacle = obstacle or (None if first.converged else "not converged")
        yield UNTOUCHED, Decided(Arm(layer, NONE, FROZEN, False), classes_of(first.test), None, 0, obstacle)
        for erasure in self._erasures:
            real, placebo = (done.get(self._erased(workspace, layer, erasure, each)) for each in (False, True))
            if not (real and real.refitted):
                continue
            own, stand_ins = real.decisions(), placebo.decisions() if placebo else {}
            for classifier in own:
                arm = Arm(layer, erasure.eraser, classifier, not erasure.method.projects)
                unfinished = None if classifier == FROZEN or real.refitted.converged else "not converged"
                decided = Decided(arm, own[classifier], stand_ins.get(classifier), real.rank, obstacle or unfinished)
                yield erasure.condition(), decided

    def _result(self, first: Original, condition: Condition, decided: Decided) -> ResultRow:
        test, found = self._task.test, Predictions(classes=decided.classes)
        cell = Cell(self.subject.model, decided.arm.layer, condition, FAIRNESS, decided.arm.classifier)
        change = (accuracy(test, found) - accuracy(test, first.reading.test)).interval
        change = NO_CHANGE if condition == UNTOUCHED else change
        return ResultRow(cell, decided.rank, self._majority, measured(test, found), change, len(test.codes), C=first.C)

    def _fitted(self, workspace: Workspace, done: Done, layer: int) -> Iterator[Row]:
        first, task = done[self._classifier(workspace, layer)], self._own.task
        yield FittedRow("probe", LINEAR, task, None, layer, FAIRNESS, first.probe or "", layer == max(self.layers))
        if not first.reading.converged:
            yield WarningRow(layer, "not converged", "fairness", f"The classifier for {task} {NOT_CONVERGED}")
        for erasure in self._erasures:
            real = done.get(self._erased(workspace, layer, erasure)) or Treated()
            yield from (WarningRow(layer, "the eraser", erasure.title, text) for text in real.cautions)
            if real.edit:
                yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, layer, FAIRNESS, real.edit)

    def disk_needed(self, labels: Labels) -> int:
        width, groups = self.subject.encoder.width, len(self._groups[self._cohort.concept].trained_classes)
        erasers = sum(erasure.method.most_bytes(groups, width) for erasure in self._erasures)
        predictions = (1 + 4 * len(self._erasures)) * BYTES_PER_PREDICTION * len(self._task.test.codes)
        return len(self.layers) * (erasers + predictions)

    @staticmethod
    def account(outcome: Outcome[FairnessSpec]) -> Account:
        return account(outcome.tables, outcome.spec)

    @classmethod
    def carried_on(cls, old: FairnessSpec, new: FairnessSpec) -> Mapping[str, object]:
        """Only onto the same vectors, since it would otherwise be run again on others."""
        is_alike = not any(changed_values(old.model, new.model, *OF_CACHED_VECTORS))
        return {"fairness": new.fairness or (old.fairness if is_alike else None)}

    @staticmethod
    def replaced(old: FairnessSpec, new: FairnessSpec) -> list[str]:
        assert old.fairness is not None
        is_kept = old.fairness == new.fairness and not any(changed_values(old.model, new.model, *OF_CACHED_VECTORS))
        return [] if is_kept else [f"the fairness results for {old.fairness.task}"]
