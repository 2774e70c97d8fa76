"""The jobs that probe one layer's vectors as they are."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.spec import Recipe
from unprobe.arrays import on_disk
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.keeping import kept
from unprobe.linalg.devices import pick_device
from unprobe.linalg.rows import spans
from unprobe.metrics.predictions import Task
from unprobe.probes.base import Reading, Trained, Tuning
from unprobe.probes.kinds import PROBES
from unprobe.probes.layer import Layer
from unprobe.probes.linear import fit_on_view, reading_of
from unprobe.saved import Origin


@dataclass(frozen=True)
class LayerInputs:
    """One layer's vectors and the corpus's labels: hashes of what they are, and paths to where they are.

    With `is_grouped`, the rows' units are groups of sentences.
    """

    checksum: str
    corpus_hash: str
    recipe: Recipe
    vectors: Path = field(compare=False)
    labels: Path = field(compare=False)
    device: str | None = field(compare=False)
    is_grouped: bool = False

    def open(self, *tasks: str) -> tuple[Layer, Labels]:
        """The rows that have a label for all these tasks.

        Jobs that follow each other on one layer share them, and so their covariance and their place on a device.
        """
        labels, layers = kept((Layer, self.checksum, self.vectors, self.labels, self.device), self._nothing_open)
        rows, own = labels.kept(*tasks), labels.subset(*tasks)
        if (key := np.packbits(rows).tobytes()) not in layers:
            vectors = np.load(self.vectors, mmap_mode="r")
            if own is not labels:
                blocks = (vectors[span][rows[span]] for span in spans(len(rows)))
                vectors = on_disk(self.labels.parent, blocks).reshape(-1, vectors.shape[1])
            layers[key] = Layer(vectors, own.rows("train"), pick_device(self.device))
        return layers[key], own

    def _nothing_open(self) -> tuple[Labels, dict[bytes, Layer]]:
        return Labels.load(self.labels), {}


@dataclass(frozen=True)
class Original:
    """`C` is what dev chose for this task at this layer, and every other condition then uses."""

    reading: Reading
    C: float | None
    at_edge: bool
    probe: FittedFile | None = None


@dataclass(frozen=True)
class FitProbe:
    """One probe at one layer. It is not kept, which is enough for a reference."""

    inputs: LayerInputs
    task: str
    kind: str
    tuning: Tuning

    def trained(self) -> Trained:
        layer, labels = self.inputs.open(self.task)
        return PROBES[self.kind].train(layer, labels.task(self.task), self.tuning)

    def run(self, folder: Path) -> Original:
        trained = self.trained()
        return Original(trained.reading, trained.C, trained.at_edge)


@dataclass(frozen=True)
class ProbeOriginal:
    """A probe on the model's own vectors, which is kept."""

    probe: FitProbe
    origin: Origin

    def run(self, folder: Path) -> Original:
        trained = self.probe.trained()
        trained.probe.origin_ = self.origin
        file = keep_fitted(folder, self.probe.kind, trained.probe.save)
        return Original(trained.reading, trained.C, trained.at_edge, file)


@dataclass(frozen=True)
class ProbeControlTask:
    inputs: LayerInputs
    task: str
    seed: int
    C: float | None

    def run(self, folder: Path) -> Reading:
        layer, labels = self.inputs.open(self.task)
        task = control_task(labels, self.task, self.seed)
        return reading_of(fit_on_view(layer.original, task, self.inputs.recipe.solver, self.C), layer.original, task)


def control_task(labels: Labels, task: str, seed: int) -> Task:
    """Each word type gets one tag, drawn at the task's training frequencies (Hewitt and Liang, 2019)."""
    labels = labels.subset(task)
    types = labels.word_types
    drawn = np.random.default_rng(seed).choice(labels.task(task).train.codes, size=types.max() + 1)[types]
    trained = np.unique(drawn[labels.rows("train")])
    # The tags that no training word drew count as one class, which the probe can never give.
    codes = np.where(np.isin(drawn, trained), np.searchsorted(trained, drawn), len(trained))
    return labels.task_of(codes, tuple(map(str, range(codes.max() + 1))))
