"""From what one erasure's jobs stored to rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unprobe.analyses.conditions import Condition
from unprobe.analyses.rows import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.analyses.separability.jobs import Erased
from unprobe.analyses.separability.numbers import NumericAuditRow, NumericCostRow
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.rows import AngleRow, AuditRow, LeakageRow, RoundRow, TagRow, VerdictRow
from unprobe.analyses.separability.trial import Trial
from unprobe.analyses.separability.verdicts import Evidence
from unprobe.erasers.audit import Audit
from unprobe.jobs.job import Done
from unprobe.metrics.estimate import interval_of
from unprobe.report.rows import Row


def angle_rows(plan: ErasurePlan, done: Done) -> Iterator[AngleRow]:
    for pair in done.get(plan.angles()) or []:
        for index, degrees in enumerate(pair.true):
            shuffled = pair.shuffled[index] if index < len(pair.shuffled) else None
            yield AngleRow(plan.layer, pair.first, pair.second, index + 1, degrees, shuffled)


class ErasureTables:
    """One erasure at one layer, with those of its controls that finished."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._plan, self._done, self._erasure = trial, trial.plan, trial.done, trial.erasure
        self._layer = trial.plan.layer

    def rows(self) -> Iterator[Row]:
        erasure, seed, real = self._erasure, self._plan.spec.seeds[0], self._trial.real
        if real:
            yield from self._results(real, erasure.condition(), seed, erasure.title)
        if shuffled := self._trial.shuffled:
            yield from self._results(shuffled, erasure.control("shuffled"), seed, f"{erasure.title}, shuffled labels")
        for draw, random in self._trial.randoms.items():
            title = f"random directions, seed {draw}, rank of {erasure.title}"
            yield from self._results(random, erasure.control("random"), draw, title)
        if real and real.edit:
            yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, self._layer, "vectors", real.edit)
            yield from self._derived(real)

    def _warning(self, kind: str, text: str) -> WarningRow:
        return WarningRow(self._layer, kind, self._erasure.title, text)

    def _results(self, erased: Erased, condition: Condition, seed: int, subject: str) -> Iterator[Row]:
        if erased.refusal:
            yield WarningRow(self._layer, "refused", subject, erased.refusal)
        caution_kind = "covariances" if self._erasure.method.has_covariances else "ill-conditioned"
        yield from (WarningRow(self._layer, caution_kind, subject, text) for text in erased.cautions)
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
        if real.numeric_audit:
            yield NumericAuditRow(self._layer, erasure, real.numeric_audit)
        obstacle = self._trial.obstacle(real)
        if obstacle == "collapsed":
            gone = f"{real.rank} of {self._plan.subject.encoder.width} directions are gone"
            yield self._warning("collapse", f"The space collapsed: {gone}, and no vector differs.")
        elif obstacle == "not erased":
            is_guarded = real.rounds is not None and real.rounds.stop_reason == "guard"
            cause = f" {erasure.method.title} stopped before using up the space." if is_guarded else ""
            yield self._warning("incomplete erasure", f"A linear probe still reads {erasure.erased}.{cause}")
        for task in (task for task in self._plan.tasks if task != erasure.erased):
            are_classes = {task, erasure.erased} <= set(self._plan.spec.class_tasks)
            if evidence := self._trial.evidence(task):
                yield (self._verdict if are_classes else self._numeric_cost)(real, task, evidence)
            yield from self._tags(real, task) if are_classes else ()

    def _audit(self, audit: Audit) -> Iterator[Row]:
        test = self._plan.tasks[self._erasure.erased].test.codes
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
            test_majority=float(np.bincount(test).max() / len(test)),
            mlp_accuracy=audit.mlp_accuracy,
        )
        yield from (LeakageRow(self._layer, self._erasure, tag, auc) for tag, auc in audit.class_auc.items())

    def _verdict(self, real: Erased, task: str, evidence: Evidence) -> VerdictRow:
        judged = self._trial.judged(task, evidence)
        assert real.rank is not None
        return VerdictRow(
            self._layer,
            self._erasure,
            self._erasure.title,
            task,
            directions_removed=real.rank,
            original=self._trial.accuracy(task, self._trial.before(task)).value,
            majority=evidence.majority.value,
            accuracy=evidence.after.interval,
            random=evidence.random.interval,
            beyond_random=(evidence.after - evidence.random).interval,
            shuffled=evidence.shuffled.value if evidence.shuffled else None,
            verdict=judged.verdict,
            share_lost=interval_of(judged.share),
            without_copies=judged.without_copies,
        )

    def _numeric_cost(self, real: Erased, task: str, evidence: Evidence) -> NumericCostRow:
        judged = self._trial.judged(task, evidence)
        return NumericCostRow(
            self._layer,
            self._erasure,
            self._erasure.title,
            task,
            measure="accuracy" if task in self._plan.spec.class_tasks else "r2",
            directions_removed=real.rank,
            original=self._trial.accuracy(task, self._trial.before(task)).value,
            after=evidence.after.interval,
            random=evidence.random.value,
            shuffled=evidence.shuffled.value if evidence.shuffled else None,
            share_lost=interval_of(judged.share),
            withheld=None if judged.share else judged.verdict,
        )

    def _tags(self, real: Erased, task: str) -> Iterator[TagRow]:
        test = self._plan.tasks[task].test
        readings = self._trial.before(task), real.rest[task]
        before, after = (np.bincount(test.codes, reading.test.hits(test)) for reading in readings)
        for code, count in enumerate(np.bincount(test.codes).tolist()):
            if count:
                recalls = before[code] / count, after[code] / count
                yield TagRow(self._layer, self._erasure, task, test.classes[code], count, *recalls)
