"""What was done to the vectors: an erasure, or one of its controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from unprobe.analyses.labels import Labels
from unprobe.erasers.methods import METHODS, Method
from unprobe.errors import UnprobeError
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
        return METHODS[self.eraser]

    @property
    def title(self) -> str:
        """Such as "Conditional LEACE of ccg given sem"."""
        second = f" {self.method.second.joiner} {self.given}" if self.method.second else ""
        return f"{self.method.title} of {self.erased}{second}"

    def most_bytes(self, labels: Labels, width: int) -> int:
        """Of its saved projection: two float64 factors. One that works in rounds may take every direction."""
        rank = width if self.method.trains_probes else min(width, len(labels.classes[self.erased]) or 1)
        return 2 * 8 * width * rank

    def condition(self, keep: Keep = "rest") -> Condition:
        return Condition(self.eraser, self.erased, self.given, keep=keep)

    def control(self, name: str) -> Condition:
        return Condition(name, self.erased, self.given, matched=self.eraser)


def erasures(erasers: Sequence[str], concepts: Sequence[str], tasks: Sequence[str]) -> Iterator[Erasure]:
    """Each eraser on each concept and, if it takes a second one, with each other task."""
    for eraser, erased in product(erasers, concepts):
        if not METHODS[eraser].second:
            yield Erasure(eraser, erased, None)
        elif len(tasks) < 2:
            raise UnprobeError(f"The eraser {eraser} needs a second task, and the study has only {tasks[0]}.")
        else:
            yield from (Erasure(eraser, erased, task) for task in tasks if task != erased)
