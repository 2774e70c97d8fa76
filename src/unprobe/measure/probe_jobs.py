"""The jobs that probe one layer's vectors as they are. Each does all the folds of its probe."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from unprobe.arrays import on_disk
from unprobe.jobs.files import JOBS_FOLDER, FittedFile, keep_fitted
from unprobe.linalg.devices import fits_in_memory
from unprobe.linalg.rows import is_constant, read, resident, spans
from unprobe.loading import load
from unprobe.measure.cells import ProbeReadout
from unprobe.measure.cohort import control_task
from unprobe.measure.layers import FoldedLayer, LayerInputs
from unprobe.measure.names import LINEAR, RIDGE, SPARSE
from unprobe.measure.out_of_fold import on_other_set
from unprobe.metrics.predictions import Predictions, Target, Task, renumbered
from unprobe.probes.base import DevScore, Probe, ProbeResult, Trained, predictions_of
from unprobe.probes.designs import Design
from unprobe.probes.kinds import PROBES
from unprobe.probes.linear import LinearProbe, fit_on_view, probe_of, result_of
from unprobe.probes.over_tokens import MaxProbe, TokenProbe, fit_together
from unprobe.probes.statistics import FeatureStatistics
from unprobe.probes.together import Fitted, can_nest, fit_design
from unprobe.probes.token_descent import Problem
from unprobe.saved import Origin

MOST_CLASSES = 20
"""With more, the probabilities of every layer would dwarf the rest of a run, and are not all kept."""


@dataclass(frozen=True)
class Probed:
    """A result for each fold and, under cross-validation, one more for the fit on all rows, which is the `probe`.

    Each fold's C is what every other condition then uses there. A baseline's probe is not handed over, and is kept
    only as the `start` of those that are fitted after an edit.
    """

    results: list[ProbeResult]
    probe: FittedFile | None = None
    start: FittedFile | None = None

    @property
    def penalties(self) -> list[float | None]:
        return [result.C for result in self.results]


@dataclass(frozen=True)
class Choice:
    """What one fold chose for its probe."""

    C: float | None
    top_k: int | None


def trained(layer: FoldedLayer, readout: ProbeReadout, fold: int, C: float | None = None) -> Trained:
    """One fold's probe, at the `C` that was chosen there, or else at the one that its dev chooses."""
    kind = PROBES[readout.kind]

    def fit(readout: ProbeReadout, C: float | None, dev_apart: bool) -> Trained:
        own, labels = layer.fold(fold, dev_apart)
        task = readout.labelling.labelled(labels, readout.task)
        tuning = replace(readout.tuning, unit_width=layer.unit_width)
        return kind.train(own, task, replace(tuning, grid=(C,)) if C else tuning)

    if C:
        return fit(readout, C, dev_apart=False)
    chosen = fit(readout, None, dev_apart=True)
    if (
        not layer.labels.folds.is_cross_validation
        or kind.stops_on_dev
        or (kind.kind, readout.tuning.solver) == (LINEAR, "adam")
    ):
        return chosen
    final = fit(readout.with_top_k(chosen.result.top_k), chosen.result.C, dev_apart=False)
    return replace(final, result=replace(final.result, dev=chosen.result.dev, at_edge=chosen.result.at_edge))


def fitted_again(layer: FoldedLayer, readout: ProbeReadout, choices: Mapping[int, Choice]) -> dict[int, Probe]:
    """The probes of these folds, which a study does not keep."""
    if readout.reads_tokens and choices:
        # All are fitted, since the order of the batches goes by the rows of all.
        return {fold: fit.probe for fold, fit in enumerate(_over_tokens(layer, readout)) if fold in choices}
    return {fold: trained(layer, readout.with_top_k(own.top_k), fold, own.C).probe for fold, own in choices.items()}


def _over_tokens(layer: FoldedLayer, readout: ProbeReadout) -> list[Trained]:
    """Each fold's probe, and the saved one. They are trained together, where the states lie."""
    labels, kind, tuning = layer.labels, PROBES[readout.kind], readout.tuning
    assert issubclass(kind, TokenProbe)
    probes, problems, tests = [], [], []
    for fold in range(labels.folds.saved + 1):
        task = readout.labelling.labelled(labels.in_fold(fold, dev_apart=True), readout.task)
        order = np.arange(len(labels)) if (own := labels.order_in_fold(fold)) is None else own
        y = np.full(len(labels), -1)
        for target in (task.dev, task.train):
            y[order[target.rows]] = target.y
        probe = kind().set_params(seed=tuning.seed)
        probe.classes_ = np.array(task.trained_classes, object)
        if isinstance(probe, MaxProbe) and tuning.positive in task.trained_classes:
            probe.positive = tuning.positive
        probes.append(probe)
        problems.append(Problem(order[task.train.rows], order[task.dev.rows], y))
        tests.append((order[task.test.rows], task.test.y))
    fit_together(probes, layer.vectors, problems, layer.device)

    def result(probe: TokenProbe, problem: Problem, test: np.ndarray, y_test: np.ndarray) -> ProbeResult:
        y_dev = problem.y[problem.dev]
        dev = DevScore.of(predictions_of(probe, layer.vectors[problem.dev], y_dev), y_dev, problem.y[problem.train])
        return ProbeResult(predictions_of(probe, layer.vectors[test], y_test), dev, probe.converged_)

    fits = zip(probes, problems, tests, strict=True)
    return [Trained(probe, result(probe, problem, *test)) for probe, problem, test in fits]


ResultsAndProbe = tuple[list[ProbeResult], Probe | None]
"""The results of `Probed` and, if it is to be saved, the probe."""


def probed(layer: FoldedLayer, readouts: Sequence[ProbeReadout], is_saved: bool) -> list[ResultsAndProbe]:
    """Several `readouts` are those of labels, with two classes each, and differ only in their task."""
    labels, first = layer.labels, readouts[0]
    tuning = replace(first.tuning, unit_width=layer.unit_width)
    tasks = [readout.labelling.labelled(labels.as_saved, readout.task) for readout in readouts]
    is_solved = first.kind in (RIDGE, SPARSE) or (first.kind == LINEAR and tuning.solver != "adam")
    if not labels.folds.is_cross_validation:
        # One task on many rows has a solver of its own, which needs no copy of them.
        is_batched = len(readouts) > 1 and fits_in_memory(4 * layer.vectors.size, layer.device)
    else:
        is_batched = can_nest(labels.folds.parts, len(tasks[0].train.classes), tuning)
    if not (is_solved and is_batched):
        return [_fold_by_fold(layer, readout, is_saved) for readout in readouts]

    ys = [np.empty(len(labels), task.train.y.dtype) for task in tasks]
    if labels.folds.is_cross_validation:
        design, X = Design.nested(labels.folds.parts), resident(layer.vectors, layer.device)
        for y, task in zip(ys, tasks, strict=True):
            y[labels.order_in_fold(labels.folds.saved)] = task.train.y
    else:
        design, X = Design.single(tasks[0], len(labels)), layer.as_saved()[0].vectors
        for y, task in zip(ys, tasks, strict=True):
            for target in (task.train, task.dev, task.test):
                y[target.rows] = target.y
    fits = zip(readouts, tasks, fit_design(X, ys, design, tuning), strict=True)
    return [_outcome(layer, readout, task, fitted, is_saved) for readout, task, fitted in fits]


def _keeps_logs(layer: FoldedLayer, task: Task, is_saved: bool) -> bool:
    """The saved probe has seen every row of a cross-validation, so the folds' own probabilities are kept with it."""
    return is_saved and layer.labels.folds.is_cross_validation and 2 < len(task.train.classes) <= MOST_CLASSES


def _outcome(layer: FoldedLayer, readout: ProbeReadout, task: Task, fitted: Fitted, is_saved: bool) -> ResultsAndProbe:
    """With each fold's predictions in that fold's own classes."""
    labels, results = layer.labels, []
    for fold, result in enumerate(fitted.results):
        test = result.test
        if readout.frozen:
            # An eraser's job fits this classifier again, and must get the very same one.
            test = trained(layer, readout, fold, result.C).result.test
        elif test.classes is not None:
            classes = readout.labelling.labelled(labels.in_fold(fold), readout.task).test.classes
            test = replace(test, classes=renumbered(test.classes, task.train.classes, classes))
        logs = result.test.logs if _keeps_logs(layer, task, is_saved) else None
        results.append(replace(result, test=replace(test, logs=logs)))
    if not is_saved:
        return results, None
    if fitted.kept and not readout.frozen:
        return results, probe_of(fitted.kept(), task, results[-1].C)
    return results, trained(layer, readout.with_top_k(results[-1].top_k), labels.folds.saved, results[-1].C).probe


def _fold_by_fold(layer: FoldedLayer, readout: ProbeReadout, is_saved: bool) -> ResultsAndProbe:
    fits, task = _each_fold(layer, readout), readout.labelling.labelled(layer.labels.as_saved, readout.task)
    if _keeps_logs(layer, task, is_saved):
        return [_with_logs(layer, fold, fit, task.train.classes) for fold, fit in enumerate(fits)], fits[-1].probe
    return [fit.result for fit in fits], fits[-1].probe


def _each_fold(layer: FoldedLayer, readout: ProbeReadout) -> list[Trained]:
    if readout.reads_tokens:
        return _over_tokens(layer, readout)
    return [trained(layer, readout, fold) for fold in range(layer.labels.folds.saved + 1)]


def _with_logs(layer: FoldedLayer, fold: int, fit: Trained, classes: tuple[str, ...]) -> ProbeResult:
    order = layer.labels.order_in_fold(fold)
    assert order is not None
    logs = _logs(fit.probe, layer.vectors[order[layer.labels.in_fold(fold).rows("test")]], classes)
    return replace(fit.result, test=replace(fit.result.test, logs=logs))


def _logs(probe: Probe, X: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """NaN for a class that the probe's fold lacks."""
    chances = probe.predict_proba(X)
    logs = np.full((len(chances), len(classes)), np.nan)
    logs[:, list(map(classes.index, probe.classes_[: chances.shape[1]]))] = np.log(chances.clip(min=1e-300))
    return logs


@dataclass(frozen=True)
class FitProbe:
    """It is saved if it has an `origin`, which a baseline's has not."""

    inputs: LayerInputs
    readout: ProbeReadout
    origin: Origin | None

    def open(self) -> FoldedLayer:
        return self.inputs.open(*self.readout.labelling.needs(self.readout.task))

    def run(self, folder: Path) -> Probed:
        return self.stored(folder, *probed(self.open(), [self.readout], is_saved=self.origin is not None)[0])

    def stored(self, folder: Path, results: list[ProbeResult], probe: Probe | None) -> Probed:
        if probe and self.origin:
            probe.origin_ = self.origin
            return Probed(results, keep_fitted(folder, self.readout.kind, probe.save))
        if isinstance(probe, LinearProbe) and len(results) == 1:
            return Probed(results, start=keep_fitted(folder, "start", probe.save, subfolder=JOBS_FOLDER))
        return Probed(results)


@dataclass(frozen=True)
class FitLabels:
    """The probes of a column's labels, by their tasks. Those of the same rows share each pass over them."""

    fittings: tuple[FitProbe, ...]

    def run(self, folder: Path) -> dict[str, Probed]:
        groups, found = defaultdict(list), {}
        for fitting in self.fittings:
            layer = fitting.open()
            classes = layer.labels.as_saved.task(fitting.readout.task).trained_classes
            groups[layer, len(classes)].append(fitting)
        for (layer, _), own in groups.items():
            outcomes = probed(layer, [fitting.readout for fitting in own], is_saved=own[0].origin is not None)
            for fitting, outcome in zip(own, outcomes, strict=True):
                found[fitting.readout.task] = fitting.stored(folder, *outcome)
        return found


@dataclass(frozen=True)
class ProbeControlTask:
    inputs: LayerInputs
    readout: ProbeReadout
    seed: int
    penalties: list[float | None]

    def run(self, folder: Path) -> Probed:
        layer, solver, results = self.inputs.open(self.readout.task), self.readout.tuning.solver, []
        for fold, C in zip(layer.labels.folds.numbers, self.penalties, strict=False):
            own, labels = layer.fold(fold, dev_apart=solver == "adam")
            task = control_task(labels, self.readout.task, self.seed)
            results.append(replace(result_of(fit_on_view(own.original, task, solver, C), own.original, task), C=C))
        return Probed(results)


@dataclass(frozen=True)
class ScoreOtherSet:
    """A probe that was not `saved` is fitted again, as it was chosen. `scored_by` is the set's `held_out_by`."""

    fitting: FitProbe
    saved: FittedFile | None
    choices: list[Choice]
    other: LayerInputs
    scored_by: list[int] | None

    def run(self, folder: Path) -> Predictions:
        own, readout = self.fitting.open(), self.fitting.readout
        other = self.other.open(*readout.labelling.needs(readout.task))
        task_of = partial(readout.labelling.labelled, name=readout.task)
        saved_fold, saved_task = own.labels.folds.saved, task_of(own.labels.as_saved)
        needed = set(self.scored_by or [saved_fold]) - ({saved_fold} if self.saved else set())
        probes = fitted_again(own, readout, {fold: self.choices[fold] for fold in needed})

        def predict(fold: int, rows: np.ndarray | slice, test: Target) -> Predictions:
            probe = probes.get(fold) or load(folder / str(self.saved))
            assert isinstance(probe, Probe)
            found = predictions_of(probe, other.vectors[rows], test.y)
            if self.scored_by and _keeps_logs(own, saved_task, is_saved=bool(self.saved)):
                return replace(found, logs=_logs(probe, other.vectors[rows], saved_task.train.classes))
            return found

        return on_other_set(own.labels, task_of, task_of(other.labels).test, self.scored_by, predict)


@dataclass(frozen=True)
class ProbeJoined:
    """Conditional probing (Hewitt et al., 2021): one probe on the vectors of several layers, side by side."""

    layers: tuple[LayerInputs, ...]
    readout: ProbeReadout

    def run(self, folder: Path) -> Probed:
        layer = _joined([inputs.open(self.readout.task) for inputs in self.layers])
        readout = replace(self.readout, tuning=replace(self.readout.tuning, solver="lbfgs", by_loss=True))
        return Probed(probed(layer, [readout], is_saved=False)[0][0])


def _joined(layers: list[FoldedLayer]) -> FoldedLayer:
    """Each at the same scale, so that one penalty suits them all, and a layer joined to its copy is the layer alone."""

    def scale(statistics: FeatureStatistics) -> float:
        # What varies in a constant layer is rounding, which must not be magnified.
        return 0.0 if is_constant(statistics.X) else (len(layers) * statistics.typical_variance) ** -0.5

    first, scales = layers[0], {layer: scale(layer.as_saved()[0].original.train) for layer in layers}
    blocks = (
        np.hstack([read(layer.vectors, rows, torch.float32).numpy() * scales[layer] for layer in layers])
        for rows in spans(len(first.labels))
    )
    vectors = on_disk(first.scratch, blocks).reshape(len(first.labels), -1)
    return FoldedLayer(vectors, first.labels, first.device, first.scratch)
