"""The jobs that fit erasers inside the model."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.placebos import placebo_for
from unprobe.analyses.interventions.where import Tokens
from unprobe.analyses.interventions.workbench import ModelInputs, Workbench
from unprobe.analyses.labels import Labels
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.methods import Fitted, family_of
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.moments import Design, SharedRows
from unprobe.linalg.rows import Matrix, float64_device, read, resident, spans
from unprobe.models.sites import one_thread_at_a_time
from unprobe.saved import Saved, opened


@dataclass(frozen=True)
class Placebo:
    seed: int
    draw: int


@dataclass(frozen=True)
class Treatment:
    """An erasure, of its own concept or of a placebo for it."""

    erasure: Erasure
    placebo: Placebo | None = None

    @property
    def title(self) -> str:
        return self.erasure.title + (f", placebo {self.placebo.draw}" if self.placebo else "")

    def codes(self, bench: Workbench) -> np.ndarray:
        if self.placebo is None:
            return bench.labels.column(self.erasure.erased)
        return placebo_for(bench.labels, bench.texts, self.erasure.erased, self.placebo.seed, self.placebo.draw)


@dataclass(frozen=True)
class LayerEraser:
    """`variance` is that of the states that it was fitted on, summed over their dimensions.

    `components` holds what the eraser takes from each tag's mean, which the restoring control adds back. A placebo
    has them only for a counterfactual. For an eraser after a norm, `layer` is that norm's site.
    """

    layer: int
    eraser: FittedFile
    components: FittedFile | None
    variance: float
    collapsed: bool


@dataclass(frozen=True)
class Caution:
    layer: int
    kind: str
    text: str


@dataclass(frozen=True)
class InModel:
    """One treatment's erasers. A layer where it has no solution is left out."""

    erasers: list[LayerEraser] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)


@dataclass(frozen=True)
class FitInModel:
    """Fit at each layer, on `sample` sentences of train. With `scrubs`, each layer is erased before the next."""

    inputs: ModelInputs
    treatments: list[Treatment]
    layers: list[int]
    sample: int
    scrubs: bool = False
    tokens: Tokens = "pieces"
    moves_placebos: bool = False

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        bench = Workbench(self.inputs, self.layers)
        fitter = _Fitter(folder, bench, self.treatments, self.sample, self.tokens, self.moves_placebos)
        below: dict[int, Projection] = {}
        for layer in self.layers:
            for walk in fitter.walks.values():
                walk.advance(layer, below)
            projection = fitter.fit(layer, {split: walk.pieces() for split, walk in fitter.walks.items()})
            if self.scrubs:
                if projection is None:
                    return fitter.abandoned()
                below = {layer: projection}
        return fitter.results


@dataclass(frozen=True)
class ScrubNorms:
    """Scrubbing as Belrose et al. (2023) do it: after each norm in these blocks, and never in the residual stream."""

    inputs: ModelInputs
    treatment: Treatment
    blocks: list[int]
    sample: int

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        bench = Workbench(self.inputs, [block - 1 for block in self.blocks])
        fitter, erasers = _Fitter(folder, bench, [self.treatment], self.sample), dict[int, Projection]()
        for block in self.blocks:
            for walk in fitter.walks.values():
                walk.advance(block - 1, erasers)
            erasers = {}
            for site in bench.model.norms_of(block):
                pieces = {split: next(walk.pieces_after(erasers, [site]))[1] for split, walk in fitter.walks.items()}
                if (projection := fitter.fit(site, pieces)) is None:
                    return fitter.abandoned()
                erasers[site] = projection
        return fitter.results


class _Fitter:
    """Fits every treatment at one site after another. `walks` has train's, and dev's if an eraser needs that."""

    def __init__(
        self, folder: Path, bench: Workbench, treatments: list[Treatment], sample: int, tokens: Tokens = "pieces",
        moves_placebos: bool = False,
    ) -> None:  # fmt: skip
        self._folder, self._bench, self._treatments, self._moves_placebos = folder, bench, treatments, moves_placebos
        concepts = list(dict.fromkeys(each.erasure.erased for each in treatments))
        splits = ["train", *["dev"] * any(each.erasure.method.trains_probes for each in treatments)]
        self.walks = {
            split: bench.walk(split, bench.sample(split, sample, concepts), tokens, concepts) for split in splits
        }
        self._words = {split: walk.words + bench.labels.rows(split).start for split, walk in self.walks.items()}
        self._codes = [treatment.codes(bench) for treatment in treatments]
        self.results = [InModel() for _ in treatments]

    def abandoned(self) -> list[InModel]:
        """Scrubbing that has a gap is no scrubbing."""
        return [InModel(cautions=result.cautions) for result in self.results]

    def fit(self, site: int, states: dict[str, np.ndarray]) -> Projection | None:
        """The last treatment's eraser, or None if it has no solution."""
        labels, model = self._bench.labels, self._bench.model
        pieces = {split: resident(X, model.device) for split, X in states.items()}
        layer = model.sites.norms.get(site, site)
        labelled = lru_cache(maxsize=1)(partial(_labelled, labels, pieces, self._words, SharedRows(pieces["train"])))
        for treatment, tags, result in zip(self._treatments, self._codes, self.results, strict=True):
            erasure, projection = treatment.erasure, None
            train, X_dev, words = labelled(erasure.erased)
            y, second = tags[words["train"]], labels.column(erasure.given)[words["train"]] if erasure.given else None
            try:
                if len(np.unique(y)) < 2:
                    raise NoSolution(
                        "An eraser needs two kinds of word among those that it is fitted on, and there is one."
                    )
                fitted = erasure.method.fit(train, y, second, None if X_dev is None else (X_dev, tags[words["dev"]]))
            except NoSolution as refusal:
                result.cautions.append(Caution(layer, "refused", str(refusal)))
                continue
            assert isinstance(fitted.edit, Projection)
            projection = fitted.edit
            classes, with_components = labels.classes[erasure.erased], self._moves_placebos or not treatment.placebo
            kept = _kept(self._folder, site, treatment, projection, train, y, classes, with_components)
            result.erasers.append(kept)
            result.cautions.extend(_cautions(erasure, fitted, kept, layer))
        return projection


def _labelled(
    labels: Labels, pieces: dict[str, Matrix], words: dict[str, np.ndarray], whole: SharedRows, concept: str
) -> tuple[SharedRows, Matrix | None, dict[str, np.ndarray]]:
    """The pieces of train and of dev whose words have a label for the concept, and those words."""
    if (has_label := labels.kept(concept)).all():
        return whole, pieces.get("dev"), words
    rows = {split: np.flatnonzero(has_label[own]) for split, own in words.items()}
    own = {split: pieces[split][rows[split]] for split in rows}
    return SharedRows(own["train"]), own.get("dev"), {split: words[split][rows[split]] for split in rows}


def _kept(
    folder: Path,
    layer: int,
    treatment: Treatment,
    projection: Projection,
    train: SharedRows,
    y: np.ndarray,
    classes: list[str],
    with_components: bool,
) -> LayerEraser:
    stem, components = "placebo", None
    if treatment.placebo is None:
        stem, projection.labels = family_of(treatment.erasure.eraser), tuple(classes[code] for code in np.unique(y))
    if with_components:
        components = keep_fitted(folder, "tags", _gold_components(projection, train.X, y, len(classes)).write)
    file = keep_fitted(folder, stem, projection.save)
    return LayerEraser(layer, file, components, train.moments.variance, leaves_nothing(projection, train.X))


def _cautions(erasure: Erasure, fitted: Fitted, kept: LayerEraser, layer: int) -> list[Caution]:
    cautions = [Caution(layer, "ill-conditioned", text) for text in fitted.cautions]
    if kept.collapsed:
        cautions.append(Caution(layer, "collapse", f"Erasing {erasure.erased} removes every direction."))
    if fitted.rounds and not fitted.rounds.finished:
        text = f"{erasure.method.title} stopped before {erasure.erased} was at majority."
        cautions.append(Caution(layer, "incomplete erasure", text))
    return cautions


def _gold_components(projection: Projection, X: Matrix, y: np.ndarray, classes: int) -> Saved:
    """A tag that train lacks gets nothing back."""
    design = Design(torch.from_numpy(y)[:, None], classes)
    device = float64_device(X)
    sums = sum(design.transposed_times(rows, read(X, rows, torch.float64, device)).cpu() for rows in spans(len(X)))
    counts = torch.from_numpy(np.bincount(y, minlength=classes))[:, None]
    components = projection.removed(sums / counts.clamp(min=1)) * (counts > 0)
    return Saved("table of tag components", {"components": components.float().numpy()}, {})


def load_components(path: Path) -> torch.Tensor:
    """Shape (tags, width)."""
    with opened(path) as saved:
        return torch.from_numpy(saved.arrays["components"])
