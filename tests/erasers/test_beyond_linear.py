"""The erasers that go past the classes' means, and the audit's MLP."""

import numpy as np
import pytest
import torch
from concept_erasure import OracleFitter, QuadraticFitter
from scipy.linalg import sqrtm
from sklearn.base import clone

from unprobe import (
    LEACE,
    ClassTransport,
    CovarianceProjection,
    OracleLEACE,
    QuadraticLEACE,
    UnprobeError,
    UnprobeWarning,
    audit,
    load,
)

BY_CLASS = [OracleLEACE(), QuadraticLEACE(), ClassTransport()]


def clouds(sizes, width=8, seed=0):
    """Each class has a mean and a covariance of its own. The rows are in a random order."""
    generator = np.random.default_rng(seed)
    shapes = np.eye(width) + 0.2 * generator.normal(size=(len(sizes), width, width))
    y = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    noise = np.einsum("nij,nj->ni", shapes[y], generator.normal(size=(len(y), width)))
    return noise + generator.normal(size=(len(sizes), width))[y], y


def means(X, y):
    return np.stack([X[y == label].mean(axis=0) for label in np.unique(y)])


def covariances(X, y):
    return np.stack([np.cov(X[y == label].T) for label in np.unique(y)])


def test_oracle_agrees_with_concept_erasure_and_is_exact_where_its_default_is_not():
    X, y = clouds([3000, 2000, 12])
    vectors, one_hot = torch.from_numpy(X), torch.eye(3, dtype=torch.float64)[y]
    ours = OracleLEACE().fit_transform(X, y)
    np.testing.assert_allclose(
        ours, OracleFitter.fit(vectors, one_hot, svd_tol=1e-9).eraser(vectors, one_hot), atol=1e-8
    )
    assert np.ptp(means(ours, y), axis=0).max() < 1e-12
    assert np.ptp(means(OracleFitter.fit(vectors, one_hot).eraser(vectors, one_hot).numpy(), y), axis=0).max() > 0.1


@pytest.mark.parametrize("sizes", [[500, 500], [900, 200], [400, 400, 400], [900, 300, 150, 100]])
def test_quadratic_agrees_with_concept_erasure(sizes):
    X, y = clouds(sizes)
    vectors, labels = torch.from_numpy(X), torch.from_numpy(y)
    theirs = QuadraticFitter.fit(vectors, labels, shrinkage=False).eraser(vectors, labels).numpy()
    # Its common mean does not weigh the classes by their sizes.
    theirs += X.mean(axis=0) - means(X, y).mean(axis=0)
    np.testing.assert_allclose(QuadraticLEACE().fit_transform(X, y), theirs, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_quadratic_is_exact_for_a_rare_class_at_any_scale(scale):
    X, y = clouds([20_000, 9000, 90])
    erased = QuadraticLEACE().fit_transform(scale * X, y) / scale
    assert np.abs(means(erased, y) - X.mean(axis=0)).max() < 1e-10
    assert np.ptp(covariances(erased, y), axis=0).max() < 1e-5


@pytest.mark.parametrize("sizes", [[300, 300, 1], [300, 2], [300, 30, 5], [6, 7]])
@pytest.mark.parametrize("eraser", BY_CLASS, ids=repr)
def test_small_classes_and_dead_columns_get_equal_means_and_no_wild_map(eraser, sizes):
    X, y = clouds([size + 50 for size in sizes], width=24)
    X[:, 3], X[:, 4] = 7, 1e-20 * X[:, 4]
    fitted = np.concatenate([np.flatnonzero(y == label)[:size] for label, size in enumerate(sizes)])
    eraser = clone(eraser).fit(X[fitted], y[fitted])
    assert np.ptp(means(eraser.transform(X[fitted], y[fitted]), y[fitted]), axis=0).max() < 1e-9
    assert eraser.transform(X, y).std(axis=0).max() < 3 * X.std(axis=0).max()


@pytest.mark.filterwarnings("error")
def test_a_covariance_that_is_shrunk_is_warned_of():
    X, y = clouds([80, 80, 79])
    ClassTransport(source=0, target=1).fit(X, y)
    with pytest.warns(UnprobeWarning, match="under 80 rows.* 1 of the 3"):
        QuadraticLEACE().fit(X, y)


def test_transport_is_the_textbook_map_and_leaves_the_other_classes_alone():
    X, y = clouds([400, 300, 500])
    names = np.array(["a", "b", "c"])[y]
    moved = ClassTransport(source="b", target="a").fit_transform(X, names)
    (target, source, _), (goal, start, _) = covariances(X, y), means(X, y)
    root = sqrtm(source)
    matrix = np.linalg.inv(root) @ sqrtm(root @ target @ root) @ np.linalg.inv(root)
    np.testing.assert_allclose(moved[y == 1], goal + (X[y == 1] - start) @ matrix, atol=1e-5)
    assert np.array_equal(moved[y != 1], X[y != 1])
    by_default = ClassTransport().fit_transform(X, names)
    assert np.array_equal(by_default[y == 2], X[y == 2]) and np.ptp(covariances(by_default, y), axis=0).max() < 1e-5


@pytest.mark.parametrize("sizes", [[600, 400], [500, 400, 300, 200]])
def test_covariance_projection_is_the_plain_greedy_loop(sizes):
    X, y = clouds(sizes, width=12)
    expected = LEACE().fit_transform(X, y) - X.mean(axis=0)
    for _ in range(8 - (len(sizes) - 1)):
        each = covariances(expected, y)
        values, vectors = np.linalg.eigh(each - np.average(each, axis=0, weights=sizes))
        owner, at = np.unravel_index(np.abs(values).argmax(), values.shape)
        expected -= np.outer(expected @ vectors[owner, :, at], vectors[owner, :, at])
    eraser = CovarianceProjection(rank=8).fit(X, y)
    np.testing.assert_allclose(eraser.transform(X), expected + X.mean(axis=0), atol=1e-5)
    assert eraser.projection_.rank == 8 and np.ptp(means(eraser.transform(X), y), axis=0).max() < 1e-10


def test_covariance_projection_stops_when_nothing_differs():
    cloud = np.random.default_rng(0).normal(size=(200, 6))
    with pytest.warns(UnprobeWarning, match="rank is only 1"):
        CovarianceProjection(rank=4).fit(np.concatenate([cloud, cloud + 1]), np.repeat([0, 1], 200))


def test_the_audits_mlp_reads_what_leace_leaves_and_not_what_the_others_do():
    generator = np.random.default_rng(0)
    y, X = generator.integers(2, size=4000), generator.normal(size=(4000, 12))
    X[:, 0] += 2 * y
    X[:, 1:3] *= 1 + 4 * y[:, None]
    parts = X[:3000], y[:3000], X[3000:], y[3000:]
    linear = audit(LEACE().fit(*parts[:2]), *parts, curve=True)
    assert linear.original_mlp_accuracy > linear.mlp_accuracy > 0.8 and not linear.needs_labels
    assert [point.rank for point in linear.curve] == [0, 1, 2, 4, 6, 8, 10]
    assert linear.curve[1].mlp_accuracy == linear.mlp_accuracy and linear.curve[3].mlp_accuracy < 0.56
    assert linear.curve[1].variance_changed == pytest.approx(linear.variance_changed)
    assert np.all(np.diff([point.variance_changed for point in linear.curve]) > 0)
    quadratic = QuadraticLEACE().fit(*parts[:2])
    found = audit(quadratic, *parts)
    assert found.mlp_accuracy < 0.56 > found.nonlinear_accuracy and (found.rank, found.needs_labels) == (None, True)
    change = np.square(quadratic.transform(*parts[2:]) - parts[2]).sum(axis=1).mean() / parts[2].var(axis=0).sum()
    assert found.variance_changed == pytest.approx(change)


@pytest.mark.parametrize("eraser", BY_CLASS, ids=repr)
def test_a_saved_edit_is_the_same_and_takes_tensors_of_any_shape(eraser, tmp_path):
    X, y = clouds([200, 100])
    eraser = clone(eraser).fit(X, y)
    eraser.edit_.save(tmp_path / "edit.safetensors")
    edit = load(tmp_path / "edit.safetensors")
    assert edit.needs_labels and np.array_equal(edit(X, y.astype(float)), eraser.transform(X, y.astype(str)))
    states = torch.tensor(X, dtype=torch.float32, requires_grad=True).reshape(30, 10, 8)
    edited = edit(states, torch.from_numpy(y).reshape(30, 10))
    assert edited.requires_grad and edited.dtype == torch.float32
    np.testing.assert_allclose(edited.detach().reshape(300, 8), eraser.transform(X, y), atol=1e-4)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda X, y: OracleLEACE().fit(X, y).transform(X), "needs each row's label"),
        (lambda X, y: OracleLEACE().fit(X, y).transform(X, y + 1), "not fitted on the label '3'"),
        (lambda X, y: OracleLEACE().fit(X, y).transform(X, y[1:]), "and their labels"),
        (lambda X, y: QuadraticLEACE().fit(X, 0 * y), "only one class"),
        (lambda X, y: ClassTransport(source="f").fit(X, y), "source 'f' is not a class"),
        (lambda X, y: ClassTransport(1, 1).fit(X, y), "nothing would move"),
        (lambda X, y: CovarianceProjection(1).fit(X, y), "from 2, which LEACE alone removes, to 8"),
        (lambda X, y: QuadraticLEACE().fit(np.ones((300, 1000)), np.arange(300)), "would take 2.4 GB"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(UnprobeError, match=message):
        attempt(*clouds([100, 100, 100]))
