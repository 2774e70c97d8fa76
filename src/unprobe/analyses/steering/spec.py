"""The settings of steering: the `[steering]` section of a study file."""

from typing import Annotated

from pydantic import AfterValidator, Field

from unprobe.analyses.interventions.spec import MAX_SENTENCES, PLACEBOS, TRAIN_SENTENCES, Placebos
from unprobe.analyses.spec import CommonSpec
from unprobe.options import Count, Counts, Flag, Names, Settings, distinct

Strengths = Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=1), AfterValidator(distinct)]
_PROMPT = Flag("A text to generate from. May be repeated.", "--prompt", repeats=True, splits=False)


class SteeringSettings(Settings):
    concept: Annotated[str, Flag("The column of labels that gives the direction.")]
    toward: Annotated[str, Flag("The class that a positive strength moves toward.")]
    layers: Annotated[Counts | None, Flag("Each is steered in turn. Default: the middle one.")] = None
    strengths: Annotated[Strengths, Flag("Multiples of the difference of means. Default: -4,-2,-1,1,2,4.")] = [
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


class SteeringSpec(CommonSpec):
    steering: SteeringSettings | None = None
