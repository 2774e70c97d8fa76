"""What was done to the vectors: an erasure, or one of its controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from unprobe.analyses.labels import Labels
from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection
from unprobe.erasers.methods import NEEDS_LABELS, Method, family_of, method_named
from unprobe.errors import UnprobeError
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.probes.layer import Keep


@dataclass(frozen=True)
class Condition:
    """`eraser` is "none", an eraser, or a control such as "random". For a control, `matched` is the eraser."""

    eraser: str = "none"
    erased: str | None = None
    given: str | None = None
    matched: str | None = None
    keep: Keep = "rest"


UNTOUCHED = Condition()


@dataclass(frozen=True)
class Erasure:
    """One eraser on one concept. `given` is the second concept, for an eraser that takes one."""

    eraser: str
    erased: str
    given: str | None

    @property
    def method(self) -> Method:
        return method_named(self.eraser)

    @property
    def title(self) -> str:
        """Such as "Conditional LEACE of ccg given sem"."""
        second = f" {self.method.second.joiner} {self.given}" if self.method.second else ""
        return f"{self.method.title} of {self.erased}{second}" + NEEDS_LABELS * (not self.method.projects)

    @property
    def label(self) -> str:
        """For a legend, where the concept goes without saying."""
        return self.method.title + NEEDS_LABELS * (not self.method.projects)

    def check(self, labels: Labels, width: int) -> None:
        self.method.check(labels.task(self.erased).trained_classes, width, self.erased)

    def most_bytes(self, labels: Labels, width: int) -> int:
        return self.method.most_bytes(len(labels.classes[self.erased]) or 1, width)

    def condition(self, keep: Keep = "rest") -> Condition:
        return Condition(self.eraser, self.erased, self.given, keep=keep)

    def control(self, name: str) -> Condition:
        return Condition(name, self.erased, self.given, matched=self.eraser)


def handed_over(folder: Path, erasure: Erasure, edit: Edit, classes: Sequence[str]) -> FittedFile:
    """It was fitted on the classes' codes, and is saved with their names. It takes no codes after that."""
    if isinstance(edit, Projection | ClassMaps):
        edit.labels = tuple(classes)
    return keep_fitted(folder, family_of(erasure.eraser), edit.save)


def erasures(erasers: Sequence[str], concepts: Sequence[str], tasks: Sequence[str]) -> Iterator[Erasure]:
    """Each eraser on each concept and, if it takes a second one, with each other task."""
    for eraser, erased in product(erasers, concepts):
        if not method_named(eraser).second:
            yield Erasure(eraser, erased, None)
        elif len(tasks) < 2:
            raise UnprobeError(f"The eraser {eraser} needs a second task, and the study has only {tasks[0]}.")
        else:
            yield from (Erasure(eraser, erased, task) for task in tasks if task != erased)
