"""From what the probing jobs stored to rows."""

from collections.abc import Iterator

from unprobe.analyses.conditions import UNTOUCHED
from unprobe.analyses.probing.jobs import control_task
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.rows import ReadabilityRow, ReferenceRow, SelectivityRow
from unprobe.analyses.probing.spec import LINEAR
from unprobe.analyses.probing.sweep import Sweep
from unprobe.analyses.probing.verdicts import ACCURACY, AUC, LOSS, confirmed, judged, judged_without_copies, measure_of
from unprobe.analyses.rows import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.jobs.job import Done
from unprobe.metrics.chance import chance_accuracy
from unprobe.metrics.estimate import interval_of
from unprobe.metrics.means import accuracy
from unprobe.probes.kinds import PROBES
from unprobe.report.rows import Row


def original_rows(plan: LayerPlan, done: Done, task: str, kind: str, is_best: bool) -> Iterator[Row]:
    if (original := done.get(plan.original(task, kind))) is None:
        return
    yield plan.result_row(done, task, original.reading, UNTOUCHED, kind=kind)
    assert original.probe is not None
    yield FittedRow("probe", kind, task, None, plan.layer, "vectors", original.probe, is_best)

    def warning(kind: str, text: str) -> WarningRow:
        return WarningRow(plan.layer, kind, f"probe {task}", text)

    if not original.reading.converged:
        yield warning(
            "not converged", f"The {'probe' if kind == LINEAR else PROBES[kind].title} for {task} {NOT_CONVERGED}"
        )
    if plan.is_constant:
        yield warning("constant", "Every training vector is the same, so there is nothing to read or to erase.")
    elif original.at_edge:
        yield warning("largest C", "Dev chose the largest C on offer, so a larger one may do better.")


def control_rows(plan: LayerPlan, done: Done, task: str) -> Iterator[Row]:
    if (reading := done.get(plan.control_task(task))) is None:
        return
    real = accuracy(plan.tasks[task].test, done[plan.original(task)].reading.test)
    control = accuracy(control_task(plan.workspace.labels, task, plan.spec.seeds[0]).test, reading.test)
    yield SelectivityRow(plan.layer, task, real.value, control.value, (real - control).interval)
    if not reading.converged:
        yield WarningRow(plan.layer, "not converged", f"control task for {task}", f"The probe {NOT_CONVERGED}")


def readability_rows(sweep: Sweep, done: Done, name: str, kind: str) -> Iterator[ReadabilityRow]:
    task, best = sweep.tasks[name], sweep.best(done, name, kind)
    linear = {} if kind == LINEAR else sweep.readings(done, name)
    for plan, reading in sweep.readings(done, name, kind).items():
        judgement, without_copies = judged(task, reading.test), judged_without_copies(task, reading.test, ACCURACY)
        ours, theirs = (each and measure_of(judgement.measure, task, each.test) for each in (reading, linear.get(plan)))
        yield ReadabilityRow(
            plan.layer,
            name,
            kind,
            verdict=plan.obstacle(name)
            or (confirmed(judgement, without_copies) if reading.converged else "not converged"),
            measure=judgement.measure,
            is_best=plan is best,
            accuracy=accuracy(task.test, reading.test).interval,
            majority=accuracy(task.test, task.majority()).value,
            chance=chance_accuracy(task.test, reading.test).value,
            auc=interval_of(measure_of(AUC, task, reading.test)),
            loss_saved=interval_of(measure_of(LOSS, task, reading.test)),
            over_linear=interval_of(ours - theirs if ours and theirs and linear[plan].converged else None),
            without_copies=without_copies,
        )


def reference_rows(model: Sweep, reference: Sweep, done: Done, name: str, kind: str) -> Iterator[Row]:
    """The two are compared in the measure that the verdict on the model's best layer rests on."""
    task, own = model.tasks[name], model.readings(done, name, kind)
    if (best := model.best(done, name, kind)) is None:
        return
    measure, their_best = judged(task, own[best].test).measure, reference.best(done, name, kind)
    scores = {plan.layer: measure_of(measure, task, reading.test) for plan, reading in own.items()}
    for plan, reading in reference.readings(done, name, kind).items():
        score = measure_of(measure, task, reading.test)
        model_lead, best_lead = (
            ours - score if ours and score else None for ours in (scores.get(plan.layer), scores[best.layer])
        )
        yield ReferenceRow(
            reference.source,
            plan.layer,
            name,
            is_best=plan is their_best,
            converged=reading.converged,
            accuracy=accuracy(task.test, reading.test).interval,
            auc=interval_of(measure_of(AUC, task, reading.test)),
            measure=measure,
            model_lead=interval_of(model_lead),
            best_lead=interval_of(best_lead),
            probe=kind,
        )
        if not reading.converged:
            subject = f"the reference {reference.source}"
            yield WarningRow(plan.layer, "not converged", subject, f"The probe for {name} {NOT_CONVERGED}")
