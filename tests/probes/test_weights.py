import numpy as np
import pytest
from samples import clusters
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import compute_sample_weight

from unprobe import LinearProbe, UnprobeError, load


def objective(model, X, y, weights):
    scores = X @ model.coef_.T + model.intercept_
    logs = log_softmax(np.c_[np.zeros(len(X)), scores] if scores.shape[1] == 1 else scores, axis=1)
    return -(weights * logs[np.arange(len(y)), y]).sum() + np.square(model.coef_).sum() / (2 * model.C)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 1: 0.1}])
@pytest.mark.parametrize("classes", [2, 4])
def test_coefficients_are_scikit_learns(classes, class_weight):
    X, y = clusters(classes=classes, spread=0.4)
    weights = np.random.default_rng(0).exponential(3, len(y)) * (np.arange(len(y)) % 7 > 0) * (1 + y)
    ours = LinearProbe(0.1, tol=1e-10, class_weight=class_weight).fit(X, y, sample_weight=weights)
    theirs = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10, class_weight=class_weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, y, weights).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("weighting", ["balanced", "heavy-tailed", "tiny"])
@pytest.mark.parametrize(("rows", "width", "massive"), [(9000, 20, False), (9000, 20, True), (150, 600, False)])
def test_the_default_reaches_the_optimum_by_every_route(rows, width, massive, weighting):
    generator = np.random.default_rng(1)
    y = np.r_[0:4, generator.choice(4, rows - 4, p=[0.9, 0.07, 0.025, 0.005])]
    X = generator.normal(size=(4, width))[y] * 3 / width**0.5 + generator.normal(size=(rows, width))
    X[::900, 3] += 5000 * massive
    weights = {
        "balanced": compute_sample_weight("balanced", y),
        "heavy-tailed": generator.lognormal(0, 2, rows),
        "tiny": np.full(rows, 1e-3),
    }[weighting]
    ours = LinearProbe(0.1).fit(X.astype(np.float32), y, weights)
    best = LogisticRegression(C=0.1, solver="newton-cg" if width > rows else "newton-cholesky", tol=1e-9, max_iter=500)
    assert ours.converged_
    assert objective(ours, X, y, weights) == pytest.approx(objective(best.fit(X, y, weights), X, y, weights), rel=0.01)


def test_weights_by_class_survive_saving(tmp_path):
    X, y = clusters()
    LinearProbe(class_weight={np.int64(1): 3.0}).fit(X, y).save(tmp_path / "probe")
    assert load(tmp_path / "probe").class_weight == {1: 3.0}


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({}, [1.0] * 599, "600 rows but sample_weight has 599"),
        ({}, [1.0] * 599 + [-1.0], "none below zero"),
        ({}, [1.0] * 599 + [np.nan], "missing value"),
        ({"class_weight": {"1": 2}}, None, "'1', which is no class"),
        ({"class_weight": "equal"}, None, "balanced"),
        ({"solver": "adam"}, [1.0] * 600, "takes no weights"),
    ],
)
def test_bad_weights_are_named(settings, weights, message):
    with pytest.raises(UnprobeError, match=message):
        LinearProbe(**settings).fit(*clusters(), sample_weight=weights)
