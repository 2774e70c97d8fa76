"""From the model's predictions under an erasure and its controls to rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from unprobe.analyses.reliance.rows import AmnesicRow, AmnesicTagRow, BehaviourRow, Effect, RecoveryRow, ShiftRow
from unprobe.analyses.reliance.verdicts import Trial
from unprobe.measure.cells import Cell
from unprobe.measure.conditions import COUNTERFACTUAL, COUNTERFACTUAL_PLACEBO, PLACEBO, RANDOM, RESTORED, Erasure
from unprobe.measure.in_model.plan import numbered, readout_of
from unprobe.measure.in_model.recovery import Recovery
from unprobe.measure.rows import Rows
from unprobe.measure.tables import NOT_CONVERGED, WarningRow
from unprobe.measure.verdicts import Contrast
from unprobe.metrics.estimate import Estimate, resampled_mean
from unprobe.metrics.means import accuracy, cross_entropy, divergence, state_change
from unprobe.metrics.predictions import Target
from unprobe.report.rows import Row

MOST_JUDGED_CLASSES = 10


def recovery_rows(erasure: Erasure, recovery: Recovery, labels: Rows) -> Iterator[Row]:
    clusters = labels.clusters[labels.rows("test")][recovery.words]
    for probe in recovery.probes:
        classes, label_ids = labels.classes[probe.task], labels.column(probe.task)[labels.rows("test")][recovery.words]
        if (kept := label_ids < len(classes)).any():
            subwords = Target(slice(None), label_ids[kept], tuple(classes), numbered(clusters[kept]))
            majority = float(np.mean(subwords.y == recovery.commonest[probe.task]))
            found = accuracy(subwords, probe.predictions.only(kept)).interval
            yield RecoveryRow(erasure, probe.erased_at, probe.probed_at, probe.task, probe.converged, majority, found)
    if not all(probe.converged for probe in recovery.probes):
        subject = f"in the model: recovery after {erasure.title}"
        yield WarningRow(None, "not converged", subject, f"A probe {NOT_CONVERGED}")


def trial_rows(trial: Trial) -> Iterator[Row]:
    yield from map(trial.results.row, (trial.cell.untouched, trial.cell, *trial.controls))
    readout = readout_of(trial.cell)
    if readout.is_of_language:
        yield _language_row(trial)
        yield from _by_tag(trial)
        return
    yield _behaviour_row(trial)
    if readout.answers:
        for cell in (trial.cell, *trial.under(COUNTERFACTUAL)):
            yield from _shifts(trial, cell, readout.answers.outputs)


@dataclass(frozen=True)
class _Scores:
    accuracy: Estimate
    loss: Estimate
    kl: Estimate
    change: Estimate

    @classmethod
    def of(cls, trial: Trial, *cells: Cell) -> "_Scores":
        """The mean over several cells, such as the seeds of a control."""
        runs = [trial.results[cell].predictions for cell in cells]
        by_metric = (
            [metric(trial.target, run) for run in runs]
            for metric in (accuracy, cross_entropy, divergence, state_change)
        )
        return cls(*(Estimate.mean_of([each for each in found if each]) for found in by_metric))


def _mean_change(trial: Trial, *cells: Cell) -> float | None:
    changes = (state_change(trial.target, trial.results[cell].predictions) for cell in cells)
    return fmean(change.value for change in changes if change) if cells else None


def _language_row(trial: Trial) -> AmnesicRow:
    cell, found, erasure = trial.cell, trial.results[trial.cell], trial.cell.condition.erasure
    untouched, erased = _Scores.of(trial, cell.untouched), _Scores.of(trial, cell)
    random, restored = (_Scores.of(trial, *trial.under(control)) for control in (RANDOM, RESTORED))
    damage, decision = trial.damage(trial.target), trial.reliance()
    placebos = damage.null_range
    return AmnesicRow(
        cell.site.number,
        erasure,
        readout_of(cell).task,
        erasure.title,
        directions_removed=found.rank or 0,
        sentences=found.sentences,
        original_accuracy=untouched.accuracy.value,
        original_loss=untouched.loss.value,
        accuracy=erased.accuracy.value,
        random_accuracy=random.accuracy.value,
        restored_accuracy=restored.accuracy.value,
        kl=erased.kl.value,
        added_loss=damage.own.interval,
        random_added_loss=(random.loss - untouched.loss).interval,
        restored_added_loss=(restored.loss - untouched.loss).interval,
        loss_beyond_random=(erased.loss - random.loss).interval,
        loss_undone=(erased.loss - restored.loss).interval,
        verdict=decision.verdict,
        placebos=len(damage.nulls),
        placebo_added_loss=placebos.value if placebos else None,
        least_placebo_loss=placebos.low if placebos else None,
        most_placebo_loss=placebos.high if placebos else None,
        loss_beyond_placebos=damage.interval,
        state_change=erased.change.value,
        placebo_state_change=_mean_change(trial, *trial.under(PLACEBO)),
        random_state_change=random.change.value,
        positions=readout_of(cell).where.name,
        site=cell.site.component,
        decodability=trial.decodability.margin,
        without_copies=decision.without_copies,
        units=", ".join(map(str, trial.units)) or None,
    )


def _by_tag(trial: Trial) -> Iterator[AmnesicTagRow]:
    cell, target, readout = trial.cell, trial.target, readout_of(trial.cell)
    before, after = (trial.results[each].predictions for each in (cell.untouched, cell))
    assert before.losses is not None and after.losses is not None
    added_losses = after.losses.astype(np.float64) - before.losses
    sums = [np.bincount(target.y, values) for values in (before.hits(target), after.hits(target), added_losses)]
    by_class = trial.by_class() if cell.condition.erasure.method.ablates else {}
    by_class = by_class if len(by_class) <= MOST_JUDGED_CLASSES else {}
    for label_id, count in enumerate(np.bincount(target.y).tolist()):
        if count:
            own = by_class.get(label_id)
            right_before, right_after, added = (total[label_id] / count for total in sums)
            yield AmnesicTagRow(
                cell.site.number,
                cell.condition.erasure,
                readout.task,
                target.classes[label_id],
                count,
                accuracy_before=right_before,
                accuracy_after=right_after,
                added_loss=added,
                positions=readout.where.name,
                loss_beyond_placebos=own.damage(own.target).interval if own else None,
                verdict=own.reliance().verdict if own else None,
            )


def _effect(contrast: Contrast | None) -> Effect:
    if contrast is None or not contrast.own.is_defined:
        return Effect()
    if (placebos := contrast.null_range) is None:
        return Effect(contrast.own.interval)
    return Effect(
        contrast.own.interval, placebos.value, least=placebos.low, most=placebos.high, beyond_placebos=contrast.interval
    )


def _behaviour_row(trial: Trial) -> BehaviourRow:
    cell, found, readout = trial.cell, trial.results[trial.cell], readout_of(trial.cell)
    decision, followed = trial.reliance(), _effect(trial.following(trial.target))

    def right(each: Cell) -> float | None:
        """None for a classifier with no gold labels."""
        share = accuracy(trial.target, trial.results[each].predictions)
        return share.value if share.is_defined else None

    return BehaviourRow(
        cell.site.number,
        cell.condition.erasure,
        readout.task,
        cell.condition.erasure.title,
        directions_removed=found.rank or 0,
        sentences=found.sentences,
        rows=len(found.target.y),
        original_accuracy=right(cell.untouched),
        accuracy=right(cell),
        verdict=decision.verdict,
        placebos=len(trial.under(PLACEBO)),
        state_change=_mean_change(trial, cell) or 0.0,
        placebo_state_change=_mean_change(trial, *trial.under(PLACEBO)),
        positions=readout.where.name,
        site=cell.site.component,
        eval_set=cell.eval_set,
        skipped=readout.skipped,
        offered=readout.offered,
        damage=_effect(trial.damage(trial.target)),
        random_damage=fmean(trial.harm(each, trial.target).value for each in trial.under(RANDOM)),
        followed=followed,
        counterfactual_accuracy=next(map(right, trial.under(COUNTERFACTUAL)), None),
        counterfactual_verdict=trial.follows().verdict if followed.own else None,
        decodability=trial.decodability.margin,
        without_copies=decision.without_copies,
        units=", ".join(map(str, trial.units)) or None,
    )


def _shifts(trial: Trial, cell: Cell, outputs: Sequence[str]) -> Iterator[ShiftRow]:
    target, placebos = trial.target, trial.under(COUNTERFACTUAL_PLACEBO if cell.condition.control else PLACEBO)
    before, after, *others = (
        np.exp(np.asarray(trial.results[each].predictions.logs, np.float64))
        for each in (cell.untouched, cell, *placebos)
    )
    for label_id in np.unique(target.y):
        members = target.y == label_id
        for at, output in enumerate(outputs):
            drawn = [float((each - before)[members, at].mean()) for each in others]
            yield ShiftRow(
                cell.site.number,
                cell.condition.erasure,
                readout_of(cell).where.name,
                edit=cell.condition.control or "erased",
                group=target.classes[label_id],
                output=output,
                rows=int(members.sum()),
                probability=float(before[members, at].mean()),
                shift=resampled_mean(np.where(members, (after - before)[:, at], np.nan), target).interval,
                least_placebo_shift=min(drawn, default=None),
                most_placebo_shift=max(drawn, default=None),
            )
