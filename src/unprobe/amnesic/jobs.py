"""The amnesic jobs of a study: fitting erasers inside the model, scoring it, and probing for recovery."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.amnesic.language_model import LanguageModel, Passage, Reader
from unprobe.amnesic.scoring import Condition, sweep
from unprobe.amnesic.states import LayerWalk
from unprobe.corpus import Corpus
from unprobe.encoding.cache import write_blocks
from unprobe.encoding.sites import one_thread_at_a_time
from unprobe.erasers.methods import METHODS, cautions
from unprobe.erasers.random import random_removal
from unprobe.erasers.splince import NoSolution
from unprobe.linalg.devices import pick_device
from unprobe.linalg.moments import Design
from unprobe.linalg.projection import Projection, fingerprint
from unprobe.linalg.rows import read, spans
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged
from unprobe.probes.metrics import measure
from unprobe.probes.penalty import readable_C
from unprobe.storage import digest, write_json

EVERY_LAYER = -1
Erasure = dict[str, Any]
Saved = list[tuple[int, str]]
"""Layers, each with the name of its eraser's files in the jobs folder."""


@dataclass(frozen=True)
class AmnesicInputs:
    sentences: Path
    reader: Reader
    corpus_hash: str
    device: str | None

    @property
    def identity(self) -> Any:
        return [self.reader.source.revision, self.reader.source.dtype, self.reader.verbatim, self.corpus_hash]


def write_sentences(path: Path, corpus: Corpus, codes: dict[str, dict[str, np.ndarray]]) -> None:
    tags = {split: {task: found.tolist() for task, found in tasks.items()} for split, tasks in codes.items()}
    write_json(path, {split: {"words": corpus.model_words(split), "tags": tags[split]} for split in corpus.splits})


@lru_cache(maxsize=1)
def _language_model(reader: Reader, device: str | None) -> LanguageModel:
    return LanguageModel(reader, pick_device(device))


@one_thread_at_a_time()
def check_model(inputs: AmnesicInputs, layers: list[int]) -> None:
    _language_model(inputs.reader, inputs.device).check_layers(layers)


class _Workbench:
    """The model and the corpus, as one job sees them."""

    def __init__(self, inputs: AmnesicInputs, layers: list[int]) -> None:
        inputs.reader.source.require_unchanged()
        self.model = _language_model(inputs.reader, inputs.device)
        self.model.check_layers(layers)
        self.folder = inputs.sentences.parent
        self._splits = json.loads(inputs.sentences.read_text(encoding="utf-8"))

    def tags(self, task: str, split: str) -> np.ndarray:
        return np.array(self._splits[split]["tags"][task])

    def classes(self, task: str) -> int:
        return 1 + max(max(split["tags"][task]) for split in self._splits.values())

    def passages(self, split: str, cap: int = 0, part: slice = slice(None)) -> list[Passage]:
        """All of a split, or a seeded sample of `cap` sentences."""
        sentences = self._splits[split]["words"]
        chosen = np.sort(np.random.default_rng(0).permutation(len(sentences))[: cap or None])
        return self.model.passages(sentences, chosen[part].tolist())

    def walks(self, splits: list[str], cap: int = 0) -> dict[str, LayerWalk]:
        return {split: LayerWalk(self.model, self.passages(split, cap), self.folder) for split in splits}


def _gold_components(projection: Projection, X: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """What the eraser takes from each tag's mean. A tag that train lacks gets nothing back."""
    design = Design(torch.from_numpy(y)[:, None], classes)
    sums = sum(design.transposed_times(rows, read(X, rows, torch.float64)) for rows in spans(len(X)))
    counts = torch.from_numpy(np.bincount(y, minlength=classes))[:, None]
    return (projection.removed(sums / counts.clamp(min=1)) * (counts > 0)).numpy()


@one_thread_at_a_time()
def fit_in_model(
    inputs: AmnesicInputs, erasures: list[Erasure], layers: list[int], scrub: bool = False
) -> dict[str, Any]:
    """Fit on the pieces of train at each layer. With `scrub`, each layer's one eraser is applied before the next.

    Under the digest of each erasure, the result has its layers and their files. A layer with no solution is left out.
    """
    bench = _Workbench(inputs, layers)
    saved: dict[str, Saved] = {digest(erasure): [] for erasure in erasures}
    said = []
    iterative = any(METHODS[erasure["eraser"]].iterative for erasure in erasures)
    walks, projection = bench.walks(["train", "dev"] if iterative else ["train"]), None
    for layer in layers:
        for walk in walks.values():
            walk.advance(layer, projection if scrub else None)
        X = {split: walk.pieces() for split, walk in walks.items()}
        for erasure in erasures:
            y = {split: bench.tags(erasure["erased"], split)[walk.words] for split, walk in walks.items()}
            other = bench.tags(erasure["given"], "train")[walks["train"].words] if erasure["given"] else None
            dev = (X["dev"], y["dev"]) if iterative else None
            try:
                fitted = METHODS[erasure["eraser"]].fit(X["train"], y["train"], other, dev)
            except NoSolution as refusal:
                said.append({"layer": layer, "erasure": erasure, "kind": "refused", "text": str(refusal)})
                if scrub:
                    return {digest(erasure): [], "warnings": said}
                continue
            projection = fitted.projection_
            said += [
                {"layer": layer, "erasure": erasure, "kind": kind, "text": text}
                for kind, text in _cautions(fitted, erasure["erased"])
            ]
            components = _gold_components(projection, X["train"], y["train"], bench.classes(erasure["erased"]))
            # Named by content, so that what was scored with an eraser is reused if, and only if, it is the same.
            name = f"erasers-{digest(erasure)[:12]}/layer-{layer}-{digest(fingerprint(projection))[:12]}"
            projection.save(bench.folder / f"{name}.safetensors")
            write_blocks(bench.folder / f"{name}.npy", components.shape, np.float32, [components])
            saved[digest(erasure)].append((layer, name))
    files = [name + suffix for found in saved.values() for _, name in found for suffix in (".safetensors", ".npy")]
    return {**saved, "warnings": said, "files": files}


def _cautions(fitted: Any, erased: str) -> list[tuple[str, str]]:
    said = [("ill-conditioned", text) for text in cautions(fitted)]
    if fitted.projection_.rank == fitted.projection_.dim:
        said.append(("collapse", f"Erasing {erased} removes every direction."))
    if getattr(fitted, "stop_reason_", "majority") != "majority":
        said.append(("incomplete erasure", f"INLP stopped before {erased} was at majority."))
    return said


@one_thread_at_a_time()
def score_conditions(
    inputs: AmnesicInputs,
    erasure: Erasure,
    mode: str,
    seeds: list[int],
    cap: int,
    start: int,
    stop: int,
    saved: Saved,
    scrubbing: Saved | None = None,
) -> dict[str, Any]:
    """Score some test sentences under every condition: erased, restored and random, at each layer and at all."""
    if not saved:
        return {"conditions": []}
    bench = _Workbench(inputs, [layer for layer, _ in saved])
    about: list[dict[str, Any]] = [{"kind": "none", "layer": None, "seed": 0, "rank": 0}]
    conditions = []
    places = [(layer, [(layer, name)]) for layer, name in saved]
    for place, names in places + ([(EVERY_LAYER, scrubbing)] if scrubbing else []):
        erasers = {layer: Projection.load(bench.folder / f"{name}.safetensors") for layer, name in names}
        gold = {layer: torch.from_numpy(np.load(bench.folder / f"{name}.npy")) for layer, name in names}
        variants = [("erased", 0, Condition(erasers)), ("restored", 0, Condition(erasers, gold))]
        for seed in seeds:
            # Each layer draws its own directions, as scrubbing's erasers differ from layer to layer.
            random = {at: random_removal(real.centre, real.rank, seed * 1009 + at) for at, real in erasers.items()}
            variants.append(("random", seed, Condition(random)))
        rank = max(eraser.rank for eraser in erasers.values())
        about += [{"kind": kind, "layer": place, "seed": seed, "rank": rank} for kind, seed, _ in variants]
        conditions += [condition for _, _, condition in variants]
    passages = bench.passages("test", cap, slice(start, stop))
    by_sentence, by_tag = sweep(bench.model, passages, bench.tags(erasure["erased"], "test"), mode, conditions)
    by_tag = np.pad(by_tag, [(0, 0), (0, bench.classes(erasure["erased"]) - by_tag.shape[1]), (0, 0)])
    train_pieces, test_pieces = (
        np.concatenate([p.ids[p.counted] for p in ps]) for ps in (bench.passages("train"), passages)
    )
    return {
        "conditions": about,
        "by_sentence": by_sentence.tolist(),
        "by_tag": by_tag.tolist(),
        "majority_hits": int((test_pieces == np.bincount(train_pieces).argmax()).sum()),
    }


@one_thread_at_a_time()
def probe_recovery(
    inputs: AmnesicInputs, layers: list[int], tasks: list[str], sentences: int, saved: Saved
) -> dict[str, Any]:
    """Erase at each layer, and probe the pieces there and above. Cells with no `layer` are the untouched model."""
    if not saved:
        return {"cells": []}
    bench = _Workbench(inputs, layers)
    cells = []
    train, test = bench.walks(["train", "test"], sentences).values()
    coded = {task: np.unique(bench.tags(task, "train")[train.words], return_inverse=True) for task in tasks}

    def probe(erased_at: int | None, probed_at: int, X: np.ndarray, X_test: np.ndarray) -> None:
        features = Features(X, device=bench.model.device)
        for task, (classes, y) in coded.items():
            fit, gold = fit_converged(features, y, readable_C(features)), bench.tags(task, "test")[test.words]
            scores = measure(gold, classes[fit.predict(X_test)], test.sentences)
            cells.append(
                {"layer": erased_at, "probed_layer": probed_at, "task": task, "converged": fit.solution.converged}
                | {"majority": float(np.mean(gold == classes[np.bincount(y).argmax()]))}
                | {name: value for name, value in scores.items() if name.startswith("accuracy")}
            )

    for position, layer in enumerate(layers):
        train.advance(layer)
        test.advance(layer)
        probe(None, layer, train.pieces(), test.pieces())
        if name := dict(saved).get(layer):
            projection = Projection.load(bench.folder / f"{name}.safetensors")
            above = (walk.pieces_after(projection, layers[position:]) for walk in (train, test))
            for (probed_at, X), (_, X_test) in zip(*above, strict=True):
                probe(layer, probed_at, X, X_test)
    return {"cells": cells}
