"""What the model does not see as written is said, and `verbatim` shows it everything."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from locations import CASES
from samples import corpus_of

from unprobe import Encoder, UnprobeWarning, read_corpus
from unprobe.models.loading.source import ModelSource
from unprobe.models.tokens.subwords import Splitter
from unprobe.models.tokens.windows import cut_windows

CHAT, MINI = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
BERT, GPT2 = "google-bert/bert-base-uncased", "distilbert/distilgpt2"
WRITTEN = ["Shopping list:\n", "Shopping list: ", "Shopping list:", 'she said "hi" \nand left']


def cut(name, texts, verbatim, level="sentence"):
    splitter = Splitter(ModelSource.of(name).tokenizer(verbatim), verbatim=verbatim)
    return cut_windows(texts, splitter, 512, "mean", level)


def texts_of(corpus):
    return [text for split in corpus.splits for (text,) in corpus.sentences(split)]


def test_a_templated_text_keeps_its_control_tokens_only_verbatim():
    first = json.loads((CASES / "17_templated.jsonl").read_text().splitlines()[0])["text"]
    assert first in texts_of(read_corpus(CASES / "17_templated.jsonl", verbatim=True))
    kept, spelt = cut(CHAT, [[first]], verbatim=True), cut(CHAT, [[first]], verbatim=False)
    ids = kept.windows[0][0].ids.tolist()
    assert len(ids) == 17 and ids == transformers.AutoTokenizer.from_pretrained(CHAT)(first)["input_ids"]
    assert not kept.notes
    (note,) = spelt.notes
    assert "spelt out" in note and "<|im_start|>" in note and "--verbatim" in note


def test_verbatim_adds_the_models_frame_once():
    found = cut(BERT, [["[CLS] a [MASK] ran [SEP]"], ["a [MASK] ran"]], verbatim=True)
    assert [window.ids.tolist() for (window,) in found.windows] == [[101, 1037, 103, 2743, 102]] * 2
    assert cut(GPT2, [["a", "<|endoftext|>"]], verbatim=True, level="word").windows[0][0].ids.tolist() == [257, 50256]


def test_texts_are_trimmed_with_a_note_or_kept_as_written(command):
    path = CASES / "18_trailing_blanks.csv"
    assert sorted(texts_of(read_corpus(path, verbatim=True))) == sorted(WRITTEN)
    assert sorted(texts_of(read_corpus(path))) == sorted(text.strip() for text in WRITTEN)
    assert "ends of 2 texts" in command("inspect", path).out
    assert "trimmed" not in command("inspect", path, "--verbatim").out


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl"])
def test_blanks_round_a_text_survive_any_table(name, tmp_path):
    frame = pd.DataFrame({"label": list("abab"), "text": [" a dog", "a dog ", "  a, dog ", "a cat"]})
    if name.endswith("jsonl"):
        frame.to_json(tmp_path / name, orient="records", lines=True)
    else:
        frame.to_csv(tmp_path / name, sep="," if name.endswith("csv") else "\t", index=False)
    assert sorted(texts_of(read_corpus(tmp_path / name, verbatim=True))) == sorted(frame["text"])


def test_a_verbatim_encoder_needs_no_option_of_the_reader():
    corpus = read_corpus(CASES / "18_trailing_blanks.csv")
    found = Encoder(GPT2, pooling="last", verbatim=True, bos=False).encode(corpus, [1])
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(GPT2), transformers.AutoModel.from_pretrained(GPT2)
    rows = np.concatenate([found[1, split] for split in corpus.splits])
    for row, text in zip(rows, texts_of(read_corpus(CASES / "18_trailing_blanks.csv", verbatim=True)), strict=True):
        with torch.no_grad():
            expected = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[1][0, -1]
        np.testing.assert_allclose(row, expected, atol=1e-4)
    with pytest.warns(UnprobeWarning, match="ends of 2 texts"):
        Encoder(GPT2, pooling="last").encode(corpus, [0])


def test_the_share_of_unknown_words_is_given(tiny):
    (note,) = Encoder(tiny("bert")).encode(corpus_of(["a", "ж", "dog", "ran"]), [0]).notes
    assert "unknown token: 3 of 12 (25.0%), of 1 word type" in note and "no verdict" not in note


def test_a_script_that_the_model_lacks_gets_no_verdict(command, tmp_path):
    found = command("run", CASES / "19_unknown_script.tsv", "--model", MINI, "--layers", "6", "--out", tmp_path)
    assert found.status == 0 and "54 of 54 (100.0%)" in found.err
    for text in (found.out, (tmp_path / "report.html").read_text()):
        assert "There is no verdict" in text and "tag is linearly decodable" not in text


@pytest.mark.parametrize("options", [["--bos"], []])
def test_vectors_that_would_all_be_the_same_are_an_error(command, tmp_path, options):
    arguments = ("--model", GPT2, "--pooling", "first", *options, "--out", tmp_path / "out")
    found = command("run", CASES / "20_first_pooling.csv", *arguments)
    assert found.status == 2 and "every vector would be the same" in found.err and not (tmp_path / "out").exists()
