"""What a release wrote must open in every later one. The fixtures are never regenerated: add a folder instead."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from unprobe import Encoder, Projection, UnprobeError, load, open_run, read_corpus, run_study


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "stored"))


def encode(stored, **options):
    encoder = Encoder(stored / "model", cache=stored / "cache")
    return encoder.encode(read_corpus(stored / "corpus.jsonl", group_copies=False), [1], **options)


def test_the_eraser_opens_and_erases(stored):
    eraser = Projection.load(stored / "eraser.safetensors")
    assert (eraser.method, eraser.labels, eraser.rank, eraser.dim) == ("leace", ("ADJ", "DET", "N", "V"), 3, 8)
    tags = read_corpus(stored / "corpus.jsonl", group_copies=False).labels("kind", "train")
    X = np.load(next(stored.glob("cache/activations/*/layer-1.npy")))[: len(tags)]
    before, after = (pd.DataFrame(vectors).groupby(tags).mean().std().max() for vectors in (X, eraser(X)))
    assert after < 1e-4 * before


def test_the_cache_is_listed_and_its_vectors_are_made_again_in_place_as_they_have_no_checksum(stored, command):
    assert "corpus" in command("cache", "--cache", stored / "cache").out
    (path,) = stored.glob("cache/activations/*/layer-1.npy")
    before = np.load(path)
    encode(stored)
    assert list(stored.glob("cache/activations/*/layer-1.npy")) == [path] and path.with_suffix(".xxh128").exists()
    np.testing.assert_allclose(np.load(path), before, atol=1e-5)


def test_the_run_folder_is_redrawn_whole(stored, command):
    before = {path: pd.read_csv(path) for path in (stored / "run").rglob("*.csv")}
    for path in before:
        path.unlink()
    assert command("report", stored / "run").status == 0
    assert len(before) > 5 and "Does the model use it?" in (stored / "run" / "report.html").read_text()
    for path, table in before.items():
        pd.testing.assert_frame_equal(pd.read_csv(path)[table.columns], table)


def test_the_run_opens_in_python_and_says_what_it_lacks(stored):
    run, before = open_run(stored / "run"), pd.read_csv(stored / "run" / "results.csv")
    np.testing.assert_allclose(run.results["accuracy"].to_numpy(float), before["accuracy"], atol=1e-6)
    assert set(run.results["probe"].dropna()) == {"linear"} and set(run.results["eval_set"]) == {"test"}
    assert len(run.findings) > 5 and len(run.table("verdicts")) == 4 and run.figure("amnesic").axes
    assert "release 1's" in run.warnings[0]
    for ask in (lambda: run.probe("kind", layer=1), lambda: run.eraser("leace", "kind", layer=1)):
        with pytest.raises(UnprobeError, match=r"release 1, which kept .* not its probes or erasers.*unprobe run"):
            ask()
    run_study(stored / "run" / "study.toml", stored / "run", cache=stored / "cache")
    assert not any("release 1" in warning for warning in open_run(stored / "run").warnings)
    assert open_run(stored / "run").eraser("leace", "kind", layer=1).rank == load(stored / "eraser.safetensors").rank


def test_a_release_1_run_that_is_replaced_is_kept_as_one(stored, command):
    before = open_run(stored / "run").results
    arguments = ("--model", stored / "model", "--layers", "0", "--erasers", "leace", "--out", stored / "run")
    assert command("run", stored / "corpus.jsonl", *arguments).status == 0
    kept = open_run(stored / "run" / "earlier" / "1")
    assert kept.results.equals(before) and "release 1's" in kept.warnings[0]


def test_estimators_that_a_user_pickled_still_work(stored):
    found = pickle.loads((stored / "estimators.pickle").read_bytes())
    np.testing.assert_allclose(found["eraser"].transform(found["X"]), found["erased"])
    np.testing.assert_allclose(found["probe"].predict_proba(found["X"]), found["chances"])


def test_the_study_file_repeats_the_run_given_the_c_that_it_chose(stored):
    before, study = pd.read_csv(stored / "run" / "results.csv"), stored / "run" / "study.toml"
    (chosen,) = before["C"].dropna().unique()
    study.write_text(study.read_text().replace("C = [0.01, 0.1, 1.0]", f"C = [{chosen}]"))
    after = run_study(study, stored / "run", cache=stored / "cache")
    after = after[after["eraser"] != "placebo"]
    np.testing.assert_allclose(after["accuracy"].to_numpy(float), before["accuracy"], atol=0.03)


@pytest.mark.parametrize(
    ("pattern", "verb"),
    [
        ("run/run.json", "report"),
        ("run/results.json", "report"),
        ("run/study.toml", "run"),
        ("run/jobs/[0-9a-f]*.json", "run"),
        ("cache/activations/*/manifest.json", "run"),
    ],
)
def test_files_of_a_newer_version_are_refused_and_kept(stored, command, pattern, verb):
    if "jobs" in pattern:
        # A rerun looks only for the jobs of its own algorithms.
        run_study(stored / "run" / "study.toml", stored / "run", cache=stored / "cache")
    newer = {}
    for path in stored.glob(pattern):
        if path.suffix == ".json":
            newer[path] = json.dumps(json.loads(path.read_text()) | {"format_version": 999})
        else:
            newer[path] = path.read_text().replace("format_version = 1", "format_version = 999")
        path.write_text(newer[path])
    rerun = [stored / "run" / "study.toml", "--cache", stored / "cache", "--out"] if verb == "run" else []
    found = command(verb, *rerun, stored / "run")
    assert found.status == 2 and "format version 999" in found.err
    assert all(path.read_text() == text for path, text in newer.items())


def test_an_eraser_of_a_newer_version_is_refused(stored):
    path = stored / "eraser.safetensors"
    with safe_open(path, "np") as file:
        about = file.metadata() | {"unprobe_format": "999"}
    save_file(load_file(path), stored / "newer.safetensors", about)
    with pytest.raises(UnprobeError, match=r"format version 999.*Upgrade"):
        Projection.load(stored / "newer.safetensors")
