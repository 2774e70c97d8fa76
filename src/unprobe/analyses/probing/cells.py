"""The cells of a study's probes, and the base of the analyses that build on them."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, ClassVar, TypeVar

from unprobe.analyses.base import Analysis
from unprobe.analyses.probing.spec import RECIPES, ProbingSpec
from unprobe.jobs.job import Job
from unprobe.measure.cells import Cell, ProbeReadout, Site
from unprobe.measure.names import LINEAR, MAX, RIDGE, SPARSE, STRUCTURAL
from unprobe.measure.results import Results
from unprobe.measure.sources import MODEL
from unprobe.measure.workspace import Subject
from unprobe.probes.base import Tuning
from unprobe.probes.kinds import PROBES

Spec = TypeVar("Spec", bound=ProbingSpec)


def probed(spec: ProbingSpec) -> list[tuple[str, str]]:
    """Each kind of probe with each task that it is for."""
    for_numbers = [kind for kind in dict.fromkeys([RIDGE, *spec.probes]) if PROBES[kind].reads_numbers]
    for_classes = [kind for kind in spec.probes if kind not in (*for_numbers, STRUCTURAL)]
    return [*product(for_classes, spec.class_tasks), *product(for_numbers, spec.numeric or [])]


def probe_readout(spec: ProbingSpec, task: str, kind: str = LINEAR) -> ProbeReadout:
    if kind == LINEAR and task not in spec.class_tasks:
        kind = RIDGE
    # The linear probes have no use for a seed, and so are not fitted again for another.
    seed = 0 if kind in (LINEAR, RIDGE, SPARSE) else spec.seeds[0]
    grid = tuple(spec.C) if spec.C and kind == LINEAR else None
    top_k = tuple(spec.top_k or ()) if kind == SPARSE else ()
    positive = spec.positive[0] if spec.positive and kind == MAX else None
    tuning = Tuning(RECIPES[spec.recipe].solver, grid, seed, top_k=top_k, positive=positive)
    labels = spec.label_tasks if kind == LINEAR else []
    return ProbeReadout(task, kind, tuning, together=tuple(labels) if task in labels else ())


def at_each_layer(spec: ProbingSpec, task: str, kind: str = LINEAR, source: str = MODEL) -> list[Cell]:
    readout = probe_readout(spec, task, kind)
    return [Cell(Site(layer, spec.model.site), readout, source=source) for layer in spec.layers or []]


class AfterProbing(Analysis[Spec]):
    """It takes the tasks and layers that probing has filled in. `own_keys` are its settings beyond probing's."""

    own_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: Spec, subject: Subject) -> None:
        super().__init__(spec, subject)
        self.tasks, self.layers = spec.tasks or [], spec.layers or []
        self.single_tasks = [task for task in self.tasks if task not in spec.label_tasks]

    def cells(self, results: Results) -> Iterable[Cell | Job[Any]]:
        """None beyond those that probing asks for."""
        return []

    @staticmethod
    def replaced(old: Spec, new: Spec) -> Iterable[str]:
        """None beyond those that probing names. A report is never kept for its examples, which are corpus text."""
        return []

    @classmethod
    def carried_on(cls, old: Spec, new: Spec) -> Mapping[str, object]:
        return {key: getattr(old, key) for key in cls.own_keys if old.probing and not new.probing}
