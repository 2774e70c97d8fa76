import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from unprobe.probes import axes
from unprobe.probes.axes import PrincipalAxes
from unprobe.probes.base import Tuning
from unprobe.probes.batched import LEFT_OUT, BatchedSoftmax
from unprobe.probes.designs import Design
from unprobe.probes.together import fit_design


def planted(rows, width, classes, seed=0):
    generator = np.random.default_rng(seed)
    y = generator.integers(classes, size=rows)
    return generator.normal(size=(rows, width)) + 0.4 * generator.normal(size=(classes, width))[y], y


def reference(X, y, C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10, max_iter=1000).fit(X, y)


def nested(X, y, parts, tuning):
    return fit_design(X, [y], Design.nested(parts), tuning)[0].results


def solver_of(X, labels):
    return BatchedSoftmax(PrincipalAxes(torch.from_numpy(X)), labels)


@pytest.mark.parametrize(("rows", "width", "classes"), [(120, 20, 2), (60, 90, 2), (150, 30, 4), (40, 150, 3)])
@pytest.mark.parametrize("is_hard", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_fit_of_a_batch_is_a_separate_cold_solve(rows, width, classes, is_hard, dtype):
    X, y = planted(rows, width, classes)
    if is_hard:
        X[:, 0], X[:, 1], X[:, 2] = 300 * X[:, 0] + 1000, 5, X[:, 3]
    masks = np.random.default_rng(1).random((4, rows)) < 0.7
    ys = np.stack([y, y, np.roll(y, 1), np.roll(y, 2)])
    solver = solver_of(X.astype(dtype), np.where(masks, ys, LEFT_OUT))
    for penalties in ([1, 0.01, 1, 10], [0.01, 10, 10, 1]):
        solver.solve(enumerate(penalties))
        for fit, C in enumerate(penalties):
            solved, expected = solver.at(fit, C), reference(X[masks[fit]], ys[fit, masks[fit]], C).predict_proba(X)
            assert solved.solution.converged
            assert np.exp(solved.logs) == pytest.approx(expected, abs=5e-3)


def test_a_class_that_a_fit_has_no_row_of_is_never_given():
    X, y = planted(160, 10, 4)
    solver = solver_of(X, np.stack([np.where(y == 1, LEFT_OUT, y), y]))
    assert np.isnan(solver.at(0, 1).logs[:, 1]).all() and not np.isnan(solver.at(1, 1).logs).any()
    expected = reference(X[y != 1], y[y != 1], 1).predict_proba(X)
    assert np.exp(solver.at(0, 1).logs[:, [0, 2, 3]]) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(("width", "classes"), [(20, 2), (20, 3), (700, 2)])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("most_axes", [1024, 16])
def test_the_kept_fit_reads_the_vectors_as_they_are(width, classes, scale, most_axes, monkeypatch):
    monkeypatch.setattr(axes, "MOST_AXES", most_axes)
    monkeypatch.setattr(axes, "LEADING_AXES", 8)
    X, y = planted(220, width, classes)
    X[:, 0] += 50
    design, tuning = Design.nested(np.arange(220)[None] % 5), Tuning("lbfgs", (0.1 / scale**2,))
    kept = fit_design(scaled := np.float32(scale * X), [y], design, tuning)[0].kept()
    expected = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-8).fit(X, y).predict_proba(X)
    assert next(kept.scores(scaled)).softmax(dim=1).numpy() == pytest.approx(expected, abs=5e-3)


def test_labels_that_are_solved_together_get_what_each_gets_alone():
    X, y = planted(150, 30, 4)
    ys = [*((y == label).astype(int) for label in range(3)), np.arange(150) // 7 % 2]
    design, tuning = Design.nested(np.arange(150)[None] % 5), Tuning("lbfgs", None)
    for own, together in zip(ys, fit_design(X, ys, design, tuning), strict=True):
        for found, alone in zip(together.results, fit_design(X, [own], design, tuning)[0].results, strict=True):
            assert found.C == alone.C and found.test.scores == pytest.approx(alone.test.scores, abs=0.02)


def test_a_folds_score_on_dev_is_a_cross_validation_of_the_other_folds():
    (X, y), parts = planted(100, 30, 2), np.arange(100) % 5
    results = nested(X, y, parts[None], Tuning("lbfgs", (0.1,)))
    for fold, result in enumerate(results):
        rest = parts != fold
        guessed = cross_val_predict(
            LogisticRegression(C=0.1, tol=1e-8), X[rest], y[rest], cv=PredefinedSplit(parts[rest])
        )
        assert result.dev.accuracy == np.mean(guessed == y[rest])
    assert len(results) == 6


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_folds_own_labels_change_nothing_that_it_chooses_or_predicts(is_numeric):
    (X, y), parts = planted(100, 30, 2), np.arange(100) % 5
    y = y + X[:, 0] if is_numeric else y
    first, second = (
        nested(X, labels, parts[None], Tuning("lbfgs", None))[0] for labels in (y, np.where(parts == 0, 1 - y, y))
    )
    assert first.C == second.C and first.dev.loss == pytest.approx(second.dev.loss, rel=1e-3)
    if is_numeric:
        expected = Ridge(1 / first.C).fit(X[parts != 0], y[parts != 0]).predict(X[parts == 0])
        assert first.test.numbers == pytest.approx(expected) and second.test.numbers == pytest.approx(expected)
    else:
        assert (first.test.classes == second.test.classes).all()


def tried_penalties(X, y, monkeypatch):
    tried, solve = set(), BatchedSoftmax.solve

    def noting(solver, wanted):
        wanted = list(wanted)
        tried.update(C for _, C in wanted)
        solve(solver, wanted)

    monkeypatch.setattr(BatchedSoftmax, "solve", noting)
    return nested(X, y, np.arange(len(y))[None] % 5, Tuning("lbfgs", None))[-1].dev.accuracy, len(tried)


@pytest.mark.parametrize("has_concept", [False, True])
def test_the_search_goes_past_overfitted_probes_only_for_a_concept_in_faint_directions(has_concept, monkeypatch):
    generator = np.random.default_rng(0)
    X, y = np.float32(generator.normal(size=(400, 70))), generator.integers(2, size=400)
    X[:, 0] = 0.02 * (0.1 * X[:, 0] + y * has_concept)
    accuracy, tried = tried_penalties(X, y, monkeypatch)
    assert (accuracy > 0.95 and tried > 4) if has_concept else (accuracy < 0.6 and tried <= 4)
