"""The tables of the docs, each a list of rows made from the committed results."""

import json
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from unprobe.analyses.separability.verdicts import as_cost
from unprobe.analyses.sources import MODEL, SOURCES
from unprobe.metrics.estimate import Interval
from unprobe.report import phrases
from unprobe.report.phrases import layer_name, number

RESULTS = Path(__file__).resolve().parents[1] / "results"
OTHER = {"ccg": "sem", "sem": "ccg"}
SPEED = ("probe", "inlp", "leace", "stronger", "amnesic")
GROUPS = ("aae", "white")
WHOLE = ("encoding", "study", "demo")
WIDE = ("wide", "wide-leace", "prefix")
CORPORA = {"gold": "paper-gold", "pmb-en": "PMB 4.0.0", "silver": "paper-silver"}


def interval(row, name, *style):
    figures = [row.get(name + ending) for ending in ("", "_low", "_high")]
    return phrases.interval(None if figures[0] is None else Interval(*figures), *style)


def rows(study, table, /, **where):
    found = pd.read_csv(RESULTS / study / f"{table}.csv").convert_dtypes().to_dict("records")
    return [row for row in found if all(row[column] == value for column, value in where.items())]


def one(study, table, /, **where):
    (row,) = rows(study, table, **where)
    return row


def table_two():
    return pd.read_csv(RESULTS / "paper" / "table_2.csv", dtype=str, keep_default_na=False).to_dict("records")


def paper_by_layer():
    audits = rows("paper", "audits")
    for erased in OTHER:
        yield {"Layer": f"Directions removed for {erased}"} | {
            str(row["layer"]): row["rank"] for row in audits if row["erased"] == erased
        }


def _vectors(title, **where):
    found = {task: rows("gold", "results", layer=12, task=task, **where)[0] for task in OTHER}
    scores = {f"{task} %": interval(row, "accuracy") for task, row in found.items()}
    return {"Vectors": title, "Directions removed": found["ccg"]["directions_removed"], **scores}


def _baseline(title, baseline):
    scores = {
        f"{task} %": interval(one("gold", "baselines", task=task, baseline=baseline), "accuracy") for task in OTHER
    }
    return {"Vectors": title, "Directions removed": "", **scores}


def _source_title(source):
    return "BERT" if source == MODEL else SOURCES[source].label


def _reading(source, task):
    if source == MODEL:
        return one("references", "results", task=task, eraser="none")
    return one("references", "references", source=source, task=task)


def headline():
    for source in SOURCES:
        found = {task: one("references", "separability", source=source, task=task) for task in OTHER}
        yield {
            "Vectors": _source_title(source),
            "Accuracy %": " / ".join(number(_reading(source, task)["accuracy"]) for task in OTHER),
            "Lost to LEACE of the other %": " / ".join(number(row["cost"]) for row in found.values()),
            "Lost to conditional LEACE %": " / ".join(number(row["share_lost"]) for row in found.values()),
            "Overlap of the codes": number(found["ccg"]["overlap"], 3, 1),
        }


def references():
    for task, source in product(OTHER, SOURCES):
        row = one("references", "separability", source=source, task=task)
        yield {
            "Erased, probed": f"{OTHER[task]}, {task}",
            "Vectors": _source_title(source),
            "Original %": interval(_reading(source, task), "accuracy"),
            "Share lost to LEACE %": interval(row, "cost"),
            "Share lost, conditional %": f"{interval(row, 'share_lost')}, {row['verdict']}",
            "Overlap": interval(row, "overlap", 3, 1),
        }


def last_layer():
    yield _vectors("Original", eraser="none")
    for erased, other in OTHER.items():
        control = {"erased": erased, "matched": "leace"}
        yield _vectors(f"**LEACE of {erased}**", eraser="leace", erased=erased, keep="rest")
        yield _vectors("... only the part removed", eraser="leace", erased=erased, keep="removed")
        yield _vectors("... random directions, seed 0", eraser="random", seed=0, **control)
        yield _vectors("... shuffled labels", eraser="shuffled", **control)
        yield _vectors(f"**LEACE of {erased} given {other}**", eraser="conditional", erased=erased, keep="rest")
        yield _vectors(f"**INLP of {erased}**", eraser="inlp", erased=erased, keep="rest")
        yield _vectors("... random directions, seed 0", eraser="random", seed=0, erased=erased, matched="inlp")
    yield _baseline("Majority class", "majority")
    yield _baseline("Most frequent tag of the word", "word")
    yield _baseline("Most frequent tag given the other gold tag", "tag")


def _shares(study, erased, layer):
    whole, beyond = (one(study, "verdicts", layer=layer, erased=erased, eraser=e) for e in ("leace", "conditional"))
    return {
        "Original %": number(whole["original"]),
        "After LEACE %": number(whole["accuracy"]),
        "Share lost %": interval(whole, "share_lost"),
        "After conditional %": number(beyond["accuracy"]),
        "Share lost, conditional %": f"{interval(beyond, 'share_lost')}, {as_cost(beyond['verdict'])}",
    }


def _layers(study):
    return sorted({row["layer"] for row in rows(study, "verdicts")})


def by_layer(erased):
    return [{"Layer": layer, **_shares("gold", erased, layer)} for layer in _layers("gold")]


def other_corpora():
    for study in list(CORPORA)[1:]:
        for erased, other in OTHER.items():
            for layer in _layers(study):
                about = {"Corpus": CORPORA[study], "Erased, probed": f"{erased}, {other}", "Layer": layer}
                yield about | _shares(study, erased, layer)


def label_overlap():
    for study, corpus in CORPORA.items():
        row, splits = (
            one(study, "label_overlap"),
            json.loads((RESULTS / study / "provenance.json").read_text())["splits"],
        )
        yield {
            "Corpus": corpus,
            "Train words": f"{splits['train']['words']:,}",
            "Words a sentence": f"{splits['train']['words'] / splits['train']['sentences']:.1f}",
            **{f"{row[end]}, bits": f"{row[f'{end}_entropy']:.2f}" for end in ("first", "second")},
            "Shared, bits": f"{row['mutual_information']:.2f}",
        }


def what_remains():
    for row in rows("gold", "audits", layer=12, eraser="leace"):
        yield {
            "LEACE of": row["erased"],
            "Variance changed %": number(row["variance_changed"]),
            "Majority %": number(row["majority"]),
            "Linear probe %": number(row["linear_accuracy"]),
            "Refitted on half of test %": number(row["refit_accuracy"]),
            "Largest class AUC": number(row["largest_class_auc"], 2, 1),
            "Nearest neighbours %": number(row["nonlinear_accuracy"]),
        }


def amnesic_gold():
    found = rows("amnesic-gold", "amnesic")
    for layer in dict.fromkeys(row["layer"] for row in found):
        yield {"Layer": layer_name(layer)} | {
            f"{row['erased']}, {row['task'].removeprefix('lm-')}": interval(row, "loss_beyond_random", 2, 1)
            for row in found
            if row["layer"] == layer
        }


def amnesic_sweep(study):
    found = rows(study, "amnesic")
    for row in found:
        yield {
            "Layer": layer_name(row["layer"]),
            "Untouched %": number(row["original_accuracy"]),
            "Erased %": number(row["accuracy"]),
            "Added loss": interval(row, "added_loss", 2, 1),
            "Random directions": interval(row, "random_added_loss", 2, 1),
            "Gold tag restored": interval(row, "restored_added_loss", 2, 1),
        }


def agreement():
    for row in rows("agreement", "amnesic"):
        yield {
            "Layer": row["layer"],
            "Untouched %": number(row["original_accuracy"]),
            "Erased %": number(row["accuracy"]),
            "Points lost": f"{interval(row, 'damage')}, {row['verdict']}",
            "Placebos": _placebo_range(row, "damage"),
            "Counterfactual, flipped %": f"{interval(row, 'followed')}, {row['counterfactual_verdict']}",
            "Its placebos": _placebo_range(row, "followed"),
        }


def _placebo_range(row, effect):
    return " to ".join(number(row[f"{end}_placebo_{effect}"]) for end in ("least", "most"))


def agreement_by_position():
    places = {"Subject": rows("agreement-subject", "amnesic"), "Masked verb": rows("agreement-verb", "amnesic")}
    for at_layer in zip(*places.values(), strict=True):
        cells = {"Layer": at_layer[0]["layer"]}
        for place, row in zip(places, at_layer, strict=True):
            cells[f"{place}: points lost"] = interval(row, "damage") + ", relies" * (row["verdict"] == "relies")
            cells[f"{place}: flipped %"] = number(row["followed"])
        yield cells


def tweets():
    for row in rows("tweets", "fairness"):
        arm = {name: row[name] for name in ("eraser", "classifier")}
        flagged = (one("tweets", "group_rates", group=group, label="hate or offensive", **arm) for group in GROUPS)
        yield {
            "Eraser": row["eraser"],
            "Classifier": "" if row["eraser"] == "none" else row["classifier"],
            "Accuracy %": interval(row, "accuracy"),
            **{f"Harmless {each['group']} flagged %": interval(each, "fpr", 0) for each in flagged},
            "TPR gap": interval(row, "tpr_gap", 3, 1),
            "Floor": number(row["tpr_gap_floor"], 3, 1),
            "Verdict": row["verdict"],
        }


def calibration(part):
    return json.loads((RESULTS / "calibration.json").read_text())[part]


def _benchmarks():
    return json.loads((RESULTS / "benchmarks.json").read_text())


def benchmark(*names):
    """A target is for whoever runs the benchmark, and tells a user nothing."""
    found = (row for name in names for row in _benchmarks()[name]["rows"])
    return [{column: cell for column, cell in row.items() if column != "Target"} for row in found]


def hardware():
    machines = {name: _benchmarks()[name]["hardware"] for name in (*SPEED, *WHOLE, *WIDE, "scale", "silver")}
    for machine in dict.fromkeys(machines.values()):
        yield {"Benchmarks": ", ".join(name for name in machines if machines[name] == machine), "Timed on": machine}


def architectures():
    record = json.loads((RESULTS / "architectures.json").read_text())
    jobs = {"reading": "Vectors at every layer", "editing": "`intervene`", "scoring": "Amnesic probing"}
    built = (
        f"Of the {record['built']} that build, of {record['architectures']} in transformers {record['transformers']}"
    )
    for job, title in jobs.items():
        yield {built: title} | {name.title(): record[job].get(name, 0) for name in ("right", "refused", "wrong")}


TABLES = {
    "architectures": architectures,
    "headline": headline,
    "references": references,
    **{f"calibration-{part}": partial(calibration, part) for part in ("reading", "reliance", "separability", "angles")},
    "table-2": table_two,
    "paper-by-layer": paper_by_layer,
    "last-layer": last_layer,
    "ccg-by-layer": partial(by_layer, "ccg"),
    "sem-by-layer": partial(by_layer, "sem"),
    "other-corpora": other_corpora,
    "label-overlap": label_overlap,
    "what-remains": what_remains,
    "amnesic-gold": amnesic_gold,
    "amnesic-ewt": partial(amnesic_sweep, "amnesic-ewt"),
    "amnesic-gpt2": partial(amnesic_sweep, "amnesic-gpt2"),
    "agreement": agreement,
    "agreement-by-position": agreement_by_position,
    "tweets": tweets,
    "hardware": hardware,
    "speed": partial(benchmark, *SPEED),
    "whole": partial(benchmark, *WHOLE),
    "wide": partial(benchmark, *WIDE),
    **{name: partial(benchmark, name) for name in ("scale", "silver", "float16", "amnesic-memory", "gendered")},
}
