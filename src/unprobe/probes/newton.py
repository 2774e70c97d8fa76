"""Finishing a tiny problem exactly. There, Newton's method costs next to nothing."""

from dataclasses import replace

import torch

from unprobe.probes.descent import Solution
from unprobe.probes.objective import Objective

MOST_ROWS, MOST_WEIGHTS, STEPS = 100, 200, 8


def is_tiny(objective: Objective, solution: Solution) -> bool:
    is_exact = objective.features.dtype == torch.float64
    return is_exact and len(objective.y) <= MOST_ROWS and solution.weights.numel() <= MOST_WEIGHTS


def finished(objective: Objective, solution: Solution) -> Solution:
    """From near the optimum to the optimum itself, to rounding."""
    features, point = objective.features, objective.at(solution.weights)
    rows = torch.nn.functional.pad(features.reduce(features.stored(slice(None))), (0, 1), value=1.0)
    weighted = rows if objective.row_weights is None else rows * objective.row_weights[:, None]
    penalties = torch.nn.functional.pad(torch.full_like(point.weights[:, :-1], objective.penalty), (0, 1))
    for _ in range(STEPS):
        chances = (rows @ point.weights.T).softmax(dim=1)
        among_classes = chances.diag_embed() - chances[:, :, None] * chances[:, None, :]
        hessian = torch.einsum("ick,id,ie->cdke", among_classes, weighted, rows).reshape(penalties.numel(), -1)
        # The intercepts can all move together, so it has no inverse.
        inverse = torch.linalg.pinv(hessian + penalties.flatten().diag(), rtol=1e-12, hermitian=True)
        following = objective.at(point.weights - (inverse @ point.gradient.flatten()).view_as(penalties))
        if not following.value <= point.value * (1 + 1e-12):
            break
        point = following
    return replace(solution, weights=point.weights)
