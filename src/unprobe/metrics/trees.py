"""How near some distances between a sentence's words are to its tree (Hewitt and Manning, 2019).

`trees` has a row for each word: its position and its head's, from 1, and whether it is punctuation.
"""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from unprobe.metrics.estimate import Estimate, ratio, resampled_sums
from unprobe.metrics.predictions import Predictions, Target

CORRELATED_LENGTHS = range(5, 51)
"""The sentences that the rank correlation is over, as in the paper."""


def sentences_in(trees: np.ndarray) -> list[slice]:
    starts = np.flatnonzero(trees[:, 0] == 1).tolist()
    return list(map(slice, starts, [*starts[1:], len(trees)]))


def tree_distances(heads: np.ndarray) -> np.ndarray:
    """The edges between each two words of one sentence: the ancestors, itself included, that only one of them has."""
    ancestors, above = np.eye(len(heads) + 1, dtype=np.float32), np.r_[0, heads]
    words = np.arange(len(above))
    for _ in range(len(heads).bit_length()):
        ancestors, above = np.maximum(ancestors, ancestors[above[words]]), above[above]
    depths = ancestors.sum(axis=1)
    return (depths[:, None] + depths - 2 * ancestors @ ancestors.T)[1:, 1:]


def squared_distances(points: np.ndarray) -> np.ndarray:
    return cdist(points, points, "sqeuclidean")


def spanning_tree(distances: np.ndarray, is_punctuation: np.ndarray) -> np.ndarray:
    """The minimum one, by Prim's method: for each word, the position of the one that it hangs from.

    It has no direction. It is hung from the word that is nearest to all others, which has 0. Punctuation comes last,
    and links nothing.
    """
    is_word = ~is_punctuation if not is_punctuation.all() else np.ones(len(distances), bool)
    words = np.flatnonzero(is_word)
    own = distances[np.ix_(words, words)]
    root = own.sum(axis=1).argmin()
    parents, nearest, is_out = np.full(len(words), root), own[root].copy(), np.arange(len(words)) != root
    for _ in range(len(words) - 1):
        is_out[added := np.where(is_out, nearest, np.inf).argmin()] = False
        is_nearer = is_out & (own[added] < nearest)
        parents[is_nearer], nearest[is_nearer] = added, own[added, is_nearer]
    links = words[distances[:, words].argmin(axis=1)] + 1
    links[words] = np.where(np.arange(len(words)) == root, 0, words[parents] + 1)
    return links


def scored(distances: Iterable[np.ndarray], trees: np.ndarray) -> Predictions:
    """From each sentence's distances. A word's credit is whether its edge to its head is in the spanning tree."""
    credit, correlations, links = np.full(len(trees), np.nan), np.full(len(trees), np.nan), np.zeros(len(trees), int)
    for rows, own in zip(sentences_in(trees), distances, strict=True):
        positions, heads, is_punctuation = trees[rows].T
        links[rows] = found = spanning_tree(own, is_punctuation > 0)
        is_edge = (heads > 0) & (is_punctuation == 0) & (is_punctuation[heads - 1] == 0)
        credit[rows] = np.where(is_edge, (found == heads) | (found[heads - 1] == positions), np.nan)
        if len(heads) in CORRELATED_LENGTHS:
            ours, true = (rankdata(each, axis=1) - (len(heads) + 1) / 2 for each in (own, tree_distances(heads)))
            lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(true, axis=1)
            correlations[rows] = np.nan_to_num(ratio((ours * true).sum(axis=1), lengths))
    return Predictions(credit=credit, numbers=links, correlations=correlations)


def as_chain(trees: np.ndarray) -> Predictions:
    """What the order of the words gives by itself: each is linked to the next."""
    positions = (trees[rows, 0] for rows in sentences_in(trees))
    return scored((np.abs(own[:, None] - own).astype(float) for own in positions), trees)


def distance_correlation(target: Target, predictions: Predictions) -> Estimate:
    """The mean over sentences, of the mean over each one's words."""
    assert predictions.correlations is not None
    sizes = [rows.stop - rows.start for rows in sentences_in(target.y)]
    weights, together = ~np.isnan(predictions.correlations) / np.repeat(sizes, sizes), np.zeros_like(target.clusters)
    parts = (weights * np.nan_to_num(predictions.correlations), weights)
    return Estimate(ratio(*(resampled_sums(part, target, together, 1)[:, 0] for part in parts)))
