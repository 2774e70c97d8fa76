"""What a finding must name if it is to be quoted by itself: the model, the site, and the rows that were scored."""

from dataclasses import dataclass

from unprobe.corpus.relations import rows_of
from unprobe.metrics.estimate import Interval
from unprobe.report.phrases import number


@dataclass(frozen=True)
class Context:
    """`site` is in words, and empty for a user's own arrays. `row_kind` is such as "word" or "pair of spans"."""

    model: str
    site: str
    row_kind: str

    @property
    def place(self) -> str:
        return f"{self.model} ({self.site})" if self.site else self.model

    def rows(self, count: int | None) -> str:
        """Such as "600 texts". Release 1 did not store the count."""
        return "" if count is None else f"{count:,} {rows_of(self.row_kind, count)}"

    def claim(self, verdict: str, measured: str, against: str = "") -> str:
        """One sentence, from the clauses for the verdict, for its figure and for what that is set beside."""
        return f"{verdict.removesuffix('.')}: in {self.place}, {measured}{f', against {against}' if against else ''}."


def as_published(found: Interval | None, rows: str, digits: int = 1, scale: float = 100, unit: str = "") -> str:
    """Such as "81.0% (95% CI 77.0 to 84.8; n = 600 texts)"."""
    if found is None:
        return "undefined"
    value, low, high = (number(figure, digits, scale) for figure in (found.value, found.low, found.high))
    return f"{value}{unit} (95% CI {low} to {high}{f'; n = {rows}' if rows else ''})"
