import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from treebanks import WORDS

import unprobe
from unprobe import Encoder, UnprobeError, read_corpus

PAIRS = [("Zoë met a 🦙.", "Someone met 北京 [SEP] there."), ("It rains. " * 400, "It is wet."), ("A", "B")]


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"])
def test_a_pairs_vector_is_transformers_own(name):
    pairs = PAIRS if "MiniLM" in name else PAIRS[::2]
    rows = [{"a": first, "b": second, "label": "x"} for first, second in pairs]
    corpus = read_corpus(dict.fromkeys(["train", "dev", "test"], rows), text_column=["a", "b"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens="MiniLM" in name)
    model, expected = transformers.AutoModel.from_pretrained(name), []
    for first, second in pairs:
        texts = (first.strip(), second) if "MiniLM" in name else (f"{tokenizer.bos_token}{first}\n{second}",)
        inputs = tokenizer(*texts, truncation=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**inputs, output_hidden_states=True).hidden_states[2][0]
        is_added = np.isin(
            inputs["input_ids"][0], [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.bos_token_id]
        )
        expected.append(states[~is_added].mean(dim=0).numpy())
    np.testing.assert_allclose(Encoder(name).encode(corpus, [2])[2, "test"], expected, atol=2e-4)


def pairs_of(first, second, label):
    return pd.DataFrame({"premise": first, "hypothesis": second, "label": label})


def texts(count, seed):
    return [" ".join(words) for words in np.random.default_rng(seed).choice(WORDS, (count, 4))]


def test_a_label_that_one_text_gives_away_is_shown_by_that_text_alone(tiny):
    label = np.arange(200) % 2
    frame = pairs_of(
        texts(200, 0), [f"{text} {['dog', 'cat'][own]}" for text, own in zip(texts(200, 1), label, strict=True)], label
    )
    run = unprobe.probe(frame, model=tiny("bert"), text_column="premise,hypothesis", layers=0)
    alone = run.table("references").set_index("source")["accuracy"]
    assert alone["second"] > 0.95 and alone["first"] < 0.7
    assert "the second text alone" in run.findings[0].claim.partition("not clearly ahead of")[2]
    applied = unprobe.apply(run, frame, text_column=["premise", "hypothesis"])
    assert list(applied)[:3] == list(frame) and (applied["prediction"] == label).mean() > 0.9
    with pytest.raises(UnprobeError, match="Give --text-column premise,hypothesis if so"):
        read_corpus(frame)


@pytest.mark.parametrize(
    ("second", "note", "kept_together"),
    [(texts(120, 1), "share a text", 0), (texts(2, 1) * 60, "share their first text", 0)],
)
def test_pairs_that_share_a_text_stay_together_where_that_leaves_enough_groups(second, note, kept_together):
    corpus = read_corpus(pairs_of(np.repeat(texts(60, 0), 2), second, "x"), text_column="premise,hypothesis")
    sides = [{pair.split("\ufdd0")[kept_together] for (pair,) in corpus.sentences(split)} for split in corpus.splits]
    assert sum(map(len, sides)) == 60 and all(sides) and note in " ".join(corpus.notes)


def test_glues_bare_quotes_are_text(tmp_path):
    rows = [('"No," he said.', 'He said "no'), ('"Yes, we can"', 'A 5" disk'), ('" Open', "Closed")]
    lines = [f"{at % 2}\t{at}\t{first}\t{second}" for at, (first, second) in enumerate(rows)]
    (tmp_path / "mrpc.tsv").write_text("\n".join(["\ufeffQuality\t#1 ID\t#1 String\t#2 String", *lines]), "utf-8")
    corpus = read_corpus(tmp_path / "mrpc.tsv", text_column="#1 String,#2 String")
    assert {tuple(pair.split("\ufdd0")) for split in corpus.splits for (pair,) in corpus.sentences(split)} == set(rows)
