"""The report's opening sentences, each generated from rows of the result tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unprobe.amnesic.jobs import EVERY_LAYER
from unprobe.corpus.wording import count
from unprobe.encoding.unseen import MOSTLY_UNKNOWN
from unprobe.report.phrases import interval, layer_list, number, percent
from unprobe.report.run import Run
from unprobe.study.plan import describe
from unprobe.study.verdicts import FEWEST_SENTENCES

AMNESIC_RULE = (
    "The model is said to rely on a concept at a layer when erasing it adds more loss than removing as many random "
    "directions does, with the whole paired 95% interval above zero. No correction is made for testing many layers."
)
_VERDICTS = {
    "separable": "{task} survives the erasure of {erased}: separable.",
    "partly shared": "Erasing {erased} takes part of {task} with it: partly shared.",
    "inseparable": "Erasing {erased} takes {task} with it: inseparable.",
    "inconclusive": "The interval is too close to a threshold to class the effect of erasing {erased} on {task}.",
    "collapsed": "Erasing {erased} collapsed the space, which says nothing about {task}.",
    "not erased": "{erased} was not fully erased, so there is no verdict on {task}.",
    "unreadable": "There is no verdict on erasing {erased}: it or {task} is not read above majority in the controls.",
    "not converged": "There is no verdict on erasing {erased}: a probe behind it did not converge.",
    "constant": "There is no verdict on erasing {erased}: every vector at layer {layer} is the same.",
    "not specific": "There is no verdict on erasing {erased}: shuffled labels may harm {task} just as much.",
}


@dataclass(frozen=True)
class Finding:
    claim: str
    evidence: str


def findings(run: Run) -> list[Finding]:
    if (share := run.record.get("unknown_share", 0)) >= MOSTLY_UNKNOWN:
        evidence = f"It sees {percent(share)} of it as its unknown token, so the figures below reflect little but "
        evidence += "positions and lengths. Choose a model whose vocabulary covers this script."
        return [Finding("There is no verdict: the model cannot read this corpus.", evidence)]
    if (sentences := run.record["corpus"]["splits"]["test"]["sentences"]) < FEWEST_SENTENCES:
        evidence = f"It has {count(sentences, 'sentence')}, and an interval needs at least {FEWEST_SENTENCES}."
        return [Finding("There is no verdict: the test split is too small.", evidence)]
    return [*_separability(run), *_readability(run), *_inlp(run), *_what_remains(run), *_overlap(run), *_amnesic(run)]


def _readability(run: Run) -> Iterator[Finding]:
    for row in run.records("results", layer=run.focus, eraser="none", task=run.tasks):
        task, lead = row["task"], row["accuracy_low"] > row["majority"]
        evidence = f"Accuracy at layer {run.focus} is {interval(row, 'accuracy', unit='%')}; "
        evidence += f"the majority class gives {percent(row['majority'])}"
        for lookup in run.records("baselines", task=task, baseline="word"):
            evidence += f", and each word's most frequent tag {percent(lookup['accuracy'])}"
        for control in run.records("selectivity", layer=run.focus, task=task):
            evidence += (
                f". Selectivity over a random tag for each word is {interval(control, 'selectivity', unit=' points')}"
            )
        claim = f"A linear probe {'reads' if lead else 'does not clearly read'} {task}."
        if run.focus in run.record.get("constant_layers", []):
            claim = f"There is no verdict on reading {task}: every vector at layer {run.focus} is the same."
        elif not row["converged"]:
            claim = f"There is no verdict on reading {task}: its probe did not converge."
        yield Finding(claim, evidence + ".")


def _by_layer(rows: list[dict[str, Any]]) -> str:
    layers = defaultdict(list)
    for row in rows:
        layers[row["verdict"]].append(row["layer"])
    listed = "; ".join(f"{verdict} at {layer_list(found)}" for verdict, found in layers.items())
    return f" By layer: {listed}." if len(rows) > 1 else ""


def _cost(row: dict[str, Any]) -> str:
    text = (
        f"At layer {row['layer']}, {row['erasure']} removes {count(row['directions_removed'], 'direction')} "
        f"and leaves {row['task']} at {interval(row, 'accuracy', unit='%')}, against {percent(row['random'])} "
        f"after as many random directions and {percent(row['majority'])} for the majority class."
    )
    if row["verdict"] == "not specific":
        text += f" Fitted on shuffled labels, the same eraser leaves {percent(row['shuffled'])}."
    return text + (
        f" The share lost is {interval(row, 'share_lost', unit='%')}." if row["share_lost"] is not None else ""
    )


def _separability(run: Run) -> Iterator[Finding]:
    for row in run.records("verdicts", layer=run.focus, eraser=run.exact or []):
        pair = {"erased": row["erased"], "task": row["task"]}
        layers = run.records("verdicts", eraser=run.exact, given=row["given"], **pair)
        yield Finding(_VERDICTS[row["verdict"]].format(**row), _cost(row) + _by_layer(layers))
        if row["verdict"] not in ("partly shared", "inseparable", "inconclusive"):
            continue
        conditional = run.records("verdicts", eraser="conditional", given=row["task"], **pair)
        for beyond in (found for found in conditional if found["layer"] == run.focus):
            if beyond["verdict"] == "separable":
                claim = (
                    "That cost comes from overlap between the labels: what {erased} adds beyond {task} is separable."
                )
            elif beyond["verdict"] in ("partly shared", "inseparable"):
                claim = "Label overlap is not the whole cause: erasing only what {erased} adds still hurts {task}."
            else:
                claim = "Erasing only what {erased} adds beyond {task} gives no clear verdict."
            yield Finding(claim.format(**row), _cost(beyond) + _by_layer(conditional))


def _inlp(run: Run) -> Iterator[Finding]:
    width = run.record["width"]
    for audit in run.records("audits", layer=run.focus, eraser="inlp"):
        erased = audit["erased"]
        last = run.records("inlp_path", layer=run.focus, erased=erased)[-1]
        claim = {
            "collapsed": f"INLP of {erased} collapses the space, so it says nothing about separability.",
            "majority": f"INLP needs {last['rank']} of {width} directions to bring {erased} to majority on dev.",
        }.get(
            last["stop_reason"],
            f"INLP stopped after {last['rank']} of {width} directions, with {erased} still readable.",
        )
        if not all(step["converged"] for step in run.records("inlp_path", layer=run.focus, erased=erased)):
            claim = f"There is no verdict on INLP of {erased}: one of its probes did not converge."
        evidence = f"That is at layer {run.focus}, after {count(last['round'], 'round')}."
        for row in run.records("verdicts", layer=run.focus, eraser="inlp", erased=erased):
            evidence += f" It leaves {row['task']} at {interval(row, 'accuracy', unit='%')}"
            evidence += f"; as many random directions leave {percent(row['random'])}."
        for exact in run.records("audits", layer=run.focus, eraser="leace", erased=erased):
            evidence += f" LEACE removes {exact['rank']}."
        yield Finding(claim, evidence)


def _what_remains(run: Run) -> Iterator[Finding]:
    if audits := run.records("audits", layer=run.focus, eraser=run.exact or []):
        evidence = " ".join(
            f"After {describe(audit)}, a linear probe reads it at {percent(audit['linear_accuracy'])} and nearest "
            f"neighbours at {percent(audit['nonlinear_accuracy'])} (majority {percent(audit['majority'])})."
            for audit in audits
        )
        yield Finding("The erasure is linear only, and is no guarantee against other readers.", evidence)


def _overlap(run: Run) -> Iterator[Finding]:
    for row in run.records("label_overlap"):
        evidence = f"On train, {row['first']} has {row['first_entropy']:.2f} bits and {row['second']} "
        evidence += f"{row['second_entropy']:.2f}."
        for angle in run.records("angles", layer=run.focus, first=row["first"], second=row["second"], index=1):
            evidence += f" At layer {run.focus} their subspaces are {angle['degrees']:.1f} degrees apart at the closest"
            evidence += f" ({number(angle['shuffled_degrees'], scale=1)} with one tag set shuffled)."
        yield Finding(
            f"The labels {row['first']} and {row['second']} share {row['mutual_information']:.2f} bits.", evidence
        )


def _amnesic(run: Run) -> Iterator[Finding]:
    sweeps = defaultdict(list)
    for row in run.records("amnesic"):
        sweeps[row["erasure"], row["task"].removeprefix("lm-")].append(row)
    for (erasure, mode), rows in sweeps.items():
        single = [row for row in rows if row["layer"] != EVERY_LAYER]
        relied = [row["layer"] for row in single if row["loss_beyond_random_low"] > 0]
        worst = max(single, key=lambda row: row["added_loss"])
        prediction = {"next": "next-token"}.get(mode, mode) + " prediction"
        where = f"at {layer_list(relied)}" if relied else "at no layer"
        evidence = (
            f"Over {worst['sentences']} test sentences, the largest added loss is at layer {worst['layer']}: "
            f"{interval(worst, 'added_loss', 2, 1, ' nats')}, against {number(worst['random_added_loss'], 2, 1)} for "
            f"random directions. Restoring the gold tag undoes {interval(worst, 'loss_undone', 2, 1)} of it."
        )
        for row in (row for row in rows if row["layer"] == EVERY_LAYER):
            evidence += f" Scrubbing all these layers at once adds {interval(row, 'added_loss', 2, 1)}"
            evidence += f", and random scrubbing {interval(row, 'random_added_loss', 2, 1)}."
        claim = f"{erasure} hurts {prediction} more than random directions do {where}."
        if worst["sentences"] < FEWEST_SENTENCES:
            claim = f"There is no verdict on {erasure} and {prediction}: too few sentences were scored."
        yield Finding(claim, evidence)


def warnings(run: Run) -> list[str]:
    layers: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row in run.records("warnings"):
        layers[row["kind"], row["subject"], row["text"]] += [] if row["layer"] is None else [row["layer"]]
    return [
        f"{kind[0].upper()}{kind[1:]} ({subject}{', ' + layer_list(found) if found else ''}). {text}"
        for (kind, subject, text), found in layers.items()
    ]
