"""From a figure and its nulls to a verdict, or to the reason why there is none."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import Annotated

import numpy as np
from scipy import stats

from unprobe.measure.names import FEWEST_PLACEBOS
from unprobe.metrics.estimate import ERROR_RATE, NORMAL_QUANTILE, Estimate, Interval, interval_of
from unprobe.metrics.predictions import Target
from unprobe.report.phrases import NEGLIGIBLE, interval, number
from unprobe.report.rows import Column

FEWEST_SENTENCES = 5
"""Resamples of fewer are so alike that their interval means nothing, and no verdict is given."""
POWER = 0.8


class Reason(StrEnum):
    """Why there is no verdict. Tables hold the value in the verdict's place, and sentences the `wording`."""

    wording: str

    def __new__(cls, value: str, wording: str = "") -> "Reason":
        reason = str.__new__(cls, value)
        reason._value_, reason.wording = value, wording
        return reason

    UNKNOWN_WORDS = "unknown words", "the model cannot read this corpus"
    TOO_FEW_SENTENCES = "too few sentences", "too few sentences or groups were scored, under five"
    CONSTANT = "constant", "every vector at that layer is the same"
    ONE_LABEL = "one label", "every test row has the same label"
    ONLY_COPIES = "copies of train", "too few of the scored rows have no copy in train"
    NOT_CONVERGED = "not converged", "a probe behind it did not converge"
    COLLAPSED = "collapsed", "the space collapsed, and no direction is left"
    NOT_ERASED = "not erased", "the concept was not fully erased"
    UNREADABLE = "unreadable", "the erased task, or the probed one, is not decodable above majority to begin with"
    NOTHING_ERASED = "nothing erased", "no probe decoded more of the concept than the other task tells"
    NOT_SPECIFIC = "not specific", "shuffled labels may do just as much harm"
    TOO_FEW_PLACEBOS = "too few placebos", "too few placebos could be erased"
    NO_PLACEBOS = "no placebos", "this run is of a version that had no placebos, so repeat it"
    DECODING_NOT_TESTED = (
        "decoding not tested",
        "the test rows with no copy in train are too few, or of one class, to show that the concept is decodable",
    )
    GUESSES = "no better than guessing", "the classifier is no better than guessing"
    NO_GAP_DEFINED = "no class in two groups", "no class has test rows in two groups"
    FAILED = "failed", "a job that it needs failed, or the eraser had no solution"


def is_reason(verdict: str | None) -> bool:
    return verdict in {reason.value for reason in Reason}


def no_verdict(subject: str, reason: str) -> str:
    """`subject` begins with its preposition, as in "on sentiment" or "at layer 3"."""
    return f"There is no verdict {subject}: {Reason(reason).wording if is_reason(reason) else reason}."


@dataclass(frozen=True)
class Contrast:
    """A figure beside its nulls. `margin` is its paired difference from their mean, and `interval` the margin's."""

    own: Estimate
    nulls: Sequence[Estimate]
    margin: Estimate | None
    interval: Interval | None

    @property
    def is_above(self) -> bool:
        return self.interval is not None and self.interval.low > 0

    @property
    def is_below(self) -> bool:
        return self.interval is not None and self.interval.high < 0

    @property
    def null_range(self) -> Interval | None:
        """The nulls' mean, from the least to the most."""
        values = [null.value for null in self.nulls]
        return Interval(fmean(values), min(values), max(values)) if values else None


def compare(own: Estimate, nulls: Sequence[Estimate | None], *, drawn_at: int | None = None) -> Contrast:
    """A figure less the mean of its nulls' on the same rows, with a 95% interval.

    With `drawn_at`, the nulls are draws of what a meaningless concept does. The figure's own concept could be one
    more such draw, so that part is a prediction interval, and it holds at that many sites at once. Bonferroni's
    correction assumes nothing of how those go together.
    """
    if not (present := [null for null in nulls if null]):
        return Contrast(own, [], None, None)
    margin = own - Estimate.mean_of(present)
    if drawn_at is None:
        return Contrast(own, present, margin, interval_of(margin))
    if (draws := len(present)) < FEWEST_PLACEBOS:
        return Contrast(own, present, margin, None)
    quantile = 1 - ERROR_RATE / 2 / drawn_at
    spread_of_a_draw = np.std([null.value for null in present], ddof=1) * math.sqrt(1 + 1 / draws)
    reach = math.hypot(
        stats.t.ppf(quantile, draws - 1) * spread_of_a_draw, stats.norm.ppf(quantile) * margin.standard_error
    )
    return Contrast(own, present, margin, Interval(margin.value, margin.value - reach, margin.value + reach))


def margin_of(own: Estimate | None, null: Estimate | None) -> Interval | None:
    """None if either figure is missing."""
    return compare(own, [null]).interval if own else None


@dataclass(frozen=True)
class WithoutCopies:
    """How many test rows have no copy in train, and the figure and the verdict there. All None if no row has one."""

    rows: Annotated[int | None, Column("rows_{}")] = None
    score: Annotated[Interval | None, Column("score_{}")] = None
    verdict: Annotated[str | None, Column("verdict_{}")] = None

    def differs_from(self, on_all: Interval | None) -> bool:
        """Whether a headline needs both figures."""
        if self.rows is None or on_all is None:
            return False
        return self.score is None or not on_all.low <= self.score.value <= on_all.high

    def sentence(self, figure: str = "it", digits: int = 1, scale: float = 100, unit: str = "") -> str:
        """To follow the one that gives the figure on all of test. It is empty if there are no copies."""
        if self.rows is None:
            return ""
        if self.score is None:
            return f" All the scored rows{f' but {self.rows:,}' if self.rows else ''} have a copy in train."
        score = interval(self.score, digits, scale, unit)
        return f" On the {self.rows:,} rows that have no copy in train, {figure} is {score}."


@dataclass(frozen=True)
class Limit:
    """How much an unclear margin rules out. All None for any other verdict.

    Attributes:
        largest_effect: The most that its interval allows.
        rows_to_settle: About how many scored rows would, four times in five, show an effect of the size seen or rule
            out one that is not negligible. None if the interval already rules that out.
    """

    largest_effect: float | None = None
    rows_to_settle: int | None = None

    @classmethod
    def of(cls, margin: Interval | None, rows: int, either_way: bool = False) -> "Limit":
        if margin is None:
            return cls()
        if either_way and margin.high < -margin.low:
            margin = Interval(-margin.value, -margin.high, -margin.low)
        if margin.high < NEGLIGIBLE or margin.low > 0:
            return cls(max(margin.high, 0))
        seen, standard_error = max(margin.value, 0), (margin.high - margin.low) / 2 / NORMAL_QUANTILE
        wanted_error = max(seen, NEGLIGIBLE - seen) / (NORMAL_QUANTILE + stats.norm.ppf(POWER))
        return cls(margin.high, int(float(f"{rows * (standard_error / wanted_error) ** 2:.2g}")))

    def sentence(self, effect: str, digits: int = 1, scale: float = 100, unit: str = "") -> str:
        """To follow another. `effect` is such as "a margin over guessing"."""
        if self.largest_effect is None:
            return ""
        # A bound is rounded up, or it would rule out what the interval allows.
        bound = number(math.ceil(self.largest_effect * scale * 10**digits) / 10**digits, digits, scale=1)
        text = f" The paired interval rules out {effect} of more than {bound}{unit}."
        if self.largest_effect == 0:
            text = f" The paired interval rules out {effect} of any size."
        if self.rows_to_settle:
            least = f"{NEGLIGIBLE * scale:g}{unit}"
            text += f" About {self.rows_to_settle:,} scored rows would either show {effect} or rule out {least}."
        return text


NO_COPIES, NO_LIMIT = WithoutCopies(), Limit()
Rule = Callable[[Target], tuple[str, Estimate | None]]
"""Gives a verdict and its figure, on the rows that a target counts."""


@dataclass(frozen=True)
class Decision:
    verdict: str
    figure: Estimate | None = None
    without_copies: WithoutCopies = NO_COPIES


def decide(test: Target, rule: Rule, *, claims: Collection[str], otherwise: str, reason: Reason | None) -> Decision:
    """Every verdict comes from here.

    A `reason` overrides the rule. Any of the `claims` must also hold on the test rows that have no copy in train,
    where a probe cannot score by memory, or it becomes `otherwise`.
    """
    (verdict, figure), without_copies = rule(test), NO_COPIES
    if new := test.without_copies():
        if new.cluster_count < FEWEST_SENTENCES or (new.has_one_label and not test.has_one_label):
            without_copies = WithoutCopies(new.row_count, verdict=Reason.ONLY_COPIES)
        else:
            new_verdict, new_figure = rule(new)
            without_copies = WithoutCopies(new.row_count, interval_of(new_figure), new_verdict)
        if verdict in claims and without_copies.verdict != verdict:
            verdict = Reason.ONLY_COPIES if without_copies.verdict == Reason.ONLY_COPIES else otherwise
    return Decision(reason or verdict, figure, without_copies)
