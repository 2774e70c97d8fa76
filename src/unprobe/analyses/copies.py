"""Judging again on the test rows that have no copy in train, where a probe cannot score by memory."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated

from unprobe.analyses.base import FEWEST_SENTENCES
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.predictions import Target
from unprobe.report.phrases import interval
from unprobe.report.rows import Column

ONLY_COPIES = "copies of train"
"""The reason for no verdict where too few test rows are new."""
Judge = Callable[[Target], tuple[str, Estimate | None]]
"""Gives a verdict and its figure, on the rows that a target counts."""


@dataclass(frozen=True)
class WithoutCopies:
    """How many test rows have no copy in train, and the figure and the verdict there. All None if no row has one."""

    rows: Annotated[int | None, Column("rows_{}")] = None
    score: Annotated[Interval | None, Column("score_{}")] = None
    verdict: Annotated[str | None, Column("verdict_{}")] = None

    @classmethod
    def of(cls, test: Target, judge: Judge) -> "WithoutCopies":
        if (new := test.without_copies()) is None:
            return NO_COPIES
        if new.unit_count < FEWEST_SENTENCES or (new.has_one_label and not test.has_one_label):
            return cls(new.row_count, verdict=ONLY_COPIES)
        verdict, score = judge(new)
        return cls(new.row_count, interval_of(score), verdict)

    def confirmed(self, verdict: str, *, claims: Collection[str], otherwise: str) -> str:
        """The verdict on all of test, unless it is one of the `claims` and does not hold here."""
        if verdict not in claims or self.verdict in (None, verdict):
            return verdict
        return ONLY_COPIES if self.verdict == ONLY_COPIES else otherwise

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
            return f" Only {self.rows:,} of the rows scored have no copy in train."
        score = interval(self.score, digits, scale, unit)
        return f" On the {self.rows:,} rows that have no copy in train, {figure} is {score}."


NO_COPIES = WithoutCopies()
