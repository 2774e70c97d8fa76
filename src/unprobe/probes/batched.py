"""Many softmax regressions on one matrix, which share each pass over it.

Each has its own rows, labels and penalty, and is one slice of a Newton-CG. Scores have shape (fits, outputs, rows),
and weights (fits, outputs, columns). Two classes have one output, as in scikit-learn, whose objective this is.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from unprobe.linalg.products import laid_out
from unprobe.linalg.rows import spans
from unprobe.probes.axes import PrincipalAxes, times
from unprobe.probes.descent import Solution

TOLERANCE = 1e-5
"""A fit is done when a Newton step promises less than this share of its objective."""
MOST_STEPS, MOST_CG_STEPS, MOST_HALVINGS = 100, 60, 30
CG_TOLERANCE, LAST_CG_TOLERANCE = 0.1, 0.01
"""Of the squared residual, as a share of the first. Newton's next step mends what is left, if there is one."""
STEPS_BETWEEN_WAITS = 4
"""To ask whether conjugate gradients are done is to wait for an accelerator."""
SCORES_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}
FEWEST_AT_ONCE = 16
ABSENT = -1e4
"""Added to the score of a class that a fit has no row of, so that it is never given."""
LEFT_OUT = -1


@dataclass(frozen=True)
class Solved:
    """`logs` has each row's log probabilities, shape (rows, classes): NaN for a class that the fit has no row of."""

    logs: np.ndarray
    solution: Solution


class BatchedSoftmax:
    """`labels`, of shape (fits, rows), has `LEFT_OUT` for each row that a fit is not fitted on."""

    def __init__(self, axes: PrincipalAxes, labels: np.ndarray) -> None:
        self.axes, self._labels, self._classes = axes, labels, max(int(labels.max()) + 1, 2)
        self._rows, self._columns = laid_out(axes.rows, FEWEST_AT_ONCE), laid_out(axes.rows.mT, FEWEST_AT_ONCE)
        self._solved: list[dict[float, Solved]] = [{} for _ in labels]

    def at(self, fit: int, C: float) -> Solved:
        if C not in self._solved[fit]:
            self.solve([(fit, C)])
        return self._solved[fit][C]

    def solve(self, wanted: Iterable[tuple[int, float]]) -> None:
        """Each of these fits at its C, unless that is done."""
        missing = [(fit, C) for fit, C in dict.fromkeys(wanted) if C not in self._solved[fit]]
        most = SCORES_AT_ONCE.get(self.axes.rows.device.type, 0) // (self._labels.shape[1] * self._outputs)
        for span in spans(len(missing), max(most, FEWEST_AT_ONCE)):
            fits, penalties = map(list, zip(*missing[span], strict=True))
            batch = self._batch(fits, penalties)
            weights, steps, converged = _newton(batch, torch.stack(list(map(self._start, fits, penalties))))
            logs = batch.logs(batch.scores(weights)).masked_fill(batch.is_absent, math.nan).mT.float().cpu().numpy()
            for at, (fit, C) in enumerate(missing[span]):
                self._solved[fit][C] = Solved(logs[at], Solution(weights[at], steps[at], converged[at]))

    @property
    def _outputs(self) -> int:
        return 1 if self._classes == 2 else self._classes

    def _start(self, fit: int, C: float) -> Tensor:
        """A stronger penalty's weights, since those of a weaker one can be far too sure. Or else the frequencies."""
        if stronger := [tried for tried in self._solved[fit] if tried < C]:
            return self._solved[fit][max(stronger)].solution.weights
        logs = np.log(np.bincount(self._labels[fit] - LEFT_OUT, minlength=self._classes + 1)[1:].clip(min=1))
        weights = np.zeros((self._outputs, self.axes.rows.shape[-1]))
        weights[:, -1] = (logs - logs[0])[-self._outputs :]
        return torch.from_numpy(weights).to(self.axes.rows)

    def _batch(self, fits: list[int], values_of_C: list[float]) -> "_Batch":
        rows = self.axes.rows
        own = (part[fits] if part.ndim == 3 else part for part in (self._rows, self._columns, self.axes.variances))
        own_rows, columns, variances = own
        labels = torch.from_numpy(self._labels[fits]).to(rows.device)[:, None]
        is_gold = labels == torch.arange(self._classes, device=rows.device)[:, None]
        penalties = rows.new_tensor([1 / (C * self.axes.scale**2) for C in values_of_C])[:, None, None]
        penalties = torch.nn.functional.pad(penalties.expand(-1, 1, rows.shape[-1] - 1), (0, 1))
        counted, is_absent = (labels != LEFT_OUT).to(rows.dtype), ~is_gold.any(dim=2, keepdim=True)
        return _Batch(own_rows, columns, variances, is_gold.to(rows.dtype), counted, is_absent, penalties)


@dataclass(frozen=True)
class _Batch:
    """The fits that are solved together. `gold` is one-hot, and zero on the rows that are not `counted`."""

    rows: Tensor
    columns: Tensor
    variances: Tensor
    gold: Tensor
    counted: Tensor
    is_absent: Tensor
    penalties: Tensor

    def only(self, fits: Tensor) -> "_Batch":
        parts = (getattr(self, field.name) for field in fields(self))
        return _Batch(*(part[fits] if part.ndim == 3 else part for part in parts))

    def scores(self, weights: Tensor) -> Tensor:
        return times(weights, self.rows)

    def logs(self, scores: Tensor) -> Tensor:
        """Each way keeps the tiny loss of a sure row, which a softmax in float32 would round to zero."""
        offsets = ABSENT * self.is_absent
        if scores.shape[1] > 1:
            return (scores + offsets).double().log_softmax(dim=1).to(scores.dtype)
        scores = scores + offsets.diff(dim=1)
        return torch.nn.functional.logsigmoid(torch.cat([-scores, scores], dim=1))

    def objective(self, weights: Tensor, logs: Tensor) -> Tensor:
        return _dot(self.penalties * weights, weights) / 2 - _dot(self.gold, logs)

    def newton_step(self, weights: Tensor, logs: Tensor, negligible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The step, its change to the scores, and what it promises to take off each objective."""
        outputs = weights.shape[1]
        # The clamp avoids subnormal numbers, which make a product many times slower.
        logs = logs[:, -outputs:].clamp(min=-40)
        chances, doubts = logs.exp() * self.counted, -logs.expm1()
        errors = torch.where(self.gold[:, -outputs:] > 0, -doubts, chances)
        gradient, curvatures = times(errors, self.columns) + self.penalties * weights, chances * doubts
        diagonal = (curvatures.sum(dim=2, keepdim=True) + 1e-9) * self.variances + self.penalties

        step, change, residual = torch.zeros_like(weights), torch.zeros_like(logs), -gradient
        direction, promised = residual / diagonal, torch.zeros_like(negligible)
        size = first_size = _dot(residual, direction)
        for taken in range(1, MOST_CG_STEPS + 1):
            moved = self.scores(direction)
            bent = curvatures * moved if outputs == 1 else chances * (moved - (chances * moved).sum(1, keepdim=True))
            curved = times(bent, self.columns).addcmul_(self.penalties, direction)
            curvature = _dot(direction, curved)
            length = torch.where(curvature > 0, size / curvature, 0)
            step.addcmul_(length, direction)
            change.addcmul_(length, moved)
            promised.addcmul_(length, size, value=0.5)
            scaled = residual.addcmul_(length, curved, value=-1) / diagonal
            size, earlier_size = _dot(residual, scaled), size
            allowed = first_size * torch.where(promised > negligible, CG_TOLERANCE, LAST_CG_TOLERANCE)
            if (size.is_cpu or taken % STEPS_BETWEEN_WAITS == 0) and (size <= allowed).all():
                break
            direction = scaled.addcmul_(torch.where(earlier_size > 0, size / earlier_size, 0), direction)
        return step, change, promised


def _newton(batch: _Batch, weights: Tensor) -> tuple[Tensor, list[int], list[bool]]:
    """Each fit's weights, its steps, and whether it converged. A fit that has leaves the batch."""
    found, steps = weights.clone(), torch.zeros(len(weights), dtype=torch.int64, device=weights.device)
    fits, scores = torch.arange(len(weights), device=weights.device), batch.scores(weights)
    objective = batch.objective(weights, logs := batch.logs(scores))
    for _ in range(MOST_STEPS):
        negligible = TOLERANCE * objective.clamp(min=1e-3)
        step, change, promised = batch.newton_step(weights, logs, negligible)
        is_done, sizes = promised <= negligible, torch.ones_like(objective)
        for _ in range(MOST_HALVINGS):
            moved = weights + sizes * step, scores + sizes * change
            reached = batch.objective(moved[0], logs := batch.logs(moved[1]))
            slack = torch.where(is_done, negligible, -1e-4 * sizes * promised)
            if (is_enough := reached <= objective + slack).all():
                break
            sizes = torch.where(is_enough, sizes, sizes / 2)
        found[fits], steps[fits] = moved[0], steps[fits] + 1
        going = (~is_done).flatten().nonzero()[:, 0]
        fits, weights, scores, logs, objective = (part[going] for part in (fits, *moved, logs, reached))
        if not len(going):
            break
        batch = batch.only(going) if len(going) < len(is_done) else batch
    unfinished = set(fits.tolist())
    return found, steps.tolist(), [fit not in unfinished for fit in range(len(found))]


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """One for each fit."""
    return (first * second).sum(dim=(1, 2), keepdim=True)
