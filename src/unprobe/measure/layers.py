"""One layer's vectors as a job finds them, fold by fold."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from unprobe.activations.stored import LayerFile
from unprobe.arrays import on_disk
from unprobe.keeping import kept
from unprobe.linalg.devices import pick_device
from unprobe.linalg.rows import spans
from unprobe.measure.rows import Rows
from unprobe.probes.layer import Layer

MOST_KEPT_BYTES = 2**28
"""Jobs share each fold's rows and covariance while all of them take about this. Otherwise only the latest is kept."""


class FoldedLayer:
    """`vectors` has a row for each of `labels` or, for a probe over tokens, an array."""

    def __init__(
        self, vectors: np.ndarray, labels: Rows, device: torch.device, scratch: Path, unit_width: int = 1
    ) -> None:
        self.unit_width = unit_width
        self.vectors, self.labels, self.device, self.scratch = vectors, labels, device, scratch
        self._layers: dict[tuple[int, int], Layer] = {}

    def fold(self, number: int, dev_apart: bool = False) -> tuple[Layer, Rows]:
        """As `Rows.in_fold`."""
        labels, order = self.labels.in_fold(number, dev_apart), self.labels.order_in_fold(number)
        train, width = labels.rows("train"), self.vectors.shape[1]
        if (layer := self._layers.get((number, train.stop))) is None:
            if len(self._layers) * 8 * width * (len(labels) + 3 * width) > MOST_KEPT_BYTES:
                self._layers.clear()
            vectors = self.vectors if order is None else _gathered(self.vectors, order, self.scratch)
            layer = self._layers[number, train.stop] = Layer(vectors, train, self.device)
        return layer, labels

    def as_saved(self, dev_apart: bool = False) -> tuple[Layer, Rows]:
        """Under cross-validation, its train is all rows."""
        return self.fold(self.labels.folds.saved, dev_apart)


def _gathered(vectors: np.ndarray, rows: np.ndarray, scratch: Path) -> np.ndarray:
    if vectors.dtype == object:
        return vectors[rows]
    return on_disk(scratch, (vectors[rows[span]] for span in spans(len(rows)))).reshape(-1, vectors.shape[1])


@dataclass(frozen=True)
class LayerInputs:
    """One layer's vectors and the corpus's labels. With `is_grouped`, the bootstrap resamples groups of sentences.

    With a `head`, they are only that one's columns.
    """

    vectors: LayerFile
    corpus_hash: str
    folds_hash: str
    is_grouped: bool
    labels: Path = field(compare=False)
    device: str | None = field(compare=False)
    head: int | None = None

    def open(self, *tasks: str) -> FoldedLayer:
        """The rows that have a label for all these tasks.

        Jobs that follow each other on one layer share them, and so their covariance and their place on a device.
        """
        key = (Layer, self.vectors.checksum, self.vectors.path, self.head, self.labels, self.device)
        labels, layers = kept(key, self._nothing_open)
        rows, own = labels.kept(*tasks), labels.subset(*tasks)
        if (mask := np.packbits(rows).tobytes()) not in layers:
            vectors, scratch = self.vectors.open(len(labels)), self.labels.parent
            width = self.vectors.unit_width
            if self.head is not None:
                vectors = np.ascontiguousarray(vectors[:, self.head * width : (self.head + 1) * width])
            if own is not labels:
                vectors = _gathered(vectors, np.flatnonzero(rows), scratch)
            layers[mask] = FoldedLayer(vectors, own, pick_device(self.device), scratch, width)
        return layers[mask]

    def _nothing_open(self) -> tuple[Rows, dict[bytes, FoldedLayer]]:
        return Rows.load(self.labels), {}
