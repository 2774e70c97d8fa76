"""Ridge regression: the linear probe of a numeric task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin

from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, read, spans
from unprobe.linalg.subspaces import add_upper_gram, mirrored
from unprobe.metrics.predictions import Predictions, Task
from unprobe.probes.base import Probe, Trained, Tuning
from unprobe.probes.descent import Solution
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit
from unprobe.probes.inputs import numbers_of
from unprobe.probes.layer import Layer

POWERS = range(-2, 8)
"""The penalties tried, in powers of ten from a typical column's variance: from next to none to all but a constant."""


@dataclass(frozen=True)
class RidgeFit(Fit):
    def predict(self, X: Matrix) -> np.ndarray:
        return np.concatenate([block[:, 0].numpy() for block in self.scores(X)])

    def predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        return Predictions(numbers=self.predict(X))


@full_precision()
def fit_ridge(features: Features, y: np.ndarray, alphas: Sequence[float]) -> list[RidgeFit]:
    """One for each penalty, exactly, in float64. With fewer rows than dimensions, it solves for a weight a row."""
    blocks = (features.reduce(features.stored(rows)).cpu().double() for rows in spans(features.count))
    centred, is_wide = torch.from_numpy(y - y.mean())[:, None], features.count < features.width
    if is_wide:
        X = torch.cat(list(blocks))
        products, right_side = X @ X.T, centred
    else:
        products, right_side = centred.new_zeros(features.width, features.width), centred.new_zeros(features.width, 1)
        for block, values in zip(blocks, (centred[rows] for rows in spans(features.count)), strict=True):
            add_upper_gram(products, block)
            right_side += block.T @ values
        products = mirrored(products)
    fits, mean, centre = [], centred.new_tensor([y.mean()]), features.mean.cpu().double()
    for alpha in alphas:
        solved = torch.linalg.solve(products + alpha * torch.eye(len(products), dtype=torch.float64), right_side)
        weights = (X.T @ solved if is_wide else solved).T
        slopes = features.in_source_coordinates(weights.to(features.dtype).to(features.device)).cpu().double()
        fits.append(RidgeFit(slopes, mean, centre, Solution(weights, 0, True)))
    return fits


def penalties_for(features: Features) -> list[float]:
    scale = round(math.log10(features.statistics.typical_variance))
    return [10.0 ** (scale + power) for power in POWERS]


def best_ridge(
    features: Features, y: np.ndarray, dev: tuple[Matrix, np.ndarray], alphas: Sequence[float] = ()
) -> tuple[float, RidgeFit]:
    """The penalty with the least squared error on dev, and its fit."""
    alphas = alphas or penalties_for(features)
    fits = zip(alphas, fit_ridge(features, y, alphas), strict=True)
    return min(fits, key=lambda pair: np.square(pair[1].predict(dev[0]) - dev[1]).mean())


class RidgeProbe(RegressorMixin, Probe):
    """Least squares with an L2 penalty, solved exactly. `score` is R².

    A study tries ten powers of ten that suit the vectors' scale as `alpha`, and takes the one with the least squared
    error on dev. Its own list of `C` does not apply.

    Args:
        alpha: The penalty, as in scikit-learn's `Ridge`.

    Attributes:
        coef_, intercept_: As in `Ridge`.
        origin_: As in `LinearProbe`.

    Example:
        >>> RidgeProbe(alpha=100).fit(X, latitude).score(X_test, latitude_test)
    """

    kind, title, reads_numbers = "ridge", "ridge probe", True

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (rows, dimensions) and numbers y of shape (rows,)."""
        if not 0 < self.alpha < math.inf:
            raise UnprobeError(f"alpha must be a positive, finite number, not {self.alpha!r}.")
        X = self._vectors(X, reset=True)
        return self._adopt(*fit_ridge(Features(X), numbers_of(y, len(X)), [self.alpha]))

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """For a study: the penalty is chosen on dev, and reported as C, its inverse."""
        view, alphas = layer.original, [1 / C for C in tuning.grid or ()]
        alpha, fit = best_ridge(view.features, task.train.y, view.labelled(task.dev), alphas)
        probe = cls(alpha)._adopt(fit)
        probe.n_features_in_ = layer.width
        return Trained(probe, replace(probe._result(view, task), C=1 / alpha))

    def _adopt(self, fit: RidgeFit) -> Self:
        self.coef_ = fit.slopes[0].numpy()
        self.intercept_ = float(fit.intercepts[0] - fit.slopes[0] @ fit.centre)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row of X, from shape (rows, dimensions) to (rows,)."""
        X = self._vectors(X, reset=False)
        blocks = (read(X, rows, torch.float64).numpy() for rows in spans(len(X)))
        return np.concatenate([block @ self.coef_ for block in blocks]) + self.intercept_

    def direction(self) -> np.ndarray:
        """What `Steer` adds: the shortest step that adds 1 to the prediction, shape (dimensions,)."""
        return self.coef_ / (self.coef_ @ self.coef_)

    def _predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        return Predictions(numbers=self.predict(X))
