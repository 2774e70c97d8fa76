"""What was measured, by cell, and the rows of results.csv that it becomes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unprobe.jobs.files import FittedFile
from unprobe.jobs.job import Done
from unprobe.measure.cells import TEST, Cell, Site
from unprobe.measure.cohort import control_task
from unprobe.measure.conditions import CONTROL_TASK
from unprobe.measure.eraser_jobs import Erased
from unprobe.measure.out_of_fold import FoldedTask
from unprobe.measure.rows import Rows
from unprobe.measure.sources import source_named
from unprobe.measure.tables import NO_CHANGE, ResultRow
from unprobe.measure.verdicts import FEWEST_SENTENCES, Reason, margin_of
from unprobe.measure.workspace import Workspace
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.metrics.r2 import score
from unprobe.models.tokens.warnings import MOSTLY_UNKNOWN
from unprobe.probes.alarm import Alarm
from unprobe.probes.base import DevScore, ProbeResult


@dataclass(frozen=True, eq=False)
class Measurement:
    """One cell's predictions, and how they were made.

    Attributes:
        rank, nominal_rank: The directions that the edit removed, as measured and as the paper counts them.
        majority: The accuracy of always giving the commonest class of train.
        dev, C, at_edge, probe: Of the probe that is kept: its score on dev, its penalty, whether that was the weakest
            on offer, and its file if it was saved.
        top_k: The units that it reads, if it is a sparse probe.
        by_fold, sites: A probe's result in each fold and, for a cell that was searched for, each fold's site.
        sentences: Of a model's own predictions, how many sentences or pairs they are from.
        alarm: The saved probe's threshold, for a cell that is of one.
        further_metrics: Any that only this kind of readout has.
    """

    target: Target
    predictions: Predictions
    rank: int | None = 0
    nominal_rank: int | None = None
    majority: float | None = None
    converged: bool | None = None
    dev: DevScore = field(default_factory=DevScore)
    C: float | None = None
    at_edge: bool = False
    probe: FittedFile | None = None
    top_k: int | None = None
    by_fold: Sequence[ProbeResult] = ()
    sites: Sequence[Site] = ()
    sentences: int = 0
    alarm: Alarm | None = None
    further_metrics: Mapping[str, Interval] = field(default_factory=dict)


class Results:
    """Those of one model. A cell whose job failed is simply not here.

    Attributes:
        edits: For a cell under an erasure or its control, what that edit did.
        done: The results of the jobs that give no predictions.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.done = workspace, Done()
        self.cells: dict[Cell, Measurement] = {}
        self.edits: dict[Cell, Erased] = {}
        self._tasks: dict[object, FoldedTask] = {}

    def __contains__(self, cell: Cell) -> bool:
        return cell in self.cells

    def __getitem__(self, cell: Cell) -> Measurement:
        return self.cells[cell]

    def get(self, cell: Cell) -> Measurement | None:
        return self.cells.get(cell)

    def task(self, cell: Cell) -> Task:
        """A probe's labels. Its `test` is the set that the cell is scored on, or the test rows of all folds."""
        return self.folded(cell).whole

    def folded(self, cell: Cell) -> FoldedTask:
        name, labelling = cell.probe.task, cell.probe.labelling
        seed = cell.condition.draw if cell.condition.control == CONTROL_TASK else None

        def task_of(labels: Rows) -> Task:
            return labelling.labelled(labels, name) if seed is None else control_task(labels, name, seed)

        if (key := (name, labelling, seed, cell.eval_set)) not in self._tasks:
            folded = FoldedTask.of(self.workspace.labels_of(cell.eval_set).subset(*labelling.needs(name)), task_of)
            if cell.eval_set != TEST:
                own = self.task(replace(cell, eval_set=TEST))
                test = folded.whole.test.in_classes(own.train.classes)
                if scored_by := self.workspace.subject.scored_sets[cell.eval_set].scored_by(*labelling.needs(name)):
                    folded, test = replace(folded, folds=np.array(scored_by)), replace(test, is_out_of_fold=True)
                folded = replace(folded, whole=replace(own, test=test))
            self._tasks[key] = folded
        return self._tasks[key]

    def is_constant(self, cell: Cell) -> bool:
        is_pooled = source_named(cell.source).has_layers and not cell.reads_tokens
        return is_pooled and cell.site.layer in self.workspace.constant_layers

    def reason(self, *cells: Cell) -> Reason | None:
        """Why nothing that rests on these cells can earn a verdict, if so."""
        workspace, found = self.workspace, [self[cell] for cell in cells]
        seen = (workspace.activations.get((cell.source, cell.eval_set)) for cell in cells)
        if max(workspace.unknown_share, *(each.unknown_share if each else 0 for each in seen)) >= MOSTLY_UNKNOWN:
            return Reason.UNKNOWN_WORDS
        if min(each.target.cluster_count for each in found) < FEWEST_SENTENCES:
            return Reason.TOO_FEW_SENTENCES
        # A model's own predictions have no probe, and need neither vectors nor labels that vary.
        probes = [(cell, each) for cell, each in zip(cells, found, strict=True) if each.converged is not None]
        if any(self.is_constant(cell) for cell, _ in probes):
            return Reason.CONSTANT
        if any(each.target.has_one_label for _, each in probes):
            return Reason.ONE_LABEL
        return None if all(each.converged for _, each in probes) else Reason.NOT_CONVERGED

    def _candidates(self, cells: Iterable[Cell]) -> dict[Site, Cell]:
        finished = [cell for cell in cells if cell in self]
        return {cell.site: cell for cell in [cell for cell in finished if not self.is_constant(cell)] or finished}

    def best(self, cells: Iterable[Cell]) -> Cell | None:
        """The one that dev chooses among one probe's layers or heads, whose probe is then the one to use.

        Under cross-validation the scored rows made that choice, so its own figures have its luck in them.
        """
        if not (candidates := self._candidates(cells)):
            return None
        by_site = {site: self[cell] for site, cell in candidates.items()}
        return candidates[best_layer(by_site, by_loss=next(iter(candidates.values())).probe.beside_layer_0)]

    def searched(self, cells: Sequence[Cell]) -> Cell | None:
        """The best layer's cell, with figures that are free of that luck: each fold is scored at its own best layer."""
        best, candidates = self.best(cells), self._candidates(cells)
        if best is None or len(candidates) == 1 or not self[best].target.is_out_of_fold:
            return best
        sites, by_fold = [], []
        for results in zip(*(self[cell].by_fold for cell in candidates.values()), strict=True):
            by_site = dict(zip(candidates, results, strict=True))
            sites.append(best_layer(by_site, by_loss=best.probe.beside_layer_0))
            by_fold.append(by_site[sites[-1]])
        self.cells[cell := replace(best, is_searched=True)] = replace(
            self[best],
            predictions=self.folded(best).joined([result.test for result in by_fold]),
            converged=all(result.converged for result in by_fold),
            by_fold=by_fold,
            sites=sites,
        )
        return cell

    def reported(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell, bool]]:
        """For each layer that finished: its cell, the one whose figures its row has, and whether it is the best."""
        best, searched = self.best(cells), self.searched(cells)
        for cell in (cell for cell in cells if cell in self):
            yield cell, searched if searched and cell == best else cell, cell == best

    def row(self, cell: Cell) -> ResultRow:
        """Every row of results.csv is built here."""
        found, untouched = self[cell], self[cell.untouched].predictions
        change = margin_of(score(found.target, found.predictions), score(found.target, untouched))
        return ResultRow(
            model=self.workspace.subject.label,
            layer=cell.site.number,
            **(cell.condition.columns | cell.readout.columns),  # type: ignore[arg-type]
            seed=cell.condition.draw,
            eval_set=cell.eval_set,
            directions_removed=found.rank,
            majority=found.majority,
            metrics=measured(found.target, found.predictions) | dict(found.further_metrics),
            change=NO_CHANGE if change and found.predictions is untouched else change,
            rows=found.target.row_count,
            nominal_directions=found.nominal_rank,
            C=found.C,
            dev_accuracy=None if math.isnan(found.dev.accuracy) else found.dev.accuracy,
            converged=found.converged,
            site=self.workspace.subject.name_of(cell.site),
            top_k=found.top_k,
        )


def best_layer(by_layer: Mapping[Site, Measurement | ProbeResult], by_loss: bool = False) -> Site:
    """By the `merit` of their scores on dev, or by the loss alone. A tie goes to the lower."""
    scores = {layer: found.dev for layer, found in by_layer.items() if found.converged}
    scores = scores or {layer: found.dev for layer, found in by_layer.items()}
    return max(sorted(scores), key=lambda layer: (0, -scores[layer].loss) if by_loss else scores[layer].merit)
