"""L-BFGS. Where most rows are settled it steps on a sample of the rest, and checks that against a full pass.

To multiply only the classes that matter to a row does not pay. Such a product costs five to eight dense ones, and a
class that was left out can grow unseen.
"""

from collections import deque
from dataclasses import dataclass

import torch

from unprobe.probes.curvature import Preconditioner
from unprobe.probes.objective import Objective, Point, Sample, dot

# The first group sets only the speed. Whatever their values, the descent stops by the same rule.
REFRESH_AT = (20, 50, 100, 200)
"""The iterations that measure curvature again. It changes less and less, and each time costs a pass or two."""
MEMORY = 15
"""Steps that L-BFGS remembers. Each holds two copies of the weights."""
CAUTIOUS_STEP = 0.3
"""The share of a step that is taken when nothing is known yet, and that is kept each time one fails."""
SUFFICIENT_GAIN = 1e-4
"""Armijo's usual condition: a step must gain this share of what the gradient promised."""
STEPS_PER_SAMPLE, MOST_MISSES = 10, 5
"""A sample misleads as the weights leave it behind. Once this many have failed their check, no more are drawn."""
UNSETTLED_LOSS, AFTER_A_MISS = 0.06, 1 / 4
"""A row with this much loss is always in a sample. After each that fails, it takes less."""

FLAT_ENOUGH = 100
"""When rounding stops a descent, it has converged if its last step promised under this many tolerances."""
PATIENCE, PATIENCE_SHARE = 4, 0.1
"""A stall is judged on the last four iterations, or the last tenth: a slow descent has more left behind each gain."""


@dataclass(frozen=True)
class Solution:
    weights: torch.Tensor
    iterations: int
    converged: bool


class Descent:
    """L-BFGS, whose memory carries over from one sample to the next."""

    def __init__(self, objective: Objective, prior: Point, tol: float, max_iter: int) -> None:
        self.objective, self.prior, self.tol, self.max_iter = objective, prior, tol, max_iter
        self.iterations = 0
        self.misses = 0
        self.refreshed = 0
        self.promised = 0.0
        self.values: list[float] = []
        self.precondition: Preconditioner | None = None
        self.history: deque[tuple[torch.Tensor, torch.Tensor, float]] = deque(maxlen=MEMORY)

    def restart(self) -> None:
        """Forget the curvature that was learnt, and ask more of the next descent."""
        self.tol /= 2
        self.history.clear()
        self.precondition = None

    def noise(self, value: float) -> float:
        return 2 * torch.finfo(self.objective.features.dtype).eps * abs(value)

    def negligible(self, value: float) -> float:
        # A weak signal explains little of the objective, and must still be fitted closely.
        return max(self.tol * min(value, self.prior.value - value), self.noise(value))

    def stalled(self, values: list[float]) -> bool:
        patience = max(PATIENCE, int(self.iterations * PATIENCE_SHARE))
        return len(values) > patience and values[-1 - patience] - values[-1] <= self.negligible(values[-1])

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """The two-loop recursion."""
        assert self.precondition is not None
        if not self.history:
            return -CAUTIOUS_STEP * self.precondition(gradient)
        direction, shares = -gradient, []
        for step, change, curvature in reversed(self.history):
            shares.append(dot(step, direction) / curvature)
            direction.sub_(change, alpha=shares[-1])
        _, change, curvature = self.history[-1]
        direction = self.precondition(direction).mul_(curvature / dot(change, self.precondition(change)))
        for (step, change, curvature), share in zip(self.history, reversed(shares), strict=True):
            direction.add_(step, alpha=share - dot(change, direction) / curvature)
        return direction

    def evaluate(self, objective: Objective, weights: torch.Tensor) -> Point:
        """A pass, which also measures the curvature when that is due."""
        is_due = self.precondition is None or any(self.refreshed < due <= self.iterations for due in REFRESH_AT)
        return objective.at(weights, refresh=is_due)

    def steer_from(self, point: Point) -> None:
        if point.preconditioner and point.preconditioner is not self.precondition:
            self.precondition, self.refreshed = point.preconditioner, self.iterations

    def step(self, objective: Objective, point: Point) -> Point | None:
        """The next point, or None if no step lowers the objective by more than rounding."""
        self.iterations += 1
        step = self.direction(point.gradient)
        self.promised = -dot(point.gradient, step)
        while (gain := -dot(point.gradient, step)) > self.noise(point.value):
            trial = self.evaluate(objective, point.weights + step)
            if trial.value <= point.value - SUFFICIENT_GAIN * gain:
                change = trial.gradient - point.gradient
                if (curvature := dot(step, change)) > 0:
                    self.history.append((step, change, curvature))
                self.steer_from(trial)
                return trial
            step = CAUTIOUS_STEP * step
        return None

    def on_sample(self, sample: Sample, point: Point) -> Point:
        """Take a few steps on the sample, and keep them only if a full pass confirms that they gained."""
        inner, values = point, list(self.values)
        for _ in range(min(STEPS_PER_SAMPLE, self.max_iter - self.iterations)):
            inner = self.step(sample, inner) or inner
            values.append(inner.value)
            if self.stalled(values):
                break
        checked = (
            self.objective.at(inner.weights) if self.stalled(values) else self.evaluate(self.objective, inner.weights)
        )
        error = checked.value - inner.value
        if checked.value < point.value and abs(error) <= self.negligible(checked.value) / 2:
            self.values = [value + error for value in values]
            return checked
        if not checked.value < point.value:
            self.misses += 1
            checked = min(point, self.objective.at((point.weights + inner.weights) / 2), key=lambda at: at.value)
        self.values = [checked.value]
        return checked

    def run(self, start: torch.Tensor, most: int) -> Solution:
        last = min(self.iterations + most, self.max_iter)
        point = self.evaluate(self.objective, start)
        if not point.value <= self.prior.value:
            point = self.evaluate(self.objective, self.prior.weights)
        self.values, generator = [point.value], torch.Generator().manual_seed(0)
        while not self.stalled(self.values) and self.iterations < last:
            self.steer_from(point)
            unsettled = UNSETTLED_LOSS * AFTER_A_MISS**self.misses
            if self.misses < MOST_MISSES and (sample := self.objective.sampled(point, unsettled, generator)):
                point = self.on_sample(sample, point)
                # Its rows must go before the next sample's are read.
                del sample
                continue
            if (following := self.step(self.objective, point)) is None:
                return Solution(
                    point.weights, self.iterations, self.promised <= FLAT_ENOUGH * self.negligible(point.value)
                )
            point = following
            self.values.append(point.value)
        return Solution(point.weights, self.iterations, self.stalled(self.values))
