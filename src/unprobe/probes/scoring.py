"""What the probes share that give each class a score, and take probabilities as the softmax of the scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax

from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix, read, spans
from unprobe.probes.base import Classifier
from unprobe.probes.inputs import require_overlap, single_column


class ScoringClassifier(Classifier):
    """A kind needs only `fit` and `_scores`. Rows are read a block at a time."""

    def _scores(self, block: Matrix) -> np.ndarray:
        """One column a class, even for two."""
        raise NotImplementedError

    def _in_blocks(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        X = self._vectors(X, reset=False)
        first = finish(self._scores(X[:1]))
        results = np.empty((len(X), *first.shape[1:]), first.dtype)
        for rows in spans(len(X)):
            results[rows] = finish(self._scores(X[rows]))
        return results

    def _log_probabilities(self, X: Matrix) -> np.ndarray:
        return self._in_blocks(X, lambda scores: log_softmax(scores, axis=1))

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (rows, classes) or, for two classes, the log odds of the second, shape (rows,)."""
        return self._in_blocks(X, lambda scores: scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        return self._in_blocks(X, lambda scores: softmax(scores, axis=1))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row of X, from shape (rows, dimensions) to (rows,)."""
        return self._in_blocks(X, lambda scores: self.classes_[scores.argmax(axis=1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on X (rows, dimensions) and y (rows,). A class that training did not have is scored as wrong."""
        predictions = self.predict(X)
        labels = single_column(y, len(predictions))
        require_overlap(self.classes_, labels, "y")
        return float(np.average(predictions == labels, weights=sample_weight))

    def _contrast(self, rows: np.ndarray, toward: Any) -> np.ndarray:
        """That class's row, less the mean of the others'."""
        classes = self.classes_.tolist()
        if (toward := classes[1] if toward is None and len(classes) == 2 else toward) not in classes:
            raise UnprobeError(f"Give `direction` the class to move toward, of {name_some(map(repr, classes), 20)}.")
        return rows[classes.index(toward)] - np.delete(rows, classes.index(toward), axis=0).mean(axis=0)


def shortest_step(slope: np.ndarray) -> np.ndarray:
    """The one that adds 1 to a score with that slope."""
    return slope / (slope @ slope)


class AffineClassifier(ScoringClassifier):
    """Its scores are `X @ coef_.T + intercept_`. As in scikit-learn, two classes have one row: the second's margin."""

    def direction(self, toward: Any = None) -> np.ndarray:
        """What `Steer` adds to move toward that class, shape (dimensions,). Of two, the default is the second.

        It is the shortest step that adds 1 to the class's score, beside the mean of the others'.
        """
        slopes = np.vstack([np.zeros_like(self.coef_), self.coef_]) if len(self.classes_) == 2 else self.coef_
        return shortest_step(self._contrast(slopes, toward))

    def _keep(self, slopes: np.ndarray, intercepts: np.ndarray) -> None:
        """From one row a class."""
        if len(slopes) == 2:
            slopes, intercepts = slopes[1:] - slopes[:1], intercepts[1:] - intercepts[:1]
        self.coef_, self.intercept_ = slopes, intercepts

    def _scores(self, block: Matrix) -> np.ndarray:
        scores = (read(block, slice(None), torch.float64) @ torch.tensor(self.coef_).T).numpy() + self.intercept_
        return np.hstack([np.zeros_like(scores), scores]) if len(self.classes_) == 2 else scores
