"""The tables that probing has to itself."""

from dataclasses import dataclass

from unprobe.measure.verdicts import NO_COPIES, WithoutCopies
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


@dataclass(frozen=True)
class ReadabilityRow(Row):
    """Whether one probe reads the model's vectors.

    Attributes:
        measure: What the verdict rests on.
        over_linear: For another kind of probe, its `measure` less the linear probe's at this layer.
        without_copies: Its score is the accuracy.
    """

    table = "readability"
    layer: int
    task: str
    probe: str
    verdict: str
    measure: str
    is_best: bool
    accuracy: Interval
    majority: float
    chance: float | None = None
    auc: Interval | None = None
    loss_saved: Interval | None = None
    over_linear: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class ReferenceRow(Row):
    """How well a probe reads a reference.

    Attributes:
        is_best: Whether this is the reference's own best layer on dev.
        model_lead: The model's `measure` at this layer, less this.
        best_lead: The model's at its best layer, less this.
    """

    table = "references"
    source: str
    layer: int
    task: str
    is_best: bool
    converged: bool
    accuracy: Interval
    auc: Interval | None
    measure: str
    model_lead: Interval | None
    best_lead: Interval | None
    probe: str
