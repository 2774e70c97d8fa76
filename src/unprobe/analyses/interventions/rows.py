"""The tables that amnesic probing has to itself. Losses are in nats a piece."""

from dataclasses import dataclass
from typing import Annotated

from unprobe.analyses.conditions import Erasure
from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Column, Row

TASK_PREFIX = "lm-"


@dataclass(frozen=True)
class AmnesicRow(Row):
    """What one erasure at one layer does to the model, beside its controls.

    The interval of `loss_beyond_placebos` holds over all layers at once. Release 1's rows end with `loss_undone`.
    """

    table = "amnesic"
    layer: int
    erasure: Erasure
    task: str
    title: Annotated[str, Column("erasure")]
    directions_removed: int
    sentences: int
    original_accuracy: float
    original_loss: float
    accuracy: float
    random_accuracy: float
    restored_accuracy: float
    kl: float
    added_loss: Interval
    random_added_loss: Interval
    restored_added_loss: Interval
    loss_beyond_random: Interval
    loss_undone: Interval
    verdict: str | None
    placebos: int | None
    placebo_added_loss: float | None
    least_placebo_loss: float | None
    most_placebo_loss: float | None
    loss_beyond_placebos: Interval | None
    state_change: float | None
    placebo_state_change: float | None
    random_state_change: float | None


@dataclass(frozen=True)
class AmnesicTagRow(Row):
    table = "amnesic_tags"
    layer: int
    erasure: Erasure
    task: str
    tag: str
    count: int
    accuracy_before: float
    accuracy_after: float
    added_loss: float


@dataclass(frozen=True)
class RecoveryRow(Row):
    """`layer` is where the concept was erased, or None for the untouched model."""

    table = "recovery"
    erasure: Erasure
    layer: int | None
    probed_layer: int
    task: str
    converged: bool
    majority: float
    accuracy: Interval
