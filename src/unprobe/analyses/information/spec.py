"""The setting that asks for code lengths."""

from typing import Annotated

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.options import Flag


class InformationSpec(ProbingSpec):
    mdl: Annotated[bool, Flag("Also give the labels' online code length, and its compression.")] = False
