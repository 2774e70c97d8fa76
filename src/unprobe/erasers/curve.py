"""What an MLP still reads, against how much the vectors change."""

from dataclasses import dataclass

import numpy as np

from unprobe.erasers.covariance import CovarianceProjection, truncated
from unprobe.erasers.leace import LEACE
from unprobe.erasers.readers import mlp_accuracy, variance_changed
from unprobe.linalg.classes import require_room_for_covariances
from unprobe.linalg.rows import Labelled

STEPS = 6
"""The ranks are this many equal steps from LEACE's toward the whole space."""


@dataclass(frozen=True)
class Point:
    """Covariance projection at one rank. The lowest above 0 is plain LEACE."""

    rank: int
    variance_changed: float
    mlp_accuracy: float


def trade_off(train: Labelled, test: Labelled, original_accuracy: float, seed: int) -> list[Point]:
    require_room_for_covariances(int(train[1].max()) + 1, width := train[0].shape[1])
    ranks = np.linspace(LEACE().fit(*train).projection_.rank, width, STEPS, endpoint=False).astype(int)
    deepest = CovarianceProjection(int(ranks[-1])).fit(*train).projection_
    points = [Point(0, 0.0, original_accuracy)]
    for rank in sorted({min(int(rank), deepest.rank) for rank in ranks} - {0}):
        erase = truncated(deepest, rank)
        accuracy = mlp_accuracy(train, test, seed, erase)
        points.append(Point(rank, variance_changed(erase, test[0]), accuracy))
    return points
