"""Five folds at five penalties of one layer, in one batch, against a loop of scikit-learn."""

import numpy as np
import pandas as pd
import torch
from commands import DECODER, statements
from probing import objective, on_its_best_threads, peer_probe
from timing import comparison, side_by_side
from wide import wide_rows

from unprobe import Encoder
from unprobe.probes.axes import PrincipalAxes
from unprobe.probes.batched import LEFT_OUT, BatchedSoftmax
from unprobe.probes.penalty import natural_exponent
from unprobe.probes.statistics import FeatureStatistics

FOLDS, POWERS = 5, range(-2, 3)


def _ours(X, y, masks, penalties, device):
    """By C and then by fold: the log probabilities and the slopes."""
    solver = BatchedSoftmax(PrincipalAxes(torch.from_numpy(X).to(device)), np.where(masks, y, LEFT_OUT))
    found = []
    for C in penalties:
        solver.solve((fold, C) for fold in range(FOLDS))
        fits = (solver.at(fold, C) for fold in range(FOLDS))
        found += [(fit.logs, solver.axes.slopes_of(fit.solution.weights).cpu().numpy()) for fit in fits]
    return found


def folds_and_penalties(X, y, repeats, device="cpu"):
    masks = np.random.default_rng(0).permutation(len(y)) % FOLDS != np.arange(FOLDS)[:, None]
    penalties = [10.0 ** (natural_exponent(FeatureStatistics(X)) + power) for power in POWERS]
    fits = [(C, mask) for C in penalties for mask in masks]
    peer = on_its_best_threads(peer_probe, X[masks[0]], y[masks[0]])
    ours, theirs = side_by_side(
        lambda: _ours(X, y, masks, penalties, device),
        lambda: [peer(X[mask], y[mask], C=C) for C, mask in fits],
        repeats,
    )
    excess = max(
        (np.square(slopes).sum() / (2 * C) - logs[mask, y[mask]].sum()) / objective(model, X[mask], y[mask]) - 1
        for (C, mask), (logs, slopes), model in zip(fits, ours.answer, theirs.answer, strict=True)
    )
    name = f"{FOLDS} folds x {len(penalties)} penalties, {len(X):,} x {X.shape[1]:,}, {y.max() + 1} classes"
    return comparison(name, "scikit-learn", ours, theirs, 5, f"objective {excess:+.2%} at worst", excess < 0.01)


def on_real_vectors(corpus, activations, data, repeats):
    """SmolLM2's layer 16, with truth or with countries dealt into five classes. Then BERT's layers side by side."""
    frame = statements(data)
    X = Encoder(DECODER, device="cpu").embed(frame["text"].tolist(), [16])[16]
    for y in (frame["label"].to_numpy(), pd.factorize(frame["correct_country"])[0] % 5):
        yield folds_and_penalties(X, y, repeats)
    for classes in (2, 5):
        yield folds_and_penalties(*wide_rows(corpus, activations, 2000, 4096, classes), repeats)
