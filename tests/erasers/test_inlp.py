import numpy as np
import pytest
from samples import clusters
from sklearn.linear_model import LogisticRegression

from unprobe import INLP


def test_projection_is_ben_israels_formula():
    X, y = clusters(rows=900, width=20)
    eraser = INLP(C=0.1, max_rounds=2, margin=-1).fit(X, y, dev=(X, y))
    assert eraser.stop_reason_ == "max_rounds"
    row_spaces, projection = np.zeros((20, 20)), np.eye(20)
    for _ in range(2):
        weights = LogisticRegression(C=0.1, tol=1e-10, max_iter=5000).fit(X @ projection, y).coef_
        row_spaces += np.linalg.pinv(weights, rcond=1e-6) @ weights
        projection = np.eye(20) - np.linalg.pinv(row_spaces, rcond=1e-6) @ row_spaces
    np.testing.assert_allclose(eraser.transform(np.eye(20)), projection, atol=0.01)
    assert [step["rank"] for step in eraser.history_] == [0, 3, 6]


def test_it_stops_at_majority():
    X, y = clusters(rows=6000, width=40, classes=3)
    eraser = INLP().fit(X[:4000], y[:4000], dev=(X[4000:], y[4000:]))
    majority = np.mean(y[4000:] == np.bincount(y[:4000]).argmax())
    accuracies = [step["dev_accuracy"] for step in eraser.history_]
    assert eraser.stop_reason_ == "majority"
    assert accuracies[-1] <= majority + 0.01 < min(accuracies[:-1])


@pytest.mark.parametrize("solver", ["lbfgs", "adam"])
def test_guard_and_collapse(solver):
    X, y = clusters(width=8, classes=6, spread=2)
    guarded = INLP(solver=solver).fit(X, y)
    assert guarded.stop_reason_ == "guard"
    assert guarded.projection_.rank == {"lbfgs": 5, "adam": 6}[solver]
    unguarded = INLP(solver=solver, guard=False).fit(X, y)
    assert (unguarded.stop_reason_, unguarded.projection_.rank) == ("collapsed", 8)
    assert not unguarded.transform(X).any()


def test_guard_counts_only_directions_with_variance():
    X, y = clusters(width=5, classes=6, spread=2)
    embedded = (X @ np.random.default_rng(0).normal(size=(5, 30)) + 3).astype(np.float32)
    assert INLP().fit(embedded, y).projection_.rank == 0
    assert not INLP(guard=False).fit_transform(embedded, y).any()
