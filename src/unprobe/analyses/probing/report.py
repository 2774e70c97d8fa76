"""What the report says and shows of probing."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome
from unprobe.analyses.labels import draw_surface_baselines
from unprobe.analyses.probing.findings import baselines_of, findings
from unprobe.analyses.probing.numbers import report_of_numbers
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.tables import BaselineProbeRow, ReadabilityRow, SelectivityRow
from unprobe.analyses.probing.verdicts import RULE, margin_in_words
from unprobe.measure.conditions import UNTOUCHED
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import INDEPENDENT, MODEL, source_named, source_styles
from unprobe.measure.tables import ResultRow
from unprobe.report.content import Chart, ReportPart, Section, Table
from unprobe.report.drawing import CONTROL, ORIGINAL, by_layer, panels, series_style, shared_legend
from unprobe.report.phrases import interval, layer_label, number
from unprobe.report.rows import Tables

SEARCHED = " The best layer's row scores each fold at the layer that it chose itself. The figure has that layer's own."


def focus_of(tables: Tables) -> int | None:
    """The layer whose erasures are shown in detail: the deepest, so that it is not chosen by its results."""
    return max((row.layer for row in tables.rows(ResultRow, **UNTOUCHED.columns, probe=LINEAR)), default=None)


def report_part(outcome: Outcome[ProbingSpec]) -> ReportPart:
    tables, rows = outcome.tables, outcome.tables.rows(ReadabilityRow)
    sections = [
        Section("Probing", [*_by_layer(tables, rows), *_by_kind(rows)], [_readability(rows), _baselines(tables)]),
        Section("The control task", tables=[_selectivity(tables)], is_supporting=True),
    ]
    rule = RULE if tables.rows(ReadabilityRow) else ""
    return ReportPart(list(findings(outcome)), sections, rule) + report_of_numbers(outcome)


def draw_baselines(axes: Axes, tables: Tables, task: str) -> None:
    rows = baselines_of(tables, task)
    for source, style in source_styles(row.source for row in rows).items():
        by_layer(
            axes,
            {row.layer: row.at_layer or row.accuracy for row in rows if row.source == source},
            source_named(source).label,
            style,
        )


def _by_layer(tables: Tables, rows: list[ReadabilityRow]) -> list[Chart]:
    tasks = list(dict.fromkeys(row.task for row in rows if row.probe == LINEAR))

    def draw() -> Figure:
        figure, grid = panels(len(tasks), height=2.8)
        for axes, task in zip(grid, tasks, strict=True):
            own = [row for row in rows if (row.task, row.probe) == (task, LINEAR)]
            by_layer(
                axes, {row.layer: row.at_layer or row.accuracy for row in own}, source_named(MODEL).label, ORIGINAL
            )
            draw_baselines(axes, tables, task)
            draw_surface_baselines(axes, tables, task, "accuracy", scale=100)
            axes.axhline(100 * own[0].majority, color=CONTROL["color"], linestyle=":", label="Majority")
            axes.set(title=task, ylabel="Test accuracy (%)")
        return shared_legend(figure)

    caption = "The linear probe's accuracy beside its baselines, with 95% intervals."
    return [Chart("readability", caption, draw, ["readability", "references", "baselines"])] if tasks else []


def _by_kind(rows: list[ReadabilityRow]) -> list[Chart]:
    tasks, kinds = (list(dict.fromkeys(names)) for names in ([row.task for row in rows], [row.probe for row in rows]))

    def draw() -> Figure:
        figure, grid = panels(len(tasks), height=2.8)
        for axes, task in zip(grid, tasks, strict=True):
            for position, kind in enumerate(kinds):
                accuracies = {
                    row.layer: row.at_layer or row.accuracy for row in rows if (row.task, row.probe) == (task, kind)
                }
                by_layer(axes, accuracies, kind, ORIGINAL if kind == LINEAR else series_style(position - 1))
            axes.set(title=task, ylabel="Test accuracy (%)")
        return shared_legend(figure)

    caption = "Each kind of probe on the model's vectors, with 95% intervals."
    return [Chart("probes", caption, draw, ["readability"])] if len(kinds) > 1 else []


def _readability(rows: list[ReadabilityRow]) -> Table:
    has_copies = any(row.without_copies.score for row in rows)
    is_searched = any(row.at_layer not in (None, row.accuracy) for row in rows)
    return Table.of(
        "readability",
        "Each probe on the model's own vectors. The loss saved is in nats, beside guessing by frequency."
        + (SEARCHED if is_searched else ""),
        rows,
        {
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "Layer": lambda row: layer_label(row.layer, row.is_best),
            "Accuracy %": lambda row: interval(row.accuracy),
            "Majority %": lambda row: number(row.majority),
            "AUC": lambda row: interval(row.auc, digits=2, scale=1),
            "Loss saved": lambda row: interval(row.loss_saved, digits=2, scale=1),
            **({"Accuracy without copies %": lambda row: interval(row.without_copies.score)} if has_copies else {}),
            "Verdict": lambda row: row.verdict,
        },
    )


def _baselines(tables: Tables) -> Table:
    return Table.of(
        "references",
        "The same probe on each baseline, and the model's margin over it at that layer.",
        [row for row in tables.rows(BaselineProbeRow) if row.source != INDEPENDENT],
        {
            "Task": lambda row: row.task,
            "Probe": lambda row: row.probe,
            "Baseline": lambda row: source_named(row.source).label,
            "Layer": lambda row: row.layer,
            "Accuracy %": lambda row: interval(row.at_layer or row.accuracy),
            "The model's margin": lambda row: margin_in_words(row.model_lead, row.measure),
        },
    )


def _selectivity(tables: Tables) -> Table:
    return Table.of(
        "selectivity",
        "The same probe on a random tag for each word type. Low selectivity means that it can memorise words.",
        tables.rows(SelectivityRow),
        {
            "Layer": lambda row: row.layer,
            "Task": lambda row: row.task,
            "Accuracy %": lambda row: number(row.accuracy),
            "Control task %": lambda row: number(row.control_accuracy),
            "Selectivity, points": lambda row: interval(row.selectivity),
        },
    )
