"""The separability jobs of one layer."""

from collections.abc import Iterator
from typing import Any

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.spec import MLP
from unprobe.analyses.separability.jobs import Angles, EraseAndProbe, Erased, MeasureAngles, Penalties, ProbeRandom
from unprobe.analyses.separability.overlap import MeasureOverlaps, Overlap, Overlaps
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.sources import MODEL
from unprobe.jobs.files import FittedFile
from unprobe.jobs.job import Done, Job


class ErasurePlan(LayerPlan):
    spec: SeparabilitySpec

    def jobs(self, erasures: list[Erasure]) -> Iterator[Job[Any]]:
        if len(self.spec.class_tasks) > 1:
            yield from [self.angles(), self.overlaps()] if self.source == MODEL else [self.overlaps()]
        for erasure in erasures:
            yield self.erased(erasure)
            # Shuffled labels bear only on a verdict, and a brief erasure that is not conditional gives only a cost.
            if self.is_reported(erasure) or erasure.method.spares_second:
                yield self.erased(erasure, shuffled=True)
            yield from (self.random(erasure, seed) for seed in self.seeds(erasure))

    def is_reported(self, erasure: Erasure) -> bool:
        """Whether it gets rows of results. Any other is brief: it has only the probes that its verdict needs."""
        return self.source == MODEL and erasure.eraser in (self.spec.erasers or [])

    def seeds(self, erasure: Erasure) -> list[int]:
        return self.spec.seeds if self.is_reported(erasure) else self.spec.seeds[:1]

    def angles(self) -> Job[list[Angles]]:
        seed = self.spec.seeds[0]
        return Job(self.named("principal angles"), lambda _: MeasureAngles(self.inputs, self.spec.class_tasks, seed))

    def overlaps(self) -> Job[Overlaps]:
        seed = self.spec.seeds[0]
        return Job(
            self.named("overlap of the codes"), lambda _: MeasureOverlaps(self.inputs, self.spec.class_tasks, seed)
        )

    def overlap(self, done: Done, *pair: str) -> Overlap | None:
        found = done.get(self.overlaps())
        return next((each for each in found.pairs if {each.first, each.second} == set(pair)), None) if found else None

    def erased(self, erasure: Erasure, shuffled: bool = False) -> Job[Erased]:
        def work(done: Done) -> EraseAndProbe:
            tasks = self._probed(erasure, is_control=shuffled)
            C, seed = self._penalties(done, [erasure.erased, *tasks]), self.spec.seeds[0]
            originals, is_reported = self._originals(done, tasks), self.is_reported(erasure)
            with_mlp = is_reported and not shuffled and MLP in self.spec.probes
            return EraseAndProbe(self.inputs, erasure, shuffled, seed, C, tasks, is_reported, originals, with_mlp)

        name = self.named(f"{erasure.title}, shuffled labels" if shuffled else erasure.title)
        return Job(name, work, needs=[self.original(task) for task in self.tasks])

    def random(self, erasure: Erasure, seed: int) -> Job[Erased]:
        real, tasks = self.erased(erasure), self._probed(erasure, is_control=True)

        def work(done: Done) -> ProbeRandom:
            originals = self._originals(done, tasks)
            return ProbeRandom(self.inputs, done[real].rank, seed, self._penalties(done, tasks), originals)

        return Job(self.named(f"random directions, seed {seed}, rank of {erasure.title}"), work, needs=[real])

    def _probed(self, erasure: Erasure, is_control: bool) -> list[str]:
        if self.is_reported(erasure):
            return list(self.tasks)
        others = (
            [erasure.given] if erasure.given else [task for task in self.spec.class_tasks if task != erasure.erased]
        )
        return others if is_control else [erasure.erased, *others]

    def _originals(self, done: Done, tasks: list[str]) -> dict[str, FittedFile]:
        of_classes = (task for task in tasks if task in self.spec.class_tasks)
        return {task: file for task in of_classes if (file := done[self.original(task)].probe)}

    def _penalties(self, done: Done, tasks: list[str]) -> Penalties:
        return {task: done[self.original(task)].C for task in tasks}
