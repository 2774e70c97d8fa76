"""Minimum description length: how briefly each layer lets the training labels be sent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome, Subject, Workspace
from unprobe.analyses.information.online_code import Code, OnlineCode, frequency_bits
from unprobe.analyses.information.spec import InformationSpec
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.following import AfterProbing
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.sweep import Sweep
from unprobe.analyses.rows import NOT_CONVERGED, WarningRow
from unprobe.analyses.sources import INDEPENDENT, MODEL, SOURCE_STYLES, SOURCES
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Account, Chart, Finding, Section, Table
from unprobe.report.drawing import CONTROL, by_layer, panels, shared_legend
from unprobe.report.rows import Row

METHOD = (
    "A code length is that of the training labels, sent in eleven growing parts, each with a linear probe fitted on "
    "those before it. It is for one order of the rows, and has no interval."
)


@dataclass(frozen=True)
class CodeLengthRow(Row):
    """`compression` is `uniform_bits` over `bits`. `frequency_bits` is the same code with no vectors."""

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

    def _sweeps(self, workspace: Workspace) -> list[Sweep]:
        references = [source for source in workspace.references if self.spec.references and source != INDEPENDENT]
        return [self.sweep(workspace, source) for source in (MODEL, *references)]

    def _job(self, plan: LayerPlan, task: str) -> Job[Code]:
        name = plan.named(f"code length of {task}")
        return Job(name, lambda _: OnlineCode(plan.inputs, task, self.spec.seeds[0], self.grid))

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        plans = [plan for sweep in self._sweeps(workspace) for plan in sweep.plans]
        yield from dict.fromkeys(self._job(plan, task) for plan, task in product(plans, self.spec.class_tasks))

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for name, sweep in product(self.spec.class_tasks, self._sweeps(workspace)):
            task = sweep.tasks[name]
            uniform = len(task.train.codes) * math.log2(len(task.trained_classes))
            by_frequency = frequency_bits(task.train, self.spec.seeds[0])
            codes = {plan.layer: code for plan in sweep.plans if (code := done.get(self._job(plan, name)))}
            shortest = min(codes, key=lambda layer: sum(codes[layer].bits), default=None)
            for layer, code in codes.items():
                lengths = (bits := sum(code.bits), uniform / bits, uniform, by_frequency)
                yield CodeLengthRow(sweep.source, layer, name, layer == shortest, *lengths, code.converged)
                if not code.converged:
                    subject = f"code length of {name} in {SOURCES[sweep.source].title}"
                    yield WarningRow(layer, "not converged", subject, f"One of its probes {NOT_CONVERGED}")

    def disk_needed(self, labels: Labels) -> int:
        """A shuffled copy of one layer's training rows."""
        return 4 * int(labels.sizes[0]) * self.subject.encoder.width

    @staticmethod
    def account(outcome: Outcome[InformationSpec]) -> Account:
        if not (rows := outcome.tables.rows(CodeLengthRow)):
            return Account([], [])
        shortest = [row for row in rows if row.is_shortest]
        findings = [_finding(row, shortest, len(outcome.spec.layers or [])) for row in shortest if row.source == MODEL]
        chart = Chart("mdl", "Compression: a uniform code's length over the online code's.", lambda: _draw(rows))
        return Account(findings, [Section("Description length", [chart], [_table(rows)])], method=METHOD)

    @staticmethod
    def replaced(old: InformationSpec, new: InformationSpec) -> list[str]:
        return ["the code lengths"] * (new.probing and not new.mdl)


def _finding(best: CodeLengthRow, shortest: list[CodeLengthRow], layers: int) -> Finding:
    where = f"Layer {best.layer}{f', the best of {layers},' * (layers > 1)}"
    claim = f"{where} gives {best.task} a compression of {best.compression:.2f}."
    others = [row for row in shortest if row.task == best.task and row.source != MODEL]
    figures = [f"by the classes' frequencies alone {best.frequency_compression:.2f}"]
    figures += [f"with {SOURCES[row.source].title} {row.compression:.2f}" for row in others]
    if best.bits >= min([best.frequency_bits, *(row.bits for row in others)]):
        claim += " That is no more than can be had without the trained model."
    length = f"Its online code takes {best.bits:,.0f} bits, and a uniform one {best.uniform_bits:,.0f}."
    return Finding(claim, f"{length} The compression is {'; '.join(figures)}.")


def _table(rows: list[CodeLengthRow]) -> Table:
    return Table.of(
        "mdl",
        "The online code of the training labels, with the model's vectors and with the references'.",
        rows,
        {
            "Task": lambda row: row.task,
            "Vectors": lambda row: SOURCES[row.source].label,
            "Layer": lambda row: f"{row.layer}, shortest" if row.is_shortest else row.layer,
            "Bits": lambda row: f"{row.bits:,.0f}",
            "Compression": lambda row: f"{row.compression:.2f}",
        },
    )


def _draw(rows: list[CodeLengthRow]) -> Figure:
    floors = {row.task: row.frequency_compression for row in rows}
    figure, grid = panels(len(floors), height=2.8)
    for axes, (task, floor) in zip(grid, floors.items(), strict=True):
        for name, source in SOURCES.items():
            own = {
                row.layer: Interval(*[row.compression] * 3) for row in rows if (row.task, row.source) == (task, name)
            }
            by_layer(axes, own, source.label, SOURCE_STYLES[name], scale=1)
        axes.axhline(floor, color=CONTROL["color"], linestyle=":", label="Frequencies alone")
        axes.set(title=f"Sending {task}", ylabel="Compression")
    return shared_legend(figure)
