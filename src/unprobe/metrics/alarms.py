"""How a monitor does. Its target's second class is the positive one, and its predicted classes are its flags."""

import numpy as np
from sklearn.metrics import roc_curve

from unprobe.metrics.estimate import Estimate, resampled_share
from unprobe.metrics.predictions import Predictions, Target

ROC_POINTS = 60


def recall(target: Target, flags: Predictions) -> Estimate | None:
    return _flagged_share(target, flags, 1)


def false_positive_rate(target: Target, flags: Predictions) -> Estimate | None:
    return _flagged_share(target, flags, 0)


def _flagged_share(target: Target, flags: Predictions, label_id: int) -> Estimate | None:
    """None if no row of that class is scored."""
    assert flags.classes is not None
    if not (target.is_scored & (target.y == label_id)).any():
        return None
    return resampled_share(np.where(target.y == label_id, flags.classes, np.nan), target)


def roc_points(target: Target, flags: Predictions) -> list[tuple[float, float]]:
    """The best recall at some false-positive rates, which are evenly spread on a log axis from one row in all."""
    if target.has_one_label:
        return []
    rates, recalls, _ = roc_curve(target.y, flags.scores, drop_intermediate=False)
    wanted = np.geomspace(target.repeats / (target.y == 0).sum(), 1, ROC_POINTS)
    chosen = np.unique(np.searchsorted(rates, wanted * (1 + 1e-9), side="right") - 1)
    return list(zip(rates[chosen].tolist(), recalls[chosen].tolist(), strict=True))
