"""The tables of the docs, each a list of rows, or else Markdown, made from the committed results or the code."""

import json
from collections import defaultdict
from functools import partial
from itertools import product

import typer
from committed import RESULTS, interval, one, rows, table_two
from published import published
from result_tables import audit_fields, result_tables

from unprobe.cli.main import app
from unprobe.measure.sources import BASELINES, MODEL, SOURCES, UNTRAINED, WORDS
from unprobe.report.phrases import number

OTHER = {"ccg": "sem", "sem": "ccg"}
SPEED = ("folds", "probe", "inlp", "leace", "stronger", "amnesic")
GROUPS = ("aae", "white")
WHOLE = ("command", "encoding")
WITH_NO_PEER = ("wide-leace", "prefix", "study", "reliance")
MODELS = {"roberta": "roberta-base", "distilgpt2": "distilgpt2"}
CORPORA = {"gold": "paper-gold", "pmb-en": "PMB 4.0.0", "silver": "paper-silver"}


def paper_by_layer():
    audits = rows("paper", "audits")
    for erased in OTHER:
        yield {"Layer": f"Directions removed for {erased}"} | {
            str(row["layer"]): row["rank"] for row in audits if row["erased"] == erased
        }


def _vectors(title, **where):
    found = {task: one("references", "results", task=task, probe="linear", **where) for task in OTHER}
    scores = {f"{task} %": interval(row, "accuracy") for task, row in found.items()}
    return {"Vectors": title, "Directions removed": found["ccg"]["directions_removed"], **scores}


def _baseline(title, baseline):
    found = {task: one("references", "baselines", task=task, baseline=baseline) for task in OTHER}
    scores = {f"{task} %": interval(row, "accuracy") for task, row in found.items()}
    return {"Vectors": title, "Directions removed": "", **scores}


def _source_title(source):
    return "BERT" if source == MODEL else SOURCES[source].label


def _reading(source, task, study="references", **where):
    where = {"task": task, "probe": "linear"} | where
    return one(study, "readability", **where) if source == MODEL else one(study, "references", source=source, **where)


def _both(found, column):
    return " / ".join(number(row[column]) for row in found)


def _separability(study, source, layer):
    """Its figures for probing ccg and for probing sem, each after erasing the other."""
    found = [one(study, "separability", source=source, layer=layer, task=task) for task in OTHER]
    return found, {
        "Accuracy %": _both((_reading(source, task, study, layer=layer) for task in OTHER), "accuracy"),
        "Lost to LEACE of the other %": _both(found, "cost"),
        "Lost to conditional LEACE %": _both(found, "share_lost"),
    }


def _with_verdicts(study, source, layer):
    found, figures = _separability(study, source, layer)
    verdicts = " / ".join(dict.fromkeys(row["verdict"] for row in found))
    return figures | {"Verdict": verdicts, "Overlap": interval(found[0], "overlap", 3, 1)}


def _layers(study, source=MODEL):
    return sorted({row["layer"] for row in rows(study, "separability", source=source)})


def headline():
    for source in (MODEL, *BASELINES):
        found, figures = _separability("references", source, layer=12)
        yield {
            "Vectors": _source_title(source),
            **figures,
            "Overlap of the subspaces": number(found[0]["overlap"], 3, 1),
        }


def references():
    for task, source in product(OTHER, (MODEL, *BASELINES)):
        row = one("references", "separability", source=source, task=task)
        yield {
            "Erased, probed": f"{OTHER[task]}, {task}",
            "Vectors": _source_title(source),
            "Share lost, conditional %": f"{interval(row, 'share_lost')}, {row['verdict']}",
            "BERT's share less this": "" if source == MODEL else interval(row, "model_loses_more"),
            "Overlap": interval(row, "overlap", 3, 1),
        }


def last_layer():
    yield _vectors("Original", eraser="none")
    for erased, other in OTHER.items():
        control = {"erased": erased, "matched": "leace"}
        yield _vectors(f"**LEACE of {erased}**", eraser="leace", erased=erased, keep="rest")
        yield _vectors("... only the part removed", eraser="leace", erased=erased, keep="removed")
        yield _vectors("... random directions", eraser="random", **control)
        yield _vectors("... shuffled labels", eraser="shuffled", **control)
        yield _vectors(f"**LEACE of {erased} given {other}**", eraser="conditional", erased=erased, keep="rest")
        yield _vectors(f"**INLP of {erased}**", eraser="inlp", erased=erased, keep="rest")
        yield _vectors("... random directions", eraser="random", erased=erased, matched="inlp")
    yield _baseline("Majority class", "majority")
    yield _baseline("Most frequent tag of the word", "word")
    yield _baseline("Most frequent tag given the other gold tag", "tag")


def by_layer():
    return [{"Layer": layer, **_with_verdicts("gold", MODEL, layer)} for layer in _layers("gold")]


def other_models():
    for (study, model), source in product(MODELS.items(), (MODEL, UNTRAINED)):
        for layer in _layers(study, source):
            name = f"`{model}`" + ", untrained" * (source == UNTRAINED)
            yield {"Model": name, "Layer": layer, **_with_verdicts(study, source, layer)}


def other_corpora():
    for study in list(CORPORA)[1:]:
        for layer in _layers(study):
            chance = number(rows(study, "separability", layer=layer)[0]["chance"], 3, 1)
            yield {"Corpus": CORPORA[study], "Layer": layer, **_with_verdicts(study, MODEL, layer), "Chance": chance}


def mlp():
    for source in (MODEL, UNTRAINED, WORDS):
        yield {"Vectors": _source_title(source)} | {
            f"{task}, {kind} %": interval(_reading(source, task, probe=kind.lower()), "accuracy")
            for task, kind in product(OTHER, ("linear", "MLP"))
        }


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
    for row in (row for eraser in ("leace", "inlp") for row in rows("references", "audits", eraser=eraser)):
        yield {
            "Erasure": f"{row['eraser'].upper()} of {row['erased']}",
            "Variance changed %": number(row["variance_changed"]),
            "Majority %": number(row["majority"]),
            "Linear, refitted on half of test %": number(row["refit_accuracy"]),
            "MLP %": number(row["mlp_accuracy"]),
            "Nearest neighbours %": number(row["nonlinear_accuracy"]),
        }


def _placebo_losses(row):
    return " to ".join(number(row[f"{end}_placebo_loss"], 2, 1) for end in ("least", "most"))


def amnesic_gold():
    found = rows("amnesic-gold", "amnesic")
    for layer in dict.fromkeys(row["layer"] for row in found):
        yield {"Layer": layer} | {
            f"{row['erased']}, {row['task'].removeprefix('lm-')}": (
                f"{number(row['added_loss'], 2, 1)} [{_placebo_losses(row)}]"
                + ", **relies**" * (row["verdict"] == "relies")
            )
            for row in found
            if row["layer"] == layer
        }


def amnesic_sweep(study):
    for row in rows(study, "amnesic"):
        yield {
            "Layer": row["layer"],
            "Added loss": interval(row, "added_loss", 2, 1),
            "Placebos": _placebo_losses(row),
            "Random directions": number(row["random_added_loss"], 2, 1),
            "Gold tag restored": number(row["restored_added_loss"], 2, 1),
            "Verdict": row["verdict"],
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


def error_rates():
    """A row for each case, with a column for each size."""
    by_case = defaultdict(dict)
    for record in calibration("error-rates"):
        by_case[record["question"], record["case"], record["is_null"]][record["rows"]] = record
    for (question, case, is_null), sizes in by_case.items():
        counts = {f"{rows:,} rows": f"{own['wrong']} of {sum(own['verdicts'].values())}" for rows, own in sizes.items()}
        share = sum(own["wrong"] for own in sizes.values()) / sum(
            sum(own["verdicts"].values()) for own in sizes.values()
        )
        error = "false alarm" if is_null else "miss"
        yield {"Verdict": question, "Case": case, "Error": error, **counts, "All": f"{share:.1%}"}


def _benchmarks():
    return json.loads((RESULTS / "benchmarks.json").read_text())


def tree_costs():
    for row in rows("trees-erased", "tree_costs"):
        yield {
            "LEACE of": row["erased"],
            "Directions": row["directions_removed"],
            **{f"UUAS {name} %": number(row[name]) for name in ("before", "after")},
            "Lost beyond random directions": interval(row, "lost"),
            "The same, untrained": interval(row, "untrained_lost"),
            "Verdict": row["verdict"],
        }


def benchmark(*names):
    """A target is for whoever runs the benchmark, and tells a user nothing."""
    found = (row for name in names for row in _benchmarks()[name]["rows"])
    return [{column: cell for column, cell in row.items() if column != "Target"} for row in found]


def with_no_peer():
    """These are timed against earlier code of ours, which is of no interest to a user."""
    for row in benchmark(*WITH_NO_PEER):
        yield {"Work": row["Work"], "Time (s)": row["Ours (s)"], "Runs": row["Runs"]}


def hardware():
    machines = {
        name: _benchmarks()[name]["hardware"] for name in (*SPEED, *WHOLE, "wide", *WITH_NO_PEER, "scale", "silver")
    }
    for machine in dict.fromkeys(machines.values()):
        yield {"Benchmarks": ", ".join(name for name in machines if machines[name] == machine), "Timed on": machine}


def architectures():
    record = json.loads((RESULTS / "architectures.json").read_text())
    jobs = {"reading": "Vectors at every layer", "editing": "`intervene`", "scoring": "Amnesic probing"}
    jobs |= {site: f"The site `{site}`" for site in ("attention", "mlp", "heads", "neurons")}
    built = (
        f"Of the {record['built']} that build, of {record['architectures']} in transformers {record['transformers']}"
    )
    for job, title in jobs.items():
        yield {built: title} | {name.title(): record[job].get(name, 0) for name in ("right", "refused", "wrong")}


def options():
    verbs = defaultdict(list)
    for verb, command in typer.main.get_command(app).commands.items():
        for option in (each for each in command.params if each.opts[0].startswith("--")):
            verbs[" / ".join([*option.opts, *option.secondary_opts]), option.help or ""].append(verb)
    for (flags, meaning), own in sorted(verbs.items()):
        yield {"Option": f"`{flags}`", "Verbs": ", ".join(own), "Meaning": meaning}


TABLES = {
    "options": options,
    "result-tables": result_tables,
    "audit": audit_fields,
    "architectures": architectures,
    "headline": headline,
    "references": references,
    **{f"calibration-{part}": partial(calibration, part) for part in ("reliance", "separability", "angles")},
    "error-rates": error_rates,
    "table-2": table_two,
    "paper-by-layer": paper_by_layer,
    "last-layer": last_layer,
    "by-layer": by_layer,
    "other-models": other_models,
    "mlp": mlp,
    "other-corpora": other_corpora,
    "label-overlap": label_overlap,
    "what-remains": what_remains,
    "amnesic-gold": amnesic_gold,
    "amnesic-ewt": partial(amnesic_sweep, "amnesic-ewt"),
    "amnesic-gpt2": partial(amnesic_sweep, "amnesic-gpt2"),
    "agreement": agreement,
    "agreement-by-position": agreement_by_position,
    "tweets": tweets,
    "published": published,
    "tree-costs": tree_costs,
    "hardware": hardware,
    "speed": partial(benchmark, *SPEED),
    "whole": partial(benchmark, *WHOLE),
    "wide": partial(benchmark, "wide"),
    "with-no-peer": with_no_peer,
    **{
        name: partial(benchmark, name)
        for name in ("scale", "silver", "float16", "amnesic-memory", "gendered", "monitors")
    },
}
