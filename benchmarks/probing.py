"""Probes and erasers against their peers, on real vectors."""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from timing import comparison, side_by_side, timed

from unprobe import INLP, LEACE, LinearProbe

TASKS = ("sem", "ccg")


def _data(corpus, activations, layer, task):
    return {split: (np.array(activations[layer, split]), corpus.labels(task, split)) for split in corpus.splits}


def peer_probe():
    """scikit-learn's own stopping rule, with room to reach it."""
    return LogisticRegression(C=0.1, max_iter=5000)


def objective(model, X, y):
    chances = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return -np.log(chances.astype(np.float64)).sum() + np.square(model.coef_).sum() / (2 * model.C)


def on_its_best_threads(make_probe, X, y):
    """A call that fits the peer. Its BLAS and OpenMP threads can contend, so a short trial picks one or all."""

    def fit(threads, X=X, y=y, **settings):
        with threadpool_limits(threads):
            return make_probe().set_params(**settings).fit(X, y)

    def trial(threads):
        with warnings.catch_warnings(action="ignore"):
            return min(timed(lambda: fit(threads, max_iter=10)).seconds for _ in range(2))

    return partial(fit, min({1, torch.get_num_threads()}, key=trial))


def _compared(data, name, against, ours, peer, target):
    excess = objective(ours.answer, *data["train"]) / objective(peer.answer, *data["train"]) - 1
    gap = 100 * (ours.answer.score(*data["test"]) - peer.answer.score(*data["test"]))
    check = f"objective {excess:+.2%}, accuracy {gap:+.2f}"
    return comparison(name, against, ours, peer, target, check, excess < 0.01 and abs(gap) <= 0.2)


def _probe(data, name, repeats):
    X, y = data["train"]
    ours, peer = side_by_side(lambda: LinearProbe().fit(X, y), on_its_best_threads(peer_probe, X, y), repeats)
    yield _compared(data, name, "scikit-learn", ours, peer, 12)
    # It is made only for x86 processors.
    if find_spec("sklearnex"):
        from sklearnex.linear_model import LogisticRegression as Accelerated

        accelerated = timed(lambda: Accelerated(**peer_probe().get_params()).fit(X, y))
        yield _compared(data, name, "scikit-learn-intelex", ours, accelerated, 1)


def probe(corpus, activations, repeats):
    LinearProbe().fit(*_data(corpus, activations, 12, "sem")["dev"])
    for layer in (1, 6, 12):
        for task in TASKS:
            yield from _probe(_data(corpus, activations, layer, task), f"Probe, {task}, layer {layer}", repeats)


def _majority(y, y_dev):
    tags, counts = np.unique(y, return_counts=True)
    return np.mean(y_dev == tags[counts.argmax()])


def _textbook_inlp(train, dev):
    """The rank removed, and the dev accuracy of each round."""
    (X, y), (X_dev, y_dev) = train, dev
    majority, identity = _majority(y, y_dev), np.eye(X.shape[1])
    projection, row_spaces, path = identity, 0 * identity, []
    while True:
        single = projection.astype(X.dtype)
        model = peer_probe().fit(X @ single, y)
        path.append(model.score(X_dev @ single, y_dev))
        if path[-1] <= majority + 0.01:
            return round(np.trace(identity - projection)), path
        weights = model.coef_ @ projection
        row_spaces += np.linalg.pinv(weights, rcond=1e-5) @ weights
        projection = identity - np.linalg.pinv(row_spaces, rcond=1e-5) @ row_spaces


def _inlp(data, name, repeats):
    ours, peer = side_by_side(
        lambda: INLP().fit(*data["train"], dev=data["dev"]), lambda: _textbook_inlp(data["train"], data["dev"]), repeats
    )
    history, (rank, path) = ours.answer.history_, peer.answer
    # The paths differ with the solver, so the peer's classifier and stopping rule judge where ours ends.
    (X, y), (X_dev, y_dev), erase = data["train"], data["dev"], ours.answer.transform
    left = peer_probe().fit(erase(X), y).score(erase(X_dev), y_dev) - _majority(y, y_dev)
    check = (
        f"majority {100 * left:+.2f} by their probe; "
        f"{len(history) - 1} rounds and rank {history[-1]['rank']}, against {len(path) - 1} and {rank}"
    )
    row = comparison(name, "textbook INLP", ours, peer, 15, check, left <= 0.01)
    row["Ratio"] += f"; {peer.seconds / len(path) / (ours.seconds / len(history)):.3g}x for each probe"
    return row


def inlp(corpus, activations, _):
    """Each side runs once, as the textbook takes minutes."""
    for task in TASKS:
        yield _inlp(_data(corpus, activations, 12, task), f"INLP, {task}, layer 12", repeats=1)


def _leace(data, name, repeats):
    X, y = data["train"]
    vectors = torch.from_numpy(X).double()
    one_hot = torch.nn.functional.one_hot(torch.from_numpy(np.unique(y, return_inverse=True)[1])).double()
    exact = {"svd_tol": 1e-8, "shrinkage": False, "constrain_cov_trace": False}
    ours, peer = side_by_side(lambda: LEACE().fit(X, y), lambda: LeaceEraser.fit(vectors, one_hot, **exact), repeats)
    test = torch.from_numpy(data["test"][0]).double()
    difference = (ours.answer.transform(test) - peer.answer(test)).abs().max().item()
    return comparison(name, "concept-erasure", ours, peer, 2, f"largest difference {difference:.0e}", difference < 1e-3)


def leace(corpus, activations, repeats):
    for task in TASKS:
        yield _leace(_data(corpus, activations, 12, task), f"LEACE, {task}, layer 12", repeats)
