"""The same probes on other sets."""

import shutil

import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from planted import in_thirds, numbered_texts, saved, with_signal
from samples import CONTEXT, tagged_sentences, write_jsonl
from sklearn.metrics import r2_score, roc_auc_score

from unprobe import Encoder, UnprobeError, UnprobeWarning, open_run, read_corpus, run_study
from unprobe.analyses.probing.tables import ReadabilityRow
from unprobe.analyses.probing.transfer_report import TransferRow, judged_elsewhere, report_part
from unprobe.metrics.estimate import Interval
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.models.encoding.shards import Shard
from unprobe.report.rows import Tables

Y = np.random.default_rng(0).choice([-1, 1], size=600)
NUMBERS = np.random.default_rng(1).normal(size=600)
CORPUS = in_thirds(numbered_texts(Y.tolist(), 10_000, size=NUMBERS.tolist()))
SIGNAL = np.c_[Y, NUMBERS]
SETS = {"same": SIGNAL, "flipped": -SIGNAL, "shifted": SIGNAL + 5, "noise": 0 * SIGNAL}


def test_each_verdict_is_given_where_it_holds_and_figures_are_scikit_learns(tiny, tmp_path):
    own = saved({1: with_signal(SIGNAL, 0.3, seed=0), 2: with_signal(SIGNAL, 2, seed=1)}, tmp_path / "own.npz")
    vectors, paths, arrays = {}, {}, {}
    for at, (name, signal) in enumerate(SETS.items(), 2):
        records = numbered_texts(Y.tolist(), 10_000 * at, size=NUMBERS.tolist())
        paths[name], vectors[name] = str(write_jsonl(tmp_path / f"{name}.jsonl", records)), with_signal(signal, 2, at)
        arrays[name] = saved(dict.fromkeys((1, 2), vectors[name]), tmp_path / f"{name}.npz")
    study = {"activations": own, "layers": [1, 2], "references": False, "erasers": ["leace"]}
    study |= {"tasks": ["label"], "numeric": ["size"], "seeds": [0]}
    alone = run_study(study, tmp_path / "alone", corpus=CORPUS)
    results, run = (
        run_study(study | {"eval": paths, "eval_activations": arrays}, tmp_path / "run", corpus=CORPUS),
        open_run(tmp_path / "run"),
    )

    assert_figures_render(run)
    best = run.table("transfer").query("is_best").set_index(["task", "eval_set"])
    verdicts = {"same": "reads", "flipped": "inverted", "shifted": "reads", "noise": "unclear"}
    assert best.loc["label", "verdict"].to_dict() == best.loc["size", "verdict"].to_dict() == verdicts
    assert best.xs("shifted", level=1)["measure"].tolist() == ["auc", "rank_correlation"]
    for name, X in vectors.items():
        label, size = results.query(f"layer == 2 and eval_set == {name!r}").to_dict("records")
        assert label["accuracy"] == run.probe("label", 2).score(X, Y.astype(str)) and label["rows"] == 600
        assert label["auc"] == pytest.approx(roc_auc_score(Y, run.probe("label", 2).decision_function(X)), abs=1e-4)
        assert size["r2"] == pytest.approx(r2_score(NUMBERS, run.probe("size", 2).predict(X)), abs=1e-4)
    pd.testing.assert_frame_equal(results.query("eval_set == 'test'").reset_index(drop=True), alone)
    others = [finding for finding in run.findings if finding not in open_run(tmp_path / "alone").findings]
    assert len(others) == 8 and others[2].claim.startswith("On flipped, the linear probe for label is inverted")


def test_words_are_scored_whole_by_name_and_train_is_not_encoded_again(
    command, tiny, corpus_file, tmp_path, monkeypatch
):
    # It lacks the first class, so its own codes would all be one out.
    records = [record | {"split": "dev"} for record in tagged_sentences(60, seed=1) if "ADJ" not in record["kind"]]
    other = write_jsonl(tmp_path / "other.jsonl", [*records[:-1], records[-1] | {"split": "train"}])
    options = [corpus_file, "--model", tiny("bert"), "--tasks", "kind", "--layers", "2", "--out", tmp_path / "run"]
    options += ["--ignore-label", "DET", "--cache", tmp_path / "cache"]
    assert command("probe", *options).status == 0
    encoded, encode = [], Shard.encode
    monkeypatch.setattr(
        Shard, "encode", lambda shard, *a, **k: encoded.append(shard.shape[1]) or encode(shard, *a, **k)
    )
    done = command("probe", *options, "--eval", f"other={other}")
    assert done.status == 0 and "All of them are scored together" in done.err and "replaces" not in done.err
    assert sum(encoded) == 2 * sum(map(len, {tuple(record["tokens"]) for record in records}))

    run, whole = (
        open_run(tmp_path / "run"),
        read_corpus(dict.fromkeys(("train", "dev", "test"), records), split_column="_", columns=["tokens", "kind"]),
    )
    X, y = Encoder(tiny("bert")).encode(whole, [2])[2, "test"], whole.labels("kind", "test")
    row = run.results.query("eval_set == 'other'").iloc[0]
    assert (
        row["rows"] == np.sum(y != "DET") and row["accuracy"] == run.probe().score(X[y != "DET"], y[y != "DET"]) > 0.8
    )
    assert run.table("transfer")["source"].tolist() == ["model", "untrained"]
    assert "replaces the scores on other" in command("probe", *options).err


def test_a_run_moves_with_its_sets_and_a_changed_set_is_scored_afresh(small_study, tmp_path):
    (project := tmp_path / "project").mkdir()
    write_jsonl(project / "other.jsonl", tagged_sentences(30, seed=1))
    study = small_study | {"erasing": False, "tasks": ["kind"], "eval": {"other": str(project / "other.jsonl")}}
    small_study["corpus"]["path"] = str(shutil.copy(small_study["corpus"]["path"], project))
    before = run_study(study, project / "run").query("eval_set == 'other'")
    moved = project.rename(tmp_path / "moved")
    write_jsonl(moved / "other.jsonl", [each | {"kind": each["kind"][::-1]} for each in tagged_sentences(30, seed=1)])
    after = run_study(moved / "run" / "study.toml", moved / "run").query("eval_set == 'other'")
    assert after["accuracy"].max() < 0.6 and before["accuracy"].max() == 1


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (numbered_texts(["true", "false"]), r"do not match the training classes\. 2 rows have false, true, .* -1, 1"),
        (numbered_texts([1, -1, 2]), "1 row has 2"),
        ([{"text": "a dog", "truth": 1}], "has no column label"),
        (tagged_sentences(3), "labels for whole texts, and other.jsonl for each word"),
        ([{"messages": [{"role": "user", "content": "a"}], "label": 1}], "Pass --chat"),
        ([*numbered_texts([1]), {"text": "a cat"}], "line 2: no value for label"),
    ],
)
def test_a_set_that_does_not_match_is_refused_before_any_work(tiny, tmp_path, records, cause):
    study = {"model": {"name": tiny("bert")}, "eval": {"other": str(write_jsonl(tmp_path / "other.jsonl", records))}}
    with pytest.raises(UnprobeError, match=f"--eval other: .*{cause}"):
        run_study(study | {"tasks": ["label"]}, tmp_path / "run", corpus=CORPUS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("sets", "cause"),
    [(["a.csv"], "give NAME=PATH"), (["test=a"], "split of the corpus"), (["a=b", "a=c"], "twice"), (["=b"], "a name")],
)
def test_names_of_sets(command, corpus_file, sets, cause):
    done = command("probe", corpus_file, *(part for each in sets for part in ("--eval", each)))
    assert done.status == 2 and cause in done.err


@pytest.mark.filterwarnings("ignore", category=UnprobeWarning)
def test_no_verdict_on_a_set_that_is_tiny_has_one_label_or_cannot_be_read(tiny, tmp_path):
    sets = {
        "too few sentences": numbered_texts([1, -1, 1]),
        "one label": numbered_texts([1] * 20, 10_000),
        "unknown words": [{"text": "犬" + " 猫" * at, "label": (-1) ** at} for at in range(20)],
    }
    paths = {name: str(write_jsonl(tmp_path / f"{name}.jsonl", records)) for name, records in sets.items()}
    study = {"model": {"name": tiny("bert")}, "layers": [3], "erasing": False, "references": False, "eval": paths}
    run_study(study | {"tasks": ["label"]}, tmp_path / "run", corpus=CORPUS)
    run = open_run(tmp_path / "run")
    assert run.table("transfer")["verdict"].tolist() == list(sets)
    assert "one label: train has a copy or a near copy of 20 of its 20 sentences." in run.warnings


@pytest.mark.parametrize(
    ("lead", "words"),
    [
        (Interval(-0.3, -0.35, -0.25), "but clearly less so"),
        (Interval(-0.1, -0.3, 0.1), "do not clearly differ"),
        (Interval(0.0, -0.01, 0.01), "about as far"),
    ],
)
def test_two_inversions_are_called_alike_only_where_their_difference_shows_it(lead, words):
    figures = (1, "label", "linear", "inverted", "accuracy", True, 99, 0.5, Interval(0.5, 0.4, 0.6))
    metrics = {"accuracy": Interval(0.2, 0.1, 0.3)}
    rows = [
        TransferRow("negated", "model", *figures, metrics),
        TransferRow("negated", "untrained", *figures, metrics, model_lead=lead),
    ]
    (finding,) = report_part(Tables.of(rows), CONTEXT).findings
    assert words in finding.claim


@pytest.mark.parametrize("untrained", ["inverted", "unclear"])
@pytest.mark.parametrize("on_test", ["reads", "unclear"])
def test_the_claim_says_when_an_inversion_owes_nothing_to_training_or_rests_on_an_unclear_probe(untrained, on_test):
    low, half = Interval(0.2, 0.1, 0.3), Interval(0.5, 0.4, 0.6)
    rows = [
        TransferRow(
            "negated", source, 1, "label", "linear", verdict, "accuracy", True, 99, 0.5, half, {"accuracy": low}
        )
        for source, verdict in (("model", "inverted"), ("untrained", untrained))
    ]
    own = ReadabilityRow(1, "label", "linear", on_test, "accuracy", True, half, 0.5)
    (finding,) = report_part(Tables.of([*rows, own]), CONTEXT).findings
    assert ("untrained model's is inverted too" in finding.claim) == (untrained == "inverted")
    assert ("its own test set" in finding.claim) == (on_test == "unclear")


def test_either_of_two_looks_at_noise_seldom_earns_a_verdict_and_a_shifted_signal_always_does():
    def verdict(seed, strength):
        generator = np.random.default_rng(seed)
        y = generator.integers(2, size=200)
        test, scores = (
            Target(slice(None), y, ("a", "b"), np.arange(200)),
            generator.normal(size=200) + strength * (y + 5),
        )
        logs = -np.logaddexp(0, np.outer(scores, [1, -1]))
        return judged_elsewhere(Task(test, test, test), Predictions.from_logs(logs, y)).verdict

    assert np.mean([verdict(seed, 0) != "unclear" for seed in range(300)]) < 0.04
    assert {verdict(seed, 1) for seed in range(10)} == {"reads"}
