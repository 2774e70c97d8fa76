"""Judging how far a probe is from its optimum, when some rows are many times longer than the rest.

Such a row's loss is a wall: flat on one side and all but vertical on the other. Descent stalls beside it, and no
curvature measured there says what is still to be gained. So the ordinary rows are modelled as a quadratic, and the
massive ones are kept exact.
"""

import torch

from unprobe.linalg.rows import spans
from unprobe.probes.curvature import Preconditioner
from unprobe.probes.objective import BATCH_ROWS, Objective, dot

MOST_UNKNOWNS, MOST_ENTRIES = 1024, 2**23
"""These keep the Newton system, and the table of rows by unknowns, to a fraction of the cost of the fit."""
NEWTON_STEPS = 30
COOLING = 8
"""Walls are first softened, so that all classes find theirs together, and then sharpened this many times a stage."""


def examine(objective: Objective, weights: torch.Tensor) -> tuple[torch.Tensor, float]:
    """A step along the directions of the massive rows, and an estimate of all that is left to gain before it."""
    features = objective.features
    ordinary = objective.without_massive_rows().at(weights, refresh=True)
    assert ordinary.preconditioner is not None
    inverse, gradient = ordinary.preconditioner.exact(), ordinary.gradient.cpu().double()
    y = objective.y[features.massive_rows].cpu()
    own_weights = objective.weights_of(features.massive_rows)
    multiples = (torch.ones(len(y)) if own_weights is None else own_weights.cpu()).double()[:, None]

    def blocks() -> list[slice]:
        return list(spans(len(y), BATCH_ROWS))

    def rows(span: slice) -> torch.Tensor:
        block = features.reduce(features.stored(features.massive_rows[span].numpy())).cpu().double()
        return torch.nn.functional.pad(block, (0, 1), value=1.0)

    directions = _main_directions(rows(slice(None, None, len(blocks()))), inverse, len(y))
    moves = torch.stack([inverse(direction.expand_as(gradient)) for direction in directions], dim=1)
    scores = torch.cat([rows(span) @ weights.cpu().double().T for span in blocks()])
    effects = torch.cat([torch.einsum("id,cjd->icj", rows(span), moves) for span in blocks()])
    slope = torch.einsum("cd,cjd->cj", gradient, moves)
    amounts = _minimise(scores, effects, y, multiples, slope, moves @ directions.T)

    # By duality, any probabilities for the massive rows bound the gain, however well the step was found.
    before, after = scores.log_softmax(dim=1), (scores + (effects * amounts).sum(dim=2)).log_softmax(dim=1)
    residuals = multiples * (after.exp() - torch.nn.functional.one_hot(y, len(weights)))
    gradient = gradient + sum(residuals[span].T @ rows(span) for span in blocks())
    gain = (multiples * after.exp() * (after - before)).sum().item() + dot(gradient, inverse(gradient)) / 2
    return torch.einsum("cj,cjd->cd", amounts, moves).to(weights), gain


def _main_directions(rows: torch.Tensor, inverse: Preconditioner, count: int) -> torch.Tensor:
    """Shape (directions, width + 1): where the massive rows reach furthest beyond the spread of the ordinary ones."""
    assert inverse.centres is not None
    variances, axes = inverse.spectrum.values, inverse.spectrum.vectors
    spread = (variances + inverse.penalty / inverse.curvature.max()).sqrt()
    centre = (inverse.centres * inverse.curvature).sum(dim=0) / inverse.curvature.sum()
    whitened = (rows[:, :-1] - centre) @ axes / spread
    found = torch.linalg.eigh(whitened.T @ whitened).eigenvectors.flip(1).T
    # An ordinary whitened row has a length of about the root of the width.
    needed = int(((whitened @ found.T).abs().amax(dim=0) > 2 * len(spread) ** 0.5).sum())
    affordable = min(MOST_UNKNOWNS, MOST_ENTRIES // count) // len(inverse.curvature)
    return torch.nn.functional.pad(found[: max(1, min(needed, affordable))] * spread @ axes.T, (0, 1))


def _minimise(
    scores: torch.Tensor,
    effects: torch.Tensor,
    y: torch.Tensor,
    multiples: torch.Tensor,
    slope: torch.Tensor,
    curvature: torch.Tensor,
) -> torch.Tensor:
    """Newton's method for the amount of each direction in each class, shape (classes, directions).

    Args:
        scores: Those of the massive rows, shape (rows, classes).
        effects: What a unit of each amount adds to them, shape (rows, classes, directions).
        multiples: How many rows each counts as, shape (rows, 1).
        slope, curvature: The ordinary rows' quadratic: a vector and a matrix over the directions, for each class.
    """
    one_hot = torch.nn.functional.one_hot(y, scores.shape[1])

    def at(amounts: torch.Tensor, softness: float) -> tuple[float, torch.Tensor]:
        logs = ((scores + (effects * amounts).sum(dim=2)) / softness).log_softmax(dim=1)
        quadratic = amounts * (slope + torch.einsum("cjk,ck->cj", curvature, amounts) / 2)
        return (quadratic.sum() - softness * (multiples * logs.gather(1, y[:, None])).sum()).item(), logs

    amounts = torch.zeros_like(slope)
    for softness in (COOLING**3, COOLING**2, COOLING, 1):
        value, logs = at(amounts, softness)
        for _ in range(NEWTON_STEPS):
            # The clamp avoids subnormal numbers, which are many times slower.
            chances = logs.clamp(min=-60).exp()
            weighted = chances[:, :, None] * effects
            gradient = slope + torch.einsum("cjk,ck->cj", curvature, amounts)
            gradient += torch.einsum("ic,icj->cj", multiples * (chances - one_hot), effects)
            counted = multiples[:, :, None] * weighted
            own = curvature + torch.einsum("icj,ick->cjk", counted, effects) / softness
            hessian = torch.block_diag(*own) - counted.flatten(1).T @ weighted.flatten(1) / softness
            step = -torch.linalg.solve_ex(hessian, gradient.flatten()).result.view_as(gradient)
            promised, enough = -dot(gradient, step), 1e-7 if softness == 1 else softness / 10
            if not promised > enough:
                break
            while (trial := at(amounts + step, softness))[0] > value and promised > 1e-12:
                step, promised = step / 2, promised / 2
            amounts, (value, logs) = amounts + step, trial
    return amounts
