"""Grouping the cells of stored activations into jobs that share work, and reading their results back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from unprobe.corpus.corpus import is_grouped
from unprobe.jobs.job import Done, Job
from unprobe.measure.alarm_jobs import Alarmed, Calibration, SetAlarm, SetSurfaceAlarm
from unprobe.measure.cells import NEGATIVES, TEST, AlarmReadout, Cell, EraserReadout, ProbeReadout, Site
from unprobe.measure.cohort import Cohort, Labelling, OwnRows
from unprobe.measure.conditions import CONTROL_TASK, RANDOM, Condition
from unprobe.measure.eraser_jobs import EraseAndProbe, Erased, ProbeRandom, Refit
from unprobe.measure.layers import LayerInputs
from unprobe.measure.names import LINEAR
from unprobe.measure.negatives import follows_generation
from unprobe.measure.probe_jobs import Choice, FitLabels, FitProbe, ProbeControlTask, Probed, ProbeJoined, ScoreOtherSet
from unprobe.measure.results import Measurement, Results
from unprobe.measure.sources import MODEL, SURFACE, source_named
from unprobe.measure.surface import FitSurface, ScoreSurface, Texts
from unprobe.measure.workspace import Workspace
from unprobe.metrics.predictions import Predictions
from unprobe.probes.base import DevScore, ProbeResult


def layer_inputs(
    workspace: Workspace, layer: int, source: str = MODEL, eval_set: str = TEST, of_tokens: bool = False
) -> LayerInputs:
    labels, subject = workspace.labels_of(eval_set), workspace.subject
    vectors = workspace.activations_of(source, eval_set, of_tokens).files[layer]
    has_groups = is_grouped(subject.corpus, in_test=not labels.folds_key)
    return LayerInputs(
        vectors, labels.key, labels.folds_key, has_groups, workspace.file_of(labels), subject.machine.device
    )


def job_name(layer: int, source: str, what: str) -> str:
    """A source with no layers has one name, and so one job, for all of them."""
    places = [] if source == MODEL else [source_named(source).title]
    if source_named(source).has_layers:
        places.append(f"layer {layer}")
    return f"{', '.join(places)}: {what}"


class _Edit(NamedTuple):
    """What the cells of one job have in common."""

    layer: int
    source: str
    condition: Condition
    labelling: Labelling

    @classmethod
    def of(cls, cell: Cell) -> "_Edit":
        assert isinstance(cell.readout, ProbeReadout | EraserReadout)
        labelling = cell.readout.labelling if isinstance(cell.readout.labelling, Cohort) else OwnRows()
        return cls(cell.layer, cell.source, replace(cell.condition, keep="rest"), labelling)


class ArrayPlan:
    """A job does all folds: of an edit and every probe under it, or of a probe of untouched vectors at every C."""

    def __init__(self, workspace: Workspace, cells: Iterable[Cell]) -> None:
        self._workspace, self._cells = workspace, list(cells)
        self._by_edit: dict[_Edit, list[Cell]] = defaultdict(list)
        for cell in self._cells:
            if cell.condition.edit:
                self._by_edit[_Edit.of(cell)].append(cell)
        # A control is matched to its eraser, whatever seed that had.
        real = (edit for edit in self._by_edit if edit.condition.control is None)
        self._real = {edit._replace(condition=Condition(edit.condition.edit)): edit for edit in real}

    def jobs(self) -> Iterator[Job[Any]]:
        for cell in self._cells:
            job = self._job(cell)
            yield from (*job.needs, job)

    def collect(self, results: Results) -> None:
        for cell in self._cells:
            if cell not in results and (found := self._found(results.done, cell)) is not None:
                if isinstance(found, Probed):
                    results.cells[cell] = replace(_measurement(results, cell, found.results), probe=found.probe)
                elif isinstance(found, Alarmed):
                    _collect_alarm(results, cell, found)
                elif isinstance(found, Predictions):
                    self._collect_other_set(results, cell, found)
                else:
                    self._collect_edited(results, cell, found)

    def _found(self, done: Done, cell: Cell) -> Any:
        """Its job's result or, where that is of several labels, its own part."""
        found = done.get(self._job(cell))
        return found[cell.probe.task] if isinstance(found, dict) else found

    def _collect_other_set(self, results: Results, cell: Cell, predictions: Predictions) -> None:
        own: Probed = self._found(results.done, replace(cell, eval_set=TEST))
        measured = _measurement(results, cell, [replace(own.results[-1], test=predictions)])
        results.cells[cell] = replace(measured, probe=own.probe)

    def _collect_edited(self, results: Results, cell: Cell, folds: list[Erased]) -> None:
        results.edits[cell] = erased = Erased.over(folds)
        if not isinstance(cell.readout, ProbeReadout):
            return
        untouched: Probed = self._found(results.done, cell.untouched)
        position, by_fold = self._probes(_Edit.of(cell)).index(cell), []
        for number in self._workspace.labels.folds.numbers:
            if not (fold := folds[number]).results and fold.rank != 0:
                return
            by_fold.append(fold.results[position] if fold.results else untouched.results[number])
        nominal = None
        if erased.rounds and cell.condition.erasure.erased in self._workspace.labels.classes:
            # The paper counts a direction for each tag in each round.
            tags = self._workspace.labels.classes[cell.condition.erasure.erased]
            nominal = (len(erased.rounds.history) - 1) * len(tags)
        rank = erased.rank and round(fmean(fold.rank or 0 for fold in folds[: len(by_fold)]))
        measured = _measurement(results, cell, by_fold)
        results.cells[cell] = replace(measured, rank=rank, nominal_rank=nominal, C=untouched.penalties[-1])

    def _inputs(self, cell: Cell) -> LayerInputs:
        inputs = layer_inputs(self._workspace, cell.layer, cell.source, cell.eval_set, cell.reads_tokens)
        return replace(inputs, head=cell.site.head)

    def _name(self, cell: Cell, what: str) -> str:
        name = job_name(cell.layer, cell.source, what)
        return f"fairness, {name}" if isinstance(getattr(cell.readout, "labelling", None), Cohort) else name

    def _job(self, cell: Cell) -> Job[Any]:
        if cell.condition.edit:
            return self._edited(_Edit.of(cell))
        if isinstance(cell.readout, AlarmReadout):
            return self._alarm(replace(cell, eval_set=TEST), cell.readout)
        readout = cell.probe
        if cell.source in SURFACE:
            return self._on_surface(cell)
        if cell.eval_set != TEST:
            return self._on_other_set(cell)
        if cell.condition.control == CONTROL_TASK:
            untouched, seed = cell.untouched, cell.condition.draw
            return Job(
                self._name(cell, f"control task for {readout.task}"),
                lambda done: ProbeControlTask(
                    self._inputs(cell), readout, seed, self._found(done, untouched).penalties
                ),
                needs=[self._job(untouched)],
            )
        if readout.beside_layer_0:
            both = dict.fromkeys([replace(cell, site=Site(0)), cell])
            name = self._name(cell, f"probe {readout.task} {'with layer 0' if cell.layer else 'alone'}")
            return Job(name, lambda _: ProbeJoined(tuple(map(self._inputs, both)), readout))
        if readout.together:
            name = self._name(cell, f"probe the labels of {readout.task.partition('=')[0]}")
            return Job(name, lambda _: self._fitting_labels(cell))
        kind = "" if readout.kind == LINEAR else f", {readout.kind}"
        if not readout.is_saved:
            kind += f", k = {readout.tuning.top_k[0]}" if cell.site.head is None else f", head {cell.site.head}"
        return Job(self._name(cell, f"probe {readout.task}{kind}"), lambda _: self._fitting(cell))

    def _fitting(self, cell: Cell) -> FitProbe:
        is_saved = cell.source == MODEL and cell.probe.is_saved
        origin = self._workspace.subject.origin(cell.layer, cell.probe.task, cell.reads_tokens) if is_saved else None
        return FitProbe(self._inputs(cell), cell.probe, origin)

    def _fitting_labels(self, cell: Cell) -> FitLabels:
        readouts = (replace(cell.probe, task=task, together=()) for task in cell.probe.together)
        return FitLabels(tuple(self._fitting(replace(cell, readout=readout)) for readout in readouts))

    def _on_other_set(self, cell: Cell) -> Job[Predictions]:
        on_test = replace(cell, eval_set=TEST)
        fitting = self._job(on_test)

        def work(done: Done) -> ScoreOtherSet:
            found: Probed = self._found(done, on_test)
            choices = [Choice(result.C, result.top_k) for result in found.results]
            return ScoreOtherSet(
                self._fitting(on_test), found.probe, choices, self._inputs(cell), self._scored_by(cell)
            )

        return Job(f"{self._own_name(on_test)}, on {cell.eval_set}", work, needs=[fitting])

    def _scored_by(self, cell: Cell) -> list[int] | None:
        other = self._workspace.subject.other_sets[cell.eval_set]
        return other.scored_by(*cell.probe.labelling.needs(cell.probe.task))

    def _own_name(self, cell: Cell) -> str:
        """That of the job which this probe would have to itself."""
        return self._job(replace(cell, readout=replace(cell.probe, together=()))).name

    def _alarm(self, cell: Cell, readout: AlarmReadout) -> Job[Alarmed]:
        """One job scores every set."""
        workspace, probe = self._workspace, replace(cell, readout=readout.probe)
        sets, name = [TEST, *workspace.subject.scored_sets], f"{self._own_name(probe)}, threshold"

        def calibration() -> Calibration:
            others, task = workspace.subject.other_sets, readout.probe.task
            by_saved = {
                key: [workspace.labels.folds.saved] * len(own.labels.subset(task)) for key, own in others.items()
            }
            return Calibration(readout, {key: own.scored_by(task) or by_saved[key] for key, own in others.items()})

        if cell.source in SURFACE:
            texts = {each: self._texts(each) for each in sets}
            fitting = FitSurface(texts[TEST], cell.source, readout.probe.task)
            return Job(name, lambda _: SetSurfaceAlarm(calibration(), fitting, texts))
        by_layer = {layer: replace(probe, site=replace(cell.site, layer=layer)) for layer in readout.layers}

        def work(done: Done) -> SetAlarm:
            inputs = {
                layer: {each: self._inputs(replace(own, eval_set=each)) for each in sets}
                for layer, own in by_layer.items()
            }
            chosen = [self._found(done, by_layer[layer]).results[fold] for fold, layer in enumerate(readout.layers)]
            tokens = None
            if follows_generation(workspace.subject, readout.probe.kind):
                own = inputs[cell.layer][NEGATIVES].vectors
                tokens = own if cell.reads_tokens else workspace.negatives_tokens[cell.layer]
            choices = [Choice(result.C, result.top_k) for result in chosen]
            return SetAlarm(calibration(), inputs, choices, self._found(done, by_layer[cell.layer]).probe, tokens)

        return Job(name, work, needs=list(map(self._job, by_layer.values())))

    def _texts(self, eval_set: str) -> Texts:
        workspace, labels = self._workspace, self._workspace.labels_of(eval_set)
        roles = tuple(workspace.subject.model_spec.roles or ()) or None
        return Texts(labels.key, labels.folds_key, roles, workspace.texts_file(eval_set), workspace.file_of(labels))

    def _on_surface(self, cell: Cell) -> Job[Any]:
        work = FitSurface(self._texts(TEST), cell.source, cell.probe.task)
        fitting = Job(f"{source_named(cell.source).title}: predict {cell.probe.task}", lambda _: work)
        if cell.eval_set == TEST:
            return fitting
        scoring = ScoreSurface(work, self._texts(cell.eval_set), self._scored_by(cell))
        return Job(f"{fitting.name}, on {cell.eval_set}", lambda _: scoring, [fitting])

    def _probes(self, edit: _Edit) -> list[Cell]:
        """Those that share a view are neighbours."""
        cells = (cell for cell in self._by_edit[edit] if isinstance(cell.readout, ProbeReadout))
        return sorted(cells, key=lambda cell: cell.condition.keep != "rest")

    def _edited(self, edit: _Edit) -> Job[list[Erased]]:
        condition, cells, probes = edit.condition, self._by_edit[edit], self._probes(edit)
        real = self._real[edit._replace(condition=Condition(condition.edit))]
        concept = [cell for cell in self._probes(real) if cell.probe.task == condition.erasure.erased][:1]
        needs, folds = [self._job(cell.untouched) for cell in (*probes, *concept)], self._workspace.labels.folds

        def refit(done: Done, cell: Cell) -> Refit:
            untouched: Probed = self._found(done, cell.untouched)
            # Under cross-validation, the saved probe has seen every fold's test rows.
            saved = None if folds.is_cross_validation else untouched.probe or untouched.start
            steps = [result.steps for result in untouched.results]
            return Refit(cell.probe, cell.condition.keep, untouched.penalties, steps, saved)

        def erase(done: Done) -> EraseAndProbe:
            wanted = next((cell.readout for cell in cells if isinstance(cell.readout, EraserReadout)), None)
            refits, own = [refit(done, cell) for cell in probes], refit(done, concept[0]) if concept else None
            return EraseAndProbe(self._inputs(cells[0]), condition, edit.labelling, refits, own, wanted)

        def at_random(done: Done) -> ProbeRandom:
            refits = [refit(done, cell) for cell in probes]
            ranks = [done[self._edited(real)][number].rank for number in folds.numbers]
            return ProbeRandom(self._inputs(cells[0]), ranks, condition.draw, refits)

        name = self._name(cells[0], condition.title)
        if condition.control == RANDOM:
            return Job(name, at_random, needs=[*needs, self._edited(real)])
        return Job(name, erase, needs)


def _collect_alarm(results: Results, cell: Cell, found: Alarmed) -> None:
    probe = replace(cell, readout=cell.probe)
    test = results.task(probe).test
    is_positive = np.isin(test.classes, found.alarm.positive)[test.y]
    target = replace(test, y=is_positive.astype(int), classes=("negative", "positive"))
    results.cells[cell] = Measurement(target, found.predictions[cell.eval_set], alarm=found.alarm, probe=found.probe)
    if found.probe and cell.eval_set == TEST:
        # The run's probe is now the one that carries its threshold.
        results.cells[probe] = replace(results[probe], probe=found.probe)


def _measurement(results: Results, cell: Cell, by_fold: list[ProbeResult]) -> Measurement:
    """Beyond the folds' results, there may be that of the fit on all rows."""
    folded = results.folded(cell)
    task, scored, last = folded.whole, by_fold[: len(folded.by_fold)], by_fold[-1]
    has_no_saved_fit = len(scored) == len(by_fold) > 1
    return Measurement(
        task.test,
        folded.joined([result.test for result in scored]),
        majority=None if task.test.is_numeric or task.test.is_tree else float(task.majority().hits(task.test).mean()),
        converged=all(result.converged for result in by_fold),
        dev=DevScore() if has_no_saved_fit else last.dev,
        C=None if has_no_saved_fit else last.C,
        at_edge=last.at_edge,
        top_k=None if has_no_saved_fit else last.top_k,
        by_fold=scored,
    )
