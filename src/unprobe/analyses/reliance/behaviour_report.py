"""What the report says and shows of minimal pairs and of a classifier's decisions."""

from collections import defaultdict
from functools import partial

from matplotlib.figure import Figure

from unprobe.analyses.reliance.findings import (
    at_positions,
    claim_on,
    eraser_of,
    random_control,
    scrubbing_key,
    scrubbing_title,
    units_in_words,
)
from unprobe.analyses.reliance.rows import BehaviourRow, Effect, ShiftRow
from unprobe.analyses.reliance.verdicts import FOLLOWS, NOT_BEYOND_PLACEBOS, RELIES
from unprobe.corpus.wording import count
from unprobe.measure.in_model.decoding import NOT_DECODABLE
from unprobe.measure.names import CLASSIFIER, PAIRS
from unprobe.measure.verdicts import no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import MAIN, PLACEBO, RESTORED, Style, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import NOTHING, interval, layer_list, layer_name, number, percent
from unprobe.report.rows import Tables

RULE = (
    "For minimal pairs, the damage is the accuracy lost, and for a classifier the share of its decisions that change. "
    "The behaviour follows a counterfactual edit when it flips more often than under the same edit of placebo concepts."
)
METHOD = "A counterfactual edit moves each state to another class's side, after AlterRep [@ravfogel2021alterrep]."
Sweep = list[BehaviourRow]


def report_of_behaviours(tables: Tables, context: Context) -> ReportPart:
    grouped: dict[object, Sweep] = defaultdict(list)
    for row in (row for task in (PAIRS, CLASSIFIER) for row in tables.rows(BehaviourRow, task=task)):
        grouped[row.erasure, row.task, row.eval_set, row.positions].append(row)
    if not (sweeps := list(grouped.values())):
        return ReportPart([], [])
    caption = (
        "The damage that erasure does, and how often the behaviour follows a counterfactual, with 95% intervals. "
        "The placebos have their range instead."
    )
    rows = [row for sweep in sweeps for row in sweep]
    chart = Chart("behaviour", caption, lambda: _draw(sweeps), ["amnesic"])
    section = Section(
        "Does the behaviour depend on it?", [chart], [_erasures(rows), _moves(rows), _shifts(tables, sweeps)]
    )
    method = METHOD if any(row.followed.own for row in rows) else ""
    return ReportPart([finding for sweep in sweeps for finding in _findings(context, sweep)], [section], RULE, method)


def _behaviour(row: BehaviourRow) -> str:
    return f"the pairs of {row.eval_set}" if row.task == PAIRS else "the classifier's decisions"


def _shown(sweep: Sweep) -> BehaviourRow:
    alone = [row for row in sweep if row.is_of_one_layer]
    return max([row for row in alone if row.verdict == RELIES] or alone, key=lambda row: _value(row.damage))


def _value(effect: Effect) -> float:
    return effect.own.value if effect.own else 0.0


def _against_placebos(effect: Effect, placebos: int, unit: str) -> str:
    text = interval(effect.own, unit=unit)
    return (
        f"{text}, against a range of {number(effect.least)} to {number(effect.most)} for {placebos} placebos"
        if placebos
        else text
    )


def _damage(row: BehaviourRow) -> str:
    unit, verb = (" points", "costs") if row.task == PAIRS else ("%", "flips")
    text = f"{verb} {_against_placebos(row.damage, row.placebos, unit)} "
    text += f"and {number(row.random_damage)} for {random_control(row.erasure)}.{units_in_words(row)}"
    return text + _accuracies(row)


def _accuracies(row: BehaviourRow) -> str:
    if row.original_accuracy is None:
        return ""
    return f" Accuracy goes from {percent(row.original_accuracy)} to {percent(row.accuracy)}."


def _placebo_range(effect: Effect, placebos: int, unit: str = "%") -> str:
    return f"{number(effect.least)} to {number(effect.most)}{unit} for {placebos} placebo concepts" if placebos else ""


def _scored(row: BehaviourRow) -> str:
    scored = count(row.sentences, "pair" if row.task == PAIRS else "test sentence")
    return f"{row.rows:,} labelled words of {scored}" if (row.rows or 0) > row.sentences else scored


def _findings(context: Context, sweep: Sweep) -> list[Finding]:
    shown, alone = _shown(sweep), [row for row in sweep if row.is_of_one_layer]
    scored = _scored(shown)
    skipped = f" Skipped: {shown.skipped:,} of the file's {shown.offered:,} pairs." if shown.skipped else ""
    most = ", where it does most," if len(alone) > 1 else ""
    evidence = f"Over {scored}, {shown.title} at layer {shown.layer}{most} {_damage(shown)}"
    without_copies = shown.without_copies.sentence("the share that flips", unit="%")
    evidence += skipped + without_copies
    summary = units_in_words(shown) + _accuracies(shown) + skipped
    summary += without_copies if shown.without_copies.differs_from(shown.damage.own) else ""
    for row in (row for row in sweep if not row.is_of_one_layer):
        evidence += f" {scrubbing_title(row)} {_damage(row)} Its verdict is: {row.verdict}."
    damage = as_published(shown.damage.own, scored, unit=(unit := " points" if shown.task == PAIRS else "%"))
    damage = f"costs {damage} of accuracy" if shown.task == PAIRS else f"flips {damage} of the decisions"
    against = _placebo_range(shown.damage, shown.placebos, unit)
    stated = partial(context.claim, measured=f"erasure at layer {shown.layer} {damage}", against=against)
    findings = [Finding(claim_on(_behaviour(shown), alone, stated), evidence, summary.strip()).of(shown)]
    return (
        [*findings, _following(context, moved)] if (moved := [row for row in alone if row.followed.own]) else findings
    )


def _following(context: Context, moved: Sweep) -> Finding:
    following = [row for row in moved if row.counterfactual_verdict == FOLLOWS]
    shown = max(following or moved, key=lambda row: _value(row.followed))
    edit = f"a counterfactual {shown.erasure.erased}{at_positions(shown.positions)}, by {eraser_of(shown.erasure)},"
    subject = (
        f"Its choices among the pairs of {shown.eval_set}" if shown.task == PAIRS else "The classifier's decisions"
    )
    among = "of right choices that go wrong" if shown.task == PAIRS else "that flip"
    measured = (
        f"the share {among} at layer {shown.layer} is {as_published(shown.followed.own, _scored(shown), unit='%')}"
    )
    stated = partial(context.claim, measured=measured, against=_placebo_range(shown.followed, shown.placebos))
    if following:
        claim = stated(f"{subject} follow {edit} more than a placebo, at {layer_list(row.layer for row in following)}")
    elif any(row.counterfactual_verdict == NOT_DECODABLE for row in moved):
        claim = stated(f"{subject} change under {edit} but the concept is not clearly decodable from what is moved")
    elif any(row.counterfactual_verdict == NOT_BEYOND_PLACEBOS for row in moved):
        claim = stated(f"{subject} do not clearly follow {edit} more than a placebo")
    else:
        claim = no_verdict(f"on {edit.removesuffix(',')}", shown.counterfactual_verdict or "")
    evidence = f"At layer {shown.layer}, the share {among} is "
    evidence += f"{_against_placebos(shown.followed, shown.placebos, '%')}."
    after = (
        "" if shown.counterfactual_accuracy is None else f"Accuracy is then {percent(shown.counterfactual_accuracy)}."
    )
    return Finding(claim, f"{evidence} {after}".strip(), after).of(shown, shown.counterfactual_verdict)


def _scored_on(row: BehaviourRow) -> str:
    return (row.eval_set if row.task == PAIRS else "The classifier") + at_positions(row.positions)


def _erasures(rows: Sweep) -> Table:
    return Table.of(
        "behaviour",
        (
            "The damage is the points of accuracy lost."
            if rows[0].task == PAIRS
            else "The damage is the % of decisions that flip, whether to the wrong answer or to the right one."
        )
        + scrubbing_key(rows),
        rows,
        {
            "Erasure": lambda row: row.title,
            "Scored on": _scored_on,
            "Layer": lambda row: layer_name(row.layer),
            "Accuracy %": lambda row: number(row.original_accuracy),
            "Erased %": lambda row: number(row.accuracy),
            "Damage": lambda row: interval(row.damage.own),
            "Placebos": lambda row: number(row.damage.placebos),
            "Beyond placebos": lambda row: interval(row.damage.beyond_placebos),
            "Verdict": lambda row: row.verdict,
        },
    )


def _moves(rows: Sweep) -> Table:
    return Table.of(
        "counterfactuals",
        "How often the behaviour flips when states are moved to the other class's side.",
        [row for row in rows if row.followed.own],
        {
            "Erasure": lambda row: row.title,
            "Scored on": _scored_on,
            "Layer": lambda row: row.layer,
            "Flipped %": lambda row: interval(row.followed.own),
            "Placebos %": lambda row: number(row.followed.placebos),
            "Verdict": lambda row: row.counterfactual_verdict or NOTHING,
        },
    )


def _shifts(tables: Tables, sweeps: list[Sweep]) -> Table:
    shown = [_shown(sweep) for sweep in sweeps if sweep[0].task == CLASSIFIER]
    return Table.of(
        "classifier_shifts",
        "The classifier's mean probability of each of its labels, by group, at the layer where erasure does most.",
        [
            each
            for row in shown
            for each in tables.rows(ShiftRow, row.erasure, layer=row.layer, positions=row.positions)
        ],
        {
            "Erasure": lambda row: row.erasure.title + at_positions(row.positions),
            "Layer": lambda row: row.layer,
            "Edit": lambda row: row.edit,
            "Group": lambda row: row.group,
            "Label": lambda row: row.output,
            "Untouched %": lambda row: number(row.probability),
            "Shift, points": lambda row: interval(row.shift),
            "Placebos": lambda row: f"{number(row.least_placebo_shift)} to {number(row.most_placebo_shift)}",
        },
    )


def _draw(sweeps: list[Sweep]) -> Figure:
    figure, grid = panels(len(sweeps), height=2.8)
    for axes, sweep in zip(grid, sweeps, strict=True):
        damages, moves = (
            {row.layer: getattr(row, name) for row in sweep if row.is_of_one_layer} for name in ("damage", "followed")
        )
        lines: list[tuple[dict[int, Effect], str, Style, Style]] = [
            (damages, "Erasure", MAIN, PLACEBO),
            (moves, "Counterfactual", series_style(0), RESTORED),
        ]
        for effects, name, style, placebo_style in lines:
            by_layer(axes, {layer: each.own for layer, each in effects.items() if each.own}, name, style)
            ranges = {
                layer: Interval(each.placebos, each.least or 0.0, each.most or 0.0)
                for layer, each in effects.items()
                if each.placebos is not None
            }
            by_layer(axes, ranges, f"{name}, placebos", placebo_style)
        measure = "Pairs lost (%)" if sweep[0].task == PAIRS else "Decisions flipped (%)"
        axes.set(title=f"{sweep[0].title}\n{_scored_on(sweep[0])}", xlabel="Layer edited", ylabel=measure)
    return shared_legend(figure)
