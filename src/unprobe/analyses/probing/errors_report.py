"""The rows on a probe's errors, and what the report shows of them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.corpus.wording import clip
from unprobe.metrics.estimate import Interval
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Chart, ReportPart, Section, Table
from unprobe.report.drawing import heat_map, panels, shared_legend
from unprobe.report.phrases import interval
from unprobe.report.rows import Row, Tables

MOST_CLASSES, LONGEST_LABEL = 8, 14


@dataclass(frozen=True)
class ClassRow(Row):
    """The best layer's figures for one class. Under cross-validation, each fold is at its own best layer."""

    table = "classes"
    task: str
    probe: str
    layer: int
    label: str
    rows: int
    recall: Interval | None
    precision: Interval | None
    f1: Interval | None


@dataclass(frozen=True)
class ConfusionRow(Row):
    """One cell of the best layer's confusion matrix, unless it is empty. `rows` is the mean over the repeats."""

    table = "confusion"
    task: str
    probe: str
    layer: int
    label: str
    prediction: str
    rows: float


@dataclass(frozen=True)
class MistakeRow(Row):
    """One of the wrong rows whose gold label got the least probability. It must be wrong in most repeats.

    There are ten, or as many as `--examples` asks for if that is more.

    Attributes:
        row: Its index in the input, from 0 and without a header.
        label_probability: The geometric mean over the repeats.
        text: Filled only with `--examples`.
    """

    table = "mistakes"
    task: str
    probe: str
    layer: int
    rank: int
    row: int
    label: str
    prediction: str
    label_probability: float
    text: str | None


def report_part(tables: Tables, spec: ProbingSpec) -> ReportPart:
    if not (confusions := tables.rows(ConfusionRow)):
        return ReportPart([], [])
    where = "each fold's best layer" if spec.cross_validates else "the best layer"
    caption = f"Confusion matrices at {where}. Each row gives the share of a class's rows by prediction."
    chart = Chart("confusion", caption, lambda: _draw(confusions), ["confusion"])
    mistakes = tables.rows(MistakeRow)
    shown = [_classes(tables.rows(ClassRow), where), _mistakes(mistakes, is_repeated=(spec.repeats or 1) > 1)]
    section = Section("Errors", [chart], shown, is_supporting=True)
    return ReportPart([], [section], quotes_corpus=any(row.text for row in mistakes))


def _classes(rows: list[ClassRow], where: str) -> Table:
    return Table.of(
        "classes",
        f"Each class at {where}.",
        rows,
        {
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "Class": lambda row: row.label,
            "Rows": lambda row: f"{row.rows:,}",
            "Recall %": lambda row: interval(row.recall),
            "Precision %": lambda row: interval(row.precision),
            "F1 %": lambda row: interval(row.f1),
        },
    )


def _mistakes(rows: list[MistakeRow], is_repeated: bool) -> Table:
    has_texts = any(row.text for row in rows)
    caption = "The surest mistakes" + (", among the rows that are wrong in most repeats" if is_repeated else "")
    caption += ". Rows are counted from 0, in the order of the input."
    caption += " A probability is the geometric mean over the repeats." if is_repeated else ""
    return Table.of(
        "mistakes",
        caption if has_texts else f"{caption} --examples N adds their texts.",
        rows,
        {
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "Row": lambda row: row.row,
            "Label": lambda row: row.label,
            "Prediction": lambda row: row.prediction,
            "Probability of the label": lambda row: f"{row.label_probability:.2g}",
            **({"Text": lambda row: row.text or ""} if has_texts else {}),
        },
    )


def _draw(rows: list[ConfusionRow]) -> Figure:
    matrices = list(dict.fromkeys((row.task, row.probe) for row in rows))
    figure, grid = panels(len(matrices), height=3.4)
    for axes, (task, kind) in zip(grid, matrices, strict=True):
        _draw_matrix(axes, [row for row in rows if (row.task, row.probe) == (task, kind)])
        axes.set(title=f"{task}, {PROBES[kind].title}", xlabel="Prediction", ylabel="Label (% of its rows)")
    return shared_legend(figure)


def _draw_matrix(axes: Axes, rows: list[ConfusionRow]) -> None:
    """The commonest classes have a place each, and the others share the last."""
    sizes = Counter(dict.fromkeys((row.prediction for row in rows), 0))
    for row in rows:
        sizes[row.label] += round(row.rows)
    named = sorted(label for label, _ in sizes.most_common(MOST_CLASSES))
    names = [clip(label, LONGEST_LABEL) for label in named]
    if others := len(sizes) - len(named):
        names.append(f"({others} more)")
    counts, places = np.zeros((len(names), len(names))), {label: place for place, label in enumerate(named)}
    for row in rows:
        counts[places.get(row.label, -1), places.get(row.prediction, -1)] += row.rows
    totals = counts.sum(axis=1, keepdims=True)
    heat_map(axes, 100 * counts / np.where(totals > 0, totals, np.nan), names, names, digits=0, size=8)
    axes.set_box_aspect(1)
    if len(names) > 2:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
