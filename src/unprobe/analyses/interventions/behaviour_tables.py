"""From the margins of pairs, or a classifier's probabilities, to rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.copies import Judge, WithoutCopies
from unprobe.analyses.interventions.agenda import Scoring
from unprobe.analyses.interventions.decoding import Decodability
from unprobe.analyses.interventions.gold import Answers
from unprobe.analyses.interventions.rows import PAIRS, BehaviourRow, Effect, ShiftRow, site_of
from unprobe.analyses.interventions.swept import Swept
from unprobe.analyses.interventions.variants import COUNTERFACTUAL, COUNTERFACTUAL_PLACEBO, Fits, Variant
from unprobe.analyses.interventions.verdicts import (
    FOLLOWS,
    NOT_BEYOND_PLACEBOS,
    RELIES,
    beyond_placebos,
    verdict_on,
    verdict_on_following,
)
from unprobe.analyses.rows import NO_CHANGE, Cell, ResultRow
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Estimate, interval_of, resampled_mean, resampled_share
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import Predictions, Target
from unprobe.report.rows import Row


@dataclass(frozen=True)
class _Judged:
    """Row by row. `harm` is the accuracy lost, or a decision changed. `followed` is NaN where it could not have."""

    predictions: Predictions
    harm: np.ndarray
    followed: np.ndarray


def _of_pairs(untouched: Predictions, edited: Predictions) -> _Judged:
    assert untouched.scores is not None and edited.scores is not None
    # A tie is half right.
    before, after = ((np.sign(each) + 1) / 2 for each in (untouched.scores, edited.scores))
    found = Predictions(credit=after, losses=np.logaddexp(0, -edited.scores), changes=edited.changes)
    return _Judged(found, before - after, np.where(before == 1, after == 0, np.nan))


def _of_classifier(untouched: Predictions, edited: Predictions, gold: np.ndarray) -> _Judged:
    assert untouched.logs is not None and edited.logs is not None
    decided = edited.logs.argmax(axis=1)
    flipped = (decided != untouched.logs.argmax(axis=1)).astype(float)
    found = Predictions(
        credit=np.where(gold >= 0, decided == gold, np.nan),
        losses=np.where(gold >= 0, -edited.logs[np.arange(len(gold)), gold], np.nan),
        divergences=(np.exp(untouched.logs) * (untouched.logs - edited.logs)).sum(axis=1).clip(min=0),
        changes=edited.changes,
    )
    return _Judged(found, flipped, flipped)


class BehaviourTables:
    """One erasure's effect on one file of pairs, or on the classifier. `answers` is for the latter."""

    def __init__(self, model: str, erasure: Erasure, scoring: Scoring, swept: Swept, answers: Answers | None) -> None:
        self._model, self._erasure, self._scoring, self._swept, self._answers = model, erasure, scoring, swept, answers
        self._untouched = self._judged(swept.untouched)
        self._edited = {variant: self._judged(run) for variant, run in swept.edited.items()}

    def _judged(self, run: Predictions) -> _Judged:
        if self._scoring.task == PAIRS:
            return _of_pairs(self._swept.untouched, run)
        assert self._answers is not None
        words, gold = self._swept.words, self._answers.gold
        return _of_classifier(self._swept.untouched, run, np.full(len(words), -1) if gold is None else gold[words])

    def rows(self, obstacles: Mapping[int, str], fits: Fits) -> Iterator[Row]:
        for variant, judged in self._edited.items():
            if variant.control is None:
                yield self._result(Variant(variant.layer, "none", seed=0, rank=0), self._untouched)
                yield self._summary(variant, obstacles.get(variant.layer), fits.decodability(variant.layer))
            if self._answers and variant.control in (None, COUNTERFACTUAL):
                yield from self._shifts(variant, self._answers.outputs)
            yield self._result(variant, judged)

    def _mean(self, values: np.ndarray | None) -> Estimate:
        assert values is not None
        return resampled_mean(values, self._swept.target.units)

    def _share(self, values: np.ndarray, target: Target) -> Estimate:
        """Of harm or of following. A pair can also go from wrong to right."""
        return resampled_share(values, target.units, least=-1 if np.nanmin(values, initial=0) < 0 else 0)

    def _result(self, variant: Variant, judged: _Judged) -> ResultRow:
        target, scoring, found = self._swept.target, self._scoring, judged.predictions
        condition = self._erasure.control(variant.control) if variant.control else self._erasure.condition()
        cell = Cell(
            self._model,
            variant.layer,
            condition,
            scoring.task,
            None,
            variant.seed,
            scoring.eval_set,
            scoring.where.name,
        )
        flipped = {}
        if self._answers:
            flipped["flipped"] = NO_CHANGE if judged is self._untouched else self._share(judged.harm, target).interval
        change = interval_of(accuracy(target, found) - accuracy(target, self._untouched.predictions))
        change = change and NO_CHANGE if judged is self._untouched else change
        return ResultRow(cell, variant.rank, None, measured(target, found) | flipped, change, len(target.codes))

    def _accuracy(self, judged: _Judged) -> float | None:
        """None for a classifier with no gold labels."""
        return found.value if (found := self._mean(judged.predictions.credit)).is_defined else None

    def _runs(self, layer: int, control: str | None) -> list[_Judged]:
        return [run for variant, run in self._edited.items() if (variant.layer, variant.control) == (layer, control)]

    def _effect(self, own: np.ndarray, placebos: Sequence[np.ndarray], target: Target) -> Effect:
        if not (share := self._share(own, target)).is_defined:
            return Effect()
        if not (drawn := [self._share(each, target) for each in placebos]):
            return Effect(share.interval)
        values, places = [each.value for each in drawn], len({each.layer for each in self._edited})
        return Effect(share.interval, fmean(values), min(values), max(values), beyond_placebos(share, drawn, places))

    def _damage(self, layer: int, target: Target) -> Effect:
        (erased,) = self._runs(layer, None)
        return self._effect(erased.harm, [run.harm for run in self._runs(layer, "placebo")], target)

    def _followed(self, layer: int, target: Target) -> Effect:
        if not (moved := self._runs(layer, COUNTERFACTUAL)):
            return Effect()
        placebos = [run.followed for run in self._runs(layer, COUNTERFACTUAL_PLACEBO)]
        return self._effect(moved[0].followed, placebos, target)

    def _reliance(self, layer: int, target: Target) -> tuple[str, Estimate]:
        (erased,) = self._runs(layer, None)
        harm = self._share(erased.harm, target)
        random = (self._share(run.harm, target) for run in self._runs(layer, "random"))
        worst_random = max(random, key=lambda each: each.value)
        return verdict_on(harm, harm - worst_random, self._damage(layer, target).beyond_placebos), harm

    def _following(self, layer: int, target: Target) -> tuple[str, None]:
        return verdict_on_following(self._followed(layer, target).beyond_placebos), None

    def _confirmed(self, judge: Judge, claim: str, decodability: Decodability) -> tuple[str, WithoutCopies]:
        without_copies = WithoutCopies.of(target := self._swept.target, judge)
        verdict = without_copies.confirmed(judge(target)[0], claims=[claim], otherwise=NOT_BEYOND_PLACEBOS)
        return decodability.confirmed(verdict, claim), without_copies

    def _summary(self, variant: Variant, obstacle: str | None, decodability: Decodability) -> BehaviourRow:
        layer, erased, scoring = variant.layer, self._edited[variant], self._scoring
        placebos, moved = self._runs(layer, "placebo"), next(iter(self._runs(layer, COUNTERFACTUAL)), None)
        damage, followed = self._damage(layer, self._swept.target), self._followed(layer, self._swept.target)
        verdict, without_copies = self._confirmed(partial(self._reliance, layer), RELIES, decodability)
        following, _ = self._confirmed(partial(self._following, layer), FOLLOWS, decodability)
        return BehaviourRow(
            layer,
            self._erasure,
            scoring.task,
            self._erasure.title,
            directions_removed=variant.rank,
            sentences=self._swept.sentences,
            rows=len(self._swept.words),
            original_accuracy=self._accuracy(self._untouched),
            accuracy=self._accuracy(erased),
            verdict=obstacle or verdict,
            placebos=len(placebos),
            state_change=self._mean(erased.predictions.changes).value,
            placebo_state_change=fmean(self._mean(run.predictions.changes).value for run in placebos)
            if placebos
            else None,
            positions=scoring.where.name,
            site=site_of(layer),
            eval_set=scoring.eval_set,
            skipped=scoring.skipped,
            offered=scoring.offered,
            damage=damage,
            random_damage=fmean(self._mean(run.harm).value for run in self._runs(layer, "random")),
            followed=followed,
            counterfactual_accuracy=self._accuracy(moved) if moved else None,
            counterfactual_verdict=(obstacle or following) if followed.own else None,
            decodability=decodability.lead,
            without_copies=without_copies,
        )

    def _shifts(self, variant: Variant, outputs: Sequence[str]) -> Iterator[ShiftRow]:
        swept, placebo = self._swept, COUNTERFACTUAL_PLACEBO if variant.control else "placebo"
        stand_ins = [each for each in swept.edited if (each.layer, each.control) == (variant.layer, placebo)]
        before, after, *others = (
            np.exp(np.asarray(run.logs, np.float64))
            for run in (swept.untouched, *(swept.edited[each] for each in (variant, *stand_ins)))
        )
        for code in np.unique(swept.target.codes):
            members, group = swept.target.codes == code, swept.target.classes[code]
            for at, output in enumerate(outputs):
                drawn = [float((each - before)[members, at].mean()) for each in others]
                yield ShiftRow(
                    variant.layer,
                    self._erasure,
                    self._scoring.where.name,
                    variant.control or "erased",
                    group,
                    output,
                    rows=int(members.sum()),
                    probability=float(before[members, at].mean()),
                    shift=self._mean(np.where(members, (after - before)[:, at], np.nan)).interval,
                    least_placebo_shift=min(drawn, default=None),
                    most_placebo_shift=max(drawn, default=None),
                )
