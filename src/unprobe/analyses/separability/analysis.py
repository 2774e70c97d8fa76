"""Each task erased in turn, with its controls, and every task probed after it."""

from collections.abc import Iterator
from typing import Any

from unprobe.analyses.base import Outcome, Subject, Workspace, dropped_values
from unprobe.analyses.conditions import erasures
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.following import AfterProbing
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION
from unprobe.analyses.probing.spec import RECIPES
from unprobe.analyses.separability import costs
from unprobe.analyses.separability.comparison import separability_rows
from unprobe.analyses.separability.findings import findings
from unprobe.analyses.separability.numbers import account_of_numbers
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.sections import sections
from unprobe.analyses.separability.shown import Shown
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.separability.tables import ErasureTables, angle_rows
from unprobe.analyses.separability.trial import Trial
from unprobe.analyses.separability.verdicts import RULE
from unprobe.analyses.sources import REFERENCES
from unprobe.erasers.methods import METHODS, first_exact
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.report.content import Account
from unprobe.report.rows import Row

JUDGING_ERASER = "conditional"


class Separability(AfterProbing[SeparabilitySpec]):
    own_keys = ("erasers",)

    def __init__(self, spec: SeparabilitySpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        if spec.erasers is None:
            usual = RECIPES[spec.recipe].erasers
            usual = tuple(name for name in usual if spec.class_tasks or METHODS[name].takes_numbers)
            spec.erasers = [name for name in usual if len(self.tasks) > 1 or not METHODS[name].second]
        self._reported = [
            erasure
            for erasure in erasures(spec.erasers, self.tasks, self.tasks)
            if erasure.erased in spec.class_tasks or erasure.method.takes_numbers
        ]
        if idle := set(spec.erasers) - {erasure.eraser for erasure in self._reported}:
            raise UnprobeError(f"The eraser {min(idle)} is for classes, and every task is numeric.")
        if unusual := [erasure for erasure in self._reported if erasure.method.has_covariances]:
            labels = Labels.of(subject.corpus, self.tasks, spec)
            for erasure in unusual:
                erasure.check(labels, subject.encoder.width)
        # The verdicts rest on conditional erasure, so a study that erases at all has it, named or not.
        is_judged = spec.erasers and len(spec.class_tasks) > 1 and not RECIPES[spec.recipe].is_the_papers
        judging = [name for name in (JUDGING_ERASER, first_exact(spec.erasers)) if name and is_judged]
        self._judging = list(erasures(judging, spec.class_tasks, spec.class_tasks))

    @staticmethod
    def is_asked(spec: SeparabilitySpec) -> bool:
        return spec.probing and spec.erasing

    def _plans(self, workspace: Workspace) -> list[ErasurePlan]:
        return [ErasurePlan(self.spec, self.subject, workspace, layer) for layer in self.layers]

    def _references(self, workspace: Workspace, layer: int) -> list[ErasurePlan]:
        """Only the deepest layer has them."""
        sources = workspace.references if self.spec.references and layer == max(self.layers) else []
        return [ErasurePlan(self.spec, self.subject, workspace, layer, source) for source in sources]

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for plan in self._plans(workspace):
            yield from plan.jobs(list(dict.fromkeys([*self._reported, *self._judging])))
            for reference in self._references(workspace, plan.layer):
                yield from reference.jobs(self._judging)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for plan in self._plans(workspace):
            yield from angle_rows(plan, done)
            for erasure in self._reported:
                yield from ErasureTables(Trial(plan, done, erasure)).rows()
            yield from separability_rows(plan, self._references(workspace, plan.layer), done, self._judging)

    def disk_needed(self, labels: Labels) -> int:
        width, reading = self.subject.encoder.width, BYTES_PER_PREDICTION * int(labels.sizes[-1])
        # What is left, what is removed, shuffled labels, and random directions for each seed.
        predictions = len(self.tasks) * (3 + len(self.spec.seeds)) * reading
        reported = sum(predictions + erasure.most_bytes(labels, width) for erasure in self._reported)
        brief = len(self._judging) * 2 * len(self.tasks) * reading
        return len(self.layers) * (reported + brief) + len(REFERENCES) * self.spec.references * brief

    @staticmethod
    def account(outcome: Outcome[SeparabilitySpec]) -> Account:
        numbers = account_of_numbers(outcome.tables, first_exact(outcome.spec.erasers or []))
        if (shown := Shown.of(outcome)) is None:
            return numbers
        rule = RULE if any(row.verdict != "not tested" for row in shown.separability()) else ""
        return Account([*findings(shown), *costs.findings(shown)], sections(shown), rule=rule) + numbers

    @staticmethod
    def replaced(old: SeparabilitySpec, new: SeparabilitySpec) -> list[str]:
        return [f"the results of {gone}" for gone in dropped_values(old, new, "erasers") if new.probing]
