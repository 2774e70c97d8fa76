"""The picture's rows, and its figure."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.corpus.wording import clip, count
from unprobe.report.drawing import blank, in_legend, series_style
from unprobe.report.rows import Row

MOST_COLOURS = 6
FAR = 10
"""A point this many times as far from the middle as the median one would squeeze the rest into a dot."""


@dataclass(frozen=True)
class PointRow(Row):
    """`row` counts the task's test rows from 0. It has a `label` or a `number`. `classes` is how many the probe has."""

    table = "picture"
    task: str
    layer: int
    row: int
    label: str | None
    number: float | None
    classes: int
    principal_x: float
    principal_y: float
    probe_x: float
    probe_y: float


def draw(rows: list[PointRow]) -> Figure:
    tasks = list(dict.fromkeys(row.task for row in rows))
    figure = blank(9, 3.6 * len(tasks))
    for task, (left, right) in zip(tasks, figure.subplots(len(tasks), 2, squeeze=False), strict=True):
        own = [row for row in rows if row.task == task]
        title = f"{task} at layer {own[0].layer}"
        _scatter(left, np.array([(row.principal_x, row.principal_y) for row in own]), own, title)
        left.set(xlabel="First principal component", ylabel="Second principal component")
        _scatter(right, np.array([(row.probe_x, row.probe_y) for row in own]), own, "As the probe sees them")
        if own[0].classes > 2:
            right.set(xlabel="First component of its scores", ylabel="Second component of its scores")
        else:
            right.set(xlabel="Log odds" if own[0].classes else "Prediction", ylabel="First component of the rest")
        if own[0].classes:
            right.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.6)
        else:
            figure.colorbar(right.collections[0], ax=right, label=task)
    return figure


def _scatter(axes: Axes, places: np.ndarray, rows: list[PointRow], title: str) -> None:
    x, y = places.T
    if rows[0].classes:
        labels = np.array([row.label for row in rows], object)
        commonest = sorted(str(label) for label, _ in Counter(labels).most_common(MOST_COLOURS))
        if (rest := ~np.isin(labels, commonest)).any():
            axes.scatter(x[rest], y[rest], s=6, color="#BBBBBB", linewidths=0, label="Other labels")
        for position, label in enumerate(commonest):
            style, own, name = series_style(position), labels == label, in_legend(clip(label))
            axes.scatter(
                x[own], y[own], 14, style["color"], marker=style["marker"], alpha=0.7, linewidths=0, label=name
            )
    else:
        axes.scatter(x, y, s=12, c=np.array([row.number for row in rows]), cmap="cividis", linewidths=0)
    distances = np.abs(places - np.median(places, axis=0))
    typical = np.median(distances, axis=0)
    # On one side of a two-class probe, half the points can be in one place.
    far = ((distances > FAR * np.maximum(typical, np.quantile(distances, 0.75, axis=0))) & (typical > 0)).any(axis=1)
    if far.any():
        (left, bottom), (right, top) = places[~far].min(axis=0), places[~far].max(axis=0)
        across, up = 0.05 * (right - left), 0.05 * (top - bottom)
        axes.set(xlim=(left - across, right + across), ylim=(bottom - up, top + up))
    axes.set_title(title + f" ({count(int(far.sum()), 'point')} far outside)" * bool(far.any()))
