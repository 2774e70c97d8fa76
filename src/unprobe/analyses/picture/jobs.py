"""Placing some test rows in two planes, whose axes come from train alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from unprobe.arrays import Array
from unprobe.jobs.files import FittedFile
from unprobe.linalg.rows import read
from unprobe.loading import load
from unprobe.measure.probe_jobs import LayerInputs
from unprobe.probes.linear import LinearProbe
from unprobe.probes.ridge import RidgeProbe
from unprobe.probes.statistics import SAMPLE_ROWS, sample_of

MOST_POINTS = 1000
"""More would hide each other."""


@dataclass(frozen=True)
class Points:
    """`rows` are positions in test. The other two have shape (rows, 2)."""

    rows: Array
    principal: Array
    probed: Array


@dataclass(frozen=True)
class PlacePoints:
    inputs: LayerInputs
    task: str
    probe: FittedFile

    def run(self, folder: Path) -> Points:
        layer, labels = self.inputs.open(self.task)
        probe, test = load(folder / self.probe), layer.vectors[labels.rows("test")]
        assert isinstance(probe, LinearProbe | RidgeProbe)
        statistics, rows = layer.original.train, sample_of(torch.arange(len(test)), MOST_POINTS).numpy()
        # A few massive rows would take both axes.
        train = read(statistics.X, sample_of(statistics.ordinary_rows(), SAMPLE_ROWS).numpy(), torch.float64).numpy()
        shown, slopes = read(test, rows, torch.float64).numpy(), np.atleast_2d(probe.coef_)
        if len(slopes) > 1:
            probed = _principal(train @ slopes.T, shown @ slopes.T)
        else:
            inverse = np.linalg.pinv(slopes)
            across = _principal(*(each - each @ inverse @ slopes for each in (train, shown)))
            probed = np.c_[shown @ slopes[0] + probe.intercept_, across[:, 0]]
        return Points(rows, _principal(train, shown), probed)


def _principal(train: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """`shown` along the two directions in which `train` varies most."""
    centre = train.mean(axis=0)
    axes = randomized_svd(train - centre, 2, n_iter=10, random_state=0)[2]
    return np.pad((shown - centre) @ axes.T, ((0, 0), (0, 2 - len(axes))))
