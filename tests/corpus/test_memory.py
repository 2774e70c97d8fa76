"""Corpora that are Python objects."""

import numpy as np
import pandas as pd
import pytest
from corpus.contents import sizes, tagged

from unprobe.corpus import read_corpus
from unprobe.errors import UnprobeError

RECORD = {"id": "7", "tokens": ["Owls", "hoot"], "pos": ["N", "V"]}


@pytest.mark.parametrize(
    "data", [[RECORD], pd.DataFrame([RECORD]), [{key: np.array(value) for key, value in RECORD.items()}]]
)
def test_records(data):
    corpus = read_corpus(data)
    assert tagged(corpus, *corpus.tasks) == [[("Owls", "N"), ("hoot", "V")]]
    assert "no default tasks" in corpus.notes[0]


def test_a_dict_of_splits():
    corpus = read_corpus({"test": [RECORD], "train": [RECORD] * 3, "validation": [RECORD] * 2})
    assert sizes(corpus) == [(3, 6), (2, 4), (1, 2)]


def test_hugging_face_class_labels_become_names():
    import datasets

    classes = datasets.ClassLabel(names=["N", "V"])
    words = datasets.Dataset.from_dict(
        {"tokens": [["Owls", "hoot"]], "pos": [[0, 1]]},
        datasets.Features({"tokens": datasets.Sequence(datasets.Value("string")), "pos": datasets.Sequence(classes)}),
    )
    corpus = read_corpus(datasets.DatasetDict(train=words, test=words.with_format("numpy")))
    assert tagged(corpus, "pos") == [[("Owls", "N"), ("hoot", "V")]] * 2
    features = datasets.Features({"text": datasets.Value("string"), "label": classes})
    texts = datasets.Dataset.from_dict({"text": ["a b", "c d"], "label": [1, -1]}, features)
    assert tagged(read_corpus(texts.select([0])), "label") == [[("a b", "V")]]
    with pytest.raises(UnprobeError, match="record 1: label is -1, which is no class"):
        tagged(read_corpus(texts), "label")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no sentences"),
        (7, {}, "of type int"),
        ([["Owls", "hoot"]], {}, "record 0: not a record"),
        ([RECORD, RECORD | {"pos": ["N"]}], {}, "record 1: 2 tokens but 1 tag"),
        (pd.DataFrame({"text": ["a b", "c d"], "label": [1, None]}), {}, "record 1: no value for label"),
        ({"train": [RECORD], "unsupervised": [RECORD]}, {}, "unsupervised"),
        ({"dev": [RECORD], "validation": [RECORD]}, {}, "each once"),
        ([RECORD], {"encoding": "latin-1"}, "--encoding does not apply"),
    ],
)
def test_bad_objects(data, options, message):
    with pytest.raises(UnprobeError, match=message):
        corpus = read_corpus(data, **options)
        tagged(corpus, *corpus.tasks)
