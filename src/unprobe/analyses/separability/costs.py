"""The report's sentences on what each eraser costs and what it leaves. They say nothing of how subspaces lie."""

from collections.abc import Iterator

from unprobe.analyses.separability.rows import AuditRow, RoundRow, VerdictRow
from unprobe.analyses.separability.verdicts import COSTLY, INCONCLUSIVE, INSEPARABLE, PARTLY_SHARED, SEPARABLE
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.corpus.wording import count
from unprobe.measure.sources import source_named
from unprobe.measure.verdicts import Reason, no_verdict
from unprobe.report.content import Finding
from unprobe.report.context import as_published
from unprobe.report.phrases import by_verdict, interval, joined, percent

_CLAIMS = {
    SEPARABLE: "{title} costs {task} little",
    COSTLY: "{title} costs {task} {share} of its margin over guessing",
    INCONCLUSIVE: "The test set does not settle what {title} costs {task}",
}


def findings(shown: SeparabilityView) -> list[Finding]:
    rows = shown.verdicts(layer=shown.focus, eraser=shown.exact)
    if not shown.separability():
        # An older run has no other finding on its conditional erasures.
        every = shown.verdicts(layer=shown.focus)
        rows += [row for row in every if row.erasure.method.spares_second and row.erasure.given == row.task]
    return [*(_cost(shown, row) for row in rows), *_rounds(shown), *_what_remains(shown)]


def _cost(shown: SeparabilityView, row: VerdictRow) -> Finding:
    if template := _CLAIMS.get(_as_cost(row.verdict)):
        share = percent(row.share_lost.value if row.share_lost else None, digits=0)
        claim = shown.context.claim(
            template.format(title=row.title, task=row.task, share=share),
            f"accuracy at layer {row.layer} is then {as_published(row.accuracy, shown.rows_of(row.task), unit='%')}",
            f"{percent(row.random.value)} after removing as many random directions",
        )
        claim += " That alone shows no overlap of subspaces." if _as_cost(row.verdict) == COSTLY else ""
    else:
        claim = no_verdict(f"on what {row.title} costs {row.task}", row.verdict)
    evidence = [
        f"At layer {row.layer}, {row.title} removes {count(row.directions_removed, 'direction')} "
        f"and leaves {row.task} at {interval(row.accuracy, unit='%')}, against {percent(row.random.value)} "
        f"after as many random directions and {percent(row.majority)} for the majority class."
    ]
    if row.verdict == Reason.NOT_SPECIFIC:
        evidence.append(f"Fitted on shuffled labels, the same eraser leaves {percent(row.shuffled)}.")
    if row.share_lost:
        evidence.append(
            f"The share lost is {interval(row.share_lost, unit='%')}.{row.without_copies.sentence(unit='%')}"
        )
        baselines = shown.baselines(row.erasure.erased, row.task)
        costs = [
            f"{interval(each.cost, unit='%')} in {source_named(each.source).title}" for each in baselines if each.cost
        ]
        evidence.append(f"It is {joined(costs)}." if costs else "")
    verdicts = {each.layer: _as_cost(each.verdict) for each in shown.verdicts(row.erasure, task=row.task)}
    evidence.append(by_verdict(verdicts, even_if_alike=True))
    return Finding(claim, " ".join(filter(None, evidence))).of(row, _as_cost(row.verdict))


def _as_cost(verdict: str) -> str:
    """A cost alone says nothing of how two subspaces lie."""
    return COSTLY if verdict in (PARTLY_SHARED, INSEPARABLE) else verdict


def _rounds(shown: SeparabilityView) -> Iterator[Finding]:
    for erasure in shown.erasures:
        if not (path := shown.tables.rows(RoundRow, erasure, layer=shown.focus)):
            continue
        last, method, erased = path[-1], erasure.method.title, erasure.erased
        removed = f"{last.rank} of {shown.width} directions"
        if not all(step.converged for step in path):
            claim = no_verdict(f"on {erasure.title}", Reason.NOT_CONVERGED)
        elif last.stop_reason == "collapsed":
            claim = f"{erasure.title} collapses the space, so it says nothing about separability."
        elif last.stop_reason == "majority":
            claim = f"{method} needs {removed} to bring {erased} to majority on dev."
            if any(row.verdict == Reason.NOT_ERASED for row in shown.verdicts(erasure, layer=shown.focus)):
                claim += " On test it is still decodable."
        else:
            claim = f"{method} stopped after {removed}, with {erased} still decodable."
        evidence = f"That is at layer {shown.focus}, after {count(last.round, 'round')}."
        for audit in shown.tables.rows(AuditRow, erasure, layer=shown.focus):
            if audit.rank != last.rank:
                evidence += f" The other figures are over the folds, whose fits remove {audit.rank} on average."
        for row in shown.verdicts(erasure, layer=shown.focus):
            evidence += f" It leaves {row.task} at {interval(row.accuracy, unit='%')}"
            evidence += f"; as many random directions leave {percent(row.random.value)}."
        for exact in shown.tables.rows(AuditRow, layer=shown.focus, eraser=shown.exact, erased=erased)[:1]:
            evidence += f" {exact.erasure.method.title} removes {exact.rank}."
        # A collapse is the answer of a study by the paper's recipe.
        summary = f"At layer {shown.focus}, it removes {removed}." if last.stop_reason == "collapsed" else None
        yield Finding(claim, evidence, summary)


def _what_remains(shown: SeparabilityView) -> Iterator[Finding]:
    if audits := shown.tables.rows(AuditRow, layer=shown.focus, eraser=shown.exact):
        evidence = " ".join(map(_left, audits))
        # With one task there is no separability, and what the erasure left is the answer.
        summary = evidence if len(audits) == 1 else None
        yield Finding(
            f"{audits[0].erasure.method.title} is linear only, and is no guarantee against non-linear probes.",
            evidence,
            summary,
        )


def _left(audit: AuditRow) -> str:
    """The probe that is fitted on the eraser's own rows is at majority by construction, and so is not quoted."""
    probes = f"nearest neighbours decode it at {percent(audit.nonlinear_accuracy)}"
    if audit.mlp_accuracy is not None:
        probes += f", an MLP at {percent(audit.mlp_accuracy)}"
    if audit.refit_accuracy is not None:
        probes += f", and a linear probe refitted on held-out rows at {percent(audit.refit_accuracy)}"
    guess = f"majority {percent(audit.majority)}"
    # The refitted probe learns the frequencies of test, which may not be those of train.
    if audit.test_majority is not None and audit.test_majority > audit.majority:
        guess += f", and the commonest class of test {percent(audit.test_majority)}"
    return f"After {audit.erasure.title} at layer {audit.layer}, {probes} ({guess})."
