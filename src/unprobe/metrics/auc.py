"""The area under the ROC curve, for two classes."""

import numpy as np

from unprobe.metrics.estimate import Estimate, ratio, remembered, resampled_sums
from unprobe.metrics.predictions import Predictions, Target

MOST_STEPS = 500
"""Resamples rank the rows in this many steps, so that their cost does not grow with the rows."""


@remembered
def auc(target: Target, predictions: Predictions) -> Estimate | None:
    """Rows of a class that train lacks are left out."""
    if predictions.scores is None:
        return None
    _, ranks = np.unique(predictions.scores, return_inverse=True)
    count, classes = int(ranks.max()) + 1, [target.is_scored & (target.y == label_id) for label_id in (0, 1)]
    exact = _area(*(np.bincount(ranks, members)[None] for members in classes))[0]
    steps = min(count, MOST_STEPS)
    series = _area(*(resampled_sums(members, target, ranks * steps // count, steps) for members in classes))
    rarer = target.clusters[min(classes, key=np.sum)]
    return Estimate(np.clip(series + (exact - series[0]), 0, 1)).bounded(
        rows=len(rarer), clusters=len(np.unique(rarer))
    )


def _area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From each class's rows at each rank, shape (samples, ranks). A tie counts as half."""
    up_to = np.cumsum(first, axis=1)
    outranked = np.einsum("ij,ij->i", second, up_to) - np.einsum("ij,ij->i", second, first) / 2
    return ratio(outranked, up_to[:, -1] * second.sum(axis=1))
