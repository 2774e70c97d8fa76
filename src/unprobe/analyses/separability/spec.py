"""The settings of separability: those of probing, and the erasers."""

from typing import Annotated

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.spec import ERASERS, Erasers


class SeparabilitySpec(ProbingSpec):
    erasers: Annotated[Erasers | None, ERASERS] = None
