"""The formats that release 1 did not have, as they were first written. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from unprobe import Encoder, load, open_run, read_corpus
from unprobe.study.spec import load_study

STORED = Path(__file__).with_name("version-0.3")
EXPECTED = json.loads((STORED / "expected.json").read_text())
X, Y = np.array(EXPECTED["X"]), np.array(EXPECTED["y"])


@pytest.mark.parametrize("name", ["linear", "mass-mean", "mlp", "ridge"])
def test_a_probe_gives_what_it_gave(name):
    probe = load(STORED / f"{name}.safetensors")
    np.testing.assert_allclose(
        probe.predict(X) if name == "ridge" else probe.predict_proba(X), EXPECTED[name], atol=1e-6
    )


@pytest.mark.parametrize("name", ["steer", "covariance", "oracle", "quadratic"])
def test_an_edit_gives_what_it_gave(name):
    np.testing.assert_allclose(load(STORED / f"{name}.safetensors")(X, Y), EXPECTED[name], atol=1e-6)


def test_a_run_with_the_later_analyses_is_redrawn_whole_and_hands_over_what_it_fitted(tmp_path, command):
    folder = Path(shutil.copytree(STORED / "run", tmp_path / "run"))
    stored = json.loads((folder / "results.json").read_text())["tables"]
    assert command("report", folder).status == 0
    assert {"fairness", "group_rates", "transfer", "mdl", "picture", "readability"} <= set(stored)
    for name in set(stored) - {"results"}:
        table = pd.read_csv(folder / "tables" / f"{name}.csv")
        assert len(table) == len(stored[name]) and set(table) >= set(stored[name][0])
    run = open_run(folder)
    assert run.eraser("leace").origin.task == "place" and run.probe("kind", layer=1).origin_.layer == 1
    assert load_study(folder / "study.toml").fairness.protected == ["place"]


@pytest.mark.parametrize("name", ["max", "attention"])
def test_a_probe_over_tokens_keeps_its_scores_and_its_threshold(name):
    stored = STORED.with_name("monitors")
    probe, expected = load(stored / f"{name}.safetensors"), json.loads((stored / "expected.json").read_text())[name]
    texts = [X, X[:2], 3 * X[2:], -3 * X]
    np.testing.assert_allclose(probe.log_odds(texts), expected["log_odds"], atol=1e-6)
    assert probe.flag(texts).tolist() == expected["flagged"] and probe.alarm_.fpr == 0.05


def test_a_structural_probe_gives_the_points_that_it_gave():
    stored = STORED.with_name("trees")
    expected = json.loads((stored / "expected.json").read_text())
    np.testing.assert_allclose(load(stored / "structural.safetensors").transform(X), expected, atol=1e-6)


def test_a_run_with_checksums_keeps_its_predictions_its_errors_and_its_sparse_probe(tmp_path, command):
    folder = Path(shutil.copytree(STORED.with_name("predictions"), tmp_path / "run"))
    assert command("report", folder).status == 0
    run = open_run(folder)
    rows = run.predictions(kind="linear")
    counted = rows.groupby(["label", "prediction"]).size()
    assert len(rows) == 80 and (rows["label"] == rows["prediction"]).mean() == 75 / 80
    assert counted.tolist() == run.table("confusion").query("probe == 'linear'")["rows"].tolist()
    assert run.probe(kind="sparse").predict([[9, 9, -1, 9], [-9, -9, 4, -9]]).tolist() == ["no", "yes"]


def test_a_cache_of_tokens_is_used_as_it_is_and_has_the_models_own_states(tmp_path):
    folder, model = (
        Path(shutil.copytree(STORED.with_name("tokens"), tmp_path / "tokens")),
        STORED.with_name("version-1"),
    )
    (stored,) = folder.glob("activations/*/layer-1.npy")
    written = stored.stat().st_mtime_ns
    corpus = read_corpus({"train": [{"text": text, "label": "a"} for text in ("a big dog ran", "Tom saw a cat sing")]})
    found = Encoder(model / "model", cache=folder).encode(corpus, [1], tokens=True)[1, "train"]
    assert list(folder.glob("activations/*/layer-1.npy")) == [stored] and stored.stat().st_mtime_ns == written
    inputs = transformers.AutoTokenizer.from_pretrained(model / "model")("Tom saw a cat sing", return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(model / "model")(**inputs, output_hidden_states=True)
    np.testing.assert_allclose(found[1], states.hidden_states[1][0, 1:-1], atol=1e-5)
