"""The structural probe (Hewitt and Manning, 2019): a linear map under which squared distances are a tree's."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from unprobe.corpus.relations import why_no_tree
from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Labelled, Matrix, read, spans
from unprobe.metrics.predictions import Predictions, Task
from unprobe.metrics.trees import scored, sentences_in, spanning_tree, squared_distances, tree_distances
from unprobe.probes.base import DevScore, Probe, ProbeResult, Trained, Tuning
from unprobe.probes.inputs import require_whole_numbers
from unprobe.probes.layer import Layer, View
from unprobe.probes.statistics import SAMPLE_ROWS, sample_of

BATCH_SENTENCES, LEARNING_RATE = 32, 1e-3
FIRST_CYCLE = 300
"""Steps. Much shorter cycles end at losses so noisy that training can stop far too soon."""
LEAST_GAIN, LEAST_GAIN_IN_EDGES = 0.01, 0.001
"""Training stops after a cycle that gains less on dev than this share of the loss, or than this much in all."""
SHRINKAGE = 1.0
"""Training is on whitened vectors, with this times the mean variance added in every direction."""


class _Batch(NamedTuple):
    """Sentences of like length. `rows` has shape (sentences, words), and the others (sentences, words, words)."""

    rows: np.ndarray
    distances: torch.Tensor
    weights: torch.Tensor
    """Each sentence's pairs weigh 1 in all, and padding nothing."""

    @classmethod
    def of(cls, sentences: Sequence[slice], trees: np.ndarray) -> "_Batch":
        longest = max(own.stop - own.start for own in sentences)
        distances, weights = np.zeros((2, len(sentences), longest, longest), np.float32)
        for at, own in enumerate(sentences):
            length = own.stop - own.start
            distances[at, :length, :length], weights[at, :length, :length] = tree_distances(trees[own, 1]), length**-2
        rows = np.array([np.minimum(own.start + np.arange(longest), own.stop - 1) for own in sentences])
        return cls(rows, torch.from_numpy(distances), torch.from_numpy(weights))

    def loss(self, X: Matrix, projection: torch.Tensor) -> torch.Tensor:
        """Summed over its sentences."""
        states = read(X, self.rows.ravel(), torch.float32, device := projection.device).unflatten(0, self.rows.shape)
        # Only differences count, and a large mean would cost them their digits.
        points = (states - states[:, :1]) @ projection
        products = points @ points.mT
        squares = products.diagonal(dim1=1, dim2=2)
        errors = squares[:, :, None] + squares[:, None, :] - 2 * products - self.distances.to(device)
        return (errors.abs() * self.weights.to(device)).sum()


class _Checkpoint(NamedTuple):
    """At the end of a cycle. `loss` is that on dev, for each sentence."""

    projection: torch.Tensor
    loss: float
    steps: int


class StructuralProbe(Probe):
    """Learns B so that the squared length of B(h_i - h_j) is the number of edges between words i and j.

    It is trained by Adam on the L1 loss over each sentence's pairs of words, on partly whitened vectors. The learning
    rate falls linearly to zero in cycles, each twice as long as the last, until one no longer improves the dev loss.

    Args:
        rank: The rows of B.
        max_iter: The most steps of Adam, each on 32 sentences.
        seed: For the first B and the order of the sentences.

    Attributes:
        components_: B, shape (rank, dimensions).
        n_iter_, converged_, origin_: As in `MLPProbe`.

    Example:
        >>> probe = StructuralProbe().fit(X, heads)      # heads: a list for each sentence, as in CoNLL-U
        >>> probe.score(X_test, heads_test)
    """

    kind, title, reads_trees, stops_on_dev = "structural", "structural probe", True, True

    def __init__(self, rank: int = 128, *, max_iter: int = 100_000, seed: int = 0) -> None:
        self.rank = rank
        self.max_iter = max_iter
        self.seed = seed

    def fit(self, X: Any, y: Sequence[Sequence[int]], *, dev: tuple[Any, Any] | None = None) -> Self:
        """X has a row for each word. y has each sentence's heads, from 1, with 0 for its root.

        Without `dev`, the last tenth of the sentences is that.
        """
        require_whole_numbers(self, rank=1, max_iter=1, seed=0)
        X = self._vectors(X, reset=True)
        trees = _as_trees(y, len(X))
        if dev is None:
            if len(y) < 2:
                raise UnprobeError("One sentence leaves none to stop on. Give more, or dev=(X_dev, heads_dev).")
            cut = sentences_in(trees)[-math.ceil(len(y) / 10)].start
            self._descend((X[:cut], trees[:cut]), (X[cut:], trees[cut:]), None, torch.device("cpu"))
        else:
            X_dev = self._vectors(dev[0], reset=False)
            self._descend((X, trees), (X_dev, _as_trees(dev[1], len(X_dev))), None, torch.device("cpu"))
        if not self.converged_:
            warnings.warn(f"The probe had not converged after {self.n_iter_} steps.", ConvergenceWarning, 2)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each word's point, shape (rows, rank)."""
        X, B = self._vectors(X, reset=False), torch.from_numpy(self.components_)
        return np.concatenate([(read(X, rows, torch.float64) @ B.T).numpy() for rows in spans(len(X))])

    def predict(self, X: Any) -> np.ndarray:
        """For the words of one sentence, the position of the word that each is linked to, from 1. One has 0."""
        return spanning_tree(squared_distances(points := self.transform(X)), np.zeros(len(points), bool))

    def score(self, X: Any, y: Sequence[Sequence[int]], punctuation: Any = False) -> float:
        """UUAS, on X and y as in `fit`. `punctuation` marks the words that are left out."""
        trees = _as_trees(y, len(X))
        trees[:, 2] = punctuation
        return float(np.nanmean(np.asarray(self._predictions(X, trees).credit)))

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """For a study, on the layer's own vectors."""
        return cls.on_view(layer.original, task, tuning.seed)

    @classmethod
    def on_view(cls, view: View, task: Task, seed: int, steps: int | None = None) -> Trained:
        """For a study. Any projection is folded into B, which then reads the rows as they are stored.

        After an edit, `steps` are those of the untouched vectors: a cycle more or less can look like a cost.
        """
        probe, dev = cls(seed=seed), view.labelled(task.dev)
        probe.n_features_in_ = view.vectors.shape[1]
        kept = probe._descend(view.labelled(task.train), dev, view.matrix, view.train.device, steps)
        found = np.asarray(probe._predictions(*dev).credit)
        on_dev = DevScore(float(np.nansum(found) / max(np.isfinite(found).sum(), 1)), kept.loss, clear=0)
        on_test = probe._predictions(*view.labelled(task.test))
        return Trained(probe, ProbeResult(on_test, on_dev, probe.converged_, steps=kept.steps))

    def _predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        points = self.transform(X)
        return scored((squared_distances(points[rows]) for rows in sentences_in(y)), y)

    @full_precision()
    def _descend(
        self, train: Labelled, dev: Labelled, edit: torch.Tensor | None, device: torch.device, steps: int | None = None
    ) -> _Checkpoint:
        """It keeps the best checkpoint on dev, or else the one after so many steps."""
        checkpoints = self._cycles(train, dev, edit, device)
        if steps:
            kept = next(each for each in checkpoints if each.steps >= steps)
            self.n_iter_, self.converged_ = kept.steps, kept.steps < self.max_iter
        else:
            kept = next(checkpoints)
            self.n_iter_, self.converged_ = kept.steps, False
            for latest in checkpoints:
                gain, needed = kept.loss - latest.loss, max(LEAST_GAIN * kept.loss, LEAST_GAIN_IN_EDGES)
                self.n_iter_, kept = latest.steps, latest if gain > 0 else kept
                if not gain > needed:
                    self.converged_ = latest.steps < self.max_iter
                    break
        self.components_ = kept.projection.T.cpu().double().numpy()
        return kept

    def _cycles(
        self, train: Labelled, dev: Labelled, edit: torch.Tensor | None, device: torch.device
    ) -> Iterator[_Checkpoint]:
        """Adam on the L1 loss. Dev is scored only once the rate has fallen to zero, as it is too noisy before."""
        generator, whitening = torch.Generator().manual_seed(int(self.seed)), _whitening(train[0], edit).to(device)
        batches, dev_batches = _batches(train[1]), _batches(dev[1])
        rank = min(int(self.rank), len(whitening))
        # Two words start about as far apart as they are in a tree.
        weights = (torch.randn(len(whitening), rank, generator=generator) * (2 / rank / len(whitening)) ** 0.5).to(
            device
        )
        optimiser = torch.optim.Adam([weights.requires_grad_()], LEARNING_RATE, fused=True)
        stream, cycle, taken = _shuffled(batches, generator), FIRST_CYCLE, 0
        while steps := min(cycle, self.max_iter - taken):
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
                with torch.enable_grad():
                    optimiser.zero_grad()
                    (next(stream).loss(train[0], whitening @ weights) / BATCH_SENTENCES).backward()
                optimiser.step()
            projection, cycle, taken = whitening @ weights.detach(), 2 * cycle, taken + steps
            loss = sum(float(each.loss(dev[0], projection)) for each in dev_batches)
            yield _Checkpoint(projection, loss / len(sentences_in(dev[1])), taken)


def _whitening(X: Matrix, edit: torch.Tensor | None) -> torch.Tensor:
    """From rows as they are stored to what the edit leaves of them, with a mean variance of 1. Shape (width, width)."""
    sample = read(X, sample_of(torch.arange(len(X)), 2 * SAMPLE_ROWS).numpy(), torch.float64)
    sample = sample - sample.mean(dim=0)
    edited = sample if edit is None else sample @ edit.T
    variances, axes = torch.linalg.eigh(edited.T @ edited / len(sample))
    # What an edit leaves of the directions that it removed is rounding, which must not be magnified.
    if variances.sum() <= 1e-10 * sample.square().sum() / len(sample):
        return torch.zeros(len(axes), len(axes))
    damped = variances.clamp(min=0) + SHRINKAGE * variances.mean()
    whitening = (axes * (damped * (variances / damped).mean()).rsqrt()) @ axes.T
    return (whitening if edit is None else edit.T @ whitening).float()


def _batches(trees: np.ndarray) -> list[_Batch]:
    sentences = sorted(sentences_in(trees), key=lambda own: own.stop - own.start)
    return [_Batch.of(sentences[rows], trees) for rows in spans(len(sentences), BATCH_SENTENCES)]


def _shuffled(batches: list[_Batch], generator: torch.Generator) -> Iterator[_Batch]:
    while True:
        yield from (batches[at] for at in torch.randperm(len(batches), generator=generator).tolist())


def _as_trees(sentences: Sequence[Sequence[int]], rows: int) -> np.ndarray:
    if not all(np.ndim(heads) == 1 for heads in sentences) or sum(map(len, sentences)) != rows:
        raise UnprobeError(
            f"y must have a list of heads for each sentence, and a head for each of the {rows} rows of X."
        )
    for at, heads in enumerate(sentences):
        is_outside = not len(heads) or max(heads) > len(heads)
        if why := "a head is outside it" if is_outside else why_no_tree(list(map(int, heads))):
            raise UnprobeError(f"Sentence {at} of y is no tree, as {why}.")
    return np.array([(position, head, 0) for heads in sentences for position, head in enumerate(heads, 1)], np.int32)
