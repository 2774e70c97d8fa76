"""What each layer adds to what layer 0 already tells of a task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome
from unprobe.analyses.probing.cells import AfterProbing, probe_readout
from unprobe.analyses.probing.spec import InformationSpec
from unprobe.analyses.probing.verdicts import (
    LOSS,
    MEASURES,
    R2,
    UNCLEAR,
    limit_in_words,
    margin_in_words,
    measure_in,
    measure_of,
)
from unprobe.measure.cells import Cell, Site
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import UNTRAINED
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import (
    NO_COPIES,
    NO_LIMIT,
    Contrast,
    Limit,
    Reason,
    WithoutCopies,
    compare,
    decide,
    margin_of,
    no_verdict,
)
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.predictions import Target
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.drawing import CONTROL, ORIGINAL, by_layer, panels
from unprobe.report.phrases import layer_label, sign_in_words
from unprobe.report.rows import Row

ADDS = "adds"
RULE = (
    "A layer adds to layer 0 when a probe on the two together has a lower test loss than one on layer 0 alone, or a "
    "higher R², with the whole paired 95% interval."
)
METHOD = (
    "Conditional probing [@hewitt2021conditional] compares a probe on a layer and layer 0 with one on layer 0 alone."
)
_BESIDE_UNTRAINED = {"ahead of": "more than", "behind": "less than", "not clearly ahead of": "not clearly more than"}


@dataclass(frozen=True)
class BeyondRow(Row):
    """What one layer adds to layer 0, in nats a row or in R², as `measure` says.

    Attributes:
        layer_0: The loss that layer 0 alone saves over guessing by frequency, or its R².
        added: How much this layer and layer 0 together improve on that. It can be negative.
        untrained, lead: For the layer that dev chose, what it adds in the untrained model, and the margin over that.
    """

    table = "beyond_layer_0"
    layer: int
    task: str
    verdict: str
    is_best: bool
    measure: str
    layer_0: Interval | None
    added: Interval | None
    untrained: Interval | None
    lead: Interval | None
    without_copies: WithoutCopies = NO_COPIES
    at_layer: Interval | None = None
    limit: Limit = NO_LIMIT


class BeyondLayerZero(AfterProbing[InformationSpec]):
    @staticmethod
    def is_asked(spec: InformationSpec) -> bool:
        return spec.probing and (spec.mdl or not spec.erasing)

    def _sweeps(self, results: Results) -> Iterator[tuple[list[Cell], Cell | None]]:
        """For each task, layer 0 alone and then each layer beside it, with the one that dev chose."""
        for task in self.single_tasks if 0 in self.layers and len(self.layers) > 1 else []:
            readout = replace(probe_readout(self.spec, task), beside_layer_0=True)
            cells = [Cell(Site(layer), readout) for layer in self.layers]
            yield cells, results.best(cells[1:])

    def cells(self, results: Results) -> Iterator[Cell]:
        for cells, best in self._sweeps(results):
            yield from cells
            if UNTRAINED in results.workspace.baselines:
                yield from (replace(cell, source=UNTRAINED) for cell in (cells[0], best) if cell)

    def tables(self, results: Results) -> Iterator[Row]:
        for (alone, *joined), _ in self._sweeps(results):
            if alone in results:
                yield from (_row(results, alone, *reported) for reported in results.reported(joined))

    def disk_needed(self, labels: Rows) -> int:
        """Its predictions, and a copy of two layers."""
        predictions = BYTES_PER_PREDICTION * labels.scored * len(self.tasks) * (len(self.layers) + 2)
        return predictions + 2 * 4 * len(labels) * self.subject.model.width

    @staticmethod
    def report(outcome: Outcome[InformationSpec]) -> ReportPart:
        if not (rows := outcome.tables.rows(BeyondRow)):
            return ReportPart([], [])
        table = Table.of(
            "beyond_layer_0",
            "What a probe gains from each layer, when it already has layer 0.",
            rows,
            {
                "Task": lambda row: row.task,
                "Layer": lambda row: layer_label(row.layer, row.is_best),
                "Added": lambda row: margin_in_words(row.added, row.measure),
                "Verdict": lambda row: row.verdict,
            },
        )
        chart = Chart(
            "beyond_layer_0",
            "What each layer adds beyond layer 0, with 95% intervals.",
            lambda: _draw(rows),
            [BeyondRow.table],
        )
        findings = [_finding(outcome, row) for row in rows if row.is_best]
        return ReportPart(findings, [Section("Beyond layer 0", [chart], [table])], RULE, METHOD)

    @staticmethod
    def replaced(old: InformationSpec, new: InformationSpec) -> list[str]:
        return ["what each layer adds beyond layer 0"] if new.probing and not BeyondLayerZero.is_asked(new) else []


def _row(results: Results, alone: Cell, own: Cell, joined: Cell, is_best: bool) -> BeyondRow:
    task = results.task(joined)
    measure = R2 if task.train.is_numeric else LOSS

    def added(test: Target, both: Cell = joined) -> Contrast | None:
        found = (results.get(cell) for cell in (both, replace(alone, source=both.source)))
        score, null = (each and measure_of(measure, replace(task, test=test), each.predictions) for each in found)
        return compare(score, [null]) if score and null else None

    def rule(test: Target) -> tuple[str, Estimate | None]:
        contrast = added(test)
        return ADDS if contrast and contrast.is_above else UNCLEAR, contrast.margin if contrast else None

    reason = results.reason(joined) or (None if results[alone].converged else Reason.NOT_CONVERGED)
    decision = decide(task.test, rule, claims=[ADDS], otherwise=UNCLEAR, reason=reason)
    untrained = added(task.test, replace(own, source=UNTRAINED)) if is_best else None
    at_layer = added(task.test, own)
    return BeyondRow(
        joined.layer,
        joined.probe.task,
        verdict=decision.verdict,
        is_best=is_best,
        measure=measure,
        layer_0=interval_of(measure_in(results, alone, measure)),
        added=interval_of(decision.figure),
        untrained=untrained.interval if untrained else None,
        lead=margin_of(decision.figure, untrained.margin if untrained else None),
        without_copies=decision.without_copies,
        at_layer=at_layer.interval if at_layer else None,
        limit=Limit.of(interval_of(decision.figure), task.test.row_count) if decision.verdict == UNCLEAR else NO_LIMIT,
    )


def _finding(outcome: Outcome[InformationSpec], best: BeyondRow) -> Finding:
    measure, context = MEASURES[best.measure], outcome.context
    gain = measure.margin_as_published(best.added, context.rows(rows_scored(outcome.tables, best.task)))
    measured = f"the {'gain in R²' if best.measure == R2 else 'fall in loss'}"
    if best.at_layer not in (None, best.added):
        measured += ", with the layer chosen in each fold,"
    measured += f" is {gain}"
    against = f"{measure.worded(best.untrained.value)} in the untrained model" if best.untrained else ""
    if best.verdict == ADDS:
        beside = f", {_BESIDE_UNTRAINED[sign_in_words(best.lead)]} it does in the untrained model" if best.lead else ""
        claim = context.claim(
            f"Layer {best.layer} adds information on {best.task} to layer 0{beside}", measured, against
        )
    elif best.verdict == UNCLEAR:
        verdict = f"Layer {best.layer}, the best on dev, does not clearly add information on {best.task} to layer 0"
        claim = context.claim(verdict, measured, against)
    else:
        claim = no_verdict(f"on what layer {best.layer} adds for {best.task}", best.verdict)
    evidence = f"{measure.title} with layer 0 alone is {measure.with_interval(best.layer_0)}, and this layer adds "
    evidence += f"{margin_in_words(best.added, best.measure)}."
    evidence += best.without_copies.sentence(digits=measure.digits, scale=measure.scale, unit=measure.margin_unit)
    evidence += f" Untrained, it adds {margin_in_words(best.untrained, best.measure)}." if best.untrained else ""
    return Finding(claim, evidence + limit_in_words(best.limit, best.measure, "a gain")).of(best)


def _draw(rows: list[BeyondRow]) -> Figure:
    measures = {row.task: row.measure for row in rows}
    figure, grid = panels(len(measures), height=2.4)
    for axes, (task, measure) in zip(grid, measures.items(), strict=True):
        added = {row.layer: row.at_layer or row.added for row in rows if row.task == task and row.added}
        by_layer(axes, added, task, ORIGINAL, 1)
        axes.axhline(0, color=CONTROL["color"], linestyle=":")
        axes.set(title=f"{task}, beyond layer 0", ylabel="R² added" if measure == R2 else "Nats a row added")
    return figure
