"""The rows that every analysis may write."""

from dataclasses import dataclass

from unprobe.analyses.conditions import Condition
from unprobe.metrics.estimate import Interval
from unprobe.models.spec import ModelSpec
from unprobe.report.rows import Columns, Row
from unprobe.saved import Origin

NOT_CONVERGED = "reached its limit before it converged."
NO_CHANGE = Interval(0.0, 0.0, 0.0)
"""That of the untouched vectors from themselves, which is no estimate."""

LEADING_COLUMNS = (
    *("layer", "eraser", "erased", "given", "matched", "keep", "task", "seed"),
    *("directions_removed", "nominal_directions", "accuracy", "accuracy_low", "accuracy_high", "majority"),
)
"""results.csv has always begun with these."""


@dataclass(frozen=True)
class Cell:
    """Where one measurement stands. `probe` is None where the model's own predictions are scored.

    `positions` names the tokens that were edited inside the model.
    """

    model: str
    layer: int
    condition: Condition
    task: str
    probe: str | None
    seed: int = 0
    eval_set: str = "test"
    positions: str | None = None


@dataclass(frozen=True)
class ResultRow(Row):
    """A row of results.csv. `change` is in accuracy or R², from the untouched vectors. `rows` are those scored."""

    table = "results"
    cell: Cell
    directions_removed: int | None
    majority: float | None
    metrics: dict[str, Interval]
    change: Interval | None
    rows: int | None
    nominal_directions: int | None = None
    C: float | None = None
    dev_accuracy: float | None = None
    converged: bool | None = None

    @property
    def accuracy(self) -> Interval:
        return self.metrics["accuracy"]

    def order(self) -> tuple[int, ...]:
        """Probes layer by layer, and then the rest."""
        return (0, self.cell.layer) if self.cell.probe else (1,)


def with_later_columns(stored: Columns, model: str) -> Columns:
    """Release 1 had one model, one test set and one kind of probe, and so no columns for them."""
    later: Columns = {
        "model": model,
        "eval_set": "test",
        "probe": "linear" if "converged" in stored else None,
        "rows": None,
    }
    return stored | {name: value for name, value in later.items() if name not in stored}


@dataclass(frozen=True)
class WarningRow(Row):
    table = "warnings"
    layer: int | None
    kind: str
    subject: str
    text: str


@dataclass(frozen=True)
class FittedRow(Row):
    """A saved probe or eraser. `name` is its kind or method, `task` what it reads or erases, and `file` its path.

    `fitted_on` is "vectors" for those of the cache, and inside the model the kind of token, such as "pieces".
    `is_best` says whether a probe's layer is the one that dev chose.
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


def origin_of(model: ModelSpec, revision: str, level: str, layer: int, task: str, of_chats: bool = False) -> Origin:
    settings = (model.pooling, model.bos, model.verbatim, model.dtype)
    return Origin(
        model.name, revision, layer, *settings, level, task, chat=model.chat or of_chats, hashes_all_files=True
    )
