import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from locations import CASES
from samples import tagged_sentences, write_jsonl


def test_help_does_not_import_torch():
    found = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "unprobe", "--help"], capture_output=True, text=True
    )
    assert "amnesic" in found.stdout and "typer" in found.stderr and " torch" not in found.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tasks", "kind,colour"], "no task 'colour'"),
        (["--layers", "4"], "no layer 4"),
        (["--layers", "last"], "--layers takes numbers"),
        (["--erasers", "magic"], "Unknown eraser 'magic'"),
        (["--erasers", "splince", "--tasks", "kind"], "needs a second task"),
        (["--model", "./no/such/model"], "Cannot load the model"),
        (["--device", "abacus"], "device 'abacus'"),
        (["--pooling", "max"], "Unknown pooling"),
        (["--workers", "2", "--scheduler", "x"], "not both"),
    ],
)
def test_bad_options_stop_before_any_work(command, tiny, corpus_file, tmp_path, arguments, message):
    found = command("run", corpus_file, "--model", tiny("bert"), "--out", tmp_path / "out", *arguments)
    assert found.status == 2 and message in found.err and "Traceback" not in found.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.tsv", None, "absent.tsv"),
        ("train.tsv", "word\tsem\tccg\na\tX\tY\nb\tX\n", "train.tsv, line 3: 2 columns"),
        ("study.toml", "layer = [1]", "unknown key layer"),
        ("study.toml", "[model]\nnmae = 'x'", "unknown key model.nmae"),
        ("study.toml", "layers = ['1']", "layers: Input should be a valid integer"),
        ("study.toml", "layers = [", "not valid TOML"),
        ("study.toml", "format_version = 3", "Upgrade unprobe"),
        ("study.toml", "", "corpus.path"),
        ("study.toml", "[corpus]\npath = ''", "corpus.path: String should have at least 1"),
    ],
)
def test_bad_files_are_named(command, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    found = command("run", tmp_path / name, "--out", tmp_path / "out")
    assert found.status == 2 and message in found.err and found.err.count("\n") == 1


def test_a_corpus_too_small_to_split_is_refused(command, tmp_path):
    assert "dev split is empty" in command("run", CASES / "15_unseen", "--out", tmp_path).err


def test_a_missing_extra_is_named(command, tiny, corpus_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    found = command("run", corpus_file, "--model", tiny("bert"), "--out", tmp_path, "--workers", "2")
    assert found.status == 2 and "cluster extra" in found.err


def test_the_written_study_repeats_the_run(command, tiny, corpus_file, tmp_path):
    first, second = tmp_path / "first", tmp_path / "deeper" / "second"
    options = ("--model", tiny("llama"), "--layers", "1-2", "--pooling", "last", "--seeds", "5", "--no-references")
    dry = command("run", corpus_file, *options, "--out", first, "--dry-run")
    assert "48 jobs. Disk needed" in dry.out and not first.exists()
    assert command("run", corpus_file, *options, "--out", first).status == 0
    assert command("run", first / "study.toml", "--out", second).status == 0
    assert (first / "results.csv").read_bytes() == (second / "results.csv").read_bytes()
    assert set(pd.read_csv(first / "results.csv")["eraser"]) == {
        "none",
        "inlp",
        "leace",
        "conditional",
        "random",
        "shuffled",
    }
    record = json.loads((first / "run.json").read_text())
    assert {"spec", "format_version", "corpus_hash", "model_revision", "packages"} <= set(record)
    page = (first / "report.html").read_bytes()
    (first / "report.html").unlink()
    assert command("report", first).status == 0 and (first / "report.html").read_bytes() == page


def test_users_files_are_not_overwritten(command, tiny, corpus_file, tmp_path):
    mine = f"erasers = []\nlayers = [1]\n[corpus]\npath = '{corpus_file}'\n[model]\nname = '{tiny('bert')}'\n"
    (tmp_path / "study.toml").write_text(mine)
    (tmp_path / "results.csv").write_text("mine")
    assert "already exists" in command("run", tmp_path / "study.toml", "--out", tmp_path).err
    (tmp_path / "results.csv").unlink()
    assert command("run", tmp_path / "study.toml", "--out", tmp_path).status == 0
    assert (tmp_path / "study.toml").read_text() == mine and (tmp_path / "study-as-run.toml").exists()


def test_the_papers_recipe_reports_a_collapse_as_one(command, tiny, tmp_path):
    records = []
    for record in tagged_sentences(200):
        words = record["tokens"]
        # More tags than dimensions: one round of INLP takes the whole space.
        records.append({"tokens": words, "sem": record["kind"], "ccg": [f"{w}{at}" for at, w in enumerate(words)]})
    data = write_jsonl(tmp_path / "data.jsonl", records)
    found = command("paper", "--data", data, "--model", tiny("bert"), "--layers", "0", "--out", tmp_path / "out")
    assert found.status == 0 and "INLP of ccg collapsed the space at layer 0" in found.out
    printed, nominal, true = next(line for line in found.out.splitlines() if line.startswith("v_nosyn")).split()[1:4]
    assert (int(printed), int(nominal), int(true)) == (795, len({t for r in records for t in r["ccg"]}), 48)
    rows = pd.read_csv(tmp_path / "out/results.csv").query("eraser == 'inlp' and erased == 'ccg' and task == 'sem'")
    rest, removed = rows.to_dict("records")
    assert rest["accuracy"] == rest["majority"] and removed["change"] == 0


def test_sentence_labels_run_to_a_report(command, tiny, tmp_path):
    subjects, verbs = np.random.default_rng(0).choice(["dog", "cat"], 200), ["ran", "sing"] * 100
    table = {"text": [f"the {s} {v} {n}" for n, (s, v) in enumerate(zip(subjects, verbs, strict=True))]}
    pd.DataFrame(table | {"animal": subjects, "action": verbs}).to_csv(tmp_path / "texts.csv", index=False)
    found = command("run", tmp_path / "texts.csv", "--model", tiny("gpt2"), "--layers", "0", "--out", tmp_path / "out")
    assert found.status == 0 and "animal is linearly decodable" in found.out


def test_the_demo_says_that_it_is_synthetic(command, tiny, tmp_path):
    assert (
        command(
            "run", "--model", tiny("bert"), "--layers", "0", "--erasers", "leace", "--no-references", "--out", tmp_path
        ).status
        == 0
    )
    assert "no evidence about English" in (tmp_path / "report.html").read_text()


def test_a_task_may_be_spelt_as_in_the_header(command, tiny, tmp_path):
    lines = (CASES / "36_task_names.tsv").read_text().splitlines(keepends=True)
    assert lines[0] == "Word\tPart of Speech\tner-tag\n"
    options = ("--model", tiny("bert"), "--layers", "1", "--erasers", "leace", "--seeds", "0", "--out", tmp_path)
    found = command("run", CASES / "36_task_names.tsv", "--tasks", "Part of Speech,ner-tag", *options)
    assert found.status == 0 and "no verdict in this study: too few sentences" in found.out
    assert set(pd.read_csv(tmp_path / "results.csv")["task"]) == {"part_of_speech", "ner_tag"}
    assert command("amnesic", CASES / "36_task_names.tsv", "--concept", "Part of Speech", *options).status == 0
