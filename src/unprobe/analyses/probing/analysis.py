"""Probes and their control tasks at each layer."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from unprobe.analyses.base import Analysis, Outcome, Subject, Workspace, changed_values, dropped_values
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.account import account
from unprobe.analyses.probing.numbers import regression_rows
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION, LayerPlan
from unprobe.analyses.probing.spec import RIDGE, ProbingSpec
from unprobe.analyses.probing.tables import control_rows, original_rows, readability_rows, reference_rows
from unprobe.analyses.sources import MODEL, REFERENCES
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.models.encoder import checked_layers
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.probes.kinds import PROBES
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
        self.reference_seed = spec.seeds[0] if spec.references else None
        # A control task gives each word a tag, which whole texts have no use for.
        self._controlled = spec.class_tasks if subject.corpus.level == "word" else []
        for_numbers = [kind for kind in spec.probes if PROBES[kind].reads_numbers]
        if for_numbers and not spec.numeric:
            raise UnprobeError(f"The {for_numbers[0]} probe reads numbers. Name such a task with --numeric.")
        self._of_classes = list(product((kind for kind in spec.probes if kind not in for_numbers), spec.class_tasks))
        self._probed = [*self._of_classes, *product(dict.fromkeys([RIDGE, *for_numbers]), spec.numeric or [])]

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing

    def _plans(self, workspace: Workspace, source: str = MODEL) -> list[LayerPlan]:
        return [LayerPlan(self.spec, self.subject, workspace, layer, source) for layer in self.layers]

    def _references(self, workspace: Workspace) -> list[list[LayerPlan]]:
        return [self._plans(workspace, source) for source in workspace.references if self.spec.references]

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for plan in self._plans(workspace):
            yield from (plan.original(task, kind) for kind, task in self._probed)
            yield from map(plan.control_task, self._controlled)
        for plans in self._references(workspace):
            yield from dict.fromkeys(plan.original(task) for plan, task in product(plans, plans[0].tasks))

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        plans = self._plans(workspace)
        for plan in plans:
            for kind, task in self._probed:
                yield from original_rows(plan, done, task, kind)
            for task in self._controlled:
                yield from control_rows(plan, done, task)
        for kind, task in self._of_classes:
            yield from readability_rows(plans, done, task, kind)
        for task, reference in product(self.spec.class_tasks, self._references(workspace)):
            yield from reference_rows(plans, reference, done, task)
        for task in self.spec.numeric or []:
            yield from regression_rows([plans, *self._references(workspace)], done, task)

    def disk_needed(self, labels: Labels) -> int:
        weights = 8 * self.subject.encoder.width * sum(len(labels.classes[task]) for task in self.tasks)
        predictions = BYTES_PER_PREDICTION * int(labels.sizes[-1])
        unsaved = len(self._controlled) + len(self.tasks) * len(REFERENCES) * self.spec.references
        for_each_kind = weights + len(self.tasks) * predictions
        return len(self.layers) * (len(self.spec.probes) * for_each_kind + unsaved * predictions)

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
        if changes:
            return [f"the probing results that were made with {' or '.join(changes)}"]
        return ["the references"] if "references" in old.model_fields_set and old.references > new.references else []
