"""The tables that probing has to itself, and their rows from the results of probes on untouched vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unprobe.analyses.probing.rivals import NO_RIVALS, Rivals, near_best
from unprobe.analyses.probing.verdicts import ACCURACY, AUC, LOSS, decided, judged, limit_of, measure_in
from unprobe.measure.cells import Cell
from unprobe.measure.names import LINEAR
from unprobe.measure.results import Results
from unprobe.measure.tables import NOT_CONVERGED, FittedRow, WarningRow
from unprobe.measure.verdicts import NO_COPIES, NO_LIMIT, Limit, WithoutCopies, compare, margin_of
from unprobe.metrics.chance import chance_accuracy
from unprobe.metrics.estimate import Interval, interval_of
from unprobe.metrics.means import accuracy
from unprobe.probes.kinds import PROBES
from unprobe.report.rows import Row


@dataclass(frozen=True)
class SelectivityRow(Row):
    """A probe's accuracy on a task and on its control task, at one layer. `selectivity` is the difference."""

    table = "selectivity"
    layer: int
    task: str
    accuracy: float
    control_accuracy: float
    selectivity: Interval


@dataclass(frozen=True)
class ReadabilityRow(Row):
    """Whether one kind of probe decodes a task at one layer.

    The score without copies is the accuracy. Only the best layer's row has the strongest baseline and the margins over
    baselines.

    Attributes:
        measure: The metric that the verdict rests on.
        is_near_best: Whether the layer is not clearly worse than the best.
        loss_saved: The cross-entropy saved over guessing by frequency, in nats.
        over_linear: For another kind of probe, its margin over the linear probe at this layer.
    """

    table = "readability"
    layer: int
    task: str
    probe: str
    verdict: str
    measure: str
    is_best: bool
    accuracy: Interval
    majority: float
    chance: float | None = None
    auc: Interval | None = None
    loss_saved: Interval | None = None
    over_linear: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES
    at_layer: Interval | None = None
    is_near_best: bool | None = None
    rivals: Rivals = NO_RIVALS
    limit: Limit = NO_LIMIT


@dataclass(frozen=True)
class BaselineProbeRow(Row):
    """A probe on one baseline's vectors at one layer.

    Attributes:
        is_best: Whether this is the baseline's own best layer.
        model_lead, best_lead: The model's margin over it in `measure`, at this layer and at the model's best.
    """

    table = "references"
    source: str
    layer: int
    task: str
    is_best: bool
    converged: bool
    accuracy: Interval
    auc: Interval | None
    measure: str
    model_lead: Interval | None
    best_lead: Interval | None
    probe: str
    at_layer: Interval | None = None


def probe_rows(results: Results, cell: Cell, is_best: bool) -> Iterator[Row]:
    found, task, kind = results[cell], cell.probe.task, cell.probe.kind
    yield results.row(cell)
    assert found.probe is not None
    yield FittedRow("probe", kind, task, None, cell.layer, "vectors", found.probe, is_best)

    def warning(kind: str, text: str) -> WarningRow:
        return WarningRow(cell.layer, kind, f"probe {task}", text)

    if not found.converged:
        title = "probe" if kind == LINEAR else PROBES[kind].title
        yield warning("not converged", f"The {title} for {task} {NOT_CONVERGED}")
    if results.is_constant(cell):
        yield warning("constant", "Every training vector is the same, so there is nothing to decode or to erase.")
    elif found.at_edge:
        yield warning("largest C", "Dev chose the largest C on offer, so a larger one may do better.")


def control_rows(results: Results, cell: Cell, control: Cell) -> Iterator[Row]:
    real, null = (accuracy(results[each].target, results[each].predictions) for each in (cell, control))
    selectivity, task = compare(real, [null]).interval, cell.probe.task
    assert selectivity is not None
    yield SelectivityRow(cell.layer, task, accuracy=real.value, control_accuracy=null.value, selectivity=selectivity)
    if not results[control].converged:
        yield WarningRow(cell.layer, "not converged", f"control task for {task}", f"The probe {NOT_CONVERGED}")


def readability_rows(
    results: Results, cells: Sequence[Cell], linear: Sequence[Cell], baselines: Sequence[Sequence[Cell]]
) -> Iterator[ReadabilityRow]:
    near, linear_at = near_best(results, cells, _measure_at_best(results, cells)), {cell.layer: cell for cell in linear}
    for own, cell, is_best in results.reported(cells):
        found, decision = results[cell], decided(results, cell)
        measure = judged(results.task(cell), found.predictions).measure
        beside, over_linear = results.searched(linear) if cell.is_searched else linear_at[cell.layer], None
        if beside and beside != cell and beside in results and results[beside].converged:
            over_linear = margin_of(measure_in(results, cell, measure), measure_in(results, beside, measure))
        assert found.majority is not None
        yield ReadabilityRow(
            cell.layer,
            cell.probe.task,
            cell.probe.kind,
            verdict=decision.verdict,
            measure=measure,
            is_best=is_best,
            accuracy=accuracy(found.target, found.predictions).interval,
            majority=found.majority,
            chance=chance_accuracy(found.target, found.predictions).value,
            auc=interval_of(measure_in(results, cell, AUC)),
            loss_saved=interval_of(measure_in(results, cell, LOSS)),
            over_linear=over_linear,
            without_copies=decision.without_copies,
            at_layer=interval_of(measure_in(results, own, ACCURACY)),
            is_near_best=cell.site in near,
            rivals=Rivals.of(results, cell, baselines, measure) if is_best else NO_RIVALS,
            limit=limit_of(results, cell, decision.verdict, measure),
        )


def _measure_at_best(results: Results, cells: Sequence[Cell]) -> str:
    """The one that the verdict on the model's best layer rests on."""
    best = results.searched(cells)
    return judged(results.task(best), results[best].predictions).measure if best else ACCURACY


def baseline_rows(results: Results, cells: Sequence[Cell], baseline: Sequence[Cell]) -> Iterator[Row]:
    if (best := results.searched(cells)) is None:
        return
    measure, ours_at = _measure_at_best(results, cells), {cell.layer: cell for cell in cells}
    at_best = measure_in(results, best, measure)
    for own, theirs, is_best in results.reported(baseline):
        found, task = results[theirs], theirs.probe.task
        yield BaselineProbeRow(
            theirs.source,
            theirs.layer,
            task,
            is_best=is_best,
            converged=bool(found.converged),
            accuracy=accuracy(found.target, found.predictions).interval,
            auc=interval_of(measure_in(results, theirs, AUC)),
            measure=measure,
            model_lead=margin_of(measure_in(results, ours_at[own.layer], measure), measure_in(results, own, measure)),
            best_lead=margin_of(at_best, measure_in(results, theirs, measure)),
            probe=theirs.probe.kind,
            at_layer=interval_of(measure_in(results, own, ACCURACY)),
        )
        if not found.converged:
            subject = f"the baseline {theirs.source}"
            yield WarningRow(theirs.layer, "not converged", subject, f"The probe for {task} {NOT_CONVERGED}")
