"""Minimum description length: how briefly each layer lets the training labels be sent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome
from unprobe.analyses.probing.cells import AfterProbing
from unprobe.analyses.probing.online_code import Code, OnlineCode, frequency_bits
from unprobe.analyses.probing.spec import InformationSpec
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Job
from unprobe.measure.on_arrays import job_name, layer_inputs
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import INDEPENDENT, MODEL, source_named, source_styles
from unprobe.measure.tables import NOT_CONVERGED, WarningRow
from unprobe.measure.workspace import Subject
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.drawing import CONTROL, by_layer, panels, shared_legend
from unprobe.report.rows import Row

METHOD = (
    "The online code length [@voita2020mdl] is that of the training labels, sent in eleven growing parts, each with a "
    "linear probe fitted on those before it. It is for one order of the rows, and has no interval."
)


@dataclass(frozen=True)
class CodeLengthRow(Row):
    """The description length of one task's labels, given one layer.

    Attributes:
        compression: `uniform_bits` divided by `bits`.
        frequency_bits: The length of the same code with no vectors.
    """

    table = "mdl"
    source: str
    layer: int
    task: str
    is_shortest: bool
    bits: float
    compression: float
    uniform_bits: float
    frequency_bits: float
    converged: bool

    @property
    def frequency_compression(self) -> float:
        return self.uniform_bits / self.frequency_bits


class CodeLength(AfterProbing[InformationSpec]):
    own_keys = ("mdl",)

    def __init__(self, spec: InformationSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        if not spec.class_tasks:
            raise UnprobeError("--mdl gives the code length of classes, and every task is numeric.")

    @staticmethod
    def is_asked(spec: InformationSpec) -> bool:
        return spec.probing and spec.mdl

    def _sources(self, results: Results) -> list[str]:
        return [MODEL, *(source for source in results.workspace.baselines if source != INDEPENDENT)]

    def _job(self, results: Results, source: str, layer: int, task: str) -> Job[Code]:
        grid, seed = tuple(self.spec.C) if self.spec.C else None, self.spec.seeds[0]
        name = job_name(layer, source, f"code length of {task}")
        return Job(name, lambda _: OnlineCode(layer_inputs(results.workspace, layer, source), task, seed, grid))

    def cells(self, results: Results) -> Iterator[Job[Any]]:
        for source, layer, task in product(self._sources(results), self.layers, self.spec.class_tasks):
            yield self._job(results, source, layer, task)

    def tables(self, results: Results) -> Iterator[Row]:
        for name, source in product(self.spec.class_tasks, self._sources(results)):
            labels = results.workspace.labels.subset(name)
            task = labels.in_fold(labels.folds.saved, dev_apart=True).task(name)
            uniform = len(task.train.y) * math.log2(len(task.trained_classes))
            by_frequency = frequency_bits(task.train, self.spec.seeds[0])
            jobs = {layer: self._job(results, source, layer, name) for layer in self.layers}
            codes = {layer: results.done[job] for layer, job in jobs.items() if job in results.done}
            shortest = min(codes, key=lambda layer: sum(codes[layer].bits), default=None)
            for layer, code in codes.items():
                yield CodeLengthRow(
                    source,
                    layer,
                    name,
                    is_shortest=layer == shortest,
                    bits=sum(code.bits),
                    compression=uniform / sum(code.bits),
                    uniform_bits=uniform,
                    frequency_bits=by_frequency,
                    converged=code.converged,
                )
                if not code.converged:
                    subject = f"code length of {name} in {source_named(source).title}"
                    yield WarningRow(layer, "not converged", subject, f"One of its probes {NOT_CONVERGED}")

    def disk_needed(self, labels: Rows) -> int:
        """A shuffled copy of one layer's training rows."""
        return 4 * len(labels) * self.subject.model.width

    @staticmethod
    def report(outcome: Outcome[InformationSpec]) -> ReportPart:
        if not (rows := outcome.tables.rows(CodeLengthRow)):
            return ReportPart([], [])
        shortest = [row for row in rows if row.is_shortest]
        findings = [_finding(outcome, row, shortest) for row in shortest if row.source == MODEL]
        chart = Chart(
            "mdl", "Compression: a uniform code's length over the online code's.", lambda: _draw(rows), ["mdl"]
        )
        return ReportPart(findings, [Section("Description length", [chart], [_table(rows)])], method=METHOD)

    @staticmethod
    def replaced(old: InformationSpec, new: InformationSpec) -> list[str]:
        return ["the code lengths"] if new.probing and not new.mdl else []


def _finding(outcome: Outcome[InformationSpec], best: CodeLengthRow, shortest: list[CodeLengthRow]) -> Finding:
    layers = len(outcome.spec.layers or [])
    where = f"Layer {best.layer} of {outcome.context.place}" + (f", the best of {layers}," if layers > 1 else "")
    claim = f"{where} gives {best.task} a compression of {best.compression:.2f}."
    others = [row for row in shortest if row.task == best.task and row.source != MODEL]
    figures = [f"by the classes' frequencies alone {best.frequency_compression:.2f}"]
    figures += [f"with {source_named(row.source).title} {row.compression:.2f}" for row in others]
    if best.bits >= min([best.frequency_bits, *(row.bits for row in others)]):
        claim += " That is no more than can be had without the trained model."
    length = f"Its online code takes {best.bits:,.0f} bits, and a uniform one {best.uniform_bits:,.0f}."
    return Finding(claim, f"{length} The compression is {'; '.join(figures)}.").of(best)


def _table(rows: list[CodeLengthRow]) -> Table:
    return Table.of(
        "mdl",
        "The online code of the training labels, with the model's vectors and with the baselines'.",
        rows,
        {
            "Task": lambda row: row.task,
            "Vectors": lambda row: source_named(row.source).label,
            "Layer": lambda row: f"{row.layer}, shortest" if row.is_shortest else row.layer,
            "Bits": lambda row: f"{row.bits:,.0f}",
            "Compression": lambda row: f"{row.compression:.2f}",
        },
    )


def _draw(rows: list[CodeLengthRow]) -> Figure:
    floors = {row.task: row.frequency_compression for row in rows}
    figure, grid = panels(len(floors), height=2.8)
    for axes, (task, floor) in zip(grid, floors.items(), strict=True):
        for name, style in source_styles(row.source for row in rows).items():
            own = {
                row.layer: Interval(*[row.compression] * 3) for row in rows if (row.task, row.source) == (task, name)
            }
            by_layer(axes, own, source_named(name).label, style, scale=1)
        axes.axhline(floor, color=CONTROL["color"], linestyle=":", label="Frequencies alone")
        axes.set(title=f"Sending {task}", ylabel="Compression")
    return shared_legend(figure)
