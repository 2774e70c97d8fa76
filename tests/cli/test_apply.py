import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import clusters, tagged_sentences, write_jsonl
from tiny_models import save_tiny_model

from unprobe import LEACE, Encoder, LinearProbe, open_run, read_corpus, run_study
from unprobe.models.encoding import shards

RECORDS = [
    {
        "text": " ".join(each["tokens"]),
        "label": "=noun" if each["kind"][-1] == "N" else "other",
        "length": len(each["kind"]),
    }
    for each in tagged_sentences(300)
]
CORPUS = read_corpus(RECORDS)
TEST = [text for (text,) in CORPUS.sentences("test")]
MODEL_SETTINGS = {"pooling": "last", "bos": True}


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    study = {"model": {"name": tiny("gpt2"), **MODEL_SETTINGS}, "erasing": False, "references": False, "layers": [1, 2]}
    study |= {"tasks": ["label"], "numeric": ["length"], "probes": ["mlp"]}
    with pytest.MonkeyPatch.context() as patch:
        # The label is certain, so the MLP would go on lowering its loss for a minute.
        patch.setattr("unprobe.probes.mlp.LEAST_GAIN", 0.05)
        run_study(study, folder := tmp_path_factory.mktemp("run"), corpus=CORPUS)
    return open_run(folder)


@pytest.fixture
def probe_file(run, tmp_path):
    run.probe("label", 2).save(tmp_path / "probe.safetensors")
    return tmp_path / "probe.safetensors"


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEST))
    return tmp_path / "texts.txt"


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_saved_probe_in_a_new_process_gives_the_studys_test_predictions(run, tiny, probe_file, texts, tmp_path):
    out = tmp_path / "scored.jsonl"
    subprocess.run([sys.executable, "-m", "unprobe", "apply", probe_file, texts, "--out", out], check=True)
    scored, gold = pd.DataFrame(read_lines(out)), CORPUS.labels("label", "test")
    row = run.results.query("layer == 2 and probe == 'linear'").iloc[0]
    assert scored["text"].tolist() == TEST and (scored["prediction"] == gold).mean() == row["accuracy"]
    chances = np.where(gold == "other", scored["probability_other"], scored["probability_=noun"])
    assert -np.log(chances).mean() == pytest.approx(row["cross_entropy"], abs=1e-5)
    X = Encoder(tiny("gpt2"), **MODEL_SETTINGS).encode(CORPUS, [2])[2, "test"]
    assert scored["prediction"].tolist() == run.probe("label", 2).predict(X).tolist()


def test_a_run_folder_gives_its_best_probe_of_any_kind(command, run, tiny, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_TOKENS", 40)
    out, vectors = tmp_path / "scored.csv", Encoder(tiny("gpt2"), **MODEL_SETTINGS).encode(CORPUS, [1, 2])
    assert "Give --task: label, length" in command("apply", run.folder, texts, "--out", out).err
    assert command("apply", run.folder, texts, "--out", out, "--task", "length").status == 0
    best = run.table("regression").query("is_best")["layer"].iloc[0]
    np.testing.assert_allclose(
        pd.read_csv(out)["prediction"], run.probe("length", best).predict(vectors[best, "test"]), atol=1e-3
    )
    out.unlink()
    assert (
        command("apply", run.folder, texts, "--out", out, "--task", "label", "--kind", "mlp", "--layer", 1).status == 0
    )
    expected = run.probe("label", 1, kind="mlp").predict_proba(vectors[1, "test"])[:, 1]
    np.testing.assert_allclose(pd.read_csv(out)["probability_other"], expected, atol=1e-4)


def test_rows_come_back_whole_and_text_stays_text(command, probe_file, tmp_path):
    rows = [
        ["", "Split", "Text", "=Note", "Zip"],
        ["7", "test", "=a dog", "@cmd", "007"],
        ["3", "train", ' the "big",\ncat ', "", "-1.50"],
        ["5", "dev", "=a dog", "-1+2", "1e3"],
        ["6", "dev", next(each["text"] for each in RECORDS if each["label"] == "=noun"), "", ""],
    ]
    with (source := tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    for name, delimiter in (("scored.csv", ","), ("scored.tsv", "\t")):
        assert command("apply", probe_file, source, "--out", tmp_path / name).status == 0
        with (tmp_path / name).open(newline="") as file:
            found = list(csv.reader(file, delimiter=delimiter))
        assert [row[:5] for row in found] == [
            ["Unnamed: 0", "Split", "Text", "'=Note", "Zip"],
            ["7", "test", "'=a dog", "'@cmd", "007"],
            rows[2],
            ["5", "dev", "'=a dog", "'-1+2", "1e3"],
            rows[4],
        ]
        assert found[1][5] == found[3][5] and found[4][5] == "'=noun"


def test_json_keeps_its_types(command, probe_file, tmp_path):
    records = [{"id": 7, "code": "7", "text": "=a dog", "more": {"x": [1.5, None, True]}}, {"id": -2, "text": "a cat"}]
    command("apply", probe_file, write_jsonl(tmp_path / "rows.jsonl", records), "--out", tmp_path / "scored.jsonl")
    for found, record in zip(read_lines(tmp_path / "scored.jsonl"), records, strict=True):
        assert {key: found[key] for key in record} == record


def test_a_probe_of_words_gives_a_row_a_word(command, small_study, texts, probe_file, tmp_path):
    run_study(small_study | {"erasing": False, "tasks": ["kind"]}, tmp_path / "run")
    words = write_jsonl(tmp_path / "words.jsonl", [{"tokens": ["the", "dog", "ran"]}, {"tokens": ["big", "cat"]}])
    out = tmp_path / "scored.csv"
    assert command("apply", tmp_path / "run", words, "--out", out).status == 0
    assert pd.read_csv(out).iloc[:, :4].to_dict("list") == {
        "sentence": [1, 1, 1, 2, 2],
        "position": [1, 2, 3, 1, 2],
        "word": ["the", "dog", "ran", "big", "cat"],
        "prediction": ["DET", "N", "V", "ADJ", "N"],
    }
    out.unlink()
    assert "reads whole texts" in command("apply", probe_file, words, "--out", out).err
    whole = write_jsonl(tmp_path / "texts.jsonl", RECORDS)
    assert "reads single words" in command("apply", tmp_path / "run", whole, "--out", out).err


def test_another_models_probe_is_refused_and_a_moved_model_is_not(command, texts, tmp_path):
    model, out = save_tiny_model("gpt2", tmp_path / "model", seed=1), tmp_path / "scored.csv"
    run_study(
        {"model": {"name": model}, "erasing": False, "references": False, "layers": [1], "tasks": ["label"]},
        tmp_path / "run",
        corpus=CORPUS,
    )
    shutil.move(model, tmp_path / "moved")
    assert "which is gone" in command("apply", tmp_path / "run", texts, "--out", out).err
    save_tiny_model("gpt2", model, seed=2)
    for options in ([], ["--model", model]):
        done = command("apply", tmp_path / "run", texts, "--out", out, *options)
        assert done.status == 2 and "another model's" in done.err and not out.exists()
    assert command("apply", tmp_path / "run", texts, "--out", out, "--model", tmp_path / "moved").status == 0


def test_nothing_is_overwritten_and_bad_input_is_named(command, probe_file, texts, tmp_path):
    LinearProbe().fit(*clusters()).save(tmp_path / "own")
    LEACE().fit(*clusters()).projection_.save(tmp_path / "eraser")
    scored = write_jsonl(tmp_path / "scored.jsonl", [{"text": "a dog", "Prediction": "x"}])
    chats = write_jsonl(tmp_path / "chats.jsonl", [{"messages": [{"role": "user", "content": "a"}]}])
    out, before = tmp_path / "out.csv", scored.read_bytes()
    for arguments, cause in (
        ([probe_file, scored, "--out", scored], "would overwrite"),
        ([probe_file, scored, "--out", out], "already has a column Prediction"),
        ([probe_file, chats, "--out", out], "fitted on plain texts"),
        ([probe_file, texts, "--out", tmp_path / "out.xlsx"], "ends in .csv"),
        ([probe_file, texts, "--out", out, "--layer", 1], "is not a run folder"),
        ([tmp_path / "own", texts, "--out", out], "not fitted by a study"),
        ([tmp_path / "eraser", texts, "--out", out], "is an eraser"),
    ):
        done = command("apply", *arguments)
        assert done.status == 2 and cause in done.err, cause
    assert scored.read_bytes() == before and not out.exists()
