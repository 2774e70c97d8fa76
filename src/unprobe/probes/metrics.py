"""Accuracy, macro-F1 and cross-entropy, with a bootstrap over sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

RESAMPLES = 1000


def _resamples(sentences: int) -> Iterator[np.ndarray]:
    """Blocks of how often each sentence is drawn. The draws are always the same, so any two results are paired."""
    generator = np.random.default_rng(0)
    for _ in range(RESAMPLES // 50):
        draws = generator.integers(sentences, size=(50, sentences))
        yield np.stack([np.bincount(row, minlength=sentences) for row in draws]).astype(np.float64)


def resampled_sums(by_sentence: Any) -> np.ndarray:
    """Column sums of a (sentences, columns) table: row 0 as measured, then one row a resample."""
    blocks = [np.ones((1, by_sentence.shape[0])), *_resamples(by_sentence.shape[0])]
    return np.concatenate([weights @ by_sentence for weights in blocks])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(numerator.shape, np.nan), where=denominator != 0)


def with_interval(name: str, series: Sequence[float] | np.ndarray) -> dict[str, float | None]:
    """A measured value and its 95% percentile interval, from a series like a column of `resampled_sums`."""
    values = np.asarray(series, dtype=np.float64)
    if np.isnan(values[0]) or np.isnan(values[1:]).all():
        return dict.fromkeys((name, f"{name}_low", f"{name}_high"))
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {name: float(values[0]), f"{name}_low": float(low), f"{name}_high": float(high)}


def measure(
    gold: np.ndarray, predicted: np.ndarray, sentence_ids: np.ndarray, losses: np.ndarray | None = None
) -> dict[str, Any]:
    """Score integer predictions. "series" holds the accuracy and its resamples, for paired differences."""
    classes = int(max(gold.max(), predicted.max())) + 1
    correct = (gold == predicted).astype(np.float64)
    losses = np.full(len(gold), np.nan) if losses is None else losses

    def tally(columns: np.ndarray, values: np.ndarray, width: int) -> Any:
        return sparse.csr_array((values, (sentence_ids, columns)), shape=(sentence_ids.max() + 1, width))

    ones, first = np.ones(len(gold)), np.zeros_like(gold)
    tables = [tally(gold, correct, classes), tally(gold, ones, classes), tally(predicted, ones, classes)]
    tables += [tally(first, np.nan_to_num(losses), 1), tally(first, ones * ~np.isnan(losses), 1)]
    sums = resampled_sums(sparse.hstack(tables, format="csr"))
    hits, support, guesses = np.split(sums[:, :-2], 3, axis=1)
    accuracy = hits.sum(axis=1) / support.sum(axis=1)
    f1 = np.nanmean(ratio(2 * hits, support + guesses), axis=1)
    # Resamples lose rare classes, which biases their macro-F1. Their spread is kept, about the measured value.
    f1[1:] = np.clip(f1[1:] + f1[0] - f1[1:].mean(), 0, 1)
    return {
        **with_interval("accuracy", accuracy),
        **with_interval("macro_f1", f1),
        **with_interval("cross_entropy", ratio(sums[:, -2], sums[:, -1])),
        "series": accuracy.tolist(),
        "hits": hits[0].astype(int).tolist(),
    }


def public(scores: dict[str, Any]) -> dict[str, Any]:
    """What `measure` gave, without the working that later comparisons need."""
    return {name: value for name, value in scores.items() if name not in ("series", "hits")}
