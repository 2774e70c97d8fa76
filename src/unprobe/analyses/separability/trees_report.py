"""The structural probe's rows, and what the report says and shows of them."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from unprobe.analyses.probing.verdicts import READS, UNCLEAR
from unprobe.corpus.wording import clip
from unprobe.measure.cells import TEST
from unprobe.measure.conditions import Erasure
from unprobe.measure.sources import MODEL, UNTRAINED, source_named, source_styles
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies, no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import TREE
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import CONTROL, MAIN, blank, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import NOTHING, interval, joined, layer_label, number, percent, sign_in_words
from unprobe.report.rows import Row, Tables

CHAIN, COSTS, NO_COST = "chain", "costs", "no clear cost"
RULE = (
    "A structural probe decodes the tree when its UUAS is above that of a chain of neighbouring words, with the whole "
    "paired 95% interval. An erasure costs the tree when UUAS after it is below that after random directions of the "
    "same rank, and after the same eraser on shuffled labels, in the same way."
)
METHOD = (
    "The structural probe [@hewitt2019structural] has rank 128, and is trained by Adam on the L1 loss until that stops "
    "falling on dev. UUAS is the share of gold edges in the minimum spanning tree, without punctuation."
)


@dataclass(frozen=True)
class TreeRow(Row):
    """One structural probe, or the chain of neighbouring words. The margins are in UUAS."""

    table = "trees"
    eval_set: str
    source: str
    layer: int | None
    is_best: bool
    uuas: Interval | None
    rank_correlation: Interval | None
    verdict: str | None = None
    over_chain: Interval | None = None
    over_layer_0: Interval | None = None
    over_untrained: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES
    task: str = TREE


@dataclass(frozen=True)
class TreeCostRow(Row):
    """UUAS before and after one erasure, and under its controls.

    Only the deepest layer has the untrained model's figures.

    Attributes:
        lost: `random` less `after`.
        beyond_untrained: `lost` less the untrained model's.
    """

    table = "tree_costs"
    layer: int
    erasure: Erasure
    directions_removed: int | None
    verdict: str
    before: Interval
    after: Interval
    random: Interval
    shuffled: Interval
    lost: Interval | None
    untrained_before: Interval | None
    untrained_lost: Interval | None
    beyond_untrained: Interval | None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class ExampleRow(Row):
    """One word of a drawn sentence. `link` is the word that the probe joins it to."""

    table = "tree_examples"
    example: int
    position: int
    word: str
    head: int
    link: int
    is_punctuation: bool


def report_part(tables: Tables, context: Context) -> ReportPart:
    if not (rows := tables.rows(TreeRow)):
        return ReportPart([], [])
    costs = tables.rows(TreeCostRow)
    charts = [Chart("trees", "UUAS by layer, with 95% intervals.", lambda: _draw_layers(rows), ["trees"])]
    if words := tables.rows(ExampleRow):
        caption = "Gold edges above, and the probe's below, dashed where they are wrong."
        charts.append(Chart("tree_examples", caption, lambda: _draw_examples(words), ["tree_examples"]))
    scored = context.rows(rows_scored(tables, TREE))
    findings = [_finding(context, scored, rows, row) for row in rows if row.is_best and row.source == MODEL]
    deepest = max((row.layer for row in costs), default=None)
    findings += [_cost_finding(context, scored, row) for row in costs if row.layer == deepest]
    section = Section("Trees", charts, [_table(rows), _cost_table(costs)])
    baselines = ", layer 0 and the untrained model" if any(row.source == UNTRAINED for row in rows) else ""
    method = f"{METHOD} It is compared with a chain of neighbouring words{baselines}."
    return ReportPart(findings, [section], RULE, method, quotes_corpus=bool(words))


def _table(rows: list[TreeRow]) -> Table:
    return Table.of(
        "trees",
        "The structural probe. The rank correlation is of each word's distances, in sentences of 5 to 50 words.",
        rows,
        {
            "Set": lambda row: row.eval_set,
            "Vectors": lambda row: "Chain of neighbours" if row.source == CHAIN else source_named(row.source).label,
            "Layer": lambda row: NOTHING if row.layer is None else layer_label(row.layer, row.is_best),
            "UUAS %": lambda row: interval(row.uuas),
            "Rank correlation": lambda row: interval(row.rank_correlation, digits=2, scale=1),
            "Verdict": lambda row: row.verdict or NOTHING,
        },
    )


def _cost_table(rows: list[TreeCostRow]) -> Table:
    return Table.of(
        "tree_costs",
        "UUAS after each erasure and its controls, in percent. The loss is beside random directions, in points.",
        rows,
        {
            "Layer": lambda row: row.layer,
            "Erasure": lambda row: row.erasure.title,
            "Before": lambda row: number(row.before.value),
            "After": lambda row: number(row.after.value),
            "Random": lambda row: number(row.random.value),
            "Shuffled": lambda row: number(row.shuffled.value),
            "Lost": lambda row: interval(row.lost),
            "Lost when untrained": lambda row: interval(row.untrained_lost),
            "Verdict": lambda row: row.verdict,
        },
    )


def _finding(context: Context, scored: str, rows: list[TreeRow], best: TreeRow) -> Finding:
    """`scored` says how many rows test has."""
    where = f"at layer {best.layer}" + ("" if best.eval_set == TEST else f", on {best.eval_set}")
    own = [row for row in rows if row.eval_set == best.eval_set]
    baselines = {
        "a chain of neighbouring words": [row for row in own if row.source == CHAIN],
        "layer 0": [row for row in own if (row.source, row.layer) == (MODEL, 0) and best.layer],
        "the untrained model": [row for row in own if row.source == UNTRAINED and row.is_best],
    }
    beside = joined(
        [f"{percent(row.uuas.value)} for {title}" for title, found in baselines.items() for row in found if row.uuas]
    )
    verdicts = {READS: "decodes the tree", UNCLEAR: "does not clearly do better than a chain of neighbouring words"}
    claim = no_verdict(f"on the tree {where}", str(best.verdict))
    if best.verdict in verdicts:
        uuas = as_published(best.uuas, scored if best.eval_set == TEST else "", unit="%")
        claim = context.claim(f"A structural probe {verdicts[best.verdict]} {where}", f"UUAS is {uuas}", beside)
    for title, margin in (("layer 0", best.over_layer_0), ("the untrained model", best.over_untrained)):
        claim += f" It is {sign_in_words(margin)} {title}." if margin and best.verdict == READS else ""
    summary = f"The rank correlation of distances is {interval(best.rank_correlation, digits=2, scale=1)}."
    return Finding(claim, summary + best.without_copies.sentence("UUAS", unit="%"), summary).of(best)


def _cost_finding(context: Context, scored: str, row: TreeCostRow) -> Finding:
    claims = {
        COSTS: "costs the tree more than its controls do",
        NO_COST: "does not clearly cost the tree more than its controls do",
    }
    claim = no_verdict(f"on what {row.erasure.title} costs the tree", row.verdict)
    if row.verdict in claims:
        claim = context.claim(
            f"At layer {row.layer}, {row.erasure.title} {claims[row.verdict]}",
            f"UUAS is then {as_published(row.after, scored, unit='%')}",
            f"{percent(row.random.value)} after removing as many random directions",
        )
    text = f"UUAS goes from {percent(row.before.value)} to {percent(row.after.value)}. "
    text += f"Beside random directions, that is a loss of {interval(row.lost, unit=' points')}."
    if row.untrained_before and (margin := row.beyond_untrained):
        how = "more" if margin.low > 0 else "less" if margin.high < 0 else "not clearly more"
        claim += f" It costs {how} than in the untrained model." if row.verdict == COSTS else ""
        text += (
            f" The untrained model loses {interval(row.untrained_lost)} of its {percent(row.untrained_before.value)}."
        )
    return Finding(claim, text, text if row.erasure.given is None else None).of(row)


def _draw_layers(rows: list[TreeRow]) -> Figure:
    figure, (axes,) = panels(1, height=2.8)
    on_test = [row for row in rows if row.eval_set == TEST]
    for source, style in source_styles([]).items():
        own = {row.layer: row.uuas for row in on_test if row.source == source and row.layer is not None and row.uuas}
        by_layer(axes, dict(sorted(own.items())), source_named(source).label, style)
    for chain in (row.uuas for row in on_test if row.source == CHAIN and row.uuas):
        axes.axhline(100 * chain.value, color=CONTROL["color"], linestyle=":", label="Chain of neighbours")
    axes.set(title="The structural probe", ylabel="Test UUAS (%)")
    return shared_legend(figure)


def _draw_examples(words: list[ExampleRow]) -> Figure:
    numbers = list(dict.fromkeys(word.example for word in words))
    figure = blank(11, 2.2 * len(numbers))
    for example, (axes,) in zip(numbers, figure.subplots(len(numbers), 1, squeeze=False), strict=True):
        _draw_tree(axes, [word for word in words if word.example == example])
    return figure


def _draw_tree(axes: Axes, words: list[ExampleRow]) -> None:
    counted = {word.position for word in words if not word.is_punctuation}
    gold, found = ({tuple(sorted((word.position, getattr(word, end)))) for word in words} for end in ("head", "link"))
    for word in words:
        axes.text(word.position, 0, clip(word.word, 14), ha="center", va="center", fontsize=8)
    for edges, side in ((gold, 1), (found, -1)):
        for left, right in (edge for edge in edges if counted.issuperset(edge)):
            is_right = (left, right) in gold
            colour = "#000000" if side > 0 else MAIN["color"] if is_right else series_style(0)["color"]
            shape = ((left + right) / 2, 0.35 * side), right - left, (right - left) ** 0.5
            axes.add_patch(
                Arc(
                    *shape,
                    theta1=0 if side > 0 else 180,
                    theta2=180 if side > 0 else 360,
                    color=colour,
                    linestyle="-" if is_right else "--",
                )
            )
    axes.set(xlim=(0.3, len(words) + 0.7), ylim=(-2.5, 2.5))
    axes.set_axis_off()
