"""The amnesic jobs of a study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.agenda import Scoring
from unprobe.analyses.interventions.behaviours import Behaviour
from unprobe.analyses.interventions.fitting import FitInModel, InModel, Placebo, ScrubNorms, Treatment
from unprobe.analyses.interventions.jobs import ProbeRecovery, Recovery, ScoreVariants, Sweep
from unprobe.analyses.interventions.spec import ALL, AmnesicSpec
from unprobe.analyses.interventions.variants import Counterfactual, Fits, Variants
from unprobe.analyses.interventions.where import Tokens
from unprobe.analyses.interventions.workbench import ModelInputs
from unprobe.jobs.job import Done, Job


@dataclass(frozen=True)
class AmnesicPlan:
    """`scorings` and `counterfactuals` are by concept."""

    spec: AmnesicSpec
    inputs: ModelInputs
    erasures: list[Erasure]
    layers: list[int]
    tasks: list[str]
    scorings: Mapping[str, list[Scoring]]
    counterfactuals: Mapping[str, Counterfactual]

    def jobs(self) -> Iterator[Job[Any]]:
        yield from map(self.fit, self.kinds_of_token)
        for erasure in self.erasures:
            yield from self.recovery(erasure)
            for tokens in self.scrubbed_tokens(erasure):
                yield from self._every_scrubbing(erasure, tokens)
            for scoring in self.scorings[erasure.erased]:
                yield from self.sweeps(erasure, scoring)

    @cached_property
    def kinds_of_token(self) -> list[Tokens]:
        """Recovery, and the erasers that a run hands over, are of unmasked pieces in the masked mode too."""
        kinds = [scoring.tokens for own in self.scorings.values() for scoring in own]
        if "masking" in kinds:
            kinds.insert(0, "pieces")
        return list(dict.fromkeys(kinds))

    def treatments(self, erasure: Erasure) -> list[Treatment]:
        """The real one, and then its placebos."""
        placebos = [Placebo(self.spec.seeds[0], draw) for draw in range(self.spec.placebos)]
        return [Treatment(erasure, placebo) for placebo in (None, *placebos)]

    @cached_property
    def _every_treatment(self) -> list[Treatment]:
        return [treatment for erasure in self.erasures for treatment in self.treatments(erasure)]

    def fit(self, tokens: Tokens = "pieces") -> Job[list[InModel]]:
        """One job for all the erasures and their placebos, as they share the pass through the model."""
        settings = (self.inputs, self._every_treatment, self.layers, self.spec.train_sentences)
        work = FitInModel(*settings, tokens=tokens, moves_placebos=bool(self.counterfactuals))
        return Job(
            "in the model: fit erasers" + {"pieces": "", "masking": " with masks"}.get(tokens, f" on {tokens} tokens"),
            lambda _: work,
        )

    def fitted(self, done: Done, treatment: Treatment, tokens: Tokens = "pieces") -> InModel:
        return done[self.fit(tokens)][self._every_treatment.index(treatment)]

    def scrubbed_tokens(self, erasure: Erasure) -> list[Tokens]:
        return list(dict.fromkeys(each.tokens for each in self.scorings[erasure.erased] if each.where.name == ALL))

    def scrubbing(self, treatment: Treatment, tokens: Tokens) -> dict[str, Job[list[InModel]]]:
        """By where it is done. The residual stream needs more than one layer, and the norms a block."""
        if not self.spec.scrub or ALL not in (self.spec.positions or []):
            return {}
        jobs, sample, blocks = {}, self.spec.train_sentences, [layer for layer in self.layers if layer]
        title = f"{treatment.title}, with masks" if tokens == "masking" else treatment.title
        if "residual" in self.spec.scrub_at and len(self.layers) > 1:
            residual = FitInModel(self.inputs, [treatment], self.layers, sample, scrubs=True, tokens=tokens)
            jobs["residual"] = Job(f"in the model: fit scrubbing by {title}", lambda _: residual)
        if "norms" in self.spec.scrub_at and blocks:
            norms = ScrubNorms(self.inputs, treatment, blocks, sample, tokens)
            jobs["norms"] = Job(f"in the model: fit scrubbing of the norms by {title}", lambda _: norms)
        return jobs

    def _every_scrubbing(self, erasure: Erasure, tokens: Tokens) -> list[Job[list[InModel]]]:
        return [job for treatment in self.treatments(erasure) for job in self.scrubbing(treatment, tokens).values()]

    def fits(self, done: Done, treatment: Treatment, scoring: Scoring) -> Fits:
        jobs = self.scrubbing(treatment, scoring.tokens) if scoring.where.name == ALL else {}
        scrubbing = (done[jobs[site]][0].erasers if site in jobs else [] for site in ("residual", "norms"))
        return Fits(self.fitted(done, treatment, scoring.tokens).erasers, *scrubbing)

    def recovery(self, erasure: Erasure) -> list[Job[Recovery]]:
        """One job, or none. It goes with the language model's own predictions."""

        def work(done: Done) -> ProbeRecovery:
            erasers = self.fitted(done, Treatment(erasure)).erasers
            return ProbeRecovery(self.inputs, erasers, self.layers, self.tasks, self.spec.recovery_sentences)

        is_wanted = self.spec.recovery and self.spec.modes and ALL in (self.spec.positions or [])
        return [Job(f"in the model: recovery after {erasure.title}", work, needs=[self.fit()])] if is_wanted else []

    def sweeps(self, erasure: Erasure, scoring: Scoring) -> list[Job[Sweep]]:
        return [self._sweep(erasure, scoring, *part) for part in scoring.parts.items()]

    def _sweep(self, erasure: Erasure, scoring: Scoring, title: str, behaviour: Behaviour) -> Job[Sweep]:
        def work(done: Done) -> ScoreVariants:
            real, *placebos = (self.fits(done, treatment, scoring) for treatment in self.treatments(erasure))
            counterfactual = None if scoring.is_of_language else self.counterfactuals.get(erasure.erased)
            variants = Variants(real, placebos, self.spec.seeds, scoring.is_of_language, counterfactual)
            return ScoreVariants(self.inputs, erasure.erased, variants, behaviour, scoring.where)

        is_everywhere = scoring.where.name == ALL
        name = f"in the model: {erasure.title}{f' at {scoring.where.name}' * (not is_everywhere)}, {title}"
        scrubbing = self._every_scrubbing(erasure, scoring.tokens) if is_everywhere else []
        return Job(name, work, needs=[self.fit(scoring.tokens), *scrubbing])
