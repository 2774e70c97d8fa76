"""Training probes over tokens: many at once, so that all the folds of a study share each pass over the states."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy, pad

from unprobe.linalg.devices import full_precision
from unprobe.linalg.whitening import typical_variance
from unprobe.probes.mlp import STEPS_BETWEEN_CHECKS, shuffled_batches

TokenPooling = Literal["max", "attention"]
BATCH_TEXTS, WEIGHT_DECAY = 32, 0.1
SCORE_STEP, MOST_RATE = 1.2, 0.1
"""The learning rate is the first over the width, since Adam moves every weight about equally far."""
CONFIDENCES = (2.0, 1.0, 0.7, 0.5, 0.35, 0.25)
"""Dev also chooses how far the scores are scaled, so that no steps are spent on that alone."""
SHARPNESS = 2
"""Of the soft maximum on which a max probe is trained. Dev is scored by the true one."""
LEAST_GAIN = 0.01
"""Nats a text. On separable data the loss falls for ever, by less and less."""
SPARE_STEPS = 200
"""Training goes on this far past its best step, since a short signal in long texts shows only after a plateau."""
SAMPLE_TEXTS, SAMPLE_TOKENS = 512, 16
"""Columns are standardised by that many tokens from each of that many texts."""
BLOCK_VALUES = 2**23
"""The most states, or scores, that are in memory at once. One text is never divided."""
ABSENT = -1e4
"""The score of a class that a probe's training texts lack."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One probe to fit. `train` and `dev` are positions among the texts, and `y` has a label id for every text."""

    train: np.ndarray
    dev: np.ndarray
    y: np.ndarray

    @property
    def classes(self) -> int:
        return int(self.y[self.train].max()) + 1


@dataclass(frozen=True, eq=False)
class TokenFit:
    """On the states as they are. `coef` has a row a class, and with two classes the first is zero."""

    coef: np.ndarray
    intercept: np.ndarray
    query: np.ndarray
    dev_loss: float
    steps: int
    converged: bool


class _Weights(NamedTuple):
    """Of shapes (problems, outputs, width) and (problems, outputs). Attention has its query as one more output."""

    slopes: torch.Tensor
    intercepts: torch.Tensor


class _Probes:
    """One for each problem. Two classes need one output, the log odds of the second."""

    def __init__(
        self, texts: np.ndarray, problems: Sequence[Problem], pooling: TokenPooling, device: torch.device
    ) -> None:
        self.texts, self.pooling, self.device = texts, pooling, device
        self.classes, self.width = max(problem.classes for problem in problems), texts[0].shape[1]
        self.outputs = 1 if self.classes == 2 else self.classes
        means, scales = zip(*(_column_statistics(texts[problem.train]) for problem in problems), strict=True)
        self._mean, self._scale = (torch.stack(each)[:, None].to(device) for each in (means, scales))
        counts = np.stack([np.bincount(each.y[each.train], minlength=self.classes) for each in problems])
        logs = np.where(counts, np.log(counts.clip(min=1) / counts.sum(axis=1, keepdims=True)), ABSENT)
        self.prior = torch.tensor(logs - logs[:, :1] if self.classes == 2 else logs, dtype=torch.float32).to(device)
        shape = len(problems), self.outputs + (pooling == "attention")
        self.trained = _Weights(
            *(torch.zeros(each, device=device, requires_grad=True) for each in ((*shape, self.width), shape))
        )

    def on_raw_states(self) -> _Weights:
        """What is trained is for standardised states."""
        slopes = self.trained.slopes / self._scale
        return _Weights(slopes, self.trained.intercepts - (slopes * self._mean).sum(dim=2))

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        longest = max(len(self.texts[row]) for row in rows)
        per_token = max(self.width, 8 * self.trained.intercepts.numel())
        return iter(np.array_split(rows, min(len(rows), math.ceil(len(rows) * longest * per_token / BLOCK_VALUES))))

    def evidence(self, rows: np.ndarray, weights: _Weights) -> torch.Tensor:
        """What these texts add to each class's prior score, shape (texts, classes, problems)."""
        texts = self.texts[rows]
        lengths = torch.tensor(list(map(len, texts)))
        is_real = (torch.arange(int(lengths.max())) < lengths[:, None]).to(self.device)
        states = torch.from_numpy(np.concatenate(list(texts), dtype=np.float32)).to(self.device)
        flat = torch.addmm(weights.intercepts.flatten(), states, weights.slopes.flatten(0, 1).T)
        scores = flat.new_zeros(*is_real.shape, flat.shape[1]).masked_scatter(is_real[..., None], flat)
        scores, is_padding = scores.unflatten(2, weights.intercepts.shape), ~is_real[..., None, None]
        if self.pooling == "attention":
            pooled = _weighted(scores[..., :-1], scores[..., -1:], is_padding)
        elif torch.is_grad_enabled():
            # The maximum's own gradient reaches one token a text, and seldom the right one.
            pooled = _weighted(scores, SHARPNESS * scores, is_padding)
        else:
            pooled = scores.masked_fill(is_padding, -math.inf).amax(dim=1)
        return pad(pooled, (self.classes - self.outputs, 0)).transpose(1, 2)

    def fitted(self, weights: _Weights, problem: int, confidence: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its `coef`, `intercept` and `query`."""
        slopes, intercepts = (part[problem].cpu().double().numpy() for part in weights)
        zero_rows = self.classes - self.outputs
        coef = np.pad(confidence * slopes[: self.outputs], ((zero_rows, 0), (0, 0)))
        intercept = np.pad(confidence * intercepts[: self.outputs], (zero_rows, 0)) + self.prior[problem].cpu().numpy()
        return coef, intercept, slopes[-1] if self.pooling == "attention" else np.zeros(self.width)


@full_precision()
def descend(
    texts: np.ndarray,
    problems: Sequence[Problem],
    pooling: TokenPooling,
    *,
    seed: int,
    max_iter: int,
    device: torch.device,
) -> list[TokenFit]:
    """AdamW, stopped early for each problem on its own dev. No problem's fit depends on another's rows or labels."""
    probes = _Probes(texts, problems, pooling, device)
    in_train, in_dev = (_labels_of(problems, part, len(texts)).to(device) for part in ("train", "dev"))
    trained, held_out = (np.flatnonzero((labels >= 0).any(dim=1).cpu()) for labels in (in_train, in_dev))
    groups = [
        {
            "params": [probes.trained.slopes],
            "lr": min(SCORE_STEP / probes.width, MOST_RATE),
            "weight_decay": WEIGHT_DECAY,
        },
        {"params": [probes.trained.intercepts], "lr": MOST_RATE, "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    interval = int(np.clip(len(trained) // BATCH_TEXTS, *STEPS_BETWEEN_CHECKS))

    def summed_loss(evidence: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(probes.prior.T + evidence, labels, ignore_index=-1, reduction="none").sum(dim=0)

    def dev_losses(weights: _Weights) -> torch.Tensor:
        """Shape (confidences, problems)."""
        evidence = torch.cat([probes.evidence(rows, weights) for rows in probes.blocks(held_out)])
        sums = torch.stack([summed_loss(share * evidence, in_dev[held_out]) for share in CONFIDENCES])
        return (sums / (in_dev >= 0).sum(dim=0).clamp(min=1)).cpu()

    best: dict[int, TokenFit] = {}
    running = set(range(len(problems)))
    batches = shuffled_batches(len(trained), torch.Generator().manual_seed(seed), BATCH_TEXTS)
    for step, batch in zip(range(1, max_iter + 1), batches, strict=False):
        optimiser.zero_grad()
        with torch.enable_grad():
            for rows in probes.blocks(trained[batch]):
                loss = summed_loss(probes.evidence(rows, probes.on_raw_states()), in_train[rows])
                (loss.sum() / len(batch)).backward()
        optimiser.step()
        if step % interval and step < max_iter:
            continue
        with torch.no_grad():
            losses = dev_losses(weights := probes.on_raw_states())
        for at in sorted(running):
            least, confidence = min(zip(losses[:, at].tolist(), CONFIDENCES, strict=True))
            if at not in best or least < best[at].dev_loss - LEAST_GAIN:
                best[at] = TokenFit(*probes.fitted(weights, at, confidence), least, step, converged=False)
            elif step >= best[at].steps + SPARE_STEPS + 2 * interval:
                best[at] = replace(best[at], converged=True)
                running.remove(at)
        if not running:
            break
    return [best[at] for at in range(len(problems))]


def _weighted(scores: torch.Tensor, logits: torch.Tensor, is_padding: torch.Tensor) -> torch.Tensor:
    """The mean of each text's scores, by the softmax of its logits."""
    highest = logits.detach().masked_fill(is_padding, -math.inf).amax(dim=1, keepdim=True)
    # The clamp avoids subnormal numbers, which are many times slower.
    weights = (logits - highest).clamp(min=-30).masked_fill(is_padding, -math.inf).softmax(dim=1)
    return (weights * scores).sum(dim=1)


def _labels_of(problems: Sequence[Problem], part: str, texts: int) -> torch.Tensor:
    """Shape (texts, problems). A text outside that part of a problem, or of a class that its train lacks, has -1."""
    labels = np.full((texts, len(problems)), -1)
    for at, problem in enumerate(problems):
        rows = getattr(problem, part)
        labels[rows, at] = np.where(np.isin(problem.y[rows], problem.y[problem.train]), problem.y[rows], -1)
    return torch.from_numpy(labels)


def _column_statistics(texts: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Means and scales. Wide columns are narrowed to the typical one's width, and faint ones stay faint."""
    generator = np.random.default_rng(0)
    chosen = generator.permutation(texts)[:SAMPLE_TEXTS]
    rows = [states[generator.integers(len(states), size=SAMPLE_TOKENS)] for states in chosen]
    sample = torch.from_numpy(np.concatenate(rows, dtype=np.float32))
    variances = sample.var(dim=0, correction=0)
    return sample.mean(dim=0), variances.clamp(min=typical_variance(variances)).sqrt()
