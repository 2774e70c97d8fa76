"""The amnesic jobs of a study: fitting erasers inside the model, scoring it, and probing for recovery."""

import json
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.amnesic.language_model import LanguageModel, Passage
from unprobe.amnesic.scoring import Condition, sweep
from unprobe.amnesic.states import LayerWalk
from unprobe.corpus import Corpus
from unprobe.encoding.cache import write_blocks
from unprobe.encoding.models import ModelSource
from unprobe.encoding.sites import one_thread_at_a_time
from unprobe.erasers.methods import METHODS, cautions
from unprobe.erasers.random import random_removal
from unprobe.linalg.devices import pick_device
from unprobe.linalg.moments import Design
from unprobe.linalg.projection import Projection
from unprobe.linalg.rows import read, spans
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged
from unprobe.probes.metrics import measure
from unprobe.storage import digest, write_json

EVERY_LAYER = -1
RECOVERY_C = 0.1
Erasure = dict[str, Any]


@dataclass(frozen=True)
class AmnesicInputs:
    sentences: Path
    source: ModelSource
    revision: str
    corpus_hash: str
    device: str | None

    @property
    def identity(self) -> Any:
        return [self.revision, self.source.dtype, self.corpus_hash]


def write_sentences(path: Path, corpus: Corpus, codes: dict[str, dict[str, np.ndarray]]) -> None:
    tags = {split: {task: found.tolist() for task, found in tasks.items()} for split, tasks in codes.items()}
    write_json(path, {split: {"words": corpus.model_words(split), "tags": tags[split]} for split in corpus.splits})


@lru_cache(maxsize=1)
def _language_model(source: ModelSource, revision: str, device: str | None) -> LanguageModel:
    source.require_revision(revision)
    return LanguageModel(source, pick_device(device))


class _Workbench:
    """The model and the corpus, as one job sees them."""

    def __init__(self, inputs: AmnesicInputs) -> None:
        self.model = _language_model(inputs.source, inputs.revision, inputs.device)
        self.folder = inputs.sentences.parent
        self.notes: list[str] = []
        self._splits = json.loads(inputs.sentences.read_text(encoding="utf-8"))

    def tags(self, task: str, split: str) -> np.ndarray:
        return np.array(self._splits[split]["tags"][task])

    def classes(self, task: str) -> int:
        return 1 + max(max(split["tags"][task]) for split in self._splits.values())

    def passages(self, split: str, cap: int = 0, part: slice = slice(None)) -> list[Passage]:
        """All of a split, or a seeded sample of `cap` sentences."""
        sentences = self._splits[split]["words"]
        chosen = np.sort(np.random.default_rng(0).permutation(len(sentences))[: cap or None])
        passages, notes = self.model.passages(sentences, chosen[part].tolist())
        self.notes += notes
        return passages

    @contextmanager
    def walks(self, splits: list[str], cap: int = 0) -> Iterator[dict[str, LayerWalk]]:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder) as scratch:
            yield {split: LayerWalk(self.model, self.passages(split, cap), Path(scratch, split)) for split in splits}

    def path(self, folder: str, erasure: Erasure, layer: int) -> Path:
        return self.folder / folder / f"{erasure['eraser']}-{digest(erasure)[:8]}-layer-{layer}.safetensors"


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
    """Fit on the pieces of train at each layer. With `scrub`, each layer's one eraser is applied before the next."""
    bench = _Workbench(inputs)
    folder, found = f"erasers-{uuid.uuid4().hex[:12]}", []
    iterative = any(METHODS[erasure["eraser"]].iterative for erasure in erasures)
    projection = None
    with bench.walks(["train", "dev"] if iterative else ["train"]) as walks:
        for layer in layers:
            for walk in walks.values():
                walk.advance(layer, projection if scrub else None)
            X = {split: walk.pieces() for split, walk in walks.items()}
            for erasure in erasures:
                y = {split: bench.tags(erasure["erased"], split)[walk.words] for split, walk in walks.items()}
                other = bench.tags(erasure["given"], "train")[walks["train"].words] if erasure["given"] else None
                dev = (X["dev"], y["dev"]) if iterative else None
                fitted = METHODS[erasure["eraser"]].fit(X["train"], y["train"], other, dev)
                said = [("ill-conditioned", text) for text in cautions(fitted)]
                projection, path = fitted.projection_, bench.path(folder, erasure, layer)
                if projection.rank == projection.dim:
                    said.append(("collapse", f"Erasing {erasure['erased']} removes every direction."))
                if getattr(fitted, "stop_reason_", "majority") != "majority":
                    said.append(("incomplete erasure", f"INLP stopped before {erasure['erased']} was at majority."))
                found += [{"layer": layer, "kind": kind, "text": text} for kind, text in said]
                projection.save(path)
                components = _gold_components(projection, X["train"], y["train"], bench.classes(erasure["erased"]))
                write_blocks(path.with_suffix(".npy"), components.shape, np.float32, [components])
    bench.passages("test")
    found += [{"layer": None, "kind": "tokenizer", "text": note} for note in bench.notes if not scrub]
    return {"folder": folder, "warnings": found}


@one_thread_at_a_time()
def score_conditions(
    inputs: AmnesicInputs,
    erasure: Erasure,
    layers: list[int],
    mode: str,
    seeds: list[int],
    cap: int,
    start: int,
    stop: int,
    folder: str,
    scrub_folder: str | None = None,
) -> dict[str, Any]:
    """Score some test sentences under every condition: erased, restored and random, at each layer and at all."""
    bench = _Workbench(inputs)
    about: list[dict[str, Any]] = [{"kind": "none", "layer": None, "seed": 0, "rank": 0}]
    conditions = []
    places = [(layer, folder, [layer]) for layer in layers]
    for place, source, sites in places + ([(EVERY_LAYER, scrub_folder, layers)] if scrub_folder else []):
        paths = {layer: bench.path(source, erasure, layer) for layer in sites}
        erasers = {layer: Projection.load(path) for layer, path in paths.items()}
        gold = {layer: torch.from_numpy(np.load(path.with_suffix(".npy"))) for layer, path in paths.items()}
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
    inputs: AmnesicInputs, erasure: Erasure, layers: list[int], tasks: list[str], sentences: int, folder: str
) -> dict[str, Any]:
    """Erase at each layer, and probe the pieces there and above. Cells with no `layer` are the untouched model."""
    bench = _Workbench(inputs)
    cells = []
    with bench.walks(["train", "test"], sentences) as walks:
        train, test = walks.values()
        coded = {task: np.unique(bench.tags(task, "train")[train.words], return_inverse=True) for task in tasks}

        def probe(erased_at: int | None, probed_at: int, X: np.ndarray, X_test: np.ndarray) -> None:
            features = Features(X, device=bench.model.device)
            for task, (classes, y) in coded.items():
                fit, gold = fit_converged(features, y, RECOVERY_C), bench.tags(task, "test")[test.words]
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
            projection = Projection.load(bench.path(folder, erasure, layer))
            above = (walk.pieces_after(projection, layers[position:]) for walk in (train, test))
            for (probed_at, X), (_, X_test) in zip(*above, strict=True):
                probe(layer, probed_at, X, X_test)
    return {"cells": cells}
