"""Verdicts and intervals at the edges: no row right, every row right, and one class."""

import numpy as np
import pytest
from planted import in_thirds, numbered_texts, run_on, with_signal
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from unprobe import LinearProbe, open_run


def reading(labels, X, folder):
    corpus = in_thirds(numbered_texts(list(labels)))
    study = {"layers": [1], "erasing": False, "references": False, "tasks": ["label"]}
    run_on({1: X}, study, folder, corpus)
    run = open_run(folder)
    return run.table("readability").iloc[0], run.findings[0].claim


def test_random_labels_of_many_classes_are_unclear_though_no_row_is_right(tiny, tmp_path):
    rows = []
    for seed in range(12):
        labels = np.random.default_rng(seed).integers(60, size=240).astype(str)
        rows.append(reading(labels, with_signal(np.zeros(240), 0, seed), tmp_path / str(seed))[0])
    assert {row["verdict"] for row in rows} == {"unclear"}
    none_right = [row["accuracy_high"] for row in rows if row["accuracy"] == 0]
    assert none_right and none_right == pytest.approx([binomtest(0, 80).proportion_ci().high] * len(none_right))


def test_where_every_row_is_right_the_interval_is_clopper_and_pearsons(tiny, tmp_path):
    y = np.array([-1, 1] * 60)
    row, _ = reading(y.astype(str), with_signal(y, 20, seed=0), tmp_path)
    assert (row["verdict"], row["accuracy"]) == ("reads", 1)
    assert row["accuracy_low"] == pytest.approx(binomtest(40, 40).proportion_ci().low)


def test_a_test_split_of_one_class_gets_no_verdict_and_is_told_why(tiny, tmp_path):
    y = np.array([-1, 1] * 40 + [1] * 40)
    row, claim = reading(y.astype(str), with_signal(y, 20, seed=0), tmp_path)
    assert row["verdict"] == "one label" and "no verdict" in claim and "label" in claim.partition(":")[2]


@pytest.mark.parametrize("length", [1e-3, 1, 1e3])
def test_a_linear_probe_with_no_C_fits_vectors_of_any_length(length):
    generator = np.random.default_rng(0)
    y = generator.random(1000) < 0.2
    X = generator.normal(size=(1000, 384)) + 0.25 * y[:, None]
    X *= length / np.linalg.norm(X, axis=1, keepdims=True)
    probe = LinearProbe(tol=1e-6).fit(X[:600], y[:600])
    assert probe.score(X[600:], y[600:]) > 0.93
    theirs = LogisticRegression(C=probe.C_ * length**2, tol=1e-8, max_iter=2000).fit(X[:600] / length, y[:600])
    np.testing.assert_allclose(probe.predict_proba(X), theirs.predict_proba(X / length), atol=0.01)
