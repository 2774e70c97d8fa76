"""The rule that says whether a task is decodable, and how the report words each measure that it rests on."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from unprobe.measure.cells import Cell
from unprobe.measure.names import LINEAR, RIDGE
from unprobe.measure.results import Results
from unprobe.measure.verdicts import NO_LIMIT, Decision, Limit, decide, margin_of
from unprobe.metrics.auc import auc
from unprobe.metrics.catalogue import METRICS, NUMERIC_METRICS
from unprobe.metrics.chance import chance_accuracy, loss_saved
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.metrics.r2 import r2, score
from unprobe.probes.kinds import PROBES
from unprobe.report.context import as_published
from unprobe.report.phrases import article, interval, number

READS, INVERTED, UNCLEAR = "reads", "inverted", "unclear"
ACCURACY, AUC, LOSS, R2 = "accuracy", "auc", "loss", "r2"
UNBALANCED = 1.2
"""Rows are unbalanced when the commonest has this many times an equal share: 60% of two classes."""
FAR_ABOVE = 3
"""Standard errors. Accuracy misses much on a small test set, and a second look this strict adds few false alarms."""
WELL_BELOW = 0.8
"""An inverted probe scores under this share of chance."""

RULE = (
    "A task is decodable (the verdict “reads”) when the probe's accuracy is above both the majority class and chance, "
    "with the whole paired 95% interval; when its AUC is three standard errors above chance; or, on unbalanced labels, "
    "when its AUC or its loss is clearly better than chance. A probe is inverted when its accuracy or AUC is well "
    "below chance, by three standard errors. "
    "The best layer is chosen without the rows that are scored, and baselines are shown at their own best."
)


@dataclass(frozen=True)
class Judgement:
    """`measure` is the one that the verdict rests on."""

    verdict: str
    measure: str = ACCURACY


def measure_of(name: str, task: Task, predictions: Predictions) -> Estimate | None:
    """Higher is better in each."""
    if name == LOSS:
        return loss_saved(task, predictions)
    return (METRICS | NUMERIC_METRICS)[name](task.test, predictions)


def judged(task: Task, predictions: Predictions, least: float = 0) -> Judgement:
    """To read a task, a figure must also be at `least` that many standard errors above its null."""
    if task.test.is_numeric:
        return Judgement(READS if is_above(r2(task.test, predictions), 0, least) else UNCLEAR, R2)
    right, chance = accuracy(task.test, predictions), chance_accuracy(task.test, predictions)
    if all(is_above(right - guess, 0, least) for guess in (chance, accuracy(task.test, task.majority()))):
        return Judgement(READS)
    if is_above(chance - right, 0, FAR_ABOVE) and right.value < WELL_BELOW * chance.value:
        return Judgement(INVERTED)
    area = auc(task.test, predictions)
    # A shift between train and test can put every row on one side, and leave only the ranking to show a reversal.
    if area and is_above(-area, -0.5, FAR_ABOVE) and area.value < WELL_BELOW * 0.5:
        return Judgement(INVERTED, AUC)
    if not _is_unbalanced(task):
        return Judgement(READS, AUC) if area and is_above(area, 0.5, FAR_ABOVE) else Judgement(UNCLEAR)
    if area is None or not area.is_defined:
        return Judgement(READS if is_above(loss_saved(task, predictions), 0, least) else UNCLEAR, LOSS)
    return Judgement(READS if is_above(area, 0.5, least) else UNCLEAR, AUC)


def is_above(figure: Estimate, null: float, standard_errors: float) -> bool:
    """With its whole interval, and by that many."""
    return figure.exceeds(null) and figure.value - null > standard_errors * figure.standard_error


def limit_of(results: Results, cell: Cell, verdict: str, measure: str) -> Limit:
    """If the verdict is unclear, how far above guessing the probe could still be in that measure."""
    task, predictions = results.task(cell), results[cell].predictions
    if verdict != UNCLEAR or (own := measure_of(measure, task, predictions)) is None or not own.is_defined:
        return NO_LIMIT
    margin: Interval | None = own.interval
    if measure == ACCURACY:
        guesses = accuracy(task.test, task.majority()), chance_accuracy(task.test, predictions)
        margin = margin_of(own, max(guesses, key=lambda guess: guess.value))
    elif measure == AUC:
        margin = Interval(*(value - 0.5 for value in astuple(own.interval)))
    return Limit.of(margin, task.test.row_count)


def decided(results: Results, cell: Cell, rule: Callable[[Task, Predictions], Judgement] = judged) -> Decision:
    """Its figure is the accuracy or R²."""
    task, predictions = results.task(cell), results[cell].predictions

    def on(test: Target) -> tuple[str, Estimate]:
        return rule(replace(task, test=test), predictions).verdict, score(test, predictions)

    return decide(task.test, on, claims=(READS, INVERTED), otherwise=UNCLEAR, reason=results.reason(cell))


def measure_in(results: Results, cell: Cell, name: str) -> Estimate | None:
    """None too if the cell's job failed."""
    return measure_of(name, results.task(cell), results[cell].predictions) if cell in results else None


def _is_unbalanced(task: Task) -> bool:
    counts = np.bincount(task.train.y)
    return bool(counts.max() >= UNBALANCED * counts.mean())


@dataclass(frozen=True)
class Measure:
    """`unit` follows a value, and `margin_unit` a difference."""

    title: str
    axis: str
    margin_unit: str
    unit: str = ""
    digits: int = 3
    scale: float = 1

    @property
    def noun(self) -> str:
        return self.title.removeprefix("The ")

    @property
    def in_sentence(self) -> str:
        return self.title.replace("Accuracy", "accuracy").replace("The ", "the ")

    def worded(self, value: float | None) -> str:
        return number(value, self.digits, self.scale) + self.unit * (value is not None)

    def with_interval(self, found: Interval | None) -> str:
        return interval(found, self.digits, self.scale, self.unit)

    def as_published(self, found: Interval | None, rows: str) -> str:
        return as_published(found, rows, self.digits, self.scale, self.unit)

    def margin_as_published(self, margin: Interval | None, rows: str) -> str:
        return as_published(margin, rows, self.digits, self.scale, self.margin_unit if self.unit else "")


MEASURES = {
    ACCURACY: Measure("Accuracy", "Test accuracy (%)", " points", "%", digits=1, scale=100),
    AUC: Measure("AUC", "Test AUC", " of AUC"),
    LOSS: Measure("The loss saved", "Test loss saved (nats)", " nats", " nats"),
    R2: Measure("R²", "Test R²", " of R²"),
}


def decodable(task: str, kind: str, is_clear: bool = True) -> str:
    """The clause for the verdict `reads`, or for `unclear`."""
    verb, title = "is" if is_clear else "is not clearly", PROBES[kind].title
    if kind in (LINEAR, RIDGE):
        return f"{task} {verb} linearly decodable"
    return f"{task} {verb} decodable by {article(title).lower()} {title}"


def limit_in_words(limit: Limit, name: str, effect: str = "a margin over guessing") -> str:
    return limit.sentence(effect, MEASURES[name].digits, MEASURES[name].scale, MEASURES[name].margin_unit)


def margin_in_words(margin: Interval | None, name: str) -> str:
    return interval(margin, MEASURES[name].digits, MEASURES[name].scale, MEASURES[name].margin_unit)
