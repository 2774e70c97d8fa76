"""The paper's Table 2 beside a rerun of its recipe."""

from collections.abc import Iterator
from typing import NamedTuple

from unprobe.analyses.probing.spec import RECIPES
from unprobe.analyses.separability.rows import RoundRow
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.measure.conditions import RANDOM, UNTOUCHED, Condition, Erasure
from unprobe.report.content import Section, Table
from unprobe.report.phrases import NOTHING, layer_list, number


class _Printed(NamedTuple):
    """One row of the paper's table, and the condition that it stands for here."""

    condition: Condition
    directions: str = NOTHING
    ccg: str = NOTHING
    sem: str = NOTHING
    is_majority: bool = False


PAPER_LAYER = 12
_MAJORITY = ("16.57", "22.93")
_NO_SEM, _NO_SYN = Erasure("inlp", "sem", None), Erasure("inlp", "ccg", None)
_ROWS = {
    "v_orig": _Printed(UNTOUCHED, "0", "84.75", "88.56"),
    "Majority": _Printed(UNTOUCHED, NOTHING, *_MAJORITY, is_majority=True),
    "Rand(v, |v_nosem|)": _Printed(Condition(_NO_SEM, RANDOM), "792", *_MAJORITY),
    "Rand(v, |v_nosyn|)": _Printed(Condition(_NO_SYN, RANDOM), "795", *_MAJORITY),
    "v_nosem": _Printed(Condition(_NO_SEM), "792", *_MAJORITY),
    "v_nosyn": _Printed(Condition(_NO_SYN), "795", *_MAJORITY),
    "v_sem": _Printed(Condition(_NO_SEM, keep="removed")),
    "v_syn": _Printed(Condition(_NO_SYN, keep="removed")),
}


def beside_the_paper(shown: SeparabilityView) -> list[Section]:
    if not (RECIPES[shown.spec.recipe].is_the_papers and {"ccg", "sem"} <= set(shown.tasks)):
        return []
    return [Section("Beside the paper", tables=[_table_two(shown)], remarks=list(_remarks(shown)), is_printed=True)]


def _table_two(shown: SeparabilityView) -> Table:
    lines = []
    for title, printed in _ROWS.items():
        found = [shown.results(printed.condition, layer=shown.focus, task=task) for task in ("ccg", "sem")]
        if not all(found):
            continue
        ccg, sem = (rows[0] for rows in found)
        if printed.is_majority:
            counts, ours = [NOTHING, NOTHING], (ccg.majority, sem.majority)
        else:
            counts = [str(ccg.nominal_directions or NOTHING), str(ccg.directions_removed)]
            ours = (ccg.accuracy.value, sem.accuracy.value)
        lines.append(
            [title, printed.directions, *counts, printed.ccg, number(ours[0], 2), printed.sem, number(ours[1], 2)]
        )
    header = ["Vectors", "Paper directions", "Nominal", "True", "Paper CCG %", "CCG %", "Paper sem %", "sem %"]
    caption = f"The paper's Table 2 (layer {PAPER_LAYER}) beside this run at layer {shown.focus}."
    return Table("table_2", caption, header, lines)


def _remarks(shown: SeparabilityView) -> Iterator[str]:
    yield "Nominal is rounds x tags, as the paper counts. True is the measured number of directions removed."
    yield "The paper's majority figures are swapped between its two columns."
    for erasure in (_NO_SEM, _NO_SYN):
        reasons = {row.layer: row.stop_reason for row in shown.tables.rows(RoundRow, erasure)}
        if collapsed := [layer for layer, reason in reasons.items() if reason == "collapsed"]:
            yield (
                f"{erasure.title} collapsed the space at {layer_list(collapsed)}: all {shown.width} "
                "directions are gone and every word has the same vector. Any task is then at majority, whether or "
                "not syntax and semantics are separable. `unprobe run` asks the question with exact erasers."
            )
        if spared := [layer for layer in reasons if layer not in collapsed]:
            yield f"{erasure.title} stopped with dimensions left at {layer_list(spared)}."
