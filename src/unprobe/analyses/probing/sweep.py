"""One source's probes at every layer, and which of them dev chooses."""

from itertools import product

from unprobe.analyses.base import Subject, Workspace
from unprobe.analyses.probing.jobs import Original
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.spec import LINEAR, RIDGE, ProbingSpec
from unprobe.analyses.probing.verdicts import best_layer
from unprobe.analyses.sources import MODEL
from unprobe.jobs.job import Done, Job
from unprobe.probes.base import Reading
from unprobe.probes.kinds import PROBES


def probed(spec: ProbingSpec) -> list[tuple[str, str]]:
    """Each kind of probe with each task that it is for."""
    for_numbers = [kind for kind in dict.fromkeys([RIDGE, *spec.probes]) if PROBES[kind].reads_numbers]
    for_classes = [kind for kind in spec.probes if kind not in for_numbers]
    return [*product(for_classes, spec.class_tasks), *product(for_numbers, spec.numeric or [])]


class Sweep:
    def __init__(self, spec: ProbingSpec, subject: Subject, workspace: Workspace, source: str = MODEL) -> None:
        self.source = source
        self.plans = [LayerPlan(spec, subject, workspace, layer, source) for layer in spec.layers or []]
        self.tasks = self.plans[0].tasks

    def originals(self, task: str, kind: str = LINEAR) -> list[Job[Original]]:
        return [plan.original(task, kind) for plan in self.plans]

    def readings(self, done: Done, task: str, kind: str = LINEAR) -> dict[LayerPlan, Reading]:
        """Of the layers whose jobs finished."""
        return {plan: found.reading for plan in self.plans if (found := done.get(plan.original(task, kind)))}

    def best(self, done: Done, task: str, kind: str = LINEAR) -> LayerPlan | None:
        readings = self.readings(done, task, kind)
        varied = {plan: reading for plan, reading in readings.items() if not plan.is_constant} or readings
        layer = best_layer(self.tasks[task], {plan.layer: reading for plan, reading in varied.items()})
        return next((plan for plan in varied if plan.layer == layer), None)
