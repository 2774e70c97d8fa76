"""Each file of tests/cases gives its result in EXPECT.md."""

import pytest
from corpus.contents import sizes, tags, total, words
from locations import CASES

from unprobe.corpus import corpus_warnings, read_corpus
from unprobe.errors import UnprobeError


def test_conllu_skips_ranges_and_empty_nodes():
    corpus = read_corpus(CASES / "01_ranges.conllu")
    assert words(corpus) == [
        ("We", "ca", "n't", "count", "12 000", "pebbles"),
        ("#", "means", "number", "and", "_", "blank"),
    ]
    assert " ".join(tags(corpus, "upos")) == "PRON AUX PART VERB NUM NOUN SYM VERB NOUN CCONJ SYM NOUN"
    assert corpus.default_tasks == ("upos",)


def test_docstart_is_dropped_and_hashes_are_words():
    corpus = read_corpus(CASES / "02_docstart.conll")
    assert words(corpus) == [("#", "4", "sank"), ("Otters", "like", "#rivers", ".")]
    assert corpus.summary()["documents"] == 2
    assert corpus.tasks == ("pos", "chunk", "ner")
    assert tags(corpus, "pos") == ["#", "CD", "VBD", "NNS", "VBP", "NNS", "."]


@pytest.mark.parametrize("name", ["03_pmb4.conll", "04_pmb3.conll"])
def test_pmb_layers(name):
    corpus = read_corpus(CASES / name)
    assert words(corpus) == [("The", "ice~cream", "melted", "."), ("#", "9", "won", ".")]
    assert corpus.model_words("train")[0] == ("The", "ice cream", "melted", ".")
    assert tags(corpus, "sem") == ["DEF", "CON", "EPS", "NIL", "NIL", "QUC", "EPS", "NIL"]
    assert tags(corpus, "ccg") == ["np/n", "n", r"s:dcl\np", ".", "n/n", "n", r"s:dcl\np", "."]
    assert corpus.summary()["documents"] == 1


def test_sem_release():
    gold, silver = read_corpus(CASES / "05_sem"), read_corpus(CASES / "05_sem", quality="silver")
    assert words(gold) == [("The", "ice cream", "melted", "."), ('"', "Owls", "hoot", ".", '"', "Mice", "hide", ".")]
    assert tags(gold, "sem")[:4] == ["DEF", "CON", "EPS", "NIL"]
    assert words(silver) == [("#tides", "\xad", "turn")]
    assert not any("README" in note for note in gold.notes)
    with pytest.raises(UnprobeError, match="semantic tags only"):
        gold.labels("ccg", "train")


def test_pmb_release():
    corpus = read_corpus(CASES / "06_pmb_release")
    assert words(corpus) == [("Sea~otters", "do", "n't", "fly", ".")]
    assert corpus.model_words("train")[0][0] == "Sea otters"
    assert tags(corpus, "sem") == ["CON", "NOW", "NOT", "EXS", "NIL"]
    assert tags(corpus, "ccg") == ["n", r"(s:dcl\np)/(s:b\np)", r"(s\np)\(s\np)", r"s:b\np", "."]


def test_depccg_output():
    corpus = read_corpus(CASES / "07_depccg.auto")
    assert words(corpus) == [("Frogs", "sing", "(", "loudly", ")"), ("a|b", "->", "FAILED")]
    assert tags(corpus, "ccg")[:3] == ["N", r"S[dcl]\NP", "LRB"]
    assert any("1 failed parse (ID=2)" in note for note in corpus.notes)


def test_n_best_keeps_the_first_tree():
    corpus = read_corpus(CASES / "08_nbest.auto")
    assert tags(corpus, "ccg") == ["N", r"S[dcl]\NP", r"(S\NP)\(S\NP)"]
    assert any("first tree" in note for note in corpus.notes)


def test_excel_csv_keeps_strings():
    corpus = read_corpus(CASES / "09_excel.csv")
    assert words(corpus) == [("None", ",", "null", '"'), ("007", "NA")]
    assert tags(corpus, "tag") == ["PRON", "PUNCT", "ADJ", "PUNCT", "NUM", "NA"]


def test_tsv_has_no_quoting():
    assert words(read_corpus(CASES / "10_quote.tsv")) == [('"', "Run"), ("Now", '"', "a\u2028b")]


def test_invisible_words_and_special_tokens_are_kept():
    corpus = read_corpus(CASES / "11_vanish.jsonl")
    assert total(corpus) == (3, 18)
    assert ("Cats", "\u200b", "nap", "\xad", "here", "\ufffd") in words(corpus)
    assert ("Type", "[SEP]", "or", "</s>", "or", "<|endoftext|>") in words(corpus)


def test_long_sentences_are_whole():
    assert [len(sentence) for sentence in words(read_corpus(CASES / "12_long.jsonl"))] == [1100, 3]


def test_mismatch_names_file_line_and_counts():
    with pytest.raises(UnprobeError, match=r"13_mismatch.jsonl, line 2: 3 tokens but 2 tags"):
        read_corpus(CASES / "13_mismatch.jsonl")


def test_latin_1_needs_the_option():
    with pytest.raises(UnprobeError, match=r"14_latin1.conll, line 2: not UTF-8.*--encoding"):
        read_corpus(CASES / "14_latin1.conll")
    assert words(read_corpus(CASES / "14_latin1.conll", encoding="latin-1")) == [("The", "café", "shut")]


def test_unseen_and_rare_tags_and_overlap_are_reported():
    corpus = read_corpus(CASES / "15_unseen")
    assert sizes(corpus) == [(2, 5), (0, 0), (2, 5)]
    assert any("Dev is empty" in note for note in corpus.notes)
    assert corpus_warnings(corpus, ["tags"]) == [
        "tags: 1 test tag absent from train (INTJ); 1 test word scored as wrong.",
        "tags: 1 tag with only 1 training example (ADV).",
        "1 test sentence also occurs in train ('Dogs bark').",
    ]
