"""The figures on separability. Each function gives one chart, or none if there is nothing to draw."""

from itertools import groupby, permutations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.probing.report import draw_baselines
from unprobe.analyses.separability.rows import AuditRow, RoundRow
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.erasers.methods import METHODS, family_of
from unprobe.measure.conditions import UNTOUCHED, Condition, Erasure
from unprobe.measure.names import MLP
from unprobe.measure.tables import ResultRow
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart
from unprobe.report.drawing import (
    CONTROL,
    MAIN,
    ORIGINAL,
    Style,
    blank,
    by_layer,
    heat_map,
    in_legend,
    panels,
    series_style,
    shared_legend,
)

LONGEST_TAG = 32


def _style(eraser: str) -> Style:
    """By its place in the table, so that an eraser looks the same in every study."""
    return series_style(list(METHODS).index(family_of(eraser)))


def _accuracies(rows: list[ResultRow]) -> dict[int, Interval]:
    return {row.layer: row.accuracy for row in rows}


def accuracy_by_layer(shown: SeparabilityView) -> list[Chart]:
    def draw() -> Figure:
        pairs = list(permutations(shown.tasks, 2)) or [(shown.tasks[0], shown.tasks[0])]
        figure, grid = panels(len(pairs))
        for axes, (erased, task) in zip(grid, pairs, strict=True):
            original = shown.results(UNTOUCHED, task=task)
            by_layer(axes, _accuracies(original), "Original", ORIGINAL)
            for erasure in shown.erasures:
                if erasure.erased != erased or erasure.given not in (None, task):
                    continue
                title = erasure.label
                by_layer(
                    axes,
                    _accuracies(shown.results(Condition(erasure), task=task)),
                    title,
                    _style(erasure.eraser),
                    unfinished=shown.unfinished(erasure),
                )
                if erasure.eraser == shown.main:
                    random = {row.layer: row.random for row in shown.verdicts(erasure, task=task)}
                    by_layer(axes, random, f"Random, rank of {title}", CONTROL)
            draw_baselines(axes, shown.tables, task)
            if original and original[0].majority is not None:
                axes.axhline(100 * original[0].majority, color=CONTROL["color"], linestyle=":", label="Majority")
            title = f"{task}, before and after its erasure" if task == erased else f"{task} after erasing {erased}"
            axes.set(title=title, ylabel="Test accuracy (%)")
        return shared_legend(figure)

    return [
        Chart(
            "accuracy_by_layer",
            "Accuracy by layer, with 95% intervals. Nothing is erased from the baselines.",
            draw,
            ["results", "references"],
        )
    ]


def erased_by_probed(shown: SeparabilityView) -> list[Chart]:
    def mean_accuracy(rows: list[ResultRow], task: str) -> float:
        accuracies = [100 * row.accuracy.value for row in rows if row.task == task]
        return float(np.mean(accuracies)) if accuracies else np.nan

    def draw() -> Figure:
        titles, values = [], []
        for title, rows in shown.conditions():
            rank = rows[0].directions_removed
            titles.append(title if rank is None else f"{title} ({rank})")
            values.append([mean_accuracy(rows, task) for task in shown.tasks])
        figure = blank(5 + 0.8 * len(shown.tasks), 0.9 + 0.24 * len(titles))
        axes = figure.add_subplot()
        heat_map(axes, np.array(values), titles, shown.tasks, digits=1)
        axes.xaxis.tick_top()
        axes.set_title(f"Probed task, % at layer {shown.focus}")
        for label in axes.get_yticklabels():
            label.set_fontweight("normal" if label.get_text().startswith("...") else "bold")
        return figure

    caption = (
        f"Test accuracy (%) at layer {shown.focus}, by what was erased and what is probed. Directions in brackets."
    )
    return [Chart("erased_by_probed", caption, draw, ["results"])]


def directions_removed(shown: SeparabilityView) -> list[Chart]:
    iterative = [erasure for erasure in shown.erasures if shown.tables.rows(RoundRow, erasure, layer=shown.focus)]

    def draw() -> Figure:
        figure, grid = panels(len(iterative))
        for axes, erasure in zip(grid, iterative, strict=True):
            _draw_path(axes, shown, erasure)
            axes.set(title=f"Erasing and probing {erasure.erased}", xlim=(0, 1.02 * shown.width))
            axes.set(xlabel="Directions removed", ylabel="Dev accuracy (%)")
        return shared_legend(figure)

    return (
        [Chart("inlp_path", f"Accuracy against directions removed, of {shown.width}.", draw, ["inlp_path", "results"])]
        if iterative
        else []
    )


def _draw_path(axes: Axes, shown: SeparabilityView, erasure: Erasure) -> None:
    title, style, task = erasure.method.title, _style(erasure.eraser), erasure.erased
    for layer, steps in groupby(shown.tables.rows(RoundRow, erasure), lambda step: step.layer):
        ranks, accuracies = zip(*((step.rank, 100 * step.dev_accuracy) for step in steps), strict=True)
        if layer == shown.focus:
            axes.plot(ranks, accuracies, label=f"{title}, layer {layer}", **style)
        else:
            axes.plot(ranks, accuracies, label=f"{title}, other layers", color=style["color"], alpha=0.15)
    marked = [(shown.exact, METHODS[shown.exact].title, _style(shown.exact))] if shown.exact else []
    for eraser, label, look in [*marked, ("random", "Random directions", CONTROL)]:
        if rows := shown.tables.rows(ResultRow, layer=shown.focus, eraser=eraser, erased=task, task=task, keep="rest"):
            points = np.array([(row.directions_removed, row.dev_accuracy) for row in rows], dtype=float)
            axes.plot(
                points[:, 0], 100 * points[:, 1], label=label, color=look["color"], marker=look["marker"], ls="", ms=8
            )


def what_an_mlp_decodes(shown: SeparabilityView) -> list[Chart]:
    audits = [row for row in shown.tables.rows(AuditRow, layer=shown.focus) if row.mlp_accuracy is not None]
    tasks = list(dict.fromkeys(row.erasure.erased for row in audits))

    def draw() -> Figure:
        figure, grid = panels(len(tasks))
        for axes, task in zip(grid, tasks, strict=True):
            own = [row for row in audits if row.erasure.erased == task]
            for before in shown.tables.rows(ResultRow, **UNTOUCHED.columns, layer=shown.focus, task=task, probe=MLP):
                axes.plot(0, 100 * before.accuracy.value, label="Original", **ORIGINAL | {"linestyle": ""})
            for position, row in enumerate(own):
                place, style = (100 * row.variance_changed, 100 * (row.mlp_accuracy or 0)), series_style(position)
                axes.plot(*place, label=in_legend(row.erasure.title), ms=7, **style | {"linestyle": ""})
            axes.axhline(100 * own[0].majority, color=CONTROL["color"], linestyle=":", label="Majority")
            axes.set(title=f"What is left of {task}", xlabel="Variance changed (%)", ylabel="The MLP's accuracy (%)")
        return shared_legend(figure)

    caption = f"What an MLP still decodes at layer {shown.focus}, against how much each eraser changes the vectors."
    return [Chart("audit", caption, draw, ["audits"])] if audits else []


def worst_tags(shown: SeparabilityView) -> list[Chart]:
    groups = [rows[::-1] for rows in shown.worst_tags()]

    def draw() -> Figure:
        figure, grid = panels(len(groups))
        for axes, rows in zip(grid, groups, strict=True):
            places = range(len(rows))
            before, after = 100 * np.array([(row.recall_before, row.recall_after) for row in rows]).T
            axes.hlines(places, after, before, color="#bbbbbb")
            axes.plot(before, places, label="Before", color=ORIGINAL["color"], marker=ORIGINAL["marker"], ls="")
            axes.plot(after, places, label="After", color=MAIN["color"], marker=MAIN["marker"], ls="")
            names = [row.tag if len(row.tag) <= LONGEST_TAG else row.tag[: LONGEST_TAG - 1] + "…" for row in rows]
            axes.set_yticks(places, [f"{name} ({row.count})" for name, row in zip(names, rows, strict=True)])
            axes.set(title=f"Tags of {rows[0].task} after {rows[0].erasure.title}", xlabel="Recall (%)", xlim=(-3, 103))
        return shared_legend(figure)

    caption = f"The tags that suffer most at layer {shown.focus}. Test counts in brackets."
    return [Chart("worst_tags", caption, draw, ["tags"])] if groups else []
