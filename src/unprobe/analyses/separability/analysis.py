"""Each task erased in turn, with its controls, and every task probed after it."""

from collections.abc import Iterator, Mapping
from typing import Any

from unprobe.analyses.base import Analysis, Outcome, Subject, Workspace, dropped_values
from unprobe.analyses.conditions import erasures
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION
from unprobe.analyses.probing.spec import RECIPES
from unprobe.analyses.separability.findings import findings
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.sections import sections
from unprobe.analyses.separability.shown import Shown
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.separability.tables import ErasureTables, angle_rows
from unprobe.analyses.separability.verdicts import RULE
from unprobe.erasers.methods import METHODS
from unprobe.jobs.job import Done, Job
from unprobe.report.content import Account
from unprobe.report.rows import Row


class Separability(Analysis[SeparabilitySpec]):
    """It builds on probing's jobs, and takes the layers that probing has filled in."""

    def __init__(self, spec: SeparabilitySpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        self.tasks, self.layers = spec.tasks or [], spec.layers or []
        if spec.erasers is None:
            usual = RECIPES[spec.recipe].erasers
            spec.erasers = [name for name in usual if len(self.tasks) > 1 or not METHODS[name].second]
        self._erasures = list(erasures(spec.erasers, self.tasks, self.tasks))

    @staticmethod
    def is_asked(spec: SeparabilitySpec) -> bool:
        return spec.probing

    def _plans(self, workspace: Workspace) -> list[ErasurePlan]:
        return [ErasurePlan(self.spec, self.subject, workspace, layer) for layer in self.layers]

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for plan in self._plans(workspace):
            yield from plan.jobs(self._erasures)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for plan in self._plans(workspace):
            yield from angle_rows(plan, done)
            for erasure in self._erasures:
                yield from ErasureTables(plan, done, erasure).rows()

    def disk_needed(self, labels: Labels) -> int:
        width = self.subject.encoder.width
        # What is left, what is removed, shuffled labels, and random directions for each seed.
        readings = len(self.tasks) * (3 + len(self.spec.seeds))
        predictions = readings * BYTES_PER_PREDICTION * int(labels.sizes[-1])
        return len(self.layers) * sum(predictions + erasure.most_bytes(labels, width) for erasure in self._erasures)

    @staticmethod
    def account(outcome: Outcome[SeparabilitySpec]) -> Account:
        if (shown := Shown.of(outcome)) is None:
            return Account([], [])
        return Account(findings(shown), sections(shown), rule=RULE if shown.verdicts() else "")

    @staticmethod
    def carried_on(old: SeparabilitySpec, new: SeparabilitySpec) -> Mapping[str, object]:
        return {"erasers": old.erasers} if old.probing and not new.probing else {}

    @staticmethod
    def replaced(old: SeparabilitySpec, new: SeparabilitySpec) -> list[str]:
        return [f"the results of {gone}" for gone in dropped_values(old, new, "erasers") if new.probing]
