"""From what the probing jobs stored to rows."""

from collections.abc import Iterator, Sequence

from unprobe.analyses.conditions import UNTOUCHED
from unprobe.analyses.probing.jobs import control_task
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.rows import ReadabilityRow, ReferenceRow, SelectivityRow
from unprobe.analyses.probing.spec import LINEAR
from unprobe.analyses.probing.verdicts import AUC, LOSS, best_layer, judged, measure_of
from unprobe.analyses.rows import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.jobs.job import Done
from unprobe.metrics.chance import chance_accuracy
from unprobe.metrics.estimate import interval_of
from unprobe.metrics.means import accuracy
from unprobe.probes.base import Reading
from unprobe.report.rows import Row


def original_rows(plan: LayerPlan, done: Done, task: str, kind: str) -> Iterator[Row]:
    if (original := done.get(plan.original(task, kind))) is None:
        return
    yield plan.result_row(done, task, original.reading, UNTOUCHED, kind=kind)
    assert original.probe is not None
    yield FittedRow("probe", kind, task, None, plan.layer, "vectors", original.probe)

    def warning(kind: str, text: str) -> WarningRow:
        return WarningRow(plan.layer, kind, f"probe {task}", text)

    if not original.reading.converged:
        yield warning("not converged", f"The probe for {task} {NOT_CONVERGED}")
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


def _readings(plans: Sequence[LayerPlan], done: Done, task: str, kind: str = LINEAR) -> dict[int, Reading]:
    return {plan.layer: found.reading for plan in plans if (found := done.get(plan.original(task, kind)))}


def _best(plans: Sequence[LayerPlan], name: str, readings: dict[int, Reading]) -> int | None:
    constant = {plan.layer for plan in plans if plan.is_constant}
    varied = {layer: reading for layer, reading in readings.items() if layer not in constant}
    return best_layer(plans[0].tasks[name], varied or readings)


def readability_rows(plans: Sequence[LayerPlan], done: Done, name: str, kind: str) -> Iterator[ReadabilityRow]:
    """`plans` are the model's, one a layer."""
    task, readings = plans[0].tasks[name], _readings(plans, done, name, kind)
    best = _best(plans, name, readings)
    for plan in (plan for plan in plans if plan.layer in readings):
        reading = readings[plan.layer]
        judgement = judged(task, reading.test)
        yield ReadabilityRow(
            plan.layer,
            name,
            kind,
            verdict=plan.obstacle(name) or (judgement.verdict if reading.converged else "not converged"),
            measure=judgement.measure,
            is_best=plan.layer == best,
            accuracy=accuracy(task.test, reading.test).interval,
            majority=accuracy(task.test, task.majority()).value,
            chance=chance_accuracy(task.test, reading.test).value,
            auc=interval_of(measure_of(AUC, task, reading.test)),
            loss_saved=interval_of(measure_of(LOSS, task, reading.test)),
        )


def reference_rows(model: Sequence[LayerPlan], reference: Sequence[LayerPlan], done: Done, name: str) -> Iterator[Row]:
    """The two are compared in the measure that the verdict on the model's best layer rests on."""
    task, source = model[0].tasks[name], reference[0].source
    own, theirs = _readings(model, done, name), _readings(reference, done, name)
    if (best := _best(model, name, own)) is None:
        return
    measure, their_best = judged(task, own[best].test).measure, _best(reference, name, theirs)
    scores = {layer: measure_of(measure, task, reading.test) for layer, reading in own.items()}
    for layer, reading in theirs.items():
        score = measure_of(measure, task, reading.test)
        model_lead, best_lead = (ours - score if ours and score else None for ours in (scores.get(layer), scores[best]))
        yield ReferenceRow(
            source,
            layer,
            name,
            is_best=layer == their_best,
            converged=reading.converged,
            accuracy=accuracy(task.test, reading.test).interval,
            auc=interval_of(measure_of(AUC, task, reading.test)),
            measure=measure,
            model_lead=interval_of(model_lead),
            best_lead=interval_of(best_lead),
        )
        if not reading.converged:
            yield WarningRow(layer, "not converged", f"the reference {source}", f"The probe for {name} {NOT_CONVERGED}")
