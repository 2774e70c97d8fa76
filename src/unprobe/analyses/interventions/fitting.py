"""The job that fits erasers inside the model."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.workbench import ModelInputs, Workbench
from unprobe.edits.projection import Projection
from unprobe.erasers.methods import Fitted
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.moments import Design
from unprobe.linalg.rows import read, spans
from unprobe.models.sites import one_thread_at_a_time
from unprobe.saved import Saved, opened


@dataclass(frozen=True)
class LayerEraser:
    """`components` holds what the eraser takes from each tag's mean, which the restoring control adds back."""

    layer: int
    eraser: FittedFile
    components: FittedFile


@dataclass(frozen=True)
class Caution:
    layer: int
    kind: str
    text: str


@dataclass(frozen=True)
class InModel:
    """One erasure's erasers. A layer where it has no solution is left out."""

    erasers: list[LayerEraser] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)


@dataclass(frozen=True)
class FitInModel:
    """Fit on the pieces of train at each layer. With `scrubs`, each layer's one eraser is applied before the next."""

    inputs: ModelInputs
    erasures: list[Erasure]
    layers: list[int]
    scrubs: bool = False

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        bench, results = Workbench(self.inputs, self.layers), [InModel() for _ in self.erasures]
        needs_dev = any(erasure.method.trains_probes for erasure in self.erasures)
        walks = {split: bench.walk(split) for split in (("train", "dev") if needs_dev else ("train",))}
        projection: Projection | None = None
        for layer in self.layers:
            for walk in walks.values():
                walk.advance(layer, projection if self.scrubs else None)
            X = {split: walk.pieces() for split, walk in walks.items()}
            for erasure, result in zip(self.erasures, results, strict=True):
                y = {split: bench.tags(erasure.erased, split)[walk.words] for split, walk in walks.items()}
                second = bench.tags(erasure.given, "train")[walks["train"].words] if erasure.given else None
                try:
                    fitted = erasure.method.fit(
                        X["train"], y["train"], second, (X["dev"], y["dev"]) if needs_dev else None
                    )
                except NoSolution as refusal:
                    result.cautions.append(Caution(layer, "refused", str(refusal)))
                    if self.scrubs:
                        return [InModel(cautions=result.cautions)]
                    continue
                assert isinstance(fitted.edit, Projection)
                projection, classes = fitted.edit, bench.labels.classes[erasure.erased]
                projection.labels = tuple(classes[code] for code in np.unique(y["train"]))
                result.cautions.extend(_cautions(layer, erasure, fitted, projection))
                components = _gold_components(projection, X["train"], y["train"], len(classes))
                files = (
                    keep_fitted(folder, erasure.eraser, projection.save),
                    keep_fitted(folder, "tags", components.write),
                )
                result.erasers.append(LayerEraser(layer, *files))
        return results


def _cautions(layer: int, erasure: Erasure, fitted: Fitted, projection: Projection) -> list[Caution]:
    cautions = [Caution(layer, "ill-conditioned", text) for text in fitted.cautions]
    if projection.rank == projection.dim:
        cautions.append(Caution(layer, "collapse", f"Erasing {erasure.erased} removes every direction."))
    if fitted.rounds and not fitted.rounds.finished:
        text = f"{erasure.method.title} stopped before {erasure.erased} was at majority."
        cautions.append(Caution(layer, "incomplete erasure", text))
    return cautions


def _gold_components(projection: Projection, X: np.ndarray, y: np.ndarray, classes: int) -> Saved:
    """A tag that train lacks gets nothing back."""
    design = Design(torch.from_numpy(y)[:, None], classes)
    sums = sum(design.transposed_times(rows, read(X, rows, torch.float64)) for rows in spans(len(X)))
    counts = torch.from_numpy(np.bincount(y, minlength=classes))[:, None]
    components = projection.removed(sums / counts.clamp(min=1)) * (counts > 0)
    return Saved("table of tag components", {"components": components.float().numpy()}, {})


def load_components(path: Path) -> torch.Tensor:
    """Shape (tags, width)."""
    with opened(path) as saved:
        return torch.from_numpy(saved.arrays["components"])
