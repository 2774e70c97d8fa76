"""An erasure's controls, and its counterfactual, as interventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import torch

from unprobe.analyses.interventions.decoding import Decodability
from unprobe.analyses.interventions.fitting import LayerEraser, load_components
from unprobe.analyses.interventions.scoring import Intervention
from unprobe.edits.projection import Projection
from unprobe.erasers.random import random_removal
from unprobe.models.heads.walk import ByToken
from unprobe.models.sites.hooks import Hook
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
        places = {layer: list(own) for layer, own in groupby(self.erasers, key=lambda each: each.layer)}
        places |= {EVERY_LAYER: self.scrubbing, EVERY_NORM: self.at_norms}
        return {place: erasers for place, erasers in places.items() if erasers}

    def decodability(self, place: int) -> Decodability:
        """Scrubbing needs the concept to be at any one of the layers."""
        decodings = [each.decoding for each in self.erasers if place in (each.layer, EVERY_LAYER, EVERY_NORM)]
        return Decodability.of(decodings, tried=len(self.erasers))


@dataclass(frozen=True)
class Counterfactual:
    """Gives every state the class `toward`, by its code. With none, it mirrors each between two classes (AlterRep)."""

    toward: int | None

    def edit(self, erase: Projection, components: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        """`components` is what the eraser takes from each class's mean."""
        if self.toward is not None:
            return lambda states: erase(states) + components[self.toward].to(states)
        return partial(_mirrored, erase, components[:2])


def _mirrored(erase: Projection, means: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    """No state moves further than the two means are apart.

    Otherwise a direction along which states vary widely would turn them all round, however little its classes differ.
    """
    means = means.to(states)
    moves = 2 * (means.mean(dim=0) - erase.removed(states))
    most, lengths = (means[1] - means[0]).norm(), moves.norm(dim=-1, keepdim=True)
    return states + moves * torch.where(lengths > most, most / lengths, 1)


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
                variants[Variant(place, "restored", 0, real.rank)] = replace(real.erasing, restored=real.restored)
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
    """The erasers of one place, each with what its files hold."""

    projections: dict[LayerEraser, Projection]
    components: dict[LayerEraser, torch.Tensor]

    @classmethod
    def of(cls, folder: Path, erasers: list[LayerEraser]) -> "_Loaded":
        return cls(
            {each: Projection.load(folder / each.eraser) for each in erasers},
            {each: load_components(folder / each.components) for each in erasers if each.components},
        )

    @property
    def rank(self) -> int:
        """The most directions that it removes at any site."""
        return max(projection.rank for projection in self.projections.values())

    @property
    def restored(self) -> dict[tuple[int, bool], torch.Tensor]:
        return {(each.layer, each.at_head): components for each, components in self.components.items()}

    @property
    def erasing(self) -> Intervention:
        return _intervention(dict(self.projections))

    def at_random(self, seed: int) -> Intervention:
        """Each site draws its own directions, as scrubbing's erasers differ from one to the next."""
        return _intervention(
            {
                each: random_removal(projection.centre, projection.rank, seed * SEED_STRIDE + each.layer)
                for each, projection in self.projections.items()
            }
        )

    def moving(self, counterfactual: Counterfactual) -> Intervention:
        return _intervention(
            {each: counterfactual.edit(erase, self.components[each]) for each, erase in self.projections.items()}
        )


def _intervention(edits: dict[LayerEraser, Hook]) -> Intervention:
    """Each edit takes the place of its eraser. A site's variance is its ordinary tokens', if those are edited."""
    heads, others = (
        {each.layer: edit for each, edit in edits.items() if each.at_head is kind} for kind in (True, False)
    )
    variances = {each.layer: each.variance for each in sorted(edits, key=lambda each: not each.at_head)}
    return Intervention({site: ByToken(heads.get(site), others.get(site)) for site in variances}, variances=variances)
