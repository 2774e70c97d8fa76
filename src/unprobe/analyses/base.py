"""What the runner and the page ask of an analysis, and what they give it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from unprobe.activations.stored import Activations
from unprobe.analyses.labels import Labels
from unprobe.analyses.sources import REFERENCES
from unprobe.analyses.spec import CommonSpec
from unprobe.corpus import Corpus
from unprobe.jobs.job import Done, Job
from unprobe.models.encoding.encoder import Encoder
from unprobe.models.spec import Machine
from unprobe.models.tokens.warnings import MOSTLY_UNKNOWN
from unprobe.options import Settings
from unprobe.report.content import Account
from unprobe.report.rows import Row, Tables

Spec = TypeVar("Spec", bound=CommonSpec)
FEWEST_SENTENCES = 5
"""Resamples of fewer are so alike that their interval means nothing, and no verdict is given."""

ONE_LABEL = "one label"


@dataclass(frozen=True)
class Subject:
    """What is studied, and on which machine. `model` is the name that rows of results give it."""

    corpus: Corpus
    encoder: Encoder
    model: str
    machine: Machine


@dataclass(frozen=True)
class TokenizerWarnings:
    """What the model does not see as written, and the share of the corpus that it sees as its unknown token."""

    notes: Sequence[str] = ()
    unknown_share: float = 0.0


@dataclass(frozen=True)
class Workspace:
    """What a run has ready for its jobs. In a dry run, nothing is on disk and there are no activations.

    Attributes:
        activations: By their source: the model, and those of its references that could be made.
        other_sets: Those of the analyses' other corpora, by name and source, which is the model or the untrained one.
    """

    folder: Path
    labels: Labels
    labels_file: Path
    activations: Mapping[str, Activations] = field(default_factory=dict)
    unknown_share: float = 0.0
    constant_layers: Sequence[int] = ()
    other_sets: Mapping[tuple[str, str], Activations] = field(default_factory=dict)

    @property
    def references(self) -> list[str]:
        """For a study that wants them. A dry run expects all."""
        return [name for name in REFERENCES if name in self.activations or not self.activations]

    def obstacle(self, units: float, is_constant: bool = False) -> str | None:
        """Why a figure on that many test sentences or groups can earn no verdict, if so."""
        if self.unknown_share >= MOSTLY_UNKNOWN:
            return "unknown words"
        if units < FEWEST_SENTENCES:
            return "too few sentences"
        return "constant" if is_constant else None


@dataclass(frozen=True)
class Side(Generic[Spec]):
    """One model of several, with its jobs done."""

    spec: Spec
    subject: Subject
    workspace: Workspace
    done: Done


@dataclass(frozen=True)
class Outcome(Generic[Spec]):
    """A finished run, as its files describe it."""

    spec: Spec
    tables: Tables
    width: int
    constant_layers: Sequence[int]


class Analysis(ABC, Generic[Spec]):
    """One question. It is made only for a study that asks it, and fills in that study's defaults as it is made.

    Attributes:
        reads_vectors: Whether it reads the cache's vectors, at `layers`, or runs the model itself.
        tasks: The columns of labels that it uses.
        reference_seed: That of the references, if it wants their vectors too.
        other_corpora: Further corpora, by name, whose vectors it wants.
    """

    reads_vectors: ClassVar[bool] = True
    layers: Sequence[int] = ()
    tasks: list[str]
    reference_seed: int | None = None
    other_corpora: Mapping[str, Corpus] = {}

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
    def plan(self, workspace: Workspace) -> Iterable[Job[Any]]: ...

    def write_inputs(self, workspace: Workspace) -> None:
        """Whatever its jobs read besides the labels and the vectors."""

    @abstractmethod
    def tables(self, workspace: Workspace, done: Done) -> Iterable[Row]:
        """Every figure is derived here from what the jobs stored. A job that failed is simply not in `done`."""

    @abstractmethod
    def disk_needed(self, labels: Labels) -> int:
        """Roughly the most bytes that it takes in the run folder."""

    @staticmethod
    @abstractmethod
    def account(outcome: Outcome[Spec]) -> Account:
        """Its findings and its sections of the report."""

    @staticmethod
    def compared(sides: Sequence[Side[Spec]]) -> Iterable[Row]:
        """The rows that set several models beside each other."""
        return ()

    @staticmethod
    def account_of_models(tables: Tables) -> Account:
        """What it has to say of the rows that `compared` gave."""
        return Account([], [])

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
