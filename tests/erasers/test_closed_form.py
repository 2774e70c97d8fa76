import numpy as np
import pandas as pd
import pytest
import torch
from concept_erasure import LeaceEraser
from samples import clusters, largest_offset
from sklearn.linear_model import LogisticRegression

from unprobe import LEACE, SPLINCE, LinearProbe, MeanProjection, RandomProjection, UnprobeError, UnprobeWarning

each_eraser = pytest.mark.parametrize("kind", [LEACE, MeanProjection, SPLINCE])


def other(kind, rows, start=0):
    return {"preserve": (start + np.arange(rows)) // 3 % 2} if kind is SPLINCE else {}


def fitted(kind, X, y, **settings):
    return kind(**settings).fit(X, y, **other(kind, len(X)))


def cross_covariance(X, Z):
    return (X - X.mean(axis=0)).T @ (Z - Z.mean(axis=0)) / len(X)


@each_eraser
def test_an_independent_classifier_learns_nothing(kind):
    X, y = clusters()
    assert LogisticRegression(max_iter=1000).fit(X, y).score(X, y) > 0.9
    erased = fitted(kind, X, y).transform(X)
    attacker = LogisticRegression(C=1e4).fit(erased, y)
    np.testing.assert_allclose(attacker.predict_proba(erased), 0.25, atol=1e-3)


@each_eraser
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "trait", ["plain", "singletons", "wide", "constant", "one column", "tiny", "huge", "layer norm"]
)
def test_class_means_are_made_equal(kind, trait, dtype, seed):
    X, y = clusters(rows=30 if trait == "wide" else 400, width=60 if trait == "wide" else 16, seed=seed)
    if trait == "singletons":
        y[:3] = [10, 11, 12]
    if trait == "constant":
        X[:, :2] = [0, 3.3]
    if trait == "layer norm":
        X -= X.mean(axis=1, keepdims=True)
    X = (X * {"one column": np.r_[1e4, np.ones(15)], "tiny": 1e-3, "huge": 1e3}.get(trait, 1)).astype(dtype)
    eraser = fitted(kind, X, y)
    assert eraser.projection_.rank == len(set(y)) - 1
    erased = eraser.transform(X)
    assert largest_offset(erased, y) < 1e-4 * largest_offset(X, y)
    if trait == "one column":
        assert largest_offset(erased[:, 1:], y) < 1e-4 * largest_offset(X[:, 1:], y)


@pytest.mark.parametrize("seed", range(3))
def test_leace_is_concept_erasures(seed):
    X, y = clusters(seed=seed)
    y[0] = 4
    vectors, one_hot = torch.tensor(X), torch.eye(5, dtype=torch.float64)[y]
    peer = LeaceEraser.fit(vectors, one_hot, svd_tol=1e-8, shrinkage=False, constrain_cov_trace=False)
    unseen = torch.tensor(clusters(seed=seed + 10)[0])
    torch.testing.assert_close(LEACE().fit(X, y).transform(unseen), peer(unseen), atol=1e-5, rtol=1e-5)


def test_a_norms_empty_direction_leaves_the_rest_of_the_map_as_published():
    X, y = clusters()
    X -= X.mean(axis=1, keepdims=True)
    vectors, one_hot = torch.tensor(X), torch.eye(4, dtype=torch.float64)[y]
    peer = LeaceEraser.fit(vectors, one_hot, svd_tol=1e-8, shrinkage=False, constrain_cov_trace=False)
    torch.testing.assert_close(LEACE().fit(X, y).transform(vectors), peer(vectors), atol=1e-4, rtol=0)


def test_conditional_leace_is_leace_of_the_residual():
    X, y = clusters(classes=5)
    given = np.where(np.random.default_rng(1).random(len(y)) < 0.7, y % 3, 0)
    residual = np.eye(5)[y] - pd.DataFrame(np.eye(5)[y]).groupby(given).transform("mean").to_numpy()
    erased = LEACE().fit(X, y, given=given).transform(X)
    np.testing.assert_allclose(erased, LEACE(continuous=True).fit(X, residual).transform(X), atol=1e-7)
    assert np.abs(cross_covariance(erased, residual)).max() < 1e-10
    assert LEACE().fit(X, y % 2, given=y).projection_.rank == 0


def test_several_given_columns_condition_on_their_combination():
    X, y = clusters()
    assert LEACE().fit(X, (y % 2) ^ (y // 2), given=np.c_[y % 2, y // 2]).projection_.rank == 0


def test_splince_keeps_the_other_covariance_where_leace_does_not():
    X, cell = clusters(classes=6)
    y, kept = cell % 2, cell < 3
    before = cross_covariance(X, kept)
    np.testing.assert_allclose(cross_covariance(SPLINCE().fit_transform(X, y, preserve=kept), kept), before, atol=1e-9)
    assert not np.allclose(cross_covariance(LEACE().fit_transform(X, y), kept), before, atol=0.01)


def test_splince_refuses_or_warns_with_the_angle():
    X, y = clusters(rows=4000)
    with pytest.raises(UnprobeError, match="no solution"):
        SPLINCE().fit(X, y, preserve=y % 2)
    nearly = np.r_[1 - y[:40] % 2, y[40:] % 2]
    with pytest.warns(UnprobeWarning, match=r"[\d.]+ degrees"):
        SPLINCE().fit(X, y, preserve=nearly)


@each_eraser
def test_several_concepts_and_continuous_ones(kind):
    X, y = clusters(classes=6)
    table = pd.DataFrame({"parity": np.array(["even", "odd"])[y % 2], "third": y % 3})
    eraser = fitted(kind, X, table)
    assert eraser.projection_.rank == 3
    assert max(largest_offset(eraser.transform(X), y % k) for k in (2, 3)) < 1e-9
    numbers = X[:, :2] * [1e-4, 1e4] + [0, 1e7]
    erased = fitted(kind, X, numbers, continuous=True).transform(X)
    assert np.abs(cross_covariance(erased, X[:, :2])).max() < 1e-8


@each_eraser
def test_batches_give_the_whole_fit_even_when_classes_come_late(kind):
    X, y = clusters()
    X, y = X[np.argsort(y)], np.sort(y).astype(str)
    eraser = kind()
    for start in range(0, 600, 100):
        eraser.partial_fit(X[start : start + 100], y[start : start + 100], **other(kind, 100, start))
        with pytest.raises(UnprobeError):
            eraser.partial_fit(X[:2], ["ghost", None], **other(kind, 2))
    np.testing.assert_allclose(eraser.transform(X), fitted(kind, X, y).transform(X), atol=1e-8)
    assert eraser.projection_.labels == ("0", "1", "2", "3")


def test_conditional_batches_give_the_whole_fit():
    X, y = clusters()
    given, eraser = np.arange(600) // 130, LEACE()
    for rows in np.split(np.arange(600), 4):
        eraser.partial_fit(X[rows], y[rows], given=given[rows])
    np.testing.assert_allclose(eraser.transform(X), LEACE().fit(X, y, given=given).transform(X), atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_tensor_keeps_its_dtype_and_gradient(dtype):
    X, y = clusters()
    tensor = torch.tensor(X, dtype=dtype, requires_grad=True)
    eraser = LEACE().fit(tensor, torch.tensor(y))
    erased = eraser.transform(tensor)
    erased.sum().backward()
    assert erased.dtype == dtype and tensor.grad.abs().sum() > 0
    assert largest_offset(eraser.transform(tensor.detach().double()), y) < 1e-9


def test_erased_data_has_nothing_left_to_erase():
    X, y = clusters()
    assert LEACE().fit(LEACE().fit_transform(X.astype(np.float32), y), y).projection_.rank == 0


def test_random_projection_is_orthogonal_and_seeded():
    X, _ = clusters()
    first, again, another = (RandomProjection(rank=5, seed=seed).fit_transform(X) for seed in (1, 1, 2))
    assert np.linalg.matrix_rank(first - first.mean(axis=0), tol=1e-8) == 7
    assert np.abs((first - X.mean(axis=0)) @ (X - first).T).max() < 1e-9
    assert (first == again).all() and not np.allclose(first, another)


@pytest.mark.parametrize("estimator", [LEACE(), MeanProjection(), LinearProbe()])
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0, 1], [np.nan, 2]], [0, 1], "NaN at row 1, column 0"),
        (torch.tensor([[0, np.inf], [1, 2]]), [0, 1], "infinity at row 0, column 1"),
        ([[0.0], [1.0]], ["a", "a"], "only one class"),
        ([[0.0], [1.0]], [0, 1, 0], "2 rows but y has 3"),
        ([[0.0], [1.0]], [0.5, 1.5], "continuous=True"),
        ([[0.0], [1.0]], ["a", float("nan")], "missing value"),
        ([[0.0], [1.0]], ["1", 1], "mixes strings and numbers"),
    ],
)
def test_bad_input_is_named(estimator, X, y, message):
    with pytest.raises(UnprobeError, match=message):
        estimator.fit(X, y)
