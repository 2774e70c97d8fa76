"""What a ridge probe reads of a numeric task: its rows, its verdict and its part of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from unprobe.analyses.copies import NO_COPIES, WithoutCopies
from unprobe.analyses.coverage import scored_on
from unprobe.analyses.probing.sweep import Sweep
from unprobe.analyses.probing.verdicts import R2, READS, UNCLEAR, confirmed, judged, judged_without_copies
from unprobe.analyses.sources import MODEL, SOURCE_STYLES, SOURCES
from unprobe.jobs.job import Done
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.r2 import r2
from unprobe.metrics.rank_correlation import rank_correlation
from unprobe.report.content import Account, Chart, Finding, Section, Table
from unprobe.report.drawing import by_layer, panels, shared_legend
from unprobe.report.phrases import decimal, joined, standing
from unprobe.report.rows import Row, Tables

RULE = "A probe reads a numeric task when the whole 95% interval of its R² on test is above 0."
METHOD = "Numeric tasks are read by ridge regression, whose penalty is the power of ten with the least error on dev."


@dataclass(frozen=True)
class RegressionRow(Row):
    """`best_lead` is the model's R² at its best layer, less this reference's."""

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


def regression_rows(sweeps: Sequence[Sweep], done: Done, task: str) -> Iterator[RegressionRow]:
    """The model's sweep comes first."""
    models_best: Estimate | None = None
    for sweep in (sweep for sweep in sweeps if task in sweep.tasks):
        best, test = sweep.best(done, task), sweep.tasks[task].test
        for plan, reading in sweep.readings(done, task).items():
            found = r2(test, reading.test)
            lead = models_best - found if models_best and plan.source != MODEL else None
            models_best = found if plan is best and plan.source == MODEL else models_best
            without_copies = judged_without_copies(sweep.tasks[task], reading.test, R2)
            yield RegressionRow(
                plan.source,
                plan.layer,
                task,
                verdict=plan.obstacle(task) or confirmed(judged(sweep.tasks[task], reading.test), without_copies),
                is_best=plan is best,
                r2=interval_of(found),
                best_lead=interval_of(lead),
                rank_correlation=interval_of(rank_correlation(test, reading.test)),
                without_copies=without_copies,
            )


def account_of_numbers(tables: Tables) -> Account:
    if not (rows := tables.rows(RegressionRow)):
        return Account([], [])
    table = Table.of(
        "regression",
        "The ridge probe of each numeric task, on the model's vectors and on the references.",
        rows,
        {
            "Task": lambda row: row.task,
            "Vectors": lambda row: SOURCES[row.source].label,
            "Layer": lambda row: f"{row.layer}, best on dev" if row.is_best else row.layer,
            "R²": lambda row: decimal(row.r2),
            "Rank correlation": lambda row: decimal(row.rank_correlation),
            "Verdict": lambda row: row.verdict,
        },
    )
    findings = [_finding(tables, best) for best in tables.rows(RegressionRow, source=MODEL, is_best=True)]
    chart = Chart("regression", "The ridge probe's R² by layer, with 95% intervals.", lambda: _draw(rows))
    return Account(findings, [Section("What a probe reads of numbers", [chart], [table])], RULE, METHOD)


def _finding(tables: Tables, best: RegressionRow) -> Finding:
    layers = len(tables.rows(RegressionRow, source=MODEL, task=best.task))
    references = [row for row in tables.rows(RegressionRow, task=best.task, is_best=True) if row.best_lead]
    if best.verdict == READS:
        claim = f"A ridge probe reads {best.task}{f', best at layer {best.layer}' if layers > 1 else ''}."
        standings = [f"{standing(row.best_lead)} {SOURCES[row.source].title}" for row in references if row.best_lead]
        claim += f" The model is {joined(standings)}." if standings else ""
    elif best.verdict == UNCLEAR:
        claim = f"A ridge probe does not clearly read {best.task}."
    else:
        claim = f"There is no verdict on reading {best.task} ({best.verdict})."
    chosen = f", the best of {layers} on dev," if layers > 1 else ""
    evidence = [f"R² at layer {best.layer}{chosen} is {decimal(best.r2)}{scored_on(tables, best.task)}."]
    evidence += [f"The rank correlation is {decimal(best.rank_correlation)}."] * bool(best.rank_correlation)
    evidence += [
        f"On {SOURCES[row.source].title} it is {decimal(row.r2)}; the model's lead is {decimal(row.best_lead)}."
        for row in references
    ]
    without_copies = best.without_copies.sentence("R²", digits=3, scale=1)
    return Finding(claim, " ".join(evidence) + without_copies, f"R² is {decimal(best.r2)}.{without_copies}")


def _draw(rows: list[RegressionRow]) -> Figure:
    tasks = list(dict.fromkeys(row.task for row in rows))
    figure, grid = panels(len(tasks), height=2.8)
    for axes, task in zip(grid, tasks, strict=True):
        for name, source in SOURCES.items():
            scores = {row.layer: row.r2 for row in rows if (row.task, row.source) == (task, name) and row.r2}
            by_layer(axes, scores, source.label, SOURCE_STYLES[name], scale=1)
        axes.set(title=f"Reading {task}", ylabel="Test R²")
    return shared_legend(figure)
