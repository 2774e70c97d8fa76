"""The jobs that erase a concept from one layer's vectors, and probe what is left."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.audit import Audit, Left, attack
from unprobe.erasers.concepts import with_gaps_marked
from unprobe.erasers.methods import Fitted, Rounds, family_of
from unprobe.erasers.numeric_audit import NumericAudit, audit_numbers
from unprobe.erasers.random import random_removal
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.rows import read, spans, working_dtype
from unprobe.measure.cells import EraserReadout, ProbeReadout
from unprobe.measure.cohort import Labelling
from unprobe.measure.conditions import SHUFFLED, Condition, handed_over
from unprobe.measure.layers import FoldedLayer, LayerInputs
from unprobe.measure.probe_jobs import trained
from unprobe.measure.rows import Rows
from unprobe.metrics.predictions import Predictions, Task
from unprobe.probes.base import DevScore, Probe, ProbeResult
from unprobe.probes.fitting import Fit
from unprobe.probes.inputs import positions_in
from unprobe.probes.layer import Keep, Layer, View
from unprobe.probes.linear import LinearProbe, fit_on_view, result_of
from unprobe.probes.penalty import USUAL_C
from unprobe.probes.structural import StructuralProbe
from unprobe.saved import opened

AnyAudit = TypeVar("AnyAudit", Audit, NumericAudit)


@dataclass(frozen=True)
class Refit:
    """One probe under an edit, with what each fold chose on the untouched vectors, and a single split's probe."""

    readout: ProbeReadout
    keep: Keep
    penalties: list[float | None]
    steps: list[int | None]
    untouched: FittedFile | None

    def saved_probe(self, folder: Path) -> LinearProbe | None:
        if self.untouched is None or self.readout.kind != LinearProbe.kind:
            return None
        with opened(folder / self.untouched) as saved:
            return LinearProbe.from_saved(saved)


@dataclass(frozen=True)
class Erased:
    """What an edit did in a fold. `results` follows the job's refits. It has none if nothing was or could be erased."""

    rank: int | None = None
    results: list[ProbeResult] = field(default_factory=list)
    refusal: str | None = None
    cautions: tuple[str, ...] = ()
    collapsed: bool = False
    rounds: Rounds | None = None
    audit: Audit | None = None
    edit: FittedFile | None = None
    numeric_audit: NumericAudit | None = None

    @classmethod
    def over(cls, folds: Sequence["Erased"]) -> "Erased":
        """The last, which is the one saved, with the mean of the audits and whatever went wrong in any."""
        if refused := [fold for fold in folds if fold.refusal]:
            return refused[0]
        unfinished = [fold.rounds for fold in folds if fold.rounds and not fold.rounds.finished]
        return replace(
            folds[-1],
            cautions=next((fold.cautions for fold in reversed(folds) if fold.cautions), ()),
            collapsed=any(fold.collapsed for fold in folds),
            rounds=unfinished[0] if unfinished else folds[-1].rounds,
            audit=_mean([fold.audit for fold in folds if fold.audit]),
            numeric_audit=_mean([fold.numeric_audit for fold in folds if fold.numeric_audit]),
        )


def _mean(audits: list[AnyAudit]) -> AnyAudit | None:
    """Each figure over the folds that have it."""
    if len(audits) < 2:
        return next(iter(audits), None)
    table = pd.DataFrame(map(asdict, audits))
    means: dict[Any, Any] = table.select_dtypes(float).mean().to_dict()
    if "class_auc" in table:
        means["class_auc"] = pd.DataFrame(list(table["class_auc"])).mean().to_dict()
    if table["rank"].notna().all():
        means["rank"] = round(table["rank"].mean())
    return replace(audits[0], **means)


class _Refitter:
    """Fits each probe on its own rows of one fold. Neighbours that have the same rows share a view."""

    def __init__(self, inputs: LayerInputs, fold: int, view_of: Callable[[Layer, Rows, Keep], View]) -> None:
        self._inputs, self._fold, self._view_of = inputs, fold, view_of
        self._views: dict[tuple[Layer, Keep], View] = {}

    def fit(self, refit: Refit, start: LinearProbe | None) -> tuple[Fit | None, ProbeResult]:
        readout, C = refit.readout, refit.penalties[self._fold]
        is_of_trees = readout.kind == StructuralProbe.kind
        opened_layer = self._inputs.open(*readout.labelling.needs(readout.task))
        layer, labels = opened_layer.fold(self._fold, dev_apart=is_of_trees or readout.tuning.solver == "adam")
        if (layer, refit.keep) not in self._views:
            self._views.clear()
            self._views[layer, refit.keep] = self._view_of(layer, labels, refit.keep)
        view, task = self._views[layer, refit.keep], readout.labelling.labelled(labels, readout.task)
        if is_of_trees:
            return None, StructuralProbe.on_view(view, task, readout.tuning.seed, refit.steps[self._fold]).result
        fit = fit_on_view(view, task, readout.tuning.solver, C, start)
        return fit, replace(result_of(fit, view, task), C=C)


@dataclass(frozen=True)
class ProbeRandom:
    """`ranks` are those of the real eraser in each fold. Random directions take little, so probes start warm."""

    inputs: LayerInputs
    ranks: list[int | None]
    seed: int
    refits: Sequence[Refit]

    def run(self, folder: Path) -> list[Erased]:
        return [self._in_fold(folder, fold, rank) for fold, rank in enumerate(self.ranks)]

    def _in_fold(self, folder: Path, fold: int, rank: int | None) -> Erased:
        if rank is None:
            return Erased()
        edit = random_removal(torch.zeros(self.inputs.vectors.width), rank, self.seed)
        refitter = _Refitter(self.inputs, fold, lambda layer, _, keep: layer.view(edit, keep))
        return Erased(rank, [refitter.fit(refit, refit.saved_probe(folder))[1] for refit in self.refits])


@dataclass(frozen=True)
class EraseAndProbe:
    """In each fold, fit an eraser on train, on true or shuffled labels, and then each of the probes.

    Attributes:
        concept: The concept's own probe, if it has one. An eraser that trains probes trains them alike.
        wanted: What is asked of the eraser itself, if anything. Under cross-validation, it is then fitted on all rows.
    """

    inputs: LayerInputs
    condition: Condition
    labelling: Labelling
    refits: Sequence[Refit]
    concept: Refit | None
    wanted: EraserReadout | None

    def _open(self) -> FoldedLayer:
        return self.inputs.open(*self.labelling.needs(self.condition.erasure.erased))

    def run(self, folder: Path) -> list[Erased]:
        folds = self._open().labels.folds
        return [self._in_fold(folder, fold) for fold in (range(folds.saved + 1) if self.wanted else folds.numbers)]

    def _in_fold(self, folder: Path, fold: int) -> Erased:
        erasure, folds = self.condition.erasure, self._open().labels.folds
        try:
            fitted = self._fit(fold)
        except NoSolution as refusal:
            return Erased(refusal=str(refusal))
        edit = fitted.edit
        if self.condition.control == SHUFFLED and edit.rank == 0:
            return Erased(rank=0)

        layer, labels = self._open().fold(fold)
        concept, results, concepts_fit = self._concept(labels), [], None
        refitter = _Refitter(self.inputs, fold, lambda own, rows, keep: own.view(edit, keep, self._concept(rows)))
        for refit in self.refits if fold in folds.numbers else ():
            if refit.readout.frozen:
                first = (
                    refit.saved_probe(folder) or trained(self._open(), refit.readout, fold, refit.penalties[fold]).probe
                )
                results.append(_frozen(first, edit, layer, concept))
                continue
            fit, result = refitter.fit(refit, refit.saved_probe(folder) if self._changes_little(refit) else None)
            results.append(result)
            if (refit.readout.task, refit.keep) == (erasure.erased, "rest"):
                concepts_fit = fit

        collapsed = isinstance(edit, Projection) and leaves_nothing(edit, layer.rows.X)
        found = Erased(edit.rank, results, cautions=fitted.cautions, collapsed=collapsed, rounds=fitted.rounds)
        # One repeat of the folds is enough for figures that have no interval.
        if self.wanted and self.wanted.is_audited and fold < folds.count:
            assert concepts_fit is not None
            found = self._audited(found, edit, layer, concept, concepts_fit, self._C(fold) or USUAL_C)
        return replace(found, edit=self._saved(folder, edit, concept)) if self.wanted and fold == folds.saved else found

    def _changes_little(self, refit: Refit) -> bool:
        """Whether the rows keep nearly all that the untouched probe uses, so that the new one may start from it."""
        erasure = self.condition.erasure
        if refit.keep == "removed":
            return erasure.method.trains_probes
        return self.condition.control == SHUFFLED or refit.readout.task == erasure.given

    def _saved(self, folder: Path, edit: Edit, concept: Task) -> FittedFile:
        assert self.wanted is not None
        if isinstance(edit, Projection):
            edit.origin = self.wanted.origin
        if concept.train.is_numeric:
            return keep_fitted(folder, family_of(self.condition.erasure.eraser), edit.save)
        return handed_over(folder, self.condition.erasure, edit, concept.trained_classes)

    def _C(self, fold: int) -> float | None:
        return self.concept.penalties[fold] if self.concept else None

    def _concept(self, labels: Rows) -> Task:
        task = self.labelling.labelled(labels, self.condition.erasure.erased)
        return task.shuffled(self.condition.draw) if self.condition.control else task

    def _fit(self, fold: int) -> Fitted:
        erasure = self.condition.erasure
        layer, labels = self._open().fold(fold, dev_apart=erasure.method.trains_probes)
        concept, second = self._concept(labels), None
        if erasure.given:
            given = self.labelling.labelled(labels, erasure.given)
            # Shuffled alike, two concepts keep their relation. Shuffled groups are meant to lose theirs to the task.
            given = given.shuffled(self.condition.draw) if self.condition.control == SHUFFLED else given
            second = with_gaps_marked(given.train.y)
        settings: dict[str, object] = {}
        if self.concept:
            solver = self.concept.readout.tuning.solver
            # The paper's INLP, whose probes are trained by Adam, has no guard.
            settings = {"C": self._C(fold), "solver": solver, "guard": solver != "adam", "seed": self.condition.draw}
            settings["outputs"] = len(concept.train.classes)
        dev = layer.original.labelled(concept.dev)
        return erasure.method.fit(layer.rows, concept.train.y, second, dev, concept.train.classes, **settings)

    def _audited(self, found: Erased, edit: Edit, layer: Layer, concept: Task, fit: Fit, C: float) -> Erased:
        train, test = layer.original.labelled(concept.train), layer.original.labelled(concept.test)
        groups, seed = concept.test.clusters if self.inputs.is_grouped else None, self.condition.draw
        if concept.train.is_numeric:
            assert isinstance(edit, Projection)
            return replace(found, numeric_audit=audit_numbers(edit, train, test, seed, groups))
        if isinstance(edit, Projection):
            left = Left.by_projection(edit, train, test)
        else:
            view = layer.view(edit, concept=concept)
            left = Left.as_edited(view.labelled(concept.train), view.labelled(concept.test), test[0])
        with_mlp = self.wanted is not None and self.wanted.with_mlp
        return replace(found, audit=attack(left, fit, list(concept.train.classes), C, seed, groups, with_mlp))


def _frozen(probe: Probe, edit: Edit, layer: Layer, concept: Task) -> ProbeResult:
    """What the probe of the untouched vectors makes of the edited test rows."""
    X = layer.original.labelled(concept.test)[0]
    edited = (edit(read(X, rows, working_dtype(X)), concept.test.y[rows]) for rows in spans(len(X)))
    classes = np.concatenate([positions_in(probe.classes_, probe.predict(block)) for block in edited])
    return ProbeResult(Predictions(classes=classes), DevScore(), converged=True)
