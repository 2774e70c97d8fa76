"""The table that probing has to itself."""

from dataclasses import dataclass

from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Row


@dataclass(frozen=True)
class SelectivityRow(Row):
    """`selectivity` is the task's accuracy less that on its control task."""

    table = "selectivity"
    layer: int
    task: str
    accuracy: float
    control_accuracy: float
    selectivity: Interval
