"""The eraser that a cross-validated run saves has seen every row, so an export must not be checked with it."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from small_models import MINILM

import unprobe
from unprobe import LEACE, read_corpus

pytestmark = pytest.mark.cross_validates

TEXTS = pd.DataFrame(
    {"text": f"{gender} {verb} {thing} on the {side}", "gender": gender, "thing": thing, "side": side}
    for gender, verb, thing, side in product(
        ["he", "she"],
        ["likes", "sells", "paints", "found", "cleans", "wants", "lost", "bought"],
        ["cars", "books", "bread", "houses", "shoes", "maps"],
        ["left", "right"],
    )
)


@pytest.mark.parametrize("protected", [["gender"], ["gender", "side"]])
def test_a_fair_runs_eraser_is_fitted_on_train_alone_and_on_the_classes_as_merged(tmp_path, protected):
    SentenceTransformer(MINILM, config_kwargs={"num_hidden_layers": 2}).save(base := str(tmp_path / "base"))
    TEXTS.to_csv(path := tmp_path / "texts.csv", index=False)
    run = unprobe.fair(path, model=base, pooling="model", task="thing", positive="cars,maps", protected=protected)
    assert run.eraser("conditional").origin.fitted_on_all_rows
    unprobe.export(run, out := tmp_path / "out", eraser="conditional")

    corpus = read_corpus(path)
    train, test = ([text for (text,) in corpus.sentences(split)] for split in ("train", "test"))
    groups = [" ".join(cells) for cells in zip(*(corpus.labels(name, "train") for name in protected), strict=True)]
    encode, given = SentenceTransformer(base).encode, np.isin(corpus.labels("thing", "train"), ["cars", "maps"])
    expected = LEACE().fit(encode(train), groups, given=given).transform(encode(test))
    np.testing.assert_allclose(SentenceTransformer(str(out)).encode(test), expected, atol=1e-4)
    assert not json.loads((out / "unprobe.json").read_text())["fitted_on"]["fitted_on_all_rows"]
