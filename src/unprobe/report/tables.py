"""The tables that the page shows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from unprobe.report.phrases import interval, layer_name, number
from unprobe.report.run import Run, control_of
from unprobe.study.plan import describe

Row = dict[str, Any]
MOST_TAGS = 10


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def table(name: str, caption: str, rows: list[Row], columns: dict[str, Callable[[Row], Any]]) -> Table:
    return Table(name, caption, list(columns), [[str(cell(row)) for cell in columns.values()] for row in rows])


def conditions(run: Run) -> Iterator[tuple[str, Row]]:
    """A title and a filter on the results for each set of vectors that was probed."""
    yield "Original", {"eraser": "none"}
    for erasure in run.erasures():
        yield describe(erasure), erasure | {"keep": "rest"}
        yield "... only the part removed", erasure | {"keep": "removed"}
        yield "... random, same rank", control_of(erasure, "random")
        yield "... shuffled labels", control_of(erasure, "shuffled")


def worst_tags(run: Run) -> list[Row]:
    """For each pair of tasks, the tags that lose the most test words."""
    chosen = []
    eraser = run.exact or next(iter(run.spec["erasers"]), None)
    for verdict in run.records("verdicts", layer=run.focus, eraser=eraser):
        rows = run.records("tags", **{key: verdict[key] for key in ("layer", "eraser", "erased", "given", "task")})
        rows.sort(key=lambda row: row["count"] * (row["recall_after"] - row["recall_before"]))
        chosen += [row for row in rows[:MOST_TAGS] if row["recall_after"] < row["recall_before"]]
    return chosen


def _scores(run: Run) -> Table:
    rows = [
        row | {"title": title}
        for title, where in conditions(run)
        for row in run.records("results", layer=run.focus, task=run.tasks, **where)
    ]
    columns = {
        "Vectors": lambda row: row["title"] + (f", seed {row['seed']}" if row["eraser"] == "random" else ""),
        "Task": lambda row: row["task"],
        "Directions": lambda row: row["directions_removed"],
        "Accuracy %": lambda row: interval(row, "accuracy"),
        "Change, points": lambda row: interval(row, "change"),
        "Macro-F1 %": lambda row: interval(row, "macro_f1"),
        "Cross-entropy": lambda row: interval(row, "cross_entropy", 2, 1),
    }
    return table("scores", f"Every probe at layer {run.focus}, with 95% intervals.", rows, columns)


def _verdicts(run: Run) -> Table:
    columns = {
        "Erasure": lambda row: row["erasure"],
        "Probed": lambda row: row["task"],
        "Layer": lambda row: row["layer"],
        "Original %": lambda row: number(row["original"]),
        "Random %": lambda row: number(row["random"]),
        "Erased %": lambda row: interval(row, "accuracy"),
        "Share lost %": lambda row: interval(row, "share_lost"),
        "Verdict": lambda row: row["verdict"],
    }
    rows = [row for erasure in run.erasures() for row in run.records("verdicts", **erasure)]
    return table("verdicts", "What each erasure costs the other tasks.", rows, columns)


def _baselines(run: Run) -> Table:
    titles = {"majority": "Majority class", "word": "Most frequent tag of the word", "tag": "Most frequent tag given "}
    columns = {
        "Task": lambda row: row["task"],
        "Baseline": lambda row: titles[row["baseline"]] + (row["given"] or ""),
        "Accuracy %": lambda row: interval(row, "accuracy"),
        "Macro-F1 %": lambda row: interval(row, "macro_f1"),
    }
    return table("baselines", "What can be had with no model.", run.records("baselines"), columns)


def _selectivity(run: Run) -> Table:
    columns = {
        "Layer": lambda row: row["layer"],
        "Task": lambda row: row["task"],
        "Accuracy %": lambda row: number(row["accuracy"]),
        "Control task %": lambda row: number(row["control_accuracy"]),
        "Selectivity, points": lambda row: interval(row, "selectivity"),
    }
    caption = "The same probe on a random tag for each word type. Low selectivity means that it can memorise words."
    return table("selectivity", caption, run.records("selectivity"), columns)


def _audits(run: Run) -> Table:
    columns = {
        "Erasure": describe,
        "Directions": lambda row: row["rank"],
        "Variance changed %": lambda row: number(row["variance_changed"]),
        "Majority %": lambda row: number(row["majority"]),
        "Linear %": lambda row: number(row["linear_accuracy"]),
        "Largest class AUC": lambda row: number(row["largest_class_auc"], 2, 1),
        "Refitted on held-out %": lambda row: number(row["refit_accuracy"]),
        "Nearest neighbours %": lambda row: number(row["nonlinear_accuracy"]),
    }
    caption = (
        f"What is left of the erased task on test, at layer {run.focus}. Conditional LEACE is meant to leave some."
    )
    return table("audits", caption, run.records("audits", layer=run.focus), columns)


def _tags(run: Run) -> Table:
    columns = {
        "Erasure": describe,
        "Probed": lambda row: row["task"],
        "Tag": lambda row: row["tag"],
        "Test count": lambda row: row["count"],
        "Recall before %": lambda row: number(row["recall_before"]),
        "Recall after %": lambda row: number(row["recall_after"]),
    }
    return table(
        "worst_tags", f"The tags that lose the most test items at layer {run.focus}.", worst_tags(run), columns
    )


def _amnesic(run: Run) -> Table:
    columns = {
        "Erasure": lambda row: row["erasure"],
        "Task": lambda row: row["task"],
        "Layer": lambda row: layer_name(row["layer"]),
        "Untouched %": lambda row: number(row["original_accuracy"]),
        "Erased %": lambda row: number(row["accuracy"]),
        "Added loss": lambda row: interval(row, "added_loss", 2, 1),
        "Random": lambda row: interval(row, "random_added_loss", 2, 1),
        "Restored": lambda row: interval(row, "restored_added_loss", 2, 1),
        "KL": lambda row: number(row["kl"], 2, 1),
    }
    caption = "Language-model accuracy, and added loss in nats a piece. Layer “all” is scrubbing."
    return table("amnesic", caption, run.records("amnesic"), columns)


def _amnesic_tags(run: Run) -> Table:
    rows = []
    for erasure in run.erasures("amnesic"):
        single = [row for row in run.records("amnesic", **erasure) if row["layer"] >= 0]
        for task in dict.fromkeys(row["task"] for row in single):
            worst = max((row for row in single if row["task"] == task), key=lambda row: row["added_loss"])
            tags = run.records("amnesic_tags", task=task, layer=worst["layer"], **erasure)
            rows += sorted(tags, key=lambda row: -row["count"] * row["added_loss"])[:MOST_TAGS]
    columns = {
        "Erasure": describe,
        "Task": lambda row: row["task"],
        "Layer": lambda row: row["layer"],
        "Tag": lambda row: row["tag"],
        "Pieces": lambda row: row["count"],
        "Before %": lambda row: number(row["accuracy_before"]),
        "After %": lambda row: number(row["accuracy_after"]),
        "Added loss": lambda row: number(row["added_loss"], 2, 1),
    }
    return table("amnesic_worst_tags", "The tags that add the most loss, at the layer that hurts most.", rows, columns)


def tables(run: Run) -> list[Table]:
    makers = (_scores, _verdicts, _baselines, _selectivity, _audits, _tags, _amnesic, _amnesic_tags)
    return [made for make in makers if (made := make(run)).rows]
