"""Iterative Nullspace Projection."""

import warnings
from typing import Any, Self

import numpy as np
import torch
from typing_extensions import TypedDict

from unprobe.edits.projection import orthogonal_removal, with_usual_change
from unprobe.erasers.base import Eraser
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.linalg.bases import DenseBasis
from unprobe.linalg.moments import SharedRows
from unprobe.linalg.rows import Labelled, Matrix
from unprobe.linalg.subspaces import column_space, complement
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, check_settings, fit_adam, fit_converged
from unprobe.probes.inputs import encode_classes, require_classes, single_column, train_and_dev
from unprobe.probes.penalty import choose_C
from unprobe.probes.ranking import ranks_clearly
from unprobe.probes.statistics import FeatureStatistics

AUC_MARGINS = 10
"""AUC is allowed this many times the margin of accuracy, so that it decides only where the classes are unbalanced."""


class Round(TypedDict):
    round: int
    rank: int
    dev_accuracy: float
    converged: bool


class INLP(Eraser):
    """Fit a probe, remove its row space, and repeat until it decodes nothing on dev (Ravfogel et al., 2020).

    It projects about zero and not about the mean, so it can change vectors by more than their variance. A late probe's
    singular values span many orders of magnitude, and those under 1e-5 of the largest are not removed. The rank
    therefore varies with the solver and with `C`.

    Args:
        C, solver: Those of the probes, as in `LinearProbe`. By default, C is chosen on dev in the first round.
        margin: Stop when dev accuracy is within this of always guessing the most frequent training class, and
            dev AUC is not clearly more than ten times this above chance. The paper's Adam goes by accuracy alone.
        guard: Stop before a round that would use up the space. Without it, such a round maps every vector to zero.
        max_rounds: The most rounds of removal, or None for no limit.
        outputs: How many outputs the Adam probe has, if more than there are training classes, as in the paper.
        seed: For Adam, and for the dev rows that are set aside when none are given.

    Attributes:
        C_: The C that was used.
        stop_reason_: "majority", "guard", "collapsed", "max_rounds", or "stalled" if a probe had no direction.
        history_: For each probe, a dict of its `round`, the `rank` removed before it, its `dev_accuracy` and whether
            it `converged`. The last entry describes `projection_`.
    """

    def __init__(
        self,
        C: float | None = None,
        *,
        solver: str = "lbfgs",
        margin: float = 0.01,
        guard: bool = True,
        max_rounds: int | None = None,
        outputs: int | None = None,
        seed: int = 0,
    ) -> None:
        self.C = C
        self.solver = solver
        self.margin = margin
        self.guard = guard
        self.max_rounds = max_rounds
        self.outputs = outputs
        self.seed = seed

    def fit(self, X: Any, y: Any, *, dev: tuple[Any, Any] | None = None) -> Self:
        """Fit to X (rows, dimensions) and y (rows,). Without `dev=(X_dev, y_dev)`, a tenth is set aside as dev."""
        check_settings(self.solver, self.C)
        X = self._vectors(X, reset=True)
        classes, label_ids = encode_classes(single_column(y, len(X)))
        require_classes(classes)
        if self.outputs is not None and self.outputs < len(classes):
            raise UnprobeError(f"outputs is {self.outputs}, and y has {len(classes)} classes.")
        train, held_out = train_and_dev(self, X, label_ids, dev, classes, self.seed)
        majority = float(np.mean(held_out[1] == np.bincount(train[1]).argmax()))

        remaining = self._starting_space(train[0])
        removed = remaining[:, :0]
        self.history_: list[Round] = []
        self.C_ = self.C
        statistics = FeatureStatistics(train[0])
        while True:
            probe = self._probe(statistics, train[1], held_out, remaining, self.outputs or len(classes))
            accuracy = float(np.mean(probe.predict(held_out[0]) == held_out[1]))
            self.history_.append(
                {
                    "round": len(self.history_),
                    "rank": removed.shape[1],
                    "dev_accuracy": accuracy,
                    "converged": probe.solution.converged,
                }
            )
            slopes = probe.slopes.cpu().double() @ remaining
            found = column_space((slopes - slopes.mean(dim=0) if self.solver == "lbfgs" else slopes).T)
            reads = accuracy > majority + self.margin + 1e-12 or (
                self.solver == "lbfgs" and ranks_clearly(probe, *held_out, AUC_MARGINS * self.margin)
            )
            if reason := self._stop_reason(reads, removed, found, remaining.shape[1]):
                break
            removed, remaining = torch.cat([removed, remaining @ found], dim=1), remaining @ complement(found)
            if remaining.shape[1] == 0:
                # Directions in which training rows never varied go too, so that any input maps to a constant.
                removed = torch.eye(len(removed), dtype=torch.float64)
        self.stop_reason_ = reason
        self.projection_ = with_usual_change(orthogonal_removal(removed, removed.new_zeros(len(removed)), "inlp"), X)
        self.projection_.labels = tuple(map(str, classes))
        if self.solver == "lbfgs" and not all(step["converged"] for step in self.history_):
            warnings.warn("A probe inside INLP did not converge, so it may have stopped early.", UnprobeWarning, 2)
        return self

    def _starting_space(self, X: Matrix) -> torch.Tensor:
        """A converged probe stays in the span of the data. Adam's random start does not."""
        if self.solver == "adam":
            return torch.eye(X.shape[1], dtype=torch.float64)
        # Without dev data some rows were set aside, and these are no longer the shared ones.
        rows = self._shared if self._shared and len(self._shared.X) == len(X) else SharedRows(X)
        return rows.moments.span()

    def _probe(
        self, train: FeatureStatistics, y: np.ndarray, dev: Labelled, remaining: torch.Tensor, outputs: int
    ) -> Fit:
        if self.solver == "adam":
            return fit_adam((train.X, y), dev, outputs, self.seed * 1000 + len(self.history_), remaining @ remaining.T)
        features = Features(train, DenseBasis(remaining) if self.history_ else None)
        if self.C_ is not None:
            return fit_converged(features, y, self.C_)
        choice = choose_C(features, y, dev)
        self.C_ = choice.C
        return choice.probe

    def _stop_reason(self, reads: bool, removed: torch.Tensor, found: torch.Tensor, left: int) -> str | None:
        if removed.shape[1] == len(removed):
            return "collapsed"
        if not reads:
            return "majority"
        if self.max_rounds is not None and len(self.history_) > self.max_rounds:
            return "max_rounds"
        if found.shape[1] == 0:
            return "stalled"
        return "guard" if self.guard and found.shape[1] == left else None
