"""The parts that a report is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from matplotlib.figure import Figure

Item = TypeVar("Item")


@dataclass(frozen=True)
class Finding:
    """One sentence that a study supports, and the figures behind it.

    One with a `gist`, which is its key figure in a few words or "", answers the user's question and opens the report.
    """

    claim: str
    evidence: str
    gist: str | None = None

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
    """A figure, which is drawn only when it is wanted."""

    name: str
    caption: str
    draw: Callable[[], Figure]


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
class Account:
    """What one analysis has to say. `rule` tells how its findings are reached, and `method` how its figures are."""

    findings: Sequence[Finding]
    sections: Sequence[Section]
    rule: str = ""
    method: str = ""

    def __add__(self, other: "Account") -> "Account":
        rule, method = f"{self.rule} {other.rule}".strip(), f"{self.method} {other.method}".strip()
        return Account([*self.findings, *other.findings], [*self.sections, *other.sections], rule, method)
