"""L2-penalised softmax regression, solved to convergence.

A few epochs of preconditioned minibatch descent bring the weights near the optimum, which full-batch methods are
slow to do. L-BFGS then finishes. Both are steered by the covariance, except on rows so wide that it would cost
more than the fit.
"""

from dataclasses import replace

import torch

from unprobe.linalg.products import linear
from unprobe.probes.curvature import Preconditioner
from unprobe.probes.descent import Descent, Solution
from unprobe.probes.massive import examine
from unprobe.probes.objective import BATCH_ROWS, Objective, Point, dot, residuals_of
from unprobe.probes.spectrum import Spectrum
from unprobe.probes.wide import descend_to_proof, is_wide

WARM_UP_EPOCHS, WARM_UP_STEPS = 5, 200
"""Minibatches gain fast at first. After about this much, their noise makes a full pass the better buy."""
WARM_UP_RATE, MOMENTUM = 0.08, 0.5
"""With its momentum, a step adds up to a sixth of a Newton step: more than that, and one batch's noise overshoots."""
CURVATURE_MEMORY = 0.8
"""The share of each class's curvature that is kept from batch to batch, as one batch holds few of a rare class."""
NOTHING_TO_LEARN = 1e-7
"""A first step that promises less than this share of the tolerance is rounding residue, as after an exact eraser."""
GAIN_LEFT = 0.25
"""The share of the tolerance that may be left beside massive rows. The estimate of it can be ten times too low."""
MOST_RESTARTS, STRETCH = 12, 100
"""Beside massive rows, a descent that creeps is examined after this many iterations, without waiting for a stall."""


def _warm_up(objective: Objective, weights: torch.Tensor) -> torch.Tensor:
    features, count = objective.features, len(objective.y)
    per_epoch = count // BATCH_ROWS
    steps = max(min(WARM_UP_EPOCHS * per_epoch, WARM_UP_STEPS), 2 * per_epoch)
    generator = torch.Generator().manual_seed(0)
    velocity, curvature = torch.zeros_like(weights), objective.counts
    for step in range(steps):
        if step % per_epoch == 0:
            batches = objective.epoch(generator).split(BATCH_ROWS)
        rows = batches[step % per_epoch]
        block = features.stored(rows.numpy())
        _, residuals = residuals_of(block, objective.y[rows], features.expand(weights[:, :-1]), weights[:, -1:])
        residuals *= count / len(rows)
        gradient = objective.gradient(weights, linear(residuals, block.T), residuals.sum(1))
        curvature = CURVATURE_MEMORY * curvature + (1 - CURVATURE_MEMORY) * residuals.abs_().sum(1)
        precondition = Preconditioner(features.spectrum, objective.penalty, curvature[:, None] + 1)
        velocity = MOMENTUM * velocity + precondition(gradient)
        weights = weights - WARM_UP_RATE * (1 - step / steps) * velocity
    return weights


def solve(objective: Objective, tol: float, max_iter: int, start: torch.Tensor | None = None) -> Solution:
    """Minimise the objective. Every class from 0 to the last must occur among its rows."""
    features = objective.features
    if not is_wide(features, len(objective.counts)):
        return _with_covariance(objective, tol, max_iter, start)
    prior = objective.at_prior()
    if _has_nothing_to_learn(objective, prior, features.sketch, tol):
        return Solution(prior.weights, 0, True)
    quick = descend_to_proof(objective, prior, tol, max_iter, start)
    if quick.converged or quick.iterations >= max_iter:
        return quick
    finish = _in_row_span if features.count < features.width else _with_covariance
    found = finish(objective, tol, max_iter - quick.iterations, quick.weights)
    return replace(found, iterations=quick.iterations + found.iterations)


def _has_nothing_to_learn(objective: Objective, prior: Point, spectrum: Spectrum, tol: float) -> bool:
    """With equal class means, the class frequencies are the exact optimum."""
    first_step = Preconditioner(spectrum, objective.penalty, objective.counts[:, None])(prior.gradient)
    return dot(prior.gradient, first_step) <= NOTHING_TO_LEARN * tol * prior.value


def _with_covariance(objective: Objective, tol: float, max_iter: int, start: torch.Tensor | None) -> Solution:
    features, prior = objective.features, objective.at_prior()
    if features.width == 0 or _has_nothing_to_learn(objective, prior, features.spectrum, tol):
        return Solution(prior.weights, 0, True)
    if start is None:
        start = _warm_up(objective, prior.weights) if features.count >= 2 * BATCH_ROWS else prior.weights
    descent = Descent(objective, prior, tol, max_iter)
    if len(features.massive_rows):
        return _past_massive_rows(descent, descent.run(start, STRETCH))
    return descent.run(start, max_iter)


def _in_row_span(objective: Objective, tol: float, max_iter: int, start: torch.Tensor) -> Solution:
    """The optimum lies in the span of the rows, whose covariance is only rows x rows."""
    narrowed, axes = objective.features.in_row_span
    start = torch.cat([start[:, :-1] @ axes, start[:, -1:]], dim=1)
    found = _with_covariance(objective.like(Objective, narrowed), tol, max_iter, start)
    return replace(found, weights=torch.cat([found.weights[:, :-1] @ axes.T, found.weights[:, -1:]], dim=1))


def _past_massive_rows(descent: Descent, solution: Solution) -> Solution:
    """A stall beside massive rows proves nothing. Step past them and descend again, until little is left to gain."""
    objective = descent.objective
    point = objective.at(solution.weights)
    allowed, first_value = GAIN_LEFT * descent.negligible(point.value), point.value
    for _ in range(MOST_RESTARTS):
        step, gain = examine(objective, point.weights)
        if gain <= allowed * point.value / first_value:
            return Solution(point.weights, descent.iterations, True)
        if descent.iterations >= descent.max_iter:
            break
        stepped = (objective.at(point.weights + share * step) for share in (1, 0.5, 0.25, 0.1))
        start = next((trial for trial in stepped if trial.value < point.value), point)
        descent.restart()
        point = objective.at(descent.run(start.weights, STRETCH).weights)
    return Solution(point.weights, descent.iterations, False)
