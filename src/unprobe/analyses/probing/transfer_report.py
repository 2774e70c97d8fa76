"""Whether a probe holds on another set: the rule, its row, and what the report says and shows."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from unprobe.analyses.labels import BaselineRow
from unprobe.analyses.probing.findings import NOT_BY_ACCURACY
from unprobe.analyses.probing.rivals import signs_in_words
from unprobe.analyses.probing.tables import ReadabilityRow
from unprobe.analyses.probing.verdicts import (
    ACCURACY,
    AUC,
    FAR_ABOVE,
    INVERTED,
    MEASURES,
    R2,
    READS,
    UNCLEAR,
    Judgement,
    Measure,
    is_above,
    judged,
    limit_in_words,
)
from unprobe.measure.names import LINEAR, RIDGE
from unprobe.measure.sources import LENGTH, MODEL, SURFACE, TFIDF, UNTRAINED, source_named
from unprobe.measure.verdicts import NO_COPIES, NO_LIMIT, Limit, WithoutCopies, no_verdict
from unprobe.metrics.auc import auc
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.metrics.rank_correlation import rank_correlation
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context
from unprobe.report.drawing import ORIGINAL, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import by_verdict, decimal, interval, is_negligible, joined, layer_label, percent
from unprobe.report.rows import Row, Tables

RANKS = "rank_correlation"
TWO_LOOKS = 2.24
"""Standard errors: Bonferroni's correction of 1.96, since either of two figures can earn the verdict."""
RULE = (
    "On another set, a probe is judged as on test. As its threshold or scale may not carry over, it also transfers "
    "when its AUC or rank correlation is above chance. Either figure must clear 2.24 standard errors, as there "
    "are two. The layer is the one that dev chose."
)


@dataclass(frozen=True)
class TransferRow(Row):
    """One probe on one `--eval` set. The score without copies is the accuracy or R².

    Attributes:
        source: The model, or the untrained one, which has a row only for its own best layer.
        majority: The accuracy here of always giving train's commonest class.
        on_test: The probe's accuracy or R² on the corpus's own test rows.
        model_lead: For the untrained model, the margin over it of the model at its best layer. That is in AUC for two
            classes, in accuracy for more, and in rank correlation for numbers.
        over_tfidf, over_length: At the model's best layer, its margin in that metric over each surface baseline.
        is_out_of_fold: Whether the folds' probes scored the rows whose groups the saved probe has seen.
    """

    table = "transfer"
    eval_set: str
    source: str
    layer: int
    task: str
    probe: str
    verdict: str
    measure: str
    is_best: bool
    rows: int
    majority: float | None
    on_test: Interval | None
    metrics: dict[str, Interval]
    model_lead: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES
    limit: Limit = NO_LIMIT
    over_tfidf: Interval | None = None
    over_length: Interval | None = None
    is_out_of_fold: bool | None = None


def judged_elsewhere(task: Task, predictions: Predictions) -> Judgement:
    """`task.test` is the other set."""
    if (judgement := judged(task, predictions, TWO_LOOKS)).verdict != UNCLEAR:
        return judgement
    if not task.test.is_numeric:
        area = auc(task.test, predictions)
        return Judgement(READS, AUC) if area and is_above(area, 0.5, TWO_LOOKS) else judgement
    ranks = rank_correlation(task.test, predictions)
    if is_above(-ranks, 0, FAR_ABOVE):
        return Judgement(INVERTED, RANKS)
    return Judgement(READS, RANKS) if is_above(ranks, 0, TWO_LOOKS) else judgement


def ranking(test: Target, predictions: Predictions) -> Estimate:
    """The figure in which two probes are compared on another set, where neither's threshold may carry over."""
    if test.is_numeric:
        return rank_correlation(test, predictions)
    return auc(test, predictions) or accuracy(test, predictions)


_CLAIMS = {
    READS: "On {set}, the {probe} for {task} transfers",
    UNCLEAR: "On {set}, the {probe} for {task} does not clearly transfer",
    INVERTED: "On {set}, the {probe} for {task} is inverted, or well below chance",
}
_RANKINGS = {AUC: "AUC", RANKS: "rank correlation"}
_ONLY_BY = NOT_BY_ACCURACY | {RANKS: ", by its rank correlation though not by its R²"}


def report_part(tables: Tables, context: Context) -> ReportPart:
    if not (rows := tables.rows(TransferRow)):
        return ReportPart([], [])
    table = Table.of(
        "transfer",
        "Each probe on each other set, whole.",
        rows,
        {
            "Set": lambda row: row.eval_set,
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "Vectors": lambda row: source_named(row.source).label,
            "Layer": lambda row: layer_label(row.layer, row.is_best),
            "Accuracy or R²": lambda row: MEASURES[_main(row)].with_interval(_score(row)),
            "AUC or rank correlation": lambda row: interval(_ranking(row), digits=2, scale=1),
            "Verdict": lambda row: row.verdict,
        },
    )
    own = [row for row in rows if row.source == MODEL]
    chart = Chart(
        "transfer",
        "The same probes on test and on each other set, with 95% intervals.",
        lambda: _draw(own),
        ["transfer"],
    )
    findings = [_finding(tables, context, row) for row in own if row.is_best]
    method = f"The probes are also scored on {joined(list(dict.fromkeys(row.eval_set for row in rows)))}."
    if any(row.is_out_of_fold for row in rows):
        method += " A row there whose group is in the corpus is scored by the fold that held that group out."
    return ReportPart(findings, [Section("On other sets", [chart], [table])], RULE, method)


def _main(row: TransferRow) -> str:
    return R2 if PROBES[row.probe].reads_numbers else ACCURACY


def _score(row: TransferRow) -> Interval | None:
    return row.metrics.get(_main(row))


def _ranking(row: TransferRow) -> Interval | None:
    return row.metrics.get(RANKS if _main(row) == R2 else AUC)


def _compared_in(row: TransferRow) -> str:
    return next((title for name, title in _RANKINGS.items() if name in row.metrics), "accuracy")


def _finding(tables: Tables, context: Context, best: TransferRow) -> Finding:
    names = {"set": best.eval_set, "task": best.task, "probe": PROBES[best.probe].title}
    if best.verdict in _CLAIMS:
        claim = _CLAIMS[best.verdict].format_map(names)
    else:
        claim = no_verdict(f"on the {names['probe']} for {best.task} on {best.eval_set}", best.verdict).removesuffix(
            "."
        )
    score = _score(best)
    measure = MEASURES[_main(best)]
    if best.verdict == READS:
        is_worse = score and best.on_test and score.high < best.on_test.low
        claim += _ONLY_BY.get(best.measure, ", but less well than on test" if is_worse else "")
    elif best.verdict == INVERTED and best.measure in _RANKINGS:
        claim = f"On {best.eval_set}, the {names['probe']} for {best.task} is inverted by its {_RANKINGS[best.measure]}"
    claim = context.claim(claim, *_key_figure(tables, context, best)) if best.verdict in _CLAIMS else f"{claim}."
    text = f"{measure.title} there is {measure.with_interval(score)}, against "
    text += f"{measure.worded(best.on_test.value if best.on_test else None)} on test"
    text += "." if best.majority is None else f"; train's majority class gives {percent(best.majority)}."
    if ranking := _ranking(best):
        text += f" {'Rank correlation' if _main(best) == R2 else 'AUC'} is {interval(ranking, digits=2, scale=1)}."
    text += best.without_copies.sentence(
        "R²" if _main(best) == R2 else "accuracy", measure.digits, measure.scale, measure.unit
    )
    text += limit_in_words(best.limit, best.measure) if best.verdict == UNCLEAR else ""
    same = {"eval_set": best.eval_set, "task": best.task, "probe": best.probe}
    summary = text if best.probe in (LINEAR, RIDGE) else None
    caveats = ""
    if best.verdict == INVERTED:
        nulls = tables.rows(TransferRow, source=UNTRAINED, verdict=INVERTED, **same)
        caveats += "".join(f" The untrained model's is inverted too{_how_far(null.model_lead)}." for null in nulls)
    unread = tables.rows(ReadabilityRow, verdict=UNCLEAR, task=best.task, probe=best.probe, layer=best.layer)
    if best.verdict in (READS, INVERTED) and unread:
        caveats += " This probe does not clearly decode the task on its own test set."
    if best.verdict == READS:
        # Length is named only where the model is not ahead of it.
        length = best.over_length if best.over_length and best.over_length.low <= 0 else None
        untrained = {row.source: row.model_lead for row in tables.rows(TransferRow, source=UNTRAINED, **same)}
        caveats += signs_in_words(untrained | {TFIDF: best.over_tfidf, LENGTH: length})
    for surface in tables.rows(BaselineRow, eval_set=best.eval_set, task=best.task):
        title = source_named(surface.baseline).label
        text += f" {title} gets {measure.with_interval(surface.metrics.get(_main(best)))} there."
    for null in tables.rows(TransferRow, source=UNTRAINED, **same):
        text += f" The untrained model's probe gets {measure.with_interval(_score(null))} there"
        text += f", with an AUC of {area.value:.2f}" if (area := null.metrics.get(AUC)) else ""
        text += (
            f"; the model's margin in {_compared_in(best)} is {decimal(null.model_lead)}." if null.model_lead else "."
        )
    layers = {row.layer: row.verdict for row in tables.rows(TransferRow, source=MODEL, **same)}
    return Finding(claim + caveats, f"{text} {by_verdict(layers)}".strip(), summary).of(best)


def _key_figure(tables: Tables, context: Context, best: TransferRow) -> tuple[str, str]:
    """The ranking where the verdict rests on it, and else the score, with the strongest baseline in the same figure."""
    name = best.measure if best.measure in _RANKINGS else _main(best)
    measure = MEASURES.get(name) or Measure("rank correlation", "", "")
    same = {"eval_set": best.eval_set, "task": best.task}
    rivals = {
        row.baseline: row.metrics.get(name) for row in tables.rows(BaselineRow, **same) if row.baseline in SURFACE
    }
    for row in tables.rows(TransferRow, source=UNTRAINED, probe=best.probe, **same):
        rivals[UNTRAINED] = row.metrics.get(name)
    scores = {source_named(source).title: score.value for source, score in rivals.items() if score}
    if name == ACCURACY and best.majority is not None:
        scores["train's majority class"] = best.majority
    measured = f"{measure.in_sentence} at layer {best.layer} is "
    measured += measure.as_published(best.metrics.get(name), context.rows(best.rows))
    strongest = max(scores, key=scores.__getitem__, default=None)
    return measured, f"{measure.worded(scores[strongest])} for the strongest baseline, {strongest}" if strongest else ""


def _how_far(margin: Interval | None) -> str:
    """The further inverted of two probes has the lower score."""
    if margin is None:
        return ""
    if margin.high < 0:
        return ", but clearly less so"
    if margin.low > 0:
        return ", and clearly more so"
    return ", and about as far" if is_negligible(margin) else ", and the two do not clearly differ"


def _draw(rows: list[TransferRow]) -> Figure:
    measures = {(row.task, row.probe): MEASURES[_main(row)] for row in rows}
    sets = list(dict.fromkeys(row.eval_set for row in rows))
    figure, grid = panels(len(measures), height=2.8)
    for axes, ((task, kind), measure) in zip(grid, measures.items(), strict=True):
        own = [row for row in rows if (row.task, row.probe) == (task, kind)]
        by_layer(axes, {row.layer: row.on_test for row in own if row.on_test}, "Test", ORIGINAL, measure.scale)
        for position, name in enumerate(sets):
            scores = {row.layer: score for row in own if row.eval_set == name and (score := _score(row))}
            by_layer(axes, scores, name, series_style(position), measure.scale)
        axes.set(title=f"{task}, {PROBES[kind].title}", ylabel=measure.title + (" (%)" if measure.scale > 1 else ""))
    return shared_legend(figure)
