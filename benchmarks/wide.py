"""Probes on few rows of many dimensions, as from a large model. The rows are BERT's upper layers, side by side."""

import statistics
from itertools import product

import numpy as np
from probing import objective, on_its_best_threads, peer_probe
from timing import comparison, side_by_side

from unprobe import LinearProbe


def wide_rows(corpus, activations, rows, width, classes):
    """The semantic tags are dealt into that many classes."""
    X = np.hstack([activations[layer, "train"][:rows] for layer in range(12, 1, -1)])
    return np.ascontiguousarray(X[:, :width]), np.unique(corpus.labels("sem", "train"), return_inverse=True)[1][
        :rows
    ] % classes


def _probe(X, y, repeats):
    ours, theirs = side_by_side(lambda: LinearProbe().fit(X, y), on_its_best_threads(peer_probe, X, y), repeats)
    excess = objective(ours.answer, X, y) / objective(theirs.answer, X, y) - 1
    name = f"Probe, {len(X):,} x {X.shape[1]:,}, {y.max() + 1} classes"
    row = comparison(name, "scikit-learn", ours, theirs, 1, f"objective {excess:+.2%}", excess < 0.01)
    return row, theirs.seconds / ours.seconds


def probes(corpus, activations, repeats):
    LinearProbe().fit(*wide_rows(corpus, activations, 500, 4096, 2))
    shapes = product((500, 2000, 10_000), (4096, 8192), (2, 5))
    rows, ratios = zip(*(_probe(*wide_rows(corpus, activations, *shape), repeats) for shape in shapes), strict=True)
    median = statistics.median(ratios)
    summary = {
        "Work": "Median of those",
        "Ratio": f"{median:.3g}x",
        "Target": f"2x, {'met' if median >= 2 else 'missed'}",
    }
    return [*rows, dict.fromkeys(rows[0], "") | summary]
