"""With few rows for their width, erasers work from the rows, and give what the covariance would."""

import pickle

import numpy as np
import pytest
from samples import largest_offset

from unprobe import INLP, LEACE, SPLINCE
from unprobe.linalg import moments

FITS = {
    "leace": lambda X, y, other: LEACE().fit(X, y),
    "conditional": lambda X, y, other: LEACE().fit(X, y, given=other),
    "splince": lambda X, y, other: SPLINCE().fit(X, y, preserve=other),
    "inlp": lambda X, y, other: INLP(C=0.1, max_rounds=2).fit(X, y),
}


def few_rows(rows=40, width=200):
    """Correlated columns, of which one is massive, one dead and one all but dead."""
    generator = np.random.default_rng(0)
    y, other = np.arange(rows) % 3, generator.integers(2, size=rows)
    X = generator.normal(size=(rows, 6)) @ generator.normal(size=(6, width)) + generator.normal(size=(rows, width))
    X += 5 * generator.normal(size=(3, width))[y] + 3
    X[:, :3] *= [1e4, 0, 1e-5]
    return X, y, other


@pytest.mark.parametrize("name", FITS)
def test_the_rows_give_the_eraser_that_the_covariance_gives(monkeypatch, name):
    X, y, other = few_rows(60)
    from_rows = FITS[name](X[:40], y[:40], other[:40])
    monkeypatch.setattr(moments, "FEW_ROWS_PER_COLUMN", 0)
    from_covariance = FITS[name](X[:40], y[:40], other[:40])
    assert from_rows.projection_.rank == from_covariance.projection_.rank > 0
    np.testing.assert_allclose(from_rows.transform(X), from_covariance.transform(X), atol=1e-6)


def test_batches_may_outgrow_the_rows_that_are_kept():
    X, y, _ = few_rows(150)
    streamed, buffer = LEACE(), np.empty((30, X.shape[1]))
    for stop in range(30, 151, 30):
        buffer[:] = X[stop - 30 : stop]
        streamed = pickle.loads(pickle.dumps(streamed)).partial_fit(buffer, y[stop - 30 : stop])
        buffer[:] = 0
        np.testing.assert_allclose(streamed.transform(X), LEACE().fit(X[:stop], y[:stop]).transform(X), atol=1e-6)
        assert largest_offset(streamed.transform(X[:stop]), y[:stop]) < 1e-6
