"""The tables of units, heads and sparse probes, and what the report says and shows of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from unprobe.analyses.labels import BaselineRow
from unprobe.analyses.probing.verdicts import INVERTED, READS, UNCLEAR
from unprobe.corpus.wording import count
from unprobe.measure.cells import TEST
from unprobe.measure.sources import MODEL, TFIDF, source_named, source_styles
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.models.spec import HEADS, NEURONS
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import CONTROL, MAIN, by_layer, panels, shared_legend
from unprobe.report.phrases import interval, joined, number, percent, sign_in_words
from unprobe.report.rows import Row, Tables

UNITS_SHOWN, MOST_NUMBERED_HEADS = 10, 16
NEARLY = 0.9


@dataclass(frozen=True)
class UnitRow(Row):
    """One of a task's best 20,000 neurons, heads or columns.

    Attributes:
        rank, score: Its rank from 1 over all layers, and the score that gave it, on the saved probe's training rows.
        highest_in, auc: The class in which it is highest, and its AUC for that class against the rest. A head has its
            own probe's AUC, for two classes. With a single split this is measured on test. Under cross-validation it is
            measured on the rows that ranked the unit, so it is optimistic and the report leaves it out.
        best_rank, worst_rank: The range of its rank over the folds. A single split's train is cut into five for this.
    """

    table = "units"
    task: str
    site: str | None
    layer: int
    unit: int
    rank: int
    auc: float | None
    score: float
    highest_in: str | None
    best_rank: int
    worst_rank: int

    @property
    def noun(self) -> str:
        return "neuron" if self.site == NEURONS else "head" if self.site == HEADS else "dimension"


@dataclass(frozen=True)
class SparseRow(Row):
    """A probe on `top_k` units, at the best layer for that many. Only a probe on one unit has its own `verdict`.

    Attributes:
        over_untrained: Its margin in accuracy over the same search of the untrained model.
        stability: The share of that layer's best `top_k` units that a fold also chooses, on average.
    """

    table = "sparse"
    source: str
    task: str
    top_k: int
    layer: int
    accuracy: Interval
    auc: Interval | None
    majority: float | None
    verdict: str | None
    over_untrained: Interval | None
    stability: float | None


@dataclass(frozen=True)
class HeadRow(Row):
    """A linear probe on one head. The last four columns describe the whole search, and only the best head has them.

    Attributes:
        searched_accuracy: The accuracy when the head is chosen without the rows that are scored.
        stability: The share of the folds that choose this head.
    """

    table = "heads"
    source: str
    task: str
    layer: int
    head: int
    is_best: bool
    is_near_best: bool
    accuracy: Interval
    auc: Interval | None
    majority: float | None
    converged: bool | None
    searched_accuracy: Interval | None
    verdict: str | None
    over_untrained: Interval | None
    stability: float | None


def report_part(tables: Tables, context: Context, cross_validates: bool) -> ReportPart:
    sparse, heads = tables.rows(SparseRow), tables.rows(HeadRow, source=MODEL)
    units = tables.rows(UnitRow)
    claim = partial(_claim, tables, context)
    findings = [_of_a_head(row, heads, claim) for row in heads if row.is_best] or [*_of_one_unit(sparse, units, claim)]
    charts = []
    if heads:
        caption = "Each head's own probe. The framed one did best on dev, so its accuracy here may be too high."
        charts.append(Chart("heads", caption, lambda: _heat_maps(heads), ["heads"]))
    if len({row.top_k for row in sparse}) > 1:
        caption = "A probe on the k best units of the best layer, with 95% intervals."
        charts.append(Chart("sparse", caption, lambda: _curves(sparse), ["sparse"]))
    if units and not heads:
        caption = f"The {UNITS_SHOWN} units of each layer whose variance the classes best explain."
        charts.append(Chart("units", caption, lambda: _by_layer(units), ["units"]))
    shown = [_top_units([row for row in units if row.rank <= UNITS_SHOWN], cross_validates), _by_top_k(sparse)]
    return ReportPart(findings, [Section("Which units", charts, shown)], method=_method(sparse, heads))


def _method(sparse: list[SparseRow], heads: list[HeadRow]) -> str:
    text = "Units are ranked by the share of their variance that the classes explain."
    if heads:
        text += " Each head also gets its own linear probe."
    if sizes := sorted({row.top_k for row in sparse}):
        text += " A sparse probe [@gurnee2023haystack] is a logistic regression on a layer's k best units, for k = "
        text += f"{joined(list(map(str, sizes)))}."
    text += " The units and their layer are chosen without the rows that are scored."
    if any(row.over_untrained for row in sparse) or any(row.over_untrained for row in heads):
        text += " The untrained model gets the same search."
    return text


def _claim(tables: Tables, context: Context, noun: str, row: SparseRow | HeadRow, best: str) -> str:
    verdicts = {
        READS: f"One {noun} is enough to decode {row.task}, and the best is {best}",
        UNCLEAR: f"No single {noun} clearly decodes {row.task}, once the search for it is allowed for",
        INVERTED: f"The probe on the best {noun} for {row.task} is inverted, or well below chance on test",
    }
    if row.verdict is None or row.verdict not in verdicts:
        return no_verdict(f"on the best {noun} for {row.task}", row.verdict or "")
    accuracy = row.searched_accuracy if isinstance(row, HeadRow) else row.accuracy
    figure = as_published(accuracy, context.rows(rows_scored(tables, row.task)), unit="%")
    baselines = {"the majority class": row.majority or 0}
    if accuracy and row.over_untrained:
        baselines["the same search of the untrained model"] = accuracy.value - row.over_untrained.value
    for each in tables.rows(BaselineRow, task=row.task, baseline=TFIDF, eval_set=TEST):
        baselines[source_named(TFIDF).title] = each.metrics["accuracy"].value
    strongest = max(baselines, key=baselines.__getitem__)
    against = f"{percent(baselines[strongest])} for {strongest}"
    return context.claim(verdicts[row.verdict], f"a probe on one {noun} has an accuracy of {figure}", against)


def _scores(noun: str, row: SparseRow | HeadRow) -> str:
    text = f"The {noun} is chosen without the rows that are scored."
    if margin := row.over_untrained:
        text += f" The majority class gives {percent(row.majority)}."
        text += f" The probe is {sign_in_words(margin)} the same search of the untrained model: "
        text += f"the margin is {interval(margin, unit=' points')}."
    return text


def _of_one_unit(sparse: list[SparseRow], units: list[UnitRow], claim: Callable[..., str]) -> Iterator[Finding]:
    firsts = {unit.task: unit for unit in units if unit.rank == 1}
    for row in (row for row in sparse if row.verdict and row.task in firsts):
        first = firsts[row.task]
        # The accuracy is that of the layer which dev chose, so the unit that is named must be of that layer too.
        unit = next((each for each in units if (each.task, each.layer) == (row.task, row.layer)), None)
        best = f"{unit.noun} {unit.unit} of layer {row.layer}" if unit else f"in layer {row.layer}"
        stated, text = claim(first.noun, row, best), _scores(first.noun, row)
        if row.verdict == READS:
            named = f"{first.noun} {first.unit} of layer {first.layer}"
            if unit is not first:
                stated += f" By the share of its variance that the classes explain, {named} ranks first."
            ranks = (
                "first in every fold" if first.worst_rank == 1 else f"{first.best_rank} to {first.worst_rank} by fold"
            )
            text += f" {named.capitalize()} is highest in “{first.highest_in}”, and ranks {ranks}."
            if rivals := sum(other.task == row.task and other.score >= NEARLY * first.score for other in units) - 1:
                text += f" Within a tenth of its score: {count(rivals, f'other {first.noun}')}."
        yield Finding(stated, text, summary=text).of(row)


def _of_a_head(row: HeadRow, heads: list[HeadRow], claim: Callable[..., str]) -> Finding:
    text = _scores("head", row)
    if row.verdict == READS and row.stability is not None:
        text += f" The best head is chosen in {percent(row.stability, 0)} of the folds."
    rivals = sum(other.task == row.task and other.is_near_best and not other.is_best for other in heads)
    if row.verdict == READS and rivals:
        text += f" Not clearly worse: {count(rivals, 'other head')}."
    return Finding(claim("head", row, f"head {row.head} of layer {row.layer}"), text, summary=text).of(row)


def _top_units(rows: list[UnitRow], cross_validates: bool) -> Table:
    """Under cross-validation the AUC is of the rows that ranked the unit, so noise would seem to have a good one."""
    return Table.of(
        "units",
        "The units of all layers whose variance the classes best explain.",
        rows,
        {
            "Task": lambda row: row.task,
            "Rank": lambda row: row.rank,
            "Layer": lambda row: row.layer,
            "Unit": lambda row: row.unit,
            **({"Highest in": lambda row: row.highest_in} if any(row.highest_in for row in rows) else {}),
            **({} if cross_validates else {"Test AUC": lambda row: number(row.auc, digits=2, scale=1)}),
            "Rank by fold": lambda row: f"{row.best_rank} to {row.worst_rank}",
        },
    )


def _by_top_k(rows: list[SparseRow]) -> Table:
    return Table.of(
        "sparse",
        "A probe on the k best units. Stability is the share of them that a fold chooses too.",
        rows,
        {
            "Task": lambda row: row.task,
            "Vectors": lambda row: source_named(row.source).label,
            "k": lambda row: row.top_k,
            "Best layer": lambda row: row.layer,
            "Accuracy %": lambda row: interval(row.accuracy),
            "Stability %": lambda row: number(row.stability, digits=0),
        },
    )


def _by_layer(rows: list[UnitRow]) -> Figure:
    tasks = list(dict.fromkeys(row.task for row in rows))
    figure, grid = panels(len(tasks), height=2.8)
    for axes, task in zip(grid, tasks, strict=True):
        ranked = [row for row in rows if row.task == task]
        for layer in {row.layer for row in ranked}:
            scores = [100 * row.score for row in ranked if row.layer == layer][:UNITS_SHOWN]
            axes.plot([layer] * len(scores), scores, "o", color=MAIN["color"], alpha=0.6)
        first = ranked[0]
        axes.annotate(
            f"{first.noun} {first.unit}",
            (first.layer, 100 * first.score),
            (0, 5),
            textcoords="offset points",
            ha="center",
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.margins(x=0.15)
        axes.set(title=task, xlabel="Layer", ylabel="Variance explained (%)", ylim=(0, 108))
    return shared_legend(figure)


def _curves(rows: list[SparseRow]) -> Figure:
    majorities, sizes = {row.task: row.majority for row in rows}, sorted({row.top_k for row in rows})
    figure, grid = panels(len(majorities), height=2.8)
    for axes, (task, majority) in zip(grid, majorities.items(), strict=True):
        for name, style in source_styles(row.source for row in rows).items():
            own = {row.top_k: row.accuracy for row in rows if (row.task, row.source) == (task, name)}
            by_layer(axes, own, source_named(name).label, style)
        axes.axhline(100 * (majority or 0), color=CONTROL["color"], linestyle=":", label="Majority")
        axes.set(title=task, xlabel="Units (k)", ylabel="Test accuracy (%)", xscale="log")
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.minorticks_off()
    return shared_legend(figure)


def _heat_maps(rows: list[HeadRow]) -> Figure:
    """The scale starts at the majority class's accuracy, so that noise stays dark."""
    majorities, layers = {row.task: row.majority for row in rows}, sorted({row.layer for row in rows})
    figure, grid = panels(len(majorities), height=max(2.8, 0.14 * len(layers)))
    for axes, (task, majority) in zip(grid, majorities.items(), strict=True):
        values = np.full((len(layers), 1 + max(row.head for row in rows)), np.nan)
        least = min(100 * (majority or 0), 99)
        for row in (row for row in rows if row.task == task):
            values[(place := layers.index(row.layer)), row.head] = value = 100 * row.accuracy.value
            if max(values.shape) <= MOST_NUMBERED_HEADS:
                ink = "white" if value < (least + 100) / 2 else "black"
                axes.text(row.head, place, f"{value:.0f}", ha="center", va="center", color=ink, fontsize=7)
            if row.is_best:
                axes.add_patch(Rectangle((row.head - 0.5, place - 0.5), 1, 1, fill=False, ec="#cc0000", lw=2))
        image = axes.imshow(values, cmap="cividis", vmin=least, vmax=100, aspect="auto", origin="lower")
        figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="Test accuracy (%)")
        axes.set_yticks(range(len(layers)), list(map(str, layers)))
        axes.xaxis.set_major_locator(MaxNLocator(16, integer=True))
        axes.set(title=task, xlabel="Head", ylabel="Layer")
        axes.grid(False)
    return shared_legend(figure)
