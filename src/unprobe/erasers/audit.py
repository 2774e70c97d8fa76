"""What a fitted eraser changed and what it left, on held-out data."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.projection import Projection, coordinates
from unprobe.erasers.curve import Point, trade_off
from unprobe.erasers.readers import (
    MOST_QUERY_ROWS,
    MOST_REFERENCE_ROWS,
    majority_accuracy,
    mlp_accuracy,
    neighbour_accuracy,
    refit_accuracy,
    sample_rows,
    variance_changed,
    variance_moved,
)
from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Labelled, Matrix, read, working_dtype
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, check_settings, fit_converged
from unprobe.probes.inputs import VectorEstimator, encode_classes, positions_in, require_classes, single_column
from unprobe.probes.penalty import readable_C
from unprobe.probes.ranking import MOST_RANKED_ROWS, class_auc, ranks_clearly

LEAST_AUC_MARGIN = 0.05


@dataclass(frozen=True)
class Audit:
    """What an eraser left. Every accuracy is on held-out rows, and is to be compared with `majority`.

    Attributes:
        rank: The number of directions removed. It is None for an eraser that needs labels.
        variance_changed: The mean squared change of a vector, as a share of the total variance. It can exceed 1 for
            INLP.
        majority: The accuracy of always guessing the commonest training class.
        original_accuracy, was_readable: The accuracy of a linear probe before the erasure, and whether its AUC is
            clearly above chance.
        linear_accuracy, class_auc: The accuracy of a linear probe fitted on the erased training rows, and its AUC for
            each class against the rest, since accuracy hides rare classes.
        refit_accuracy, original_refit_accuracy: That of a linear probe fitted on half of the held-out rows and scored
            on the other half, after and before the erasure.
        nonlinear_accuracy: That of a vote among the five nearest erased training rows.
        mlp_accuracy, original_mlp_accuracy: That of an MLP fitted on the erased training rows, and on the original
            ones.
        needs_labels: Whether the eraser was told each held-out row's label. If so, compare it with no other kind.
        curve: If asked for, the `rank`, `variance_changed` and `mlp_accuracy` of no erasure, LEACE, and covariance
            projection at five more ranks. It shows what it would cost to stop the MLP.
    """

    rank: int | None
    variance_changed: float
    majority: float
    linear_accuracy: float
    class_auc: dict[Any, float]
    refit_accuracy: float | None
    nonlinear_accuracy: float
    original_accuracy: float | None = None
    original_refit_accuracy: float | None = None
    was_readable: bool | None = None
    mlp_accuracy: float | None = None
    original_mlp_accuracy: float | None = None
    needs_labels: bool = False
    curve: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Left:
    """What an edit left: the rows as they were, with its `projection`; or else the rows as it made them."""

    train: Labelled
    test: Labelled
    projection: Projection | None
    variance_changed: float

    @classmethod
    def by_projection(cls, projection: Projection, train: Labelled, test: Labelled) -> "Left":
        return cls(train, test, projection, variance_changed(projection, test[0]))

    @classmethod
    def as_edited(cls, train: Labelled, test: Labelled, original_test: Matrix) -> "Left":
        return cls(train, test, None, variance_moved(original_test, test[0]))


@full_precision()
def audit(
    eraser: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    C: float | None = None,
    seed: int = 0,
    curve: bool = False,
) -> Audit:
    """Measure what a fitted eraser, or its edit, leaves. The test rows must be ones that it was not fitted on.

    X has shape (rows, dimensions) and y (rows,). By default the probes' `C` is 0.1, or more for vectors so
    small that this would underfit. `curve` also shows how much more must change before an MLP fails on y.

    The MLP is not stopped early, but runs until it fits the training rows or for 3,000 steps. For speed, the AUC and
    the refit use a seeded sample of at most 20,000 rows. The neighbours use at most 25,000 training rows and 2,000
    held-out rows, and the MLP uses 25,000 of each. In a study, the two halves of test keep each group whole.
    """
    check_settings("lbfgs", C)
    edit = getattr(eraser, "projection_", None) or getattr(eraser, "edit_", eraser)
    if not isinstance(edit, Projection | ClassMaps):
        raise UnprobeError(f"audit needs a fitted eraser or a Projection, and this {type(eraser).__name__} is neither.")
    checker = VectorEstimator()
    X_train, X_test = checker._vectors(X_train, reset=True), checker._vectors(X_test, reset=True)
    if {X_train.shape[1], X_test.shape[1]} != {edit.dim}:
        raise UnprobeError(
            f"The eraser is for {edit.dim} dimensions, and the vectors have {X_train.shape[1]} (train) "
            f"and {X_test.shape[1]} (test)."
        )
    y_train, y_test = single_column(y_train, len(X_train), "y_train"), single_column(y_test, len(X_test), "y_test")
    classes, label_ids = encode_classes(y_train, "y_train")
    require_classes(classes, "y_train")
    if ((gold := positions_in(classes, y_test)) < 0).all():
        raise UnprobeError("No label in y_test is a class of y_train.")
    train, test, original = (X_train, label_ids), (X_test, gold), Features(X_train)
    C = C or readable_C(original)
    before = fit_converged(original, label_ids, C)
    del original
    if isinstance(edit, Projection):
        left, basis = Left.by_projection(edit, train, test), coordinates(edit)
    else:
        left, basis = Left.as_edited(_edited(edit, train, y_train), _edited(edit, test, y_test), X_test), None
    found = attack(left, fit_converged(Features(left.train[0], basis), label_ids, C), classes.tolist(), C, seed)
    ranked = sample_rows(np.random.default_rng(seed), *test, MOST_RANKED_ROWS)
    unerased = mlp_accuracy(train, test, seed)
    return replace(
        found,
        original_accuracy=float(np.mean(before.predict(X_test) == gold)),
        original_refit_accuracy=refit_accuracy(None, *ranked, C),
        was_readable=ranks_clearly(before, X_test, gold, LEAST_AUC_MARGIN),
        original_mlp_accuracy=unerased,
        curve=trade_off(train, test, unerased, seed) if curve else [],
    )


def _edited(edit: ClassMaps, rows: Labelled, labels: np.ndarray) -> Labelled:
    """In at least float32: half precision would round part of the concept back in."""
    X = read(rows[0], slice(None), working_dtype(rows[0]))
    return edit(X.numpy(), labels), rows[1]


def attack(
    left: Left,
    probe: Fit,
    classes: list[Any],
    C: float,
    seed: int,
    groups: np.ndarray | None = None,
    with_mlp: bool = True,
) -> Audit:
    """The audit, given a probe already fitted on the erased training vectors. `groups` are those of the test rows."""
    train, test, projection = left.train, left.test, left.projection
    basis, sample = coordinates(projection) if projection else None, partial(sample_rows, np.random.default_rng(seed))
    X, rows = sample(test[0], np.arange(len(test[1])), MOST_RANKED_ROWS)
    ranked = X, test[1][rows]
    return Audit(
        rank=projection.rank if projection else None,
        variance_changed=left.variance_changed,
        majority=majority_accuracy(train, test),
        linear_accuracy=float(np.mean(probe.predict(test[0]) == test[1])),
        class_auc={classes[label_id]: auc for label_id, auc in class_auc(probe, *ranked).items()},
        refit_accuracy=refit_accuracy(basis, *ranked, C, None if groups is None else groups[rows]),
        nonlinear_accuracy=neighbour_accuracy(
            basis, sample(*train, MOST_REFERENCE_ROWS), sample(*test, MOST_QUERY_ROWS)
        ),
        mlp_accuracy=mlp_accuracy(train, test, seed, projection) if with_mlp else None,
        needs_labels=projection is None,
    )
