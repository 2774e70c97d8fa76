"""Erasers on vectors with dead dimensions, few rows or a small scale."""

import warnings

import numpy as np
import pytest
import torch
from samples import clusters, largest_offset
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from unprobe import INLP, LEACE, SPLINCE, Projection, UnprobeWarning, audit
from unprobe.edits.projection import stretch

FITS = {
    "leace": lambda X, y: LEACE().fit(X, y),
    "conditional": lambda X, y: LEACE().fit(X, y, given=np.arange(len(y)) % 3),
    "splince": lambda X, y: SPLINCE().fit(X, y, preserve=np.arange(len(y)) % 3),
}
each_fit = pytest.mark.parametrize("name", FITS)


@each_fit
@pytest.mark.parametrize("size", [0, 1e-33, 1e-9, 1e-5])
@pytest.mark.parametrize("turned", [False, True])
def test_a_dead_direction_does_not_magnify_noise(name, size, turned):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=1000)
    X = (generator.normal(size=(1000, 16)) + y[:, None]) * np.r_[size, np.ones(15)]
    X = (X @ np.linalg.qr(generator.normal(size=(16, 16)))[0] if turned else X).astype(np.float32)
    projection = FITS[name](X, y).projection_
    assert stretch(projection) < 3
    assert projection(torch.tensor(X).half()).abs().max() < 10
    if name != "conditional":
        assert largest_offset(projection(X), y) < 1e-5 * largest_offset(X, y)


@each_fit
@pytest.mark.parametrize("rows", [64, 250, 256, 260, 512])
def test_few_rows_change_new_ones_little_and_stay_exact(name, rows):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=rows + 2000)
    X = (generator.normal(size=(len(y), 256)) + 0.1 * y[:, None] * generator.normal(size=256)) / np.arange(
        1, 257
    ) ** 0.5
    projection = FITS[name](X[:rows], y[:rows]).projection_
    # One direction of 256, in whitened space, is a share of about 0.004.
    assert np.square(projection.removed(X[rows:])).mean(axis=0).sum() / X.var(axis=0).sum() < 0.012
    if name != "conditional":
        assert largest_offset(projection(X[:rows]), y[:rows]) < 1e-9


def test_only_an_ill_conditioned_eraser_warns_when_loaded(tmp_path):
    Projection([[1.0], [1e-9]], [[0.5, 0.5e9]], [0, 0]).save(tmp_path / "wild")
    with pytest.warns(UnprobeWarning, match=r"ill-conditioned.*5e\+08 times"):
        Projection.load(tmp_path / "wild")
    LEACE().fit(*clusters()).projection_.save(tmp_path / "sound")
    with warnings.catch_warnings(action="error"):
        Projection.load(tmp_path / "sound")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_neither_autocast_nor_fast_products_blunt_a_projection(device):
    X, y = clusters(width=64)
    projection, tensor = LEACE().fit(X, y).projection_, torch.tensor(X, dtype=torch.float32, device=device)
    with torch.autocast(device, torch.bfloat16):
        cast = projection(tensor)
    assert torch.equal(cast, projection(tensor))
    torch.set_float32_matmul_precision("medium")
    try:
        np.testing.assert_allclose(projection(tensor).cpu(), projection(X), atol=1e-5)
    finally:
        torch.set_float32_matmul_precision("highest")


def unit_vectors(share, rows=2000):
    generator = np.random.default_rng(0)
    y = (generator.random(rows) < share).astype(int)
    X = generator.normal(size=(rows, 96))
    X[:, 0] += 6 * y
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


@pytest.mark.parametrize("settings", [{}, {"C": 0.1}])
@pytest.mark.parametrize("share", [0.15, 0.008])
def test_inlp_erases_a_rare_class_from_unit_vectors(share, settings):
    X, y = unit_vectors(share, rows=8000)
    eraser = INLP(**settings).fit(X[:4000], y[:4000], dev=(X[4000:6000], y[4000:6000]))
    assert eraser.projection_.rank > 0 and eraser.stop_reason_ == "majority"
    assert settings.get("C", eraser.C_) == eraser.C_
    erased = eraser.transform(X)
    scores = LogisticRegression(C=100).fit(erased[:4000], y[:4000]).decision_function(erased[6000:])
    assert roc_auc_score(y[6000:], scores) < 0.8


def test_inlp_removes_nothing_for_labels_that_mean_nothing():
    X, y = unit_vectors(0.15)
    assert INLP().fit(X, np.random.default_rng(1).permutation(y)).projection_.rank == 0


def test_inlp_does_not_count_dead_dimensions_as_room():
    X, y = clusters(width=5, classes=6, spread=2)
    padded = np.c_[X, 1e-9 * np.random.default_rng(0).normal(size=(600, 3))].astype(np.float32)
    assert INLP().fit(padded, y).stop_reason_ == "guard"
    assert INLP().fit(padded, y).projection_.rank == 0


def test_the_audit_reads_small_vectors():
    X, y = unit_vectors(0.15)
    found = audit(
        Projection(np.zeros((96, 0)), np.zeros((0, 96)), np.zeros(96)), X[:1000], y[:1000], X[1000:], y[1000:]
    )
    assert min(found.original_accuracy, found.linear_accuracy, found.refit_accuracy) > 0.98 and found.was_readable
