"""The ridge probe of a numeric task: its rows, its verdict and its part of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome
from unprobe.analyses.labels import draw_surface_baselines, scored_on
from unprobe.analyses.probing.rivals import NO_RIVALS, Rivals, near_best, near_best_in_words, signs_in_words
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.verdicts import (
    MEASURES,
    R2,
    READS,
    UNCLEAR,
    decided,
    decodable,
    limit_in_words,
    limit_of,
    measure_in,
)
from unprobe.measure.cells import Cell
from unprobe.measure.names import RIDGE
from unprobe.measure.results import Results
from unprobe.measure.sources import MODEL, source_named, source_styles
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import NO_COPIES, NO_LIMIT, Limit, WithoutCopies, margin_of, no_verdict
from unprobe.metrics.estimate import Interval, interval_of
from unprobe.metrics.rank_correlation import rank_correlation
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.drawing import by_layer, panels, shared_legend
from unprobe.report.phrases import at_best_layer, decimal, layer_label
from unprobe.report.rows import Row, Tables

RULE = "A numeric task is decodable when the whole 95% interval of the probe's R² on test is above 0."
METHOD = "Numeric tasks are probed by ridge regression, whose penalty is the power of ten with the least dev error."


@dataclass(frozen=True)
class RegressionRow(Row):
    """A ridge probe of one numeric task at one layer. Its other columns are as in `readability`.

    Attributes:
        best_lead: For a baseline, the margin of the model at its best layer over it, in R².
    """

    table = "regression"
    source: str
    layer: int
    task: str
    verdict: str
    is_best: bool
    r2: Interval | None
    best_lead: Interval | None
    rank_correlation: Interval | None
    without_copies: WithoutCopies = NO_COPIES
    at_layer: Interval | None = None
    is_near_best: bool | None = None
    rivals: Rivals = NO_RIVALS
    limit: Limit = NO_LIMIT


def regression_rows(
    results: Results, cells: Sequence[Cell], baselines: Sequence[Sequence[Cell]]
) -> Iterator[RegressionRow]:
    models_best = results.searched(cells)
    for of_source in (cells, *baselines):
        near = near_best(results, of_source, R2)
        for own, cell, is_best in results.reported(of_source):
            found, decision, margin = results[cell], decided(results, cell), None
            if models_best and cell.source != MODEL:
                margin = margin_of(measure_in(results, models_best, R2), decision.figure)
            yield RegressionRow(
                cell.source,
                cell.layer,
                cell.probe.task,
                verdict=decision.verdict,
                is_best=is_best,
                r2=interval_of(decision.figure),
                best_lead=margin,
                rank_correlation=interval_of(rank_correlation(found.target, found.predictions)),
                without_copies=decision.without_copies,
                at_layer=interval_of(measure_in(results, own, R2)),
                is_near_best=cell.site in near,
                rivals=Rivals.of(results, cell, baselines, R2) if cell == models_best else NO_RIVALS,
                limit=limit_of(results, cell, decision.verdict, R2),
            )


def report_of_numbers(outcome: Outcome[ProbingSpec]) -> ReportPart:
    tables = outcome.tables
    if not (rows := tables.rows(RegressionRow)):
        return ReportPart([], [])
    table = Table.of(
        "regression",
        "The ridge probe of each numeric task, on the model's vectors and on the baselines.",
        rows,
        {
            "Task": lambda row: row.task,
            "Vectors": lambda row: source_named(row.source).label,
            "Layer": lambda row: layer_label(row.layer, row.is_best),
            "R²": lambda row: decimal(row.r2),
            "Rank correlation": lambda row: decimal(row.rank_correlation),
            "Verdict": lambda row: row.verdict,
        },
    )
    findings = [_finding(outcome, best) for best in tables.rows(RegressionRow, source=MODEL, is_best=True)]
    caption = "The ridge probe's R² beside its baselines, with 95% intervals."
    chart = Chart("regression", caption, lambda: _draw(tables, rows), ["regression", "baselines"])
    return ReportPart(findings, [Section("Probing numeric tasks", [chart], [table])], RULE, METHOD)


def _finding(outcome: Outcome[ProbingSpec], best: RegressionRow) -> Finding:
    tables = outcome.tables
    layers = len(own := tables.rows(RegressionRow, source=MODEL, task=best.task))
    remarks = limit_in_words(best.limit, R2)
    baselines = [row for row in tables.rows(RegressionRow, task=best.task, is_best=True) if row.best_lead]
    where, context = at_best_layer(best.layer, layers, outcome.spec.cross_validates), outcome.context
    measured = f"R² {where} is {MEASURES[R2].as_published(best.r2, context.rows(rows_scored(tables, best.task)))}"
    verdict = decodable(best.task, RIDGE, is_clear=best.verdict == READS)
    if best.verdict == READS:
        verdict += f", best at layer {best.layer}" if layers > 1 else ""
        claim = context.claim(verdict, measured, best.rivals.strongest(R2))
        claim += signs_in_words({row.source: row.best_lead for row in baselines} | best.rivals.over_surface)
        remarks = best.rivals.sentence(R2) + near_best_in_words(
            [row.layer for row in own if row.is_near_best], best.layer
        )
    elif best.verdict == UNCLEAR:
        claim = context.claim(verdict, measured, best.rivals.strongest(R2))
    else:
        claim = no_verdict(f"on decoding {best.task}", best.verdict)
    evidence = [f"R² {where} is {decimal(best.r2)}{scored_on(tables, best.task)}."]
    evidence += [f"The rank correlation is {decimal(best.rank_correlation)}."] if best.rank_correlation else []
    evidence += [
        f"On {source_named(row.source).title} it is {decimal(row.r2)}; the model's margin is {decimal(row.best_lead)}."
        for row in baselines
    ]
    remarks = best.without_copies.sentence("R²", digits=3, scale=1) + remarks
    return Finding(claim, " ".join(evidence) + remarks, remarks.strip()).of(best)


def _draw(tables: Tables, rows: list[RegressionRow]) -> Figure:
    tasks = list(dict.fromkeys(row.task for row in rows))
    figure, grid = panels(len(tasks), height=2.8)
    for axes, task in zip(grid, tasks, strict=True):
        for name, style in source_styles(row.source for row in rows).items():
            scores = {
                row.layer: row.at_layer or row.r2 for row in rows if (row.task, row.source) == (task, name) and row.r2
            }
            by_layer(axes, scores, source_named(name).label, style, scale=1)
        draw_surface_baselines(axes, tables, task, "r2", scale=1)
        axes.set(title=task, ylabel="Test R²")
    return shared_legend(figure)
