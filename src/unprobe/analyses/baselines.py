"""What the labels say with no model at all: baselines to beat, and how far two tag sets overlap."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from unprobe.measure.rows import Rows
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import Predictions, Task
from unprobe.report.content import Finding, ReportPart, Section, Table
from unprobe.report.phrases import interval
from unprobe.report.rows import Row, Tables

TITLES = {"majority": "Majority class", "word": "Most frequent tag of the word", "tag": "Most frequent tag given "}


@dataclass(frozen=True)
class BaselineRow(Row):
    """`given` is the other task, for the baseline that guesses from its gold tag."""

    table = "baselines"
    task: str
    baseline: str
    given: str | None
    metrics: dict[str, Interval]


@dataclass(frozen=True)
class LabelOverlapRow(Row):
    """Plug-in estimates on train, in bits."""

    table = "label_overlap"
    first: str
    second: str
    mutual_information: float
    first_entropy: float
    second_entropy: float


def _most_frequent_by(keys: np.ndarray, task: Task) -> Predictions:
    """A tie goes to the commoner tag, and a key that train lacks to the commonest."""
    frequency = np.bincount(task.train.codes)
    counts = pd.DataFrame({"key": keys[task.train.rows], "tag": task.train.codes}).value_counts().reset_index()
    counts["frequency"] = frequency[counts["tag"]]
    ranked = counts.sort_values(["count", "frequency", "tag"], ascending=[True, True, False])
    best = ranked.drop_duplicates("key", keep="last")
    tag_of_key = np.full(keys.max() + 1, frequency.argmax())
    tag_of_key[best["key"]] = best["tag"]
    return Predictions(classes=tag_of_key[keys[task.test.rows]])


def baselines(labels: Rows, by_word: bool) -> Iterator[BaselineRow]:
    for name in labels.classes:
        task, own = labels.task(name), labels.subset(name)
        yield BaselineRow(
            name, "mean" if task.train.is_numeric else "majority", None, measured(task.test, task.majority())
        )
        if task.train.is_numeric:
            continue
        if by_word:
            yield BaselineRow(name, "word", None, measured(task.test, _most_frequent_by(own.word_types, task)))
        for other in (other for other in labels.class_tasks if other != name):
            yield BaselineRow(name, "tag", other, measured(task.test, _most_frequent_by(own.column(other), task)))


def label_overlap(labels: Rows) -> Iterator[LabelOverlapRow]:
    """On the rows that have both labels."""
    for first, second in combinations(labels.class_tasks, 2):
        both = labels.subset(first, second)
        if both.sizes[0]:
            codes = [both.column(task)[both.rows("train")] for task in (first, second)]
            bits = [float(entropy(np.bincount(each), base=2)) for each in codes]
            yield LabelOverlapRow(first, second, float(mutual_info_score(*codes) / np.log(2)), *bits)


def account_of_labels(tables: Tables) -> ReportPart:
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
            "Accuracy %": lambda row: interval(row.metrics["accuracy"]),
            "Macro-F1 %": lambda row: interval(row.metrics["macro_f1"]),
        },
    )
    return ReportPart(findings, [Section("Baselines", tables=[table], is_supporting=True)])
