import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from treebanks import WORDS, random_heads, write_conllu

import unprobe
from unprobe import Encoder, UnprobeError, read_corpus
from unprobe.corpus.corpus import plain_texts
from unprobe.selection.checks import corpus_warnings

TEXT = "  Zoë met the naïve 🦙 in 北京, they said."
SPANS = [(2, 5), (10, 21), (14, 19), (20, 21), (25, 26), (5, 10)]


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"])
def test_two_spans_are_transformers_own_tokens_side_by_side(name):
    rows = [
        {"text": TEXT, "s": a, "e": b, "t": c, "f": d, "label": "x"}
        for (a, b), (c, d) in zip(SPANS, SPANS[::-1], strict=True)
    ]
    corpus = read_corpus(dict.fromkeys(["train", "dev", "test"], rows), span=["s,e", ("t", "f")])
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    opening = tokenizer.bos_token if "gpt2" in name else ""
    inputs = tokenizer(opening + TEXT, return_tensors="pt", return_offsets_mapping=True)
    offsets = inputs.pop("offset_mapping")[0].numpy() - len(opening)
    with torch.no_grad():
        states = model(**inputs, output_hidden_states=True).hidden_states[2][0].numpy()

    def vector(start, stop):
        letters = [at for at in range(start, stop) if TEXT[at] != " "]
        return states[[any(first <= at < last for at in letters) for first, last in offsets]].mean(axis=0)

    expected = [np.r_[vector(row["s"], row["e"]), vector(row["t"], row["f"])] for row in rows]
    np.testing.assert_allclose(Encoder(name).encode(corpus, [2])[2, "test"], expected, atol=2e-4)


def spans_of_words(texts=60, seed=0):
    """Every word of each text, by its first letter."""
    generator, rows = np.random.default_rng(seed), []
    for words in generator.choice(WORDS, (texts, 8)):
        rows += [
            (" ".join(words), 3 * at, 3 * at + 2, "early" if word < "j" else "late") for at, word in enumerate(words)
        ]
    return pd.DataFrame(rows, columns=["text", "start", "end", "label"])


@pytest.mark.parametrize("split_by", [None, "_"])
def test_a_text_is_encoded_once_and_its_spans_stay_in_one_split(tiny, split_by, tmp_path):
    corpus = read_corpus(spans_of_words(), span="start,end", split_by=split_by)
    texts = [set(corpus.sentences(split)) for split in corpus.splits]
    assert sum(map(len, texts)) == 60 and corpus.tasks == ("label",)
    Encoder(tiny("bert"), cache=tmp_path).encode(corpus, [1])
    assert sorted(len(np.load(path)) for path in tmp_path.glob("activations/*/*.npy")) == [60 * 8, 60 * 16]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (0, 99, "record 1: start and end are 0 and 99, which is no span of a text of 6 characters"),
        (3, 3, "record 1: .* no span"),
        (-1, 2, "record 1: .* no span"),
        (1.5, 2, "record 1: start is '1.5'"),
        (2, 3, "record 1: .* only blanks"),
        (3, 4, "row 2: a span covers no token"),
    ],
)
def test_a_span_that_is_not_in_its_text_is_refused_with_its_row(start, end, message):
    rows = [{"text": "ab \u200b c", "start": a, "end": b, "label": "x"} for a, b in [(0, 2), (start, end)]]
    with pytest.raises(UnprobeError, match=message):
        Encoder("sentence-transformers/all-MiniLM-L6-v2").encode(read_corpus(rows, span="start,end"), [1])


def test_spans_are_probed_erased_and_applied_and_shuffled_labels_are_not_read(tiny):
    frame = spans_of_words().assign(shuffled=lambda own: np.random.default_rng(0).permutation(own["label"]))
    options = {"span": ("start", "end"), "layers": 0, "erasers": "leace", "seeds": 0}
    run = unprobe.run(frame, model=tiny("bert"), tasks="label,shuffled", **options)
    assert run.table("readability").set_index("task")["verdict"].to_dict() == {"label": "reads", "shuffled": "unclear"}
    assert {"tfidf", "length"} < set(run.table("baselines")["baseline"])
    applied, predictions = unprobe.apply(run, frame, task="label", span="start,end"), run.predictions("label")
    np.testing.assert_allclose(
        applied["probability_late"][predictions["row"]], predictions["probability_late"], atol=1e-4
    )
    with pytest.raises(UnprobeError, match=r"The probe reads spans, .* Give --span"):
        unprobe.apply(run, frame, task="label")


def test_an_arc_is_a_word_and_its_head_and_a_label_of_the_head_needs_both(tiny, tmp_path):
    trees = random_heads(150)
    plain = read_corpus(write_conllu(tmp_path / "a.conllu", trees))
    forms = [line.split("\t")[1] for line in (tmp_path / "a.conllu").read_text().splitlines() if line]
    starts = np.repeat(np.cumsum([0, *map(len, trees)])[:-1], list(map(len, trees)))
    heads = np.concatenate(trees)
    deprel = np.where(heads == 0, "root", np.where(np.array(forms)[starts + heads - 1] < "j", "early", "late"))
    path = write_conllu(tmp_path / "a.conllu", trees, deprel=deprel)
    run = unprobe.probe(path, model=tiny("bert"), arcs=True, tasks="deprel,xpos", layers=0)
    best = run.table("readability").set_index("task")
    assert best["verdict"].to_dict() == {"deprel": "reads", "xpos": "unclear"} and best.loc["deprel", "accuracy"] > 0.9
    assert run.table("references").query("task == 'deprel' and source == 'dependent'")["accuracy"].item() < 0.62
    assert run.table("baselines").query("task == 'deprel' and baseline == 'word pair'")["accuracy"].item() > 0.9
    assert set(run.predictions("deprel")["label"]) == {"early", "late"}
    assert len(unprobe.apply(run, path, task="deprel")) == (heads > 0).sum()

    encoder, arcs = Encoder(tiny("bert")), read_corpus(path, arcs=True)
    words = encoder.encode(plain, [1])[1, "train"]
    sentence = arcs.sentences("train")[0]
    own = next(
        tree
        for tree, start in zip(trees, np.unique(starts), strict=True)
        if tuple(forms[start : start + len(tree)]) == sentence
    )
    expected = [np.r_[words[at], words[head - 1 if head else at]] for at, head in enumerate(own)]
    np.testing.assert_array_equal(encoder.encode(arcs, [1])[1, "train"][: len(own)], expected)
    with pytest.raises(UnprobeError, match="has arcs"):
        unprobe.amnesic(path, model=tiny("bert"), arcs=True, concept="deprel")


def after_a_line_break(line_break, end=4):
    texts = [f"Owl {number} flew.{line_break}Then it left." for number in range(20)]
    starts = np.array([text.index("Then") for text in texts])
    return pd.DataFrame({"text": texts, "start": starts, "end": starts + end, "label": ["a", "b"] * 10})


@pytest.mark.parametrize("row_end", ["\n", "\r\n"])
def test_offsets_after_a_line_break_are_refused_only_where_it_is_ambiguous(tmp_path, row_end):
    path = tmp_path / "spans.csv"
    after_a_line_break("\n").to_csv(path, index=False, lineterminator=row_end)
    assert set(plain_texts(read_corpus(path, span="start,end"))) == {"Then"}
    after_a_line_break("\r\n").to_csv(path, index=False, lineterminator=row_end)
    with pytest.raises(UnprobeError, match=r"line 2: end lies after a line break that is written CR LF"):
        read_corpus(path, span="start,end")
    assert set(plain_texts(read_corpus(after_a_line_break("\r\n"), span="start,end"))) == {"Then"}


@pytest.mark.parametrize(("end", "is_warned"), [(4, False), (3, True)])
def test_an_end_that_is_counted_as_inside_the_span_is_warned_of(end, is_warned):
    found = corpus_warnings(read_corpus(after_a_line_break(" ", end), span="start,end"), ["label"])
    assert any("20 of 20 spans begin or end inside a word, such as one from" in each for each in found) == is_warned
    assert "The" not in " ".join(found)
