"""Where each probe goes wrong at its best layer: by class, and in its surest mistakes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unprobe.analyses.base import Outcome
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer, probed
from unprobe.analyses.probing.errors_report import ClassRow, ConfusionRow, MistakeRow, report_part
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.corpus.quoting import quoted_rows
from unprobe.measure.cells import Cell
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.metrics.by_class import by_class
from unprobe.metrics.estimate import interval_of
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row

USUAL_MISTAKES = 10
BYTES_PER_CLASS, BYTES_PER_MISTAKE = 1500, 500


class Errors(AfterProbing[ProbingSpec]):
    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing

    def tables(self, results: Results) -> Iterator[Row]:
        for kind, task in probed(self.spec):
            is_of_classes = task in self.single_tasks and task in self.spec.class_tasks
            if is_of_classes and (cell := results.searched(at_each_layer(self.spec, task, kind))):
                yield from _class_rows(results, cell)
                yield from _confusion_rows(results, cell)
                yield from self._mistake_rows(results, cell)

    def _mistake_rows(self, results: Results, cell: Cell) -> Iterator[MistakeRow]:
        mistakes = _surest_mistakes(results, cell).head(max(USUAL_MISTAKES, self.spec.examples))
        labels, classes = results.workspace.labels, results[cell].target.classes
        in_corpus = np.flatnonzero(labels.kept(cell.probe.task))[mistakes.index.to_numpy(int)]
        texts = quoted_rows(self.subject.corpus, in_corpus[: self.spec.examples].tolist())
        for rank, (row, mistake) in enumerate(zip(in_corpus, mistakes.to_dict("records"), strict=True)):
            yield MistakeRow(
                cell.probe.task,
                cell.probe.kind,
                cell.layer,
                rank=rank + 1,
                row=int(labels.places[row]),
                label=classes[mistake["label"]],
                prediction=classes[mistake["prediction"]],
                label_probability=float(np.exp(-mistake["loss"])),
                text=texts[rank] if rank < len(texts) else None,
            )

    def disk_needed(self, labels: Rows) -> int:
        classes = sum(len(labels.classes[task]) for task in self.single_tasks)
        mistakes = len(self.single_tasks) * max(USUAL_MISTAKES, self.spec.examples)
        return len(self.spec.probes) * (classes * BYTES_PER_CLASS + mistakes * BYTES_PER_MISTAKE)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        return report_part(outcome.tables, outcome.spec)


def _class_rows(results: Results, cell: Cell) -> Iterator[ClassRow]:
    found = results[cell]
    for label, scores in by_class(found.target, found.predictions).items():
        yield ClassRow(
            cell.probe.task,
            cell.probe.kind,
            cell.layer,
            label,
            rows=scores.rows,
            recall=interval_of(scores.recall),
            precision=interval_of(scores.precision),
            f1=interval_of(scores.f1),
        )


def _confusion_rows(results: Results, cell: Cell) -> Iterator[ConfusionRow]:
    target, predicted = results[cell].target, np.asarray(results[cell].predictions.classes)
    pairs, counts = np.unique(np.c_[target.y, predicted][target.is_scored], axis=0, return_counts=True)
    for (label, prediction), count in zip(pairs, counts, strict=True):
        yield ConfusionRow(
            cell.probe.task,
            cell.probe.kind,
            cell.layer,
            label=target.classes[label],
            prediction=target.classes[prediction],
            rows=float(count / target.repeats),
        )


def _surest_mistakes(results: Results, cell: Cell) -> pd.DataFrame:
    """By their place among the task's rows: those that are wrong in most repeats, with the highest mean loss first.

    A class that train lacks has no loss. Its rows are no fault of the probe's, and are left out.
    """
    target, predictions = results[cell].target, results[cell].predictions
    losses = np.nan if predictions.losses is None else predictions.losses
    columns = {"row": results.folded(cell).rows, "label": target.y, "prediction": predictions.classes, "loss": losses}
    scored = pd.DataFrame(columns)[target.is_scored].dropna()
    wrong = scored[scored["label"] != scored["prediction"]].sort_values("loss", ascending=False, kind="stable")
    by_row = wrong.groupby("row")
    mistakes = by_row.first()[by_row.size() > target.repeats / 2]
    mistakes = mistakes.assign(loss=scored.groupby("row")["loss"].mean().reindex(mistakes.index))
    return mistakes.sort_values("loss", ascending=False, kind="stable")
