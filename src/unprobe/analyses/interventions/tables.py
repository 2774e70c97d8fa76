"""From what the amnesic jobs stored to rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.copies import WithoutCopies
from unprobe.analyses.interventions.decoding import Decodability
from unprobe.analyses.interventions.jobs import Recovery
from unprobe.analyses.interventions.rows import AmnesicRow, AmnesicTagRow, RecoveryRow, site_of
from unprobe.analyses.interventions.swept import Swept, joined, numbered
from unprobe.analyses.interventions.variants import Fits, Variant
from unprobe.analyses.interventions.verdicts import NOT_BEYOND_PLACEBOS, RELIES, beyond_placebos, verdict_on
from unprobe.analyses.labels import Labels
from unprobe.analyses.rows import NO_CHANGE, NOT_CONVERGED, Cell, ResultRow, WarningRow
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.metrics.means import accuracy, cross_entropy, divergence, state_change
from unprobe.metrics.predictions import Predictions, Target
from unprobe.report.rows import Row


def recovery_rows(erasure: Erasure, recovery: Recovery, labels: Labels) -> Iterator[Row]:
    units = labels.units[labels.rows("test")][recovery.words]
    for probe in recovery.probes:
        classes, codes = labels.classes[probe.task], labels.column(probe.task)[labels.rows("test")][recovery.words]
        if (kept := codes < len(classes)).any():
            pieces = Target(slice(None), codes[kept], tuple(classes), numbered(units[kept]))
            majority = float(np.mean(pieces.codes == recovery.commonest[probe.task]))
            found = accuracy(pieces, joined([probe.predictions], kept)).interval
            yield RecoveryRow(erasure, probe.erased_at, probe.probed_at, probe.task, probe.converged, majority, found)
    if not all(probe.converged for probe in recovery.probes):
        subject = f"in the model: recovery after {erasure.title}"
        yield WarningRow(None, "not converged", subject, f"A probe {NOT_CONVERGED}")


@dataclass(frozen=True)
class _Scores:
    accuracy: Estimate
    loss: Estimate
    kl: Estimate
    change: Estimate

    @classmethod
    def of(cls, target: Target, runs: Sequence[Predictions]) -> "_Scores":
        """The mean over several runs, such as the seeds of a control."""
        metrics = (accuracy, cross_entropy, divergence, state_change)
        return cls(*(Estimate.mean_of([found for run in runs if (found := metric(target, run))]) for metric in metrics))


class SweepTables:
    """One erasure in one mode. `majority_hits` counts the pieces that are the commonest one of train."""

    def __init__(
        self, model: str, erasure: Erasure, task: str, positions: str, swept: Swept, majority_hits: int
    ) -> None:
        self._model, self._erasure, self._task, self._positions = model, erasure, task, positions
        self._target, self._sentences, self._majority_hits = swept.target, swept.sentences, majority_hits
        self._untouched, self._edited = swept.untouched, swept.edited

    def rows(self, obstacles: Mapping[int, str], fits: Fits) -> Iterator[Row]:
        """`obstacles` says, for the layers that can have no verdict, why not."""
        for variant, predictions in self._edited.items():
            if variant.control is None:
                yield self._result(Variant(variant.layer, "none", seed=0, rank=0), self._untouched)
                yield self._summary(variant, obstacles.get(variant.layer), fits.decodability(variant.layer))
                yield from self._by_tag(variant)
            yield self._result(variant, predictions)

    def _result(self, variant: Variant, predictions: Predictions) -> ResultRow:
        target = self._target
        condition = self._erasure.control(variant.control) if variant.control else self._erasure.condition()
        change = accuracy(target, predictions) - accuracy(target, self._untouched)
        return ResultRow(
            Cell(
                self._model,
                variant.layer,
                condition,
                self._task,
                probe=None,
                seed=variant.seed,
                positions=self._positions,
            ),
            directions_removed=variant.rank,
            majority=self._majority_hits / len(target.codes),
            metrics=measured(target, predictions),
            change=NO_CHANGE if predictions is self._untouched else change.interval,
            rows=len(target.codes),
        )

    def _runs(self, layer: int, control: str | None) -> list[Predictions]:
        return [run for variant, run in self._edited.items() if (variant.layer, variant.control) == (layer, control)]

    def _losses(self, target: Target, layer: int, control: str | None) -> list[Estimate]:
        return [found for run in self._runs(layer, control) if (found := cross_entropy(target, run))]

    def _excess(self, layer: int, target: Target) -> Interval | None:
        (erased,), places = self._losses(target, layer, None), len({each.layer for each in self._edited})
        return beyond_placebos(erased, self._losses(target, layer, "placebo"), places)

    def _judged_on(self, layer: int, target: Target) -> tuple[str, Estimate]:
        (erased,), untouched = self._losses(target, layer, None), _Scores.of(target, [self._untouched]).loss
        # Random directions differ much from draw to draw, and the interval of their mean does not cover that.
        worst_random = max(self._losses(target, layer, "random"), key=lambda loss: loss.value)
        return verdict_on(erased - untouched, erased - worst_random, self._excess(layer, target)), erased - untouched

    def _summary(self, variant: Variant, obstacle: str | None, decodability: Decodability) -> AmnesicRow:
        target, layer = self._target, variant.layer
        untouched = _Scores.of(target, [self._untouched])
        erased, random, restored = (
            _Scores.of(target, self._runs(layer, kind)) for kind in (None, "random", "restored")
        )
        placebos = [_Scores.of(target, [run]) for run in self._runs(layer, "placebo")]
        placebo_losses = [placebo.loss.value - untouched.loss.value for placebo in placebos]
        without_copies = WithoutCopies.of(target, partial(self._judged_on, layer))
        verdict, _ = self._judged_on(layer, target)
        verdict = without_copies.confirmed(verdict, claims=[RELIES], otherwise=NOT_BEYOND_PLACEBOS)
        return AmnesicRow(
            variant.layer,
            self._erasure,
            self._task,
            self._erasure.title,
            directions_removed=variant.rank,
            sentences=self._sentences,
            original_accuracy=untouched.accuracy.value,
            original_loss=untouched.loss.value,
            accuracy=erased.accuracy.value,
            random_accuracy=random.accuracy.value,
            restored_accuracy=restored.accuracy.value,
            kl=erased.kl.value,
            added_loss=(erased.loss - untouched.loss).interval,
            random_added_loss=(random.loss - untouched.loss).interval,
            restored_added_loss=(restored.loss - untouched.loss).interval,
            loss_beyond_random=(erased.loss - random.loss).interval,
            loss_undone=(erased.loss - restored.loss).interval,
            verdict=obstacle or decodability.confirmed(verdict, RELIES),
            placebos=len(placebos),
            placebo_added_loss=fmean(placebo_losses) if placebos else None,
            least_placebo_loss=min(placebo_losses, default=None),
            most_placebo_loss=max(placebo_losses, default=None),
            loss_beyond_placebos=self._excess(layer, target),
            state_change=erased.change.value,
            placebo_state_change=fmean(placebo.change.value for placebo in placebos) if placebos else None,
            random_state_change=random.change.value,
            positions=self._positions,
            site=site_of(layer),
            decodability=decodability.lead,
            without_copies=without_copies,
        )

    def _by_tag(self, variant: Variant) -> Iterator[AmnesicTagRow]:
        target, before, after = self._target, self._untouched, self._edited[variant]
        assert before.losses is not None and after.losses is not None
        added_losses = after.losses.astype(np.float64) - before.losses
        sums = [np.bincount(target.codes, values) for values in (before.hits(target), after.hits(target), added_losses)]
        for code, count in enumerate(np.bincount(target.codes).tolist()):
            if count:
                right_before, right_after, added = (total[code] / count for total in sums)
                place = (variant.layer, self._erasure, self._task, target.classes[code])
                yield AmnesicTagRow(*place, count, right_before, right_after, added, self._positions)
