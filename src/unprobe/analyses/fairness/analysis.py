"""A classifier for one task, before and after each eraser of the protected groups."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

from unprobe.analyses.base import BYTES_PER_PREDICTION, Analysis, Outcome, changed_values
from unprobe.analyses.fairness.report import report_part
from unprobe.analyses.fairness.spec import FairnessSettings, FairnessSpec
from unprobe.analyses.fairness.tables import Comparison, group_warnings
from unprobe.erasers.methods import method_named
from unprobe.errors import UnprobeError
from unprobe.measure.cells import FAIRNESS, Cell, EraserReadout, ProbeReadout, Site
from unprobe.measure.cohort import Cohort
from unprobe.measure.conditions import SHUFFLED_GROUPS, UNTOUCHED, Condition, Erasure
from unprobe.measure.names import LINEAR
from unprobe.measure.out_of_fold import FoldedTask
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.tables import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.measure.tasks import named_tasks
from unprobe.measure.workspace import Subject
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.probes.base import Tuning
from unprobe.report.content import ReportPart
from unprobe.report.phrases import joined
from unprobe.report.rows import Row

TUNING = Tuning("lbfgs", grid=None)


def cohort_of(settings: FairnessSettings) -> Cohort:
    return Cohort(settings.task, tuple(settings.protected), tuple(settings.positive) if settings.positive else None)


class Fairness(Analysis[FairnessSpec]):
    def __init__(self, spec: FairnessSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        assert spec.fairness is not None
        self._own = own = spec.fairness
        (own.task,) = named_tasks(subject.corpus, [own.task], spec)
        own.protected = named_tasks(subject.corpus, own.protected, spec)
        if own.task in own.protected:
            raise UnprobeError(f"{own.task} cannot be both the task and protected.")
        self._cohort = cohort = cohort_of(own)
        self.tasks = cohort.columns
        if numeric := [task for task in spec.numeric or [] if task in self.tasks]:
            raise UnprobeError(f"Fairness is measured between classes and groups, and {numeric[0]} is numeric.")
        self.layers = own.layers = subject.checked_layers(own.layers or [subject.model.depth])
        self._every_row = Rows.of(subject.corpus, self.tasks, spec, subject.folds)
        cohort.check(self._every_row)
        self._labels = self._every_row.subset(*self.tasks)
        self._task, *groups = (
            FoldedTask.of(self._labels, partial(cohort.labelled, name=name)).whole
            for name in dict.fromkeys([*self.tasks, cohort.concept])
        )
        self._groups = dict(zip(dict.fromkeys([*own.protected, cohort.concept]), groups, strict=True))
        self._erasures = [
            Erasure(name, cohort.concept, own.task if method_named(name).second else None) for name in own.erasers
        ]
        for erasure, layer in product(self._erasures, self.layers):
            erasure.method.check(self._groups[cohort.concept].trained_classes, subject.width_at(layer), cohort.concept)

    @staticmethod
    def is_asked(spec: FairnessSpec) -> bool:
        return spec.fairness is not None

    @staticmethod
    def added_tasks(spec: FairnessSpec) -> list[str]:
        return [spec.fairness.task, *spec.fairness.protected] if spec.fairness else []

    def check(self, has_model: bool) -> TokenizerWarnings:
        (train, _, test), kept = self._labels.as_saved.sizes, self._every_row.kept(*self.tasks)
        if all((self._every_row.kept(task) == kept).all() for task in self.tasks):
            return TokenizerWarnings()
        sizes = f"{train:,} of them" if self.subject.cross_validates else f"{train:,} in train, {test:,} in test"
        return TokenizerWarnings([f"Fairness is of the rows that have {joined(self.tasks)}: {sizes}."])

    def _classifiers(self, layer: int, condition: Condition) -> list[Cell]:
        """The first classifier and, under an edit, one that is fitted again."""
        kinds = (True, False) if condition.edit else (True,)
        readouts = (ProbeReadout(self._own.task, LINEAR, TUNING, self._cohort, frozen) for frozen in kinds)
        return [Cell(Site(layer, self.spec.model.site), readout, condition) for readout in readouts]

    def _real(self, erasure: Erasure) -> Condition:
        return Condition(erasure, draw=self._own.seed)

    def _eraser(self, layer: int, erasure: Erasure) -> Cell:
        origin = replace(self.subject.origin(layer, erasure.erased), given=erasure.given)
        return Cell(Site(layer, self.spec.model.site), EraserReadout(self._cohort, origin=origin), self._real(erasure))

    def cells(self, results: Results) -> Iterator[Cell]:
        for layer in self.layers:
            yield from self._classifiers(layer, UNTOUCHED)
            for erasure in self._erasures:
                yield from (*self._classifiers(layer, self._real(erasure)), self._eraser(layer, erasure))
                yield from self._classifiers(layer, Condition(erasure, SHUFFLED_GROUPS, self._own.seed))

    def tables(self, results: Results) -> Iterator[Row]:
        least_rows, conditions = self._own.least_rows, [UNTOUCHED, *map(self._real, self._erasures)]
        for protected, groups in self._groups.items():
            yield from group_warnings(protected, self._task, groups, least_rows)
        for layer in self.layers:
            cells = [cell for each in conditions for cell in self._classifiers(layer, each) if cell in results]
            for (protected, groups), cell in product(self._groups.items(), cells):
                yield from Comparison(results, cell, protected, groups.test, least_rows).rows()
            yield from map(results.row, cells)
            if cells:
                yield from self._fitted(results, cells[0])

    def _fitted(self, results: Results, first: Cell) -> Iterator[Row]:
        layer, task = first.layer, self._own.task
        is_deepest = layer == max(self.layers)
        yield FittedRow("probe", LINEAR, task, None, layer, FAIRNESS, results[first].probe or "", is_deepest)
        if not results[first].converged:
            yield WarningRow(layer, "not converged", "fairness", f"The classifier for {task} {NOT_CONVERGED}")
        for erasure in self._erasures:
            if (real := results.edits.get(self._eraser(layer, erasure))) is None:
                continue
            cautions = [*filter(None, [real.refusal]), *real.cautions]
            if real.rounds and not real.rounds.finished:
                cautions.append(f"It stopped with {erasure.erased} still decodable ({real.rounds.stop_reason}).")
            yield from (WarningRow(layer, "the eraser", erasure.title, text) for text in cautions)
            if real.edit:
                yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, layer, FAIRNESS, real.edit)

    def disk_needed(self, labels: Rows) -> int:
        width, groups = self.subject.model.width, len(self._groups[self._cohort.concept].trained_classes)
        erasers = sum(erasure.method.most_bytes(groups, width) for erasure in self._erasures)
        predictions = (1 + 4 * len(self._erasures)) * BYTES_PER_PREDICTION * len(self._task.test.y)
        return len(self.layers) * (erasers + predictions)

    @staticmethod
    def report(outcome: Outcome[FairnessSpec]) -> ReportPart:
        return report_part(outcome.tables, outcome.spec, outcome.context)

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
