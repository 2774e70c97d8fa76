"""For each task, the test rows at its best layer, in two planes whose axes come from train alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.extmath import randomized_svd

from unprobe.analyses.base import Outcome
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.arrays import Array
from unprobe.corpus.wording import clip, count
from unprobe.jobs.files import FittedFile
from unprobe.jobs.job import Job
from unprobe.linalg.rows import read
from unprobe.loading import load
from unprobe.measure.cells import Cell, ProbeReadout
from unprobe.measure.layers import LayerInputs
from unprobe.measure.on_arrays import layer_inputs
from unprobe.measure.probe_jobs import trained
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.probes.linear import LinearProbe
from unprobe.probes.ridge import RidgeProbe
from unprobe.probes.statistics import SAMPLE_ROWS, sample_of
from unprobe.report.content import Chart, ReportPart, Section
from unprobe.report.drawing import in_legend, pairs_of_panels, series_style
from unprobe.report.rows import Row

MOST_POINTS = 1000
"""More would hide each other."""


@dataclass(frozen=True)
class Points:
    """`rows` are positions in test. The other two have shape (rows, 2)."""

    rows: Array
    principal: Array
    probed: Array


@dataclass(frozen=True)
class PlacePoints:
    """Of the first fold. Under cross-validation the saved probe has seen its rows, so the fold's is fitted, at `C`."""

    inputs: LayerInputs
    readout: ProbeReadout
    probe: FittedFile | None
    C: float | None

    def run(self, folder: Path) -> Points:
        layer, labels = (folded := self.inputs.open(self.readout.task)).fold(0)
        probe = load(folder / self.probe) if self.probe else trained(folded, self.readout, 0, self.C).probe
        test = layer.vectors[labels.rows("test")]
        assert isinstance(probe, LinearProbe | RidgeProbe)
        statistics, rows = layer.original.train, sample_of(torch.arange(len(test)), MOST_POINTS).numpy()
        # A few massive rows would take both axes.
        train = read(statistics.X, sample_of(statistics.ordinary_rows(), SAMPLE_ROWS).numpy(), torch.float64).numpy()
        shown, slopes = read(test, rows, torch.float64).numpy(), np.atleast_2d(probe.coef_)
        if len(slopes) > 1:
            probed = _principal(train @ slopes.T, shown @ slopes.T)
        else:
            inverse = np.linalg.pinv(slopes)
            across = _principal(*(each - each @ inverse @ slopes for each in (train, shown)))
            probed = np.c_[shown @ slopes[0] + probe.intercept_, across[:, 0]]
        return Points(rows, _principal(train, shown), probed)


def _principal(train: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """`shown` along the two directions in which `train` varies most."""
    centre = train.mean(axis=0)
    axes = randomized_svd(train - centre, 2, n_iter=10, random_state=0)[2]
    return np.pad((shown - centre) @ axes.T, ((0, 0), (0, 2 - len(axes))))


MOST_COLOURS = 6
FAR = 10
"""A point this many times as far from the middle as the median one would squeeze the rest into a dot."""


@dataclass(frozen=True)
class PointRow(Row):
    """One point of the scatter plot. It has a `label` or a `number`.

    Attributes:
        row: Its index among the task's test rows, from 0.
        classes: How many classes the probe has.
    """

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
    figure, grid = pairs_of_panels(len(tasks), 3.4)
    for task, (left, right) in zip(tasks, grid, strict=True):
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
    axes.set_title(title + (f" ({count(int(far.sum()), 'point')} far outside)" if far.any() else ""))


BYTES_PER_POINT = 400
"""In its job's file, results.json and its table."""
CAPTION = (
    f"Up to {MOST_POINTS:,} test rows at the best layer, by their labels. First, along the two directions in which the "
    "vectors vary most. Then, as the linear probe sees them. All the axes come from train."
)


class Picture(AfterProbing[ProbingSpec]):
    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing and not spec.erasing

    def _best(self, results: Results) -> dict[Cell, Job[Points]]:
        def job(cell: Cell) -> Job[Points]:
            found, inputs = results[cell], layer_inputs(results.workspace, cell.layer)
            work = PlacePoints(
                inputs, cell.probe, None if found.target.is_out_of_fold else found.probe, found.by_fold[0].C
            )
            return Job(f"best layer: picture of {cell.probe.task}", lambda _: work)

        return {cell: job(cell) for task in self.single_tasks if (cell := results.best(at_each_layer(self.spec, task)))}

    def cells(self, results: Results) -> Iterator[Job[Any]]:
        yield from self._best(results).values()

    def tables(self, results: Results) -> Iterator[Row]:
        for cell, job in self._best(results).items():
            if (points := results.done.get(job)) is None:
                continue
            task = results.folded(cell).by_fold[0]
            test, classes = task.test, len(task.trained_classes)
            for row, principal, probed in zip(points.rows, points.principal, points.probed, strict=True):
                label, number = (None, test.y[row]) if test.is_numeric else (test.classes[test.y[row]], None)
                places = (float(f"{place:.6g}") for place in (*principal, *probed))
                yield PointRow(cell.probe.task, cell.layer, row, label, number, classes, *places)

    def disk_needed(self, labels: Rows) -> int:
        return BYTES_PER_POINT * min(MOST_POINTS, labels.scored) * len(self.tasks)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        caption = CAPTION + (" These are the first fold's." if outcome.spec.cross_validates else "")
        charts = (
            [Chart("picture", caption, partial(draw, rows), ["picture"])]
            if (rows := outcome.tables.rows(PointRow))
            else []
        )
        return ReportPart([], [Section("The test rows at the best layer", charts)])

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        return ["the picture of the test rows"] if new.probing and new.erasing else []
