"""The settings of fairness: the `[fairness]` section of a study file."""

from typing import Annotated

from pydantic import Field

from unprobe.analyses.spec import CommonSpec, Erasers
from unprobe.options import Count, Counts, Flag, Names, Settings

_PROTECTED = Flag("A column of groups. May be repeated, which adds their intersections.", repeats=True)
_POSITIVE = Flag("Make the task one of two classes: these labels, and the rest.")
_ERASERS = Flag("Erasers of the groups. Default: leace,conditional.")


class FairnessSettings(Settings):
    task: Annotated[str, Flag("The column of labels that the classifier predicts.")]
    protected: Annotated[Names, _PROTECTED]
    positive: Annotated[Names | None, _POSITIVE] = None
    erasers: Annotated[Erasers, Field(min_length=1), _ERASERS] = ["leace", "conditional"]
    layers: Annotated[Counts | None, Flag("The layers to classify from. Default: the last.")] = None
    least_rows: Annotated[Count, Flag("Flag a group with fewer test rows of a class. Default: 30.")] = 30
    seed: Annotated[Count, Flag("For the placebo's shuffled groups.")] = 0


class FairnessSpec(CommonSpec):
    fairness: FairnessSettings | None = None
