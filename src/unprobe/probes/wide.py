"""A probe on rows so wide that their covariance would cost more than the whole fit.

A rough spectrum steers the descent. Under it a stall proves little, so the descent stops only on a proof that it is
near the optimum. With few rows for each dimension, the penalty is most of the curvature, and that proof comes soon.
"""

import torch

from unprobe.linalg.rows import BLOCK_ROWS, spans
from unprobe.probes.curvature import LEAST_CURVATURE, Preconditioner
from unprobe.probes.descent import Descent, Solution
from unprobe.probes.features import Features
from unprobe.probes.objective import Objective, Point, cost_of_covariance, dot

WIDE = 10
"""Past this ratio of a covariance's entries to a pass's scores, its spectrum costs some thirty passes."""
MOST_ITERATIONS = 200
"""By now the covariance would have been the better buy."""
PROVEN_TOLERANCES = 2
"""A stall leaves up to five tolerances, so a proof of two is the stricter rule."""
BLOCK_BYTES = 16 * 2**20
"""A block stays in the processor's cache between its two products."""


def is_wide(features: Features, classes: int) -> bool:
    return cost_of_covariance(features, classes) > WIDE


class _FewClasses(Objective):
    """A pass that is quick where reading the rows is the cost. Only the classes' differences are multiplied."""

    def at(self, weights: torch.Tensor, refresh: bool = False) -> Point:
        features, penalty = self.features, self.penalty
        slopes, intercepts = features.expand(weights[1:, :-1] - weights[0, :-1]), weights[:, -1:]
        residuals, losses = slopes.new_empty(len(weights), features.count), slopes.new_empty(1, features.count)
        sums = torch.zeros_like(slopes)
        size = BLOCK_BYTES // features.mean.nbytes + 1 if features.device.type == "cpu" else BLOCK_ROWS
        for rows in spans(features.count, size):
            block, y = features.stored(rows), self.y[None, rows]
            logs = torch.nn.functional.pad(slopes @ block.T, (0, 0, 1, 0)).add_(intercepts).log_softmax(dim=0)
            losses[:, rows] = gold = logs.gather(0, y)
            residuals[:, rows] = logs.clamp_(min=-40).exp_().scatter_(0, y, torch.expm1(gold))
            if (multiples := self.weights_of(rows)) is not None:
                losses[:, rows] *= multiples
                residuals[:, rows] *= multiples
            sums.addmm_(residuals[1:, rows], block)
        value = -losses.cpu().sum(dtype=torch.float64).item() + penalty / 2 * weights[:, :-1].square().sum().item()
        gradient = self.gradient(weights, torch.cat([-sums.sum(dim=0, keepdim=True), sums]), residuals.sum(dim=1))
        curvature = residuals.abs().sum(dim=1, keepdim=True) + LEAST_CURVATURE
        return Point(weights, value, gradient, preconditioner=Preconditioner(features.sketch, penalty, curvature))


def _most_left_to_gain(point: Point, penalty: float) -> float:
    """The penalty bounds what the slopes can gain. The intercepts have none, and are allowed to be a nat out."""
    slopes, intercepts = point.gradient[:, :-1], point.gradient[:, -1]
    return dot(slopes, slopes) / (2 * penalty) + intercepts.abs().sum().item()


def descend_to_proof(whole: Objective, prior: Point, tol: float, max_iter: int, start: torch.Tensor | None) -> Solution:
    """It has converged only if it is proven to be near the optimum."""
    objective = whole.like(_FewClasses)
    descent = Descent(objective, prior, tol, max_iter)
    point = prior if start is None else min(prior, objective.at(start), key=lambda found: found.value)
    at_prior = Preconditioner(whole.features.sketch, whole.penalty, whole.counts[:, None])
    descent.precondition = point.preconditioner or at_prior
    while _most_left_to_gain(point, whole.penalty) > PROVEN_TOLERANCES * descent.negligible(point.value):
        if descent.iterations >= min(max_iter, MOST_ITERATIONS) or not (following := descent.step(objective, point)):
            return Solution(point.weights, descent.iterations, False)
        point = following
    return Solution(point.weights, descent.iterations, True)
