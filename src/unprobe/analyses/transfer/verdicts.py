"""The rule that says whether a probe holds on another set, and the row that records it."""

from dataclasses import dataclass

from unprobe.analyses.probing.verdicts import AUC, INVERTED, READS, UNCLEAR, Judgement, judged
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies
from unprobe.metrics.auc import auc
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.metrics.rank_correlation import rank_correlation
from unprobe.report.rows import Row

RANKS = "rank_correlation"
RULE = (
    "On another set, a probe is judged as on test. As its threshold or scale may not carry over, it also reads a task "
    "there when its AUC or rank correlation is clearly above chance. The layer is the one that dev chose."
)


@dataclass(frozen=True)
class TransferRow(Row):
    """One probe on one other set. `on_test` is its accuracy or R² on the corpus's own test rows.

    Attributes:
        source: The model, or the untrained one, which has a row only for its own best layer.
        majority: The accuracy here of always giving train's commonest class.
        model_lead: For the untrained model, the model's AUC at its own best layer less this one's. With more than two
            classes that is of the accuracy, and for numbers of the rank correlation.
        without_copies: Its score is the accuracy or R².
    """

    table = "transfer"
    eval_set: str
    source: str
    layer: int
    task: str
    probe: str
    verdict: str
    measure: str
    is_best: bool
    rows: int
    majority: float | None
    on_test: Interval | None
    metrics: dict[str, Interval]
    model_lead: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES


def judged_elsewhere(task: Task, predictions: Predictions) -> Judgement:
    """`task.test` is the other set."""
    if (judgement := judged(task, predictions)).verdict != UNCLEAR:
        return judgement
    if not task.test.is_numeric:
        area = auc(task.test, predictions)
        return Judgement(READS, AUC) if area and area.exceeds(0.5) else judgement
    ranks = rank_correlation(task.test, predictions)
    if ranks.is_defined and ranks.interval.high < 0:
        return Judgement(INVERTED, RANKS)
    return Judgement(READS, RANKS) if ranks.exceeds() else judgement


def ranking(test: Target, predictions: Predictions) -> Estimate:
    """The figure in which two probes are compared on another set, where neither's threshold may carry over."""
    if test.is_numeric:
        return rank_correlation(test, predictions)
    return auc(test, predictions) or accuracy(test, predictions)
