"""The settings of separability: those of probing, and the erasers."""

from typing import Annotated, Self

from pydantic import model_validator

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.spec import Erasers
from unprobe.options import Flag

_ERASERS = Flag(
    "Of inlp, leace and conditional (the default three), mean, splince, covariance, oracle, quadratic, transport."
)


class SeparabilitySpec(ProbingSpec):
    erasers: Annotated[Erasers | None, _ERASERS] = None

    @model_validator(mode="after")
    def _erases_if_it_has_erasers(self) -> Self:
        if self.erasers and not self.erasing:
            raise ValueError("erasers are named, and erasing is false")
        return self
