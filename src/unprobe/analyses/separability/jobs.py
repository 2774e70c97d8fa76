"""The jobs that erase a concept from one layer's vectors, and probe what is left."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import torch

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.jobs import LayerInputs
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.audit import Audit, attack
from unprobe.erasers.methods import Fitted, Rounds
from unprobe.erasers.random import random_removal
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.moments import Design
from unprobe.linalg.subspaces import principal_angles
from unprobe.linalg.whitening import whitened
from unprobe.metrics.predictions import Task
from unprobe.probes.base import Reading
from unprobe.probes.fitting import Fit
from unprobe.probes.layer import Layer, View
from unprobe.probes.linear import LinearProbe, fit_on_view, reading_of
from unprobe.probes.penalty import USUAL_C
from unprobe.saved import opened

Penalties = dict[str, float | None]
"""Each task's C."""


@dataclass(frozen=True)
class Erased:
    """What an edit did. `rest` and `removed` have a reading for each task, of what it left and what it took."""

    rank: int | None = None
    rest: dict[str, Reading] = field(default_factory=dict)
    removed: dict[str, Reading] = field(default_factory=dict)
    refusal: str | None = None
    cautions: tuple[str, ...] = ()
    collapsed: bool = False
    rounds: Rounds | None = None
    audit: Audit | None = None
    edit: FittedFile | None = None


def _probe_all(
    view: View, labels: Labels, solver: str, C: Penalties, like: Mapping[str, LinearProbe]
) -> tuple[dict[str, Fit], dict[str, Reading]]:
    fits = {name: fit_on_view(view, labels.task(name), solver, C[name], like.get(name)) for name in C}
    return fits, {name: reading_of(fit, view, labels.task(name)) for name, fit in fits.items()}


def _saved_probes(folder: Path, files: dict[str, FittedFile]) -> dict[str, LinearProbe]:
    probes = {}
    for task, file in files.items():
        with opened(folder / file) as saved:
            probes[task] = LinearProbe.from_saved(saved)
    return probes


@dataclass(frozen=True)
class ProbeRandom:
    """With no `rank`, the real eraser gave none to match.

    Random directions take little, so each task's probe starts from its `originals` one, where that was kept.
    """

    inputs: LayerInputs
    rank: int | None
    seed: int
    C: Penalties
    originals: dict[str, FittedFile]

    def run(self, folder: Path) -> Erased:
        if self.rank is None:
            return Erased()
        layer, labels = self.inputs.open()
        view = layer.view(random_removal(torch.zeros(layer.width), self.rank, self.seed))
        like = _saved_probes(folder, self.originals)
        return Erased(self.rank, _probe_all(view, labels, self.inputs.recipe.solver, self.C, like)[1])


@dataclass(frozen=True)
class EraseAndProbe:
    """Fit an eraser on train, and probe `tasks` after it. With `shuffled`, it is fitted on shuffled labels.

    With `is_reported`, what it removed is probed too, and it is audited and kept.
    """

    inputs: LayerInputs
    erasure: Erasure
    shuffled: bool
    seed: int
    C: Penalties
    tasks: list[str]
    is_reported: bool
    originals: dict[str, FittedFile]

    def run(self, folder: Path) -> Erased:
        layer, labels = self.inputs.open()
        concept, solver = self._task(labels, self.erasure.erased), self.inputs.recipe.solver
        try:
            fitted = self._fit(layer, labels)
        except NoSolution as refusal:
            return Erased(refusal=str(refusal))
        edit = fitted.edit
        if self.shuffled and edit.rank == 0:
            # The original probes stand for this one's.
            return Erased(rank=0)
        probed = {task: self.C[task] for task in self.tasks}
        fits, rest = _probe_all(layer.view(edit, "rest", concept), labels, solver, probed, like={})
        collapsed = isinstance(edit, Projection) and leaves_nothing(edit, layer.rows.X)
        if self.shuffled or not self.is_reported:
            return Erased(edit.rank, rest, cautions=fitted.cautions, collapsed=collapsed, rounds=fitted.rounds)
        # What an eraser of probes' directions removes holds nearly all that the original probes read.
        like = _saved_probes(folder, self.originals) if self.erasure.method.trains_probes else {}
        removed, audit = _probe_all(layer.view(edit, "removed", concept), labels, solver, probed, like)[1], None
        if isinstance(edit, Projection):
            train, test = layer.original.labelled(concept.train), layer.original.labelled(concept.test)
            C, classes = self.C[self.erasure.erased] or USUAL_C, list(concept.train.classes)
            audit = attack(edit, fits[self.erasure.erased], train, test, classes, C, self.seed)
            # It was fitted on the classes' codes, and is handed over with their names.
            edit.labels = tuple(classes[: concept.train.codes.max() + 1])
        file = keep_fitted(folder, self.erasure.eraser, edit.save)
        return Erased(edit.rank, rest, removed, None, fitted.cautions, collapsed, fitted.rounds, audit, file)

    def _task(self, labels: Labels, name: str) -> Task:
        return labels.task(name).shuffled(self.seed) if self.shuffled else labels.task(name)

    def _fit(self, layer: Layer, labels: Labels) -> Fitted:
        erasure, recipe = self.erasure, self.inputs.recipe
        concept = self._task(labels, erasure.erased)
        return erasure.method.fit(
            layer.rows,
            concept.train.codes,
            second=self._task(labels, erasure.given).train.codes if erasure.given else None,
            dev=layer.original.labelled(concept.dev),
            C=self.C[erasure.erased],
            solver=recipe.solver,
            guard=recipe.guards_inlp,
            outputs=len(concept.train.classes),
            seed=self.seed,
        )


@dataclass(frozen=True)
class Angles:
    """Degrees between two concepts' whitened subspaces, smallest first, and with the second concept shuffled."""

    first: str
    second: str
    true: list[float]
    shuffled: list[float]


@dataclass(frozen=True)
class MeasureAngles:
    inputs: LayerInputs
    tasks: list[str]
    seed: int

    def run(self, folder: Path) -> list[Angles]:
        layer, labels = self.inputs.open()
        designs = {}
        for name in self.tasks:
            train = labels.task(name).train
            for version, target in (("true", train), ("shuffled", train.shuffled(self.seed))):
                designs[f"{version} {name}"] = Design(
                    torch.from_numpy(target.codes)[:, None], int(train.codes.max()) + 1
                )
        moments = layer.rows.moments.with_concepts(layer.rows, designs, None)
        colouring = moments.colouring()
        bases = {name: whitened(colouring, moments.directions(name)) for name in designs}

        def between(first: str, second: str) -> list[float]:
            return principal_angles(bases[first], bases[second]).tolist()

        return [
            Angles(one, other, between(f"true {one}", f"true {other}"), between(f"true {one}", f"shuffled {other}"))
            for one, other in combinations(self.tasks, 2)
        ]
