"""A probe as a monitor: its certified threshold, and its recall and false alarms on each set."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome, changed_values
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer, probed
from unprobe.analyses.probing.monitor_report import EXCEEDED, WITHIN, FalseAlarmRow, MonitorRow, RocRow, report_part
from unprobe.analyses.probing.spec import MONITOR_KEYS, ProbingSpec
from unprobe.corpus.corpus import has_text
from unprobe.measure.cells import NEGATIVES, TEST, AlarmReadout, Cell
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import MODEL, TFIDF
from unprobe.measure.surface import surface_cells
from unprobe.measure.verdicts import decide, margin_of
from unprobe.metrics.alarms import false_positive_rate, recall, roc_points
from unprobe.metrics.auc import auc
from unprobe.metrics.estimate import Estimate, interval_of
from unprobe.metrics.predictions import Target
from unprobe.models.encoding.encoder import Encoder, lengths_of
from unprobe.models.tokens.inputs import POOLED
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row


class Monitor(AfterProbing[ProbingSpec]):
    own_keys = MONITOR_KEYS

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing and bool(spec.positive)

    def check(self, has_model: bool) -> TokenizerWarnings:
        assert self.subject.negatives is not None
        return TokenizerWarnings([f"{NEGATIVES}: {note}" for note in self.subject.negatives.notes])

    def _alarms(self, results: Results) -> list[Cell]:
        """TF-IDF's, and that of each kind of probe whose best layer is known."""
        workspace, positive = results.workspace, tuple(self.spec.positive or ())
        assert self.spec.fpr is not None
        task = next(task for task, classes in workspace.labels.classes.items() if set(positive) < set(classes))
        surface = surface_cells(self.subject.corpus, task) if has_text(workspace.corpus_of(NEGATIVES)) else []
        alarms = [
            replace(cell, readout=AlarmReadout(cell.probe, positive, self.spec.fpr))
            for cell in surface
            if cell.source == TFIDF
        ]
        for kind in (kind for kind, own in probed(self.spec) if own == task):
            cells = at_each_layer(self.spec, task, kind)
            if (best := results.best(cells)) and (searched := results.searched(cells)):
                by_fold = [site.number for site in results[searched].sites]
                layers = (*(by_fold or [best.layer] * workspace.labels.folds.saved), best.layer)
                lengths = self._lengths(results, replace(best, eval_set=NEGATIVES))
                extremes = None if lengths is None else (int(lengths.min()), int(lengths.max()))
                alarms.append(
                    replace(best, readout=AlarmReadout(best.probe, positive, self.spec.fpr, layers, extremes))
                )
        return alarms

    def _lengths(self, results: Results, cell: Cell) -> np.ndarray | None:
        """In the tokens that its probe reads, for every row of its set. A user's own arrays have none."""
        if not isinstance(model := self.subject.model, Encoder):
            return None
        return lengths_of(model, results.workspace.corpus_of(cell.eval_set), cell.reads_tokens or POOLED)

    def _on_each_set(self, results: Results) -> Iterator[list[Cell]]:
        alarms = self._alarms(results)
        return ([replace(cell, eval_set=name) for cell in alarms] for name in (TEST, *self.subject.other_sets))

    def cells(self, results: Results) -> Iterator[Cell]:
        return (cell for cells in self._on_each_set(results) for cell in cells)

    def tables(self, results: Results) -> Iterator[Row]:
        for cells in self._on_each_set(results):
            finished = sorted((cell for cell in cells if cell in results), key=lambda cell: cell.source != MODEL)
            tfidf = next((results[cell] for cell in finished if cell.source == TFIDF), None)
            for cell in finished:
                found, name = results[cell], cell.probe.kind if cell.source == MODEL else cell.source
                row = self._row(results, cell, name)
                if tfidf and cell.source == MODEL:
                    own, theirs = (recall(each.target, each.predictions) for each in (found, tfidf))
                    row = replace(row, recall_over_tfidf=margin_of(own, theirs))
                yield row
                yield from (
                    RocRow(name, cell.eval_set, *point) for point in roc_points(found.target, found.predictions)
                )
                yield from self._by_length(results, cell, name)

    def _scored_lengths(self, results: Results, cell: Cell) -> np.ndarray | None:
        if (lengths := self._lengths(results, cell)) is None:
            return None
        has_label = results.workspace.labels_of(cell.eval_set).kept(cell.probe.task)
        return lengths[has_label][results.folded(cell).rows]

    def _row(self, results: Results, cell: Cell, name: str) -> MonitorRow:
        found = results[cell]
        alarm, target, flags = found.alarm, found.target, found.predictions
        assert alarm is not None

        def rule(test: Target) -> tuple[str, Estimate | None]:
            rate = false_positive_rate(test, flags)
            return EXCEEDED if rate and rate.exceeds(alarm.fpr) else WITHIN, recall(test, flags)

        decision = decide(target, rule, claims=(), otherwise=WITHIN, reason=results.reason(cell))
        lengths = self._scored_lengths(results, cell) if alarm.longest else None
        fpr = interval_of(false_positive_rate(target, flags))
        return MonitorRow(
            cell.probe.task,
            name,
            cell.site.layer,
            cell.eval_set,
            threshold=alarm.threshold,
            fpr=fpr,
            recall=interval_of(decision.figure),
            auc=interval_of(auc(target, flags)),
            verdict=decision.verdict if fpr else None,
            positive=" or ".join(map(str, alarm.positive)),
            fpr_asked=alarm.fpr,
            positives=int(target.y.sum()) // target.repeats,
            negatives=int((target.y == 0).sum()) // target.repeats,
            is_out_of_fold=target.is_out_of_fold,
            held_out_negatives=alarm.negatives,
            shortest=alarm.shortest,
            longest=alarm.longest,
            outside_lengths=None if lengths is None else float(alarm.is_outside(lengths).mean()),
            stop_threshold=alarm.stop_threshold,
            without_copies=decision.without_copies,
        )

    def _by_length(self, results: Results, cell: Cell, name: str) -> Iterator[FalseAlarmRow]:
        """In bins that double."""
        if (lengths := self._scored_lengths(results, cell)) is None:
            return
        found, powers = results[cell], np.log2(lengths).astype(int)
        for power in np.unique(powers[found.target.y == 0]).tolist():
            own = found.target.only((powers == power) & (found.target.y == 0))
            if rate := interval_of(false_positive_rate(own, found.predictions)):
                yield FalseAlarmRow(name, cell.eval_set, 2**power, 2 ** (power + 1) - 1, own.row_count, rate)

    def disk_needed(self, labels: Rows) -> int:
        rows = labels.scored + sum(len(other.labels) for other in self.subject.other_sets.values())
        return BYTES_PER_PREDICTION * rows * (len(self.spec.probes) + 1)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        return report_part(outcome.tables, outcome.context)

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        is_same = not any(changed_values(old, new, "positive", "fpr")) and bool(old.negatives) == bool(new.negatives)
        return [] if is_same or not new.probing else [f"the threshold for a false-positive rate of {old.fpr:g}"]
