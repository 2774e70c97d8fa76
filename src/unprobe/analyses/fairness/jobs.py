"""The jobs that fit a classifier, erase the groups, and classify what is left."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unprobe.analyses.conditions import Erasure, handed_over
from unprobe.analyses.fairness.cohort import Cohort
from unprobe.analyses.fairness.rows import FROZEN, REFITTED
from unprobe.analyses.probing.jobs import LayerInputs, Original
from unprobe.edits.projection import Projection
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.rows import read, spans, working_dtype
from unprobe.metrics.predictions import Predictions
from unprobe.probes.base import Reading, Tuning
from unprobe.probes.inputs import positions_in
from unprobe.probes.linear import LinearProbe, fit_on_view, reading_of
from unprobe.saved import Origin, opened


@dataclass(frozen=True)
class FitClassifier:
    inputs: LayerInputs
    cohort: Cohort
    tuning: Tuning
    origin: Origin

    def run(self, folder: Path) -> Original:
        layer, labels = self.inputs.open(*self.cohort.columns)
        trained = LinearProbe.train(layer, self.cohort.classes(labels), self.tuning)
        trained.probe.origin_ = self.origin
        return Original(trained.reading, trained.C, trained.at_edge, keep_fitted(folder, "linear", trained.probe.save))


@dataclass(frozen=True)
class Treated:
    """The first classifier's test predictions on the erased vectors, and a new one's that was fitted on those."""

    frozen: Predictions | None = None
    refitted: Reading | None = None
    rank: int | None = None
    cautions: tuple[str, ...] = ()
    edit: FittedFile | None = None

    def decisions(self) -> dict[str, np.ndarray]:
        """By classifier. There are none if the eraser had no solution."""
        if self.frozen is None or self.refitted is None:
            return {}
        return {FROZEN: classes_of(self.frozen), REFITTED: classes_of(self.refitted.test)}


def classes_of(predictions: Predictions) -> np.ndarray:
    assert predictions.classes is not None
    return predictions.classes


@dataclass(frozen=True)
class EraseGroups:
    """With a `placebo` seed, the eraser gets the groups shuffled with that, and is not kept."""

    inputs: LayerInputs
    cohort: Cohort
    erasure: Erasure
    classifier: FittedFile
    C: float | None
    origin: Origin
    placebo: int | None

    def run(self, folder: Path) -> Treated:
        layer, labels = self.inputs.open(*self.cohort.columns)
        task, groups = self.cohort.classes(labels), self.cohort.groups(labels)[self.cohort.concept]
        groups = groups if self.placebo is None else groups.shuffled(self.placebo)
        try:
            dev = layer.original.labelled(groups.dev)
            fitted = self.erasure.method.fit(
                layer.rows, groups.train.codes, task.train.codes, dev, groups.train.classes
            )
        except NoSolution as refusal:
            return Treated(cautions=(str(refusal),))
        edit, view = fitted.edit, layer.view(fitted.edit, concept=groups)
        refitted = reading_of(fit_on_view(view, task, self.inputs.recipe.solver, self.C), view, task)
        with opened(folder / self.classifier) as saved:
            classifier = LinearProbe.from_saved(saved)
        X = layer.original.labelled(task.test)[0]
        erased = (edit(read(X, rows, working_dtype(X)), groups.test.codes[rows]) for rows in spans(len(X)))
        decided = [positions_in(classifier.classes_, classifier.predict(block)) for block in erased]
        cautions = fitted.cautions
        if fitted.rounds and not fitted.rounds.finished:
            cautions += (f"It stopped with {self.erasure.erased} still readable ({fitted.rounds.stop_reason}).",)
        treated = Treated(Predictions(classes=np.concatenate(decided)), refitted, edit.rank, cautions)
        if self.placebo is not None:
            return treated
        if isinstance(edit, Projection):
            edit.origin = replace(self.origin, task=self.erasure.erased, given=self.erasure.given)
        return replace(treated, edit=handed_over(folder, self.erasure, edit, groups.trained_classes))
