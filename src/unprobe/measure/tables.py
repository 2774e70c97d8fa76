"""The rows that every analysis may write."""

from dataclasses import dataclass

from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Row, Tables

NOT_CONVERGED = "reached its limit before it converged."
NO_CHANGE = Interval(0.0, 0.0, 0.0)
"""That of the untouched vectors from themselves, which is no estimate."""

LEADING_COLUMNS = (
    *("layer", "eraser", "erased", "given", "matched", "keep", "task", "seed"),
    *("directions_removed", "nominal_directions", "accuracy", "accuracy_low", "accuracy_high", "majority"),
)
"""results.csv has always begun with these."""


@dataclass(frozen=True)
class ResultRow(Row):
    """A row of results.csv. `change` is in accuracy or R², from the untouched vectors. `rows` are those scored.

    `probe` is None where the model's own predictions are scored, and `positions` names the tokens edited inside it.
    `top_k` is the units of a sparse probe.
    """

    table = "results"
    model: str
    layer: int
    eraser: str
    erased: str | None
    given: str | None
    matched: str | None
    keep: str
    task: str
    probe: str | None
    seed: int
    eval_set: str
    positions: str | None
    directions_removed: int | None
    majority: float | None
    metrics: dict[str, Interval]
    change: Interval | None
    rows: int | None
    nominal_directions: int | None = None
    C: float | None = None
    dev_accuracy: float | None = None
    converged: bool | None = None
    site: str | None = None
    top_k: int | None = None

    @property
    def accuracy(self) -> Interval:
        return self.metrics["accuracy"]

    def order(self) -> tuple[int, ...]:
        """Probes layer by layer, and then the rest."""
        return (0, self.layer) if self.probe else (1,)


def rows_scored(tables: Tables, task: str) -> int | None:
    """By a probe of that task, on test."""
    return next((row.rows for row in tables.rows(ResultRow, task=task, eraser="none", eval_set="test")), None)


@dataclass(frozen=True)
class WarningRow(Row):
    """A warning about a job. Warnings about the corpus are in `run.json`."""

    table = "warnings"
    layer: int | None
    kind: str
    subject: str
    text: str


@dataclass(frozen=True)
class FittedRow(Row):
    """A saved probe or eraser. For a monitor, it is the probe that has the threshold.

    Attributes:
        name, task: Its kind or method, and what it predicts or erases.
        fitted_on: `vectors` for cached activations or, inside the model, the kind of token, such as `pieces`.
        is_best: Whether a probe's layer is the one that dev chose.
    """

    table = "fitted"
    what: str
    name: str
    task: str
    given: str | None
    layer: int
    fitted_on: str
    file: str
    is_best: bool | None = None


@dataclass(frozen=True)
class PredictionsRow(Row):
    """A Parquet file of one probe's predictions, on the original vectors or after an eraser.

    Attributes:
        is_searched: Whether each fold's are from its own best layer.
    """

    table = "predictions"
    task: str
    probe: str
    layer: int
    eval_set: str
    eraser: str
    erased: str | None
    given: str | None
    fitted_on: str
    file: str
    is_searched: bool = False
