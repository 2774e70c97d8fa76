"""The study's probes, scored on other sets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer, probed
from unprobe.analyses.probing.spec import TransferSpec
from unprobe.analyses.probing.transfer_report import TransferRow, judged_elsewhere, ranking, report_part
from unprobe.analyses.probing.verdicts import decided, limit_of
from unprobe.measure.cells import TEST, Cell
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import LENGTH, TFIDF, UNTRAINED
from unprobe.measure.surface import surface_cells
from unprobe.measure.verdicts import margin_of
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Interval, interval_of
from unprobe.metrics.r2 import score
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row


class Transfer(AfterProbing[TransferSpec]):
    own_keys = ("eval", "eval_activations")

    @staticmethod
    def is_asked(spec: TransferSpec) -> bool:
        return spec.probing and bool(spec.eval)

    def check(self, has_model: bool) -> TokenizerWarnings:
        sets = self.subject.other_sets
        return TokenizerWarnings([f"{name}: {note}" for name, other in sets.items() for note in other.notes])

    def _probes(self, results: Results) -> Iterator[tuple[list[Cell], dict[str, Cell]]]:
        """For each probe on each set: the model's cells, and each baseline's. The untrained model's is its best."""
        for name, (kind, task) in product(self.subject.other_sets, probed(self.spec)):
            baselines = surface_cells(self.subject.corpus, task)
            if (UNTRAINED, name) in results.workspace.activations:
                baselines += filter(None, [results.best(at_each_layer(self.spec, task, kind, UNTRAINED))])
            cells = [replace(cell, eval_set=name) for cell in at_each_layer(self.spec, task, kind)]
            yield cells, {cell.source: replace(cell, eval_set=name) for cell in baselines}

    def cells(self, results: Results) -> Iterator[Cell]:
        for cells, baselines in self._probes(results):
            yield from (*cells, *baselines.values())

    def tables(self, results: Results) -> Iterator[Row]:
        for cells, baselines in self._probes(results):
            margins: dict[str, Interval | None] = {}
            for own, on_test, is_best in results.reported([replace(cell, eval_set=TEST) for cell in cells]):
                if (cell := replace(own, eval_set=cells[0].eval_set)) not in results:
                    continue
                row = _row(results, cell, on_test, is_best)
                if is_best:
                    margins = {source: _margin(results, cell, theirs) for source, theirs in baselines.items()}
                    row = replace(row, over_tfidf=margins.get(TFIDF), over_length=margins.get(LENGTH))
                yield from (row, results.row(cell))
            if (untrained := baselines.get(UNTRAINED)) and untrained in results:
                searched = results.searched(
                    at_each_layer(self.spec, untrained.probe.task, untrained.probe.kind, UNTRAINED)
                )
                assert searched is not None
                yield replace(_row(results, untrained, searched, is_best=True), model_lead=margins.get(UNTRAINED))

    def disk_needed(self, labels: Rows) -> int:
        rows = sum(int(other.labels.sizes[-1]) for other in self.subject.other_sets.values())
        return BYTES_PER_PREDICTION * rows * len(probed(self.spec)) * (len(self.layers) + 1)

    @staticmethod
    def report(outcome: Outcome[TransferSpec]) -> ReportPart:
        return report_part(outcome.tables.without("task", outcome.spec.label_tasks), outcome.context)

    @staticmethod
    def replaced(old: TransferSpec, new: TransferSpec) -> list[str]:
        kept = {(name, Path(path).resolve()) for name, path in (new.eval or {}).items()}
        gone = [name for name, path in (old.eval or {}).items() if (name, Path(path).resolve()) not in kept]
        return [f"the scores on {name}" for name in gone if new.probing]


def _margin(results: Results, ours: Cell, theirs: Cell) -> Interval | None:
    if theirs not in results:
        return None
    own, null = (ranking(results[cell].target, results[cell].predictions) for cell in (ours, theirs))
    return margin_of(own, null)


def _row(results: Results, cell: Cell, on_test: Cell, is_best: bool) -> TransferRow:
    found, decision = results[cell], decided(results, cell, judged_elsewhere)
    measure = judged_elsewhere(results.task(cell), found.predictions).measure
    return TransferRow(
        cell.eval_set,
        cell.source,
        cell.layer,
        cell.probe.task,
        cell.probe.kind,
        verdict=decision.verdict,
        measure=measure,
        is_best=is_best,
        rows=found.target.row_count,
        majority=found.majority,
        on_test=interval_of(score(results[on_test].target, results[on_test].predictions)),
        metrics=measured(found.target, found.predictions),
        without_copies=decision.without_copies,
        limit=limit_of(results, cell, decision.verdict, measure),
        is_out_of_fold=found.target.is_out_of_fold,
    )
