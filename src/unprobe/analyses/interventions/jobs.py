"""The jobs that use erasers inside the model: scoring it under them, and probing for what comes back above them."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from unprobe.analyses.interventions.fitting import LayerEraser, load_components
from unprobe.analyses.interventions.scoring import Intervention, LanguageScorer, Scored, Scorer
from unprobe.analyses.interventions.spec import Mode
from unprobe.analyses.interventions.workbench import ModelInputs, Workbench
from unprobe.arrays import Array
from unprobe.edits.projection import Projection
from unprobe.erasers.random import random_removal
from unprobe.metrics.predictions import Predictions
from unprobe.models.sites import one_thread_at_a_time
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged
from unprobe.probes.penalty import readable_C
from unprobe.report.phrases import EVERY_LAYER

SEED_STRIDE = 1009
"""More than any model has layers, so that no two pairs of a seed and a layer draw the same directions."""


@dataclass(frozen=True)
class Variant:
    """What was done at a layer: the erasure itself, or the control named by `control`."""

    layer: int
    control: str | None
    seed: int
    rank: int


@dataclass(frozen=True)
class Sweep:
    """`scored.edited` follows `variants`. `majority_hits` counts the pieces that are the commonest one of train."""

    variants: list[Variant]
    scored: Scored | None = None
    majority_hits: int = 0


@dataclass(frozen=True)
class Fits:
    """The erasers of one concept or placebo: those that are each used alone, and those of scrubbing."""

    erasers: list[LayerEraser]
    scrubbing: list[LayerEraser]

    def by_place(self) -> dict[int, list[LayerEraser]]:
        alone = {each.layer: [each] for each in self.erasers}
        return alone | ({EVERY_LAYER: self.scrubbing} if self.scrubbing else {})


@dataclass(frozen=True)
class ScoreVariants:
    """Score sentences `start` to `stop` of a sample, under an erasure and its controls, by layer and at all at once."""

    inputs: ModelInputs
    concept: str
    real: Fits
    placebos: list[Fits]
    mode: Mode
    seeds: list[int]
    sample: int
    start: int
    stop: int

    @one_thread_at_a_time()
    def run(self, folder: Path) -> Sweep:
        if not self.real.erasers:
            return Sweep([])
        bench = Workbench(self.inputs, [eraser.layer for eraser in self.real.erasers])
        interventions: dict[Variant, Intervention] = {}
        for place, erasers in self.real.by_place().items():
            interventions |= self._variants(folder, place, erasers)
        passages = bench.passages("test", self.sample, slice(self.start, self.stop))
        scorer: Scorer = LanguageScorer(bench.model, passages, bench.tags(self.concept, "test"), self.mode)
        commonest = np.bincount(bench.labelled_pieces(self.concept, "train", bench.passages("train"))).argmax()
        majority_hits = int((bench.labelled_pieces(self.concept, "test", passages) == commonest).sum())
        return Sweep(list(interventions), scorer.score(list(interventions.values())), majority_hits)

    def _variants(self, folder: Path, place: int, erasers: list[LayerEraser]) -> dict[Variant, Intervention]:
        real = _intervention(folder, erasers)
        gold = {each.layer: load_components(folder / each.components) for each in erasers if each.components}
        variants = {
            Variant(place, None, 0, real.rank): real,
            Variant(place, "restored", 0, real.rank): replace(real, restored=gold),
        }
        for seed in self.seeds:
            # Each layer draws its own directions, as scrubbing's erasers differ from layer to layer.
            random = {
                layer: random_removal(each.centre, each.rank, seed * SEED_STRIDE + layer)
                for layer, each in real.projections.items()
            }
            variants[Variant(place, "random", seed, real.rank)] = replace(real, projections=random)
        for draw, fits in enumerate(self.placebos):
            if found := fits.by_place().get(place):
                placebo = _intervention(folder, found)
                variants[Variant(place, "placebo", draw, placebo.rank)] = placebo
        return variants


def _intervention(folder: Path, erasers: list[LayerEraser]) -> Intervention:
    projections = {each.layer: Projection.load(folder / each.eraser) for each in erasers}
    return Intervention(projections, variances={each.layer: each.variance for each in erasers})


@dataclass(frozen=True)
class Recovered:
    """One probe's predictions for the test pieces. With no `erased_at`, the model was untouched."""

    erased_at: int | None
    probed_at: int
    task: str
    predictions: Predictions
    converged: bool


@dataclass(frozen=True, eq=False)
class Recovery:
    """Each test piece's word and sentence, and each task's commonest tag among the training pieces."""

    probes: list[Recovered]
    commonest: dict[str, int]
    words: Array
    sentences: Array


@dataclass(frozen=True)
class ProbeRecovery:
    """Erase at each layer, and probe the pieces of a sample of sentences there and above."""

    inputs: ModelInputs
    erasers: list[LayerEraser]
    layers: list[int]
    tasks: list[str]
    sample: int

    @one_thread_at_a_time()
    def run(self, folder: Path) -> Recovery:
        if not self.erasers:
            return Recovery([], {}, np.empty(0, int), np.empty(0, int))
        bench, probes = Workbench(self.inputs, self.layers), []
        train, test = bench.walk("train", self.sample), bench.walk("test", self.sample)
        kept = {task: bench.has_label(task, "train")[train.words] for task in self.tasks}
        tags = {task: bench.tags(task, "train")[train.words][rows] for task, rows in kept.items() if rows.any()}

        def probe(erased_at: int | None, probed_at: int, X: np.ndarray, X_test: np.ndarray) -> None:
            shared = cache(lambda: Features(X, device=bench.model.device))
            for task in tags:
                features = shared() if kept[task].all() else Features(X[kept[task]], device=bench.model.device)
                # The sample may lack some of train's classes.
                classes, y = np.unique(tags[task], return_inverse=True)
                fit = fit_converged(features, y, readable_C(features))
                predictions = Predictions(classes=classes[fit.predict(X_test)].astype(np.int16))
                probes.append(Recovered(erased_at, probed_at, task, predictions, fit.solution.converged))

        files = {each.layer: folder / each.eraser for each in self.erasers}
        for position, layer in enumerate(self.layers):
            train.advance(layer)
            test.advance(layer)
            probe(None, layer, train.pieces(), test.pieces())
            if layer in files:
                projection = Projection.load(files[layer])
                above = (walk.pieces_after(projection, self.layers[position:]) for walk in (train, test))
                for (probed_at, X), (_, X_test) in zip(*above, strict=True):
                    probe(layer, probed_at, X, X_test)
        commonest = {task: int(np.bincount(codes).argmax()) for task, codes in tags.items()}
        return Recovery(probes, commonest, test.words, test.sentences)
