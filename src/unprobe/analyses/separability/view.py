"""The rows that the report shows of separability."""

from collections.abc import Iterator
from dataclasses import dataclass

from unprobe.analyses.base import Outcome
from unprobe.analyses.probing.report import focus_of
from unprobe.analyses.separability.rows import SeparabilityRow, TagRow, VerdictRow
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.erasers.methods import first_exact
from unprobe.measure.conditions import RANDOM, SHUFFLED, UNTOUCHED, Condition, Erasure, erasures
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import MODEL
from unprobe.measure.tables import ResultRow, WarningRow, rows_scored
from unprobe.report.context import Context
from unprobe.report.rows import Scalar, Tables

MOST_TAGS = 10


@dataclass(frozen=True)
class SeparabilityView:
    """`focus` is the layer that is shown in detail."""

    spec: SeparabilitySpec
    tables: Tables
    width: int
    focus: int
    context: Context

    @classmethod
    def of(cls, outcome: Outcome[SeparabilitySpec]) -> "SeparabilityView | None":
        focus = focus_of(outcome.tables)
        return None if focus is None else cls(outcome.spec, outcome.tables, outcome.width, focus, outcome.context)

    @property
    def tasks(self) -> list[str]:
        """Those of classes. The numeric ones have a section of their own."""
        return self.spec.class_tasks

    @property
    def erasers(self) -> list[str]:
        return self.spec.erasers or []

    @property
    def exact(self) -> str | None:
        """The exact eraser whose costs the findings give."""
        return first_exact(self.erasers)

    @property
    def main(self) -> str | None:
        return self.exact or next(iter(self.erasers), None)

    @property
    def erasures(self) -> list[Erasure]:
        return list(erasures(self.erasers, self.tasks, self.spec.tasks or []))

    def rows_of(self, task: str) -> str:
        return self.context.rows(rows_scored(self.tables, task))

    def results(self, condition: Condition, **columns: Scalar) -> list[ResultRow]:
        return self.tables.rows(ResultRow, **condition.columns, probe=LINEAR, **columns)

    def verdicts(self, *erasure: Erasure, **columns: Scalar) -> list[VerdictRow]:
        return self.tables.rows(VerdictRow, *erasure, **columns)

    def separability(self, **columns: Scalar) -> list[SeparabilityRow]:
        return self.tables.rows(SeparabilityRow, **columns)

    def baselines(self, erased: str, task: str) -> list[SeparabilityRow]:
        return [row for row in self.separability(layer=self.focus, erased=erased, task=task) if row.source != MODEL]

    def unfinished(self, erasure: Erasure) -> set[int]:
        """The layers at which it stopped with its concept still readable."""
        warned = self.tables.rows(WarningRow, kind="incomplete erasure", subject=erasure.title)
        return {row.layer for row in warned if row.layer is not None}

    def conditions(self) -> Iterator[tuple[str, list[ResultRow]]]:
        """A title, and the results at the focus, for each set of vectors that was probed."""
        titled = [("Original", UNTOUCHED)]
        for erasure in self.erasures:
            if self.results(Condition(erasure), layer=self.focus):
                titled += [
                    (erasure.title, Condition(erasure)),
                    ("... only the part removed", Condition(erasure, keep="removed")),
                    ("... random, same rank", Condition(erasure, RANDOM)),
                    ("... shuffled labels", Condition(erasure, SHUFFLED)),
                ]
        for title, condition in titled:
            if rows := self.results(condition, layer=self.focus):
                yield title, rows

    def worst_tags(self) -> Iterator[list[TagRow]]:
        """For each pair of tasks, the tags that lose the most test items."""
        for verdict in self.verdicts(layer=self.focus, eraser=self.main):
            rows = self.tables.rows(TagRow, verdict.erasure, layer=self.focus, task=verdict.task)
            if worst := sorted((row for row in rows if row.items_lost > 0), key=lambda row: -row.items_lost):
                yield worst[:MOST_TAGS]
