"""New texts, and models that are already loaded."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from unprobe import Encoder, UnprobeError, UnprobeWarning, read_corpus
from unprobe.models.encoding import shards

TEXTS = ["the big dog ran . " * (at % 7) + f"a cat {at % 40}" for at in range(90)]


def plain_means(folder, texts, layer):
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    with torch.no_grad():
        outputs = [model(torch.tensor([tokenizer(text).input_ids]), output_hidden_states=True) for text in texts]
    return np.stack([output.hidden_states[layer][0, 1:-1].mean(dim=0) for output in outputs])


def loaded(folder, kind=transformers.AutoModelForMaskedLM):
    return kind.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def test_rows_come_in_order_across_shards_and_repeats_and_nothing_is_cached(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_TOKENS", 100)
    texts = [*TEXTS, *TEXTS[::-9]]
    found = Encoder(tiny("bert"), cache=tmp_path).embed(pd.Series(texts), layers=[2, 0])
    assert list(found) == [0, 2] and not list(tmp_path.rglob("*.npy"))
    np.testing.assert_allclose(found[2], plain_means(tiny("bert"), texts, 2), atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"pooling": "last", "bos": True}, {"verbatim": True, "storage": "float16"}])
@pytest.mark.filterwarnings("ignore::unprobe.UnprobeWarning")
def test_it_gives_what_encode_gives(tiny, settings):
    texts = [" a dog\n", "the [SEP] cat", "['a', 'b']", "a bird " * 60]
    records = [{"text": text, "label": "x"} for text in texts]
    encoder = Encoder(tiny("gpt2"), **settings)
    expected = encoder.encode(read_corpus({"train": records, "dev": records, "test": records}), [3])[3, "test"]
    np.testing.assert_allclose(encoder.embed(texts, [3])[3], expected, atol=2e-3 if "storage" in settings else 1e-5)


def test_what_the_model_does_not_see_is_a_warning_and_no_texts_give_no_rows(tiny):
    with pytest.warns(UnprobeWarning, match="unknown token"):
        Encoder(tiny("bert")).embed(["a 犬"], [1])
    assert Encoder(tiny("bert")).embed([], [1])[1].shape == (0, 48)


@pytest.mark.parametrize(
    ("texts", "layers", "cause"),
    [
        ("a dog", [1], "must be a list of strings"),
        (pd.DataFrame({"text": ["a"]}), [1], "not a DataFrame"),
        (["a", None], [1], "item 1: None is neither"),
        (["a", " "], [1], "item 1"),
        ([["a", "dog"]], [1], "not a list of messages"),
        ([{"role": "user", "content": "a"}], [1], "item 0: .* is neither"),
        (["a", [{"role": "user", "content": "a"}]], [1], "plain text among chats"),
        (["a"], 1, r"such as \[1\]"),
        (["a"], [4], "no layer 4"),
    ],
)
def test_bad_input_is_named(tiny, texts, layers, cause):
    with pytest.raises(UnprobeError, match=cause):
        Encoder(tiny("bert")).embed(texts, layers)


def test_a_loaded_model_in_training_gives_its_own_vectors_and_is_left_as_it_was(tiny):
    model, tokenizer = loaded(tiny("bert"))
    encoder, texts = Encoder(model.train(), tokenizer=tokenizer), [*TEXTS[:9], "a [SEP] dog"]
    with pytest.warns(UnprobeWarning, match="spelt out"):
        found, expected = (each.embed(texts, [3])[3] for each in (encoder, Encoder(tiny("bert"))))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert all(module.training for module in model.modules()) and not tokenizer.split_special_tokens
    assert encoder.model is model and all(weights.requires_grad for weights in model.parameters())


def test_a_loaded_model_that_changes_is_never_served_from_the_cache(tiny):
    model, tokenizer = loaded(tiny("gpt2"), transformers.AutoModelForCausalLM)
    encoder, corpus = Encoder(model, tokenizer=tokenizer), read_corpus([{"text": t, "label": "x"} for t in TEXTS])
    before = np.array(encoder.encode(corpus, [2])[2, "test"])
    np.testing.assert_allclose(before, Encoder(tiny("gpt2")).encode(corpus, [2])[2, "test"], atol=1e-5)
    model.transformer.wte.weight.data *= 2
    assert np.abs(np.array(encoder.encode(corpus, [2])[2, "test"]) - before).max() > 0.1


@pytest.mark.parametrize("settings", [{"untrained": True}, {"dtype": "float16"}, {"revision": "a"}, {"device": "cpu"}])
def test_settings_for_loading_are_refused_for_a_loaded_model(tiny, settings):
    model, tokenizer = loaded(tiny("bert"))
    with pytest.raises(UnprobeError, match=f"{next(iter(settings))} does not apply"):
        Encoder(model, tokenizer=tokenizer, **settings)


def test_a_loaded_model_needs_its_own_tokenizer_and_a_named_one_takes_none(tiny):
    model, tokenizer = loaded(tiny("bert"))
    with pytest.raises(UnprobeError, match="needs its transformers tokenizer"):
        Encoder(model)
    with pytest.raises(UnprobeError, match="A named model uses its own"):
        Encoder(tiny("bert"), tokenizer=tokenizer)
    tokenizer.add_tokens([f"new{at}" for at in range(50)])
    with pytest.raises(UnprobeError, match="Is it its own"):
        Encoder(model, tokenizer=tokenizer)
