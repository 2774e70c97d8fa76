"""Which neurons, heads or features tell a task's classes apart, and how many a probe needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer
from unprobe.analyses.probing.rivals import near_best
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.units_report import HeadRow, SparseRow, UnitRow, report_part
from unprobe.analyses.probing.verdicts import ACCURACY, AUC, decided, measure_in
from unprobe.jobs.job import Job
from unprobe.measure.cells import Cell, Site
from unprobe.measure.names import SPARSE
from unprobe.measure.on_arrays import job_name, layer_inputs
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import MODEL, UNTRAINED
from unprobe.measure.unit_jobs import RankedUnits, RankUnits
from unprobe.measure.verdicts import margin_of
from unprobe.metrics.estimate import Interval, interval_of
from unprobe.models.spec import HEADS, NEURONS
from unprobe.probes.units import best_first
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row

MOST_LISTED = 20_000
BYTES_PER_UNIT = 400


class Units(AfterProbing[ProbingSpec]):
    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing and (SPARSE in spec.probes or spec.model.site in (HEADS, NEURONS))

    @property
    def _heads(self) -> range:
        return range(self.subject.model.width // self.subject.unit_width if self.spec.model.site == HEADS else 0)

    @property
    def _curve(self) -> list[int]:
        """One unit alone is always tried. For heads, each one's own probe does that."""
        return sorted({*(self.spec.top_k or []), *([] if self._heads else [1])})

    def _sources(self, results: Results) -> list[str]:
        return [MODEL, *(source for source in results.workspace.baselines if source == UNTRAINED)]

    def _with_top_k(self, task: str, source: str, k: int) -> list[Cell]:
        cells = at_each_layer(self.spec, task, SPARSE, source)
        if self.spec.top_k == [k]:
            return cells
        return [replace(cell, readout=replace(cell.probe.with_top_k(k), is_saved=False)) for cell in cells]

    def _on_each_head(self, task: str, source: str) -> list[Cell]:
        return [
            Cell(Site(cell.layer, HEADS, head), replace(cell.probe, is_saved=False), source=source)
            for cell, head in product(at_each_layer(self.spec, task), self._heads)
        ]

    def _ranking(self, results: Results, task: str, layer: int) -> Job[RankedUnits]:
        name = job_name(layer, MODEL, f"rank the units for {task}")
        return Job(name, lambda _: RankUnits(layer_inputs(results.workspace, layer), task))

    def cells(self, results: Results) -> Iterator[Cell | Job[Any]]:
        for task in self.spec.class_tasks:
            yield from (self._ranking(results, task, layer) for layer in self.layers)
            for source in self._sources(results):
                yield from self._on_each_head(task, source)
                for k in self._curve:
                    yield from self._with_top_k(task, source, k)

    def tables(self, results: Results) -> Iterator[Row]:
        for task in self.spec.class_tasks:
            jobs = {layer: self._ranking(results, task, layer) for layer in self.layers}
            ranked = {layer: results.done[job] for layer, job in jobs.items() if job in results.done}
            yield from self._sparse_rows(results, task, ranked)
            yield from (heads := list(self._head_rows(results, task)))
            if ranked:
                areas = {(row.layer, row.head): row.auc.value for row in heads if row.auc and row.source == MODEL}
                yield from self._unit_rows(results, task, ranked, areas)

    def _sparse_rows(self, results: Results, task: str, ranked: dict[int, RankedUnits]) -> Iterator[SparseRow]:
        for k in self._curve:
            found = {source: results.searched(self._with_top_k(task, source, k)) for source in self._sources(results)}
            for source, cell in ((source, cell) for source, cell in found.items() if cell):
                is_ours = source == MODEL
                yield SparseRow(
                    source,
                    task,
                    k,
                    cell.layer,
                    accuracy=_accuracy(results, cell),
                    auc=interval_of(measure_in(results, cell, AUC)),
                    majority=results[cell].majority,
                    verdict=decided(results, cell).verdict if is_ours and k == 1 else None,
                    over_untrained=_margin(results, cell, found.get(UNTRAINED)) if is_ours else None,
                    stability=_stability(ranked[cell.layer], k) if is_ours and cell.layer in ranked else None,
                )

    def _head_rows(self, results: Results, task: str) -> Iterator[HeadRow]:
        untrained = results.searched(self._on_each_head(task, UNTRAINED))
        for source in self._sources(results):
            near = near_best(results, cells := self._on_each_head(task, source), ACCURACY)
            for own, cell, is_best in results.reported(cells):
                chosen, is_headline = results[cell].sites, is_best and source == MODEL
                yield HeadRow(
                    source,
                    task,
                    own.layer,
                    own.site.head or 0,
                    is_best=is_best,
                    is_near_best=own.site in near,
                    accuracy=_accuracy(results, own),
                    auc=interval_of(measure_in(results, own, AUC)),
                    majority=results[own].majority,
                    converged=results[own].converged,
                    searched_accuracy=_accuracy(results, cell) if is_best else None,
                    verdict=decided(results, cell).verdict if is_headline else None,
                    over_untrained=_margin(results, cell, untrained) if is_headline else None,
                    stability=chosen.count(own.site) / len(chosen) if chosen else None,
                )

    def _unit_rows(
        self, results: Results, task: str, ranked: dict[int, RankedUnits], areas: dict[tuple[int, int], float]
    ) -> Iterator[UnitRow]:
        """The units of all layers are ranked together."""
        places = [(layer, unit) for layer, own in ranked.items() for unit in range(len(own.scores))]
        scores, by_fold = (
            np.concatenate([getattr(own, name) for own in ranked.values()], axis=-1)
            for name in ("scores", "scores_by_fold")
        )
        ranks_by_fold, classes = 1 + np.argsort(best_first(by_fold), axis=1), results.workspace.labels.classes[task]
        best_ranks, worst_ranks = ranks_by_fold.min(axis=0), ranks_by_fold.max(axis=0)
        site = self.subject.name_of(Site(None, self.spec.model.site))
        for rank, at in enumerate(best_first(scores)[:MOST_LISTED], 1):
            layer, unit = places[at]
            label_id, area = ranked[layer].highest_in[unit], ranked[layer].auc[unit]
            yield UnitRow(
                task,
                site,
                layer,
                unit,
                rank,
                auc=areas.get((layer, unit)) if np.isnan(area) else area,
                score=scores[at],
                highest_in=classes[label_id] if label_id >= 0 else None,
                best_rank=best_ranks[at],
                worst_rank=worst_ranks[at],
            )

    def disk_needed(self, labels: Rows) -> int:
        probes = 2 * (len(self._heads) + len(self._curve)) * BYTES_PER_PREDICTION * labels.scored
        return len(self.tasks) * len(self.layers) * (probes + BYTES_PER_UNIT * self.subject.model.width)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        return report_part(outcome.tables, outcome.context, outcome.spec.cross_validates)


def _accuracy(results: Results, cell: Cell) -> Interval:
    found = interval_of(measure_in(results, cell, ACCURACY))
    assert found is not None
    return found


def _margin(results: Results, cell: Cell, other: Cell | None) -> Interval | None:
    return margin_of(measure_in(results, cell, ACCURACY), measure_in(results, other, ACCURACY)) if other else None


def _stability(ranked: RankedUnits, k: int) -> float:
    """The share of a layer's k best units that a fold also has among its own, on average."""
    return float(np.isin(best_first(ranked.scores_by_fold)[:, :k], best_first(ranked.scores)[:k]).mean())
