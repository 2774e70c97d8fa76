"""The report's sentences on separability, each made from rows of its tables."""

from collections import defaultdict
from collections.abc import Iterator

from unprobe.analyses.separability.rows import AngleRow, AuditRow, RoundRow, VerdictRow
from unprobe.analyses.separability.shown import Shown
from unprobe.corpus.wording import count
from unprobe.report.content import Finding
from unprobe.report.phrases import interval, layer_list, number, percent

_CLAIMS = {
    "separable": "{task} survives the erasure of {erased}: separable.",
    "partly shared": "Erasing {erased} takes part of {task} with it: partly shared.",
    "inseparable": "Erasing {erased} takes {task} with it: inseparable.",
    "inconclusive": "The test set does not settle what erasing {erased} costs {task}: inconclusive.",
    "collapsed": "Erasing {erased} collapsed the space, which says nothing about {task}.",
    "not erased": "{erased} was not fully erased, so there is no verdict on {task}.",
    "unreadable": "There is no verdict on erasing {erased}: it or {task} is not read above majority in the controls.",
    "not converged": "There is no verdict on erasing {erased}: a probe behind it did not converge.",
    "constant": "There is no verdict on erasing {erased}: every vector at layer {layer} is the same.",
    "not specific": "There is no verdict on erasing {erased}: shuffled labels may harm {task} just as much.",
}
_STILL_HURTS = "Label overlap is not the whole cause: erasing only what {erased} adds still hurts {task}."
_CLAIMS_BEYOND = {
    "separable": "What {erased} adds beyond {task} is separable, so any cost comes from overlap between the labels.",
    "partly shared": _STILL_HURTS,
    "inseparable": _STILL_HURTS,
}
_UNCLEAR_BEYOND = "Erasing only what {erased} adds beyond {task} gives no clear verdict."
_COSTLY = ("partly shared", "inseparable", "inconclusive")


def findings(shown: Shown) -> list[Finding]:
    return [*_separability(shown), *_rounds(shown), *_what_remains(shown), *_angles(shown)]


def _separability(shown: Shown) -> Iterator[Finding]:
    for row in shown.verdicts(layer=shown.focus, eraser=shown.exact):
        yield _finding(shown, row, _CLAIMS.get(row.verdict, "There is no verdict on erasing {erased}."))
        if row.verdict in _COSTLY:
            for beyond in shown.verdicts(layer=shown.focus, erased=row.erasure.erased, given=row.task, task=row.task):
                if beyond.erasure.method.spares_second:
                    yield _finding(shown, beyond, _CLAIMS_BEYOND.get(beyond.verdict, _UNCLEAR_BEYOND))


def _finding(shown: Shown, row: VerdictRow, claim: str) -> Finding:
    evidence = (
        f"At layer {row.layer}, {row.title} removes {count(row.directions_removed, 'direction')} "
        f"and leaves {row.task} at {interval(row.accuracy, unit='%')}, against {percent(row.random.value)} "
        f"after as many random directions and {percent(row.majority)} for the majority class."
    )
    if row.verdict == "not specific":
        evidence += f" Fitted on shuffled labels, the same eraser leaves {percent(row.shuffled)}."
    if row.share_lost:
        evidence += f" The share lost is {interval(row.share_lost, unit='%')}."
    if len(every_layer := shown.verdicts(row.erasure, task=row.task)) > 1:
        layers = defaultdict(list)
        for other in every_layer:
            layers[other.verdict].append(other.layer)
        evidence += f" By layer: {'; '.join(f'{verdict} at {layer_list(at)}' for verdict, at in layers.items())}."
    return Finding(claim.format(task=row.task, erased=row.erasure.erased, layer=row.layer), evidence)


def _rounds(shown: Shown) -> Iterator[Finding]:
    for erasure in shown.erasures:
        if not (path := shown.tables.rows(RoundRow, erasure, layer=shown.focus)):
            continue
        last, method, erased = path[-1], erasure.method.title, erasure.erased
        removed = f"{last.rank} of {shown.width} directions"
        if not all(step.converged for step in path):
            claim = f"There is no verdict on {erasure.title}: one of its probes did not converge."
        elif last.stop_reason == "collapsed":
            claim = f"{erasure.title} collapses the space, so it says nothing about separability."
        elif last.stop_reason == "majority":
            claim = f"{method} needs {removed} to bring {erased} to majority on dev."
        else:
            claim = f"{method} stopped after {removed}, with {erased} still readable."
        evidence = f"That is at layer {shown.focus}, after {count(last.round, 'round')}."
        for row in shown.verdicts(erasure, layer=shown.focus):
            evidence += f" It leaves {row.task} at {interval(row.accuracy, unit='%')}"
            evidence += f"; as many random directions leave {percent(row.random.value)}."
        for exact in shown.tables.rows(AuditRow, layer=shown.focus, eraser=shown.exact, erased=erased)[:1]:
            evidence += f" {exact.erasure.method.title} removes {exact.rank}."
        yield Finding(claim, evidence)


def _what_remains(shown: Shown) -> Iterator[Finding]:
    if audits := shown.tables.rows(AuditRow, layer=shown.focus, eraser=shown.exact):
        evidence = " ".join(
            f"After {audit.erasure.title}, a linear probe reads it at {percent(audit.linear_accuracy)} and nearest "
            f"neighbours at {percent(audit.nonlinear_accuracy)} (majority {percent(audit.majority)})."
            for audit in audits
        )
        yield Finding("The erasure is linear only, and is no guarantee against other readers.", evidence)


def _angles(shown: Shown) -> Iterator[Finding]:
    for row in shown.tables.rows(AngleRow, layer=shown.focus, index=1):
        yield Finding(
            f"The subspaces of {row.first} and {row.second} are {row.degrees:.1f} degrees apart at the closest.",
            f"That is at layer {row.layer}. With one tag set shuffled, it is {number(row.shuffled_degrees, scale=1)}.",
        )
