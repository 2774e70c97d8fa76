"""L2-penalised softmax regression, solved to convergence.

A few epochs of preconditioned minibatch descent bring the weights near the optimum, which full-batch methods are
slow to do. L-BFGS then finishes, with a preconditioner that is refreshed from the current fit.

Weights have shape (classes, width + 1), with the unpenalised intercept last.
"""

from collections import deque
from dataclasses import dataclass

import torch

from unprobe.linalg.rows import spans
from unprobe.probes.features import Features

BATCH_ROWS = 2048
WARM_UP_EPOCHS, WARM_UP_STEPS = 5, 200
WARM_UP_RATE, MOMENTUM = 0.06, 0.7
REFRESH_AT = (10, 25, 50, 100)
MEMORY = 15
PATIENCE = 4
"""Convergence is judged by what this many iterations gained together."""


@dataclass(frozen=True)
class Solution:
    weights: torch.Tensor
    iterations: int
    converged: bool


@dataclass(frozen=True)
class _Preconditioner:
    """The Hessian, taken as (curvature of each class) x (covariance) + penalty, about a centre for each class.

    A class's curvature sits around its own mean. The intercept is free, so it can absorb that shift exactly.
    """

    features: Features
    penalty: float
    curvature: torch.Tensor
    centres: torch.Tensor | None = None

    def __call__(self, gradient: torch.Tensor) -> torch.Tensor:
        values, vectors = self.features.spectrum
        slopes, intercepts = gradient[:, :-1], gradient[:, -1:]
        if self.centres is not None:
            slopes = slopes - intercepts * self.centres
        slopes = (slopes @ vectors).div_(self.curvature * values + self.penalty) @ vectors.T
        intercepts = intercepts / self.curvature
        if self.centres is not None:
            intercepts = intercepts - (slopes * self.centres).sum(1, keepdim=True)
        return torch.cat([slopes, intercepts], dim=1)


class _Problem:
    def __init__(self, features: Features, y: torch.Tensor, penalty: float) -> None:
        self.features, self.y, self.penalty = features, y, penalty

    def residuals(
        self, block: torch.Tensor, y: torch.Tensor, slopes: torch.Tensor, intercepts: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's loss, and its probabilities less its one-hot label."""
        scores = torch.addmm(intercepts, block, slopes.T).log_softmax(dim=1)
        losses = -scores.gather(1, y[:, None])
        # The clamp avoids subnormal numbers, which make the next product many times slower.
        return losses, scores.clamp_(min=-40).exp_().scatter_(1, y[:, None], torch.expm1(-losses))

    def gradient(self, weights: torch.Tensor, slopes: torch.Tensor, intercepts: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.features.reduce(slopes) + self.penalty * weights[:, :-1], intercepts[:, None]], dim=1)

    def evaluate(self, weights: torch.Tensor, refresh: bool) -> tuple[float, torch.Tensor, _Preconditioner | None]:
        """One pass: the objective, its gradient and, if asked, a new preconditioner."""
        slopes, intercepts = self.features.expand(weights[:, :-1]).contiguous(), weights[:, -1].contiguous()
        pull, moment = slopes.new_zeros(2, *slopes.shape[::-1])
        excess, mass = torch.zeros_like(intercepts), torch.zeros_like(intercepts)
        losses = []
        for rows in spans(self.features.count, BATCH_ROWS):
            block = self.features.stored(rows)
            loss, residuals = self.residuals(block, self.y[rows], slopes, intercepts)
            losses.append(loss.sum())
            pull.addmm_(block.T, residuals)
            excess += residuals.sum(0)
            if refresh:
                # |p - y| is close to the curvature p(1 - p), but does not vanish on rows that are badly wrong.
                moment.addmm_(block.T, residuals.abs_())
                mass += residuals.sum(0)
        objective = sum(torch.stack(losses).tolist()) + self.penalty / 2 * weights[:, :-1].square().sum().item()
        preconditioner = None
        if refresh:
            mass = mass[:, None] + 1e-3
            preconditioner = _Preconditioner(self.features, self.penalty, mass, self.features.reduce(moment.T) / mass)
        return objective, self.gradient(weights, pull.T, excess), preconditioner

    def at_prior(self, counts: torch.Tensor) -> tuple[torch.Tensor, float, torch.Tensor]:
        """The weights that guess by class frequency, their objective and their gradient, from class sums alone."""
        weights = counts.new_zeros(len(counts), self.features.width + 1)
        weights[:, -1] = counts.log()
        sums = torch.zeros_like(self.features.expand(weights[:, :-1]))
        for rows in spans(self.features.count, BATCH_ROWS):
            sums += torch.zeros_like(sums).index_add_(0, self.y[rows], self.features.stored(rows))
        shares = counts / self.features.count
        gradient = self.gradient(weights, shares[:, None] * sums.sum(0) - sums, torch.zeros_like(counts))
        return weights, -(counts * shares.log()).sum().item(), gradient

    def warm_up(self, weights: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        count = self.features.count
        per_epoch = count // BATCH_ROWS
        steps = max(min(WARM_UP_EPOCHS * per_epoch, WARM_UP_STEPS), 2 * per_epoch)
        generator = torch.Generator().manual_seed(0)
        velocity, curvature = torch.zeros_like(weights), counts
        for step in range(steps):
            if step % per_epoch == 0:
                batches = torch.randperm(count, generator=generator).split(BATCH_ROWS)
            rows = batches[step % per_epoch]
            block = self.features.stored(rows.numpy())
            slopes = self.features.expand(weights[:, :-1])
            residuals = self.residuals(block, self.y[rows], slopes, weights[:, -1])[1].mul_(count / len(rows))
            gradient = self.gradient(weights, (block.T @ residuals).T, residuals.sum(0))
            curvature = 0.8 * curvature + 0.2 * residuals.abs_().sum(0)
            precondition = _Preconditioner(self.features, self.penalty, curvature[:, None] + 1)
            velocity = MOMENTUM * velocity + precondition(gradient)
            weights = weights - WARM_UP_RATE * (1 - step / steps) * velocity
        return weights


def _dot(first: torch.Tensor, second: torch.Tensor) -> float:
    return torch.dot(first.reshape(-1), second.reshape(-1)).item()


def _direction(
    gradient: torch.Tensor, history: deque[tuple[torch.Tensor, torch.Tensor, float]], precondition: _Preconditioner
) -> torch.Tensor:
    """L-BFGS's two-loop recursion."""
    if not history:
        return -0.3 * precondition(gradient)
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(_dot(step, direction) / curvature)
        direction.sub_(change, alpha=shares[-1])
    _, change, curvature = history[-1]
    direction = precondition(direction).mul_(curvature / _dot(change, precondition(change)))
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction.add_(step, alpha=share - _dot(change, direction) / curvature)
    return direction


def solve(
    features: Features, y: torch.Tensor, penalty: float, tol: float, max_iter: int, start: torch.Tensor | None = None
) -> Solution:
    """Minimise summed cross-entropy + penalty / 2 x |slopes|^2. Every class from 0 to y.max() must occur in y."""
    problem = _Problem(features, y, penalty)
    counts = torch.bincount(y).to(features.dtype)
    prior, prior_objective, gradient = problem.at_prior(counts)
    if features.width == 0:
        return Solution(prior, 0, True)
    noise = 2 * torch.finfo(features.dtype).eps * prior_objective
    if _dot(gradient, _Preconditioner(features, penalty, counts[:, None])(gradient)) <= 1e-7 * prior_objective * tol:
        # Equal class means: the class frequencies are the exact optimum.
        return Solution(prior, 0, True)

    weights = start if start is not None else problem.warm_up(prior, counts) if len(y) >= 2 * BATCH_ROWS else prior
    objective, gradient, precondition = problem.evaluate(weights, refresh=True)
    if not objective <= prior_objective:
        weights = prior
        objective, gradient, precondition = problem.evaluate(weights, refresh=True)
    assert precondition is not None
    history: deque[tuple[torch.Tensor, torch.Tensor, float]] = deque(maxlen=MEMORY)
    objectives = [objective]
    for iteration in range(1, max_iter + 1):
        direction = _direction(gradient, history, precondition)
        slope, size = _dot(gradient, direction), 1.0
        # A weak signal explains little of the objective, and must still be fitted closely.
        enough = max(tol * min(objective, prior_objective - objective), noise * objective / prior_objective)
        for _ in range(30):
            trial, new_gradient, fresh = problem.evaluate(weights + size * direction, iteration in REFRESH_AT)
            if trial <= objective + 1e-4 * size * slope:
                break
            if -size * slope <= noise * objective / prior_objective:
                return Solution(weights, iteration, -slope <= 100 * enough)
            size *= 0.3
        else:
            return Solution(weights, iteration, False)
        step, change = size * direction, new_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            history.append((step, change, curvature))
        weights, objective, gradient, precondition = weights + step, trial, new_gradient, fresh or precondition
        objectives.append(objective)
        if iteration >= PATIENCE and objectives[-1 - PATIENCE] - objective <= enough:
            return Solution(weights, iteration, True)
    return Solution(weights, max_iter, False)
