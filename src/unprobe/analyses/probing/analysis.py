"""Probes and their control tasks at each layer."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from unprobe.analyses.base import Analysis, Outcome, Subject, Workspace, changed_values, dropped_values
from unprobe.analyses.conditions import UNTOUCHED
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.account import account
from unprobe.analyses.probing.jobs import control_task
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION, LayerPlan
from unprobe.analyses.probing.rows import SelectivityRow
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.rows import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.jobs.job import Done, Job
from unprobe.metrics.means import accuracy
from unprobe.models.encoder import checked_layers
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.report.content import Account
from unprobe.report.rows import Row


class Probing(Analysis[ProbingSpec]):
    def __init__(self, spec: ProbingSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        layers = checked_layers(subject.encoder, subject.corpus, spec.layers)
        if spec.layers is None and subject.corpus.synthetic:
            # The demo is meant to be quick.
            layers = sorted({layers[0], layers[-1]})
        self.layers = spec.layers = layers
        self.tasks = spec.tasks or []
        # A control task gives each word a tag, which whole texts have no use for.
        self._controlled = self.tasks if subject.corpus.level == "word" else []

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing

    def _plans(self, workspace: Workspace) -> list[LayerPlan]:
        return [LayerPlan(self.spec, self.subject, workspace, layer) for layer in self.layers]

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for plan in self._plans(workspace):
            yield from (plan.original(task, kind) for kind, task in product(self.spec.probes, self.tasks))
            yield from map(plan.control_task, self._controlled)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for plan in self._plans(workspace):
            for kind, task in product(self.spec.probes, self.tasks):
                yield from _original_rows(plan, done, task, kind)
            for task in self._controlled:
                yield from _control_rows(plan, done, task)

    def disk_needed(self, labels: Labels) -> int:
        weights = 8 * self.subject.encoder.width * sum(len(labels.classes[task]) for task in self.tasks)
        predictions = BYTES_PER_PREDICTION * int(labels.sizes[-1])
        for_each_kind = weights + len(self.tasks) * predictions
        return len(self.layers) * (len(self.spec.probes) * for_each_kind + len(self._controlled) * predictions)

    @staticmethod
    def account(outcome: Outcome[ProbingSpec]) -> Account:
        return account(outcome)

    @staticmethod
    def carried_on(old: ProbingSpec, new: ProbingSpec) -> Mapping[str, object]:
        if new.probing or not old.probing:
            return {}
        model = new.model.model_copy(update=old.model.model_dump(include=set(OF_CACHED_VECTORS)))
        return {key: getattr(old, key) for key in ProbingSpec.model_fields if key != "corpus"} | {"model": model}

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        if not new.probing:
            return ["the probing results"]
        changes = [*dropped_values(old, new, "tasks", "layers", "probes", "seeds")]
        changes += [*changed_values(old, new, "recipe", "C"), *changed_values(old.model, new.model, *OF_CACHED_VECTORS)]
        return [f"the probing results that were made with {' or '.join(changes)}"] if changes else []


def _original_rows(plan: LayerPlan, done: Done, task: str, kind: str) -> Iterator[Row]:
    if (original := done.get(plan.original(task, kind))) is None:
        return
    yield plan.result_row(done, task, original.reading, UNTOUCHED, kind=kind)
    yield FittedRow("probe", kind, task, None, plan.layer, "vectors", original.probe)

    def warning(kind: str, text: str) -> WarningRow:
        return WarningRow(plan.layer, kind, f"probe {task}", text)

    if not original.reading.converged:
        yield warning("not converged", f"The probe for {task} {NOT_CONVERGED}")
    if plan.layer in plan.workspace.constant_layers:
        yield warning("constant", "Every training vector is the same, so there is nothing to read or to erase.")
    elif original.at_edge:
        yield warning("largest C", "Dev chose the largest C on offer, so a larger one may do better.")


def _control_rows(plan: LayerPlan, done: Done, task: str) -> Iterator[Row]:
    if (reading := done.get(plan.control_task(task))) is None:
        return
    real = accuracy(plan.tasks[task].test, done[plan.original(task)].reading.test)
    control = accuracy(control_task(plan.workspace.labels, task, plan.spec.seeds[0]).test, reading.test)
    yield SelectivityRow(plan.layer, task, real.value, control.value, (real - control).interval)
    if not reading.converged:
        yield WarningRow(plan.layer, "not converged", f"control task for {task}", f"The probe {NOT_CONVERGED}")
