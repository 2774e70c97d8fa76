"""The amnesic jobs of a study."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.fitting import FitInModel, InModel, LayerEraser
from unprobe.analyses.interventions.jobs import ProbeRecovery, Recovery, ScoreVariants, Sweep
from unprobe.analyses.interventions.spec import MODES, AmnesicSpec, ModeName
from unprobe.analyses.interventions.workbench import ModelInputs
from unprobe.jobs.job import Done, Job

SENTENCES_PER_JOB = 100


@dataclass(frozen=True)
class AmnesicPlan:
    """`sentences` is how many of test are scored."""

    spec: AmnesicSpec
    inputs: ModelInputs
    erasures: list[Erasure]
    layers: list[int]
    tasks: list[str]
    sentences: int

    def jobs(self) -> Iterator[Job[Any]]:
        yield self.fit()
        for erasure in self.erasures:
            if self.spec.recovery:
                yield self.recovery(erasure)
            yield from self.scrubbing(erasure)
            for mode in self.spec.modes or []:
                yield from self.sweeps(erasure, mode)

    def fit(self) -> Job[list[InModel]]:
        """One job for all the erasures, as they share the pass through the model."""
        return Job("in the model: fit erasers", lambda _: FitInModel(self.inputs, self.erasures, self.layers))

    def scrubbing(self, erasure: Erasure) -> list[Job[list[InModel]]]:
        """One job, or none if there is nothing to scrub."""
        work = FitInModel(self.inputs, [erasure], self.layers, scrubs=True)
        is_wanted = self.spec.scrub and len(self.layers) > 1
        return [Job(f"in the model: fit scrubbing by {erasure.title}", lambda _: work)] if is_wanted else []

    def recovery(self, erasure: Erasure) -> Job[Recovery]:
        def work(done: Done) -> ProbeRecovery:
            erasers = self._erasers(done, erasure)
            return ProbeRecovery(self.inputs, erasers, self.layers, self.tasks, self.spec.recovery_sentences)

        return Job(f"in the model: recovery after {erasure.title}", work, needs=[self.fit()])

    def sweeps(self, erasure: Erasure, mode: ModeName) -> list[Job[Sweep]]:
        return [self._sweep(erasure, mode, start) for start in range(0, self.sentences, SENTENCES_PER_JOB)]

    def _sweep(self, erasure: Erasure, mode: ModeName, start: int) -> Job[Sweep]:
        stop = min(start + SENTENCES_PER_JOB, self.sentences)

        def work(done: Done) -> ScoreVariants:
            erasers = self._erasers(done, erasure)
            scrubbing = [eraser for job in self.scrubbing(erasure) for eraser in done[job][0].erasers]
            return ScoreVariants(
                self.inputs,
                erasure.erased,
                erasers,
                scrubbing,
                MODES[mode],
                self.spec.seeds,
                self.sentences,
                start,
                stop,
            )

        name = f"in the model: {erasure.title}, {mode}, sentences {start + 1} to {stop}"
        return Job(name, work, needs=[self.fit(), *self.scrubbing(erasure)])

    def _erasers(self, done: Done, erasure: Erasure) -> list[LayerEraser]:
        return done[self.fit()][self.erasures.index(erasure)].erasers
