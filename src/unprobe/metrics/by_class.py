"""Recall, precision and F1 of each class."""

from dataclasses import dataclass

import numpy as np

from unprobe.metrics.estimate import Estimate, ratio, resampled_sums
from unprobe.metrics.predictions import Predictions, Target


@dataclass(frozen=True)
class ClassScores:
    rows: int
    recall: Estimate
    precision: Estimate
    f1: Estimate


def resampled_counts(target: Target, predictions: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's rows that are right, its rows, and its predictions. Each has shape (1 + resamples, classes)."""
    assert predictions.classes is not None
    count, ones = len(target.classes), np.ones(len(target.y))
    hits = resampled_sums(predictions.hits(target), target, target.y, count)
    return hits, resampled_sums(ones, target, target.y, count), resampled_sums(ones, target, predictions.classes, count)


def by_class(target: Target, predictions: Predictions) -> dict[str, ClassScores]:
    """For each class that occurs among the labels or the predictions."""
    hits, support, guesses = resampled_counts(target, predictions)

    def share(part: np.ndarray, whole: np.ndarray, counted: np.ndarray) -> Estimate:
        clusters = target.clusters[counted & target.is_scored]
        rows = max(len(clusters) // target.repeats, 1)
        return Estimate(ratio(part, whole)).bounded(rows=rows, clusters=len(np.unique(clusters)))

    scores = {}
    for at in np.flatnonzero(support[0] + guesses[0]):
        is_label, is_predicted = target.y == at, np.asarray(predictions.classes) == at
        scores[target.classes[at]] = ClassScores(
            rows=round(support[0, at]),
            recall=share(hits[:, at], support[:, at], is_label),
            precision=share(hits[:, at], guesses[:, at], is_predicted),
            f1=share(2 * hits[:, at], support[:, at] + guesses[:, at], is_label | is_predicted),
        )
    return scores
