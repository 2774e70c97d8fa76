"""The job that probes for what comes back above an erasure."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from unprobe.arrays import Array
from unprobe.edits.projection import Projection
from unprobe.measure.in_model.fitting import LayerEraser
from unprobe.measure.in_model.inputs import ModelAndCorpus, ModelInputs
from unprobe.metrics.predictions import Predictions
from unprobe.models.sites.hooks import one_thread_at_a_time
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged
from unprobe.probes.penalty import readable_C


@dataclass(frozen=True)
class Recovered:
    """One probe's predictions for the test subwords. With no `erased_at`, the model was untouched."""

    erased_at: int | None
    probed_at: int
    task: str
    predictions: Predictions
    converged: bool


@dataclass(frozen=True, eq=False)
class Recovery:
    """Each test subword's word and sentence, and each task's commonest tag among the training subwords."""

    probes: list[Recovered]
    commonest: dict[str, int]
    words: Array
    sentences: Array


@dataclass(frozen=True)
class ProbeRecovery:
    """Erase at each layer, and probe the subwords of a sample of sentences there and above."""

    inputs: ModelInputs
    erasers: list[LayerEraser]
    layers: list[int]
    tasks: list[str]
    sample: int

    @one_thread_at_a_time()
    def run(self, folder: Path) -> Recovery:
        if not self.erasers:
            return Recovery([], {}, np.empty(0, int), np.empty(0, int))
        loaded, probes = ModelAndCorpus(self.inputs, self.layers), []
        train, test = (loaded.walk(split, loaded.sample(split, self.sample)) for split in ("train", "test"))
        kept = {task: loaded.has_label(task, "train")[train.words] for task in self.tasks}
        tags = {task: loaded.tags(task, "train")[train.words][rows] for task, rows in kept.items() if rows.any()}

        def probe(erased_at: int | None, probed_at: int, X: np.ndarray, X_test: np.ndarray) -> None:
            shared = cache(lambda: Features(X, device=loaded.model.device))
            for task in tags:
                features = shared() if kept[task].all() else Features(X[kept[task]], device=loaded.model.device)
                # The sample may lack some of train's classes.
                classes, y = np.unique(tags[task], return_inverse=True)
                fit = fit_converged(features, y, readable_C(features))
                predictions = Predictions(classes=classes[fit.predict(X_test)].astype(np.int16))
                probes.append(Recovered(erased_at, probed_at, task, predictions, fit.solution.converged))

        files = {each.layer: folder / each.eraser for each in self.erasers}
        for position, layer in enumerate(self.layers):
            train.advance(layer)
            test.advance(layer)
            probe(None, layer, train.subwords(), test.subwords())
            if layer in files:
                projection = Projection.load(files[layer])
                above = (walk.subwords_after({layer: projection}, self.layers[position:]) for walk in (train, test))
                for (probed_at, X), (_, X_test) in zip(*above, strict=True):
                    probe(layer, probed_at, X, X_test)
        commonest = {task: int(np.bincount(label_ids).argmax()) for task, label_ids in tags.items()}
        return Recovery(probes, commonest, test.words, test.sentences)
