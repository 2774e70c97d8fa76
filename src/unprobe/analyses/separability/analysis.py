"""Each task erased in turn, with its controls, and every task probed after it."""

from collections.abc import Iterator
from typing import Any

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome, dropped_values
from unprobe.analyses.citing import cited
from unprobe.analyses.probing.cells import AfterProbing
from unprobe.analyses.probing.spec import RECIPES
from unprobe.analyses.separability import costs
from unprobe.analyses.separability.angles import Angles, MeasureAngles
from unprobe.analyses.separability.findings import findings
from unprobe.analyses.separability.numbers import report_of_numbers
from unprobe.analyses.separability.rows import AngleRow
from unprobe.analyses.separability.sections import sections
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.separability.tables import erasure_rows, separability_rows
from unprobe.analyses.separability.trial import Trial, overlap_job
from unprobe.analyses.separability.verdicts import NOT_TESTED, RULE
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.corpus.wording import count
from unprobe.erasers.methods import METHODS, first_exact
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Job
from unprobe.measure.cells import Cell
from unprobe.measure.conditions import erasures
from unprobe.measure.on_arrays import job_name, layer_inputs
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import MODEL, PARTS
from unprobe.measure.workspace import Subject
from unprobe.report.content import ReportPart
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
            labels = Rows.of(subject.corpus, self.tasks, spec, subject.folds).as_saved
            for erasure in unusual:
                for width in set(map(subject.width_at, self.layers)):
                    erasure.check(labels, width)
        # The verdicts rest on conditional erasure, so a study that erases at all has it, named or not.
        is_judged = spec.erasers and len(spec.class_tasks) > 1 and not RECIPES[spec.recipe].is_the_papers
        judging = [name for name in (JUDGING_ERASER, first_exact(spec.erasers)) if name and is_judged]
        self._judging = list(erasures(judging, spec.class_tasks, spec.class_tasks))

    @staticmethod
    def is_asked(spec: SeparabilitySpec) -> bool:
        return spec.probing and spec.erasing

    def _sources(self, results: Results, layer: int) -> list[str]:
        """Only the deepest layer has baselines."""
        return [
            MODEL,
            *(each for each in results.workspace.baselines if each not in PARTS and layer == max(self.layers)),
        ]

    def _angles(self, results: Results, layer: int) -> Job[list[Angles]]:
        tasks, seed = self.spec.class_tasks, self.spec.seeds[0]
        name = job_name(layer, MODEL, "principal angles")
        return Job(name, lambda _: MeasureAngles(layer_inputs(results.workspace, layer), tasks, seed))

    def cells(self, results: Results) -> Iterator[Cell | Job[Any]]:
        for layer in self.layers:
            for source in self._sources(results, layer):
                for erasure in dict.fromkeys([*self._reported, *self._judging] if source == MODEL else self._judging):
                    yield from Trial(self.spec, results, source, layer, erasure).cells()
                if len(self.spec.class_tasks) > 1:
                    yield overlap_job(self.spec, results, source, layer)
            if len(self.spec.class_tasks) > 1:
                yield self._angles(results, layer)

    def tables(self, results: Results) -> Iterator[Row]:
        for layer in self.layers:
            for pair in results.done.get(self._angles(results, layer)) or []:
                for index, degrees in enumerate(pair.true):
                    shuffled = pair.shuffled[index] if index < len(pair.shuffled) else None
                    yield AngleRow(layer, pair.first, pair.second, index + 1, degrees, shuffled)
            for erasure in self._reported:
                yield from erasure_rows(Trial(self.spec, results, MODEL, layer, erasure))
            yield from separability_rows(self.spec, results, layer, self._sources(results, layer), self._judging)

    def disk_needed(self, labels: Rows) -> int:
        width, reading = self.subject.model.width, BYTES_PER_PREDICTION * labels.scored
        # What is left, what is removed, shuffled labels, and random directions for each seed.
        predictions = len(self.tasks) * (3 + len(self.spec.seeds)) * reading
        reported = sum(predictions + erasure.most_bytes(labels, width) for erasure in self._reported)
        brief = len(self._judging) * 2 * len(self.tasks) * reading
        return len(self.layers) * (reported + brief) + len(self.subject.baselines) * brief

    @staticmethod
    def report(outcome: Outcome[SeparabilitySpec]) -> ReportPart:
        numbers = report_of_numbers(outcome.tables, outcome.context, first_exact(outcome.spec.erasers or []))
        numbers += ReportPart([], [], method=_method(outcome.spec))
        if (shown := SeparabilityView.of(outcome)) is None:
            return numbers
        rule = RULE if any(row.verdict != NOT_TESTED for row in shown.separability()) else ""
        return ReportPart([*findings(shown), *costs.findings(shown)], sections(shown), rule=rule) + numbers

    @staticmethod
    def replaced(old: SeparabilitySpec, new: SeparabilitySpec) -> list[str]:
        return [f"the results of {gone}" for gone in dropped_values(old, new, "erasers") if new.probing]


def _method(spec: SeparabilitySpec) -> str:
    if not spec.erasers:
        return ""
    return (
        f"Each concept is erased by {cited(spec.erasers)}, and the probes are fitted again with the same penalty. The "
        f"controls remove as many random directions, with {count(len(spec.seeds), 'seed')}, and fit the same eraser "
        "to shuffled labels."
    )
