"""A linear probe on only the few units that best tell the classes apart (Gurnee et al., 2023)."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from unprobe.linalg.rows import Matrix, read, spans, working_dtype
from unprobe.metrics.predictions import Task
from unprobe.probes.base import Trained, Tuning
from unprobe.probes.features import Features
from unprobe.probes.fitting import check_settings, fit_converged
from unprobe.probes.inputs import encode_classes, require_classes, require_whole_numbers, target_column
from unprobe.probes.layer import Layer
from unprobe.probes.scoring import AffineClassifier
from unprobe.probes.units import best_first, columns_of, unit_scores

FEW_COLUMNS = 25
"""Up to this many standardised columns have a C of 1. More are easier to overfit, and get less in proportion."""


def usual_C(columns: int) -> float:
    return min(1.0, FEW_COLUMNS / columns)


def spreads(X: torch.Tensor) -> torch.Tensor:
    """Each column's standard deviation, or 1 if it has none."""
    deviations = X.std(dim=0, correction=0)
    return torch.where(deviations > 1e-6 * X.abs().amax(dim=0), deviations, 1)


class SparseProbe(AffineClassifier):
    """Softmax regression on the `k` units whose variance the classes best explain, each standardised.

    Args:
        k: How many units. If there are fewer, it takes all.
        C: The inverse of the L2 penalty. By default 1, or 25 over the number of columns if that is less.
        unit_width: The columns of one unit: `Encoder.unit_width` for heads, and 1 for neurons or SAE features.

    Attributes:
        units_: The chosen units, the best first.
        classes_, coef_, intercept_, C_, converged_, origin_: As in `LinearProbe`. `coef_` is 0 at every other unit.

    Example:
        >>> SparseProbe(k=1).fit(X, y).units_
    """

    kind, title = "sparse", "sparse probe"
    classes_: np.ndarray

    def __init__(self, k: int = 16, *, C: float | None = None, unit_width: int = 1) -> None:
        self.k = k
        self.C = C
        self.unit_width = unit_width

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the units and fit, on X of shape (rows, dimensions) and y of shape (rows,)."""
        check_settings("lbfgs", self.C)
        require_whole_numbers(self, k=1)
        X = self._vectors(X, reset=True)
        self.classes_, label_ids = encode_classes(target_column(y, len(X)))
        require_classes(self.classes_)
        self._fit_on(best_first(unit_scores(X, label_ids, self.unit_width)[0]), X, label_ids)
        if not self.converged_:
            warnings.warn("The probe had not converged.", ConvergenceWarning, 2)
        return self

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """For a study: with the k that does best on dev."""
        (X, y), fits = layer.original.labelled(task.train), []
        ranked = best_first(unit_scores(X, y, tuning.unit_width)[0])
        for k in sorted(tuning.top_k):
            probe = cls(k, unit_width=tuning.unit_width)
            probe.classes_, probe.n_features_in_ = np.array(task.trained_classes, object), layer.width
            probe._fit_on(ranked, X, y)
            fits.append(Trained(probe, replace(probe._result(layer.original, task), C=probe.C_, top_k=k)))
        return max(fits, key=lambda fit: fit.result.dev.merit)

    def _fit_on(self, ranked: np.ndarray, X: Matrix, label_ids: np.ndarray) -> None:
        self.units_ = ranked[: self.k].copy()
        columns = columns_of(self.units_, self.unit_width)
        chosen = torch.cat([read(X[rows][:, columns], slice(None), working_dtype(X)) for rows in spans(len(X))])
        scale, self.C_ = spreads(chosen), self.C or usual_C(len(columns))
        fit = fit_converged(Features(chosen.div_(scale)), label_ids, self.C_)
        own, intercepts, centre = (part.double().numpy() for part in (fit.slopes, fit.intercepts, fit.centre))
        slopes = np.zeros((len(own), X.shape[1]))
        slopes[:, columns] = own / scale.numpy()
        self._keep(slopes, intercepts - own @ centre)
        self.converged_ = fit.solution.converged

    def _scores(self, block: Matrix) -> np.ndarray:
        columns = columns_of(self.units_, self.unit_width)
        scores = (
            read(block[:, columns], slice(None), torch.float64).numpy() @ self.coef_[:, columns].T + self.intercept_
        )
        return np.hstack([np.zeros_like(scores), scores]) if len(self.classes_) == 2 else scores
