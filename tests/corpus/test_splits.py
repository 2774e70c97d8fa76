"""Which files make which split, and how missing splits are cut."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from corpus.contents import sizes, tagged, tags, total, words
from locations import CASES

from unprobe.corpus import limits, read_corpus
from unprobe.errors import UnprobeError
from unprobe.selection.checks import corpus_warnings


def table(stem, sentences, header="word\ttag"):
    return header + "\n" + "".join(f"{stem}{i}\tT{i % 3}\n.\tP\n\n" for i in range(sentences))


def origins(corpus):
    return [{words[0].rstrip("0123456789") for words in corpus.sentences(split)} for split in corpus.splits]


@pytest.mark.parametrize(
    ("files", "counts", "sources", "note"),
    [
        (["all"], [72, 8, 20], ["all", "all", "all"], "72/8/20"),
        (["test"], [72, 8, 20], ["test", "test", "test"], "72/8/20"),
        (["train", "test"], [90, 10, 100], ["train", "train", "test"], "no dev split"),
        (["dev", "test"], [90, 10, 100], ["dev", "dev", "test"], "dev was cut into train"),
        (["train", "dev"], [80, 100, 20], ["train", "dev", "train"], "no test split"),
    ],
)
def test_missing_splits_are_cut_by_sentence(write, tmp_path, files, counts, sources, note):
    for name in files:
        write(f"{name}.tsv", table(name, 100))
    corpus = read_corpus(tmp_path)
    assert sizes(corpus) == [(count, 2 * count) for count in counts]
    assert origins(corpus) == [{source} for source in sources]
    assert tagged(corpus, "tag") == sorted([(f"{n}{i}", f"T{i % 3}"), (".", "P")] for n in files for i in range(100))
    assert note in corpus.notes[0]


def test_the_cut_depends_on_the_seed_alone(write):
    path = write("a.tsv", table("w", 20))
    # Pinned, because a different cut would change everyone's published numbers.
    assert [words[0] for words in read_corpus(path).sentences("test")] == ["w3", "w7", "w12", "w15"]
    assert read_corpus(path, seed=1).sentences("test") != read_corpus(path).sentences("test")


def test_the_fingerprint_follows_content_and_not_names(write):
    text = table("w", 20)
    original = read_corpus(write("a.tsv", text)).fingerprint
    assert read_corpus(write("b.csv", text.replace("\t", ","))).fingerprint == original
    changes = [text.replace("w7", "x"), text.replace("T1", "T9", 1), text.replace("\n\n", "\n", 1)]
    others = [read_corpus(write("c.tsv", changed)) for changed in changes]
    others.append(read_corpus(write("a.tsv", text), seed=1))
    assert len({original, *(corpus.fingerprint for corpus in others)}) == 5


def test_labels_and_sentence_ids_have_one_entry_a_word():
    corpus = read_corpus(CASES / "15_unseen")
    assert corpus.name == "15_unseen"
    assert corpus.sentence_ids("test").tolist() == [0, 0, 0, 1, 1]
    assert (corpus.sentence_ids("dev").dtype, corpus.labels("tags", "dev").dtype) == (np.int64, object)
    with pytest.raises(UnprobeError, match=r"no task 'pos'\. Its tasks are tags"):
        corpus.labels("pos", "train")
    with pytest.raises(UnprobeError, match="no split 'valid'"):
        corpus.sentences("valid")


@pytest.mark.parametrize(
    "names",
    [
        ("eng.train", "eng.testa", "eng.testb"),
        ("x/Train.TSV", "x/myValidation.tsv", "x/latest_TEST.tsv"),
        ("train/a.tsv", "valid/a.tsv", "test/a.tsv"),
    ],
)
def test_split_names_in_folders_and_zips(write, tmp_path, names):
    for name, stem in zip(names, "abc", strict=True):
        write(f"corpus/{name}", table(stem, 2))
    for name in ("README.md", "LICENSE.txt", ".DS_Store", "__MACOSX/._train.tsv"):
        write(f"corpus/{name}", b"\0")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "corpus")
    for corpus in (read_corpus(tmp_path / "corpus"), read_corpus(archive)):
        assert (origins(corpus), corpus.notes) == ([{"a"}, {"b"}, {"c"}], ())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.tsv", "train_old.tsv", "test.tsv"], "more than one file is named as the train split"),
        (["dev.tsv", "valid.tsv", "test.tsv"], "more than one file is named as the dev split"),
        (["en/train.tsv", "de/train.tsv"], "more than one file is named as the train split"),
        (["train_test.tsv", "dev.tsv"], "named as more than one split"),
        (["train-00000-of-00002.tsv", "test.tsv"], "in 2 pieces, but 1"),
        (["a.tsv", "b.csv"], "several kinds"),
        (["README.md"], "no data files"),
        (["train.tsv", "gold/p00_d0001.ttb.g"], "both a release and splits"),
    ],
)
def test_doubtful_folders_are_refused(write, tmp_path, names, message):
    for name in names:
        write(name, table("w", 2))
    with pytest.raises(UnprobeError, match=message):
        read_corpus(tmp_path)


def test_unread_files_are_named_and_shards_are_joined(write, tmp_path):
    for name in ("train-00000-of-00002.tsv", "train-00001-of-00002.tsv", "dev.tsv", "test.tsv", "extra.tsv"):
        write(name, table("w", 2))
    corpus = read_corpus(tmp_path)
    assert sizes(corpus) == [(4, 8), (2, 4), (2, 4)]
    assert "unread: extra.tsv" in corpus.notes[0]


def test_splits_are_matched_by_column_name(write, tmp_path):
    write("train.tsv", "word\tx\ty\na\tX\tY\n")
    write("test.tsv", "y\tword\tx\nY\tb\tX\n")
    assert tagged(read_corpus(tmp_path), "x", "y") == [[("a", "X", "Y")], [("b", "X", "Y")]]
    write("test.tsv", "word\tx\nb\tX\n")
    with pytest.raises(UnprobeError, match=r"test.tsv has the labels \(x\) but train.tsv has \(x, y\)"):
        read_corpus(tmp_path)


def test_a_split_column_is_honoured(write):
    corpus = read_corpus(write("a.csv", "text,label,split\na b,x,Test\nc d,X,train\ne f,x,validation\ng h,x,train\n"))
    assert (words(corpus), corpus.tasks) == ([("c d",), ("g h",), ("e f",), ("a b",)], ("label",))
    assert "differ only in spelling count as different classes (X / x)" in corpus_warnings(corpus, ["label"])[-1]


def test_a_treebank_folder_with_raw_text_and_features_that_vary(write, tmp_path):
    write("x-ud-train.conllu", "1\ta  b\t_\tX\t_\tCase=Nom\t0\troot\t_\t_\n")
    write("x-ud-test.conllu", "1\tc~d\t_\tY\t_\tMood=Imp\t0\t_\t_\t_\n")
    write("x-ud-train.txt", "a b")
    corpus = read_corpus(tmp_path)
    assert tagged(corpus, "Case", "mood") == [[("a  b", "Nom", "_")], [("c~d", "_", "Imp")]]
    assert corpus.model_words("test") == [("c~d",)]
    assert "x-ud-test.conllu has no deprel" in corpus.notes[0]
    assert "x-ud-train.txt" in corpus.notes[1]


def test_ccgbank_uses_its_usual_sections(write, tmp_path):
    for section in ("00", "02", "21", "23", "24"):
        tree = rf"(<T NP 1 2> (<L N/N CD CD 1\/2 N_7/N_7>) (<L N NN NN s{section} N>) ) "
        write(f"AUTO/{section}/wsj_{section}01.auto", f"ID=wsj_{section}01.1 PARSER=GOLD NUMPARSE=1\n{tree}\n")
    corpus = read_corpus(tmp_path)
    assert words(corpus) == [("1/2", "s02"), ("1/2", "s21"), ("1/2", "s00"), ("1/2", "s23")]
    assert (tags(corpus, "pos")[:2], corpus.default_tasks) == (["CD", "NN"], ("ccg",))
    assert "wsj_2401.auto" in corpus.notes[1]


def test_a_pmb_release_with_two_languages_and_gaps(write, tmp_path):
    derivation = (CASES / "06_pmb_release/data/en/gold/p00/d9003/en.parse.tags").read_text(encoding="utf-8")
    write("data/en/gold/p00/d0001/en.parse.tags", derivation * 2)
    write("data/en/gold/p00/d0001/en.tok.off", "0 1 1001 a\n")
    write("data/en/gold/p00/d0002/en.tok.off", "0 1 1001 a\n")
    write("data/de/silver/p00/d0001/de.parse.tags", derivation)
    with pytest.raises(UnprobeError, match=r"de, en.*--language"):
        read_corpus(tmp_path)
    english = read_corpus(tmp_path, language="en")
    assert total(english) == (2, 10)
    assert "1 document with no parse.tags" in english.notes[1]
    assert "do not cover the text" in english.notes[2]
    assert total(read_corpus(tmp_path, language="de", quality="silver")) == (1, 5)


def test_a_zip_is_refused_on_its_declared_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.tsv", b"\0" * 600)
        archive.writestr("test.tsv", b"\0" * 600)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(UnprobeError, match=r"a.zip is larger, unpacked, than the limit of 1,000 bytes"):
        read_corpus(tmp_path / "a.zip")


def texts(**columns):
    return pd.DataFrame({"text": [f"text {at}" for at in range(60)], "label": ["a", "b"] * 30, **columns})


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (["tr"] * 40 + ["te"] * 20, {}),
        (["Training"] * 40 + ["TEST"] * 20, {"split_column": "Part"}),
        ([False] * 40 + [True] * 20, {"test_column": "part"}),
        (["0"] * 40 + ["1"] * 20, {"test_column": "part"}),
    ],
)
def test_a_column_gives_the_split_whatever_it_is_called(column, options):
    corpus = read_corpus(texts(part=column), **options)
    assert (corpus.sentences("test"), corpus.tasks) == ([(f"text {at}",) for at in range(40, 60)], ("label",))


def test_a_doubtful_split_column_is_refused_and_can_be_settled():
    folds = texts(one=["train"] * 40 + ["test"] * 20, two=["test"] * 10 + ["train"] * 50)
    with pytest.raises(UnprobeError, match=r"one, two. Choose one with --split-column"):
        read_corpus(folds)
    chosen = read_corpus(folds, split_column="two")
    assert (len(chosen.sentences("test")), chosen.default_tasks) == (10, ("label",))
    stray = texts(part=["train"] * 40 + ["test"] * 19 + ["extra"])
    with pytest.raises(UnprobeError, match=r"record 59: the part 'extra' is not train, dev or test.*--split-column _"):
        read_corpus(stray)
    assert "part" in read_corpus(stray, split_column="_").tasks
    with pytest.raises(UnprobeError, match="record 0: the label 'a' is not true or false"):
        read_corpus(stray, test_column="label")


def test_what_only_looks_like_a_split_is_not_taken_for_one(write, tmp_path):
    assert len(read_corpus(texts(language=["tr"] * 60)).sentences("test")) == 12
    named = read_corpus({"train": texts(origin=["train", "dev"] * 30), "test": texts(origin=["dev"] * 60)})
    assert len(named.sentences("test")) == 60 and any("--split-column origin" in note for note in named.notes)
    flagged = read_corpus(texts(is_test=[False, False, True] * 20))
    assert flagged.default_tasks == ("label",) and any("--test-column is_test" in note for note in flagged.notes)
    for name in ("tr_x-train.tsv", "tr_x-test.tsv"):
        write(name, table("w", 3))
    assert sizes(read_corpus(tmp_path))[2] == (3, 6)


@pytest.mark.parametrize("seed", range(10))
def test_no_cut_divides_a_group(seed):
    authors = np.random.default_rng(seed).geometric(0.1, 60).astype(str)
    corpus = read_corpus(texts(author=authors), split_by="Author", seed=seed)
    found = [set(corpus.column("author", split)) for split in corpus.splits]
    assert all(found) and sum(map(len, found)) == len(set(authors))
    assert total(corpus) == (60, 60) and 9 <= len(corpus.sentences("test")) <= 18
    assert corpus.default_tasks == ("label",)


def test_groups_come_from_any_layout(write):
    records = [{"tokens": [f"w{at}", "."], "tag": ["X", "P"], "doc": at // 10} for at in range(100)]
    rows = "".join(f"{'' if at % 10 else at // 10},{at},w{at},X\n" for at in range(100))
    treebank = "".join("# newdoc\n" * (at % 10 == 0) + f"1\tw{at}\t_\tX\t_\t_\t0\troot\t_\t_\n\n" for at in range(100))
    for data in (records, write("a.csv", "doc,sid,word,tag\n" + rows), write("a.conllu", treebank)):
        corpus = read_corpus(data, split_by="doc")
        tens = [{int(words[0][1:]) // 10 for words in corpus.sentences(split)} for split in corpus.splits]
        assert list(map(len, tens)) == [7, 1, 2]


def test_groups_that_cannot_be_kept_are_counted():
    given = read_corpus({"train": texts(author=range(60)), "test": texts(author=range(58, 118))}, split_by="author")
    assert any("divide 2 values of author," in note for note in given.notes)
    with pytest.raises(UnprobeError, match="record 59: no value for author"):
        read_corpus(texts(author=["x"] * 59 + [None]), split_by="author")
    with pytest.raises(UnprobeError, match="one value of tag for each sentence"):
        read_corpus([{"tokens": ["a", "b"], "tag": ["X", "Y"]}], split_by="tag")
    with pytest.raises(UnprobeError, match="'writer'"):
        read_corpus(texts(), split_by="writer")
