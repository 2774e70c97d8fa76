"""The analyses, in the order of their rows and findings."""

from typing import Any

from unprobe.analyses.base import Analysis
from unprobe.analyses.fairness.analysis import Fairness
from unprobe.analyses.information.beyond import BeyondLayerZero
from unprobe.analyses.information.code_length import CodeLength
from unprobe.analyses.interventions.analysis import Interventions
from unprobe.analyses.picture.analysis import Picture
from unprobe.analyses.probing.analysis import Probing
from unprobe.analyses.separability.analysis import Separability
from unprobe.analyses.spec import CommonSpec
from unprobe.analyses.steering.analysis import Steering
from unprobe.analyses.transfer.analysis import Transfer

ANALYSES: tuple[type[Analysis[Any]], ...] = (
    *(Probing, Transfer, Picture, BeyondLayerZero, CodeLength),
    *(Separability, Interventions, Steering, Fairness),
)


def asked_by(spec: CommonSpec) -> list[type[Analysis[Any]]]:
    return [analysis for analysis in ANALYSES if analysis.is_asked(spec)]
