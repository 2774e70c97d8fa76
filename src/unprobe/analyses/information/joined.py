"""The job of conditional probing (Hewitt et al., 2021): one probe on the vectors of several layers, side by side."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.probing.jobs import LayerInputs
from unprobe.arrays import on_disk
from unprobe.linalg.rows import is_constant, read, spans
from unprobe.probes.base import Reading
from unprobe.probes.fitting import Fit
from unprobe.probes.layer import Layer
from unprobe.probes.least_loss import least_loss_fit
from unprobe.probes.linear import reading_of
from unprobe.probes.ridge import best_ridge


@dataclass(frozen=True)
class ProbeJoined:
    layers: tuple[LayerInputs, ...]
    task: str
    grid: tuple[float, ...] | None

    def run(self, folder: Path) -> Reading:
        layers, labels = zip(*(inputs.open(self.task) for inputs in self.layers), strict=True)
        task, view = labels[0].task(self.task), _joined(layers, self.layers[0].labels.parent).original
        dev = view.labelled(task.dev)

        def dev_loss(fit: Fit) -> float:
            losses = fit.predictions(*dev).losses
            assert losses is not None
            return float(np.nanmean(losses))

        if task.train.is_numeric:
            return reading_of(best_ridge(view.features, task.train.codes, dev)[1], view, task)
        return reading_of(least_loss_fit(view.features, task.train.codes, dev_loss, self.grid), view, task)


def _joined(layers: tuple[Layer, ...], scratch: Path) -> Layer:
    """Each at the same scale, so that one penalty suits them all, and a layer joined to its copy is the layer alone."""

    def scale(layer: Layer) -> float:
        if is_constant(layer.vectors[layer.train]):
            # What varies there is rounding, which must not be magnified.
            return 0.0
        return (len(layers) * layer.original.train.typical_variance) ** -0.5

    scales, count = {layer: scale(layer) for layer in layers}, len(layers[0].vectors)
    blocks = (
        np.hstack([read(layer.vectors, rows, torch.float32).numpy() * scales[layer] for layer in layers])
        for rows in spans(count)
    )
    return Layer(on_disk(scratch, blocks).reshape(count, -1), layers[0].train, layers[0].device)
