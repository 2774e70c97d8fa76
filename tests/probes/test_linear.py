import numpy as np
import pytest
import torch
from samples import clusters
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unprobe import LEACE, LinearProbe, UnprobeError
from unprobe.edits.projection import coordinates
from unprobe.linalg import devices
from unprobe.probes import features
from unprobe.probes.adam import solve_adam
from unprobe.probes.fitting import fit_converged
from unprobe.probes.objective import Objective


def objective(model, X, y):
    return log_loss(y, model.predict_proba(X), normalize=False) + np.square(model.coef_).sum() / (2 * model.C)


def exact(X, y, C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10, max_iter=200).fit(X, y)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("C", [0.01, 1.0])
def test_coefficients_are_scikit_learns(classes, C):
    X, y = clusters(classes=classes, spread=0.4)
    ours, theirs = LinearProbe(C, tol=1e-10).fit(X, y), exact(X, y, C)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [40, 600, 9000])
@pytest.mark.parametrize("change", ["none", "small", "large", "one column", "far away", "outliers"])
def test_default_reaches_the_optimum_at_any_scale(change, rows, dtype):
    X, y = clusters(rows=rows, width=20, classes=6, spread=0.3)
    X = {
        "none": X,
        "small": X * 1e-3,
        "large": X * (1e3 if rows > 40 else 10),
        "one column": X * np.r_[1e4, np.ones(19)],
        "far away": X + 1e3,
        "outliers": X + 100 * (np.arange(rows) % 15 == 0)[:, None],
    }[change].astype(dtype)
    ours, centred = LinearProbe(0.1).fit(X, y), X - X.mean(axis=0, dtype=np.float64)
    assert ours.converged_
    assert objective(ours, X, y) == pytest.approx(objective(exact(centred, y, 0.1), centred, y), rel=0.005)


def test_streaming_gives_the_resident_fit(monkeypatch):
    X, y = clusters(rows=5000)
    basis = coordinates(LEACE().fit(X, y % 2).projection_)
    resident = fit_converged(features.Features(X, basis), y, 0.1)
    monkeypatch.setattr(devices, "RESIDENT_BYTES", 0)
    torch.testing.assert_close(fit_converged(features.Features(X, basis), y, 0.1).slopes, resident.slopes)


@pytest.mark.parametrize("keep", ["rest", "removed"])
def test_reduced_coordinates_give_the_probe_of_the_mapped_vectors(keep):
    X, y = clusters(classes=6, spread=0.5)
    projection = LEACE().fit(X, y % 3).projection_
    mapped = projection(X) if keep == "rest" else projection.removed(X)
    fit = fit_converged(features.Features(X, coordinates(projection, keep)), y, 0.1, tol=1e-10)
    np.testing.assert_allclose(next(fit.scores(X)).softmax(1), exact(mapped, y, 0.1).predict_proba(mapped), atol=1e-4)


def test_rounding_residue_is_not_read():
    _, y = clusters(rows=2000)
    residue = np.float32(1000) + np.eye(4, dtype=np.float32)[y] * np.spacing(np.float32(1000))
    assert LinearProbe(C=1e9).fit(residue, y).score(residue, y) == 0.25
    signal = 1000 + np.eye(4, dtype=np.float32)[y]
    assert LinearProbe(C=1e9).fit(signal, y).score(signal, y) == 1


def test_adam_is_torchs_own_training_loop():
    X, y = (torch.tensor(part) for part in clusters(rows=300, spread=0.3))
    X = X.float()
    ours = solve_adam(X[:250], y[:250], X[250:], y[250:], 5, seed=3)
    start = (2 * torch.rand(5, 13, generator=torch.Generator().manual_seed(3)) - 1) / 12**0.5
    layer = torch.nn.Linear(12, 5)
    layer.load_state_dict({"weight": start[:, :-1], "bias": start[:, -1]})
    optimiser, losses = torch.optim.AdamW(layer.parameters(), lr=0.01), []
    while len(losses) < 100 and (len(losses) < 5 or min(losses[-4:]) < min(losses[:-4])):
        for rows, labels in zip(X[:250].split(64), y[:250].split(64), strict=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(layer(rows), labels).backward()
            optimiser.step()
        losses.append(torch.nn.functional.cross_entropy(layer(X[250:]), y[250:]).item())
    assert ours.iterations == len(losses)
    torch.testing.assert_close(ours.weights[:, :-1], layer.weight.detach(), atol=1e-4, rtol=0)


def test_unconverged_probe_warns():
    with pytest.warns(ConvergenceWarning):
        assert not LinearProbe(max_iter=1).fit(*clusters()).converged_


def test_unseen_classes_are_wrong_and_labels_of_another_kind_are_refused():
    X, y = np.array([[-5.0], [5.0]] * 10), ["a", "b"] * 10
    probe = LinearProbe().fit(X, y)
    assert probe.score(X[:4], ["a", "b", "new", "b"]) == 0.75
    with pytest.raises(UnprobeError, match="No label in y"):
        probe.score(X[:2], [0, 1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("C", [0.1, 100.0])
def test_steps_on_samples_reach_the_same_optimum(seed, C, monkeypatch):
    X, y = clusters(rows=8000, width=20, classes=8, seed=seed)
    y[:3] = 8
    samples, sampled = [], Objective.sampled
    monkeypatch.setattr(Objective, "sampled", lambda *given: samples.append(sampled(*given)) or samples[-1])
    ours = LinearProbe(C).fit(X, y)
    assert any(samples) and ours.converged_
    assert objective(ours, X, y) == pytest.approx(objective(exact(X, y, C), X, y), rel=0.01)
