"""The amnesic jobs of a study."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.fitting import FitInModel, InModel, Placebo, Treatment
from unprobe.analyses.interventions.jobs import Fits, ProbeRecovery, Recovery, ScoreVariants, Sweep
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
            yield from self._every_scrubbing(erasure)
            for mode in self.spec.modes or []:
                yield from self.sweeps(erasure, mode)

    def treatments(self, erasure: Erasure) -> list[Treatment]:
        """The real one, and then its placebos."""
        placebos = [Placebo(self.spec.seeds[0], draw) for draw in range(self.spec.placebos)]
        return [Treatment(erasure, placebo) for placebo in (None, *placebos)]

    @cached_property
    def _every_treatment(self) -> list[Treatment]:
        return [treatment for erasure in self.erasures for treatment in self.treatments(erasure)]

    def fit(self) -> Job[list[InModel]]:
        """One job for all the erasures and their placebos, as they share the pass through the model."""
        work = FitInModel(self.inputs, self._every_treatment, self.layers)
        return Job("in the model: fit erasers", lambda _: work)

    def fitted(self, done: Done, treatment: Treatment) -> InModel:
        return done[self.fit()][self._every_treatment.index(treatment)]

    def scrubbing(self, treatment: Treatment) -> list[Job[list[InModel]]]:
        """One job, or none if there is nothing to scrub."""
        work = FitInModel(self.inputs, [treatment], self.layers, scrubs=True)
        is_wanted = self.spec.scrub and len(self.layers) > 1
        return [Job(f"in the model: fit scrubbing by {treatment.title}", lambda _: work)] if is_wanted else []

    def _every_scrubbing(self, erasure: Erasure) -> list[Job[list[InModel]]]:
        return [job for treatment in self.treatments(erasure) for job in self.scrubbing(treatment)]

    def fits(self, done: Done, treatment: Treatment) -> Fits:
        scrubbing = [eraser for job in self.scrubbing(treatment) for eraser in done[job][0].erasers]
        return Fits(self.fitted(done, treatment).erasers, scrubbing)

    def recovery(self, erasure: Erasure) -> Job[Recovery]:
        def work(done: Done) -> ProbeRecovery:
            erasers = self.fitted(done, Treatment(erasure)).erasers
            return ProbeRecovery(self.inputs, erasers, self.layers, self.tasks, self.spec.recovery_sentences)

        return Job(f"in the model: recovery after {erasure.title}", work, needs=[self.fit()])

    def sweeps(self, erasure: Erasure, mode: ModeName) -> list[Job[Sweep]]:
        return [self._sweep(erasure, mode, start) for start in range(0, self.sentences, SENTENCES_PER_JOB)]

    def _sweep(self, erasure: Erasure, mode: ModeName, start: int) -> Job[Sweep]:
        stop = min(start + SENTENCES_PER_JOB, self.sentences)

        def work(done: Done) -> ScoreVariants:
            real, *placebos = (self.fits(done, treatment) for treatment in self.treatments(erasure))
            return ScoreVariants(
                self.inputs, erasure.erased, real, placebos, MODES[mode], self.spec.seeds, self.sentences, start, stop
            )

        name = f"in the model: {erasure.title}, {mode}, sentences {start + 1} to {stop}"
        return Job(name, work, needs=[self.fit(), *self._every_scrubbing(erasure)])
