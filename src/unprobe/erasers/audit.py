"""What a fitted eraser changed and what it left, on held-out data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from unprobe.edits.projection import Projection, coordinates
from unprobe.errors import UnprobeError
from unprobe.linalg.bases import Basis
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, read, spans
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, check_settings, fit_converged
from unprobe.probes.inputs import VectorEstimator, encode_classes, positions_in, require_classes, single_column
from unprobe.probes.penalty import readable_C
from unprobe.probes.ranking import MOST_RANKED_ROWS, class_auc, ranks_clearly

NEIGHBOURS = 5
LEAST_AUC_LEAD = 0.05
MOST_REFERENCE_ROWS, MOST_QUERY_ROWS = 25_000, 2_000


@dataclass(frozen=True)
class Audit:
    """Linear erasure is not total erasure: compare the last two accuracies with `majority`.

    Attributes:
        rank: Directions removed.
        variance_changed: Mean squared change of a vector, as a share of the total variance.
        majority: Accuracy of always guessing the most frequent training class.
        linear_accuracy: Accuracy of a linear probe fitted on the erased training vectors.
        class_auc: That probe's one-against-the-rest AUC for each class; 0.5 is chance.
        refit_accuracy: Accuracy of a linear probe fitted on one half of the erased held-out vectors, on the other.
        nonlinear_accuracy: Accuracy of a vote among the five nearest erased training vectors.
        original_accuracy: Accuracy of a linear probe before the erasure.
        original_refit_accuracy: As `refit_accuracy`, with its fewer rows, before the erasure.
        was_readable: Whether the first of those ranks the classes clearly better than chance.
    """

    rank: int
    variance_changed: float
    majority: float
    linear_accuracy: float
    class_auc: dict[Any, float]
    refit_accuracy: float | None
    nonlinear_accuracy: float
    original_accuracy: float | None = None
    original_refit_accuracy: float | None = None
    was_readable: bool | None = None


@full_precision()
def audit(
    eraser: Any, X_train: Any, y_train: Any, X_test: Any, y_test: Any, *, C: float | None = None, seed: int = 0
) -> Audit:
    """Attack a fitted eraser, or a `Projection`. The test rows must be ones that it was not fitted on.

    X has shape (rows, dimensions) and y (rows,). By default the probes' `C` is 0.1, or more for vectors so
    small that this would underfit.
    """
    check_settings("lbfgs", C)
    projection = eraser if isinstance(eraser, Projection) else getattr(eraser, "projection_", None)
    if projection is None:
        raise UnprobeError(f"audit needs a fitted eraser or a Projection, and this {type(eraser).__name__} is neither.")
    checker = VectorEstimator()
    X_train, X_test = checker._vectors(X_train, reset=True), checker._vectors(X_test, reset=True)
    if {X_train.shape[1], X_test.shape[1]} != {projection.dim}:
        raise UnprobeError(
            f"The eraser is for {projection.dim} dimensions, and the vectors have {X_train.shape[1]} (train) "
            f"and {X_test.shape[1]} (test)."
        )
    classes, codes = encode_classes(single_column(y_train, len(X_train), "y_train"), "y_train")
    require_classes(classes, "y_train")
    gold = positions_in(classes, single_column(y_test, len(X_test), "y_test"))
    if (gold < 0).all():
        raise UnprobeError("No label in y_test is a class of y_train.")
    original = Features(X_train)
    C = C or readable_C(original)
    before = fit_converged(original, codes, C)
    del original
    probe = fit_converged(Features(X_train, coordinates(projection)), codes, C)
    found = attack(projection, probe, (X_train, codes), (X_test, gold), classes.tolist(), C, seed)
    ranked = sample_rows(np.random.default_rng(seed), X_test, gold, MOST_RANKED_ROWS)
    return replace(
        found,
        original_accuracy=float(np.mean(before.predict(X_test) == gold)),
        original_refit_accuracy=_refit_accuracy(None, *ranked, C),
        was_readable=ranks_clearly(before, X_test, gold, LEAST_AUC_LEAD),
    )


def attack(
    projection: Projection,
    probe: Fit,
    train: tuple[Matrix, np.ndarray],
    test: tuple[Matrix, np.ndarray],
    classes: list[Any],
    C: float,
    seed: int,
    groups: np.ndarray | None = None,
) -> Audit:
    """The audit, given a probe already fitted on the erased training vectors. `groups` are those of the test rows."""
    generator = np.random.default_rng(seed)
    basis = coordinates(projection)

    sample = partial(sample_rows, generator)
    X, rows = sample(test[0], np.arange(len(test[1])), MOST_RANKED_ROWS)
    ranked = X, test[1][rows]
    return Audit(
        rank=projection.rank,
        variance_changed=variance_changed(projection, test[0]),
        majority=float(np.mean(test[1] == np.bincount(train[1]).argmax())),
        linear_accuracy=float(np.mean(probe.predict(test[0]) == test[1])),
        class_auc={classes[code]: auc for code, auc in class_auc(probe, *ranked).items()},
        refit_accuracy=_refit_accuracy(basis, *ranked, C, None if groups is None else groups[rows]),
        nonlinear_accuracy=_neighbour_accuracy(
            basis, sample(*train, MOST_REFERENCE_ROWS), sample(*test, MOST_QUERY_ROWS)
        ),
    )


def sample_rows(generator: np.random.Generator, X: Matrix, y: np.ndarray, most: int) -> tuple[Matrix, np.ndarray]:
    if len(y) <= most:
        return X, y
    rows = np.sort(generator.choice(len(y), most, replace=False))
    return X[rows], y[rows]


def variance_changed(projection: Projection, X: Matrix) -> float:
    mean = sum(read(X, rows, torch.float64).sum(dim=0) for rows in spans(len(X))) / len(X)
    change = variance = 0.0
    for rows in spans(len(X)):
        block = read(X, rows, torch.float64)
        change += projection.removed(block).square().sum().item()
        variance += (block - mean).square().sum().item()
    return change / variance if variance else 0.0


def halves(count: int, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Runs of rows go to each half in turn: sorted classes reach both halves, and few sentences straddle them.

    Groups are dealt out whole, since a probe that knows a row's group would pass for a leak.
    """
    if groups is None:
        first = np.arange(count) // max(1, min(50, count // 40)) % 2 == 0
    else:
        first = np.isin(groups, np.random.default_rng(0).permutation(np.unique(groups))[::2])
    return np.flatnonzero(first), np.flatnonzero(~first)


def _refit_accuracy(
    basis: Basis | None, X: Matrix, y: np.ndarray, C: float, groups: np.ndarray | None = None
) -> float | None:
    first, scored = halves(len(y), groups)
    fitted = first[y[first] >= 0]
    classes, codes = np.unique(y[fitted], return_inverse=True)
    if len(classes) < 2 or not len(scored):
        return None
    probe = fit_converged(Features(X[fitted], basis), codes, C)
    return float(np.mean(classes[probe.predict(X[scored])] == y[scored]))


def nearest_rows(basis: Basis, X: Matrix, X_queries: Matrix) -> np.ndarray:
    """For each query, its nearest rows of X in the basis's coordinates, nearest first."""
    reference, queries = (read(rows, slice(None), torch.float32) for rows in (X, X_queries))
    centre = reference.mean(dim=0)
    reference, queries = (basis.like(centre).apply(rows - centre) for rows in (reference, queries))
    halved_norms = reference.square().sum(dim=1) / 2
    count = min(NEIGHBOURS, len(reference))
    return torch.cat([(block @ reference.T - halved_norms).topk(count).indices for block in queries.split(256)]).numpy()


def _neighbour_accuracy(basis: Basis, train: tuple[Matrix, np.ndarray], test: tuple[Matrix, np.ndarray]) -> float:
    if basis.width == 0:
        return float(np.mean(test[1] == np.bincount(train[1]).argmax()))
    votes = train[1][nearest_rows(basis, train[0], test[0])]
    # argmax takes the first of equals, so a tie goes to the nearer neighbour.
    winners = (votes[:, :, None] == votes[:, None, :]).sum(axis=2).argmax(axis=1)
    return float(np.mean(votes[np.arange(len(votes)), winners] == test[1]))
