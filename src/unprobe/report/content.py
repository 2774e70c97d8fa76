"""The parts that a report is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from matplotlib.figure import Figure

from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Row, intervals_in

Item = TypeVar("Item")


@dataclass(frozen=True)
class Finding:
    """One sentence that a study supports, and the figures behind it.

    One with a `summary`, which is its key figure in brief or "", answers the user's question and opens the report.

    Attributes:
        claim, evidence: The sentence, and the further figures that support it.
        verdict: The word that the tables hold, or the reason why there is none. None if it is only a figure.
        task, layer: What was probed or scored, and where.
        figures: Its numbers by the names of their columns, each with a `value`, a `low` and a `high`.
    """

    claim: str
    evidence: str
    summary: str | None = None
    verdict: str | None = None
    task: str | None = None
    layer: int | None = None
    figures: Mapping[str, Interval] = field(default_factory=dict, hash=False)

    def of(self, row: Row, verdict: str | None = None) -> "Finding":
        """With the verdict and the figures of the row that it rests on."""
        columns = row.to_row()
        own, task, layer = (columns.get(name) for name in ("verdict", "task", "layer"))
        return replace(
            self,
            verdict=verdict or (None if own is None else str(own)),
            task=None if task is None else str(task),
            layer=None if layer is None else int(layer),
            figures=intervals_in(columns),
        )

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}"


@dataclass(frozen=True)
class Table:
    """A table as it is shown, in words and rounded figures."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(
        cls, name: str, caption: str, items: Iterable[Item], columns: Mapping[str, Callable[[Item], object]]
    ) -> Self:
        return cls(name, caption, list(columns), [[str(cell(item)) for cell in columns.values()] for item in items])


@dataclass(frozen=True)
class Chart:
    """A figure, which is drawn only when it is wanted. `tables` names the stored ones that it is drawn from."""

    name: str
    caption: str
    draw: Callable[[], Figure]
    tables: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """One heading of the page. It is left out if it has no chart and no rows.

    Attributes:
        is_supporting: It comes after the sections that answer a question.
        is_printed: The terminal shows it in place of the findings.
    """

    title: str
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    remarks: Sequence[str] = ()
    is_supporting: bool = False
    is_printed: bool = False


@dataclass(frozen=True)
class ReportPart:
    """What one analysis has to say. `rule` tells how its findings are reached, and `method` how its figures are.

    The findings of one that `comes_first` go before those of the analyses that it builds on.
    """

    findings: Sequence[Finding]
    sections: Sequence[Section]
    rule: str = ""
    method: str = ""
    comes_first: bool = False
    quotes_corpus: bool = False

    def __add__(self, other: "ReportPart") -> "ReportPart":
        return ReportPart(
            findings=[*self.findings, *other.findings],
            sections=[*self.sections, *other.sections],
            rule=f"{self.rule} {other.rule}".strip(),
            method=f"{self.method} {other.method}".strip(),
            comes_first=self.comes_first or other.comes_first,
            quotes_corpus=self.quotes_corpus or other.quotes_corpus,
        )
