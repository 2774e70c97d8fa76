"""Few rows of many dimensions, for which no width x width matrix may be built."""

import numpy as np
import pytest
import torch
from shapes import LargestTensor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unprobe import LEACE, LinearProbe, MLPProbe, audit
from unprobe.edits.projection import Projection, coordinates
from unprobe.linalg import devices
from unprobe.probes import wide
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged

ROWS, WIDTH = 60, 900


def wide_data(change="none", classes=3, rows=ROWS, width=WIDTH):
    generator = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = generator.normal(size=(rows, width)) + 0.1 * generator.normal(size=(classes, width))[y]
    if change == "uneven columns":
        X *= 10.0 ** generator.uniform(-2, 2, width)
    elif change == "massive rows":
        X[:3, 7] += 8000
    elif change == "twins that disagree":
        X[:10] = X[1:11][::-1].copy()
    return {"small": X / 100, "large": X * 100, "far away": X + 1000}.get(change, X).astype(np.float32), y


def objective(model, X, y):
    return log_loss(y, model.predict_proba(X), normalize=False) + np.square(model.coef_).sum() / (2 * model.C)


def optimum(X, y):
    """Newton's method in float64, in the span of the rows."""
    left, sizes, _ = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    model = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-12, max_iter=1000).fit(left * sizes, y)
    return objective(model, left * sizes, y)


@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "change", ["none", "small", "large", "far away", "uneven columns", "massive rows", "twins that disagree"]
)
def test_a_wide_probe_reaches_the_optimum(change, classes):
    X, y = wide_data(change, classes)
    probe = LinearProbe(0.1).fit(X, y)
    assert probe.converged_ and objective(probe, X, y) == pytest.approx(optimum(X, y), rel=0.01)


@pytest.mark.parametrize(("rows", "width"), [(ROWS, WIDTH), (300, 250)])
def test_a_descent_that_proves_nothing_goes_on_with_the_covariance(monkeypatch, rows, width):
    X, y = wide_data("uneven columns", rows=rows, width=width)
    assert wide.is_wide(Features(X), 3)
    monkeypatch.setattr(wide, "MOST_ITERATIONS", 2)
    probe = LinearProbe(0.1).fit(X, y)
    assert probe.converged_ and objective(probe, X, y) == pytest.approx(optimum(X, y), rel=0.01)


def test_a_wide_probe_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning):
        assert not LinearProbe(max_iter=2).fit(*wide_data()).converged_


def test_a_wide_probe_reads_no_rounding_residue():
    _, y = wide_data()
    residue = np.float32(1000) + np.eye(WIDTH, dtype=np.float32)[y] * np.spacing(np.float32(1000))
    assert LinearProbe(C=1e9).fit(residue, y).score(residue, y) == pytest.approx(1 / 3)
    assert LinearProbe().fit(np.zeros_like(residue), y).n_iter_ == 0


def test_streamed_wide_rows_give_the_same_probe(monkeypatch):
    X, y = wide_data()
    basis = coordinates(LEACE().fit(X, y == 0).projection_)
    held = fit_converged(Features(X, basis), y, 0.1, tol=1e-5)
    monkeypatch.setattr(devices, "RESIDENT_BYTES", 0)
    streamed = fit_converged(Features(X, basis), y, 0.1, tol=1e-5)
    torch.testing.assert_close(streamed.slopes, held.slopes, atol=1e-4, rtol=0)


def test_probing_erasing_and_auditing_build_no_square_matrix():
    X, y = wide_data()
    with LargestTensor() as largest:
        found = audit(LEACE().fit(X[:45], y[:45]), X[:45], y[:45], X[45:], y[45:])
    assert largest.entries <= WIDTH * MLPProbe().hidden < WIDTH**2 / 4
    assert found.linear_accuracy == found.majority < found.original_accuracy


@pytest.mark.parametrize("rank", [0, 1, 5, 30, 40])
def test_coordinates_are_those_of_the_erased_vectors_in_an_orthonormal_basis(rank):
    generator = torch.Generator().manual_seed(rank)
    left, right, X = (
        torch.randn(*shape, generator=generator, dtype=torch.float64) for shape in ((40, rank), (rank, 40), (50, 40))
    )
    projection = Projection(left, torch.linalg.solve(right @ left, right), torch.zeros(40))
    basis = coordinates(projection)
    reduced, erased = basis.apply(X), projection(X)
    assert reduced.shape == (50, 40 - rank)
    torch.testing.assert_close(reduced @ reduced.T, erased @ erased.T)
    torch.testing.assert_close(X @ basis.matrix, reduced)
    torch.testing.assert_close(basis.lift(reduced), reduced @ basis.matrix.T)
