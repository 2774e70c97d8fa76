"""An erasure's controls, and its counterfactual, as interventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from unprobe.analyses.interventions.fitting import LayerEraser, load_components
from unprobe.analyses.interventions.scoring import Intervention
from unprobe.edits.projection import Projection
from unprobe.erasers.random import random_removal
from unprobe.report.phrases import EVERY_LAYER, EVERY_NORM

SEED_STRIDE = 1009
"""More than any model has layers and norms, so that no two pairs of a seed and a site draw the same directions."""
COUNTERFACTUAL, COUNTERFACTUAL_PLACEBO = "counterfactual", "counterfactual placebo"


@dataclass(frozen=True)
class Variant:
    """What was done at a layer: the erasure itself, or what `control` names."""

    layer: int
    control: str | None
    seed: int
    rank: int


@dataclass(frozen=True)
class Fits:
    """The erasers of one concept or placebo: those that are each used alone, and those of each kind of scrubbing."""

    erasers: list[LayerEraser]
    scrubbing: list[LayerEraser]
    at_norms: list[LayerEraser]

    def by_place(self) -> dict[int, list[LayerEraser]]:
        places = {each.layer: [each] for each in self.erasers} | {
            EVERY_LAYER: self.scrubbing,
            EVERY_NORM: self.at_norms,
        }
        return {place: erasers for place, erasers in places.items() if erasers}


@dataclass(frozen=True)
class Counterfactual:
    """Gives every state the class `toward`, by its code. With none, it mirrors each between two classes (AlterRep)."""

    toward: int | None

    def edit(self, erase: Projection, components: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        """`components` is what the eraser takes from each class's mean."""
        if self.toward is not None:
            return lambda states: erase(states) + components[self.toward].to(states)
        return lambda states: states - 2 * (erase.removed(states) - components[:2].mean(dim=0).to(states))


@dataclass(frozen=True)
class Variants:
    """With `restores`, the gold tag is also put back. A counterfactual is made at each layer alone."""

    real: Fits
    placebos: list[Fits]
    seeds: list[int]
    restores: bool
    counterfactual: Counterfactual | None

    def loaded(self, folder: Path) -> dict[Variant, Intervention]:
        variants: dict[Variant, Intervention] = {}
        for place, erasers in self.real.by_place().items():
            real = _Loaded.of(folder, erasers)
            variants[Variant(place, None, 0, real.rank)] = real.erasing
            if self.restores:
                variants[Variant(place, "restored", 0, real.rank)] = replace(real.erasing, restored=real.components)
            variants |= {Variant(place, "random", seed, real.rank): real.at_random(seed) for seed in self.seeds}
            drawn = (fits.by_place().get(place) for fits in self.placebos)
            placebos = {draw: _Loaded.of(folder, found) for draw, found in enumerate(drawn) if found}
            variants |= {Variant(place, "placebo", draw, each.rank): each.erasing for draw, each in placebos.items()}
            if self.counterfactual and place >= 0:
                variants[Variant(place, COUNTERFACTUAL, 0, real.rank)] = real.moving(self.counterfactual)
                for draw, each in placebos.items():
                    variants[Variant(place, COUNTERFACTUAL_PLACEBO, draw, each.rank)] = each.moving(self.counterfactual)
        return variants


@dataclass(frozen=True)
class _Loaded:
    """Each by its site."""

    projections: dict[int, Projection]
    components: dict[int, torch.Tensor]
    variances: dict[int, float]

    @classmethod
    def of(cls, folder: Path, erasers: list[LayerEraser]) -> "_Loaded":
        return cls(
            {each.layer: Projection.load(folder / each.eraser) for each in erasers},
            {each.layer: load_components(folder / each.components) for each in erasers if each.components},
            {each.layer: each.variance for each in erasers},
        )

    @property
    def rank(self) -> int:
        """The most directions that it removes at any site."""
        return max(projection.rank for projection in self.projections.values())

    @property
    def erasing(self) -> Intervention:
        return Intervention(self.projections, variances=self.variances)

    def at_random(self, seed: int) -> Intervention:
        """Each site draws its own directions, as scrubbing's erasers differ from one to the next."""
        drawn = {
            at: random_removal(each.centre, each.rank, seed * SEED_STRIDE + at) for at, each in self.projections.items()
        }
        return Intervention(drawn, variances=self.variances)

    def moving(self, counterfactual: Counterfactual) -> Intervention:
        edits = {site: counterfactual.edit(each, self.components[site]) for site, each in self.projections.items()}
        return Intervention(edits, variances=self.variances)
