"""A probe with one hidden layer, to show what is in the vectors but is not linear."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch.nn.functional import cross_entropy

from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Labelled, Matrix, read, spans
from unprobe.metrics.predictions import Task
from unprobe.probes.base import Trained, Tuning
from unprobe.probes.inputs import encode_classes, require_classes, require_whole_numbers, target_column, train_and_dev
from unprobe.probes.layer import Layer
from unprobe.probes.scoring import ScoringClassifier
from unprobe.probes.statistics import FeatureStatistics

BATCH_ROWS, LEARNING_RATE, WEIGHT_DECAY = 128, 1e-3, 0.1
STEPS_BETWEEN_CHECKS = (10, 200)
"""Dev is scored once an epoch, but within these bounds, so that neither small nor large data spends its time on it."""
LEAST_GAIN = 1e-3
"""Nats a row. On separable data the loss falls for ever, by less and less."""
SPARE_STEPS, SPARE_SHARE = 400, 0.5
"""Training goes on this far past its best step, since a concept that is not linear shows only after a plateau."""
CONFIDENCES = (1.0, 0.7, 0.5, 0.35, 0.25)
"""On few rows a network is overconfident before it is right, and by its plain loss would never beat a constant."""


class Weights(NamedTuple):
    hidden: torch.Tensor
    hidden_bias: torch.Tensor
    output: torch.Tensor
    output_bias: torch.Tensor

    def scores(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.output_bias, torch.addmm(self.hidden_bias, rows, self.hidden).relu(), self.output)

    def tempered(self, confidence: float, prior: torch.Tensor) -> "Weights":
        """A frozen copy, whose scores go only that share of the way from the `prior` ones."""
        hidden, hidden_bias, output, output_bias = (part.detach().clone() for part in self)
        return Weights(hidden, hidden_bias, confidence * output, prior.lerp(output_bias, confidence))


class MLPProbe(ScoringClassifier):
    """One hidden layer of ReLUs on standardised vectors, trained by AdamW and stopped early on dev data.

    The dev loss also chooses how far its confidence is scaled down. A study trains it from the first of its seeds.

    Args:
        hidden: The width of the hidden layer.
        max_iter: The most steps, each on 128 rows.
        seed: For the first weights, the order of the rows, and the dev rows that it sets aside when given none.

    Attributes:
        classes_, origin_: As in `LinearProbe`.
        n_iter_: Steps run.
        converged_: Whether the dev loss had stopped falling before `max_iter`.

    Example:
        >>> MLPProbe().fit(X, y, dev=(X_dev, y_dev)).score(X_test, y_test)
    """

    kind, title, stops_on_dev = "mlp", "small MLP", True

    def __init__(self, hidden: int = 128, *, max_iter: int = 100_000, seed: int = 0) -> None:
        self.hidden = hidden
        self.max_iter = max_iter
        self.seed = seed

    def fit(self, X: Any, y: Any, *, dev: tuple[Any, Any] | None = None) -> Self:
        """Fit to X of shape (rows, dimensions) and y of shape (rows,). Without `dev`, a tenth is set aside as that."""
        require_whole_numbers(self, hidden=1, max_iter=1, seed=0)
        X = self._vectors(X, reset=True)
        self.classes_, label_ids = encode_classes(target_column(y, len(X)))
        require_classes(self.classes_)
        (X, label_ids), held_out = train_and_dev(self, X, label_ids, dev, self.classes_, self.seed)
        self._descend(FeatureStatistics(X), label_ids, held_out)
        if not self.converged_:
            warnings.warn(f"The probe had not converged after {self.n_iter_} steps.", ConvergenceWarning, 2)
        return self

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """For a study: stopped early on the study's own dev set."""
        probe, view = cls(seed=tuning.seed), layer.original
        probe.classes_, probe.n_features_in_ = np.array(task.trained_classes, object), layer.width
        probe._descend(view.train, task.train.y, view.labelled(task.dev))
        return Trained(probe, probe._result(view, task))

    @full_precision()
    def _descend(self, train: FeatureStatistics, label_ids: np.ndarray, dev: Labelled) -> None:
        generator, scale = torch.Generator().manual_seed(int(self.seed)), _column_scales(train)
        weights = _first_weights(train, int(self.hidden), label_ids, generator)
        optimiser = torch.optim.AdamW(weights, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        interval = int(np.clip(len(label_ids) // BATCH_ROWS, *STEPS_BETWEEN_CHECKS))

        prior = weights.output_bias.detach().clone()

        def scored(X: Matrix, y: np.ndarray, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
            standardised = (read(X, rows, train.dtype, train.device) - train.mean) / scale
            return weights.scores(standardised), torch.from_numpy(y[rows]).long().to(train.device)

        @torch.no_grad()
        def dev_losses() -> torch.Tensor:
            """At each confidence."""
            known = np.flatnonzero((dev[1] >= 0) & (dev[1] < len(self.classes_)))
            blocks = (scored(*dev, known[span]) for span in spans(len(known)))
            sums = [
                [cross_entropy(prior.lerp(scores, share), gold, reduction="sum").item() for share in CONFIDENCES]
                for scores, gold in blocks
            ]
            return torch.tensor(sums).sum(dim=0) / len(known)

        least, best_step, best = math.inf, 0, weights
        self.converged_ = False
        for step, rows in zip(range(1, self.max_iter + 1), shuffled_batches(len(label_ids), generator), strict=False):
            with torch.enable_grad():
                optimiser.zero_grad()
                cross_entropy(*scored(train.X, label_ids, rows)).backward()
            optimiser.step()
            if step % interval == 0 and (losses := dev_losses()).min() < least - LEAST_GAIN:
                least, best_step = losses.min().item(), step
                best = weights.tempered(CONFIDENCES[losses.argmin()], prior)
            if step > SPARE_STEPS + (1 + SPARE_SHARE) * best_step:
                self.converged_ = True
                break
        self.n_iter_ = step
        (
            self.mean_,
            self.scale_,
            self.hidden_coef_,
            self.hidden_intercept_,
            self.output_coef_,
            self.output_intercept_,
        ) = (part.detach().cpu().numpy() for part in (train.mean, scale, *best))

    def _scores(self, block: Matrix) -> np.ndarray:
        parts = (self.hidden_coef_, self.hidden_intercept_, self.output_coef_, self.output_intercept_)
        standardised = (read(block, slice(None), torch.float64).numpy() - self.mean_) / self.scale_
        weights = Weights(*(torch.tensor(part, dtype=torch.float64) for part in parts))
        return weights.scores(torch.from_numpy(standardised)).numpy()


def _column_scales(train: FeatureStatistics) -> torch.Tensor:
    """Wide columns are narrowed to the typical one's width. Faint ones, which may be only rounding, stay faint."""
    squares = sum((train.read(rows) - train.mean).square().sum(dim=0) for rows in spans(len(train.X)))
    return (torch.as_tensor(squares) / len(train.X)).clamp(min=train.typical_variance).sqrt()


def _first_weights(train: FeatureStatistics, hidden: int, label_ids: np.ndarray, generator: torch.Generator) -> Weights:
    """It starts as a guess by the classes' frequencies. Drawn on the CPU, so that a seed means the same anywhere."""
    width, shares = len(train.mean), np.bincount(label_ids) / len(label_ids)
    drawn = torch.randn(width, hidden, generator=generator) / width**0.5
    parts = (drawn, torch.zeros(hidden), torch.zeros(hidden, len(shares)), torch.from_numpy(np.log(shares)))
    return Weights(*(part.to(train.dtype).to(train.device).requires_grad_() for part in parts))


def shuffled_batches(count: int, generator: torch.Generator, size: int = BATCH_ROWS) -> Iterator[np.ndarray]:
    """Without end. Each is in order, which is how a memmap is read fastest."""
    while True:
        order = torch.randperm(count, generator=generator).numpy()
        yield from map(np.sort, np.array_split(order, math.ceil(count / size)))
