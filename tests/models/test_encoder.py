import json

import numpy as np
import pytest
import torch
import transformers
from locations import CASES, real
from samples import corpus_of, tagged_sentences
from sklearn.linear_model import LogisticRegression

from unprobe import LEACE, Encoder, LinearProbe, UnprobeError, UnprobeWarning, read_corpus
from unprobe.models.encoding import shards
from unprobe.models.encoding.batches import by_length
from unprobe.models.loading.source import ModelSource
from unprobe.models.tokens.subwords import Splitter
from unprobe.models.tokens.windows import cut_windows

BERT = "google-bert/bert-base-uncased"
slow = pytest.mark.slow
LARGE = ["google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
LARGE += ["distilbert/distilgpt2", "google-t5/t5-small"]
REAL = [BERT, *(pytest.param(name, marks=slow) for name in LARGE)]
SENTENCES = [record["tokens"] for record in tagged_sentences(12)]
SENTENCES += [["Unbelievably", ",", "a", "ice cream", "melted", "."], SENTENCES[0], ["zebras"]]


def whole_case(name):
    return corpus_of(*(json.loads(line)["tokens"] for line in (CASES / name).read_text().splitlines()))


def one_at_a_time(name, sentences, pooling):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    model = transformers.AutoModel.from_pretrained(name).eval()
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    rows = []
    for words in sentences:
        found = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        # A tokenizer that adds no special token is a decoder's, which is given a BOS token.
        opening = [] if None in found.word_ids() else [tokenizer.bos_token_id]
        ids = torch.tensor([[*opening, *found["input_ids"][0]]])
        with torch.no_grad():
            states = torch.cat(model(input_ids=ids, output_hidden_states=True).hidden_states)[:, len(opening) :]
        for word in range(len(words)):
            places = [at for at, owner in enumerate(found.word_ids()) if owner == word]
            telling = [at for at in places if found.tokens()[at] not in "▁Ġ"]
            rows.append(states[:, {"mean": places, "first": telling[:1], "last": telling[-1:]}[pooling]].mean(dim=1))
    return torch.stack(rows, dim=1).numpy()


def check_against_one_at_a_time(name, pooling):
    found = Encoder(name, pooling=pooling).encode(corpus_of(*SENTENCES))
    for layer, expected in enumerate(one_at_a_time(name, SENTENCES, pooling)):
        np.testing.assert_allclose(found[layer, "train"], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("pooling", ["mean", "first", "last"])
@pytest.mark.parametrize("name", ["bert", "roberta", "albert", "modernbert", "gpt2", "llama", "gpt_neox", "t5"])
def test_tiny_models_match_one_sentence_at_a_time(tiny, name, pooling, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_TOKENS", 50)
    check_against_one_at_a_time(tiny(name), pooling)


@pytest.mark.parametrize("pooling", ["mean", pytest.param("first", marks=slow)])
@pytest.mark.parametrize("name", REAL)
def test_real_models_match_one_sentence_at_a_time(name, pooling):
    check_against_one_at_a_time(name, pooling)


@pytest.mark.parametrize("name", REAL)
def test_awkward_words_are_text_and_keep_their_row(name):
    corpus = whole_case("11_vanish.jsonl")
    sentences, tokenizer = corpus.model_words("train"), ModelSource.of(name).tokenizer()
    splitter = Splitter(tokenizer)
    cut = cut_windows(sentences, splitter, 512, "first")
    windows, notes = cut.windows, [note for note in cut.notes if "no subwords" in note]
    assert any("spelt out" in note for note in cut.notes)
    vanished = 3 if "/bert" in name else 2 if "xlm" in name or "t5" in name else 0
    assert [f"unknown token: {vanished}." in note for note in notes] == [True] * bool(vanished)
    spelt = windows[1][0]
    assert not set(spelt.ids[spelt.word >= 0]) & (set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})
    assert len(spelt.ids[spelt.word == 5]) > 1
    assert all(splitter.markers.isdisjoint(window.ids[window.pooled >= 0]) for (window,) in windows)
    assert Encoder(name).encode(corpus, [1])[1, "train"].shape[0] == 18


@pytest.mark.parametrize("name", REAL)
def test_long_sentences_give_one_vector_a_word(name):
    with pytest.warns(UnprobeWarning) as caught:
        vectors = Encoder(name).encode(whole_case("12_long.jsonl"), [1])[1, "train"]
    assert len(vectors) == 1103 and np.abs(vectors).max(axis=1).min() > 0
    assert any("longer than a whole window" in str(w.message) and "x-x-x" not in str(w.message) for w in caught)


@pytest.mark.parametrize("seed", range(20))
def test_windows_count_every_piece_once(tiny, seed):
    generator = np.random.default_rng(seed)
    words = ["x" * size for size in generator.integers(1, [3, 11][seed % 2], size=generator.integers(1, 60))]
    (windows,) = cut_windows([words], Splitter(ModelSource.of(tiny("bert")).tokenizer()), 12, "mean").windows
    pooled = np.concatenate([window.pooled for window in windows])
    assert np.bincount(pooled[pooled >= 0]).tolist() == list(map(len, words))
    assert max(len(window.ids) for window in windows) <= 12


@pytest.mark.parametrize("name", ["roberta", "llama"])
def test_windowed_rows_stay_with_their_words(tiny, name):
    words = np.random.default_rng(0).choice(["dog", "cat", "ran"], 200).tolist()
    with pytest.warns(UnprobeWarning, match="overlapping windows"):
        vectors = Encoder(tiny(name)).encode(corpus_of(words), [0])[0, "train"]
    assert LogisticRegression().fit(vectors[:100], words[:100]).score(vectors[100:], words[100:]) > 0.95


@pytest.mark.parametrize("pooling", ["mean", "first", "last"])
def test_texts_are_pooled_whole(tiny, pooling):
    texts = [{"text": " ".join(words), "label": "ab"[at % 2]} for at, words in enumerate(SENTENCES)]
    corpus = read_corpus({"train": texts, "dev": texts, "test": texts})
    found = Encoder(tiny("bert"), pooling=pooling).encode(corpus, [3])[3, "test"]
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(tiny("bert")),
        Encoder(tiny("bert"), device="cpu").model,
    )
    for text, vector in zip(texts, found, strict=True):
        states = model(tokenizer(text["text"], return_tensors="pt")["input_ids"])[0][0]
        expected = {"mean": states[1:-1].mean(dim=0), "first": states[0], "last": states[-1]}[pooling]
        np.testing.assert_allclose(vector, expected, atol=1e-4)


def test_batches_have_next_to_no_padding():
    lengths = np.random.default_rng(0).integers(3, 60, size=3000).tolist()
    batches = list(by_length(lengths, 2048))
    assert sorted(at for batch in batches for at in batch) == list(range(3000))
    assert sum(len(batch) * max(lengths[at] for at in batch) for batch in batches) < 1.03 * sum(lengths)


def test_only_the_needed_blocks_and_distinct_sentences_are_run(tiny, tmp_path):
    encoder, rows = Encoder(tiny("bert"), cache=tmp_path), {}
    for at, block in enumerate(encoder.model.encoder.layer):
        block.register_forward_pre_hook(lambda _, args, at=at: rows.update({at: args[0].shape[:2]}))
    encoder.encode(corpus_of(*[["the", "dog", "ran", "."]] * 5), [2])
    assert rows[1] == (1, 6) != rows[2]


def test_a_model_with_missing_weights_is_refused(tiny, tmp_path):
    transformers.AutoModel.from_pretrained(tiny("bert")).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained(tmp_path)
    with pytest.raises(UnprobeError, match="would be random"):
        ModelSource.of(str(tmp_path)).model(torch.device("cpu"), with_head=True)


def test_remote_code_runs_only_when_asked_for(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "novel", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UnprobeError, match="--trust-remote-code"):
        Encoder(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.cuda
def test_cuda_gives_the_cpus_results(tiny, tmp_path):
    corpus, found = read_corpus(tagged_sentences()), {}
    for device in ("cpu", "cuda"):
        vectors = Encoder(tiny("bert"), device=device, cache=tmp_path / device).encode(corpus, [3])[3, "train"]
        X = torch.tensor(vectors, device=device)
        erased = LEACE().fit_transform(X, corpus.labels("place", "train"))
        assert erased.device.type == device
        found[device] = LinearProbe().fit(erased, corpus.labels("kind", "train")).predict_proba(erased)
    np.testing.assert_allclose(found["cuda"], found["cpu"], atol=0.01)


@slow
def test_real_bert_on_the_papers_data():
    corpus = read_corpus(real("paper-gold") / "test.tsv")
    found = Encoder(BERT).encode(corpus, [6])
    X, X_test = found[6, "train"], found[6, "test"]
    y, y_test = corpus.labels("sem", "train"), corpus.labels("sem", "test")
    accuracy = LinearProbe().fit(X, y).score(X_test, y_test)
    assert accuracy > 0.85
    assert accuracy == pytest.approx(LogisticRegression(C=0.1, max_iter=500).fit(X, y).score(X_test, y_test), abs=0.005)
    eraser = LEACE().fit(X, y)
    assert eraser.projection_.rank == len(set(y)) - 1
    assert LinearProbe().fit(eraser.transform(X), y).score(eraser.transform(X_test), y_test) == np.mean(y_test == "NIL")
