"""Where a model and a layer are held, and how much goes into a batch."""

import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import accelerate
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from simulated_devices import SimulatedDevices
from tiny_models import WORDS

from unprobe import LEACE, Encoder, LinearProbe, UnprobeError, intervene, probe, read_corpus, run_study
from unprobe.linalg import devices
from unprobe.models.encoding import batches
from unprobe.models.encoding.prefix_trees import Forest
from unprobe.models.loading.source import ModelSource
from unprobe.probes import batched
from unprobe.probes.layer import Layer

AMNESIC = {"layers": [1], "seeds": [0], "placebos": 3, "recovery": False, "scrub": False}


def with_amnesic(study, corpus_file):
    task = read_corpus(corpus_file).default_tasks[0]
    return study | {"tasks": [task], "erasers": [], "seeds": [0], "amnesic": AMNESIC | {"concepts": [task]}}


def test_a_study_holds_one_model_at_a_time_and_none_afterwards(small_study, corpus_file, tmp_path, monkeypatch):
    load, loaded, already_held = ModelSource.model, [], []

    def counted(*arguments, **options):
        already_held.append(sum(reference() is not None for reference in loaded))
        model = load(*arguments, **options)
        loaded.append(weakref.ref(next(model.parameters())))
        return model

    monkeypatch.setattr(ModelSource, "model", counted)
    run_study(with_amnesic(small_study, corpus_file) | {"references": True}, tmp_path / "run", cache=tmp_path)
    assert len(loaded) >= 3 and not any(already_held) and not any(reference() is not None for reference in loaded)


@pytest.fixture
def offloading(monkeypatch, tmp_path):
    """`device_map` finds room for only part of a model, and keeps the rest on disk."""
    load = ModelSource._load

    def cramped(source, loader, snapshot, **options):
        if options.get("device_map") == "auto":
            options |= {"max_memory": {"cpu": 150_000}, "offload_folder": tmp_path / "offloaded"}
        return load(source, loader, snapshot, **options)

    monkeypatch.setattr(ModelSource, "_load", cramped)


def test_a_model_spread_by_a_device_map_gives_the_same_study(small_study, tiny, corpus_file, tmp_path, offloading):
    assert any(weights.is_meta for weights in Encoder(tiny("llama"), device_map="auto").model.parameters())
    study = with_amnesic(small_study, corpus_file) | {"model": {"name": tiny("llama")}}
    whole, spread = (
        run_study(study, tmp_path / str(way), cache=tmp_path / f"cache-{way}", device="cpu", device_map=way)
        for way in (None, "auto")
    )
    pd.testing.assert_frame_equal(whole, spread)


@pytest.fixture
def two_gpus(monkeypatch):
    """Within `SimulatedDevices`, `device_map` puts the first block on one GPU and the rest on another."""
    load, memory = ModelSource._load, 80 * 2**30

    def spread(source, loader, snapshot, device_map=None, **options):
        found = load(source, loader, snapshot, **options)
        if device_map == "auto":
            body = "" if found[0].base_model is found[0] else "model."
            parts = {"embed_tokens": 0, "rotary_emb": 0, "layers.0": 0, "layers.1": 1, "layers.2": 1, "norm": 1}
            places = {body + name: f"cuda:{gpu}" for name, gpu in parts.items()}
            accelerate.dispatch_model(found[0], places | ({"lm_head": "cuda:1"} if body else {}))
        elif device_map:
            found[0].to(device_map[""])
        return found

    monkeypatch.setattr(ModelSource, "_load", spread)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device=None: SimpleNamespace(total_memory=memory))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device=None: (memory, memory))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device=None: 0)


def test_a_model_on_two_gpus_gives_the_same_study(small_study, tiny, corpus_file, tmp_path, two_gpus):
    study = with_amnesic(small_study, corpus_file) | {"model": {"name": tiny("llama")}}
    whole = run_study(study, tmp_path / "whole", cache=tmp_path / "whole-cache", device="cpu")
    with SimulatedDevices():
        with pytest.raises(RuntimeError, match="cuda:0"):
            torch.ones(2, device="cuda:0") + torch.ones(2, device="cuda:1")
        spread = run_study(study, tmp_path / "spread", cache=tmp_path / "cache", device="cuda", device_map="auto")
    pd.testing.assert_frame_equal(whole, spread, atol=1e-3)


@pytest.mark.parametrize("is_simulated", [True, pytest.param(False, marks=pytest.mark.cuda)])
def test_a_cross_validated_probe_of_texts_stays_on_the_gpu(is_simulated, tiny, tmp_path, monkeypatch, request):
    generator = np.random.default_rng(0)
    openings = generator.choice(WORDS, (3, 8))
    texts = [" ".join([*openings[at % 3], *generator.choice(WORDS, 9)]) for at in range(150)]
    frame = pd.DataFrame({"text": texts, "label": np.arange(150) % 3, "id": range(150)})
    settings = {"model": tiny("llama"), "tasks": "label", "layers": [0, 2], "folds": 3, "repeats": 1, "split_by": "_"}
    expected = probe(frame, device="cpu", cache=tmp_path / "cpu", **settings).predictions("label", layer=2)

    devices_used, newton, trees = set(), batched._newton, Forest._states
    monkeypatch.setattr(batched, "_newton", lambda own, at: devices_used.add(own.rows.device.type) or newton(own, at))
    monkeypatch.setattr(Forest, "_states", lambda *given: (trees(*given), devices_used.add("trees"))[0])
    if is_simulated:
        request.getfixturevalue("two_gpus")
    with SimulatedDevices() if is_simulated else nullcontext():
        found = probe(frame, device="cuda", cache=tmp_path / "cuda", **settings).predictions("label", layer=2)
    assert devices_used == {"cuda", "trees"}
    pd.testing.assert_frame_equal(found, expected, atol=5e-3)


def test_an_untrained_model_takes_a_device_map(tiny, corpus_file, tmp_path):
    whole, spread = (
        Encoder(tiny("llama"), untrained=True, device_map=way, cache=tmp_path / str(way)).encode(
            read_corpus(corpus_file), [3]
        )[3, "test"]
        for way in (None, "auto")
    )
    np.testing.assert_allclose(whole, spread, atol=1e-4)


def test_a_users_own_offloaded_model_can_be_edited(tiny, tmp_path):
    whole, spread = (transformers.AutoModel.from_pretrained(tiny("llama")) for _ in range(2))
    accelerate.disk_offload(spread, tmp_path, torch.device("cpu"))
    erase, ids = LEACE().fit(np.eye(48), np.arange(48) % 2).projection_, torch.tensor([[5, 6, 7]])
    with intervene(whole, {1: erase}), intervene(spread, {1: erase}):
        torch.testing.assert_close(spread(ids)[0], whole(ids)[0])


def test_an_unknown_device_map_is_refused(tiny):
    with pytest.raises(UnprobeError, match=r"Unknown device_map 'everywhere'.*auto"):
        Encoder(tiny("bert"), device_map="everywhere")


@pytest.mark.parametrize(("gigabytes", "tokens"), [(80, 8192), (400, 16384), (4, 256), (0, 1)])
def test_an_accelerators_batch_follows_its_free_memory(monkeypatch, gigabytes, tokens):
    monkeypatch.setattr(batches, "free_memory", lambda device: gigabytes * 10**9)
    assert batches.batch_tokens(torch.device("cuda"), token_bytes=4 * 10**6) == tokens


@pytest.mark.cuda
def test_a_large_layer_stays_on_the_device_and_its_results_repeat():
    generator = np.random.default_rng(0)
    X, y = generator.standard_normal((300_000, 512), np.float32), generator.integers(20, size=300_000)
    X[:, :20] += np.eye(20, dtype=np.float32)[y]
    assert X.nbytes > devices.RESIDENT_BYTES
    vectors = Layer(X, slice(None), torch.device("cuda")).vectors
    assert vectors.is_cuda
    first, second = ((LinearProbe().fit(vectors, y).coef_, LEACE().fit(vectors, y).transform(X[:9])) for _ in range(2))
    assert all(np.array_equal(one, other) for one, other in zip(first, second, strict=True))
    np.testing.assert_allclose(first[1], LEACE().fit(X, y).transform(X[:9]), atol=1e-4)
