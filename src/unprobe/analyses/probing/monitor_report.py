"""A monitor's rows, and what the report says and shows of them."""

from dataclasses import astuple, dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from unprobe.corpus.wording import count
from unprobe.measure.cells import TEST
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import TFIDF, source_named
from unprobe.measure.verdicts import FEWEST_SENTENCES, NO_COPIES, WithoutCopies, is_reason, no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import CONTROL, ORIGINAL, Style, panels, series_style, shared_legend
from unprobe.report.phrases import NOTHING, interval, joined, percent, sign_in_words
from unprobe.report.rows import Row, Tables

WITHIN, EXCEEDED = "not exceeded", "exceeded"
RULE = (
    "A monitor's false-positive rate is exceeded on a set when its whole 95% interval there is above the certified "
    "rate. The intervals take the threshold as given."
)
BY_FOLDS = (
    " Each fold's probe has its own threshold, and also scores the rows of other sets whose groups it did not see. "
    "The threshold shown is the saved probe's."
)


@dataclass(frozen=True)
class MonitorRow(Row):
    """One kind of probe, or TF-IDF, at its certified threshold on one set. The score without copies is the recall.

    Attributes:
        threshold: That of the saved probe, in log odds.
        fpr, fpr_asked: The false-positive rate that was measured, and the one that was certified.
        is_out_of_fold: Whether the folds' probes scored the set, because the saved probe has seen its rows or groups.
        held_out_negatives, shortest, longest, stop_threshold: As in the saved probe's `alarm_`.
        outside_lengths: The share of the set's rows that are shorter or longer than all those negatives.
    """

    table = "monitor"
    task: str
    probe: str
    layer: int | None
    eval_set: str
    threshold: float
    fpr: Interval | None
    recall: Interval | None
    auc: Interval | None
    verdict: str | None
    positive: str
    fpr_asked: float
    positives: int
    negatives: int
    is_out_of_fold: bool
    held_out_negatives: int
    shortest: int | None
    longest: int | None
    outside_lengths: float | None
    stop_threshold: float | None
    recall_over_tfidf: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class RocRow(Row):
    """One point of a monitor's ROC curve."""

    table = "roc"
    probe: str
    eval_set: str
    fpr: float
    recall: float


@dataclass(frozen=True)
class FalseAlarmRow(Row):
    """A monitor's false-positive rate on the negatives that have from `shortest` to `longest` tokens."""

    table = "false_alarms"
    probe: str
    eval_set: str
    shortest: int
    longest: int
    negatives: int
    fpr: Interval


def report_part(tables: Tables, context: Context) -> ReportPart:
    if not (rows := tables.rows(MonitorRow)):
        return ReportPart([], [])
    table = Table.of(
        "monitor",
        f"Each probe at a threshold, in log odds, certified for at most {_rate(rows[0].fpr_asked)} false positives."
        + (BY_FOLDS if rows[0].is_out_of_fold else ""),
        rows,
        {
            "Set": lambda row: row.eval_set,
            "Probe": lambda row: _label(row.probe),
            "Layer": lambda row: NOTHING if row.layer is None else row.layer,
            "Threshold": lambda row: f"{row.threshold:.2f}",
            "Recall %": lambda row: interval(row.recall),
            "False positives %": lambda row: interval(row.fpr),
            "AUC": lambda row: interval(row.auc, digits=2, scale=1),
            "Certified rate": lambda row: row.verdict or NOTHING,
        },
    )
    charts = []
    if points := tables.rows(RocRow):
        caption = (
            "Recall against the false-positive rate. The dotted line is the certified rate, and a marker is what a "
            "threshold gave. Rates below the start of the axis are drawn at its edge."
        )
        if rows[0].is_out_of_fold:
            caption += " Each fold has its own threshold, so a marker may be off its curve."
        charts.append(Chart("roc", caption, lambda: _draw_roc(rows, points), ["roc", "monitor"]))
    if bins := [each for each in tables.rows(FalseAlarmRow) if each.negatives >= FEWEST_SENTENCES]:
        caption = "False alarms by length, with 95% intervals. The thresholds were set on the shaded lengths."
        charts.append(Chart("false_alarms", caption, lambda: _draw_by_length(rows, bins), ["false_alarms"]))
    sets = dict.fromkeys(row.eval_set for row in rows if row.probe != TFIDF)
    # The report opens with only a few findings, and a rate that is exceeded must be among them.
    exceeded = {row.eval_set for row in rows if row.verdict == EXCEEDED}
    ordered = sorted(sets, key=lambda name: (name != TEST, name not in exceeded))
    findings = [_finding(context, tables.rows(MonitorRow, eval_set=name)) for name in ordered]
    return ReportPart(findings, [Section("As a monitor", charts, [table])], RULE, _method(rows[0]), comes_first=True)


def _method(row: MonitorRow) -> str:
    probe = "probe of each fold" if row.is_out_of_fold else "probe"
    return (
        f"To flag {row.positive}, each {probe} has a threshold that is "
        f"an order statistic of its scores for {row.held_out_negatives:,} held-out negatives, with a group of them "
        "counted once by its highest score. With 95% confidence, that keeps the false-positive rate to at most "
        f"{_rate(row.fpr_asked)} on traffic like them [@tong2018neyman]."
    )


def _rate(share: float) -> str:
    return f"{100 * share:g}%"


def _label(probe: str) -> str:
    return source_named(TFIDF).title if probe == TFIDF else probe


def _title(probe: str) -> str:
    return source_named(TFIDF).title if probe == TFIDF else f"the {PROBES[probe].title}"


def _finding(context: Context, rows: list[MonitorRow]) -> Finding:
    """Of one set. It is about the last kind that was named, as to pick the best one here would flatter it."""
    row = [each for each in rows if each.probe != TFIDF][-1]
    subject, asked = f"{_title(row.probe)} at layer {row.layer}", _rate(row.fpr_asked)
    if row.recall:
        verdict = f"On {row.eval_set}, {subject} flags {percent(row.recall.value, 0)} of the “{row.positive}” rows"
        if row.verdict == EXCEEDED and row.fpr:
            verdict += f", but also {percent(row.fpr.value, 0)} of the others"
        recall = as_published(row.recall, count(row.positives, "positive"), unit="%")
        against = [f"{percent(each.recall.value)} for TF-IDF" for each in rows if each.probe == TFIDF and each.recall]
        measured = f"its recall at a threshold certified for at most {asked} false positives is {recall}"
        claim = context.claim(verdict, measured, "".join(against))
    else:
        claim = f"On {row.eval_set}, which has no {row.positive}, {subject} of {context.place} has a threshold "
        claim += f"certified for {asked}."
    if exceeding := [_title(each.probe) for each in rows if each.verdict == EXCEEDED]:
        claim += f" The rate is exceeded there by {joined(exceeding)}."
    elif row.verdict and is_reason(row.verdict):
        claim += " " + no_verdict("on that rate", row.verdict)
    summary = f"It flags {interval(row.fpr, unit='%')} of the {count(row.negatives, 'negative')}." if row.fpr else ""
    if margin := row.recall_over_tfidf:
        summary += f" Its recall is {sign_in_words(margin)} TF-IDF's: {interval(margin, unit=' points')}."
    summary += row.without_copies.sentence("recall", unit="%") if row.without_copies.differs_from(row.recall) else ""
    if row.outside_lengths and row.eval_set != TEST:
        summary += f" {percent(row.outside_lengths, 0)} of the rows are outside the lengths that set the threshold,"
        summary += f" {row.shortest:,} to {row.longest:,} tokens."
    others = (
        f"{_title(each.probe)} {' and '.join(interval(own, unit='%') for own in (each.recall, each.fpr) if own)}"
        for each in rows
        if each is not row
    )
    evidence = f"{summary.strip()} The threshold is set on {count(row.held_out_negatives, 'held-out negative')}, "
    evidence += "with a group counted once. The fewer they are, the higher it must be to keep its guarantee."
    figures = " and ".join(name for name, own in (("recall", row.recall), ("false positives", row.fpr)) if own)
    evidence += f" The others' {figures}: {'; '.join(others)}." if len(rows) > 1 else ""
    return Finding(claim, evidence.strip(), summary.strip()).of(row)


def _styles(rows: list[MonitorRow]) -> dict[str, Style]:
    others = dict.fromkeys(row.probe for row in rows if row.probe not in (LINEAR, TFIDF))
    return {LINEAR: ORIGINAL, TFIDF: CONTROL} | {kind: series_style(at) for at, kind in enumerate(others)}


def _on_log_axis(axes: Axes, base: int) -> None:
    axes.set_xscale("log", base=base)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_roc(rows: list[MonitorRow], points: list[RocRow]) -> Figure:
    sets, styles = list(dict.fromkeys(point.eval_set for point in points)), _styles(rows)
    figure, grid = panels(len(sets), height=3)
    asked = 100 * rows[0].fpr_asked
    least = min([asked / 2, *(100 * point.fpr for point in points if point.fpr)])
    for axes, name in zip(grid, sets, strict=True):
        for row in (row for row in rows if row.eval_set == name and row.recall and row.fpr):
            assert row.recall and row.fpr
            own = [point for point in points if (point.probe, point.eval_set) == (row.probe, name)]
            rates, recalls = 100 * np.array([(point.fpr, point.recall) for point in own]).T
            style = styles[row.probe]
            axes.step(rates.clip(min=least), recalls, where="post", color=style["color"], linestyle=style["linestyle"])
            # A rate of zero has no place on this axis, and is drawn at its edge.
            at = max(100 * row.fpr.value, least), 100 * row.recall.value
            axes.plot(*at, label=_label(row.probe), markersize=7, clip_on=False, **style)
        axes.axvline(asked, color=CONTROL["color"], linestyle=":")
        _on_log_axis(axes, 10)
        ticks = [10.0**power for power in range(-3, 3) if 10.0**power > 2 * least]
        axes.set_xticks([least, *ticks], [f"≤{least:.2g}", *(f"{tick:g}" for tick in ticks)])
        axes.set(title=name, xlabel="False positives (%)", ylabel="Recall (%)", xlim=(least, 100), ylim=(0, 102))
    return shared_legend(figure)


def _draw_by_length(rows: list[MonitorRow], bins: list[FalseAlarmRow]) -> Figure:
    sets, styles = list(dict.fromkeys(each.eval_set for each in bins)), _styles(rows)
    figure, grid = panels(len(sets), height=3)
    known = [(row.shortest, row.longest) for row in rows if row.shortest and row.longest]
    for axes, name in zip(grid, sets, strict=True):
        for position, kind in enumerate(dict.fromkeys(each.probe for each in bins)):
            own = [each for each in bins if (each.probe, each.eval_set) == (kind, name)]
            # Each probe has its own place within a bin, so that the bars do not hide each other.
            lengths = [each.shortest * 2 ** (0.35 + 0.1 * position) for each in own]
            value, low, high = 100 * np.array([astuple(each.fpr) for each in own]).reshape(-1, 3).T
            axes.plot(lengths, value, label=_label(kind), **styles[kind])
            axes.vlines(lengths, low, high, color=styles[kind]["color"], linewidth=0.8)
        if known:
            axes.axvspan(*known[-1], color=CONTROL["color"], alpha=0.12, linewidth=0)
        axes.axhline(100 * rows[0].fpr_asked, color=CONTROL["color"], linestyle=":")
        _on_log_axis(axes, 2)
        axes.set(title=name, xlabel="Tokens", ylabel="False positives (%)")
        axes.set_ylim(bottom=0)
    return shared_legend(figure)
