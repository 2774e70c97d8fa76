"""Run folders lose nothing unannounced, and never mix two runs."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from samples import tagged_sentences, write_jsonl

from unprobe import UnprobeError, run_study
from unprobe.study.claims import claimed

pytestmark = pytest.mark.filterwarnings("default::unprobe.UnprobeWarning")
QUICK = ("--layers", "1", "--erasers", "leace", "--seeds", "0", "--no-references")


@pytest.fixture
def study(command, tiny, corpus_file, tmp_path):
    def run(verb, *options, model="bert", out=("--out", tmp_path)):
        extra = ("--modes", "unmasked", "--max-sentences", "5", "--placebos", "3") if verb == "amnesic" else ()
        found = command(verb, corpus_file, "--model", tiny(model), *QUICK, *extra, *out, *options)
        assert found.status == 0, found.err
        return found

    return run


def rows(folder, query):
    return pd.read_csv(folder / "results.csv").query(query).dropna(axis=1, how="all").reset_index(drop=True)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first, second, check_dtype=False, check_like=True)


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_a_second_model_or_corpus_gets_its_own_default_folder(study, tiny, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for model in ("bert", "gpt2", "bert"):
        found = study("run", "--tasks", "kind", model=model, out=())
        assert Path(record(Path(found.out.split("Report: ")[1].strip()).parent)["spec"]["model"]["name"]).name in tiny(
            model
        )
    assert sorted(path.name for path in Path("runs").iterdir()) == [
        "small.jsonl",
        f"small.jsonl-{Path(tiny('gpt2')).name}",
    ]
    other = write_jsonl(tmp_path / "small.jsonl", tagged_sentences(60, seed=1))
    found = command("run", other, "--model", tiny("bert"), *QUICK, "--dry-run")
    assert f"runs/small.jsonl-{Path(tiny('bert')).name}" in found.out


@pytest.mark.slow
def test_two_models_that_start_together_do_not_mix(tiny, corpus_file, tmp_path):
    commands = [
        [sys.executable, "-m", "unprobe", "run", corpus_file, "--model", tiny(x), *QUICK] for x in ("bert", "gpt2")
    ]
    assert [process.wait() for process in [subprocess.Popen(command, cwd=tmp_path) for command in commands]] == [0, 0]
    folders = list(tmp_path.glob("runs/*"))
    named = [Path(record(folder)["spec"]["model"]["name"]).name for folder in folders]
    assert sorted(named) == sorted(Path(tiny(x)).name for x in ("bert", "gpt2"))
    assert [set(pd.read_csv(folder / "results.csv")["model"]) for folder in folders] == [{name} for name in named]


def test_a_folder_in_use_refuses_a_second_run(small_study, tmp_path):
    with claimed(tmp_path), ThreadPoolExecutor(1) as other, pytest.raises(UnprobeError, match="in use by another run"):
        other.submit(run_study, small_study, tmp_path).result()
    assert not (tmp_path / "run.json").exists()


def test_amnesic_runs_add_to_probing_and_to_each_other(study, tmp_path):
    study("run", "--tasks", "place", "--pooling", "last")
    probing = rows(tmp_path, "task == 'place'")
    study("amnesic", "--concept", "kind")
    first = rows(tmp_path, "task == 'lm-unmasked'")
    found = study("amnesic", "--concept", "place")
    assert_same(rows(tmp_path, "task in ('kind', 'place')"), probing)
    assert_same(rows(tmp_path, "task == 'lm-unmasked' and erased == 'kind'"), first)
    assert len(rows(tmp_path, "task == 'lm-unmasked'")) == 2 * len(first)
    found_again = study("run", "--tasks", "place", "--pooling", "last")
    assert len(rows(tmp_path, "task == 'lm-unmasked'")) == 2 * len(first)
    assert "replaces" not in found.err + found_again.err and not (tmp_path / "earlier").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"layers": [2]}, "the probing results that were made with the layer 1"),
        ({"C": [1.0]}, "the probing results that were made with `C` not set"),
        ({"model": "gpt2"}, "all the results that were made with the model bert"),
    ],
)
def test_what_is_replaced_is_said_and_kept(small_study, tiny, tmp_path, command, change, said):
    small_study |= {"layers": [1], "tasks": ["kind"], "erasers": []}
    run_study(small_study, tmp_path)
    before = (tmp_path / "results.csv").read_bytes()
    with pytest.warns(UserWarning, match=f"replaces {said}.*kept in .*earlier/1"):
        run_study(small_study | ({"model": {"name": tiny("gpt2")}} if "model" in change else change), tmp_path)
    assert (tmp_path / "earlier/1/results.csv").read_bytes() == before != (tmp_path / "results.csv").read_bytes()
    assert command("run", tmp_path / "earlier/1/study.toml", "--out", tmp_path / "again").status == 0
    assert (tmp_path / "again/results.csv").read_bytes() == before


def test_what_ran_is_carried_on_and_an_edited_study_file_is_left_alone(study, tmp_path):
    study("run", "--tasks", "kind")
    probing = rows(tmp_path, "task == 'kind'")
    mine = (tmp_path / "study.toml").read_text().replace("layers = [1]", "layers = [2]  # Try this next.")
    (tmp_path / "study.toml").write_text(mine)
    study("amnesic", "--concept", "kind")
    assert_same(rows(tmp_path, "task == 'kind'"), probing)
    assert (tmp_path / "study.toml").read_text() == mine
    assert "unprobe run study-as-run.toml" in (tmp_path / "report.html").read_text()


def test_an_amnesic_run_does_not_report_settings_that_it_ignores(study, tmp_path):
    found = study("amnesic", "--concept", "kind", "--pooling", "last", "--storage", "float16", "--bos")
    assert "does not use pooling or storage or bos" in found.err
    assert not {"pooling", "storage", "bos"} & set(tomllib.loads((tmp_path / "study.toml").read_text())["model"])
    assert "last pooling" not in (tmp_path / "report.html").read_text()


def test_one_refused_splince_spoils_no_other_sweep(tiny, tmp_path):
    records = [record | {"place": [str(kind == "N") for kind in record["kind"]]} for record in tagged_sentences(60)]
    amnesic = {"concepts": ["kind"], "erasers": ["splince", "leace"], "layers": [1, 2], "seeds": [0]}
    study = {"corpus": {"path": str(write_jsonl(tmp_path / "c.jsonl", records))}, "model": {"name": tiny("gpt2")}}
    results = run_study(study | {"probing": False, "amnesic": amnesic}, tmp_path / "run")
    assert set(results["eraser"]) == {"none", "leace", "restored", "random", "placebo"}
    assert "SPLINCE has no solution" in (tmp_path / "run/report.html").read_text()


def test_lost_erasers_are_fitted_again_and_leftovers_go(study, tmp_path):
    study("amnesic", "--concept", "kind", "--no-recovery")
    shutil.rmtree(tmp_path / "fitted")
    (tmp_path / "jobs/.partial-killed/train").mkdir(parents=True)
    (tmp_path / ".partial-killed.json").touch()
    (anothers := tmp_path / "another run/.partial-alive").mkdir(parents=True)
    study("amnesic", "--concept", "kind")
    assert (tmp_path / "tables/recovery.csv").exists() and list(tmp_path.rglob(".partial-*")) == [anothers]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="the mapped files are listed only on Linux")
def test_no_mapped_file_is_replaced_or_deleted(small_study, tmp_path, monkeypatch):
    """Windows forbids both."""
    touched = []

    def guarded(call, position):
        def guard(*paths, dir_fd=None):
            base = Path(f"/proc/self/fd/{dir_fd}").readlink() if dir_fd is not None else ""
            touched.append(
                (path := str(Path(base, paths[position])), f"{path}\n" in Path("/proc/self/maps").read_text())
            )
            return call(*paths) if dir_fd is None else call(*paths, dir_fd=dir_fd)

        return guard

    monkeypatch.setattr(os, "replace", guarded(os.replace, 1))
    monkeypatch.setattr(os, "unlink", guarded(os.unlink, 0))
    amnesic = {"concepts": ["kind"], "layers": [1, 2], "seeds": [0], "modes": ["unmasked"], "max_sentences": 5}
    run_study(small_study | {"erasers": [], "amnesic": amnesic}, tmp_path / "run", cache=tmp_path)
    assert any("shards-" in path for path, _ in touched)
    assert [path for path, is_mapped in touched if is_mapped] == []
