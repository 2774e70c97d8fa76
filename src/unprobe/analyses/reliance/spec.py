"""The settings of amnesic probing and of steering: the `[amnesic]` and `[steering]` sections of a study file."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from unprobe.analyses.spec import LAYERS, SEEDS, CommonSpec, Erasers, TopK
from unprobe.corpus.pairs import Layout
from unprobe.measure.names import COLUMN, FEWEST_PLACEBOS, POSITION_NAMES, WORDS, ModeName, PairScoring
from unprobe.options import Count, Counts, Flag, Names, Settings, distinct

Modes = Annotated[list[ModeName], Field(min_length=1)]
Placebos = Annotated[int, Field(ge=FEWEST_PLACEBOS, le=1000)]

PLACEBOS = Flag("Placebo concepts for each. Default: 6.")
MAX_SENTENCES = Flag("Test sentences scored, or pairs of each file; 0 for all. Default: 200.")
TRAIN_SENTENCES = Flag("Training sentences fitted on; 0, the default, for all.")
_ERASERS = Flag("Of leace (default), conditional, mean, splince, inlp, covariance.")
_PAIRS = Flag("A file of minimal pairs, or a folder of them. May be repeated.", repeats=True, splits=False)
_POSITIONS = Flag(
    "The tokens edited: all (default), first, last or words=A,B; in pairs also prompt, generated, differing, previous "
    "or column=NAME. Each is tested separately.", repeats=True, splits=False,
)  # fmt: skip


def _commas_before_a_list(typed: str) -> int:
    """Those after an = belong to its list of words."""
    return typed.partition("=")[0].count(",")


def _known_positions(typed: list[str]) -> list[str]:
    positions = [name.strip() for each in typed for name in each.split(",", _commas_before_a_list(each))]
    for name in positions:
        if not (name.startswith((WORDS, COLUMN)) and name.partition("=")[2].strip()):
            if name not in POSITION_NAMES:
                known = f"{', '.join(POSITION_NAMES)}, {WORDS}A,B and {COLUMN}NAME"
                raise ValueError(f"unknown position {name!r}. Choose from {known}")
            continue
        for later in map(str.strip, name.split(",")[1:]):
            if later in POSITION_NAMES or later.startswith((WORDS, COLUMN)):
                raise ValueError(
                    f"in {name!r}, {later!r} is ambiguous. If it is a position, give it a --positions of its own. "
                    f"If it is a word, write {later.capitalize()!r}: words match in any case"
                )
    return distinct(positions)


class AmnesicSpec(Settings):
    concepts: Annotated[Names, Flag("The column of labels to erase. May be repeated.", "--concept", repeats=True)]
    tasks: Names | None = None
    erasers: Annotated[Annotated[Erasers, Field(min_length=1)] | None, _ERASERS] = None
    top_k: Annotated[TopK | None, Flag("In place of an eraser, ablate the concept's top units: 1, or 1,4,16.")] = None
    units: Annotated[Counts | None, Flag("In place of an eraser, ablate these units, counted from 0.")] = None
    ablate_to: Annotated[str | None, Flag("Set ablated units to this class's mean. Default: that of all.")] = None
    layers: Annotated[Counts | None, LAYERS] = None
    seeds: Annotated[Counts, SEEDS] = [0, 1, 2]
    placebos: Annotated[Placebos, PLACEBOS] = 6
    modes: Annotated[Modes | None, Flag("Of masked, unmasked, next. Default: all that apply.")] = None
    max_sentences: Annotated[Count, MAX_SENTENCES] = 200
    train_sentences: Annotated[Count, TRAIN_SENTENCES] = 0
    recovery: Annotated[bool, Flag("Do not probe the layers above an erasure.")] = True
    recovery_sentences: Annotated[Count, Flag("Sentences a split for recovery, 0 for all. Default: 1000.")] = 1000
    scrub: Annotated[bool, Flag("Do not erase at every layer at once.")] = True
    scrub_at: Annotated[
        list[Literal["residual", "norms"]], Field(min_length=1), Flag("residual (default), norms, or both.")
    ] = ["residual"]
    positions: Annotated[Annotated[Names, AfterValidator(_known_positions)] | None, _POSITIONS] = None
    pairs: Annotated[Names | None, _PAIRS] = None
    pair_columns: Annotated[
        Annotated[Names, Field(min_length=2, max_length=3)] | None,
        Flag("The columns of the pairs: GOOD,BAD or PREFIX,GOOD,BAD."),
    ] = None
    pair_layout: Annotated[Layout | None, Flag("For a sentence a line: good-bad, bad-good or flagged.")] = None
    pair_scoring: Annotated[PairScoring, Flag("For an encoder: masked (default) or pll.")] = "masked"
    gold: Annotated[str | None, Flag("The column of a classifier's right answers.")] = None
    counterfactual: Annotated[bool, Flag("Do not move states to another class's side.")] = True
    toward: Annotated[str | None, Flag("The class that a counterfactual gives. Default: the other of two.")] = None


class AmnesicStudy(CommonSpec):
    amnesic: AmnesicSpec | None = None


Strengths = Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=1), AfterValidator(distinct)]
_PROMPT = Flag("A text to generate from. May be repeated.", "--prompt", repeats=True, splits=False)


class SteeringSettings(Settings):
    concept: Annotated[str, Flag("The column of labels that gives the direction.")] = ""
    toward: Annotated[str, Flag("The class that a positive strength moves toward.")] = ""
    probe: Annotated[str | None, Flag("Steer along this saved probe, or a run's. It gives the model and concept.")] = (
        None
    )
    layers: Annotated[Counts | None, Flag("Each is steered in turn. Default: the middle one.")] = None
    strengths: Annotated[
        Strengths, Flag("Times the difference of means, or a probe's spread. Default: -4,-2,-1,1,2,4.")
    ] = [
        -4,
        -2,
        -1,
        1,
        2,
        4,
    ]
    placebos: Annotated[Placebos, PLACEBOS] = 6
    seed: Count = 0
    max_sentences: Annotated[Count, MAX_SENTENCES] = 200
    train_sentences: Annotated[Count, TRAIN_SENTENCES] = 0
    prompts: Annotated[Names | None, _PROMPT] = None
    new_tokens: Annotated[int, Field(ge=1, le=4096), Flag("The length of each sample. Default: 30.")] = 30
    positions: Annotated[str, Flag("The tokens that are steered in the samples. Default: last,generated.")] = (
        "last,generated"
    )

    @model_validator(mode="after")
    def _has_a_class(self) -> Self:
        if not (self.concept and self.toward):
            raise ValueError("it needs --concept and --toward, or --probe")
        return self


class SteeringSpec(CommonSpec):
    steering: SteeringSettings | None = None
