"""The jobs that find a concept's direction, score the model under it, and sample from it."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.interventions.language import LanguageScorer
from unprobe.analyses.interventions.placebos import placebo_for
from unprobe.analyses.interventions.scoring import Intervention, Scored
from unprobe.analyses.interventions.spec import MODES
from unprobe.analyses.interventions.variants import Variant
from unprobe.analyses.interventions.workbench import ModelAndCorpus, ModelInputs
from unprobe.edits.steer import Steer
from unprobe.errors import UnprobeError
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.rows import spans
from unprobe.loading import load
from unprobe.models.heads.generation import continuation
from unprobe.models.sites.hooks import one_thread_at_a_time
from unprobe.models.sites.intervention import intervene


@dataclass(frozen=True)
class Directions:
    """One layer's saved `Steer`s, of strength 1. The placebos' are as long as the concept's."""

    layer: int
    real: FittedFile
    placebos: list[FittedFile]


def _at_strength(path: Path, strength: float) -> Steer:
    saved = load(path)
    assert isinstance(saved, Steer)
    return Steer(saved.direction, strength)


@dataclass(frozen=True)
class FindDirections:
    """The mean state of the pieces of the class `toward`, by its code, less that of the other labelled pieces."""

    inputs: ModelInputs
    concept: str
    toward: int
    layers: list[int]
    placebos: int
    seed: int
    sample: int

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[Directions]:
        bench = ModelAndCorpus(self.inputs, self.layers)
        labels, walk = bench.labels, bench.walk("train", bench.sample("train", self.sample, [self.concept]))
        drawn = (
            placebo_for(labels, bench.texts, self.concept, self.seed, draw, walk.words) for draw in range(self.placebos)
        )
        has_label = labels.kept(self.concept)[walk.words]
        inside = np.stack([codes[walk.words] == self.toward for codes in (labels.column(self.concept), *drawn)])
        sides = inside & has_label, ~inside & has_label
        if not (has_both := sides[0].any(axis=1) & sides[1].any(axis=1))[0]:
            raise UnprobeError("The sample of train lacks that class, or every other. Raise --train-sentences.")
        ours, others = (side[has_both] / side[has_both].sum(axis=1, keepdims=True) for side in sides)
        found = []
        for layer in self.layers:
            walk.advance(layer)
            X = walk.pieces()
            real, *placebos = np.sum([(ours - others)[:, rows] @ X[rows] for rows in spans(len(X))], axis=0)
            scaled = (Steer(each * np.linalg.norm(real) / np.linalg.norm(each)) for each in placebos)
            files = [keep_fitted(folder, "placebo", each.save) for each in scaled]
            found.append(Directions(layer, keep_fitted(folder, Steer.kind, Steer(real).save), files))
        return found


@dataclass(frozen=True)
class Steered:
    """`scored.edited` follows `variants`, whose `rank` is the position of their strength."""

    variants: list[Variant]
    scored: Scored


@dataclass(frozen=True)
class ScoreSteering:
    inputs: ModelInputs
    concept: str
    directions: Directions
    strengths: list[float]
    sentences: list[int]

    @one_thread_at_a_time()
    def run(self, folder: Path) -> Steered:
        layer, files = self.directions.layer, [self.directions.real, *self.directions.placebos]
        variants = {
            Variant(layer, "placebo" if draw else None, draw, at): Intervention(
                {layer: _at_strength(folder / file, strength)}
            )
            for (at, strength), (draw, file) in product(enumerate(self.strengths), enumerate(files))
        }
        bench = ModelAndCorpus(self.inputs, [layer])
        passages, tags = bench.passages("test", self.sentences), bench.tags(self.concept, "test")
        scorer = LanguageScorer(bench.language_model, passages, tags, MODES["next"])
        return Steered(list(variants), scorer.score(list(variants.values())))


@dataclass(frozen=True)
class Sample:
    strength: float
    prompt: str
    text: str


@dataclass(frozen=True)
class Generate:
    inputs: ModelInputs
    layer: int
    direction: FittedFile
    strengths: list[float]
    prompts: list[str]
    new_tokens: int
    positions: str

    @one_thread_at_a_time()
    @torch.no_grad()
    def run(self, folder: Path) -> list[Sample]:
        model, samples = ModelAndCorpus(self.inputs, [self.layer]).language_model, []
        tokenizer = self.inputs.reader.source.tokenizer(verbatim=True)
        for strength in self.strengths:
            with intervene(
                model.model, {self.layer: _at_strength(folder / self.direction, strength)}, positions=self.positions
            ):
                samples += [
                    Sample(strength, each, continuation(model, tokenizer, each, self.new_tokens))
                    for each in self.prompts
                ]
        return samples
