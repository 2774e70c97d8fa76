"""From the results of probing jobs to tables of rows."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from unprobe.encoding.unseen import MOSTLY_UNKNOWN
from unprobe.probes.metrics import measure, public, with_interval
from unprobe.study import verdicts
from unprobe.study.jobs import Job, Result
from unprobe.study.labels import Labels
from unprobe.study.plan import describe
from unprobe.study.probing_jobs import (
    erase_and_probe,
    measure_overlap,
    probe_control_task,
    probe_original,
    probe_random,
)

Tables = dict[str, list[dict[str, Any]]]


class ProbingTables:
    def __init__(
        self,
        results: Mapping[Job, Result],
        labels: Labels,
        classes: dict[str, list[str]],
        width: int,
        unknown_share: float,
        constant_layers: list[int],
    ) -> None:
        self.tables: Tables = defaultdict(list)
        self._classes, self._width = classes, width
        self._is_unseen, self._constant_layers = unknown_share >= MOSTLY_UNKNOWN, constant_layers
        self._test_sentences = len(np.unique(labels.sentence_ids("test")))
        self._gold = {task: labels.codes(task)[labels.rows("test")] for task in classes}
        self._majority = {}
        for task, gold in self._gold.items():
            guess = np.full_like(gold, np.bincount(labels.codes(task)[labels.rows("train")]).argmax())
            self._majority[task] = np.array(measure(gold, guess, labels.sentence_ids("test"))["series"])
        self._original = {
            (job.about["layer"], job.settings["task"]): result
            for job, result in results.items()
            if job.function is probe_original
        }
        self._random = [(job, result) for job, result in results.items() if job.function is probe_random]
        self._shuffled = {
            tuple(job.about.values()): self._with_scores(job, result)
            for job, result in results.items()
            if job.settings.get("shuffled")
        }
        adders = {
            probe_original: self._add_original,
            probe_control_task: self._add_selectivity,
            measure_overlap: self._add_angles,
            erase_and_probe: self._add_erasure,
            probe_random: self._add_control,
        }
        for job, result in results.items():
            if job.function in adders:
                adders[job.function](job, result)

    def _before(self, layer: int, task: str) -> Result:
        return self._original[layer, task]["rest"][task]

    def _with_scores(self, job: Job, result: Result) -> Result:
        """An eraser that removed nothing was not probed again."""
        if not result.get("unchanged"):
            return result
        return result | {"rest": {task: self._before(job.about["layer"], task) for task in self._classes}}

    def _warn(self, job: Job, kind: str, text: str) -> None:
        subject = job.name.partition(": ")[2]
        self.tables["warnings"].append({"layer": job.about["layer"], "kind": kind, "subject": subject, "text": text})

    def _add_rows(self, job: Job, result: Result, **columns: Any) -> None:
        layer = job.about["layer"]
        for keep in ("rest", "removed"):
            for task, scores in result.get(keep, {}).items():
                change = np.subtract(scores["series"], self._before(layer, task)["series"])
                self.tables["results"].append(
                    {**job.about, "keep": keep, "task": task, "seed": job.settings.get("seed", 0)}
                    | {"directions_removed": result.get("rank", 0), "nominal_directions": result.get("nominal")}
                    | {"majority": self._majority[task][0].item(), "C": self._original[layer, task]["C"]}
                    | public(scores)
                    | with_interval("change", change)
                    | columns
                )
                if not scores["converged"]:
                    self._warn(job, "not converged", f"The probe for {task} reached its limit before it converged.")

    def _add_original(self, job: Job, result: Result) -> None:
        self._add_rows(job, result, eraser="none")
        if job.about["layer"] in self._constant_layers:
            self._warn(job, "constant", "Every training vector is the same, so there is nothing to read or to erase.")
        elif result["at_edge"]:
            self._warn(job, "largest C", "Dev chose the largest C on offer, so a larger one may do better.")

    def _add_control(self, job: Job, result: Result, name: str = "random") -> None:
        self._add_rows(job, result, eraser=name, matched=job.about["eraser"])

    def _add_selectivity(self, job: Job, control: Result) -> None:
        task = job.settings["task"]
        real = self._before(job.about["layer"], task)
        self.tables["selectivity"].append(
            {**job.about, "task": task, "accuracy": real["accuracy"], "control_accuracy": control["accuracy"]}
            | with_interval("selectivity", np.subtract(real["series"], control["series"]))
        )
        if not control["converged"]:
            self._warn(job, "not converged", "The probe reached its limit before it converged.")

    def _add_angles(self, job: Job, result: Result) -> None:
        for pair in result["pairs"]:
            for position, degrees in enumerate(pair["true"]):
                shuffled = pair["shuffled"][position] if position < len(pair["shuffled"]) else None
                self.tables["angles"].append(
                    {**job.about, "first": pair["first"], "second": pair["second"], "index": position + 1}
                    | {"degrees": degrees, "shuffled_degrees": shuffled}
                )

    def _add_erasure(self, job: Job, result: Result) -> None:
        for text in result["warnings"]:
            self._warn(job, "refused" if result["rank"] is None else "ill-conditioned", text)
        if job.settings["shuffled"]:
            self._add_control(job, self._with_scores(job, result), "shuffled")
            return
        if result["rank"] is None:
            return
        self._add_rows(job, result)
        for step in result.get("history", []):
            self.tables["inlp_path"].append({**job.about, **step, "stop_reason": result["stop_reason"]})
            if not step["converged"]:
                self._warn(job, "not converged", "A probe inside INLP reached its limit before it converged.")
        audit = dict(result["audit"])
        aucs = {self._classes[job.about["erased"]][int(code)]: auc for code, auc in audit.pop("class_auc").items()}
        self.tables["audits"].append({**job.about, **audit, "largest_class_auc": max(aucs.values(), default=None)})
        self.tables["leakage"] += [{**job.about, "tag": tag, "auc": auc} for tag, auc in aucs.items()]
        obstacle = self._obstacle(job, result)
        for task in self._classes:
            if task != job.about["erased"]:
                self._add_verdict(job, result, task, obstacle)
                self._add_tags(job, result, task)

    def _obstacle(self, job: Job, result: Result) -> str | None:
        """Why this erasure can say nothing about separability, if so."""
        erased = job.about["erased"]
        if self._is_unseen:
            return "unknown words"
        if self._test_sentences < verdicts.FEWEST_SENTENCES:
            return "too few sentences"
        if job.about["layer"] in self._constant_layers:
            return "constant"
        if result["collapsed"]:
            text = f"The space collapsed: {result['rank']} of {self._width} directions are gone, and no vector differs."
            self._warn(job, "collapse", text)
            return "collapsed"
        # Conditional erasure is meant to leave whatever the other task explains.
        after = np.array(result["rest"][erased]["series"])
        stopped_early = result.get("stop_reason", "majority") != "majority"
        if stopped_early or (job.about["eraser"] != "conditional" and verdicts.leaks(after, self._majority[erased])):
            cause = " INLP stopped before using up the space." if result.get("stop_reason") == "guard" else ""
            self._warn(job, "incomplete erasure", f"A linear probe still reads {erased}.{cause}")
            return "not erased"
        return None

    def _add_verdict(self, job: Job, result: Result, task: str, obstacle: str | None) -> None:
        layer, erased = job.about["layer"], job.about["erased"]
        controls = [found["rest"][task] for control, found in self._random if control.about == job.about]
        if not controls:
            return
        shuffled = self._shuffled.get(tuple(job.about.values()), {}).get("rest", {}).get(task)
        behind = [self._before(layer, erased), self._before(layer, task), result["rest"][erased], result["rest"][task]]
        behind += [*controls, *result.get("history", []), *([shuffled] if shuffled else [])]
        if obstacle in (None, "not erased") and not all(probe["converged"] for probe in behind):
            obstacle = "not converged"
        random = np.mean([control["series"] for control in controls], axis=0)
        after, placebo = np.array(result["rest"][task]["series"]), np.array(shuffled["series"]) if shuffled else None
        lead = np.array(self._before(layer, erased)["series"]) - self._majority[erased]
        self.tables["verdicts"].append(
            {**job.about, "erasure": describe(job.about), "task": task, "directions_removed": result["rank"]}
            | {"original": self._before(layer, task)["accuracy"], "majority": self._majority[task][0].item()}
            | with_interval("accuracy", after)
            | with_interval("random", random)
            | with_interval("beyond_random", after - random)
            | {"shuffled": shuffled and shuffled["accuracy"]}
            | verdicts.judge(after, random, placebo, self._majority[task], lead, obstacle)
        )

    def _add_tags(self, job: Job, result: Result, task: str) -> None:
        before, after = self._before(job.about["layer"], task)["hits"], result["rest"][task]["hits"]
        for code, count in enumerate(np.bincount(self._gold[task]).tolist()):
            if count:
                self.tables["tags"].append(
                    {**job.about, "task": task, "tag": self._classes[task][code], "count": count}
                    | {"recall_before": before[code] / count, "recall_after": after[code] / count}
                )
