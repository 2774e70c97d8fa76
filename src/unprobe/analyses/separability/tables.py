"""From one erasure's results to rows, and the table in which the model stands beside its baselines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from unprobe.analyses.separability.numbers import NumericAuditRow, NumericCostRow
from unprobe.analyses.separability.rows import AuditRow, LeakageRow, RoundRow, SeparabilityRow, TagRow, VerdictRow
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.separability.trial import Trial, overlap_job, overlap_of
from unprobe.analyses.separability.verdicts import NOT_TESTED, Evidence
from unprobe.erasers.audit import Audit
from unprobe.measure.cells import Cell, ProbeReadout
from unprobe.measure.conditions import Erasure
from unprobe.measure.eraser_jobs import Erased
from unprobe.measure.results import Results
from unprobe.measure.sources import MODEL
from unprobe.measure.tables import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.measure.verdicts import Decision, Reason, margin_of
from unprobe.metrics.estimate import interval_of
from unprobe.report.rows import Row

ROOMY = 2
"""With this many times the dimensions that two tag sets can take, nothing presses their subspaces together."""


def erasure_rows(trial: Trial) -> Iterator[Row]:
    """Of a reported erasure, with those of its controls that finished."""
    erasure, results = trial.erasure, trial.results
    by_edit: dict[str, list[Cell]] = defaultdict(list)
    for cell in (cell for cell in trial.cells() if isinstance(cell.readout, ProbeReadout) and cell in results.edits):
        by_edit[cell.condition.title].append(cell)
    for title, cells in by_edit.items():
        edit = results.edits[cells[0]]
        if edit.refusal:
            yield WarningRow(trial.layer, "refused", title, edit.refusal)
        caution_kind = "covariances" if erasure.method.has_covariances else "ill-conditioned"
        yield from (WarningRow(trial.layer, caution_kind, title, text) for text in edit.cautions)
        for cell in (cell for cell in cells if cell in results):
            yield results.row(cell)
            if not results[cell].converged:
                yield WarningRow(
                    trial.layer, "not converged", title, f"The probe for {cell.probe.task} {NOT_CONVERGED}"
                )
    if (real := trial.edit(trial.real)) and real.edit:
        yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, trial.layer, "vectors", real.edit)
        yield from _eraser_rows(trial, real)
        for task in (task for task in trial.spec.tasks or [] if task != erasure.erased):
            are_classes = {task, erasure.erased} <= set(trial.spec.class_tasks)
            if evidence := trial.evidence(task):
                yield (_verdict if are_classes else _numeric_cost)(trial, real, task, evidence)
            if are_classes:
                yield from _tags(trial, task)


def _eraser_rows(trial: Trial, real: Erased) -> Iterator[Row]:
    erasure, layer = trial.erasure, trial.layer

    def warning(kind: str, text: str) -> WarningRow:
        return WarningRow(layer, kind, erasure.title, text)

    if real.rounds:
        for step in real.rounds.history:
            yield RoundRow(layer, erasure, **step, stop_reason=real.rounds.stop_reason)
            if not step["converged"]:
                yield warning("not converged", f"A probe inside {erasure.method.title} {NOT_CONVERGED}")
    if real.audit:
        yield from _audit(trial, real.audit)
    if real.numeric_audit:
        yield NumericAuditRow(layer, erasure, real.numeric_audit)
    if (reason := trial.reason()) == Reason.COLLAPSED:
        gone = f"{real.rank} of {trial.results.workspace.subject.width_at(layer)} directions are gone"
        yield warning("collapse", f"The space collapsed: {gone}, and no vector differs.")
    elif reason == Reason.NOT_ERASED:
        is_guarded = real.rounds is not None and real.rounds.stop_reason == "guard"
        cause = f" {erasure.method.title} stopped before using up the space." if is_guarded else ""
        yield warning("incomplete erasure", f"A linear probe still decodes {erasure.erased}.{cause}")


def _audit(trial: Trial, audit: Audit) -> Iterator[Row]:
    test = trial.results[trial.cell(trial.erasure.erased, trial.real)].target.y
    yield AuditRow(
        trial.layer,
        trial.erasure,
        rank=audit.rank,
        variance_changed=audit.variance_changed,
        majority=audit.majority,
        linear_accuracy=audit.linear_accuracy,
        refit_accuracy=audit.refit_accuracy,
        nonlinear_accuracy=audit.nonlinear_accuracy,
        largest_class_auc=max(audit.class_auc.values(), default=None),
        test_majority=float(np.bincount(test).max() / len(test)),
        mlp_accuracy=audit.mlp_accuracy,
    )
    yield from (LeakageRow(trial.layer, trial.erasure, tag, auc) for tag, auc in audit.class_auc.items())


def _verdict(trial: Trial, real: Erased, task: str, evidence: Evidence) -> VerdictRow:
    decision, beyond_random = trial.decision(task), margin_of(evidence.after, evidence.random)
    assert real.rank is not None and beyond_random is not None
    return VerdictRow(
        trial.layer,
        trial.erasure,
        trial.erasure.title,
        task,
        directions_removed=real.rank,
        original=trial.score(trial.cell(task, trial.real).untouched).value,
        majority=evidence.majority.value,
        accuracy=evidence.after.interval,
        random=evidence.random.interval,
        beyond_random=beyond_random,
        shuffled=evidence.shuffled.value if evidence.shuffled else None,
        verdict=decision.verdict,
        share_lost=interval_of(decision.figure),
        without_copies=decision.without_copies,
    )


def _numeric_cost(trial: Trial, real: Erased, task: str, evidence: Evidence) -> NumericCostRow:
    decision = trial.decision(task)
    return NumericCostRow(
        trial.layer,
        trial.erasure,
        trial.erasure.title,
        task,
        measure="accuracy" if task in trial.spec.class_tasks else "r2",
        directions_removed=real.rank,
        original=trial.score(trial.cell(task, trial.real).untouched).value,
        after=evidence.after.interval,
        random=evidence.random.value,
        shuffled=evidence.shuffled.value if evidence.shuffled else None,
        share_lost=interval_of(decision.figure),
        withheld=None if decision.figure else decision.verdict,
    )


def _tags(trial: Trial, task: str) -> Iterator[TagRow]:
    cell = trial.cell(task, trial.real)
    test, both = trial.results[cell].target, (trial.results[cell.untouched], trial.results[cell])
    before, after = (np.bincount(test.y, found.predictions.hits(test)) for found in both)
    for label_id, count in enumerate(np.bincount(test.y).tolist()):
        if count:
            recalls = {"recall_before": before[label_id] / count, "recall_after": after[label_id] / count}
            yield TagRow(trial.layer, trial.erasure, task, test.classes[label_id], count // test.repeats, **recalls)


def separability_rows(
    spec: SeparabilitySpec, results: Results, layer: int, sources: Sequence[str], erasures: Sequence[Erasure]
) -> Iterator[SeparabilityRow]:
    """`erasures` has the conditional ones, which give the verdicts, and the exact ones, which give the costs."""

    def decision(source: str, erasure: Erasure | None, task: str) -> Decision:
        return Trial(spec, results, source, layer, erasure).decision(task) if erasure else Decision(NOT_TESTED)

    for erased, task in permutations(spec.class_tasks, 2):
        own = [erasure for erasure in erasures if erasure.erased == erased]
        conditional = next((each for each in own if each.method.spares_second and each.given == task), None)
        exact = next((each for each in own if each.method.exact), None)
        losses = {source: decision(source, conditional, task) for source in sources}
        # A subspace has at most one direction fewer than its tags.
        directions = sum(
            len(results.workspace.labels.as_saved.task(name).trained_classes) - 1 for name in (erased, task)
        )
        for source, loss in losses.items():
            overlaps = results.done.get(overlap_job(spec, results, source, layer))
            overlap = overlap_of(overlaps, erased, task)
            yield SeparabilityRow(
                source,
                layer,
                erased,
                task,
                loss.verdict,
                overlap=overlap.mean_squared_cosine if overlap else None,
                chance=overlap.chance if overlap else None,
                relative_overlap=overlap.relative if overlap else None,
                share_lost=interval_of(loss.figure),
                model_loses_more=None if source == MODEL else margin_of(losses[MODEL].figure, loss.figure),
                cost=interval_of(decision(source, exact, task).figure),
                directions=directions,
                dimensions=overlaps.dimensions if overlaps else None,
                is_expected=overlaps is not None and ROOMY * directions <= overlaps.dimensions,
                without_copies=loss.without_copies,
            )
