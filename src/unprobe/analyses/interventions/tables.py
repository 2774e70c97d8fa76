"""From what the amnesic jobs stored to rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.interventions.jobs import Recovery
from unprobe.analyses.interventions.rows import AmnesicRow, AmnesicTagRow, RecoveryRow, site_of
from unprobe.analyses.interventions.swept import Swept, joined, numbered
from unprobe.analyses.interventions.variants import Variant
from unprobe.analyses.interventions.verdicts import beyond_placebos, verdict_on
from unprobe.analyses.labels import Labels
from unprobe.analyses.rows import NOT_CONVERGED, Cell, ResultRow, WarningRow
from unprobe.metrics.catalogue import measured
from unprobe.metrics.estimate import Estimate
from unprobe.metrics.means import accuracy, cross_entropy, divergence, state_change
from unprobe.metrics.predictions import Predictions, Target
from unprobe.report.rows import Row


def recovery_rows(erasure: Erasure, recovery: Recovery, labels: Labels, groups: np.ndarray | None) -> Iterator[Row]:
    """`groups` has that of each test word, where those are resampled and not sentences."""
    units = recovery.sentences if groups is None else groups[recovery.words]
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

    def rows(self, obstacles: Mapping[int, str]) -> Iterator[Row]:
        """`obstacles` says, for the layers that can have no verdict, why not."""
        for variant, predictions in self._edited.items():
            if variant.control is None:
                yield self._result(Variant(variant.layer, "none", seed=0, rank=0), self._untouched)
                yield self._summary(variant, obstacles.get(variant.layer))
                yield from self._by_tag(variant)
            yield self._result(variant, predictions)

    def _result(self, variant: Variant, predictions: Predictions) -> ResultRow:
        target = self._target
        condition = self._erasure.control(variant.control) if variant.control else self._erasure.condition()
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
            change=(accuracy(target, predictions) - accuracy(target, self._untouched)).interval,
            rows=len(target.codes),
        )

    def _runs(self, layer: int, control: str | None) -> list[Predictions]:
        return [run for variant, run in self._edited.items() if (variant.layer, variant.control) == (layer, control)]

    def _summary(self, variant: Variant, obstacle: str | None) -> AmnesicRow:
        target, layer = self._target, variant.layer
        untouched = _Scores.of(target, [self._untouched])
        erased, random, restored = (
            _Scores.of(target, self._runs(layer, kind)) for kind in (None, "random", "restored")
        )
        placebos = [_Scores.of(target, [run]) for run in self._runs(layer, "placebo")]
        placebo_losses = [placebo.loss.value - untouched.loss.value for placebo in placebos]
        places = len({each.layer for each in self._edited})
        excess = beyond_placebos(erased.loss, [placebo.loss for placebo in placebos], places)
        # Random directions differ much from draw to draw, and the interval of their mean does not cover that.
        draws = (_Scores.of(target, [run]).loss for run in self._runs(layer, "random"))
        worst_random = max(draws, key=lambda loss: loss.value)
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
            verdict=obstacle or verdict_on(erased.loss - untouched.loss, erased.loss - worst_random, excess),
            placebos=len(placebos),
            placebo_added_loss=fmean(placebo_losses) if placebos else None,
            least_placebo_loss=min(placebo_losses, default=None),
            most_placebo_loss=max(placebo_losses, default=None),
            loss_beyond_placebos=excess,
            state_change=erased.change.value,
            placebo_state_change=fmean(placebo.change.value for placebo in placebos) if placebos else None,
            random_state_change=random.change.value,
            positions=self._positions,
            site=site_of(layer),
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
