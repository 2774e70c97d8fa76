"""No command overwrites an input or loses a finished run, and damage gets our own error."""

import json
import shutil

import numpy as np
import pytest
from locations import DEFAULTS, FILES
from safetensors import safe_open
from safetensors.numpy import save_file

from unprobe import UnprobeError, load, open_run, run_study


@pytest.fixture
def study(tiny, tmp_path):
    (tmp_path / "data").mkdir()
    corpus = {"path": str(shutil.copy(DEFAULTS / "reviews.csv", tmp_path / "data"))}
    return {"corpus": corpus, "model": {"name": tiny("bert")}, "layers": [1], "tasks": ["label"]} | {
        "erasing": False,
        "references": False,
    }


@pytest.fixture
def run(study, tmp_path):
    run_study(study, tmp_path / "run")
    return tmp_path / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.parent.name != "jobs"}


def test_apply_replaces_only_a_file_that_is_no_input_and_only_by_force(command, run, tmp_path):
    (new := tmp_path / "new").mkdir()
    shutil.copy(DEFAULTS / "reviews.csv", new / "texts.csv")
    (link := tmp_path / "link.csv").symlink_to(tmp_path / "data" / "reviews.csv")
    (other := tmp_path / "other.csv").write_text("mine")
    before = contents(tmp_path)
    for probe in (run, next(run.glob("fitted/*"))):
        for out in (
            tmp_path / "data/reviews.csv",
            link,
            new / "texts.csv",
            run / "results.csv",
            run / "tables/fitted.csv",
        ):
            assert "would overwrite" in command("apply", probe, new, "--out", out, "--force").err
    assert "--force" in command("apply", run, new, "--out", other).err and contents(tmp_path) == before
    assert command("apply", run, new, "--out", other, "--force").status == 0 and "prediction" in other.read_text()


def test_a_finished_run_stays_whole_if_the_next_is_interrupted(study, run):
    def interrupt(stage, done, total):
        if stage == "Jobs":
            raise KeyboardInterrupt

    before = contents(run)
    with pytest.raises(KeyboardInterrupt):
        run_study(study | {"tasks": ["topic"]}, run, progress=interrupt)
    assert before.items() <= contents(run).items() and set(open_run(run).results["task"]) == {"label"}


def test_scores_on_a_set_that_has_been_edited_are_kept(study, tmp_path):
    lines = (DEFAULTS / "reviews.csv").read_text().splitlines()
    study |= {"eval": {"other": str(other := tmp_path / "other.csv")}}
    other.write_text("\n".join(lines[:41]))
    for _ in range(2):
        run_study(study, tmp_path / "run")
    assert not (tmp_path / "run/earlier").exists()
    other.write_text("\n".join(lines[:31]))
    with pytest.warns(UserWarning, match="scores on other as it was"):
        run_study(study, tmp_path / "run")
    assert open_run(tmp_path / "run/earlier/1").results.query("eval_set == 'other'")["rows"].item() == 40


def test_two_models_never_share_a_figure(study, tiny, tmp_path):
    first, second = (str(shutil.copytree(tiny(a), tmp_path / b)) for a, b in [("bert", "lr=1"), ("roberta", "lr_1")])
    run_study(study | {"model": {"name": first}, "compare_with": [second]}, tmp_path / "run")
    assert len(list(tmp_path.glob("run/figures/readability-*.png"))) == 2


@pytest.mark.parametrize("tables", [{"../../mine": [{"a": 1}]}, None, {"results": [1]}])
def test_damaged_results_write_nothing(command, run, tmp_path, tables):
    (run / "results.json").write_text(json.dumps({"format_version": 1} | ({"tables": tables} if tables else {})))
    before = contents(tmp_path)
    printed = command("report", run)
    assert printed.status == 2 and "results.json is damaged" in printed.err and contents(tmp_path) == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays, _: arrays["coef_"].fill(np.nan),
        lambda arrays, _: arrays.pop("coef_"),
        lambda arrays, _: arrays.update(coef_=arrays["coef_"][:, :5].copy()),
        lambda _, metadata: metadata.update(classes='["a", "b", "c"]'),
        lambda _, metadata: metadata.update(origin=metadata["origin"].replace('"layer": 1', '"layer": "top"')),
    ],
    ids=["nan", "no weights", "narrow", "classes", "origin"],
)
def test_a_damaged_probe_is_refused(run, tmp_path, spoil):
    with safe_open(next(run.glob("fitted/*")), "np") as stored:
        arrays, metadata = {name: stored.get_tensor(name).copy() for name in stored.offset_keys()}, stored.metadata()
    spoil(arrays, metadata)
    save_file(arrays, tmp_path / "probe.safetensors", metadata)
    with pytest.raises(UnprobeError, match="is damaged"):
        load(tmp_path / "probe.safetensors")


def test_a_finished_amnesic_run_holds_no_text_and_no_groups_name(command, tiny, tmp_path):
    lines = (FILES / "reviews-01.csv").read_text().splitlines()[1:]
    rows = [f"marker {line},secret{at % 30},{'test' if at >= 100 else 'train'}" for at, line in enumerate(lines)]
    (tmp_path / "texts.csv").write_text("\n".join(["text,label,author,split", *rows]))
    options = ["--concept", "label", "--split-by", "author", "--model", tiny("gpt2"), "--layers", 1, "--placebos", 3]
    assert command("amnesic", tmp_path / "texts.csv", *options, "--out", tmp_path / "run").status == 0
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert [path for path in files if b"marker" in path.read_bytes() or b"secret" in path.read_bytes()] == []
