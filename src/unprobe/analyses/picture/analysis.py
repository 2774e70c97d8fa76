"""For each task, the test rows at its best layer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from unprobe.analyses.base import Outcome
from unprobe.analyses.picture.drawing import PointRow, draw
from unprobe.analyses.picture.jobs import MOST_POINTS, PlacePoints, Points
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.jobs.job import Job
from unprobe.measure.cells import Cell
from unprobe.measure.on_arrays import layer_inputs
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.report.content import Chart, ReportPart, Section
from unprobe.report.rows import Row

BYTES_PER_POINT = 400
"""In its job's file, results.json and its table."""
CAPTION = (
    f"Up to {MOST_POINTS:,} test rows at the best layer, by their labels. Left, along the two directions in which the "
    "vectors vary most. Right, as the linear probe sees them. All the axes come from train."
)


class Picture(AfterProbing[ProbingSpec]):
    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing and not spec.erasing

    def _best(self, results: Results) -> dict[Cell, Job[Points]]:
        def job(cell: Cell) -> Job[Points]:
            work = PlacePoints(layer_inputs(results.workspace, cell.layer), cell.probe.task, results[cell].probe or "")
            return Job(f"best layer: picture of {cell.probe.task}", lambda _: work)

        return {cell: job(cell) for task in self.tasks if (cell := results.best(at_each_layer(self.spec, task)))}

    def cells(self, results: Results) -> Iterator[Job[Any]]:
        yield from self._best(results).values()

    def tables(self, results: Results) -> Iterator[Row]:
        for cell, job in self._best(results).items():
            if (points := results.done.get(job)) is None:
                continue
            test, classes = results[cell].target, len(results.task(cell).trained_classes)
            for row, principal, probed in zip(points.rows, points.principal, points.probed, strict=True):
                label, number = (None, test.codes[row]) if test.is_numeric else (test.classes[test.codes[row]], None)
                places = (float(f"{place:.6g}") for place in (*principal, *probed))
                yield PointRow(cell.probe.task, cell.layer, row, label, number, classes, *places)

    def disk_needed(self, labels: Rows) -> int:
        return BYTES_PER_POINT * min(MOST_POINTS, int(labels.sizes[-1])) * len(self.tasks)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        charts = [Chart("picture", CAPTION, partial(draw, rows))] if (rows := outcome.tables.rows(PointRow)) else []
        return ReportPart([], [Section("The test rows at the best layer", charts)])

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        return ["the picture of the test rows"] if new.probing and new.erasing else []
