import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from samples import clusters
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from unprobe import LEACE, Projection, RandomProjection, UnprobeError, audit


def test_saving_keeps_everything(tmp_path):
    X, y = clusters()
    saved = LEACE().fit(X, np.array(["S\\NP", "<b>", "=A1", "é"])[y]).projection_
    saved.save(tmp_path / "eraser.safetensors")
    loaded = Projection.load(tmp_path / "eraser.safetensors")
    assert (loaded.method, loaded.rank, set(loaded.labels)) == ("leace", 3, {"S\\NP", "<b>", "=A1", "é"})
    assert (loaded(X) == saved(X)).all()


def test_other_files_are_refused(tmp_path):
    save_file({"weight": torch.zeros(2)}, tmp_path / "model")
    (tmp_path / "noise").write_bytes(b"not a tensor file")
    for name, message in (("model", "no format version"), ("noise", "damaged"), ("absent", "no file")):
        with pytest.raises(UnprobeError, match=message):
            Projection.load(tmp_path / name)


def test_as_a_module_it_survives_a_cast():
    X, y = clusters()
    projection = LEACE().fit(X, y).projection_
    expected = projection(X)
    network = torch.nn.Sequential(torch.nn.Identity(), projection).half().double()
    np.testing.assert_allclose(network(torch.tensor(X).reshape(6, 100, 12)).reshape(600, 12), expected, atol=1e-12)


def test_audit_finds_what_linear_erasure_leaves():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=3000)
    X = np.c_[4 * y + generator.normal(size=3000), generator.normal(size=(3000, 3)) * (1 + 9 * y[:, None])]
    eraser = LEACE().fit(X[:2000], y[:2000])
    found = audit(eraser, X[:2000], y[:2000], X[2000:], y[2000:])
    change = np.square(eraser.transform(X[2000:]) - X[2000:]).sum(axis=1).mean() / X[2000:].var(axis=0).sum()
    assert (found.rank, found.linear_accuracy, found.class_auc) == (1, found.majority, {0: 0.5, 1: 0.5})
    assert found.variance_changed == pytest.approx(change)
    assert found.nonlinear_accuracy > 0.9


def test_audit_sees_a_rare_class_that_accuracy_hides():
    X, y = clusters(rows=4000, classes=2)
    rare = np.arange(4000) % 200 == 0
    X[rare, 0] += 4
    found = audit(
        LEACE().fit(X[:2000], y[:2000]), X[:2000], np.where(rare, 2, y)[:2000], X[2000:], np.where(rare, 2, y)[2000:]
    )
    assert found.linear_accuracy < 0.55
    assert found.class_auc[2] > 0.9


def test_class_auc_is_scikit_learns():
    X, y = clusters(rows=1200, spread=0.2)
    eraser = RandomProjection(rank=2).fit(X[:600])
    chances = LogisticRegression(C=0.1).fit(eraser.transform(X[:600]), y[:600]).predict_proba(eraser.transform(X[600:]))
    found = audit(eraser, X[:600], y[:600], X[600:], y[600:])
    assert found.class_auc == pytest.approx(
        {k: roc_auc_score(y[600:] == k, chances[:, k]) for k in range(4)}, abs=0.002
    )
