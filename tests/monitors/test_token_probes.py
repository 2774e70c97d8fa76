import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from unprobe import AttentionProbe, LinearProbe, MaxProbe, UnprobeError, load
from unprobe.arrays import by_text
from unprobe.probes.running import RunningScore
from unprobe.probes.token_descent import Problem, descend

KINDS = [AttentionProbe, MaxProbe]


def needles(rows, classes=2, seed=0, strength=7):
    """Noise, in which each class but the first has one token that stands out in a column of its own."""
    generator, y = np.random.default_rng(seed), np.arange(rows) % classes
    texts = [generator.standard_normal((generator.integers(40, 120), 8), np.float32) for _ in y]
    for states, label in zip(texts, y, strict=True):
        states[generator.integers(len(states)), label] += strength * (label > 0)
    return texts, y


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    return request.param().fit(*needles(300))


def test_one_token_is_found_where_the_mean_loses_it(fitted):
    (X, y), (new, y_new) = needles(300), needles(200, seed=1)
    mean = LinearProbe().fit(np.stack([each.mean(axis=0) for each in X]), y)
    assert mean.score(np.stack([each.mean(axis=0) for each in new]), y_new) < 0.75
    assert fitted.score(new, y_new) > 0.97 and fitted.converged_


def test_the_score_is_the_documented_formula(fitted):
    X = needles(5, seed=2)[0]
    scores = [states @ fitted.coef_[1] + fitted.intercept_[1] for states in X]
    if isinstance(fitted, MaxProbe):
        expected = [each.max() for each in scores]
    else:
        expected = [softmax(states @ fitted.query_) @ each for states, each in zip(X, scores, strict=True)]
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=1e-8)


def test_a_running_score_is_that_of_each_beginning_even_where_weights_overflow(fitted):
    states = needles(2, seed=3)[0][1] * 300
    running = RunningScore(fitted)
    expected = fitted.log_odds([states[: at + 1] for at in range(len(states))])
    np.testing.assert_allclose(running.score(running.so_far(running.outputs(states))), expected, atol=1e-6)


def test_it_is_saved_whole_and_takes_tensors_and_maps(fitted, tmp_path):
    X = needles(6, seed=2)[0]
    fitted.save(tmp_path / "probe.safetensors")
    np.save(tmp_path / "states.npy", np.concatenate(X))
    mapped = by_text(np.load(tmp_path / "states.npy", mmap_mode="r"), list(map(len, X)))
    for same in (X, mapped, list(map(torch.from_numpy, X))):
        assert np.array_equal(load(tmp_path / "probe.safetensors").predict_proba(same), fitted.predict_proba(X))


def test_a_max_probe_finds_which_class_a_token_can_show():
    (X, y), (new, y_new) = needles(300), needles(200, seed=1)
    probe = MaxProbe().fit(X, 1 - y)
    assert probe.score(new, 1 - y_new) > 0.97 and probe.is_positive(None).tolist() == [True, False]
    assert MaxProbe(positive=1).fit(X, 1 - y).is_positive(None).tolist() == [False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learn_cross_validates_it_on_three_classes(kind):
    X, y = needles(450, classes=3)
    assert cross_val_score(clone(kind(seed=1)), X, np.array(["a", "b", "c"])[y], cv=2).min() > 0.9


def test_no_fold_sees_the_labels_of_another_that_is_trained_beside_it():
    X, y = needles(120)
    texts, rows = np.fromiter(X, object), np.arange(120)

    def first_fit(labels):
        problems = [Problem(rows[:60], rows[60:80], labels), Problem(rows[60:], rows[:20], labels)]
        return descend(texts, problems, "attention", seed=0, max_iter=40, device=torch.device("cpu"))[0]

    assert np.array_equal(first_fit(y).coef, first_fit(np.r_[y[:80], 1 - y[80:]]).coef)
    assert not np.array_equal(first_fit(y).coef, first_fit(np.r_[1 - y[:10], y[10:]]).coef)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((4, 8)), "tokens=True"),
        ([np.ones((3, 8)), np.ones((0, 8))] * 2, "Text 1 of X"),
        ([np.ones((3, 8)), np.ones((3, 9))] * 2, "9 dimensions, and not 8"),
        ([np.ones((3, 8)), np.full((3, 8), np.nan)] * 2, "Text 1 of X contains NaN"),
    ],
)
def test_what_is_no_list_of_tokens_is_refused(X, message):
    with pytest.raises(UnprobeError, match=message):
        AttentionProbe().fit(X, [0, 1, 0, 1])
