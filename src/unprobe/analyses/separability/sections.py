"""The sections of the report on separability, with their tables."""

from itertools import combinations

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.separability import figures
from unprobe.analyses.separability.paper import beside_the_paper
from unprobe.analyses.separability.rows import AuditRow, SeparabilityRow
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.erasers.methods import METHODS
from unprobe.measure.sources import MODEL, source_named, source_styles
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, Section, Table
from unprobe.report.drawing import CONTROL, ITS_MARK, MAIN, Style, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import NOTHING, decimal, interval, number

BASELINE_STEP = 0.03
"""The baselines all stand at the deepest layer, so each is drawn this share of the axis further right."""


def _beside_baselines(shown: SeparabilityView) -> Section:
    return Section("Separability", [*_shares_lost(shown), *_overlap(shown)], [_table(shown)])


def _table(shown: SeparabilityView) -> Table:
    return Table.of(
        "separability",
        "The share lost to conditional erasure, the overlap of the subspaces, and what plain erasure costs.",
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


def _shares_lost(shown: SeparabilityView) -> list[Chart]:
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
            axes.set(
                title=f"Erasing {erased}", xlabel=f"Share of {task}'s margin lost (%)", ylim=(len(rows) - 0.5, -0.5)
            )
        return shared_legend(figure)

    caption = f"What erasing one task costs the other at layer {shown.focus}, with 95% intervals."
    return [Chart("separability", caption, draw, ["separability"])] if pairs else []


def _dots(axes: Axes, shares: list[Interval | None], label: str, style: Style) -> None:
    for place, share in enumerate(shares):
        if share:
            axes.hlines(place, 100 * share.low, 100 * share.high, color=style["color"])
            axes.plot(100 * share.value, place, label=label, color=style["color"], marker=style["marker"], ls="")


def _overlap(shown: SeparabilityView) -> list[Chart]:
    pairs = {
        (first, second): rows
        for first, second in combinations(shown.tasks, 2)
        if (rows := [row for row in shown.separability(erased=first, task=second) if row.overlap])
    }

    def draw() -> Figure:
        figure, grid = panels(len(pairs), height=2.8)
        for axes, ((first, second), rows) in zip(grid, pairs.items(), strict=True):
            _draw_overlaps(axes, rows)
            axes.set(title=f"The subspaces of {first} and {second}", ylabel="Mean squared cosine", ylim=(0, None))
        return shared_legend(figure)

    caption = "The overlap of two subspaces, each measured on its own half of train, with 95% intervals."
    return [Chart("overlap", caption, draw, ["separability"])] if pairs else []


def _draw_overlaps(axes: Axes, rows: list[SeparabilityRow]) -> None:
    layers = sorted({row.layer for row in rows})
    step = BASELINE_STEP * (layers[-1] - layers[0])
    for position, (name, style) in enumerate(source_styles(row.source for row in rows).items()):
        own = {row.layer + position * step: row for row in rows if row.source == name}
        overlaps = {place: row.overlap for place, row in own.items() if row.overlap}
        by_layer(axes, overlaps, source_named(name).label, style, scale=1)
        chances, line = [row.chance or 0.0 for row in own.values()], ":" if name == MODEL else ""
        if overlaps:
            axes.plot(list(own), chances, "_", label="Chance", color=CONTROL["color"], ms=12, ls=line, gid=ITS_MARK)
    axes.set_xticks(layers[:: -(-len(layers) // 16)])


def sections(shown: SeparabilityView) -> list[Section]:
    paper, path = beside_the_paper(shown), Section("Directions removed", figures.directions_removed(shown))
    return [
        *([*paper, path] if paper else []),
        _beside_baselines(shown),
        Section("Accuracy by layer", figures.accuracy_by_layer(shown), [_verdicts(shown)]),
        Section("Erased by probed", figures.erased_by_probed(shown), [_scores(shown)]),
        *([] if paper else [path]),
        Section("Tags that suffer most", figures.worst_tags(shown), [_tags(shown)]),
        Section("What the erasers leave", figures.what_an_mlp_decodes(shown), [_audits(shown)]),
    ]


def _verdicts(shown: SeparabilityView) -> Table:
    return Table.of(
        "verdicts",
        "What each erasure costs the other tasks.",
        [row for erasure in shown.erasures for row in shown.verdicts(erasure)],
        {
            "Erasure": lambda row: row.title,
            "Probed": lambda row: row.task,
            "Layer": lambda row: row.layer,
            "Original %": lambda row: number(row.original),
            "Random %": lambda row: number(row.random.value),
            "Erased %": lambda row: interval(row.accuracy),
            "Share lost %": lambda row: interval(row.share_lost),
            "Verdict": lambda row: row.verdict,
        },
    )


def _scores(shown: SeparabilityView) -> Table:
    header = ["Vectors", "Task", "Directions", "Accuracy %", "Change, points", "Macro-F1 %", "Cross-entropy"]
    lines = [
        [
            f"{title}, seed {row.seed}" if row.eraser == "random" else title,
            row.task,
            NOTHING if row.directions_removed is None else str(row.directions_removed),
            interval(row.accuracy),
            interval(row.change),
            interval(row.metrics.get("macro_f1")),
            interval(row.metrics.get("cross_entropy"), digits=2, scale=1),
        ]
        for title, rows in shown.conditions()
        for row in rows
    ]
    return Table("scores", f"Every probe at layer {shown.focus}, with 95% intervals.", header, lines)


def _tags(shown: SeparabilityView) -> Table:
    return Table.of(
        "worst_tags",
        f"The tags that lose the most test items at layer {shown.focus}.",
        [row for rows in shown.worst_tags() for row in rows],
        {
            "Erasure": lambda row: row.erasure.title,
            "Probed": lambda row: row.task,
            "Tag": lambda row: row.tag,
            "Test count": lambda row: row.count,
            "Recall before %": lambda row: number(row.recall_before),
            "Recall after %": lambda row: number(row.recall_after),
        },
    )


def _audits(shown: SeparabilityView) -> Table:
    return Table.of(
        "audits",
        f"What is left of the erased task on test, at layer {shown.focus}. Conditional LEACE is meant to leave some.",
        shown.tables.rows(AuditRow, layer=shown.focus),
        {
            "Erasure": lambda row: row.erasure.title,
            "Directions": lambda row: NOTHING if row.rank is None else row.rank,
            "Variance changed %": lambda row: number(row.variance_changed),
            "Majority %": lambda row: number(row.majority),
            "Refitted on held-out %": lambda row: number(row.refit_accuracy),
            "MLP %": lambda row: number(row.mlp_accuracy),
            "Nearest neighbours %": lambda row: number(row.nonlinear_accuracy),
            "Fitted on the eraser's rows %": lambda row: number(row.linear_accuracy),
            "Its largest class AUC": lambda row: number(row.largest_class_auc, digits=2, scale=1),
        },
    )
