"""Probes and their control tasks at each layer."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from unprobe.analyses.base import (
    Analysis,
    Outcome,
    Side,
    Subject,
    TokenizerWarnings,
    Workspace,
    changed_values,
    dropped_values,
)
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.account import account
from unprobe.analyses.probing.comparison import comparison_rows
from unprobe.analyses.probing.comparison_account import account_of_models
from unprobe.analyses.probing.numbers import regression_rows
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION
from unprobe.analyses.probing.spec import LINEAR, ProbingSpec
from unprobe.analyses.probing.sweep import Sweep, probed
from unprobe.analyses.probing.tables import control_rows, original_rows, readability_rows, reference_rows
from unprobe.analyses.sources import INDEPENDENT, MODEL, REFERENCES
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.models.encoding.encoder import checked_layers
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Account
from unprobe.report.rows import Row, Tables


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
        self._probed = probed(spec)
        named, used = spec.probes[1:], {kind for kind, _ in self._probed}
        self._idle = [
            f"The {PROBES[kind].title} reads numbers. Name such a task with --numeric."
            if PROBES[kind].reads_numbers
            else f"The {PROBES[kind].title} reads classes, and every task is numeric."
            for kind in named
            if kind not in used
        ]
        if named and len(self._idle) == len(named):
            raise UnprobeError(self._idle[0])

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing

    def check(self, has_model: bool) -> TokenizerWarnings:
        return TokenizerWarnings([f"One kind of probe was not used. {why}" for why in self._idle])

    def _sweep(self, workspace: Workspace, source: str = MODEL) -> Sweep:
        return Sweep(self.spec, self.subject, workspace, source)

    def _references(self, workspace: Workspace) -> list[Sweep]:
        return [self._sweep(workspace, source) for source in workspace.references if self.spec.references]

    def _probed_in(self, reference: Sweep) -> list[tuple[str, str]]:
        """The independent codes are planted to be linear, and only for classes."""
        return [pair for pair in self._probed if pair[0] == LINEAR or reference.source != INDEPENDENT]

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for plan in self._sweep(workspace).plans:
            yield from (plan.original(task, kind) for kind, task in self._probed)
            yield from map(plan.control_task, self._controlled)
        for reference in self._references(workspace):
            cells = product(reference.plans, self._probed_in(reference))
            yield from dict.fromkeys(plan.original(task, kind) for plan, (kind, task) in cells)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        model, references = self._sweep(workspace), self._references(workspace)
        best = {(kind, task): model.best(done, task, kind) for kind, task in self._probed}
        for plan in model.plans:
            for kind, task in self._probed:
                yield from original_rows(plan, done, task, kind, is_best=plan is best[kind, task])
            for task in self._controlled:
                yield from control_rows(plan, done, task)
        for kind, task in (pair for pair in self._probed if pair[1] in self.spec.class_tasks):
            yield from readability_rows(model, done, task, kind)
            for reference in references:
                yield from reference_rows(model, reference, done, task, kind)
        for task in self.spec.numeric or []:
            yield from regression_rows([model, *references], done, task)

    def disk_needed(self, labels: Labels) -> int:
        weights = 8 * self.subject.encoder.width * sum(len(labels.classes[task]) for task in self.tasks)
        predictions = BYTES_PER_PREDICTION * int(labels.sizes[-1])
        unsaved = len(self._controlled) + len(self._probed) * len(REFERENCES) * self.spec.references
        for_each_kind = weights + len(self.tasks) * predictions
        return len(self.layers) * (len(self.spec.probes) * for_each_kind + unsaved * predictions)

    @staticmethod
    def account(outcome: Outcome[ProbingSpec]) -> Account:
        return account(outcome)

    @staticmethod
    def compared(sides: Sequence[Side[ProbingSpec]]) -> Iterator[Row]:
        return comparison_rows(sides)

    @staticmethod
    def account_of_models(tables: Tables) -> Account:
        return account_of_models(tables)

    @classmethod
    def carried_on(cls, old: ProbingSpec, new: ProbingSpec) -> Mapping[str, object]:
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
