"""The probing jobs of one layer, and the rows that their results become."""

from functools import cached_property

from unprobe.analyses.base import Subject, Workspace
from unprobe.analyses.conditions import Condition
from unprobe.analyses.probing.jobs import LayerInputs, Original, ProbeControlTask, ProbeOriginal
from unprobe.analyses.probing.spec import LINEAR, RECIPES, ProbingSpec
from unprobe.analyses.rows import Cell, ResultRow, origin_of
from unprobe.jobs.job import Done, Job
from unprobe.metrics.catalogue import measured
from unprobe.metrics.means import accuracy
from unprobe.models.activations import layer_checksum, layer_file
from unprobe.probes.base import Reading

BYTES_PER_PREDICTION = 8
"""A class and a loss, in base64."""


class LayerPlan:
    def __init__(self, spec: ProbingSpec, subject: Subject, workspace: Workspace, layer: int) -> None:
        self.spec, self.subject, self.workspace, self.layer = spec, subject, workspace, layer
        self.tasks = {name: workspace.labels.task(name) for name in spec.tasks or []}

    @cached_property
    def inputs(self) -> LayerInputs:
        activations = self.workspace.activations
        assert activations is not None, "A dry run lists jobs, and does not make their work."
        return LayerInputs(
            layer_checksum(activations, self.layer),
            self.subject.corpus.fingerprint,
            RECIPES[self.spec.recipe],
            layer_file(activations, self.layer),
            self.workspace.labels_file,
            self.subject.machine.device,
        )

    def named(self, what: str) -> str:
        return f"layer {self.layer}: {what}"

    def original(self, task: str, kind: str = LINEAR) -> Job[Original]:
        grid = tuple(self.spec.C) if self.spec.C else None
        origin = origin_of(self.spec.model, self.subject.encoder.revision, self.subject.corpus.level, self.layer, task)
        name = f"probe {task}" + (f", {kind}" if kind != LINEAR else "")
        return Job(self.named(name), lambda _: ProbeOriginal(self.inputs, origin, kind, grid))

    def control_task(self, task: str) -> Job[Reading]:
        original = self.original(task)
        return Job(
            self.named(f"control task for {task}"),
            lambda done: ProbeControlTask(self.inputs, task, self.spec.seeds[0], done[original].C),
            needs=[original],
        )

    def result_row(
        self,
        done: Done,
        task: str,
        reading: Reading,
        condition: Condition,
        *,
        kind: str = LINEAR,
        seed: int = 0,
        rank: int | None = 0,
        nominal: int | None = None,
    ) -> ResultRow:
        test, original = self.tasks[task].test, done[self.original(task, kind)]
        return ResultRow(
            Cell(self.subject.model, self.layer, condition, task, kind, seed),
            directions_removed=rank,
            majority=self.tasks[task].majority().hits(test).mean(),
            metrics=measured(test, reading.test),
            change=(accuracy(test, reading.test) - accuracy(test, original.reading.test)).interval,
            rows=len(test.codes),
            nominal_directions=nominal,
            C=original.C,
            dev_accuracy=reading.dev_accuracy,
            converged=reading.converged,
        )
