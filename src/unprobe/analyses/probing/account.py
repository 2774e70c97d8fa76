"""What the report says of probing."""

from unprobe.analyses.base import Outcome
from unprobe.analyses.baselines import BaselineRow
from unprobe.analyses.conditions import UNTOUCHED
from unprobe.analyses.probing.rows import SelectivityRow
from unprobe.analyses.probing.spec import LINEAR, RECIPES, ProbingSpec
from unprobe.analyses.rows import ResultRow
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Account, Finding, Section, Table
from unprobe.report.phrases import interval, number, percent
from unprobe.report.rows import Tables


def focus_of(tables: Tables) -> int | None:
    """The layer that is shown in detail: the deepest, so that it is not chosen by its results."""
    return max((row.cell.layer for row in tables.rows(ResultRow, UNTOUCHED, probe=LINEAR)), default=None)


def account(outcome: Outcome[ProbingSpec]) -> Account:
    tables = outcome.tables
    findings = [_readability(outcome, row) for row in tables.rows(ResultRow, UNTOUCHED, layer=focus_of(tables))]
    selectivity = Table.of(
        "selectivity",
        "The same probe on a random tag for each word type. Low selectivity means that it can memorise words.",
        tables.rows(SelectivityRow),
        {
            "Layer": lambda row: row.layer,
            "Task": lambda row: row.task,
            "Accuracy %": lambda row: number(row.accuracy),
            "Control task %": lambda row: number(row.control_accuracy),
            "Selectivity, points": lambda row: interval(row.selectivity),
        },
    )
    section = Section("The control task", tables=[selectivity], is_supporting=True)
    return Account(findings, [section], method=_method(outcome.spec))


def _readability(outcome: Outcome[ProbingSpec], row: ResultRow) -> Finding:
    task, layer, tables = row.cell.task, row.cell.layer, outcome.tables
    evidence = f"Accuracy at layer {layer} is {interval(row.accuracy, unit='%')}; "
    evidence += f"the majority class gives {percent(row.majority)}"
    for lookup in tables.rows(BaselineRow, task=task, baseline="word"):
        evidence += f", and each word's most frequent tag {percent(lookup.metrics['accuracy'].value)}"
    for control in tables.rows(SelectivityRow, layer=layer, task=task) if row.cell.probe == LINEAR else []:
        evidence += f". Selectivity over a random tag for each word is {interval(control.selectivity, unit=' points')}"
    if layer in outcome.constant_layers:
        claim = f"There is no verdict on reading {task}: every vector at layer {layer} is the same."
    elif not row.converged:
        claim = f"There is no verdict on reading {task}: its probe did not converge."
    else:
        verb = "reads" if row.accuracy.low > row.majority else "does not clearly read"
        claim = f"A {PROBES[row.cell.probe or LINEAR].title} {verb} {task}."
    return Finding(claim, evidence + ".")


def _method(spec: ProbingSpec) -> str:
    opening = ", and a beginning-of-text token" if spec.model.bos else ""
    vectors = f"Probing uses {spec.model.pooling} pooling{opening}."
    if RECIPES[spec.recipe].is_the_papers:
        return f"{vectors} Probes follow the paper's Adam recipe, and INLP has no guard."
    among = (
        f"of {', '.join(map(str, spec.C))}" if spec.C else "power of ten, of a search that follows the vectors' scale,"
    )
    return (
        f"{vectors} Linear probes are converged softmax regressions. Each task's C at each layer is the smallest "
        f"{among} within one standard error of the best on dev."
    )
