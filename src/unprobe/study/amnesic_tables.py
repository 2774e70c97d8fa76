"""From the results of amnesic jobs to tables of rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from unprobe.amnesic.jobs import fit_in_model, probe_recovery, score_conditions
from unprobe.probes.metrics import public, ratio, resampled_sums, with_interval
from unprobe.study.jobs import Job, Result
from unprobe.study.plan import describe
from unprobe.study.probing_tables import Tables

MEASURES = ("accuracy", "cross_entropy", "kl")


def amnesic_tables(jobs: Iterable[Job], results: Mapping[Job, Result], classes: dict[str, list[str]]) -> Tables:
    tables: Tables = defaultdict(list)
    sweeps: dict[Any, list[Job]] = defaultdict(list)
    for job in jobs:
        if job.function is score_conditions:
            sweeps[(*job.about.values(), job.settings["mode"])].append(job)
        elif job.function is probe_recovery and job in results:
            tables["recovery"] += [job.about | public(cell) for cell in results[job]["cells"]]
            if not all(cell["converged"] for cell in results[job]["cells"]):
                text = "A probe reached its limit before it converged."
                tables["warnings"].append({"layer": None, "kind": "not converged", "subject": job.name, "text": text})
        elif job.function is fit_in_model and job in results:
            how = "scrubbing by " if job.settings.get("scrub") else ""
            for warning in map(dict, results[job]["warnings"]):
                subject = f"in the model: {how}{describe(warning.pop('erasure'))}"
                tables["warnings"].append({"subject": subject, **warning})
    for shards in sweeps.values():
        # A sweep that lost a shard would pass for one over all its sentences.
        if all(job in results and results[job]["conditions"] for job in shards):
            _add_sweep(tables, shards[0], [results[job] for job in shards], classes)
    return tables


def _add_sweep(tables: Tables, job: Job, parts: list[Result], classes: dict[str, list[str]]) -> None:
    erasure, conditions = job.about, parts[0]["conditions"]
    about = {"erased": erasure["erased"], "given": erasure["given"], "task": f"lm-{job.settings['mode']}"}
    by_sentence = np.concatenate([part["by_sentence"] for part in parts], axis=1).transpose(1, 0, 2)
    sums = resampled_sums(by_sentence.reshape(len(by_sentence), -1)).reshape(-1, len(conditions), 4)
    means = ratio(sums[..., 1:], sums[..., :1].repeat(3, axis=2))
    by_tag = np.sum([part["by_tag"] for part in parts], axis=0)
    majority = sum(part["majority_hits"] for part in parts) / sums[0, 0, 0]

    def where(kind: str, layer: int) -> list[int]:
        return [at for at, found in enumerate(conditions) if (found["kind"], found["layer"]) == (kind, layer)]

    def add_row(at: int, layer: int) -> None:
        kind = conditions[at]["kind"]
        row = {"layer": layer, **about, "keep": "rest", "seed": conditions[at]["seed"], "majority": float(majority)}
        row |= {"eraser": erasure["eraser"]} if kind == "erased" else {"eraser": kind, "matched": erasure["eraser"]}
        row["directions_removed"] = conditions[at]["rank"]
        for column, name in enumerate(MEASURES):
            row |= with_interval(name, means[:, at, column])
        tables["results"].append(row | with_interval("change", means[:, at, 0] - means[:, 0, 0]))

    for at, condition in enumerate(conditions[1:], 1):
        layer = condition["layer"]
        if condition["kind"] != "erased":
            add_row(at, layer)
            continue
        add_row(0, layer)
        add_row(at, layer)
        clean, erased = means[:, 0], means[:, at]
        random, restored = (means[:, where(kind, layer)].mean(axis=1) for kind in ("random", "restored"))
        tables["amnesic"].append(
            {"layer": layer, **erasure, **about, "erasure": describe(erasure), "directions_removed": condition["rank"]}
            | {"sentences": len(by_sentence), "original_accuracy": clean[0, 0], "original_loss": clean[0, 1]}
            | {"accuracy": erased[0, 0], "random_accuracy": random[0, 0], "restored_accuracy": restored[0, 0]}
            | {"kl": erased[0, 2]}
            | with_interval("added_loss", (erased - clean)[:, 1])
            | with_interval("random_added_loss", (random - clean)[:, 1])
            | with_interval("restored_added_loss", (restored - clean)[:, 1])
            | with_interval("loss_beyond_random", (erased - random)[:, 1])
            | with_interval("loss_undone", (erased - restored)[:, 1])
        )
        for tag, before, after in zip(classes[erasure["erased"]], by_tag[0], by_tag[at], strict=True):
            if count := before[0]:
                tables["amnesic_tags"].append(
                    {"layer": layer, **erasure, **about, "tag": tag, "count": int(count)}
                    | {"accuracy_before": before[1] / count, "accuracy_after": after[1] / count}
                    | {"added_loss": (after[2] - before[2]) / count}
                )
