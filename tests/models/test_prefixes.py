"""A decoder's shared prefix is computed once, and changes no vector."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from architectures import build
from tiny_models import WORDS, save_with_tokenizer
from transformers import AutoModel, AutoTokenizer

from unprobe import Encoder, read_corpus
from unprobe.models.encoding import prefix_trees, prefixes, shards
from unprobe.models.encoding.prefixes import shared_prefixes

PREFIX, TEXTS = 40, 90


def prompted(level="sentence", prefix=PREFIX):
    generator = np.random.default_rng(0)
    opening = generator.choice(WORDS, prefix).tolist()
    texts = [opening + generator.choice(WORDS, 3 + at % 4).tolist() for at in range(TEXTS)] + [["a", "dog"]]
    if level == "word":
        records = [{"tokens": words, "label": words} for words in texts]
    else:
        records = [{"text": " ".join(words), "label": words[-1]} for words in texts]
    return read_corpus({"train": records[:-20], "dev": records[-20:-10], "test": records[-10:]})


@contextmanager
def tokens_embedded():
    counts, embed = [], torch.nn.Embedding.forward

    def count(module, ids):
        if module.num_embeddings > 100:
            counts.append(ids.numel())
        return embed(module, ids)

    with mock.patch.object(torch.nn.Embedding, "forward", count):
        yield counts


def shared_and_plain(model, corpus, folder, monkeypatch, layers=None, executor=None, **settings):
    """The vectors both ways, and the share of the tokens that sharing leaves to compute."""
    found, tokens = [], []
    for name in ("shared", "plain"):
        with tokens_embedded() as counts:
            vectors = Encoder(model, cache=folder / name, **settings).encode(corpus, layers, executor=executor)
        found.append([np.vstack([vectors[layer, split] for split in corpus.splits]) for layer in vectors.layers])
        tokens.append(sum(counts))
        monkeypatch.setattr(prefixes, "SHORTEST", 10**6)
        monkeypatch.setattr(prefix_trees, "LEAST_TOKENS", 10**6)
    return *found, tokens[0] / tokens[1]


@pytest.mark.parametrize("name", ["gpt2", "llama", "gpt_neox"])
@pytest.mark.parametrize(("level", "pooling"), [("sentence", "last"), ("sentence", "mean"), ("word", "mean")])
def test_a_shared_prefix_is_computed_once_for_all_shards(tiny, tmp_path, monkeypatch, name, level, pooling):
    monkeypatch.setattr(shards, "SHARD_TOKENS", 100)
    shared, plain, share = shared_and_plain(tiny(name), prompted(level), tmp_path, monkeypatch, pooling=pooling)
    np.testing.assert_allclose(shared, plain, atol=1e-4)
    assert share < 0.2


def test_workers_share_a_prefix_too_and_stop_at_the_deepest_layer(tiny, tmp_path, monkeypatch):
    with ThreadPoolExecutor(2) as executor:
        shared, plain, share = shared_and_plain(tiny("llama"), prompted(), tmp_path, monkeypatch, [1], executor)
    np.testing.assert_allclose(shared, plain, atol=1e-4)
    assert share < 0.2


@pytest.mark.parametrize(("name", "layers"), [("bert", None), ("gpt2", [0])])
def test_nothing_is_shared_where_that_would_change_the_vectors(tiny, tmp_path, monkeypatch, name, layers):
    shared, plain, share = shared_and_plain(tiny(name), prompted(), tmp_path, monkeypatch, layers)
    np.testing.assert_allclose(shared, plain, atol=1e-4)
    assert share > 0.95


@pytest.mark.parametrize("architecture", ["mamba", "gemma3_text", "mistral", "bloom", "opt", "lfm2", "rwkv"])
def test_other_kinds_of_memory_give_the_plain_vectors(tmp_path, monkeypatch, architecture):
    model = build(architecture)
    if getattr(model.config, "sliding_window", None):
        model.config.sliding_window = 8
    folder = save_with_tokenizer(model, tmp_path / "model", framed=False)
    shared, plain, _ = shared_and_plain(folder, prompted(), tmp_path, monkeypatch)
    np.testing.assert_allclose(shared, plain, atol=1e-4)


def test_a_hook_on_the_last_token_is_not_shared_away(tiny, tmp_path):
    def nudge_last(module, args, states):
        return torch.cat([states[:, :-1], states[:, -1:] + 1], dim=1)

    encoder, corpus = Encoder(tiny("llama"), cache=tmp_path, pooling="first", bos=False), prompted("word")
    expected = np.array(encoder.encode(corpus, [1])[1, "train"][:PREFIX])
    encoder.model.embed_tokens.register_forward_hook(nudge_last)
    np.testing.assert_allclose(encoder.encode(corpus, [1])[1, "train"][:PREFIX], expected, atol=1e-4)


def branching(level="sentence"):
    """Texts of 9 to 14 words, which begin in one of six ways. Some are the start of others."""
    generator = np.random.default_rng(0)
    openings = generator.choice(WORDS, (6, 8)).tolist()
    texts = [openings[at % 6] + generator.choice(WORDS, 2 + at % 5).tolist() for at in range(150)]
    texts += [words[:-1] for words in texts[:30]]
    records = [
        {"tokens": words, "label": words} if level == "word" else {"text": " ".join(words), "label": words[0]}
        for words in texts
    ]
    return read_corpus({"train": records[:-20], "dev": records[-20:-10], "test": records[-10:]})


@pytest.mark.parametrize("name", ["gpt2", "llama", "gpt_neox"])
@pytest.mark.parametrize(("level", "site"), [("sentence", "residual"), ("word", "residual"), ("word", "heads")])
def test_each_distinct_prefix_of_short_texts_is_computed_once(tiny, tmp_path, monkeypatch, name, level, site):
    shared, plain, share = shared_and_plain(tiny(name), branching(level), tmp_path, monkeypatch, site=site)
    np.testing.assert_allclose(shared, plain, atol=1e-4)
    assert share < 0.6


@pytest.mark.parametrize("architecture", ["mamba", "gemma3_text", "mistral", "bloom", "mpt", "opt", "lfm2", "gpt_neo"])
def test_a_model_that_cannot_follow_a_tree_gives_the_plain_vectors(tmp_path, monkeypatch, architecture):
    model = build(architecture)
    for window in ("sliding_window", "window_size"):
        if getattr(model.config, window, None):
            setattr(model.config, window, 12)
    folder = save_with_tokenizer(model, tmp_path / "model", framed=False)
    shared, plain, _ = shared_and_plain(folder, branching("word"), tmp_path, monkeypatch)
    # Batches of another shape round differently, in proportion to the largest state.
    np.testing.assert_allclose(shared, plain, atol=max(1e-4, 1e-5 * np.abs(plain).max()), rtol=1e-4)


@pytest.mark.parametrize(
    "opening", ["", "Please read this claim about two numbers with care, and say whether it holds. " * 2]
)
def test_a_model_that_magnifies_rounding_still_shares_prefixes(tmp_path, opening):
    name = "EleutherAI/pythia-70m"
    texts = [
        f"{opening}It is plain to see that {one} is larger than {other}" for one in range(10) for other in range(12)
    ]
    encoder = Encoder(name, cache=tmp_path, pooling="last", bos=False)
    with tokens_embedded() as counts:
        found = torch.as_tensor(encoder.embed(texts, [5])[5])
    inputs = AutoTokenizer.from_pretrained(name)(texts, return_tensors="pt")
    assert sum(counts) < 0.6 * inputs["input_ids"].numel()
    with torch.no_grad():
        exact = AutoModel.from_pretrained(name, dtype=torch.float64)(**inputs, output_hidden_states=True)
    expected = exact.hidden_states[5][:, -1]
    assert (found - expected).norm() < 1e-3 * expected.norm()


def test_each_prompt_gets_its_own_prefix_and_one_stray_text_shortens_none():
    first, second = np.arange(100, 400), np.arange(500, 700)
    inputs = [np.r_[opening, at, 1] for opening in (first, second) for at in range(20)] + [np.r_[first[:20], 7, 7]]
    found = shared_prefixes(inputs)
    assert [prefix and prefix.length for prefix in found] == [300] * 20 + [200] * 20 + [None]


def test_an_input_keeps_a_token_of_its_own():
    assert {prefix.length for prefix in shared_prefixes([np.arange(size) for size in range(200, 230)])} == {199}
    assert shared_prefixes([]) == [] and shared_prefixes([np.arange(500)]) == [None]
