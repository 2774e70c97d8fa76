"""One erasure at one layer beside its controls, and what it shows of each other task."""

import copy
from dataclasses import dataclass, replace
from functools import partial

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.copies import NO_COPIES, ONLY_COPIES, WithoutCopies
from unprobe.analyses.separability.jobs import Erased
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.verdicts import (
    COSTLY,
    INSEPARABLE,
    PARTLY_SHARED,
    SEPARABLE,
    Evidence,
    leaks,
    verdict_on,
)
from unprobe.jobs.job import Done
from unprobe.metrics.estimate import Estimate
from unprobe.metrics.predictions import Target
from unprobe.metrics.r2 import score
from unprobe.probes.base import Reading

CLAIMS = (SEPARABLE, PARTLY_SHARED, INSEPARABLE, COSTLY)


@dataclass(frozen=True)
class Judged:
    """A verdict, and the share lost that it rests on."""

    verdict: str
    share: Estimate | None = None
    without_copies: WithoutCopies = NO_COPIES


class Trial:
    """`real`, `shuffled` and `randoms`, by seed, are what those jobs stored, if they finished."""

    def __init__(self, plan: ErasurePlan, done: Done, erasure: Erasure) -> None:
        self.plan, self.done, self.erasure = plan, done, erasure
        self._tests = {name: task.test for name, task in plan.tasks.items()}
        self.real = done.get(plan.erased(erasure))
        self.shuffled = done.get(plan.erased(erasure, shuffled=True))
        if self.shuffled and self.shuffled.rank == 0:
            self.shuffled = replace(self.shuffled, rest={task: self.before(task) for task in plan.tasks})
        randoms = {seed: done.get(plan.random(erasure, seed)) for seed in plan.seeds(erasure)}
        self.randoms = {seed: random for seed, random in randoms.items() if random and random.rest}

    def before(self, task: str) -> Reading:
        return self.done[self.plan.original(task)].reading

    def accuracy(self, task: str, reading: Reading) -> Estimate:
        """Or R², for a numeric task."""
        return score(self._tests[task], reading.test)

    def _majority(self, task: str) -> Estimate:
        return score(self._tests[task], self.plan.tasks[task].majority())

    def obstacle(self, real: Erased) -> str | None:
        """Why this erasure can say nothing of any other task, if so."""
        erased = self.erasure.erased
        if self.plan.obstacle(erased) or real.collapsed:
            return self.plan.obstacle(erased) or "collapsed"
        stopped_early = real.rounds is not None and not real.rounds.finished
        is_still_read = leaks(self.accuracy(erased, real.rest[erased]), self._majority(erased))
        return "not erased" if stopped_early or (is_still_read and not self.erasure.method.spares_second) else None

    def evidence(self, task: str) -> Evidence | None:
        """None if the erasure or its random controls are missing."""
        if not (self.real and self.real.rest and self.randoms):
            return None
        erased, shuffled = self.erasure.erased, self.shuffled.rest.get(task) if self.shuffled else None
        erased_before, erased_after = (self.accuracy(erased, r) for r in (self.before(erased), self.real.rest[erased]))
        is_conditional = self.erasure.method.spares_second and self.erasure.given == task
        return Evidence(
            after=self.accuracy(task, self.real.rest[task]),
            random=Estimate.mean_of([self.accuracy(task, random.rest[task]) for random in self.randoms.values()]),
            shuffled=self.accuracy(task, shuffled) if shuffled else None,
            majority=self._majority(task),
            erased_lead=erased_before - self._majority(erased),
            erased_drop=erased_before - erased_after if is_conditional else None,
            overlap=self.plan.overlap(self.done, erased, task),
        )

    def judged(self, task: str, evidence: Evidence) -> Judged:
        assert self.real is not None
        obstacle = self.plan.obstacle(task) or self.obstacle(self.real)
        if obstacle in (None, "not erased") and not self._has_converged(self.real, task):
            obstacle = "not converged"
        if obstacle:
            return Judged(obstacle)

        without_copies = WithoutCopies.of(self._tests[task], partial(self._judged_on, task))
        verdict = without_copies.confirmed(verdict_on(evidence), claims=CLAIMS, otherwise="inconclusive")
        return Judged(verdict, evidence.share_lost, without_copies)

    def _judged_on(self, task: str, test: Target) -> tuple[str, Estimate | None]:
        narrowed, erased = copy.copy(self), self._tests[self.erasure.erased]
        if (new := erased.without_copies()) and not new.unit_count:
            return ONLY_COPIES, None
        narrowed._tests = {self.erasure.erased: new or erased, task: test}
        evidence = narrowed.evidence(task)
        assert evidence is not None
        return verdict_on(evidence), evidence.share_lost

    def _has_converged(self, real: Erased, task: str) -> bool:
        erased, controls = self.erasure.erased, [*self.randoms.values(), *filter(None, [self.shuffled])]
        readings = [self.before(erased), self.before(task), real.rest[erased], real.rest[task]]
        readings += [control.rest[task] for control in controls if task in control.rest]
        rounds = real.rounds.history if real.rounds else []
        return all(reading.converged for reading in readings) and all(step["converged"] for step in rounds)
