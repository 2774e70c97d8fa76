"""How many rows each task has, where those are not all or are resampled in groups."""

from collections.abc import Iterator
from dataclasses import dataclass

from unprobe.corpus import Corpus
from unprobe.corpus.wording import count
from unprobe.measure.rows import Rows
from unprobe.report.content import Finding, ReportPart
from unprobe.report.rows import Row, Tables
from unprobe.selection.spec import Selection


@dataclass(frozen=True)
class CoverageRow(Row):
    """The rows that have a label, and of how many. `test_units` is how many of `resampled_by` they come from."""

    table = "coverage"
    task: str
    counted: str
    train: int
    dev: int
    test: int
    all_train: int
    all_test: int
    resampled_by: str
    test_units: int

    @property
    def is_partial(self) -> bool:
        return (self.train, self.test) != (self.all_train, self.all_test)


def coverage(labels: Rows, corpus: Corpus) -> Iterator[CoverageRow]:
    counted, (all_train, _, all_test) = "word" if corpus.level == "word" else "text", labels.sizes.tolist()
    for task in labels.classes:
        if (own := labels.subset(task)) is not labels or corpus.split_by:
            units = labels.task(task).test.unit_count
            train, dev, test = own.sizes.tolist()
            yield CoverageRow(
                task, counted, train, dev, test, all_train, all_test, corpus.split_by or "sentence", units
            )


def scored_on(tables: Tables, task: str) -> str:
    """Such as " on 2,100 of the 25,094 test words", or nothing if that is all of them."""
    partial = [row for row in tables.rows(CoverageRow, task=task) if row.is_partial]
    return "".join(f" on {row.test:,} of the {count(row.all_test, f'test {row.counted}')}" for row in partial)


def account_of_coverage(tables: Tables, selection: Selection) -> ReportPart:
    rows = tables.rows(CoverageRow)
    findings = [
        Finding(
            f"For {row.task}, only the {row.counted}s with {selection.conditions} count.",
            f"Those are {row.train:,} of {row.all_train:,} in train, and {row.test:,} of {row.all_test:,} in test."
            + " The model saw whole sentences." * (row.counted == "word"),
        )
        for row in rows
        if row.is_partial
    ]
    by = rows[0].resampled_by if rows else "sentence"
    units = "sentences" if by == "sentence" else f"groups, by {by}"
    return ReportPart(findings, [], method=f"The intervals cover the choice of test {units}, not of training data.")
