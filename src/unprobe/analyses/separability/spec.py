"""The settings of separability: those of probing, and the erasers."""

from typing import Annotated, Self

from pydantic import model_validator

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.spec import ERASERS, Erasers


class SeparabilitySpec(ProbingSpec):
    erasers: Annotated[Erasers | None, ERASERS] = None

    @model_validator(mode="after")
    def _erases_if_it_has_erasers(self) -> Self:
        if self.erasers and not self.erasing:
            raise ValueError("erasers are named, and erasing is false")
        return self
