"""The job that fits erasers inside the model."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.placebos import placebo_codes
from unprobe.analyses.interventions.workbench import ModelInputs, Workbench
from unprobe.analyses.labels import Labels
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.methods import Fitted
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

    def codes(self, labels: Labels) -> np.ndarray:
        if self.placebo is None:
            return labels.column(self.erasure.erased)
        return placebo_codes(labels, self.erasure.erased, self.placebo.seed, self.placebo.draw)


@dataclass(frozen=True)
class LayerEraser:
    """`variance` is that of the states that it was fitted on, summed over their dimensions.

    `components` holds what the eraser takes from each tag's mean, which the restoring control adds back. A placebo
    has none.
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
    """Fit on the pieces of train at each layer. With `scrubs`, each layer's one eraser is applied before the next."""

    inputs: ModelInputs
    treatments: list[Treatment]
    layers: list[int]
    scrubs: bool = False

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        bench, results = Workbench(self.inputs, self.layers), [InModel() for _ in self.treatments]
        labels, needs_dev = bench.labels, any(each.erasure.method.trains_probes for each in self.treatments)
        walks = {split: bench.walk(split) for split in (("train", "dev") if needs_dev else ("train",))}
        words = {split: walk.words + labels.rows(split).start for split, walk in walks.items()}
        codes = [treatment.codes(labels) for treatment in self.treatments]
        projection: Projection | None = None
        for layer in self.layers:
            for walk in walks.values():
                walk.advance(layer, projection if self.scrubs else None)
            pieces = {split: resident(walk.pieces(), bench.model.device) for split, walk in walks.items()}
            labelled = lru_cache(maxsize=1)(partial(_labelled, labels, pieces, words, SharedRows(pieces["train"])))
            for treatment, tags, result in zip(self.treatments, codes, results, strict=True):
                erasure = treatment.erasure
                train, X_dev, own_words = labelled(erasure.erased)
                y = tags[own_words["train"]]
                second = labels.column(erasure.given)[own_words["train"]] if erasure.given else None
                try:
                    if y.min() == y.max():
                        raise NoSolution("A placebo needs two kinds of word in train, and there is one.")
                    fitted = erasure.method.fit(
                        train, y, second, None if X_dev is None else (X_dev, tags[own_words["dev"]])
                    )
                except NoSolution as refusal:
                    result.cautions.append(Caution(layer, "refused", str(refusal)))
                    if self.scrubs:
                        return [InModel(cautions=result.cautions)]
                    continue
                assert isinstance(fitted.edit, Projection)
                projection = fitted.edit
                kept = _kept(folder, layer, treatment, projection, train, y, labels.classes[erasure.erased])
                result.erasers.append(kept)
                result.cautions.extend(_cautions(erasure, fitted, kept))
        return results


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
) -> LayerEraser:
    stem, components = "placebo", None
    if treatment.placebo is None:
        stem, projection.labels = treatment.erasure.eraser, tuple(classes[code] for code in np.unique(y))
        components = keep_fitted(folder, "tags", _gold_components(projection, train.X, y, len(classes)).write)
    file = keep_fitted(folder, stem, projection.save)
    return LayerEraser(layer, file, components, train.moments.variance, leaves_nothing(projection, train.X))


def _cautions(erasure: Erasure, fitted: Fitted, kept: LayerEraser) -> list[Caution]:
    cautions = [Caution(kept.layer, "ill-conditioned", text) for text in fitted.cautions]
    if kept.collapsed:
        cautions.append(Caution(kept.layer, "collapse", f"Erasing {erasure.erased} removes every direction."))
    if fitted.rounds and not fitted.rounds.finished:
        text = f"{erasure.method.title} stopped before {erasure.erased} was at majority."
        cautions.append(Caution(kept.layer, "incomplete erasure", text))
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
