"""What the labels say with no model at all: baselines to beat, their overlap, and how many rows each task has."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from unprobe.analyses.spec import CommonSpec
from unprobe.corpus import Corpus
from unprobe.corpus.wording import count
from unprobe.measure.cells import TEST
from unprobe.measure.out_of_fold import FoldedTask
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import SURFACE
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import Predictions, Task
from unprobe.report.content import Finding, ReportPart, Section, Table
from unprobe.report.drawing import CONTROL
from unprobe.report.phrases import interval
from unprobe.report.rows import Row, Tables

TITLES = {"majority": "Majority class", "word": "Most frequent tag of the word", "tag": "Most frequent tag given "}
TITLES |= {name: source.label for name, source in SURFACE.items()}


@dataclass(frozen=True)
class BaselineRow(Row):
    """A baseline that uses no activations, such as the majority class or TF-IDF, on one task and set.

    Attributes:
        given: The other task, for the baseline that guesses from its gold tag.
    """

    table = "baselines"
    task: str
    baseline: str
    given: str | None
    metrics: dict[str, Interval]
    eval_set: str = TEST


@dataclass(frozen=True)
class LabelOverlapRow(Row):
    """The information that two tasks' labels share, and their entropies, as plug-in estimates on train, in bits."""

    table = "label_overlap"
    first: str
    second: str
    mutual_information: float
    first_entropy: float
    second_entropy: float


def _most_frequent_by(keys: np.ndarray, task: Task) -> Predictions:
    """A tie goes to the commoner tag, and a key that train lacks to the commonest."""
    frequency = np.bincount(task.train.y)
    counts = pd.DataFrame({"key": keys[task.train.rows], "tag": task.train.y}).value_counts().reset_index()
    counts["frequency"] = frequency[counts["tag"]]
    ranked = counts.sort_values(["count", "frequency", "tag"], ascending=[True, True, False])
    best = ranked.drop_duplicates("key", keep="last")
    tag_of_key = np.full(keys.max() + 1, frequency.argmax())
    tag_of_key[best["key"]] = best["tag"]
    return Predictions(classes=tag_of_key[keys[task.test.rows]])


def baselines(labels: Rows, by_word: bool, unpaired: Collection[str] = ()) -> Iterator[BaselineRow]:
    """The `unpaired` tasks are too many to guess each from every other."""
    for name in labels.classes:
        folded = FoldedTask.of(labels.subset(name), partial(Rows.task, name=name))
        task = folded.whole
        constant = "mean" if task.train.is_numeric else "majority"
        yield BaselineRow(name, constant, None, measured(task.test, task.majority()))
        if task.train.is_numeric:
            continue
        if by_word:
            yield BaselineRow(name, "word", None, _looked_up(folded, None))
        for other in (other for other in labels.class_tasks if other != name and not {name, other} & set(unpaired)):
            yield BaselineRow(name, "tag", other, _looked_up(folded, other))


def surface_baselines(results: Results) -> Iterator[BaselineRow]:
    for cell, found in results.cells.items():
        if cell.source in SURFACE and not found.alarm:
            yield BaselineRow(
                cell.probe.task, cell.source, None, measured(found.target, found.predictions), cell.eval_set
            )


def _looked_up(folded: FoldedTask, other: str | None) -> dict[str, Interval]:
    """By each row's tag for the other task, or else by its word."""
    by_fold = []
    for number, task in enumerate(folded.by_fold):
        rows = folded.labels.in_fold(number)
        by_fold.append(_most_frequent_by(rows.column(other) if other else rows.word_types, task))
    return measured(folded.whole.test, folded.joined(by_fold))


def label_overlap(labels: Rows, unpaired: Collection[str] = ()) -> Iterator[LabelOverlapRow]:
    """On the rows that have both labels."""
    for first, second in combinations((task for task in labels.class_tasks if task not in unpaired), 2):
        both = labels.as_saved.subset(first, second)
        if both.sizes[0]:
            label_ids = [both.column(task)[both.rows("train")] for task in (first, second)]
            bits = [float(entropy(np.bincount(each), base=2)) for each in label_ids]
            yield LabelOverlapRow(first, second, float(mutual_info_score(*label_ids) / np.log(2)), *bits)


def draw_surface_baselines(axes: Axes, tables: Tables, task: str, metric: str, scale: float) -> None:
    for name, line in zip(SURFACE, ("--", "-.", "--"), strict=True):
        for row in tables.rows(BaselineRow, task=task, baseline=name, eval_set=TEST):
            if score := row.metrics.get(metric):
                label = SURFACE[name].label
                axes.axhline(scale * score.value, color=CONTROL["color"], linestyle=line, linewidth=1, label=label)


def report_of_labels(tables: Tables) -> ReportPart:
    findings = [
        Finding(
            f"The labels {row.first} and {row.second} share {row.mutual_information:.2f} bits.",
            f"On train, {row.first} has {row.first_entropy:.2f} bits and {row.second} {row.second_entropy:.2f}.",
        )
        for row in tables.rows(LabelOverlapRow)
    ]
    table = Table.of(
        "baselines",
        "What can be had with no model.",
        [row for row in tables.rows(BaselineRow) if "accuracy" in row.metrics],
        {
            "Task": lambda row: row.task,
            "Baseline": lambda row: TITLES[row.baseline] + (row.given or ""),
            "Set": lambda row: row.eval_set or TEST,
            "Accuracy %": lambda row: interval(row.metrics["accuracy"]),
            "Macro-F1 %": lambda row: interval(row.metrics["macro_f1"]),
        },
    )
    return ReportPart(findings, [Section("Baselines", tables=[table], is_supporting=True)])


@dataclass(frozen=True)
class CoverageRow(Row):
    """The size of each split, for a task that has groups or uses only some rows.

    Under cross-validation, every row counts in both train and test, and none in dev.

    Attributes:
        counted: The kind of row, such as word or text.
        all_train, all_test: The sizes with the rows that the task leaves out.
        test_units: The number of bootstrap clusters in test, each a value of `resampled_by`.
    """

    table = "coverage"
    task: str
    counted: str
    train: int
    dev: int
    test: int
    all_train: int
    all_test: int
    resampled_by: str
    test_units: int

    @property
    def is_partial(self) -> bool:
        return (self.train, self.test) != (self.all_train, self.all_test)


def coverage(labels: Rows, corpus: Corpus) -> Iterator[CoverageRow]:
    def sizes(rows: Rows) -> list[int]:
        return [len(rows), 0, len(rows)] if rows.folds.is_cross_validation else rows.as_saved.sizes.tolist()

    counted, (all_train, _, all_test) = (
        "word" if corpus.level == "word" else "span" if corpus.level == "span" else corpus.row_kind,
        sizes(labels),
    )
    for task in labels.classes:
        if (own := labels.subset(task)) is not labels or corpus.split_by:
            clusters = len(np.unique(own.groups[own.folds.parts[0] >= 0]))
            train, dev, test = sizes(own)
            yield CoverageRow(
                task, counted, train, dev, test, all_train, all_test, corpus.split_by or "sentence", clusters
            )


def scored_on(tables: Tables, task: str) -> str:
    """Such as " on 2,100 of the 25,094 test words", or nothing if that is all of them."""
    partial = [row for row in tables.rows(CoverageRow, task=task) if row.is_partial]
    return "".join(f" on {row.test:,} of the {count(row.all_test, f'test {row.counted}')}" for row in partial)


def report_of_coverage(tables: Tables, selection: CommonSpec) -> ReportPart:
    rows = tables.rows(CoverageRow)
    findings = [
        Finding(
            f"For {row.task}, only the {row.counted}s with {selection.conditions} count.",
            f"Those are {row.train:,} of {row.all_train:,}"
            + (f" in train, and {row.test:,} of {row.all_test:,} in test." if row.dev else ".")
            + (" The model saw whole sentences." if row.counted == "word" else ""),
        )
        for row in rows
        if row.is_partial and selection.conditions
    ]
    return ReportPart(findings, [])
