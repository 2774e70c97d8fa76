"""The separability jobs of one layer."""

from collections.abc import Iterator
from typing import Any

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.separability.jobs import Angles, EraseAndProbe, Erased, MeasureAngles, Penalties, ProbeRandom
from unprobe.jobs.job import Done, Job


class ErasurePlan(LayerPlan):
    def jobs(self, erasures: list[Erasure]) -> Iterator[Job[Any]]:
        if len(self.tasks) > 1:
            yield self.angles()
        for erasure in erasures:
            yield from (self.erased(erasure), self.erased(erasure, shuffled=True))
            yield from (self.random(erasure, seed) for seed in self.spec.seeds)

    def angles(self) -> Job[list[Angles]]:
        seed = self.spec.seeds[0]
        return Job(self.named("principal angles"), lambda _: MeasureAngles(self.inputs, list(self.tasks), seed))

    def erased(self, erasure: Erasure, shuffled: bool = False) -> Job[Erased]:
        return Job(
            self.named(f"{erasure.title}, shuffled labels" if shuffled else erasure.title),
            lambda done: EraseAndProbe(self.inputs, erasure, shuffled, self.spec.seeds[0], self._penalties(done)),
            needs=[self.original(task) for task in self.tasks],
        )

    def random(self, erasure: Erasure, seed: int) -> Job[Erased]:
        real = self.erased(erasure)
        return Job(
            self.named(f"random directions, seed {seed}, rank of {erasure.title}"),
            lambda done: ProbeRandom(self.inputs, done[real].rank, seed, self._penalties(done)),
            needs=[real],
        )

    def _penalties(self, done: Done) -> Penalties:
        return {task: done[self.original(task)].C for task in self.tasks}
