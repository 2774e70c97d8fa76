"""The jobs that set a probe's threshold on held-out negatives, and score each set against it.

Under cross-validation the saved probe has seen every row, so each fold's own probe gets a threshold of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unprobe.activations.stored import LayerFile
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.rows import spans
from unprobe.loading import load
from unprobe.measure.cells import NEGATIVES, TEST, AlarmReadout
from unprobe.measure.layers import LayerInputs
from unprobe.measure.probe_jobs import Choice, fitted_again
from unprobe.measure.rows import Rows
from unprobe.measure.surface import FitSurface, Texts
from unprobe.metrics.predictions import Predictions
from unprobe.probes.alarm import Alarm, certified_threshold, log_odds
from unprobe.probes.base import Classifier
from unprobe.probes.running import RunningScore

Scorer = Callable[[str, np.ndarray], np.ndarray]
"""One fold's log odds of the positive class, for some rows of the set of that name."""


@dataclass(frozen=True)
class Alarmed:
    """Each set's log odds, and whether those are over the threshold of the fit that gave them. Test's go by fold."""

    predictions: dict[str, Predictions]
    alarm: Alarm
    probe: FittedFile | None = None


@dataclass(frozen=True)
class Calibration:
    """`scored_by` has, for each other set, the fold that scores each of its rows."""

    readout: AlarmReadout
    scored_by: Mapping[str, list[int]]

    def of(self, scorers: Iterable[tuple[int, Scorer]], own: Rows, negatives: Rows) -> Alarmed:
        """There is a scorer for each fold, and for the saved fit."""
        folds_of = {name: np.array(folds) for name, folds in self.scored_by.items()}
        tests = [own.folds.test(fold) for fold in own.folds.numbers]
        folds_of[TEST] = np.repeat(own.folds.numbers, list(map(len, tests)))
        rows_of = {name: np.arange(len(folds)) for name, folds in folds_of.items()} | {TEST: np.concatenate(tests)}
        scores = {name: np.empty(len(folds)) for name, folds in folds_of.items()}
        thresholds = np.empty(own.folds.saved + 1)
        for fold, score in scorers:
            of_negatives = score(NEGATIVES, np.arange(len(negatives)))
            thresholds[fold] = certified_threshold(of_negatives, negatives.groups, self.readout.fpr)
            for name, folds in folds_of.items():
                if (is_own := folds == fold).any():
                    scores[name][is_own] = score(name, rows_of[name][is_own])
        predictions = {
            name: Predictions(classes=(scores[name] > thresholds[folds]).astype(int), scores=scores[name])
            for name, folds in folds_of.items()
        }
        readout, groups = self.readout, len(np.unique(negatives.groups))
        alarm = Alarm(readout.positive, readout.fpr, float(thresholds[-1]), groups, *(readout.lengths or ()))
        return Alarmed(predictions, alarm)


@dataclass(frozen=True)
class SetAlarm:
    """It saves the study's own probe again, with its threshold.

    Attributes:
        inputs: Those of each layer that a fold chose, by their set.
        choices: What each fold chose at its layer.
        tokens: The states of the negatives' tokens at the saved probe's layer, if it can follow a text as it grows.
    """

    calibration: Calibration
    inputs: Mapping[int, Mapping[str, LayerInputs]]
    choices: list[Choice]
    saved: FittedFile
    tokens: LayerFile | None

    def run(self, folder: Path) -> Alarmed:
        readout, probe = self.calibration.readout, load(folder / self.saved)
        assert isinstance(probe, Classifier)
        sets = self.inputs[readout.layers[-1]]
        own, negatives = Rows.load(sets[TEST].labels).subset(readout.probe.task), Rows.load(sets[NEGATIVES].labels)
        found = self.calibration.of(self._scorers(probe, own.folds.saved), own, negatives)
        probe.alarm_ = found.alarm
        if self.tokens:
            texts = self.tokens.open(len(negatives))
            probe.alarm_ = RunningScore(probe).with_stop_threshold(found.alarm, texts, negatives.groups)
        return replace(found, alarm=probe.alarm_, probe=keep_fitted(folder, probe.kind, probe.save))

    def _scorers(self, saved: Classifier, saved_fold: int) -> Iterator[tuple[int, Scorer]]:
        readout = self.calibration.readout
        for layer, sets in self.inputs.items():
            opened = {name: each.open(*_tasks_of(name, readout)) for name, each in sets.items()}
            vectors = {name: each.vectors for name, each in opened.items()}
            folds = [fold for fold in range(saved_fold) if readout.layers[fold] == layer]
            probes = fitted_again(opened[TEST], readout.probe, {fold: self.choices[fold] for fold in folds})
            for fold, probe in (probes | ({saved_fold: saved} if layer == readout.layers[-1] else {})).items():
                assert isinstance(probe, Classifier)
                yield fold, _scorer_of(probe, vectors, readout.positive)


def _tasks_of(name: str, readout: AlarmReadout) -> list[str]:
    return [] if name == NEGATIVES else [readout.probe.task]


def _scorer_of(probe: Classifier, vectors: Mapping[str, np.ndarray], positive: tuple[str, ...]) -> Scorer:
    learnt = [label for label in positive if label in probe.classes_]

    def score(name: str, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([probe.log_odds(vectors[name][rows[span]], learnt) for span in spans(len(rows))])

    return score


@dataclass(frozen=True)
class SetSurfaceAlarm:
    calibration: Calibration
    fitting: FitSurface
    inputs: Mapping[str, Texts]

    def run(self, folder: Path) -> Alarmed:
        readout = self.calibration.readout
        opened = {name: each.open(*_tasks_of(name, readout)) for name, each in self.inputs.items()}
        texts, own = opened[TEST]

        def scorer(fold: int) -> Scorer:
            model, classes = self.fitting.fitted(texts, own, fold)[0], own.in_fold(fold).classes[readout.probe.task]
            is_positive = np.isin(classes, readout.positive)[model.classes_]
            return lambda name, rows: log_odds(model.predict_log_proba(opened[name][0][rows]), is_positive)

        scorers = ((fold, scorer(fold)) for fold in range(own.folds.saved + 1))
        return self.calibration.of(scorers, own, opened[NEGATIVES][1])
