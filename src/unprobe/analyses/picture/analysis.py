"""For each task, the test rows at its best layer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from unprobe.analyses.base import Outcome, Workspace
from unprobe.analyses.labels import Labels
from unprobe.analyses.picture.drawing import PointRow, draw
from unprobe.analyses.picture.jobs import MOST_POINTS, PlacePoints, Points
from unprobe.analyses.probing.following import AfterProbing
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.sweep import Sweep
from unprobe.jobs.job import Done, Job
from unprobe.report.content import Account, Chart, Section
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

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        yield from map(partial(_job, self.sweep(workspace)), self.tasks)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        sweep = self.sweep(workspace)
        for task in self.tasks:
            if (points := done.get(_job(sweep, task))) is None or (best := sweep.best(done, task)) is None:
                continue
            test = sweep.tasks[task].test
            for row, principal, probed in zip(points.rows, points.principal, points.probed, strict=True):
                label, number = (None, test.codes[row]) if test.is_numeric else (test.classes[test.codes[row]], None)
                places = (float(f"{place:.6g}") for place in (*principal, *probed))
                yield PointRow(task, best.layer, row, label, number, len(sweep.tasks[task].trained_classes), *places)

    def disk_needed(self, labels: Labels) -> int:
        return BYTES_PER_POINT * min(MOST_POINTS, int(labels.sizes[-1])) * len(self.tasks)

    @staticmethod
    def account(outcome: Outcome[ProbingSpec]) -> Account:
        charts = [Chart("picture", CAPTION, partial(draw, rows))] if (rows := outcome.tables.rows(PointRow)) else []
        return Account([], [Section("The test rows at the best layer", charts)])

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        return ["the picture of the test rows"] * (new.probing and new.erasing)


def _job(sweep: Sweep, task: str) -> Job[Points]:
    def work(done: Done) -> PlacePoints:
        best = sweep.best(done, task)
        assert best is not None
        return PlacePoints(best.inputs, task, done[best.original(task)].probe or "")

    return Job(f"best layer: picture of {task}", work, needs=sweep.originals(task))
