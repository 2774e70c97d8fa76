"""What a fitted eraser left of a quantity, on held-out data."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import r2_score

from unprobe.edits.projection import Projection, coordinates
from unprobe.erasers.readers import (
    MOST_QUERY_ROWS,
    MOST_REFERENCE_ROWS,
    halves,
    nearest_rows,
    sample_rows,
    variance_changed,
)
from unprobe.linalg.bases import Basis
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Labelled
from unprobe.probes.features import Features
from unprobe.probes.ranking import MOST_RANKED_ROWS
from unprobe.probes.ridge import best_ridge, fit_ridge

FEWEST_ROWS = 20
"""With fewer, a fifth of them is too little to choose a penalty on."""


@dataclass(frozen=True)
class NumericAudit:
    """As `Audit`, with R² in the place of accuracy and ridge regression in that of the probe. 0 is no reading."""

    rank: int
    variance_changed: float
    original_r2: float | None
    linear_r2: float | None
    original_refit_r2: float | None
    refit_r2: float | None
    nonlinear_r2: float


@full_precision()
def audit_numbers(
    projection: Projection, train: Labelled, test: Labelled, seed: int, groups: np.ndarray | None = None
) -> NumericAudit:
    basis, sample = coordinates(projection), partial(sample_rows, np.random.default_rng(seed))
    X, ranked = sample(test[0], np.arange(len(test[1])), MOST_RANKED_ROWS)
    y, reference = test[1][ranked], sample(*train, MOST_REFERENCE_ROWS)
    first, second = ((X[rows], y[rows]) for rows in halves(len(y), None if groups is None else groups[ranked]))
    queries, gold = sample(*test, MOST_QUERY_ROWS)
    return NumericAudit(
        projection.rank,
        variance_changed(projection, test[0]),
        original_r2=_ridge_r2(None, reference, test),
        linear_r2=_ridge_r2(basis, reference, test),
        original_refit_r2=_ridge_r2(None, first, second),
        refit_r2=_ridge_r2(basis, first, second),
        nonlinear_r2=float(r2_score(gold, reference[1][nearest_rows(basis, reference[0], queries)].mean(axis=1))),
    )


def _ridge_r2(basis: Basis | None, fitted: Labelled, scored: Labelled) -> float | None:
    """The penalty is chosen on the vectors as they were, on a fifth of the rows that are then all fitted."""
    X, y = fitted
    if len(y) < FEWEST_ROWS or len(scored[1]) < 2:
        return None
    dev, rest = (np.flatnonzero((np.arange(len(y)) % 5 == 0) == is_dev) for is_dev in (True, False))
    alpha, _ = best_ridge(Features(X[rest]), y[rest], (X[dev], y[dev]))
    [fit] = fit_ridge(Features(X, basis), y, [alpha])
    return float(r2_score(scored[1], fit.predict(scored[0])))
