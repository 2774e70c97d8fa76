"""`converged_` means it, and the choice of C follows the vectors' scale."""

import numpy as np
import pytest
import torch
from samples import clusters
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from unprobe import LinearProbe
from unprobe.probes import softmax
from unprobe.probes.features import Features
from unprobe.probes.penalty import choose_C


def with_massive_rows(kind, seed, rows=6000):
    generator = np.random.default_rng(seed)
    y = generator.integers(5, size=rows)
    X = generator.normal(size=(5, 16))[y] / 2 + generator.normal(size=(rows, 16))
    few = generator.choice(rows, 6, replace=False)
    if kind == "one column":
        X[few[:4], 3] += 8000
    elif kind == "one class":
        X[np.flatnonzero(y == 1)[:20], 3] += 8000
    elif kind == "a tenth of the rows":
        X[np.flatnonzero(y < 2)[::4], 3] += 3000
    elif kind == "two columns":
        X[few[:3], 3] += 8000
        X[few[3:], 7] -= 3000
    elif kind == "no column":
        X[few[:4]] += 2000 * generator.normal(size=16)
    return X.astype(np.float32), y


def objective(slopes, intercepts, X, y):
    return 5 * np.square(slopes).sum() - log_softmax(X @ slopes.T + intercepts, axis=1)[np.arange(len(y)), y].sum()


def optimum(X, y):
    """SciPy's exact trust-region method, in float64."""
    rows, one_hot = np.c_[X.astype(float), np.ones(len(X))], np.eye(5)[y]
    penalty = np.tile(np.r_[np.full(X.shape[1], 10.0), 1e-9], 5)

    def value_and_gradient(flat):
        logs = log_softmax(rows @ flat.reshape(5, -1).T, axis=1)
        gradient = ((np.exp(logs) - one_hot).T @ rows).ravel() + penalty * flat
        return penalty @ flat**2 / 2 - (logs * one_hot).sum(), gradient

    def hessian(flat):
        weighted = np.exp(log_softmax(rows @ flat.reshape(5, -1).T, axis=1))[:, :, None] * rows[:, None]
        own = np.einsum("ab,aij->aibj", np.eye(5), weighted.transpose(1, 2, 0) @ rows).reshape(len(flat), -1)
        return own + np.diag(penalty) - weighted.reshape(len(X), -1).T @ weighted.reshape(len(X), -1)

    return minimize(value_and_gradient, np.zeros(len(penalty)), jac=True, hess=hessian, method="trust-exact").fun


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["one column", "one class", "a tenth of the rows", "two columns", "no column"])
def test_massive_rows_do_not_stop_a_probe_short(kind, seed):
    X, y = with_massive_rows(kind, seed)
    probe = LinearProbe().fit(X, y)
    assert probe.converged_
    assert objective(probe.coef_, probe.intercept_, X, y) == pytest.approx(optimum(X, y), rel=0.01)


@pytest.mark.filterwarnings("ignore:The probe had not converged")
def test_a_stall_beside_massive_rows_is_not_called_convergence(monkeypatch):
    examine = softmax.examine
    monkeypatch.setattr(softmax, "examine", lambda *point: (0, examine(*point)[1]))
    X, y = with_massive_rows("one class", 1)
    probe = LinearProbe(max_iter=12).fit(X, y)
    assert objective(probe.coef_, probe.intercept_, X, y) > 1.01 * optimum(X, y) and not probe.converged_


def test_autocast_does_not_blunt_a_probe():
    X, y = clusters()
    X = torch.tensor(X, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        cast = LinearProbe().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(cast, LinearProbe().fit(X, y).predict_proba(X))


def chosen(X, y, grid=None):
    return choose_C(Features(X[:1500]), y[:1500], (X[1500:], y[1500:]), grid)


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_the_chosen_probe_is_the_same_at_any_scale(scale):
    X, y = clusters(rows=2000, spread=0.3)
    plain, scaled = chosen(X, y), chosen(scale * X, y)
    assert scaled.C * scale**2 == pytest.approx(plain.C)
    assert np.mean(scaled.probe.predict(scale * X) == plain.probe.predict(X)) > 0.995


def test_the_search_widens_until_a_faint_column_is_read_but_a_given_grid_does_not():
    generator = np.random.default_rng(0)
    y = (generator.random(2000) < 0.1).astype(int)
    X = np.c_[0.03 * (y + 0.1 * generator.normal(size=2000)), generator.normal(size=(2000, 8))]
    found = chosen(X, y)
    assert found.C > 1
    assert np.mean(found.probe.predict(X[1500:]) == y[1500:]) > 0.99
    given = chosen(X, y, [0.5])
    assert given.C == 0.5
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(X[:1500], y[:1500]).predict(X[1500:])
    np.testing.assert_array_equal(given.probe.predict(X[1500:]), expected)
