"""What the runner and the page ask of an analysis, and what they give it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from unprobe.analyses.spec import CommonSpec
from unprobe.jobs.job import Job
from unprobe.measure.cells import Cell
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.workspace import Subject
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.options import Settings
from unprobe.report.content import ReportPart
from unprobe.report.context import Context
from unprobe.report.rows import Row, Tables

Spec = TypeVar("Spec", bound=CommonSpec)
BYTES_PER_PREDICTION = 20
"""A class, a loss and perhaps a score, in a job's file and in `predictions/`."""


@dataclass(frozen=True)
class Outcome(Generic[Spec]):
    """A finished run, as its files describe it."""

    spec: Spec
    tables: Tables
    width: int
    context: Context


class Analysis(ABC, Generic[Spec]):
    """One question. It is made only for a study that asks it, and fills in that study's defaults as it is made.

    Attributes:
        reads_vectors: Whether it reads the cache's vectors, at `layers`, or runs the model itself.
        reads_tokens: Whether it also reads the state of each token there.
        tasks: The columns of labels that it uses.
    """

    reads_vectors: ClassVar[bool] = True
    reads_tokens: bool = False
    layers: Sequence[int] = ()
    tasks: list[str]

    def __init__(self, spec: Spec, subject: Subject) -> None:
        self.spec, self.subject = spec, subject

    @staticmethod
    @abstractmethod
    def is_asked(spec: Spec) -> bool: ...

    @staticmethod
    def added_tasks(spec: Spec) -> list[str]:
        """Columns that it wants among the study's own tasks."""
        return []

    def check(self, has_model: bool) -> TokenizerWarnings:
        """Refuse, before any long work, a model that it cannot use. Only with `has_model` may that be loaded here."""
        return TokenizerWarnings()

    @abstractmethod
    def cells(self, results: Results) -> Iterable[Cell | Job[Any]]:
        """What it wants measured, and any jobs that give no predictions. It is asked again as results come in."""

    @abstractmethod
    def tables(self, results: Results) -> Iterable[Row]:
        """Every figure is derived here from the stored predictions."""

    @abstractmethod
    def disk_needed(self, labels: Rows) -> int:
        """Roughly the most bytes that it takes in the run folder."""

    @staticmethod
    @abstractmethod
    def report(outcome: Outcome[Spec]) -> ReportPart:
        """Its findings and its sections of the report."""

    @staticmethod
    def compared(models: Sequence[tuple[Spec, Results]]) -> Iterable[Row]:
        """The rows that set several models beside each other."""
        return ()

    @staticmethod
    def report_of_models(tables: Tables, context: Context) -> ReportPart:
        """What it has to say of the rows that `compared` gave."""
        return ReportPart([], [])

    @classmethod
    @abstractmethod
    def carried_on(cls, old: Spec, new: Spec) -> Mapping[str, object]:
        """The settings that keep an earlier study's results beside those of a new one in the same folder."""

    @staticmethod
    @abstractmethod
    def replaced(old: Spec, new: Spec) -> Iterable[str]:
        """Phrases for the results of an earlier study, which asked this question, that the new one will not give."""


def dropped_values(old: Settings, new: Settings, *keys: str) -> Iterator[str]:
    """Such as "the layers 1, 2", for lists that lose members."""
    for key in keys:
        if gone := [str(value) for value in getattr(old, key) or [] if value not in (getattr(new, key) or [])]:
            yield f"the {key.removesuffix('s') if len(gone) == 1 else key} {', '.join(gone)}"


def changed_values(old: Settings, new: Settings, *keys: str) -> Iterator[str]:
    """Such as "pooling = last", by the old values."""
    for key in keys:
        if (value := getattr(old, key)) != getattr(new, key):
            yield f"`{key}` not set" if value is None else f"{key} = {value}"
