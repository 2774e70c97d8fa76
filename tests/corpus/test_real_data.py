"""The real corpora read with their published counts."""

from collections import Counter

import conllu
import pandas as pd
import pytest
from corpus.contents import sizes, tagged, tags, total
from locations import real

from unprobe.corpus import read_corpus
from unprobe.corpus.labels import read_labels
from unprobe.errors import UnprobeError


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("paper-gold", [(3915, 24986), (435, 2781), (1088, 6939)]),
        ("pmb-4.0.0/en", [(7745, 50408), (1174, 7368), (1053, 6821)]),
        ("pmb-4.0.0/de", [(1741, 10126), (559, 3211), (547, 3234)]),
    ],
)
def test_corpora_with_three_splits(name, expected):
    corpus = read_corpus(real(name))
    assert sizes(corpus) == expected
    assert (corpus.default_tasks, corpus.notes) == (("ccg", "sem"), ())


def test_paper_gold_tag_sets_and_majorities():
    corpus = read_corpus(real("paper-gold"))
    assert corpus.summary()["tags"] == {"sem": 72, "ccg": 159}
    assert (corpus.labels("ccg", "test") == "N").mean() == pytest.approx(0.2293, abs=5e-5)
    assert (corpus.labels("sem", "test") == "NIL").mean() == pytest.approx(0.1657, abs=5e-5)


def test_paper_silver_gets_a_dev_split():
    train, dev, test = sizes(read_corpus(real("paper-silver")))
    assert (train[0] + dev[0], train[1] + dev[1], dev[0], test) == (11828, 106440, 1183, (4732, 42422))


def test_ewt_agrees_with_the_conllu_library():
    corpus = read_corpus(real("ud-english-ewt"))
    train, dev, test = sizes(corpus)
    assert (train[0] + dev[0], train[1] + dev[1], test) == (2001, 25147, (2077, 25094))
    assert corpus.default_tasks == ("upos", "deprel")
    parsed = conllu.parse((real("ud-english-ewt") / "en_ewt-ud-test.conllu").read_text(encoding="utf-8"))
    tokens = [token for sentence in parsed for token in sentence if isinstance(token["id"], int)]
    assert [word for words in corpus.sentences("test") for word in words] == [token["form"] for token in tokens]
    assert list(corpus.labels("deprel", "test")) == [token["deprel"] for token in tokens]
    assert list(corpus.labels("Tense", "test")) == [(token["feats"] or {}).get("Tense", "_") for token in tokens]


def test_pmb_release_agrees_with_its_token_offsets():
    corpus = read_corpus(real("pmb-4.0.0-release"))
    assert total(corpus) == (40, 259)
    expected = [
        tuple(line.split(" ", 3)[3] for line in file.read_text(encoding="utf-8").splitlines())
        for file in real("pmb-4.0.0-release").rglob("en.tok.off")
    ]
    assert sorted(words for split in corpus.splits for words in corpus.model_words(split)) == sorted(expected)


def test_sem_gold_is_cut_like_the_paper():
    corpus = read_corpus(real("sem-0.1.0.zip"), group_copies=False)
    assert total(corpus) == (5438, 34706)
    assert [sentences for sentences, _ in sizes(corpus)] == [3915, 435, 1088]
    assert len(set(tags(corpus, "sem"))) == 72


@pytest.mark.slow
def test_sem_silver():
    corpus = read_corpus(real("sem-0.1.0.zip"), quality="silver")
    ids = [corpus.sentence_ids(split) for split in corpus.splits]
    assert (sum(each[-1] + 1 for each in ids), sum(map(len, ids))) == (62739, 1650377)


def test_the_whole_of_ewt():
    assert sizes(read_corpus(real("ud-english-ewt-full"))) == [(12544, 204577), (2001, 25147), (2077, 25094)]


@pytest.mark.parametrize(
    "name", ["cities", "larger_than", "smaller_than", "sp_en_trans", "neg_cities", "neg_sp_en_trans"]
)
def test_truth_agrees_with_pandas(name):
    corpus, frame = read_corpus(real("truth") / f"{name}.csv"), pd.read_csv(real("truth") / f"{name}.csv", dtype=str)
    assert 354 <= len(frame) <= 1980 and corpus.default_tasks[0] == "label" and "city" not in corpus.default_tasks
    assert tagged(corpus, "label") == sorted([pair] for pair in zip(frame["statement"], frame["label"], strict=True))


def test_the_statements_about_a_city_stay_together():
    corpus = read_corpus(real("truth") / "cities.csv", split_by="city")
    cities = [set(corpus.column("city", split)) for split in corpus.splits]
    assert sum(map(len, cities)) == len(set.union(*cities)) == 748


def test_world_places_has_its_published_split():
    path = real("world-places") / "world_place.csv"
    corpus, frame = read_corpus(path, test_column="is_test"), pd.read_csv(path)
    assert total(corpus) == (39585, 39585)
    assert corpus.column("latitude", "test").astype(float).tolist() == pytest.approx(
        frame.query("is_test")["latitude"].tolist()
    )
    assert not {"latitude", "longitude", "page_views", "is_test"} & set(corpus.default_tasks)


def test_tweets():
    corpus = read_corpus(real("tweets-dialect"))
    assert (total(corpus), corpus.default_tasks) == ((24779, 24779), ("label", "dialect"))


def test_blimp_needs_one_of_its_two_sentences_named():
    for file in real("blimp").iterdir():
        assert total(read_corpus(file, text_column="sentence_good")) == (1000, 1000)
    with pytest.raises(UnprobeError, match=r"sentence_good, sentence_bad.*--text-column"):
        read_corpus(file)


def test_gendered_words():
    labels = read_labels(real("gendered-words") / "labels.csv")
    assert sorted(Counter(labels["gender"]).values()) == [2500] * 3
