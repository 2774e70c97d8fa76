"""The probing jobs of one layer, and the rows that their results become."""

import math
from functools import cached_property

from unprobe.activations.stored import layer_checksum, layer_file
from unprobe.analyses.base import ONE_LABEL, Subject, Workspace
from unprobe.analyses.conditions import Condition
from unprobe.analyses.probing.jobs import FitProbe, LayerInputs, Original, ProbeControlTask, ProbeOriginal
from unprobe.analyses.probing.spec import LINEAR, RECIPES, RIDGE, ProbingSpec
from unprobe.analyses.rows import NO_CHANGE, Cell, ResultRow, origin_of
from unprobe.analyses.sources import INDEPENDENT, MODEL, SOURCES
from unprobe.corpus.corpus import is_chat, is_grouped
from unprobe.jobs.job import Done, Job
from unprobe.metrics.catalogue import measured
from unprobe.metrics.r2 import score
from unprobe.probes.base import Reading, Tuning

BYTES_PER_PREDICTION = 14
"""A class, a loss and perhaps a score, in base64."""


class LayerPlan:
    """One layer of the model's vectors, or of a reference's."""

    def __init__(
        self, spec: ProbingSpec, subject: Subject, workspace: Workspace, layer: int, source: str = MODEL
    ) -> None:
        self.spec, self.subject, self.workspace, self.layer, self.source = spec, subject, workspace, layer, source
        # Only classes are planted in the independent codes.
        names = spec.class_tasks if source == INDEPENDENT else spec.tasks or []
        self.tasks = {name: workspace.labels.task(name) for name in names}
        self._has_layers = SOURCES[source].has_layers

    @cached_property
    def inputs(self) -> LayerInputs:
        activations, layer = self.workspace.activations[self.source], self.layer if self._has_layers else 0
        return LayerInputs(
            layer_checksum(activations, layer),
            self.workspace.labels.key,
            RECIPES[self.spec.recipe],
            layer_file(activations, layer),
            self.workspace.labels_file,
            self.subject.machine.device,
            is_grouped=is_grouped(self.subject.corpus),
        )

    @property
    def is_constant(self) -> bool:
        return self._has_layers and self.layer in self.workspace.constant_layers

    def obstacle(self, *tasks: str) -> str | None:
        """Why nothing about these tasks in these vectors can earn a verdict, if so."""
        tests = [self.tasks[task].test for task in tasks]
        units = min((test.unit_count for test in tests), default=math.inf)
        if obstacle := self.workspace.obstacle(units, self.is_constant):
            return obstacle
        return ONE_LABEL if any(test.has_one_label for test in tests) else None

    def named(self, what: str) -> str:
        """A source with no layers has one name, and so one job, for all of them."""
        places = [SOURCES[self.source].title] * (self.source != MODEL) + [f"layer {self.layer}"] * self._has_layers
        return f"{', '.join(places)}: {what}"

    def _kind(self, task: str, kind: str) -> str:
        return RIDGE if kind == LINEAR and self.tasks[task].train.is_numeric else kind

    def fitting(self, task: str, kind: str) -> FitProbe:
        # The linear probes have no use for a seed, and so are not fitted again for another.
        seed = 0 if (kind := self._kind(task, kind)) in (LINEAR, RIDGE) else self.spec.seeds[0]
        tuning = Tuning(RECIPES[self.spec.recipe].solver, tuple(self.spec.C) if self.spec.C else None, seed)
        return FitProbe(self.inputs, task, kind, tuning)

    def original(self, task: str, kind: str = LINEAR) -> Job[Original]:
        kind = self._kind(task, kind)
        name = self.named(f"probe {task}" + (f", {kind}" if kind != LINEAR else ""))
        if self.source != MODEL:
            return Job(name, lambda _: self.fitting(task, kind))
        corpus, revision = self.subject.corpus, self.subject.encoder.revision
        origin = origin_of(self.spec.model, revision, corpus.level, self.layer, task, is_chat(corpus))
        return Job(name, lambda _: ProbeOriginal(self.fitting(task, kind), origin))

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
        change = score(test, reading.test) - score(test, original.reading.test)
        return ResultRow(
            Cell(self.subject.model, self.layer, condition, task, self._kind(task, kind), seed),
            directions_removed=rank,
            majority=None if test.is_numeric else self.tasks[task].majority().hits(test).mean(),
            metrics=measured(test, reading.test),
            change=NO_CHANGE if reading is original.reading else change.interval,
            rows=len(test.codes),
            nominal_directions=nominal,
            C=original.C,
            dev_accuracy=None if test.is_numeric else reading.dev_accuracy,
            converged=reading.converged,
        )
