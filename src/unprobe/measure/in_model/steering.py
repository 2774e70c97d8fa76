"""The jobs that find a concept's direction inside the model, and sample under it."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from unprobe.activations.given import REVISION_PREFIX
from unprobe.arrays import Array
from unprobe.edits.steer import Steer
from unprobe.errors import UnprobeError
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.jobs.job import Done, Job
from unprobe.linalg.rows import spans
from unprobe.loading import load
from unprobe.measure.cells import Cell
from unprobe.measure.conditions import Addition
from unprobe.measure.in_model.inputs import ModelAndCorpus, ModelInputs
from unprobe.measure.in_model.placebos import placebo_for
from unprobe.measure.in_model.scoring import Intervention
from unprobe.models.heads.generation import continuation
from unprobe.models.sites.hooks import one_thread_at_a_time
from unprobe.models.sites.intervention import intervene
from unprobe.probes.over_tokens import TokenProbe
from unprobe.probes.scoring import AffineClassifier
from unprobe.saved import Origin


@dataclass(frozen=True)
class Directions:
    """One layer's saved `Steer`s, of strength 1. The placebos' are as long as the concept's.

    `placebo_members` has, for each placebo, the places in test of the words or texts that it points toward.
    """

    layer: int
    real: FittedFile
    placebos: list[FittedFile]
    placebo_members: list[Array]


def _at_strength(path: Path, strength: float) -> Steer:
    saved = load(path)
    assert isinstance(saved, Steer)
    return Steer(saved.direction, strength)


def probe_to_steer_along(path: Path) -> tuple[AffineClassifier | TokenProbe, Origin]:
    if not isinstance(probe := load(path), AffineClassifier | TokenProbe):
        raise UnprobeError(f"--probe needs a probe of classes that has one direction, and {path.name} is none.")
    if probe.origin_ is None or probe.origin_.revision.startswith(REVISION_PREFIX):
        raise UnprobeError(
            f"{path.name} was not fitted by a study of a model, so it does not say where its direction belongs. "
            "In Python, give Steer(probe) to intervene."
        )
    return probe, probe.origin_


@dataclass(frozen=True)
class AlongProbe:
    """A probe's direction. It may have been fitted on the `scored` sentences of test, so its placebos are too."""

    direction: list[float]
    scored: list[int]


@dataclass(frozen=True)
class FindDirections:
    """The mean state of the subwords of the class `toward`, by its id, less that of the other labelled subwords.

    Or, `along` a probe, one standard deviation of the subwords' states in its direction.
    """

    inputs: ModelInputs
    concept: str
    toward: int
    layers: list[int]
    placebos: int
    seed: int
    sample: int
    along: AlongProbe | None = None

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[Directions]:
        loaded = ModelAndCorpus(self.inputs, self.layers)
        labels, chosen = loaded.labels, {"train": loaded.sample("train", self.sample, [self.concept])}
        chosen |= {"test": self.along.scored} if self.along else {}
        walks = {split: loaded.walk(split, sentences) for split, sentences in chosen.items()}
        words = np.concatenate([labels.rows(split).start + walk.words for split, walk in walks.items()])
        drawn = [
            placebo_for(labels, loaded.texts, self.concept, self.seed, draw, words) == self.toward
            for draw in range(self.placebos)
        ]
        has_label = labels.kept(self.concept)[words]
        inside = np.stack([each[words] for each in (labels.column(self.concept) == self.toward, *drawn)])
        sides = inside & has_label, ~inside & has_label
        if not (has_both := sides[0].any(axis=1) & sides[1].any(axis=1))[0]:
            raise UnprobeError("The sample of train lacks that class, or every other. Raise --train-sentences.")
        ours, others = (side[has_both] / side[has_both].sum(axis=1, keepdims=True) for side in sides)
        members = [np.flatnonzero(each[labels.rows("test")]) for each in compress(drawn, has_both[1:])]
        found = []
        for layer in self.layers:
            for walk in walks.values():
                walk.advance(layer)
            blocks = [X[rows] for X in (walk.subwords() for walk in walks.values()) for rows in spans(len(X))]
            weights = np.split(ours - others, np.cumsum(list(map(len, blocks)))[:-1], axis=1)
            real, *placebos = np.sum([own @ X for own, X in zip(weights, blocks, strict=True)], axis=0)
            if self.along:
                unit = np.array(self.along.direction) / np.linalg.norm(self.along.direction)
                real = unit * np.concatenate([X @ unit for X in blocks])[has_label].std()
            scaled = (Steer(each * np.linalg.norm(real) / np.linalg.norm(each)) for each in placebos)
            files = [keep_fitted(folder, "placebo", each.save) for each in scaled]
            found.append(Directions(layer, keep_fitted(folder, Steer.kind, Steer(real).save), files, members))
        return found


@dataclass(frozen=True)
class StoredAddition:
    layer: int
    direction: FittedFile
    strength: float

    def load(self, folder: Path) -> tuple[Intervention, int]:
        return Intervention({self.layer: _at_strength(folder / self.direction, self.strength)}), 0


@dataclass(frozen=True, eq=False)
class DirectionsInModel:
    finding: FindDirections

    @property
    def inputs(self) -> ModelInputs:
        return self.finding.inputs

    @property
    def job(self) -> Job[list[Directions]]:
        return Job("steering: find the directions", lambda _: self.finding)

    def at(self, done: Done, layer: int) -> Directions:
        return done[self.job][self.finding.layers.index(layer)]

    def title(self, cell: Cell) -> str:
        return f"steering at layer {cell.layer}"

    def needs(self, cell: Cell) -> list[Job[list[Directions]]]:
        return [self.job]

    def stored(self, done: Done, cell: Cell) -> StoredAddition | None:
        """None for a placebo that the sample of train could not give."""
        directions, condition = self.at(done, cell.layer), cell.condition
        assert isinstance(condition.edit, Addition)
        if condition.control and condition.draw >= len(directions.placebos):
            return None
        file = directions.placebos[condition.draw] if condition.control else directions.real
        return StoredAddition(cell.layer, file, condition.edit.strength)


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
            edits = {self.layer: _at_strength(folder / self.direction, strength)}
            with intervene(model.model, edits, site=model.site, positions=self.positions):
                samples += [
                    Sample(strength, each, continuation(model, tokenizer, each, self.new_tokens))
                    for each in self.prompts
                ]
        return samples
