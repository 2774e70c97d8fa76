"""One study of several models."""

import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from planted import in_thirds, numbered_texts, saved, with_signal
from samples import CONTEXT
from tiny_models import SHAPE, save_tiny_model, save_with_tokenizer

from unprobe import UnprobeError, load, open_run
from unprobe.analyses.probing.analysis import Probing
from unprobe.analyses.probing.cells import at_each_layer
from unprobe.cli import launch
from unprobe.execution import no_progress
from unprobe.jobs import running
from unprobe.measure.engine import measure
from unprobe.models.spec import Machine, ModelSpec
from unprobe.report.rows import Tables
from unprobe.study.data import InMemory
from unprobe.study.lineup import distinct_labels
from unprobe.study.preparation import prepare
from unprobe.study.runner import workspaces_for
from unprobe.study.spec import parse_study
from unprobe.study.vectors import encoded

Y = np.random.default_rng(0).choice([-1, 1], size=1200)
CORPUS = in_thirds(numbered_texts(Y.tolist(), 100_000))


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    model = transformers.GPT2Model(transformers.GPT2Config(**SHAPE | {"num_hidden_layers": 1, "hidden_size": 32}))
    return save_with_tokenizer(model, tmp_path_factory.mktemp("models") / "shallow", framed=False)


@pytest.mark.parametrize(
    ("strengths", "verdict"),
    [((2, 0.6), "ahead"), ((0.6, 2), "behind"), ((1, 1), "unclear"), ((0, 0), "neither reads")],
)
def test_the_difference_is_paired_and_earns_its_verdict(tmp_path, strengths, verdict):
    def measured(name, layers):
        study = parse_study({"activations": saved(layers, tmp_path / name), "erasing": False, "references": False})
        prepared = prepare(study, Machine(), InMemory(CORPUS))
        workspace, _ = encoded(prepared, workspaces_for(prepared, tmp_path)[""], None, no_progress)
        return prepared.study, measure(workspace, prepared.analyses[0].cells, None, no_progress)

    vectors = [with_signal(Y, strength, seed) for seed, strength in enumerate(strengths)]
    if verdict == "unclear":
        # The same information along other axes.
        vectors[1] = vectors[0] @ np.linalg.qr(vectors[1][:48])[0]
    models = [
        measured(f"{best}.npz", {best: X, 3 - best: with_signal(Y, 0, seed=9)}) for best, X in enumerate(vectors, 1)
    ]
    tables = Tables.of(Probing.compared(models))
    row, (finding,) = (
        tables.frame("comparison").query("at == 'best'").iloc[0],
        Probing.report_of_models(tables, CONTEXT).findings,
    )
    assert row["verdict"] == finding.verdict == verdict
    assert ("better in" in finding.claim.split("clearly")[0]) == (verdict in ("ahead", "behind"))
    if any(strengths):
        best = [(results, results.best(at_each_layer(study, "label"))) for study, results in models]
        probes = [load(tmp_path / results[cell].probe) for results, cell in best]
        first, second = (
            probe.predict(X[800:]) == Y[800:].astype(str) for probe, X in zip(probes, vectors, strict=True)
        )
        gaps = first.astype(float) - second
        assert (row["first_layer"], row["second_layer"]) == (1, 2) and row["difference"] == pytest.approx(gaps.mean())
        # Where the two agree on all 400 rows, the interval is Clopper and Pearson's on each side.
        width = 2 * 1.96 * gaps.std() / 20 or 2 * (1 - 0.025 ** (1 / 400))
        assert row["difference_high"] - row["difference_low"] == pytest.approx(width, rel=0.15)


def test_each_model_gets_the_results_that_it_gets_alone(command, tiny, shallow, corpus_file, tmp_path, monkeypatch):
    options = [corpus_file, "--erasers", "leace", "--seeds", "0", "--no-references", "--out", tmp_path]
    alone = []
    for model in (shallow, tiny("bert")):
        assert command("run", *options, "--model", model).status == 0
        alone.append(open_run(tmp_path).results)
    monkeypatch.setattr(running, "run_and_store", lambda *_: pytest.fail("A job ran again."))
    done = command("run", *options, "--model", shallow, "--model", tiny("bert"))
    assert done.status == 0 and "replaces" not in done.err
    run = open_run(tmp_path)
    pd.testing.assert_frame_equal(run.results, pd.concat(alone, ignore_index=True))
    assert run.models[0] == "shallow" and run.eraser("leace", "kind", 1, model="shallow").dim == 32
    assert run.eraser("leace", "kind", 1, model=run.models[1]).origin.model == tiny("bert")
    with pytest.raises(UnprobeError, match="Give `model` as one of this run's: shallow, bert"):
        run.probe("kind", 1)
    by_depth = run.table("comparison").query("at == 'depth' and task == 'kind'")
    assert by_depth[["first_layer", "second_layer"]].to_numpy().tolist() == [[0, 0], [1, 3]]
    assert {"by_depth", "readability-shallow"} <= set(run.figures) and len(set(run.figures)) == len(run.figures)
    assert sum("share" in finding.claim and "bits" in finding.claim for finding in run.findings) == 1

    assert command("run", tmp_path / "study.toml", "--out", tmp_path).status == 0
    pd.testing.assert_frame_equal(open_run(tmp_path).results, run.results)
    assert "made with the model shallow" in command("run", *options, "--model", tiny("bert")).err
    assert open_run(tmp_path / "earlier" / "2").probe("kind", 1, model="shallow").n_features_in_ == 32


def test_references_other_sets_and_amnesic_probing_take_several_models(command, tiny, corpus_file, tmp_path):
    options = [corpus_file, "--model", tiny("gpt2"), "--model", tiny("llama"), "--layers", "2", "--out", tmp_path]
    assert command("probe", *options, "--tasks", "place", "--eval", f"again={corpus_file}").status == 0
    assert (
        command("amnesic", *options, "--concept", "kind", "--no-recovery", "--no-scrub", "--no-references").status == 0
    )
    run = open_run(tmp_path)
    for table in ("amnesic", "transfer", "references", "picture"):
        assert run.table(table)["model"].unique().tolist() == run.models
    assert "untrained" in set(run.table("comparison")["at"])


def test_a_fault_names_its_model_and_namesakes_are_told_apart(command, tiny, shallow, corpus_file, tmp_path):
    def planned(*models, layers="1"):
        return command(
            "probe", corpus_file, "--dry-run", "--layers", layers, *(x for m in models for x in ("--model", m))
        )

    assert "shallow: There is no layer 3" in planned(tiny("bert"), shallow, layers="3").err
    assert "named twice" in planned(shallow, shallow).err
    first, second = (save_tiny_model("bert", tmp_path / f"run@{seed}" / "final", seed) for seed in (1, 2))
    assert "run@2/final: layer 1: probe kind" in planned(first, second).out
    assert planned(shallow, shutil.copytree(shallow, tmp_path / "copy")).status == 0
    pinned = [ModelSpec(name="a/b", revision=digit * 40) for digit in "123"]
    assert distinct_labels(pinned, ["step10", None, "3" * 40]) == ["a/b@step10", "a/b@22222222", "a/b@33333333"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--model a --revision x --revision y", ("a", "x", ["a@y"])),
        ("--model a --revision x --model b --revision y", ("a", "x", ["b@y"])),
        ("--model a@refs/pr/1 --model b", ("a", "refs/pr/1", ["b"])),
        ("--model a --revision x", ("a", "x", None)),
        ("--model a --model b --revision x", "not clear which model"),
        ("--model a@x --revision y", "not both"),
    ],
)
def test_which_revision_is_whose(command, monkeypatch, options, expected):
    studies = []
    monkeypatch.setattr(launch, "start", lambda study, *_, **__: studies.append(study))
    done = command("probe", *options.split())
    if isinstance(expected, str):
        assert done.status == 2 and expected in done.err
    else:
        assert [(each.model.name, each.model.revision, each.compare_with) for each in studies] == [expected]
