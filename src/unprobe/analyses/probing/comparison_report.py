"""What the report says and shows of several models together."""

from collections import Counter

from matplotlib.figure import Figure

from unprobe.analyses.probing.comparison import (
    AHEAD,
    AT_BEST,
    AT_DEPTH,
    BEHIND,
    LEVEL,
    UNREAD,
    UNTRAINED_BEST,
    ComparisonRow,
    DepthRow,
)
from unprobe.analyses.probing.verdicts import MEASURES, limit_in_words, margin_in_words
from unprobe.measure.names import LINEAR, RIDGE
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import no_verdict
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context
from unprobe.report.drawing import by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import article
from unprobe.report.rows import Tables

RULE = (
    "One model is ahead of another when the whole 95% interval of their difference on the same test rows is above 0, "
    "and at least one of them decodes the task. Each is taken at its own best layer on dev."
)
_CLAIMS = {
    AHEAD: "{a} {probe} decodes {task} better in {first} than in {second}.",
    BEHIND: "{a} {probe} decodes {task} better in {second} than in {first}.",
    LEVEL: "{a} {probe} does not clearly decode {task} better in either {first} or {second}.",
    UNREAD: "{a} {probe} clearly decodes {task} in neither {first} nor {second}.",
}
_PLACES = {AT_BEST: "best on dev", AT_DEPTH: "like depth", UNTRAINED_BEST: "untrained, best on dev"}


def report_of_models(tables: Tables, context: Context) -> ReportPart:
    if not (rows := tables.rows(ComparisonRow)):
        return ReportPart([], [])
    table = Table.of(
        "comparison",
        "Each pair of models on the same test rows. The difference is the first's score less the second's.",
        rows,
        {
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "First": lambda row: row.first,
            "Second": lambda row: row.second,
            "Layers": lambda row: f"{row.first_layer} and {row.second_layer}, {_PLACES[row.at]}",
            "Difference": lambda row: margin_in_words(row.difference, row.measure),
            "The first is": lambda row: row.verdict,
        },
    )
    caption = "Each model by relative depth, from its embeddings at 0 to its last layer at 1, with 95% intervals."
    chart = Chart("by_depth", caption, lambda: _draw(tables.rows(DepthRow)), ["by_depth"])
    # The other pairs are in the table.
    findings = [_finding(tables, context, row) for row in rows if row.at == AT_BEST and row.first == rows[0].first]
    return ReportPart(findings, [Section("The models side by side", [chart], [table])], RULE)


def _finding(tables: Tables, context: Context, best: ComparisonRow) -> Finding:
    pair = {"task": best.task, "probe": best.probe, "first": best.first, "second": best.second}
    measure = MEASURES[best.measure]
    if best.verdict in _CLAIMS:
        title = PROBES[best.probe].title
        claim = _CLAIMS[best.verdict].format_map(pair | {"a": article(title), "probe": title})
        difference = measure.margin_as_published(best.difference, context.rows(rows_scored(tables, best.task)))
        layers = f"their best layers, {best.first_layer} and {best.second_layer}"
        claim = context.claim(claim, f"the difference in {measure.in_sentence} at {layers}, is {difference}")
    else:
        claim = no_verdict(f"on {best.task} in {best.first} against {best.second}", best.verdict)
    evidence = [
        f"{measure.title} is {measure.worded(best.first_score)} at layer {best.first_layer} of {best.first}, and "
        f"{measure.worded(best.second_score)} at layer {best.second_layer} of {best.second}; the paired difference is "
        f"{margin_in_words(best.difference, best.measure)}."
        + best.without_copies.sentence(digits=measure.digits, scale=measure.scale, unit=measure.margin_unit)
        + limit_in_words(best.limit, best.measure, "a difference")
    ]
    for untrained in tables.rows(ComparisonRow, at=UNTRAINED_BEST, **pair):
        evidence.append(f"With both untrained, it is {margin_in_words(untrained.difference, best.measure)}.")
    if (verdicts := Counter(row.verdict for row in tables.rows(ComparisonRow, at=AT_DEPTH, **pair))).total() > 1:
        evidence.append(
            f"Of {verdicts.total()} like depths, {best.first} is ahead at {verdicts[AHEAD]} of them, and behind at "
            f"{verdicts[BEHIND]}."
        )
    return Finding(claim, " ".join(evidence), evidence[0] if best.probe in (LINEAR, RIDGE) else None).of(best)


def _draw(rows: list[DepthRow]) -> Figure:
    measures = {(row.task, row.probe): MEASURES[row.measure] for row in rows}
    models = list(dict.fromkeys(row.model for row in rows))
    figure, grid = panels(len(measures), height=2.8)
    for axes, ((task, kind), measure) in zip(grid, measures.items(), strict=True):
        for position, model in enumerate(models):
            own = (row for row in rows if (row.task, row.probe, row.model) == (task, kind, model))
            scores = {row.depth: row.score for row in own if row.score}
            by_layer(axes, scores, model, series_style(position), measure.scale)
        axes.set(title=f"{task}, {PROBES[kind].title}", xlabel="Relative depth", ylabel=measure.axis)
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
    return shared_legend(figure)
