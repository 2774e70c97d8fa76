"""From what one erasure's jobs stored to rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unprobe.analyses.base import FEWEST_SENTENCES
from unprobe.analyses.conditions import Condition, Erasure
from unprobe.analyses.rows import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.analyses.separability.jobs import Erased
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.rows import AngleRow, AuditRow, LeakageRow, RoundRow, TagRow, VerdictRow
from unprobe.analyses.separability.verdicts import Evidence, leaks, verdict_on
from unprobe.erasers.audit import Audit
from unprobe.jobs.job import Done
from unprobe.metrics.estimate import Estimate
from unprobe.metrics.means import accuracy
from unprobe.models.unseen import MOSTLY_UNKNOWN
from unprobe.probes.base import Reading
from unprobe.report.rows import Row


def angle_rows(plan: ErasurePlan, done: Done) -> Iterator[AngleRow]:
    for pair in done.get(plan.angles()) or []:
        for index, degrees in enumerate(pair.true):
            shuffled = pair.shuffled[index] if index < len(pair.shuffled) else None
            yield AngleRow(plan.layer, pair.first, pair.second, index + 1, degrees, shuffled)


class ErasureTables:
    """One erasure at one layer, with those of its controls that finished."""

    def __init__(self, plan: ErasurePlan, done: Done, erasure: Erasure) -> None:
        self._plan, self._done, self._erasure, self._layer = plan, done, erasure, plan.layer
        self._real = done.get(plan.erased(erasure))
        self._shuffled = done.get(plan.erased(erasure, shuffled=True))
        if self._shuffled and self._shuffled.rank == 0:
            self._shuffled = replace(self._shuffled, rest={task: self._before(task) for task in plan.tasks})
        randoms = {seed: done.get(plan.random(erasure, seed)) for seed in plan.spec.seeds}
        self._randoms = {seed: random for seed, random in randoms.items() if random and random.rest}

    def rows(self) -> Iterator[Row]:
        erasure, seed = self._erasure, self._plan.spec.seeds[0]
        if self._real:
            yield from self._results(self._real, erasure.condition(), seed, erasure.title)
        if self._shuffled:
            title = f"{erasure.title}, shuffled labels"
            yield from self._results(self._shuffled, erasure.control("shuffled"), seed, title)
        for draw, random in self._randoms.items():
            title = f"random directions, seed {draw}, rank of {erasure.title}"
            yield from self._results(random, erasure.control("random"), draw, title)
        if self._real and self._real.edit:
            yield FittedRow(
                "eraser", erasure.eraser, erasure.erased, erasure.given, self._layer, "vectors", self._real.edit
            )
            yield from self._derived(self._real)

    def _before(self, task: str) -> Reading:
        return self._done[self._plan.original(task)].reading

    def _accuracy(self, task: str, reading: Reading) -> Estimate:
        return accuracy(self._plan.tasks[task].test, reading.test)

    def _majority(self, task: str) -> Estimate:
        return accuracy(self._plan.tasks[task].test, self._plan.tasks[task].majority())

    def _warning(self, kind: str, text: str) -> WarningRow:
        return WarningRow(self._layer, kind, self._erasure.title, text)

    def _results(self, erased: Erased, condition: Condition, seed: int, subject: str) -> Iterator[Row]:
        if erased.refusal:
            yield WarningRow(self._layer, "refused", subject, erased.refusal)
        yield from (WarningRow(self._layer, "ill-conditioned", subject, text) for text in erased.cautions)
        nominal = None
        if erased.rounds:
            # The paper counts a direction for each tag in each round.
            nominal = (len(erased.rounds.history) - 1) * len(self._plan.tasks[self._erasure.erased].train.classes)
        for part, readings in ((condition, erased.rest), (replace(condition, keep="removed"), erased.removed)):
            for task, reading in readings.items():
                yield self._plan.result_row(
                    self._done, task, reading, part, seed=seed, rank=erased.rank, nominal=nominal
                )
                if not reading.converged:
                    yield WarningRow(self._layer, "not converged", subject, f"The probe for {task} {NOT_CONVERGED}")

    def _derived(self, real: Erased) -> Iterator[Row]:
        erasure = self._erasure
        if real.rounds:
            for step in real.rounds.history:
                yield RoundRow(self._layer, erasure, **step, stop_reason=real.rounds.stop_reason)
                if not step["converged"]:
                    yield self._warning("not converged", f"A probe inside {erasure.method.title} {NOT_CONVERGED}")
        if real.audit:
            yield from self._audit(real.audit)
        obstacle = self._obstacle(real)
        if obstacle == "collapsed":
            gone = f"{real.rank} of {self._plan.subject.encoder.width} directions are gone"
            yield self._warning("collapse", f"The space collapsed: {gone}, and no vector differs.")
        elif obstacle == "not erased":
            is_guarded = real.rounds is not None and real.rounds.stop_reason == "guard"
            cause = f" {erasure.method.title} stopped before using up the space." if is_guarded else ""
            yield self._warning("incomplete erasure", f"A linear probe still reads {erasure.erased}.{cause}")
        for task in (task for task in self._plan.tasks if task != erasure.erased):
            if self._randoms:
                yield self._verdict(real, task, obstacle)
            yield from self._tags(real, task)

    def _audit(self, audit: Audit) -> Iterator[Row]:
        yield AuditRow(
            self._layer,
            self._erasure,
            audit.rank,
            audit.variance_changed,
            audit.majority,
            audit.linear_accuracy,
            audit.refit_accuracy,
            audit.nonlinear_accuracy,
            largest_class_auc=max(audit.class_auc.values(), default=None),
        )
        yield from (LeakageRow(self._layer, self._erasure, tag, auc) for tag, auc in audit.class_auc.items())

    def _obstacle(self, real: Erased) -> str | None:
        """Why this erasure can say nothing about separability, if so."""
        workspace, erased = self._plan.workspace, self._erasure.erased
        if workspace.unknown_share >= MOSTLY_UNKNOWN:
            return "unknown words"
        if self._plan.tasks[erased].test.units.max() + 1 < FEWEST_SENTENCES:
            return "too few sentences"
        if self._layer in workspace.constant_layers:
            return "constant"
        if real.collapsed:
            return "collapsed"
        stopped_early = real.rounds is not None and not real.rounds.finished
        is_still_read = leaks(self._accuracy(erased, real.rest[erased]), self._majority(erased))
        return "not erased" if stopped_early or (is_still_read and not self._erasure.method.spares_second) else None

    def _verdict(self, real: Erased, task: str, obstacle: str | None) -> VerdictRow:
        erased = self._erasure.erased
        randoms = [random.rest[task] for random in self._randoms.values()]
        shuffled = self._shuffled.rest.get(task) if self._shuffled else None
        readings = [self._before(erased), self._before(task), real.rest[erased], real.rest[task], *randoms, shuffled]
        converged = [reading.converged for reading in readings if reading]
        converged += [step["converged"] for step in real.rounds.history] if real.rounds else []
        if obstacle in (None, "not erased") and not all(converged):
            obstacle = "not converged"
        evidence = Evidence(
            after=self._accuracy(task, real.rest[task]),
            random=Estimate.mean_of([self._accuracy(task, reading) for reading in randoms]),
            shuffled=self._accuracy(task, shuffled) if shuffled else None,
            majority=self._majority(task),
            erased_lead=self._accuracy(erased, self._before(erased)) - self._majority(erased),
            rows=len(self._plan.tasks[task].test.codes),
        )
        verdict, share_lost = (obstacle, None) if obstacle else verdict_on(evidence)
        assert real.rank is not None
        return VerdictRow(
            self._layer,
            self._erasure,
            self._erasure.title,
            task,
            directions_removed=real.rank,
            original=self._accuracy(task, self._before(task)).value,
            majority=evidence.majority.value,
            accuracy=evidence.after.interval,
            random=evidence.random.interval,
            beyond_random=(evidence.after - evidence.random).interval,
            shuffled=evidence.shuffled.value if evidence.shuffled else None,
            verdict=verdict,
            share_lost=share_lost,
        )

    def _tags(self, real: Erased, task: str) -> Iterator[TagRow]:
        test = self._plan.tasks[task].test
        before, after = (np.bincount(test.codes, r.test.hits(test)) for r in (self._before(task), real.rest[task]))
        for code, count in enumerate(np.bincount(test.codes).tolist()):
            if count:
                recalls = before[code] / count, after[code] / count
                yield TagRow(self._layer, self._erasure, task, test.classes[code], count, *recalls)
