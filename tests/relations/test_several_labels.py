import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from locations import FILES
from planted import with_signal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import unprobe
from unprobe import UnprobeError, read_corpus

CELLS = {
    "lists": [["a", "b c"], ["a"], []],
    "commas": ["a, b c", "a", ""],
    "bars": ["a|b c", "a", None],
    "printed": ["['a', 'b c']", "['a']", "[]"],
    "by numpy": ["['a' 'b c']", "['a']", "[]"],
}


@pytest.mark.parametrize("cells", CELLS.values(), ids=CELLS)
def test_each_way_of_listing_labels_gives_the_same_tasks(cells):
    rows = [{"text": f"text {at}", "Labels": cell} for at, cell in enumerate(cells)]
    corpus = read_corpus({"train": rows, "dev": rows[1:], "test": rows[2:]}, multi_label="labels")
    found = {task: corpus.labels(task, "train").tolist() for task in corpus.tasks}
    assert found == {"labels=a": ["true", "true", "false"], "labels=b c": ["true", "false", "false"]}
    assert corpus.labels("labels=a", "test").tolist() == ["false"]


def test_a_zero_or_a_one_for_each_label_is_refused():
    with pytest.raises(UnprobeError, match="a 0 or a 1 for every label"):
        read_corpus([{"text": "a", "labels": [0, 1, 0]}, {"text": "b", "labels": [1, 1, 0]}], multi_label="labels")


@pytest.mark.parametrize(("name", "column", "task"), [("tsv", "label", "label=12"), ("jsonl", "labels", "labels=bad")])
def test_inspect_lists_each_labels_task(command, name, column, task):
    assert f"{task} (2)" in command("inspect", FILES / f"multi-label.{name}", "--multi-label", column).out


def test_the_report_has_one_finding_and_one_table_with_the_mean():
    has = np.random.default_rng(0).random((400, 5)) < 0.3
    frame = pd.DataFrame({"labels": [np.flatnonzero(row).tolist() for row in has]})
    X, other = with_signal(has[:, :4], 4, 1), ~has[:, 0]
    sets = {"eval": {"new": frame[other]}, "eval_activations": {"new": with_signal(has[:, :4], 4, 2)[other]}}
    run = unprobe.probe(frame, activations=X, multi_label="labels", references=False, **sets)
    assert [finding.claim.partition(":")[0] for finding in run.findings] == [
        "A linear probe decodes 4 of the 5 labels in the column labels",
        "A linear probe decodes 3 of the 5 labels in the column labels on new",
    ]
    scored = (run.predictions(f"labels={label}") for label in range(5))
    mean = np.mean([roc_auc_score(own["label"], own["probability_true"]) for own in scored])
    assert run.table("label_means")["auc"][0] == pytest.approx(mean, abs=1e-3) and run.figures == ["labels"]
    assert_figures_render(run)


def test_apply_gives_every_label_its_own_probes_probability(tiny):
    frame = pd.read_json(FILES / "multi-label.jsonl", lines=True)
    run = unprobe.probe(frame, model=tiny("bert"), multi_label="labels", layers=[1, 3], references=False)
    scored, labels = unprobe.apply(run, frame["text"].tolist()), sorted(set(frame["labels"].sum()))
    for label in labels:
        alone = unprobe.apply(run, frame["text"].tolist(), task=f"labels={label}")
        assert scored[f"probability_{label}"].tolist() == pytest.approx(alone["probability_true"].tolist(), abs=1e-4)
        assert [label in cell.split(";") for cell in scored["prediction"]] == alone["prediction"].tolist()
    pd.testing.assert_frame_equal(scored, unprobe.apply(run, frame["text"].tolist(), task="labels"))


@pytest.mark.parametrize("folds", [1, 5])
def test_each_label_of_a_batch_gets_scikit_learns_probe(folds):
    has = np.random.default_rng(0).random((400, 3)) < 0.3
    frame, X = pd.DataFrame({"labels": [np.flatnonzero(row).tolist() for row in has]}), with_signal(has, 2, 1)
    run = unprobe.probe(frame, activations=X, multi_label="labels", references=False, folds=folds)
    applied = unprobe.apply(run, activations=X)
    splits = read_corpus(frame.assign(text=frame.index.astype(str)), multi_label="labels")
    train = np.arange(400) if folds > 1 else [int(text) for (text,) in splits.sentences("train")]
    for label, y in enumerate(has.T):
        peer = LogisticRegression(C=run.probe(f"labels={label}").C_, tol=1e-8).fit(X[train], y[train])
        assert applied[f"probability_{label}"].to_numpy() == pytest.approx(peer.predict_proba(X)[:, 1], abs=2e-3)
