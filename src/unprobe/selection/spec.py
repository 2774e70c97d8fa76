"""The settings that choose rows, and make a task continuous."""

from typing import Annotated

from unprobe.options import Flag, Names, Settings


class Selection(Settings):
    where: Annotated[
        Names | None, Flag("Only these rows, as in upos=NOUN,VERB. May be repeated.", repeats=True, splits=False)
    ] = None
    ignore_labels: Annotated[
        Names | None,
        Flag("Leave out a task's rows with this label. May be repeated.", "--ignore-label", repeats=True, splits=False),
    ] = None
    numeric: Annotated[Names | None, Flag("A column of numbers, not of classes. May be repeated.", repeats=True)] = None

    @property
    def skips_gaps(self) -> bool:
        return "" in (self.ignore_labels or [])

    @property
    def conditions(self) -> str:
        """What a row must have to count, in words."""
        ignored = (f"a label other than {label!r}" for label in self.ignore_labels or [])
        return " and ".join([*(self.where or []), *ignored])
