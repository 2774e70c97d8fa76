"""What the report says and shows of fairness."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.citing import cited
from unprobe.analyses.fairness.spec import FairnessSpec
from unprobe.analyses.fairness.tables import FairnessRow, GroupRateRow
from unprobe.analyses.fairness.verdicts import (
    GAP,
    GUESSES,
    NARROWER,
    NO_CLEAR_CHANGE,
    NO_CLEAR_GAP,
    NOT_BEYOND_PLACEBO,
    REVERSED,
    RULE,
    WIDER,
)
from unprobe.erasers.methods import method_named
from unprobe.measure.cells import FROZEN
from unprobe.measure.verdicts import no_verdict
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import CONTROL, ORIGINAL, in_legend, panels, series_style, shared_legend
from unprobe.report.phrases import NOTHING, decimal, interval, joined, percent
from unprobe.report.rows import Tables

_EFFECTS = {
    NARROWER: "narrows the gap",
    WIDER: "widens the gap",
    REVERSED: "reverses the gap",
    NO_CLEAR_CHANGE: "does not clearly change the gap",
    NOT_BEYOND_PLACEBO: "does not clearly narrow the gap more than a placebo does",
    GUESSES: "leaves the classifier no better than guessing",
}
Rows = list[FairnessRow]
Extremes = tuple[GroupRateRow, GroupRateRow]
"""The groups that are furthest behind and furthest ahead in one class, before any erasure."""


def report_part(tables: Tables, spec: FairnessSpec, context: Context) -> ReportPart:
    if not (rows := tables.rows(FairnessRow)):
        return ReportPart([], [])
    focus = max(row.layer for row in rows)
    shown = [row for row in rows if row.layer == focus]
    groupings = [[row for row in shown if row.protected == name] for name in dict.fromkeys(r.protected for r in shown)]
    rates = tables.rows(GroupRateRow, layer=focus)
    caption = f"The TPR gap against accuracy at layer {focus}, with 95% intervals. Lower and further right is better."
    chart = Chart("fairness", caption, lambda: _draw(groupings), ["fairness"])
    is_merged = bool(spec.fairness and spec.fairness.positive)
    merged = f"Here {rows[0].task} has two classes. The baselines below are of its labels before they were merged."
    section = Section("Is it fair?", [chart], [_summary(rows), _rates(rates, focus)], [merged] if is_merged else [])
    columns = spec.fairness.protected if spec.fairness else []
    findings = [
        each for own in groupings for each in _findings(context, own, rates, is_column=own[0].protected in columns)
    ]
    return ReportPart(findings, [section], RULE, _method(spec, context.rows(rows[0].rows)))


def _method(spec: FairnessSpec, scored: str) -> str:
    own = spec.fairness
    assert own is not None
    merged = (
        f", with {joined(own.positive, 'or')} as one class and all other labels as the other" if own.positive else ""
    )
    text = (
        f"The classifier is an L2-penalised logistic regression that predicts {own.task}{merged}. Its penalty is "
        f"chosen on dev, and it is scored on {scored}. The gap in true-positive rate (TPR) between the groups of "
        f"{joined(own.protected)} [@dearteaga2019bios] is the root mean square, over classes, of the highest group's "
        f"recall less the lowest's. It is compared with the gap of shuffled groups. The groups are erased by "
        f"{cited(own.erasers)}, with the classifier both frozen and refitted."
    )
    if given := [method_named(name).title for name in own.erasers if method_named(name).second]:
        text += f" The second concept of {joined(given)} is the class."
    return text


def _findings(context: Context, rows: Rows, rates: list[GroupRateRow], is_column: bool) -> Iterator[Finding]:
    first, *erased = rows
    widest = _widest(rates, first.protected)
    yield _untouched(context, first, widest)
    for eraser in dict.fromkeys(row.eraser for row in erased):
        own = [row for row in erased if row.eraser == eraser]
        # The intersections are the noisiest groups, so they open the report only where an eraser harms them.
        moves = _moves(own, widest, rates)
        summary = moves if is_column or any(map(_is_worse, own)) else None
        yield Finding(
            _claim(context, first, own) + _levelling(own, widest, rates),
            " ".join([moves, *(_evidence(row, rates) for row in own)]).strip(),
            summary,
        ).of(own[0])


def _untouched(context: Context, row: FairnessRow, widest: Extremes | None) -> Finding:
    gaps, between = row.gaps, f"between the groups of {row.protected}"
    if row.verdict in (GAP, NO_CLEAR_GAP) and gaps.tpr_gap and row.tpr_gap_floor:
        claim = context.claim(
            f"The classifier for {row.task} has {'a' if row.verdict == GAP else 'no clear'} TPR gap {between}",
            f"the gap at layer {row.layer} is {as_published(gaps.tpr_gap, context.rows(row.rows), digits=3, scale=1)}",
            f"{decimal(row.tpr_gap_floor.value)} for shuffled groups",
        )
    else:
        claim = no_verdict(f"on the classifier for {row.task} {between}", row.verdict)
    if row.verdict == GAP and widest:
        recalls = " and ".join(f"{percent(_recall(each))} for {each.group}" for each in widest)
        claim += f" It is widest in the recall of “{widest[0].label}”, which is {recalls}."
    claim += " Some groups are too small to trust." if row.small_cells else ""
    evidence = f"On {row.rows:,} test rows at layer {row.layer}, accuracy is {interval(gaps.accuracy, unit='%')}, "
    evidence += (
        f"and the worst group's {interval(gaps.worst_group, unit='%')}. The TPR gap is {decimal(gaps.tpr_gap)}, "
    )
    evidence += f"and that of shuffled groups {decimal(row.tpr_gap_floor)}. "
    evidence += f"The demographic parity difference is {decimal(gaps.demographic_parity)}."
    evidence += _without_copies(row)
    summary = f"Its accuracy is {percent(gaps.accuracy.value)}; the majority class gives {percent(row.majority)}."
    if row.without_copies.differs_from(gaps.tpr_gap):
        summary += _without_copies(row)
    return Finding(claim, evidence, summary).of(row)


def _without_copies(row: FairnessRow) -> str:
    return row.without_copies.sentence("the TPR gap", digits=3, scale=1)


def _is_worse(row: FairnessRow) -> bool:
    return row.verdict in (WIDER, REVERSED, GUESSES)


def _claim(context: Context, first: FairnessRow, own: Rows) -> str:
    def effect(row: FairnessRow) -> str:
        return _EFFECTS.get(row.verdict, f"gets no verdict ({row.verdict})")

    if len({row.verdict for row in own}) == 1:
        effects = effect(own[0])
    else:
        effects = ", and ".join(f"{effect(row)} with the classifier {row.classifier}" for row in own)
    is_worse = first.verdict != GUESSES and all(map(_is_worse, own))
    effects = f"makes things worse, as it {effects}" if is_worse else effects
    published = partial(as_published, rows=context.rows(first.rows), digits=3, scale=1)
    gaps = (f"{published(row.gaps.tpr_gap)} with the classifier {row.classifier}" for row in own)
    before = f"{decimal(first.gaps.tpr_gap.value)} before" if first.gaps.tpr_gap else ""
    verdict = f"For {first.protected}, {own[0].eraser_title} {effects}"
    claim = context.claim(verdict, f"the gap at layer {first.layer} is {' and '.join(gaps)}", before)
    accuracies = joined([f"{percent(row.gaps.accuracy.value)} {row.classifier}" for row in own], "or")
    claim += f" Accuracy goes from {percent(first.gaps.accuracy.value)} to {accuracies}."
    falls = [row.classifier for row in own if row.worst_group_change and row.worst_group_change.high < 0]
    return claim + (f" The lowest accuracy of any group falls ({joined(falls)})." if falls else "")


def _widest(rates: list[GroupRateRow], protected: str) -> Extremes | None:
    """In the class where recall differs most."""
    before = [each for each in rates if not each.is_erased and each.protected == protected and each.tpr]
    by_label = [[each for each in before if each.label == label] for label in dict.fromkeys(r.label for r in before)]
    cells = max(by_label, key=lambda cells: np.ptp([_recall(each) for each in cells]), default=[])
    return (min(cells, key=_recall), max(cells, key=_recall)) if len(cells) > 1 else None


def _after(row: FairnessRow, before: GroupRateRow, rates: list[GroupRateRow]) -> GroupRateRow:
    wanted = (row.eraser, row.classifier, before.protected, before.group, before.label)
    return next(
        each for each in rates if (each.eraser, each.classifier, each.protected, each.group, each.label) == wanted
    )


def _moves(own: Rows, widest: Extremes | None, rates: list[GroupRateRow]) -> str:
    if widest is None:
        return ""
    moves = (
        f"from {percent(_recall(each))} to "
        + joined([f"{percent(_recall(_after(row, each, rates)))} {row.classifier}" for row in own], "or")
        + f" for {each.group}"
        for each in widest
    )
    return f"The recall of “{widest[0].label}” goes {', and '.join(moves)}."


def _levelling(own: Rows, widest: Extremes | None, rates: list[GroupRateRow]) -> str:
    """A gap can also close because the group that was ahead falls, while the one that was behind gains nothing."""
    if widest is None:
        return ""
    behind, ahead = widest
    down = []
    for row in (row for row in own if row.verdict == NARROWER):
        gain, fall = (_after(row, each, rates).tpr_change for each in widest)
        if gain and fall and gain.low <= 0 and fall.high < 0:
            down.append(row.classifier)
    how = f"the recall of “{behind.label}” falls for {ahead.group}, and does not clearly rise for {behind.group}"
    return f" That is by levelling down ({joined(down)}): {how}." if down else ""


def _recall(row: GroupRateRow) -> float:
    return row.tpr.value if row.tpr else 0.0


def _evidence(row: FairnessRow, rates: list[GroupRateRow]) -> str:
    text = f"With the classifier {row.classifier}, the gap changes by {decimal(row.tpr_gap_change)}, "
    text += f"accuracy by {interval(row.accuracy_change, unit=' points')} "
    text += f"and the worst group's by {interval(row.worst_group_change)}. "
    text += f"Fitted on shuffled groups, the eraser leaves a gap of {decimal(row.placebo_tpr_gap)}."
    text += _without_copies(row)
    if row.reversed_class is None:
        return text
    recalls = {
        (not each.is_erased, each.group): percent(each.tpr.value if each.tpr else None)
        for each in rates
        if (each.protected, each.label) == (row.protected, row.reversed_class)
        if not each.is_erased or (each.eraser, each.classifier) == (row.eraser, row.classifier)
    }
    before, after = (
        " against ".join(f"{recalls[is_before, group or '']} for {group}" for group in (row.was_ahead, row.was_behind))
        for is_before in (True, False)
    )
    return f"{text} The recall of “{row.reversed_class}” was {before}, and is now {after}."


def _summary(rows: Rows) -> Table:
    return Table.of(
        "fairness",
        "Each classifier, before and after each eraser. The floor is the gap of shuffled groups.",
        rows,
        {
            "Groups": lambda row: row.protected,
            "Layer": lambda row: row.layer,
            "Eraser": lambda row: row.eraser_title,
            "Classifier": lambda row: "" if not row.is_erased else row.classifier,
            "Accuracy %": lambda row: interval(row.gaps.accuracy),
            "TPR gap": lambda row: decimal(row.gaps.tpr_gap),
            "Floor": lambda row: decimal(row.tpr_gap_floor.value if row.tpr_gap_floor else None),
            "Parity difference": lambda row: decimal(row.gaps.demographic_parity),
            "Worst group %": lambda row: interval(row.gaps.worst_group),
            "Verdict": lambda row: row.verdict,
        },
    )


def _rates(rows: list[GroupRateRow], layer: int) -> Table:
    return Table.of(
        "group_rates",
        f"True and false positive rates at layer {layer}, by group and class.",
        rows,
        {
            "Eraser": lambda row: row.eraser_title,
            "Classifier": lambda row: "" if not row.is_erased else row.classifier,
            "Group": lambda row: f"{row.protected}: {row.group}",
            "Class": lambda row: row.label,
            "Test rows": lambda row: f"{row.rows:,}" + (", too few" if row.is_small else ""),
            "TPR %": lambda row: interval(row.tpr),
            "FPR %": lambda row: interval(row.fpr),
            "Given that class %": lambda row: interval(row.selection_rate) if row.selection_rate else NOTHING,
        },
    )


def _draw(groupings: list[Rows]) -> Figure:
    figure, grid = panels(len(groupings), height=3.6)
    for axes, rows in zip(grid, groupings, strict=True):
        erasers = list(dict.fromkeys(row.eraser for row in rows[1:]))
        for row in rows:
            _draw_point(axes, row, erasers)
        if floor := rows[0].tpr_gap_floor:
            axes.axhline(floor.value, color=CONTROL["color"], linestyle=":", label="Shuffled groups (95%)")
            axes.axhspan(floor.low, floor.high, color=CONTROL["color"], alpha=0.12, linewidth=0)
        axes.set(
            title=f"{rows[0].task} by {rows[0].protected}", xlabel="Accuracy (%)", ylabel="TPR gap", ylim=(0, None)
        )
    return shared_legend(figure)


def _draw_point(axes: Axes, row: FairnessRow, erasers: list[str]) -> None:
    if (gap := row.gaps.tpr_gap) is None:
        return
    is_erased, accuracy = row.is_erased, row.gaps.accuracy
    style = series_style(erasers.index(row.eraser)) if is_erased else ORIGINAL
    colour, is_hollow = style["color"], is_erased and row.classifier == FROZEN
    axes.hlines(gap.value, 100 * accuracy.low, 100 * accuracy.high, color=colour, linewidth=0.8)
    axes.vlines(100 * accuracy.value, gap.low, gap.high, color=colour, linewidth=0.8)
    label = in_legend(f"{row.eraser_title}, {row.classifier}") if is_erased else "Before erasure"
    face, place = "white" if is_hollow else colour, (100 * accuracy.value, gap.value)
    axes.plot(*place, label=label, color=colour, marker=style["marker"], markerfacecolor=face, linestyle="", ms=8)
