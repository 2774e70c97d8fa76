"""The metrics that are a mean over rows."""

from unprobe.metrics.estimate import Estimate, remembered, resampled_mean, resampled_share
from unprobe.metrics.predictions import Predictions, Target


@remembered
def accuracy(target: Target, predictions: Predictions) -> Estimate:
    return resampled_share(predictions.hits(target), target)


def cross_entropy(target: Target, predictions: Predictions) -> Estimate | None:
    return None if predictions.losses is None else resampled_mean(predictions.losses, target)


def divergence(target: Target, predictions: Predictions) -> Estimate | None:
    return None if predictions.divergences is None else resampled_mean(predictions.divergences, target)


def state_change(target: Target, predictions: Predictions) -> Estimate | None:
    return None if predictions.changes is None else resampled_mean(predictions.changes, target)
