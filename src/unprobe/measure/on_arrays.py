"""Grouping the cells of stored activations into jobs that share work, and reading their results back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from unprobe.corpus.corpus import is_grouped
from unprobe.jobs.job import Done, Job
from unprobe.measure.cells import TEST, Cell, EraserReadout, ProbeReadout, Site
from unprobe.measure.cohort import Cohort, Labelling
from unprobe.measure.conditions import CONTROL_TASK, RANDOM, Condition
from unprobe.measure.eraser_jobs import EraseAndProbe, Erased, ProbeRandom, Refit
from unprobe.measure.names import LINEAR
from unprobe.measure.probe_jobs import FitProbe, LayerInputs, ProbeControlTask, Probed, ProbeJoined, ScoreOtherSet
from unprobe.measure.results import Measurement, Results
from unprobe.measure.sources import MODEL, source_named
from unprobe.measure.workspace import Workspace
from unprobe.metrics.predictions import Predictions
from unprobe.probes.base import ProbeResult


def layer_inputs(workspace: Workspace, layer: int, source: str = MODEL, eval_set: str = TEST) -> LayerInputs:
    labels, subject = workspace.labels_of(eval_set), workspace.subject
    vectors = workspace.activations[source, eval_set].files[layer]
    return LayerInputs(
        vectors, labels.key, is_grouped(subject.corpus), workspace.file_of(labels), subject.machine.device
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
        return cls(cell.layer, cell.source, replace(cell.condition, keep="rest"), cell.readout.labelling)


class ArrayPlan:
    """One job fits an edit and all the probes under it. Each probe of untouched vectors has a job of its own."""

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
            if cell not in results and (found := results.done.get(self._job(cell))) is not None:
                if isinstance(found, Erased):
                    self._collect_edited(results, cell, found)
                elif isinstance(found, Predictions):
                    self._collect_other_set(results, cell, found)
                else:
                    measured = _measurement(results, cell, found.result)
                    results.cells[cell] = replace(measured, C=found.C, at_edge=found.at_edge, probe=found.probe)

    def _collect_other_set(self, results: Results, cell: Cell, predictions: Predictions) -> None:
        own = results.done[self._job(replace(cell, eval_set=TEST))]
        measured = _measurement(results, cell, replace(own.result, test=predictions))
        results.cells[cell] = replace(measured, C=own.C, probe=own.probe)

    def _collect_edited(self, results: Results, cell: Cell, erased: Erased) -> None:
        results.edits[cell] = erased
        if not isinstance(cell.readout, ProbeReadout):
            return
        untouched: Probed = results.done[self._job(cell.untouched)]
        if erased.results:
            result = erased.results[self._probes(_Edit.of(cell)).index(cell)]
        elif erased.rank == 0:
            result = untouched.result
        else:
            return
        nominal = None
        if erased.rounds and cell.condition.erasure.erased in self._workspace.labels.classes:
            # The paper counts a direction for each tag in each round.
            tags = self._workspace.labels.classes[cell.condition.erasure.erased]
            nominal = (len(erased.rounds.history) - 1) * len(tags)
        measured = _measurement(results, cell, result)
        results.cells[cell] = replace(measured, rank=erased.rank, nominal_rank=nominal, C=untouched.C)

    def _inputs(self, cell: Cell) -> LayerInputs:
        return layer_inputs(self._workspace, cell.layer, cell.source, cell.eval_set)

    def _name(self, cell: Cell, what: str) -> str:
        name = job_name(cell.layer, cell.source, what)
        return f"fairness, {name}" if isinstance(getattr(cell.readout, "labelling", None), Cohort) else name

    def _job(self, cell: Cell) -> Job[Any]:
        if cell.condition.edit:
            return self._edited(_Edit.of(cell))
        readout = cell.probe
        if cell.eval_set != TEST:
            return self._on_other_set(cell)
        if cell.condition.control == CONTROL_TASK:
            untouched, seed = self._job(cell.untouched), cell.condition.draw
            return Job(
                self._name(cell, f"control task for {readout.task}"),
                lambda done: ProbeControlTask(self._inputs(cell), readout, seed, done[untouched].C),
                needs=[untouched],
            )
        if readout.beside_layer_0:
            both = dict.fromkeys([replace(cell, site=Site(0)), cell])
            name = self._name(cell, f"probe {readout.task} {'with layer 0' if cell.layer else 'alone'}")
            return Job(name, lambda _: ProbeJoined(tuple(map(self._inputs, both)), readout))
        kind = "" if readout.kind == LINEAR else f", {readout.kind}"
        return Job(self._name(cell, f"probe {readout.task}{kind}"), lambda _: self._fitting(cell))

    def _fitting(self, cell: Cell) -> FitProbe:
        origin = self._workspace.subject.origin(cell.layer, cell.probe.task) if cell.source == MODEL else None
        return FitProbe(self._inputs(cell), cell.probe, origin)

    def _on_other_set(self, cell: Cell) -> Job[Predictions]:
        on_test = replace(cell, eval_set=TEST)
        fitting = self._job(on_test)
        return Job(
            f"{fitting.name}, on {cell.eval_set}",
            lambda done: ScoreOtherSet(self._fitting(on_test), done[fitting].probe, self._inputs(cell)),
            needs=[fitting],
        )

    def _probes(self, edit: _Edit) -> list[Cell]:
        """Those that share a view are neighbours."""
        cells = (cell for cell in self._by_edit[edit] if isinstance(cell.readout, ProbeReadout))
        return sorted(cells, key=lambda cell: cell.condition.keep != "rest")

    def _edited(self, edit: _Edit) -> Job[Erased]:
        condition, cells, probes = edit.condition, self._by_edit[edit], self._probes(edit)
        real = self._real[edit._replace(condition=Condition(condition.edit))]
        concept = [cell for cell in self._probes(real) if cell.probe.task == condition.erasure.erased][:1]
        needs = [self._job(cell.untouched) for cell in (*probes, *concept)]

        def refit(done: Done, cell: Cell) -> Refit:
            untouched = done[self._job(cell.untouched)]
            return Refit(cell.probe, cell.condition.keep, untouched.C, untouched.probe)

        def erase(done: Done) -> EraseAndProbe:
            wanted = next((cell.readout for cell in cells if isinstance(cell.readout, EraserReadout)), None)
            refits, own = [refit(done, cell) for cell in probes], refit(done, concept[0]) if concept else None
            return EraseAndProbe(self._inputs(cells[0]), condition, edit.labelling, refits, own, wanted)

        def at_random(done: Done) -> ProbeRandom:
            refits = [refit(done, cell) for cell in probes]
            return ProbeRandom(self._inputs(cells[0]), done[self._edited(real)].rank, condition.draw, refits)

        name = self._name(cells[0], condition.title)
        if condition.control == RANDOM:
            return Job(name, at_random, needs=[*needs, self._edited(real)])
        return Job(name, erase, needs)


def _measurement(results: Results, cell: Cell, result: ProbeResult) -> Measurement:
    task = results.task(cell)
    return Measurement(
        task.test,
        result.test,
        majority=None if task.test.is_numeric else float(task.majority().hits(task.test).mean()),
        converged=result.converged,
        dev_accuracy=result.dev_accuracy,
        dev_loss=result.dev_loss,
    )
