"""Fitting a probe to integer classes by either solver. Shared by `LinearProbe`, INLP and studies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, device_of, read, spans, working_dtype
from unprobe.metrics.predictions import Predictions
from unprobe.probes.adam import solve_adam
from unprobe.probes.descent import Solution
from unprobe.probes.features import Features
from unprobe.probes.newton import finished, is_tiny
from unprobe.probes.objective import Objective
from unprobe.probes.softmax import solve
from unprobe.probes.wide import is_wide

SOLVERS = ("lbfgs", "adam")
TOLERANCE, MOST_ITERATIONS = 2e-3, 1000
"""A stall at this tolerance leaves the objective within 1% of the optimum. Real fits take tens of iterations."""
FEW_ROWS, CLOSER = 2000, 0.1
"""Few rows are cheap to fit more closely. And their test set is small too, so near ties would move its accuracy."""


@dataclass(frozen=True)
class Fit:
    """Scores are `(x - centre) @ slopes.T + intercepts`."""

    slopes: torch.Tensor
    intercepts: torch.Tensor
    centre: torch.Tensor
    solution: Solution

    def scores(self, X: Matrix) -> Iterator[torch.Tensor]:
        for rows in spans(len(X)):
            block = read(X, rows, self.slopes.dtype, self.slopes.device) - self.centre
            with full_precision():
                scores = torch.addmm(self.intercepts, block, self.slopes.T)
            yield scores

    def predict(self, X: Matrix) -> np.ndarray:
        predictions = np.empty(len(X), np.int64)
        for rows, block in zip(spans(len(X)), self.scores(X), strict=True):
            predictions[rows] = block.argmax(dim=1).cpu().numpy()
        return predictions

    def predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        """Each row's class, and its cross-entropy against `y`."""
        predictions, losses = np.empty(len(X), np.int16), np.empty(len(X), np.float32)
        log_odds = np.empty(len(X), np.float32) if len(self.slopes) == 2 else None
        known = (y >= 0) & (y < len(self.slopes))
        for rows, block in zip(spans(len(X)), self.scores(X), strict=True):
            gold = torch.from_numpy(np.where(known[rows], y[rows], 0)).to(block.device)
            predictions[rows] = block.argmax(dim=1).cpu().numpy()
            losses[rows] = torch.nn.functional.cross_entropy(block, gold, reduction="none").cpu().numpy()
            if log_odds is not None:
                log_odds[rows] = (block[:, 1] - block[:, 0]).cpu().numpy()
        return Predictions(classes=predictions, losses=np.where(known, losses, np.nan), scores=log_odds)

    def mean_loss(self, X: Matrix, y: np.ndarray) -> float:
        """Over the rows whose class it has."""
        losses = self.predictions(X, y).losses
        assert losses is not None
        return float(np.nanmean(losses))


def check_settings(solver: str, C: float | None) -> None:
    if solver not in SOLVERS:
        raise UnprobeError(f"Unknown solver {solver!r}. Choose from {', '.join(SOLVERS)}.")
    if C is not None and not 0 < C < float("inf"):
        raise UnprobeError(f"C must be a positive, finite number, not {C!r}.")


@full_precision()
def fit_converged(
    features: Features,
    y: np.ndarray,
    C: float,
    start: torch.Tensor | None = None,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    row_weights: np.ndarray | None = None,
) -> Fit:
    # scikit-learn fits two classes with one weight vector, whose penalty is twice that of a softmax's pair.
    penalty = (2 if y.max() == 1 else 1) / C
    tol = tol * CLOSER if len(y) < FEW_ROWS else tol
    if row_weights is None and (merged := features.merged(y)) and not is_wide(merged[0], y.max() + 1):
        features, y, row_weights = merged
    labels = torch.as_tensor(y, dtype=torch.int64, device=features.device)
    objective = Objective(features, labels, penalty)
    if row_weights is not None:
        # The solver's constants suit rows that count about once each.
        relative = torch.from_numpy(row_weights / row_weights.mean()).to(features.dtype).to(features.device)
        objective = Objective(features, labels, penalty / row_weights.mean(), relative)
    solution = solve(objective, tol, max_iter, start)
    if solution.converged and solution.iterations and is_tiny(objective, solution):
        solution = finished(objective, solution)
    # Adding one vector to every class changes no probability, and the optimum has none of it.
    weights = solution.weights - solution.weights.mean(dim=0)
    return Fit(features.in_source_coordinates(weights[:, :-1]), weights[:, -1], features.mean, solution)


@full_precision()
def start_like(features: Features, slopes: np.ndarray, intercepts: np.ndarray) -> torch.Tensor | None:
    """Weights that score these features much as a probe scores the columns that they were made from.

    None where a regression on a sample of the rows would be a poor guide, or would cost more than it saves.
    """
    if not 0 < 4 * features.width <= features.count or is_wide(features, len(slopes)) or len(features.massive_rows):
        return None
    weights = torch.tensor(np.c_[slopes, intercepts]).to(features.dtype).to(features.device)
    # A probe of two classes is stored as the second's margin over the first.
    weights = torch.cat([-weights, weights]) / 2 if len(weights) == 1 else weights
    at_mean = weights[:, -1] + weights[:, :-1] @ features.mean
    return torch.cat([features.imitation(weights[:, :-1]), at_mean[:, None]], dim=1)


@full_precision()
def fit_adam(
    train: tuple[Matrix, np.ndarray],
    dev: tuple[Matrix, np.ndarray],
    outputs: int,
    seed: int,
    mapping: torch.Tensor | None = None,
    device: torch.device | None = None,
) -> Fit:
    """Train on `X @ mapping`. Adam depends on the coordinates, so these are the full ones, as in the paper."""
    dtype, device = working_dtype(train[0]), device or device_of(train[0])
    X, X_dev = (read(rows, slice(None), dtype, device) for rows, _ in (train, dev))
    if mapping is not None:
        mapping = mapping.to(dtype).to(device)
        X, X_dev = X @ mapping, X_dev @ mapping
    y, y_dev = (torch.as_tensor(labels, dtype=torch.int64, device=device) for _, labels in (train, dev))
    solution = solve_adam(X, y, X_dev, y_dev, outputs, seed)
    slopes = solution.weights[:, :-1] if mapping is None else solution.weights[:, :-1] @ mapping.T
    return Fit(slopes, solution.weights[:, -1], slopes.new_zeros(slopes.shape[1]), solution)
