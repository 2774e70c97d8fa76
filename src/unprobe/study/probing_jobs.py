"""The jobs that probe one layer's vectors, as they are and after erasure."""

from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.erasers.audit import attack
from unprobe.erasers.methods import METHODS, cautions
from unprobe.erasers.random import random_removal
from unprobe.erasers.splince import NoSolution
from unprobe.linalg.devices import pick_device
from unprobe.linalg.moments import Design, Moments
from unprobe.linalg.projection import Projection, coordinates
from unprobe.linalg.rows import RESIDENT_BYTES, Matrix, is_constant, read
from unprobe.linalg.subspaces import principal_angles
from unprobe.linalg.whitening import whitened
from unprobe.probes.features import Features
from unprobe.probes.fitting import Fit, fit_adam, fit_converged
from unprobe.probes.metrics import measure
from unprobe.probes.penalty import USUAL_C, choose_C
from unprobe.study.jobs import Result
from unprobe.study.labels import SPLITS, Labels


@dataclass(frozen=True)
class LayerInputs:
    vectors: Path
    labels: Path
    recipe: str
    device: str | None
    identity: Any


class _Layer:
    """One layer's vectors and labels, and the recipe for probing them."""

    def __init__(self, inputs: LayerInputs) -> None:
        self.labels = Labels.load(inputs.labels)
        vectors = np.load(inputs.vectors, mmap_mode="r")
        self.width: int = vectors.shape[1]
        self.device = pick_device(inputs.device)
        self.paper = inputs.recipe == "paper"
        self.X: dict[str, Matrix] = self.split(vectors)
        if self.device.type != "cpu" and vectors.size * 4 <= RESIDENT_BYTES:
            self.X = {split: read(X, slice(None), torch.float32, self.device) for split, X in self.X.items()}

    def split(self, rows: np.ndarray) -> dict[str, Any]:
        return {split: rows[self.labels.rows(split)] for split in SPLITS}

    def y(self, task: str) -> dict[str, np.ndarray]:
        return self.split(self.labels.codes(task))

    def probes(
        self, targets: dict[str, dict[str, np.ndarray]], C: dict[str, Any], part: tuple[Projection, str] | None = None
    ) -> dict[str, Fit]:
        """A probe for each target, on the vectors or on one part ("rest" or "removed") of them."""
        if not self.paper:
            features = Features(self.X["train"], coordinates(*part) if part else None, self.device)
            return {name: fit_converged(features, y["train"], C[name]) for name, y in targets.items()}
        mapping = None
        if part:
            removed = (part[0].left @ part[0].right).T
            identity = torch.eye(self.width, dtype=removed.dtype)
            removed = identity if part[0].rank == self.width else removed
            mapping = removed if part[1] == "removed" else identity - removed
        return {
            name: fit_adam(self.pair(y, "train"), self.pair(y, "dev"), _outputs(y), 0, mapping, self.device)
            for name, y in targets.items()
        }

    def pair(self, y: dict[str, np.ndarray], split: str) -> tuple[Matrix, np.ndarray]:
        return self.X[split], y[split]

    def dev_accuracy(self, probe: Fit, y: dict[str, np.ndarray]) -> float:
        return float(np.mean(probe.predict(self.X["dev"]) == y["dev"]))

    def scored(self, probe: Fit, y: dict[str, np.ndarray]) -> Result:
        predictions, losses = probe.judge(*self.pair(y, "test"))
        return measure(y["test"], predictions, self.labels.sentence_ids("test"), losses) | {
            "dev_accuracy": self.dev_accuracy(probe, y),
            "converged": probe.solution.converged,
        }

    def probe_all(self, C: dict[str, Any], projection: Projection, keep: str) -> tuple[dict[str, Fit], Result]:
        targets = {task: self.y(task) for task in C}
        probes = self.probes(targets, C, (projection, keep))
        return probes, {task: self.scored(probe, targets[task]) for task, probe in probes.items()}


def _outputs(y: dict[str, np.ndarray]) -> int:
    """The paper's probe has an output for every tag of any split."""
    return int(max(codes.max() for codes in y.values())) + 1


def probe_original(inputs: LayerInputs, task: str, grid: list[float] | None) -> Result:
    """Also chooses the task's C at this layer."""
    layer = _Layer(inputs)
    y = layer.y(task)
    if layer.paper:
        return {"C": None, "at_edge": False, "rest": {task: layer.scored(layer.probes({task: y}, {})[task], y)}}
    choice = choose_C(Features(layer.X["train"], device=layer.device), y["train"], layer.pair(y, "dev"), grid)
    return {"C": choice.C, "at_edge": choice.at_edge, "rest": {task: layer.scored(choice.probe, y)}}


def probe_control_task(inputs: LayerInputs, task: str, seed: int, C: float | None) -> Result:
    """Each word type gets one tag, drawn at the task's training frequencies (Hewitt and Liang, 2019)."""
    layer = _Layer(inputs)
    types = layer.labels.word_types
    drawn = np.random.default_rng(seed).choice(layer.y(task)["train"], size=types.max() + 1)[types]
    seen = np.unique(layer.split(drawn)["train"])
    y = layer.split(np.where(np.isin(drawn, seen), np.searchsorted(seen, drawn), len(seen)))
    return layer.scored(layer.probes({task: y}, {task: C})[task], y)


def probe_random(inputs: LayerInputs, rank: int | None, seed: int, C: dict[str, Any]) -> Result:
    if rank is None:
        return {"rank": None}
    layer = _Layer(inputs)
    return {"rank": rank, "rest": layer.probe_all(C, random_removal(torch.zeros(layer.width), rank, seed), "rest")[1]}


def erase_and_probe(
    inputs: LayerInputs, eraser: str, erased: str, given: str | None, shuffled: bool, seed: int, C: dict[str, Any]
) -> Result:
    """Fit an eraser on train, and probe every task after it. With `shuffled`, it is fitted on shuffled labels."""
    layer = _Layer(inputs)
    y, other = layer.y(erased), layer.y(given)["train"] if given else None
    if shuffled:
        order = {split: np.random.default_rng(seed).permutation(len(codes)) for split, codes in y.items()}
        y = {split: codes[order[split]] for split, codes in y.items()}
        other = None if other is None else other[order["train"]]
    recipe = {"solver": "adam", "guard": False, "outputs": _outputs(y)} if layer.paper else {"C": C[erased]}
    try:
        fitted = METHODS[eraser].fit(*layer.pair(y, "train"), other, layer.pair(y, "dev"), seed=seed, **recipe)
    except NoSolution as refusal:
        return {"rank": None, "warnings": [str(refusal)]}
    projection = fitted.projection_
    if shuffled and projection.rank == 0:
        return {"rank": 0, "warnings": [], "unchanged": True}
    probes, rest = layer.probe_all(C, projection, "rest")
    result = {"rank": projection.rank, "rest": rest, "warnings": cautions(fitted)}
    # With dead dimensions, or fewer rows than dimensions, nothing may be left long before the rank is full.
    sample = read(layer.X["train"], slice(None, None, len(y["train"]) // 1000 + 1), torch.float64)
    result["collapsed"] = is_constant(projection(sample), sample.norm(dim=1).median().item())
    if METHODS[eraser].iterative:
        result |= {"history": fitted.history_, "stop_reason": fitted.stop_reason_}
        result["nominal"] = (len(fitted.history_) - 1) * _outputs(y)
    if not shuffled:
        result["removed"] = layer.probe_all(C, projection, "removed")[1]
        train, test = layer.pair(y, "train"), layer.pair(y, "test")
        codes = list(map(str, range(_outputs(y))))
        found = asdict(attack(projection, probes[erased], train, test, codes, C[erased] or USUAL_C, seed))
        result["audit"] = {
            name: value for name, value in found.items() if name not in ("original_accuracy", "was_readable")
        }
    return result


def measure_overlap(inputs: LayerInputs, tasks: list[str], seed: int) -> Result:
    """Principal angles between each pair of concepts' whitened subspaces, and with the second one shuffled."""
    layer = _Layer(inputs)
    designs = {}
    for position, task in enumerate(tasks):
        codes = layer.y(task)["train"]
        for name, labels in (("true", codes), ("shuffled", np.random.default_rng(seed).permutation(codes))):
            designs[f"{name} {position}"] = Design(torch.from_numpy(labels)[:, None], int(codes.max()) + 1)
    moments = Moments()
    moments.update(layer.X["train"], designs)
    colouring = moments.colouring()
    bases = {name: whitened(colouring, moments.directions(name)) for name in designs}
    return {
        "pairs": [
            {"first": tasks[first], "second": tasks[second]}
            | {
                name: principal_angles(bases[f"true {first}"], bases[f"{name} {second}"]).tolist()
                for name in ("true", "shuffled")
            }
            for first, second in combinations(range(len(tasks)), 2)
        ]
    }
