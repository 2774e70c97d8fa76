"""The jobs that a study consists of."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from unprobe.amnesic.jobs import AmnesicInputs, fit_in_model, probe_recovery, score_conditions
from unprobe.erasers.methods import METHODS
from unprobe.storage import digest
from unprobe.study.jobs import Job
from unprobe.study.probing_jobs import (
    LayerInputs,
    erase_and_probe,
    measure_overlap,
    probe_control_task,
    probe_original,
    probe_random,
)
from unprobe.study.spec import AmnesicSpec, Study

SENTENCES_PER_JOB = 100


def erasures(erasers: list[str], concepts: list[str], tasks: list[str]) -> Iterator[dict[str, Any]]:
    """Each eraser on each concept and, if it takes a second one, with each other task."""
    for eraser, erased in product(erasers, concepts):
        for given in [task for task in tasks if task != erased] if METHODS[eraser].second else [None]:
            yield {"eraser": eraser, "erased": erased, "given": given}


def describe(erasure: Mapping[str, Any]) -> str:
    """Such as "Conditional LEACE of ccg given sem"."""
    method = METHODS[erasure["eraser"]]
    joint = {"given": "given", "preserve": "preserving", None: ""}[method.second]
    return f"{method.title} of {erasure['erased']}" + (f" {joint} {erasure['given']}" if joint else "")


def probing_plan(study: Study, layers: Mapping[int, LayerInputs], control_task: bool) -> list[Job]:
    return [job for layer, inputs in layers.items() for job in _layer_jobs(study, layer, inputs, control_task)]


def _layer_jobs(study: Study, layer: int, inputs: LayerInputs, control_task: bool) -> Iterator[Job]:
    def job(name: str, function: Any, settings: dict[str, Any], about: dict[str, Any], **needs: Any) -> Job:
        return Job(f"layer {layer}: {name}", function, inputs, settings, {"layer": layer, **about}, needs)

    tasks, seed = study.tasks or [], study.seeds[0]
    originals = {task: job(f"probe {task}", probe_original, {"task": task, "grid": study.C}, {}) for task in tasks}
    yield from originals.values()
    if len(tasks) > 1:
        yield job("principal angles", measure_overlap, {"tasks": tasks, "seed": seed}, {})
    for task in tasks if control_task else []:
        settings = {"task": task, "seed": seed}
        yield job(f"control task for {task}", probe_control_task, settings, {}, C=(originals[task], "C"))
    C = (originals, "C")
    for erasure in erasures(study.erasers or [], tasks, tasks):
        name = describe(erasure)
        real = job(name, erase_and_probe, erasure | {"shuffled": False, "seed": seed}, erasure, C=C)
        yield real
        yield job(f"{name}, shuffled labels", erase_and_probe, erasure | {"shuffled": True, "seed": seed}, erasure, C=C)
        for draw in study.seeds:
            title = f"random directions, seed {draw}, rank of {name}"
            yield job(title, probe_random, {"seed": draw}, erasure, C=C, rank=(real, "rank"))


def amnesic_plan(spec: AmnesicSpec, tasks: list[str], inputs: AmnesicInputs, sentences: int) -> Iterator[Job]:
    settings: dict[str, Any]
    chosen = list(erasures(spec.erasers, spec.concepts, tasks))
    fit = Job("in the model: fit erasers", fit_in_model, inputs, {"erasures": chosen, "layers": spec.layers})
    yield fit
    for erasure in chosen:
        name, key = describe(erasure), digest(erasure)
        needs = {"saved": (fit, key)}
        if spec.recovery:
            settings = {"layers": spec.layers, "tasks": tasks, "sentences": spec.recovery_sentences}
            yield Job(f"in the model: recovery after {name}", probe_recovery, inputs, settings, erasure, needs)
        if spec.scrub and len(spec.layers or []) > 1:
            settings = {"erasures": [erasure], "layers": spec.layers, "scrub": True}
            yield (scrub := Job(f"in the model: fit scrubbing by {name}", fit_in_model, inputs, settings))
            needs = needs | {"scrubbing": (scrub, key)}
        for mode, start in product(spec.modes or [], range(0, sentences, SENTENCES_PER_JOB)):
            stop = min(start + SENTENCES_PER_JOB, sentences)
            settings = {"erasure": erasure, "mode": mode, "seeds": spec.seeds, "cap": sentences}
            settings |= {"start": start, "stop": stop}
            title = f"in the model: {name}, {mode}, sentences {start + 1} to {stop}"
            yield Job(title, score_conditions, inputs, settings, erasure, needs)
