"""The jobs that score a probe on another set."""

from dataclasses import dataclass
from pathlib import Path

from unprobe.analyses.probing.jobs import FitProbe, LayerInputs
from unprobe.jobs.files import FittedFile
from unprobe.loading import load
from unprobe.metrics.predictions import Predictions
from unprobe.probes.base import Probe, predictions_of


def _scored(probe: Probe, other: LayerInputs, task: str) -> Predictions:
    layer, labels = other.open(task)
    return predictions_of(probe, layer.vectors, labels.task(task).test.codes)


@dataclass(frozen=True)
class ScoreSaved:
    probe: FittedFile
    other: LayerInputs
    task: str

    def run(self, folder: Path) -> Predictions:
        probe = load(folder / self.probe)
        assert isinstance(probe, Probe)
        return _scored(probe, self.other, self.task)


@dataclass(frozen=True)
class ScoreReference:
    """A reference's probe is not kept, so it is fitted again."""

    probe: FitProbe
    other: LayerInputs

    def run(self, folder: Path) -> Predictions:
        return _scored(self.probe.trained().probe, self.other, self.probe.task)
