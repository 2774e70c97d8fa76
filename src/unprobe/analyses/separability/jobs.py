"""The jobs that erase a concept from one layer's vectors, and probe what is left."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import torch

from unprobe.analyses.conditions import Erasure, handed_over
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.jobs import LayerInputs
from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.audit import Audit, Left, attack
from unprobe.erasers.concepts import with_gaps_marked
from unprobe.erasers.methods import Fitted, Rounds, family_of
from unprobe.erasers.numeric_audit import NumericAudit, audit_numbers
from unprobe.erasers.random import random_removal
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.moments import Design
from unprobe.linalg.subspaces import principal_angles
from unprobe.linalg.whitening import whitened
from unprobe.metrics.predictions import Task
from unprobe.probes.base import Reading
from unprobe.probes.fitting import Fit
from unprobe.probes.layer import Keep, Layer, View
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
    numeric_audit: NumericAudit | None = None


def _probe_all(
    inputs: LayerInputs, view_of: Callable[[Layer, Labels], View], C: Penalties, like: Mapping[str, LinearProbe]
) -> tuple[dict[str, Fit], dict[str, Reading]]:
    """Each task on its own rows. Neighbours that have the same rows share a view."""
    fits, readings, views = {}, {}, dict[Layer, View]()
    for name in C:
        layer, labels = inputs.open(name)
        views = views if layer in views else {layer: view_of(layer, labels)}
        fits[name] = fit_on_view(views[layer], labels.task(name), inputs.recipe.solver, C[name], like.get(name))
        readings[name] = reading_of(fits[name], views[layer], labels.task(name))
    return fits, readings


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
        edit = random_removal(torch.zeros(self.inputs.open(next(iter(self.C)))[0].width), self.rank, self.seed)
        like = _saved_probes(folder, self.originals)
        return Erased(self.rank, _probe_all(self.inputs, lambda layer, _: layer.view(edit), self.C, like)[1])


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
    with_mlp: bool = False

    def run(self, folder: Path) -> Erased:
        layer, labels = self.inputs.open(self.erasure.erased)
        try:
            fitted = self._fit(layer, labels)
        except NoSolution as refusal:
            return Erased(refusal=str(refusal))
        edit = fitted.edit
        if self.shuffled and edit.rank == 0:
            # The original probes stand for this one's.
            return Erased(rank=0)
        fits, rest = self._probe(edit, "rest", like={})
        collapsed = isinstance(edit, Projection) and leaves_nothing(edit, layer.rows.X)
        found = Erased(edit.rank, rest, cautions=fitted.cautions, collapsed=collapsed, rounds=fitted.rounds)
        if self.shuffled or not self.is_reported:
            return found
        # What an eraser of probes' directions removes holds nearly all that the original probes read.
        like = _saved_probes(folder, self.originals) if self.erasure.method.trains_probes else {}
        found = replace(found, removed=self._probe(edit, "removed", like)[1])
        concept = labels.task(self.erasure.erased)
        train, test = layer.original.labelled(concept.train), layer.original.labelled(concept.test)
        groups = concept.test.units if self.inputs.is_grouped else None
        if concept.train.is_numeric:
            assert isinstance(edit, Projection)
            found = replace(found, numeric_audit=audit_numbers(edit, train, test, self.seed, groups))
            return replace(found, edit=keep_fitted(folder, family_of(self.erasure.eraser), edit.save))
        if isinstance(edit, Projection):
            left = Left.by_projection(edit, train, test)
        else:
            view = layer.view(edit, concept=concept)
            left = Left.as_edited(view.labelled(concept.train), view.labelled(concept.test), test[0])
        C, classes = self.C[self.erasure.erased] or USUAL_C, list(concept.train.classes)
        audit = attack(left, fits[self.erasure.erased], classes, C, self.seed, groups, self.with_mlp)
        return replace(found, audit=audit, edit=handed_over(folder, self.erasure, edit, concept.trained_classes))

    def _probe(
        self, edit: Edit, keep: Keep, like: Mapping[str, LinearProbe]
    ) -> tuple[dict[str, Fit], dict[str, Reading]]:
        def view_of(layer: Layer, labels: Labels) -> View:
            return layer.view(edit, keep, self._on_rows(labels, self.erasure.erased))

        return _probe_all(self.inputs, view_of, {task: self.C[task] for task in self.tasks}, like)

    def _on_rows(self, labels: Labels, name: str) -> Task:
        """On all the rows of `labels`, whether or not they have such a label."""
        task = labels.task_of(labels.column(name), tuple(labels.classes[name]))
        return task.shuffled(self.seed) if self.shuffled else task

    def _fit(self, layer: Layer, labels: Labels) -> Fitted:
        erasure, recipe = self.erasure, self.inputs.recipe
        concept = self._on_rows(labels, erasure.erased)
        return erasure.method.fit(
            layer.rows,
            concept.train.codes,
            second=with_gaps_marked(self._on_rows(labels, erasure.given).train.codes) if erasure.given else None,
            dev=layer.original.labelled(concept.dev),
            classes=concept.train.classes,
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
        return [angles for pair in combinations(self.tasks, 2) if (angles := self._between(*pair))]

    def _between(self, first: str, second: str) -> Angles | None:
        """On the rows that have both labels, if both vary there."""
        both = self.inputs.open(first)[1].subset(second)
        one, other = both.task(first).train, both.task(second).train
        if min(len(np.unique(target.codes)) for target in (one, other)) < 2:
            return None
        targets = {"first": one, "second": other, "shuffled": other.shuffled(self.seed)}
        designs = {
            name: Design(torch.from_numpy(target.codes)[:, None], int(target.codes.max()) + 1)
            for name, target in targets.items()
        }
        rows = self.inputs.open(first, second)[0].rows
        moments = rows.moments.with_concepts(rows, designs, None)
        bases = [whitened(moments.colouring(), moments.directions(name)) for name in designs]
        return Angles(first, second, *(principal_angles(bases[0], basis).tolist() for basis in bases[1:]))
