"""How long a study will take on this machine, and which option would shorten it most."""

import time
from collections import defaultdict
from collections.abc import Mapping

import torch

from unprobe.linalg.devices import pick_device
from unprobe.linalg.products import linear
from unprobe.measure.cost import costs
from unprobe.measure.workspace import Workspace
from unprobe.study.preparation import Prepared
from unprobe.study.runner import first_plan

LONG_SECONDS = 120
SHARE_OF_FULL_RATE = 0.6
"""That a study reaches, as not all of it is large matrix products."""
LEAST_OPERATIONS = 4e12
"""Few machines take long over fewer, so none is timed."""
TIMED_SECONDS = 0.3


def forecast(prepared: Prepared, workspaces: Mapping[str, Workspace]) -> str | None:
    """None for a short study. It is a count of the arithmetic, so it knows nothing of what a folder already holds."""
    total, spared = 0.0, defaultdict[str, float](float)
    for label, model in prepared.by_model.items():
        workspace = workspaces[label]
        for cost in costs(workspace, first_plan(model, workspace), model.layers, model.study.seeds[0]):
            total += cost.operations
            for option, share in cost.spared.items():
                spared[option] += share * cost.operations
    if total < LEAST_OPERATIONS:
        return None
    rate = SHARE_OF_FULL_RATE * full_rate(pick_device(prepared.subject.machine.device))
    if total / rate < LONG_SECONDS:
        return None
    text = f"From the start, this takes roughly {_in_words(total / rate)} here."
    if (best := max(spared, key=spared.__getitem__, default=None)) and spared[best] > total / 5:
        text += f" With {best}, it would take {_in_words((total - spared[best]) / rate)}."
    return text


def full_rate(device: torch.device) -> float:
    """Operations a second, in the quickest of some matrix products. The first ones wait for idle cores to wake."""
    size, seconds = 768 if device.type == "cpu" else 4096, list[float]()
    matrix = torch.ones(size, size, device=device)
    while len(seconds) < 3 or sum(seconds) < TIMED_SECONDS:
        start = time.perf_counter()
        linear(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 90 * 60 else f"{seconds / 3600:.0f} hours"
