"""The sections of the report on separability, with their tables."""

from unprobe.analyses.separability import beside_references, figures
from unprobe.analyses.separability.paper import beside_the_paper
from unprobe.analyses.separability.rows import AuditRow
from unprobe.analyses.separability.shown import Shown
from unprobe.report.content import Section, Table
from unprobe.report.phrases import NOTHING, interval, number


def sections(shown: Shown) -> list[Section]:
    paper, path = beside_the_paper(shown), Section("Directions removed", figures.directions_removed(shown))
    return [
        *([*paper, path] if paper else []),
        beside_references.section(shown),
        Section("Accuracy by layer", figures.accuracy_by_layer(shown), [_verdicts(shown)]),
        Section("Erased by probed", figures.erased_by_probed(shown), [_scores(shown)]),
        *([] if paper else [path]),
        Section("Tags that suffer most", figures.worst_tags(shown), [_tags(shown)]),
        Section("What the erasers leave", figures.what_an_mlp_reads(shown), [_audits(shown)]),
    ]


def _verdicts(shown: Shown) -> Table:
    return Table.of(
        "verdicts",
        "What each erasure costs the other tasks.",
        [row for erasure in shown.erasures for row in shown.verdicts(erasure)],
        {
            "Erasure": lambda row: row.title,
            "Probed": lambda row: row.task,
            "Layer": lambda row: row.layer,
            "Original %": lambda row: number(row.original),
            "Random %": lambda row: number(row.random.value),
            "Erased %": lambda row: interval(row.accuracy),
            "Share lost %": lambda row: interval(row.share_lost),
            "Verdict": lambda row: row.verdict,
        },
    )


def _scores(shown: Shown) -> Table:
    header = ["Vectors", "Task", "Directions", "Accuracy %", "Change, points", "Macro-F1 %", "Cross-entropy"]
    lines = [
        [
            f"{title}, seed {row.seed}" if row.eraser == "random" else title,
            row.task,
            NOTHING if row.directions_removed is None else str(row.directions_removed),
            interval(row.accuracy),
            interval(row.change),
            interval(row.metrics.get("macro_f1")),
            interval(row.metrics.get("cross_entropy"), digits=2, scale=1),
        ]
        for title, rows in shown.conditions()
        for row in rows
    ]
    return Table("scores", f"Every probe at layer {shown.focus}, with 95% intervals.", header, lines)


def _tags(shown: Shown) -> Table:
    return Table.of(
        "worst_tags",
        f"The tags that lose the most test items at layer {shown.focus}.",
        [row for rows in shown.worst_tags() for row in rows],
        {
            "Erasure": lambda row: row.erasure.title,
            "Probed": lambda row: row.task,
            "Tag": lambda row: row.tag,
            "Test count": lambda row: row.count,
            "Recall before %": lambda row: number(row.recall_before),
            "Recall after %": lambda row: number(row.recall_after),
        },
    )


def _audits(shown: Shown) -> Table:
    return Table.of(
        "audits",
        f"What is left of the erased task on test, at layer {shown.focus}. Conditional LEACE is meant to leave some.",
        shown.tables.rows(AuditRow, layer=shown.focus),
        {
            "Erasure": lambda row: row.erasure.title,
            "Directions": lambda row: NOTHING if row.rank is None else row.rank,
            "Variance changed %": lambda row: number(row.variance_changed),
            "Majority %": lambda row: number(row.majority),
            "Refitted on held-out %": lambda row: number(row.refit_accuracy),
            "MLP %": lambda row: number(row.mlp_accuracy),
            "Nearest neighbours %": lambda row: number(row.nonlinear_accuracy),
            "Fitted on the eraser's rows %": lambda row: number(row.linear_accuracy),
            "Its largest class AUC": lambda row: number(row.largest_class_auc, digits=2, scale=1),
        },
    )
