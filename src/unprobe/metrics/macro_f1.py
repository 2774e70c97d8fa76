"""F1, averaged over the classes that occur among the labels or the predictions."""

import numpy as np

from unprobe.metrics.by_class import resampled_counts
from unprobe.metrics.estimate import Estimate, ratio
from unprobe.metrics.predictions import Predictions, Target


def macro_f1(target: Target, predictions: Predictions) -> Estimate | None:
    if predictions.classes is None:
        return None
    hits, support, guesses = resampled_counts(target, predictions)
    series = np.nanmean(ratio(2 * hits, support + guesses), axis=1)
    # Resamples lose rare classes, which biases their macro-F1. Their spread is kept, centred on the measured value.
    series[1:] = np.clip(series[1:] + series[0] - series[1:].mean(), 0, 1)
    return Estimate(series).bounded(rows=target.row_count, clusters=target.cluster_count)
