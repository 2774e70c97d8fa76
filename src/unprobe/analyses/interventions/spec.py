"""The settings of amnesic probing: the `[amnesic]` section of a study file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from unprobe.analyses.spec import ERASERS, LAYERS, SEEDS, CommonSpec, Erasers
from unprobe.options import Count, Counts, Flag, Names, Settings


@dataclass(frozen=True)
class Mode:
    """A way to ask a language model for a piece: from the one before it, or in its own place, hidden or in view."""

    title: str
    predicts_next: bool = False
    hides: bool = False


ModeName = Literal["masked", "unmasked", "next"]
MODES: dict[ModeName, Mode] = {
    "unmasked": Mode("unmasked"),
    "masked": Mode("masked", hides=True),
    "next": Mode("next-token", predicts_next=True),
}
Modes = Annotated[list[ModeName], Field(min_length=1)]
FEWEST_PLACEBOS = 3
"""Fewer say next to nothing of how placebos vary."""


class AmnesicSpec(Settings):
    concepts: Annotated[Names, Flag("The tag column to erase. May be repeated.", "--concept", repeats=True)]
    tasks: Names | None = None
    erasers: Annotated[Erasers, Field(min_length=1), ERASERS] = ["leace"]
    layers: Annotated[Counts | None, LAYERS] = None
    seeds: Annotated[Counts, SEEDS] = [0, 1, 2]
    placebos: Annotated[int, Field(ge=FEWEST_PLACEBOS, le=1000), Flag("Placebo concepts for each. Default: 6.")] = 6
    modes: Annotated[Modes | None, Flag("Of masked, unmasked, next. Default: all that apply.")] = None
    max_sentences: Annotated[Count, Flag("Test sentences scored, 0 for all. Default: 200.")] = 200
    recovery: Annotated[bool, Flag("Do not probe the layers above an erasure.")] = True
    recovery_sentences: Annotated[Count, Flag("Sentences a split for recovery, 0 for all. Default: 1000.")] = 1000
    scrub: Annotated[bool, Flag("Do not erase at every layer at once.")] = True


class InterventionsSpec(CommonSpec):
    amnesic: AmnesicSpec | None = None
