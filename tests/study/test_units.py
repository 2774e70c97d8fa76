"""Studies of neurons, heads and features: what is planted is found, and the best of much noise is not."""

import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from samples import tagged_sentences
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unprobe

Y = np.arange(200) % 2
FRAME = pd.DataFrame({"label": Y})
SPARSE = {"probes": "sparse", "references": False}


def features(strength, seed=0):
    """Mostly zero, as an SAE's are. Feature 123 of layer 2 is on for one class."""
    generator = np.random.default_rng(seed)
    layers = {layer: generator.normal(-0.5, 1, size=(200, 1000)) for layer in (1, 2)}
    layers[2][:, 123] += strength * Y
    return {layer: X.clip(min=0).astype("f4") for layer, X in layers.items()}


def peer(k, C=1.0):
    return make_pipeline(SelectKBest(k=k), StandardScaler(), LogisticRegression(C=C, tol=1e-8))


def of_one_unit(run):
    return next(finding for finding in run.findings if "a probe on one" in finding.claim)


@pytest.fixture(scope="module")
def run():
    return unprobe.probe(FRAME, activations=features(3), baseline={"untrained": features(0, 1)}, folds=5, **SPARSE)


def test_a_planted_feature_is_found_in_every_fold(run):
    units = run.table("units")
    assert units["rank"].tolist() == list(range(1, 2001))
    assert units.loc[0, ["layer", "unit", "highest_in", "worst_rank"]].tolist() == [2, 123, "1", 1]
    for row in units.iloc[[0, 1, 700]].itertuples():
        assert row.auc == pytest.approx(roc_auc_score(int(row.highest_in) == Y, features(3)[row.layer][:, row.unit]))
    finding = of_one_unit(run)
    assert finding.verdict == "reads" and "dimension 123 of layer 2" in finding.claim
    assert "ahead of the same search of the untrained model" in finding.evidence
    stability = run.table("sparse").query("source == 'model'").set_index("top_k")["stability"]
    assert stability[1] == 1 and stability[16] < 0.8
    assert_figures_render(run)


def test_each_fold_is_scikit_learns_pipeline_on_the_other_rows(run):
    for _, fold in run.predictions(kind="sparse").groupby("fold"):
        (layer, k, C), *others = fold[["layer", "top_k", "C"]].drop_duplicates().itertuples(index=False)
        X, train = features(3)[layer], np.setdiff1d(np.arange(200), fold["row"])
        expected = peer(k, C).fit(X[train], Y[train]).predict_proba(X[fold["row"]])[:, 1]
        np.testing.assert_allclose(fold["probability_1"], expected, atol=5e-3)
        assert not others
    probe = run.probe(layer="best", kind="sparse")
    assert probe.units_[0] == 123 and probe.k == run.results.query("probe == 'sparse' and layer == 2")["top_k"].item()


@pytest.mark.parametrize("folds", [2, 5])
def test_the_best_of_much_noise_is_not_a_finding(folds):
    run = unprobe.probe(FRAME, activations=features(0), folds=folds, repeats=1, **SPARSE)
    assert run.table("units")["auc"].max() > 0.6
    assert "AUC" not in (run.folder / "tables/units.tex").read_text()
    assert {finding.verdict for finding in run.findings} == {"unclear"}
    assert of_one_unit(run).claim.startswith("No single dimension")


def test_a_single_split_ranks_on_train_and_scores_on_test_and_on_other_sets():
    split, X = np.array(["train"] * 120 + ["dev"] * 30 + ["test"] * 50), features(3)[2]
    other = {"eval": {"new": FRAME}, "eval_activations": {"new": {2: features(3, 5)[2]}}}
    run = unprobe.probe(FRAME.assign(split=split), activations={2: X}, tasks="label", top_k=4, **other, **SPARSE)
    fitted = peer(4).fit(X[:120], Y[:120])
    found = run.results.query("probe == 'sparse'").set_index("eval_set")["accuracy"]
    assert found.to_dict() == {"test": fitted.score(X[150:], Y[150:]), "new": fitted.score(features(3, 5)[2], Y)}
    units = run.table("units")
    assert units["unit"][:20].tolist() == np.argsort(-fitted[0].scores_)[:20].tolist()
    assert units["auc"][0] == pytest.approx(roc_auc_score(Y[150:], X[150:, 123]))


def test_each_head_gets_a_probe_and_the_best_a_verdict(tiny):
    records = tagged_sentences(120)
    texts = pd.DataFrame({"text": [" ".join(each["tokens"]) for each in records], "coin": np.arange(120) % 2})
    texts["verb"] = [each["kind"].count("V") / len(each["kind"]) > 0.25 for each in records]
    options = {"site": "heads", "layers": [1, 2], "folds": 3, "repeats": 1, "references": False}
    run = unprobe.probe(texts, model=tiny("bert"), tasks="verb,coin", probes="sparse", top_k=1, **options)
    heads = run.table("heads")
    assert heads.query("is_best").set_index("task")["verdict"].to_dict() == {"verb": "reads", "coin": "unclear"}
    assert len(heads) == 2 * 2 * 4 and len(run.table("units")) == len(heads)

    X = unprobe.Encoder(tiny("bert"), site="heads").embed(texts["text"], [2])[2]
    del options["site"], options["layers"]
    alone = unprobe.probe(texts, activations={2: X[:, 24:36]}, tasks="verb,coin", **options)
    expected = alone.results.query("task == 'verb'")["accuracy"].item()
    assert heads.query("task == 'verb' and layer == 2 and head == 2")["accuracy"].item() == expected
    assert run.probe("verb", 2, kind="sparse").coef_.any(axis=0).sum() == 12
    assert run.figure("heads").axes[0].images[0].get_array().shape == (2, 4)
    assert_figures_render(run)


def test_the_finding_names_the_unit_whose_accuracy_it_gives():
    generator, y = np.random.default_rng(0), np.arange(600) % 2
    first, second = generator.normal(size=(2, 600, 8))
    # The first explains more variance, and is wrong on a row in twelve. The second never is.
    first[:, 3] = (y ^ (np.arange(600) % 24 < 2)) + 0.01 * first[:, 3]
    second[:, 5] = (2 * y - 1) * (0.2 + generator.exponential(size=600))
    run = unprobe.probe(pd.DataFrame({"label": y}), activations={1: first, 2: second}, probes="sparse", top_k=1)
    [finding] = [each for each in run.findings if each.claim.startswith("One dimension")]
    assert "the best is dimension 5 of layer 2" in finding.claim and finding.figures["accuracy"].value > 0.98
    assert "dimension 3 of layer 1 ranks first" in finding.claim
