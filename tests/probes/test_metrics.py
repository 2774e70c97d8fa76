import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from unprobe.probes.metrics import measure


def test_point_values_are_scikit_learns():
    generator = np.random.default_rng(0)
    gold, predicted, losses = generator.integers(6, size=500), generator.integers(1, 8, size=500), generator.random(500)
    losses[:20] = np.nan
    scores = measure(gold, predicted, np.arange(500) // 5, losses)
    assert scores["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert scores["macro_f1"] == pytest.approx(f1_score(gold, predicted, average="macro"))
    assert scores["cross_entropy"] == pytest.approx(losses[20:].mean())


def test_interval_counts_sentences_not_words():
    sentences = np.arange(4000) // 10
    scores = measure(np.zeros(4000, int), sentences % 2, sentences)
    assert scores["accuracy_high"] - scores["accuracy_low"] == pytest.approx(2 * 1.96 * 0.5 / 400**0.5, rel=0.12)


def test_resamples_are_paired():
    gold, sentences = np.zeros(1000, int), np.arange(1000) // 2
    first = np.random.default_rng(0).integers(2, size=1000) * (np.arange(1000) % 2)
    second = first + (np.arange(1000) % 2 == 0)
    difference = np.subtract(*(measure(gold, guess, sentences)["series"] for guess in (first, second)))
    np.testing.assert_allclose(difference, 0.5)
