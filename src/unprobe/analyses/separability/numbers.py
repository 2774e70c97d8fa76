"""Erasures that involve a numeric task. They get figures beside their controls, and no verdict on separability."""

from dataclasses import dataclass
from typing import Annotated

from unprobe.analyses.separability.rows import ErasureRow
from unprobe.corpus.wording import count
from unprobe.erasers.numeric_audit import NumericAudit
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.phrases import decimal, interval, number
from unprobe.report.rows import Column, Tables


@dataclass(frozen=True)
class NumericCostRow(ErasureRow):
    """What one erasure costs another task, where either is numeric. `measure` is `r2` or `accuracy`.

    Attributes:
        withheld: The reason, if there is no `share_lost`.
    """

    table = "numeric_costs"
    title: Annotated[str, Column("erasure")]
    task: str
    measure: str
    directions_removed: int | None
    original: float
    after: Interval
    random: float
    shuffled: float | None
    share_lost: Interval | None
    withheld: str | None


@dataclass(frozen=True)
class NumericAuditRow(ErasureRow):
    """The audit of an erased number. It has R² in place of accuracy, and ridge regression in place of the probe."""

    table = "numeric_audits"
    audit: NumericAudit


def report_of_numbers(tables: Tables, context: Context, exact: str | None) -> ReportPart:
    """Its findings are of the `exact` eraser at the deepest layer."""
    costs, audits = tables.rows(NumericCostRow), tables.rows(NumericAuditRow)
    focus = max((row.layer for row in (*costs, *audits)), default=None)
    findings = [_left(row) for row in tables.rows(NumericAuditRow, layer=focus, eraser=exact)]
    findings += [_cost(tables, context, row) for row in tables.rows(NumericCostRow, layer=focus, eraser=exact)]
    cost_table = Table.of(
        "numeric_costs",
        "What an erasure costs another task, where either is numeric. INLP erases only classes.",
        costs,
        {
            "Erasure": lambda row: row.title,
            "Probed": lambda row: f"{row.task}, {'R²' if row.measure == 'r2' else row.measure}",
            "Layer": lambda row: row.layer,
            "Original": lambda row: decimal(row.original),
            "Random": lambda row: decimal(row.random),
            "Shuffled": lambda row: decimal(row.shuffled),
            "Erased": lambda row: decimal(row.after),
            "Share lost %": lambda row: row.withheld or interval(row.share_lost),
        },
    )
    audit_table = Table.of(
        "numeric_audits",
        "What is left of an erased quantity on test, as R². Conditional LEACE is meant to leave some.",
        audits,
        {
            "Erasure": lambda row: row.erasure.title,
            "Layer": lambda row: row.layer,
            "Variance changed %": lambda row: number(row.audit.variance_changed),
            "Refitted on held-out, before": lambda row: decimal(row.audit.original_refit_r2),
            "After": lambda row: decimal(row.audit.refit_r2),
            "Nearest neighbours": lambda row: decimal(row.audit.nonlinear_r2),
        },
    )
    return ReportPart(findings, [Section("Erasure and numeric tasks", tables=[cost_table, audit_table])])


def _left(row: NumericAuditRow) -> Finding:
    audit = row.audit
    evidence = f"At layer {row.layer} it removes {count(audit.rank, 'direction')}. "
    if audit.refit_r2 is not None:
        before, after = decimal(audit.original_refit_r2), decimal(audit.refit_r2)
        evidence += f"A ridge probe refitted on held-out rows goes from an R² of {before} to {after}. "
    evidence += f"Nearest neighbours get an R² of {decimal(audit.nonlinear_r2)} after it."
    return Finding(
        f"{row.erasure.title} is linear only, and is no guarantee against non-linear probes.", evidence, evidence
    )


def _cost(tables: Tables, context: Context, row: NumericCostRow) -> Finding:
    measure = "an R²" if row.measure == "r2" else "an accuracy"
    evidence = (
        f"At layer {row.layer} it leaves {row.task} {measure} of {decimal(row.after)}, against {decimal(row.random)} "
    )
    evidence += f"after as many random directions and {decimal(row.shuffled)} when it is fitted on shuffled labels."
    if row.share_lost is None:
        return Finding(no_verdict(f"on what {row.title} costs {row.task}", row.withheld or ""), evidence).of(
            row, row.withheld
        )
    lost = as_published(row.share_lost, context.rows(rows_scored(tables, row.task)), digits=0, unit="%")
    claim = f"At layer {row.layer} of {context.place}, {row.title} costs {row.task} {lost} of its margin over guessing."
    return Finding(claim, f"{evidence} Correlated labels alone can cause such a cost.").of(row)
