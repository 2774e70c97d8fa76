"""The names of probes, modes and positions. This module imports no torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal

LINEAR = "linear"
"""The kind of probe that every study has, and that every verdict is about."""
RIDGE = "ridge"
"""It takes that place for a numeric task."""
MLP = "mlp"
"""A study that has this kind also attacks its erasers with it."""
SPARSE, USUAL_TOP_K = "sparse", (1, 4, 16)
MAX, STRUCTURAL = "max", "structural"
FEWEST_PLACEBOS = 3
"""Fewer say next to nothing of how placebos vary."""
TASK_PREFIX, PAIRS, CLASSIFIER = "lm-", "pairs", "classifier"


@dataclass(frozen=True)
class Mode:
    """A way to ask a language model for a subword: from the one before it, or in its own place, hidden or in view."""

    title: str
    predicts_next: bool = False
    hides: bool = False


ModeName = Literal["masked", "unmasked", "next"]
MODES: dict[ModeName, Mode] = {
    "unmasked": Mode("unmasked"),
    "masked": Mode("masked", hides=True),
    "next": Mode("next-token", predicts_next=True),
}
PairScoring = Literal["masked", "pll"]
ALL, WORDS, COLUMN = "all", "words=", "column="
OF_PAIRS = ("prompt", "generated", "differing", "previous")
POSITION_NAMES = (ALL, "first", "last", *OF_PAIRS)
