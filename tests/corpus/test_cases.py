"""Each file of tests/cases gives its result in EXPECT.md."""

import pandas as pd
import pytest
from corpus.contents import sizes, tagged, tags, total, words
from locations import CASES

from unprobe.corpus import read_corpus
from unprobe.errors import UnprobeError
from unprobe.selection.checks import corpus_warnings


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
        "1 test sentence of 2 has a copy or a near copy in train. Every verdict must also hold without them.",
    ]


def test_short_split_names():
    corpus = read_corpus(CASES / "16_tr_va_te.txt", columns=["split", "label", "text"])
    assert ([texts for texts, _ in sizes(corpus)], corpus.tasks) == ([20, 5, 5], ("label",))


@pytest.mark.parametrize("columns", [None, ["_", "word", "_", "upos", *"______", "column11", "_"]])
def test_ranges_are_no_words_beside_extra_columns(columns):
    corpus = read_corpus(CASES / "21_extra_columns.conllulex", columns=columns)
    assert total(corpus) == (10, 40)
    assert {sentence[1:3] for sentence in words(corpus)} == {("do", "n't")}
    assert tags(corpus, "upos") == ["NOUN", "AUX", "PART", "VERB"] * 10
    assert tags(corpus, "column11") == ["n.ANIMAL", "_", "_", "v.sound"] * 10


def test_a_gap_matters_only_in_a_column_that_is_used():
    corpus = read_corpus(CASES / "22_unused_gap.csv")
    assert (len(tags(corpus, "label")), corpus.default_tasks) == (30, ("label",))
    with pytest.raises(UnprobeError, match=r"22_unused_gap.csv, line \d+: no value for place.*--ignore-label"):
        tags(corpus, "place")


@pytest.mark.parametrize(
    ("name", "format"),
    [("23_label_space_text.txt", "label-text"), ("29_slash_tagged.txt", "slash"), ("31_parallel", "parallel")],
)
def test_a_format_that_must_be_asked_for_is_named(name, format):
    with pytest.raises(UnprobeError, match=f"--format {format}"):
        read_corpus(CASES / name)


def test_a_label_and_then_a_text():
    corpus = read_corpus(CASES / "23_label_space_text.txt", "label-text")
    assert (total(corpus), set(tags(corpus, "label"))) == ((20, 20), {"0", "1"})
    assert [("The stoat crossed the pond .", "1")] in tagged(corpus, "label")


@pytest.mark.parametrize("format", [None, "label-text"])
def test_fasttext(format):
    corpus = read_corpus(CASES / "24_fasttext.txt", format)
    assert (corpus.level, total(corpus), set(tags(corpus, "label"))) == ("sentence", (20, 20), {"past", "present"})


def test_conversations():
    corpus = read_corpus(CASES / "25_messages.jsonl")
    assert (corpus.level, total(corpus), corpus.tasks) == ("sentence", (12, 12), ("label",))


def test_a_comment_with_tabs_above_numbered_words():
    corpus = read_corpus(CASES / "26_tabbed_comment.tsv", columns=["_", "word", "ner", "inner"])
    assert (total(corpus), tags(corpus, "ner")) == ((3, 9), ["O", "B-LOC", "O"] * 3)


def test_a_score_is_no_default_task():
    assert read_corpus(CASES / "27_scores.csv").default_tasks == ("label",)


def test_the_one_column_of_free_text_is_the_text():
    corpus = read_corpus(CASES / "28_statement.csv")
    assert (corpus.level, total(corpus), corpus.tasks) == ("sentence", (12, 12), ("label",))


def test_slash_tags():
    corpus = read_corpus(CASES / "29_slash_tagged.txt", "slash")
    assert total(corpus) == (10, 65)
    assert {(sentence[0], sentence[-1]) for sentence in tagged(corpus, "tag")} == {(("The", "at"), (".", "."))}


def test_texts_with_no_labels(command):
    corpus = read_corpus(CASES / "30_strings.json")
    assert (total(corpus), corpus.tasks) == ((4, 4), ())
    assert "labels are missing" in command("run", CASES / "30_strings.json").err


def test_parallel_files():
    assert tagged(read_corpus(CASES / "31_parallel", "parallel"), "label") == [
        [("Mice", "NNS"), ("hide", "VBP"), (".", ".")],
        [("Owls", "NNS"), ("hoot", "VBP"), (".", ".")],
    ]


def test_a_document_id_on_its_first_row_alone():
    corpus = read_corpus(CASES / "32_doc_id.csv")
    assert (words(corpus), tags(corpus, "doc_id")) == ([("The", "owl", "hoots"), ("A", "mouse", "hides")], ["d1"] * 6)


def test_a_split_column_by_another_name():
    corpus = read_corpus(CASES / "33_partition.csv")
    assert ([texts for texts, _ in sizes(corpus)], corpus.tasks) == ([40, 10, 10], ("label",))


@pytest.mark.parametrize(
    ("name", "read"), [("34_quoted_lines.tsv", pd.read_table), ("35_pandas_columns.json", pd.read_json)]
)
def test_what_pandas_wrote(name, read):
    frame = read(CASES / name)
    assert len(frame) == 60
    expected = sorted([(text, str(label))] for text, label in zip(frame["text"], frame["label"], strict=True))
    assert tagged(read_corpus(CASES / name), "label") == expected
