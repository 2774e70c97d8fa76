"""Checking and converting what users hand to a probe or an eraser."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix, require_finite

MOST_CLASSES = 10_000


class VectorEstimator(BaseEstimator):
    """The base of probes and erasers."""

    def _vectors(self, X: Any, reset: bool, least_rows: int = 1) -> Matrix:
        """X as a finite 2-D array or tensor. A memmap stays on disk, and a tensor where it is."""
        if not reset:
            check_is_fitted(self)
        is_tensor = isinstance(X, torch.Tensor)
        if is_tensor and (X.ndim != 2 or len(X) < least_rows or X.is_complex() or X.is_sparse):
            raise UnprobeError(
                f"X must be dense and real, with shape (rows, dimensions) and {least_rows} or more rows, "
                f"not {X.dtype} {tuple(X.shape)}."
            )
        try:
            X = validate_data(
                self, X, reset=reset, skip_check_array=is_tensor, ensure_all_finite=False, ensure_min_samples=least_rows
            )
        except ValueError as error:
            raise UnprobeError(str(error)) from error
        require_finite(X)
        return X


def label_table(y: Any, rows: int, name: str = "y") -> np.ndarray:
    """Labels as an array of shape (rows, concepts), none missing."""
    if y is None:
        raise UnprobeError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if isinstance(y, torch.Tensor):
        y = y.detach().cpu().double() if y.is_floating_point() else y.cpu()
    table = np.asarray(y)
    if table.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy would turn a missing value among strings into the class "nan".
        table = np.asarray(y, dtype=object)
    if table.ndim not in (1, 2) or 0 in table.shape[1:]:
        raise UnprobeError(f"{name} must have shape (rows,) or (rows, concepts), not {table.shape}.")
    if len(table) != rows:
        raise UnprobeError(f"X has {rows} rows but {name} has {len(table)}.")
    table = table.reshape(rows, -1)
    missing = ~np.isfinite(table) if table.dtype.kind == "f" else pd.isna(table)
    if missing.any():
        raise UnprobeError(f"{name} has a missing value (None, NaN or infinity) at row {missing.any(axis=1).argmax()}.")
    return table


def single_column(y: Any, rows: int, name: str = "y") -> np.ndarray:
    table = label_table(y, rows, name)
    if table.shape[1] != 1:
        raise UnprobeError(f"{name} must hold one label a row, and has {table.shape[1]}.")
    return table[:, 0]


def target_column(y: Any, rows: int, name: str = "y") -> np.ndarray:
    """As `single_column`, with the warning that scikit-learn's estimators give."""
    if np.ndim(y if hasattr(y, "shape") else np.asarray(y, dtype=object)) == 2:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 3)
    return single_column(y, rows, name)


def numbers_of(y: Any, rows: int, name: str = "y") -> np.ndarray:
    column = target_column(y, rows, name)
    try:
        return single_column(column.astype(np.float64), rows, name)
    except ValueError as error:
        raise UnprobeError(f"{name} must hold numbers: {error}.") from error


def encode_classes(labels: np.ndarray, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's position among them."""
    label_ids, found = pd.factorize(labels.astype(np.float64) if labels.dtype == np.float16 else labels)
    if len({isinstance(label, str) for label in found}) > 1:
        raise UnprobeError(f"{name} mixes strings and numbers. Give its classes as one or the other.")
    if fraction := next((x for x in found if isinstance(x, float | np.floating) and x != int(x)), None):
        raise UnprobeError(
            f"Unknown label type: {name} looks continuous (it holds {fraction}), and classes are strings or integers. "
            "The closed-form erasers take continuous=True."
        )
    if len(found) > MOST_CLASSES:
        raise UnprobeError(f"{name} has {len(found):,} classes, over the limit of {MOST_CLASSES:,}.")
    order = np.argsort(found)
    return np.asarray(found[order], dtype=labels.dtype), np.argsort(order)[label_ids]


def require_classes(classes: Any, name: str = "y") -> None:
    if len(classes) < 2:
        raise UnprobeError(f"{name} has only one class ({str(next(iter(classes)))!r}), and at least two are needed.")


def positions_in(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`, or -1."""
    return pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))


def hold_out(X: Matrix, y: np.ndarray, seed: int) -> tuple[Matrix, np.ndarray, Matrix, np.ndarray]:
    """Set a tenth of each class aside as dev data, for a caller who gave none."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    # A class's first example stays, so that no class is lost to training.
    spare = by_class[1:][y[by_class[1:]] == y[by_class[:-1]]]
    if not len(spare):
        raise UnprobeError("Every class has one example, so no dev data can be set aside. Pass dev=(X_dev, y_dev).")
    dev = np.sort(spare[:: min(10, max(1, len(spare) // 2))])
    train = np.setdiff1d(shuffled, dev)
    return X[train], y[train], X[dev], y[dev]


def require_overlap(classes: np.ndarray, labels: np.ndarray, name: str) -> np.ndarray:
    """As `positions_in`, but labels of which none is a class are refused."""
    label_ids = positions_in(classes, labels)
    if (label_ids < 0).all():
        raise UnprobeError(f"No label in {name} (such as {labels[0]!r}) is a training class (such as {classes[0]!r}).")
    return label_ids


def train_and_dev(
    estimator: VectorEstimator, X: Matrix, label_ids: np.ndarray, dev: tuple[Any, Any] | None, classes: Any, seed: int
) -> tuple[tuple[Matrix, np.ndarray], tuple[Matrix, np.ndarray]]:
    """The caller's dev data, checked and coded like the training data, or else a part of the training data."""
    if dev is None:
        X, label_ids, X_dev, dev_label_ids = hold_out(X, label_ids, seed)
        return (X, label_ids), (X_dev, dev_label_ids)
    X_dev = estimator._vectors(dev[0], reset=False)
    return (X, label_ids), (X_dev, require_overlap(classes, single_column(dev[1], len(X_dev), "dev"), "dev"))


def require_whole_numbers(estimator: BaseEstimator, **least: int) -> None:
    """Each keyword names a setting, and gives its least value."""
    for name, lowest in least.items():
        if not isinstance(value := getattr(estimator, name), Integral) or int(value) < lowest:
            raise UnprobeError(f"{name} must be a whole number from {lowest}, not {value!r}.")
