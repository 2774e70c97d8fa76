"""A layer's linear probes for every fold, penalty and label, solved together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch

from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, float64_device, read, working_dtype
from unprobe.metrics.predictions import Predictions
from unprobe.probes.axes import PrincipalAxes
from unprobe.probes.base import DevScore, ProbeResult, Tuning
from unprobe.probes.batched import LEFT_OUT, BatchedSoftmax
from unprobe.probes.designs import Design, Scored, Selection
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit
from unprobe.probes.least_loss import least_loss_C
from unprobe.probes.least_squares import LeastSquares
from unprobe.probes.penalty import PenaltySearch, Trial, natural_exponent
from unprobe.probes.ridge import fit_ridge, penalties_for
from unprobe.probes.sparse import spreads, usual_C
from unprobe.probes.statistics import FeatureStatistics
from unprobe.probes.units import best_first, columns_of, unit_scores

FEWEST_FOLDS = 3
MOST_SCORES = 600_000
"""Rows times classes times fits. Beyond it, the rows are many or the fits costly, and one dev set a fold serves."""
MOST_VALUES = 2**24
"""Of the columns that the fits of a sparse probe each have to themselves."""


@dataclass(frozen=True)
class Fitted:
    """A result for each selection of the design. `kept` gives its last fit, where that is a plain softmax."""

    results: list[ProbeResult]
    kept: Callable[[], Fit] | None = None


def can_nest(parts: np.ndarray, classes: int, tuning: Tuning) -> bool:
    count = int(parts.max()) + 1
    rows_of_all_fits = parts.size * count * (count + 1) // 2
    own_values = rows_of_all_fits * max(tuning.top_k, default=0) * tuning.unit_width
    return count >= FEWEST_FOLDS and rows_of_all_fits * max(classes, 1) <= MOST_SCORES and own_values <= MOST_VALUES


@full_precision()
def fit_design(X: Matrix, ys: Sequence[np.ndarray], design: Design, tuning: Tuning) -> list[Fitted]:
    """For each of `ys`, which hold numbers if they are floats. Those of classes must have as many each."""
    if tuning.top_k:
        return [Fitted(_sparse(X, y, design, tuning)) for y in ys]
    if ys[0].dtype.kind == "f":
        return [Fitted(_ridge(X, y, design, tuning)) for y in ys]
    natural = natural_exponent(FeatureStatistics(X[np.flatnonzero(design.masks[-1])]))
    return _softmax(read(X, slice(None), working_dtype(X), float64_device(X)), ys, design, natural, tuning)


class _Softmaxes:
    """The fits of a design, for each of several tasks."""

    def __init__(self, X: torch.Tensor, ys: Sequence[np.ndarray], design: Design) -> None:
        labels = np.concatenate([np.where(design.masks, y.astype(np.int16), LEFT_OUT) for y in ys])
        self._ys, self._fits = ys, len(design.masks)
        self._solver = BatchedSoftmax(PrincipalAxes(X), labels)
        self.rows = self._solver.axes.rows

    def solve(self, wanted: Sequence[tuple[int, float]]) -> None:
        """All fits of each of these tasks, at its C. Those that are not asked for yet cost little beside the rest."""
        self._solver.solve((task * self._fits + fit, C) for task, C in wanted for fit in range(self._fits))

    def predict(self, task: int, C: float, scored: Scored) -> tuple[Predictions, bool]:
        """And whether the fits converged."""
        self.solve([(task, C)])
        solved = [self._solver.at(task * self._fits + fit, C) for fit in range(self._fits)]
        logs = np.stack([each.logs for each in solved])[scored.fits, scored.rows]
        predictions = replace(Predictions.from_logs(logs, self._ys[task][scored.rows]), logs=logs)
        return predictions, bool(np.array([each.solution.converged for each in solved])[scored.fits].all())

    def kept(self, task: int, chosen: ProbeResult) -> Fit:
        assert chosen.C is not None
        axes, solution = self._solver.axes, self._solver.at((task + 1) * self._fits - 1, chosen.C).solution
        slopes, intercepts = axes.slopes_of(solution.weights), solution.weights[:, -1]
        if len(slopes) == 1:
            slopes, intercepts = torch.cat([-slopes, slopes]), torch.cat([-intercepts, intercepts])
            return Fit(slopes / 2, intercepts / 2, axes.centre[0], solution)
        return Fit(slopes - slopes.mean(dim=0), intercepts - intercepts.mean(), axes.centre[0], solution)


Predict = Callable[[float, Scored], tuple[Predictions, bool]]


def _softmax(X: torch.Tensor, ys: Sequence[np.ndarray], design: Design, natural: int, tuning: Tuning) -> list[Fitted]:
    fits, fitted = _Softmaxes(X, ys, design), []
    searches = [] if tuning.by_loss else _searched(fits, ys, design, natural, tuning.grid)
    for task, y in enumerate(ys):
        predict = partial(fits.predict, task)
        if tuning.by_loss:
            results = [_with_least_loss(predict, y, each, natural, tuning.grid) for each in design.selections]
        else:
            chosen = zip(design.selections, searches[task], strict=True)
            results = [_result(predict, y, each, search.chosen, search.at_edge) for each, search in chosen]
        fitted.append(Fitted(results, partial(fits.kept, task, results[-1])))
    return fitted


def _searched(
    fits: _Softmaxes, ys: Sequence[np.ndarray], design: Design, natural: int, grid: Sequence[float] | None
) -> list[list[PenaltySearch]]:
    """For each task and selection. They advance in step, so that each round is one batch."""
    least_squares = cache(lambda at: LeastSquares(fits.rows[np.unique(design.selections[at].train)]))

    def search_for(y: np.ndarray, at: int) -> PenaltySearch:
        train, dev = design.selections[at].train, design.selections[at].dev
        dev_rows = len(dev.rows) // dev.repeats
        if grid:
            return PenaltySearch(natural, dev_rows, grid)
        return PenaltySearch(natural, dev_rows, None, lambda: least_squares(at).beats_guessing(y[np.unique(train)]))

    searches = [[search_for(y, at) for at in range(len(design.selections))] for y in ys]
    while due := [
        (task, C, search, selection)
        for task, own in enumerate(searches)
        for search, selection in zip(own, design.selections, strict=True)
        if (C := search.next_C())
    ]:
        fits.solve([(task, C) for task, C, *_ in due])
        for task, C, search, selection in due:
            dev, y = selection.dev, ys[task]
            search.trials[C] = Trial.of(fits.predict(task, C, dev)[0], y[dev.rows], y[selection.train], dev.repeats)
    return searches


def _dev_score(predict: Predict, y: np.ndarray, selection: Selection, C: float) -> DevScore:
    dev = selection.dev
    return DevScore.of(predict(C, dev)[0], y[dev.rows], y[selection.train], dev.repeats)


def _result(predict: Predict, y: np.ndarray, selection: Selection, C: float, at_edge: bool = False) -> ProbeResult:
    predictions, converged = predict(C, selection.test)
    return ProbeResult(predictions, _dev_score(predict, y, selection, C), converged, C, at_edge)


def _with_least_loss(
    predict: Predict, y: np.ndarray, selection: Selection, natural: int, grid: Sequence[float] | None
) -> ProbeResult:
    C = least_loss_C(cache(lambda C: _dev_score(predict, y, selection, C).loss), natural, grid)
    return _result(predict, y, selection, C)


def _sparse(X: Matrix, y: np.ndarray, design: Design, tuning: Tuning) -> list[ProbeResult]:
    """Each fit ranks the units on its own rows, and each selection chooses its own k."""
    ranked, by_top_k = best_first(unit_scores(X, y, tuning.unit_width, design.masks)), []
    for k in sorted(tuning.top_k):
        chosen = [read(X[:, own], slice(None), torch.float64) for own in columns_of(ranked[:, :k], tuning.unit_width)]
        scaled = torch.stack([own / spreads(own[mask]) for own, mask in zip(chosen, design.masks, strict=True)])
        (fitted,) = _softmax(scaled, [y], design, 0, replace(tuning, grid=(usual_C(scaled.shape[2]),)))
        by_top_k.append([replace(result, top_k=k) for result in fitted.results])
    return [max(results, key=lambda result: result.dev.merit) for results in zip(*by_top_k, strict=True)]


def _ridge(X: Matrix, y: np.ndarray, design: Design, tuning: Tuning) -> list[ProbeResult]:
    grid = tuning.grid or tuple(1 / alpha for alpha in penalties_for(Features(X)))
    by_fit = (fit_ridge(Features(X[mask]), y[mask], [1 / C for C in grid]) for mask in design.masks[:-1])
    numbers = np.array([[fit.predict(X) for fit in fits] for fits in by_fit])

    def predict(C: float, scored: Scored) -> tuple[Predictions, bool]:
        return Predictions(numbers=numbers[scored.fits, grid.index(C), scored.rows]), True

    return [_with_least_loss(predict, y, selection, 0, grid) for selection in design.selections]
