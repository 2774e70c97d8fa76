"""Identical rows with one label become one weighted row, and the probe stays the same."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from unprobe import LinearProbe
from unprobe.probes.features import Features


def test_rows_of_word_types_are_merged_and_give_scikit_learns_probe():
    generator = np.random.default_rng(0)
    types = generator.zipf(1.3, 12_000) % 400
    X = generator.standard_normal((400, 24), np.float32)[types]
    y = np.where(generator.random(len(X)) < 0.9, types % 4, generator.integers(4, size=len(X)))
    fewer, labels, counts = Features(X).merged(y)
    assert fewer.count == len(labels) == len(set(zip(types, y, strict=True))) and counts.sum() == len(X)
    expected = LogisticRegression(C=0.1, tol=1e-7, max_iter=1000).fit(X.astype(float), y).predict_proba(X)
    assert LinearProbe(C=0.1, tol=1e-5).fit(X, y).predict_proba(X) == pytest.approx(expected, abs=5e-3)
    X[:, 0] += 1e-4 * generator.standard_normal(len(X))
    assert Features(X).merged(y) is None
