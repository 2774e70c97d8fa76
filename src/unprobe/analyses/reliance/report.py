"""What the report says and shows of amnesic probing."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from unprobe.analyses.reliance.behaviour_report import report_of_behaviours
from unprobe.analyses.reliance.findings import at_positions, finding, nats, scrubbing_key
from unprobe.analyses.reliance.rows import AmnesicRow, AmnesicTagRow, RecoveryRow
from unprobe.analyses.reliance.verdicts import RULE
from unprobe.measure.conditions import Erasure
from unprobe.measure.names import TASK_PREFIX
from unprobe.measure.verdicts import Reason
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, ReportPart, Section, Table
from unprobe.report.context import Context
from unprobe.report.drawing import CONTROL, MAIN, PLACEBO, RESTORED, by_layer, heat_map, panels, shared_legend
from unprobe.report.phrases import layer_name, number
from unprobe.report.rows import Tables

MOST_TAGS = 10


def report_part(tables: Tables, context: Context) -> ReportPart:
    grouped: dict[tuple[Erasure, str, str | None], list[AmnesicRow]] = defaultdict(list)
    for row in _of_language(tables):
        grouped[row.erasure, row.task, row.positions].append(row)
    sweeps = list(grouped.values())
    is_judged = any(row.verdict != Reason.NO_PLACEBOS for row in tables.rows(AmnesicRow))
    sections = [
        Section(
            "Does the model use it?",
            _added_loss(sweeps),
            [_summary(tables), _controls(tables), _worst_tags(tables, sweeps)],
        ),
        Section("Recovery", _recovery(tables)),
    ]
    findings = [
        finding(context, sweep, tables.rows(AmnesicTagRow, erasure, task=task, positions=positions))
        for (erasure, task, positions), sweep in grouped.items()
    ]
    return ReportPart(findings, sections, RULE if is_judged else "") + report_of_behaviours(tables, context)


def _of_language(tables: Tables) -> list[AmnesicRow]:
    return [row for row in tables.rows(AmnesicRow) if row.task.startswith(TASK_PREFIX)]


def _single_layers(sweep: list[AmnesicRow]) -> list[AmnesicRow]:
    return [row for row in sweep if row.is_of_one_layer]


def _worst_layer(sweep: list[AmnesicRow]) -> AmnesicRow:
    return max(_single_layers(sweep), key=lambda row: row.added_loss.value)


def _summary(tables: Tables) -> Table:
    return Table.of(
        "amnesic",
        "Language-model accuracy, and added loss in nats a subword token." + scrubbing_key(_of_language(tables)),
        _of_language(tables),
        {
            "Erasure": lambda row: row.title + at_positions(row.positions),
            "Task": lambda row: row.task,
            "Layer": lambda row: layer_name(row.layer),
            "Untouched %": lambda row: number(row.original_accuracy),
            "Erased %": lambda row: number(row.accuracy),
            "Added loss": lambda row: nats(row.added_loss),
            "Placebos": lambda row: number(row.placebo_added_loss, digits=2, scale=1),
            "Beyond placebos": lambda row: nats(row.loss_beyond_placebos),
            "Verdict": lambda row: row.verdict,
        },
    )


def _controls(tables: Tables) -> Table:
    return Table.of(
        "amnesic_controls",
        "The loss that other controls add, and each edit's squared change to a state, in % of the states' variance.",
        _of_language(tables),
        {
            "Erasure": lambda row: row.title + at_positions(row.positions),
            "Task": lambda row: row.task,
            "Layer": lambda row: layer_name(row.layer),
            "Random": lambda row: nats(row.random_added_loss),
            "Restored": lambda row: nats(row.restored_added_loss),
            "KL": lambda row: number(row.kl, digits=2, scale=1),
            "Change: erased": lambda row: number(row.state_change),
            "placebos": lambda row: number(row.placebo_state_change),
            "random": lambda row: number(row.random_state_change),
        },
    )


def _worst_tags(tables: Tables, sweeps: list[list[AmnesicRow]]) -> Table:
    rows = []
    for worst in map(_worst_layer, sweeps):
        tags = tables.rows(AmnesicTagRow, worst.erasure, task=worst.task, layer=worst.layer, positions=worst.positions)
        rows += sorted(tags, key=lambda row: -row.count * row.added_loss)[:MOST_TAGS]
    return Table.of(
        "amnesic_worst_tags",
        "The tags that add the most loss, at the layer that hurts most.",
        rows,
        {
            "Erasure": lambda row: row.erasure.title,
            "Task": lambda row: row.task,
            "Layer": lambda row: row.layer,
            "Tag": lambda row: row.tag,
            "Subwords": lambda row: row.count,
            "Before %": lambda row: number(row.accuracy_before),
            "After %": lambda row: number(row.accuracy_after),
            "Added loss": lambda row: number(row.added_loss, digits=2, scale=1),
        },
    )


def _placebo_ranges(rows: list[AmnesicRow]) -> dict[int, Interval]:
    return {
        row.layer: Interval(row.placebo_added_loss, row.least_placebo_loss or 0.0, row.most_placebo_loss or 0.0)
        for row in rows
        if row.placebo_added_loss is not None
    }


def _added_loss(sweeps: list[list[AmnesicRow]]) -> list[Chart]:
    def draw() -> Figure:
        figure, grid = panels(len(sweeps), height=2.8)
        for axes, rows in zip(grid, map(_single_layers, sweeps), strict=True):
            by_layer(axes, {row.layer: row.added_loss for row in rows}, "Erased", MAIN, scale=1)
            by_layer(axes, _placebo_ranges(rows), "Placebos, least to most", PLACEBO, scale=1)
            by_layer(axes, {row.layer: row.restored_added_loss for row in rows}, "Gold tag restored", RESTORED, scale=1)
            by_layer(axes, {row.layer: row.random_added_loss for row in rows}, "Random, same rank", CONTROL, scale=1)
            axes.set(
                title=f"{rows[0].title}{at_positions(rows[0].positions)}, {rows[0].task}",
                xlabel="Layer erased",
                ylabel="Added loss (nats a subword)",
            )
        return shared_legend(figure)

    caption = "What erasure inside the model does to its predictions, with paired 95% intervals."
    return [Chart("amnesic", caption, draw, ["amnesic"])] if sweeps else []


def _recovery(tables: Tables) -> list[Chart]:
    maps: dict[tuple[Erasure, str], list[RecoveryRow]] = defaultdict(list)
    for row in tables.rows(RecoveryRow):
        maps[row.erasure, row.task].append(row)

    def draw() -> Figure:
        figure, grid = panels(len(maps), height=3.8)
        for axes, ((erasure, task), rows) in zip(grid, maps.items(), strict=True):
            layers = sorted({row.probed_layer for row in rows})
            values = np.full((len(layers) + 1, len(layers)), np.nan)
            for row in rows:
                values[[None, *layers].index(row.layer), layers.index(row.probed_layer)] = 100 * row.accuracy.value
            names = list(map(str, layers))
            heat_map(axes, values, ["none", *names], names, digits=0, size=min(9, 90 // len(layers)))
            axes.set(title=f"Probing {task} after {erasure.title}", xlabel="Layer probed", ylabel="Layer erased")
        return figure

    caption = "How each concept comes back above an erasure: test accuracy (%) on subwords."
    return [Chart("recovery", caption, draw, ["recovery"])] if maps else []
