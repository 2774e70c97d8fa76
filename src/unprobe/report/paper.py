"""The paper's Table 2 beside a rerun of its recipe."""

from collections.abc import Iterator
from typing import Any

from unprobe.report.phrases import NOTHING, layer_list, number
from unprobe.report.run import Run
from unprobe.report.tables import Table

PAPER_LAYER = 12
_MAJORITY = ("16.57", "22.93")
# Each row: its filter on our results, and the paper's printed (directions, CCG, sem).
_ROWS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "v_orig": ({"eraser": "none"}, ("0", "84.75", "88.56")),
    "Majority": ({"eraser": "none"}, (NOTHING, *_MAJORITY)),
    "Rand(v, |v_nosem|)": ({"eraser": "random", "matched": "inlp", "erased": "sem"}, ("792", *_MAJORITY)),
    "Rand(v, |v_nosyn|)": ({"eraser": "random", "matched": "inlp", "erased": "ccg"}, ("795", *_MAJORITY)),
    "v_nosem": ({"eraser": "inlp", "erased": "sem", "keep": "rest"}, ("792", *_MAJORITY)),
    "v_nosyn": ({"eraser": "inlp", "erased": "ccg", "keep": "rest"}, ("795", *_MAJORITY)),
    "v_sem": ({"eraser": "inlp", "erased": "sem", "keep": "removed"}, (NOTHING,) * 3),
    "v_syn": ({"eraser": "inlp", "erased": "ccg", "keep": "removed"}, (NOTHING,) * 3),
}


def is_paper_run(run: Run) -> bool:
    return run.spec["recipe"] == "paper" and {"ccg", "sem"} <= set(run.tasks) and run.focus is not None


def table_two(run: Run) -> Table:
    rows = []
    for title, (where, printed) in _ROWS.items():
        found = [run.records("results", layer=run.focus, task=task, **where) for task in ("ccg", "sem")]
        if not all(found):
            continue
        ccg, sem = (matches[0] for matches in found)
        column = "majority" if title == "Majority" else "accuracy"
        counts = (
            [NOTHING, NOTHING]
            if title == "Majority"
            else [str(ccg["nominal_directions"] or NOTHING), str(ccg["directions_removed"])]
        )
        rows.append(
            [title, printed[0], *counts, printed[1], number(ccg[column], 2), printed[2], number(sem[column], 2)]
        )
    header = ["Vectors", "Paper directions", "Nominal", "True", "Paper CCG %", "CCG %", "Paper sem %", "sem %"]
    return Table(
        "table_2", f"The paper's Table 2 (layer {PAPER_LAYER}) beside this run at layer {run.focus}.", header, rows
    )


def remarks(run: Run) -> Iterator[str]:
    yield "Nominal is rounds x tags, as the paper counts. True is the measured number of directions removed."
    yield "The paper's majority figures are swapped between its two columns."
    for erased in ("sem", "ccg"):
        last = {row["layer"]: row["stop_reason"] for row in run.records("inlp_path", erased=erased)}
        if collapsed := [layer for layer, reason in last.items() if reason == "collapsed"]:
            yield (
                f"INLP of {erased} collapsed the space at {layer_list(collapsed)}: all {run.record['width']} "
                "directions are gone and every word has the same vector. Any task is then at majority, whether or "
                "not syntax and semantics are separable. `unprobe run` asks the question with exact erasers."
            )
        if spared := [layer for layer in last if layer not in collapsed]:
            yield f"INLP of {erased} stopped with dimensions left at {layer_list(spared)}."
