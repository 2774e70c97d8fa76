"""The analyses, in the order of their rows and findings."""

from typing import Any

from unprobe.analyses.base import Analysis
from unprobe.analyses.fairness.analysis import Fairness
from unprobe.analyses.probing.analysis import Probing
from unprobe.analyses.probing.beyond_layer_0 import BeyondLayerZero
from unprobe.analyses.probing.code_length import CodeLength
from unprobe.analyses.probing.errors import Errors
from unprobe.analyses.probing.monitor import Monitor
from unprobe.analyses.probing.picture import Picture
from unprobe.analyses.probing.several_labels import SeveralLabels
from unprobe.analyses.probing.transfer import Transfer
from unprobe.analyses.probing.units import Units
from unprobe.analyses.reliance.amnesic import Amnesic
from unprobe.analyses.reliance.steering import Steering
from unprobe.analyses.separability.analysis import Separability
from unprobe.analyses.separability.trees import Trees
from unprobe.analyses.spec import CommonSpec

ANALYSES: tuple[type[Analysis[Any]], ...] = (
    *(Probing, Units, Transfer, Picture, Errors, BeyondLayerZero, CodeLength, Monitor, SeveralLabels),
    *(Separability, Trees, Amnesic, Steering, Fairness),
)


def asked_by(spec: CommonSpec) -> list[type[Analysis[Any]]]:
    return [analysis for analysis in ANALYSES if analysis.is_asked(spec)]
