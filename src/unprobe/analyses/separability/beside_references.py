"""The section of the report that sets the model's separability beside its references'."""

from itertools import combinations

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.separability.rows import SeparabilityRow
from unprobe.analyses.separability.shown import Shown
from unprobe.erasers.methods import METHODS
from unprobe.measure.sources import MODEL, source_named, source_styles
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, Section, Table
from unprobe.report.drawing import CONTROL, ITS_MARK, MAIN, Style, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import decimal, interval, number

REFERENCE_STEP = 0.03
"""The references all stand at the deepest layer, so each is drawn this share of the axis further right."""


def section(shown: Shown) -> Section:
    return Section("Separability", [*_shares_lost(shown), *_overlap(shown)], [_table(shown)])


def _table(shown: Shown) -> Table:
    return Table.of(
        "separability",
        "The share lost to conditional erasure, the overlap of the codes, and what plain erasure costs.",
        shown.separability(),
        {
            "Erased": lambda row: row.erased,
            "Probed": lambda row: row.task,
            "Vectors": lambda row: source_named(row.source).label,
            "Layer": lambda row: row.layer,
            "Share lost %": lambda row: interval(row.share_lost),
            "Overlap": lambda row: decimal(row.overlap),
            "Chance": lambda row: decimal(row.chance),
            "Verdict": lambda row: row.verdict,
            "Plain cost %": lambda row: number(row.cost.value if row.cost else None),
        },
    )


def _shares_lost(shown: Shown) -> list[Chart]:
    pairs = {
        (row.erased, row.task): shown.separability(layer=shown.focus, erased=row.erased, task=row.task)
        for row in shown.separability(source=MODEL, layer=shown.focus)
        if row.share_lost
    }

    def draw() -> Figure:
        figure, grid = panels(len(pairs), height=2)
        for axes, ((erased, task), rows) in zip(grid, pairs.items(), strict=True):
            _dots(axes, [row.share_lost for row in rows], "Only what it adds beyond the other", series_style(2))
            if shown.exact:
                _dots(axes, [row.cost for row in rows], f"All of it, by {METHODS[shown.exact].title}", MAIN)
            axes.set_yticks(range(len(rows)), [source_named(row.source).label for row in rows])
            axes.set(title=f"Erasing {erased}", xlabel=f"Share of {task}'s lead lost (%)", ylim=(len(rows) - 0.5, -0.5))
        return shared_legend(figure)

    caption = f"What erasing one task costs the other at layer {shown.focus}, with 95% intervals."
    return [Chart("separability", caption, draw)] if pairs else []


def _dots(axes: Axes, shares: list[Interval | None], label: str, style: Style) -> None:
    for place, share in enumerate(shares):
        if share:
            axes.hlines(place, 100 * share.low, 100 * share.high, color=style["color"])
            axes.plot(100 * share.value, place, label=label, color=style["color"], marker=style["marker"], ls="")


def _overlap(shown: Shown) -> list[Chart]:
    pairs = {
        (first, second): rows
        for first, second in combinations(shown.tasks, 2)
        if (rows := [row for row in shown.separability(erased=first, task=second) if row.overlap])
    }

    def draw() -> Figure:
        figure, grid = panels(len(pairs), height=2.8)
        for axes, ((first, second), rows) in zip(grid, pairs.items(), strict=True):
            _draw_overlaps(axes, rows)
            axes.set(title=f"The codes of {first} and {second}", ylabel="Mean squared cosine", ylim=(0, None))
        return shared_legend(figure)

    caption = "The overlap of two codes, each measured on its own half of train, with 95% intervals."
    return [Chart("overlap", caption, draw)] if pairs else []


def _draw_overlaps(axes: Axes, rows: list[SeparabilityRow]) -> None:
    layers = sorted({row.layer for row in rows})
    step = REFERENCE_STEP * (layers[-1] - layers[0])
    for position, (name, style) in enumerate(source_styles(row.source for row in rows).items()):
        own = {row.layer + position * step: row for row in rows if row.source == name}
        overlaps = {place: row.overlap for place, row in own.items() if row.overlap}
        by_layer(axes, overlaps, source_named(name).label, style, scale=1)
        chances, line = [row.chance or 0.0 for row in own.values()], ":" if name == MODEL else ""
        if overlaps:
            axes.plot(list(own), chances, "_", label="Chance", color=CONTROL["color"], ms=12, ls=line, gid=ITS_MARK)
    axes.set_xticks(layers[:: -(-len(layers) // 16)])
