"""`unprobe probe`: its kinds of probe, its picture, and what each layer tells."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from planted import in_thirds, numbered_texts, run_on, with_signal
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import NearestCentroid

from unprobe import UnprobeError, open_run

ROWS, TRAIN, TEST = 1800, slice(900), slice(1200, None)
SIGNS = np.random.default_rng(0).choice([-1, 1], size=(ROWS, 2))
Y = SIGNS.prod(axis=1)
NUMBERS = np.random.default_rng(1).normal(size=ROWS)
CORPUS = in_thirds(numbered_texts(Y.tolist(), size=NUMBERS.tolist()))
WEAK = with_signal(np.c_[Y, NUMBERS], 0.7, seed=0)
# Layer 1 is layer 0 at another scale, layer 2 has the label only as an exclusive or, and layer 3 has it afresh.
LAYERS = {0: WEAK, 1: 50 * WEAK, 2: with_signal(SIGNS, 3, seed=2), 3: with_signal(np.c_[Y, NUMBERS], 1.2, seed=3)}


def studied(folder, corpus=CORPUS, layers=LAYERS, **settings):
    study = {"erasing": False, "references": False, "tasks": ["label"], "layers": [*layers]}
    run_on(layers, study | settings, folder, corpus)
    return open_run(folder)


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    kinds = ["linear", "mass-mean", "ridge", "mlp"]
    return studied(tmp_path_factory.mktemp("run"), probes=kinds, numeric=["size"], mdl=True, C=[0.1])


def test_each_kinds_figures_agree_with_scikit_learn(run):
    results, X = run.results.query("layer == 3").set_index("probe"), LAYERS[3]
    linear = LogisticRegression(C=0.1).fit(X[TRAIN], Y[TRAIN])
    assert results.loc["linear", "auc"] == pytest.approx(
        roc_auc_score(Y[TEST], linear.decision_function(X[TEST])), abs=1e-3
    )
    assert results.loc["mass-mean", "accuracy"] == NearestCentroid().fit(X[TRAIN], Y[TRAIN]).score(X[TEST], Y[TEST])
    chances = run.probe("label", 3, kind="mlp").predict_proba(X[TEST])
    assert results.loc["mlp", "cross_entropy"] == pytest.approx(log_loss(Y[TEST], chances), abs=1e-5)
    predicted = run.probe("size", "best").predict(X[TEST])
    assert results.loc["ridge", "rank_correlation"] == pytest.approx(spearmanr(NUMBERS[TEST], predicted)[0], abs=1e-5)
    assert set(run.results["eraser"]) == {"none"} and "separability" not in run.tables


def test_the_mlp_is_ahead_only_where_the_concept_is_not_linear(run):
    rows = run.table("readability").set_index(["probe", "layer"])
    assert (rows.loc["mlp", "over_linear_low"] > 0).to_dict() == {0: False, 1: False, 2: True, 3: False}
    assert rows.loc[("linear", 2), "verdict"] == rows.loc[("mass-mean", 2), "verdict"] == "unclear"
    claims = " ".join(finding.claim for finding in run.findings)
    assert "label is decodable by a small MLP, best at layer 2:" in claims
    assert "There it is ahead of the linear probe." in claims
    assert run.probe("label", "best").origin_.layer == 3 and run.probe("label", "best", kind="mlp").origin_.layer == 2


def plain_online_code(X, y, C):
    order, classes = np.argsort(np.random.default_rng(0).permutation(len(y))), np.unique(y)
    X, y = X[order], y[order]
    shares = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)
    cuts = sorted({max(1, round(share * len(y) / 100)) for share in shares})
    bits = cuts[0] * np.log2(len(classes))
    for sent, stop in pairwise(cuts):
        chances = pd.DataFrame({y[0]: np.ones(stop - sent)})
        if len(set(y[:sent])) > 1:
            peer = LogisticRegression(C=C, tol=1e-8, max_iter=1000).fit(X[:sent], y[:sent])
            chances = pd.DataFrame(peer.predict_proba(X[sent:stop]), columns=peer.classes_)
        gold = [row.get(label, 0) for (_, row), label in zip(chances.iterrows(), y[sent:stop], strict=True)]
        bits -= np.log2((sent * np.array(gold) + 1) / (sent + len(classes))).sum()
    return bits


def test_the_code_length_agrees_with_a_plain_loop(run):
    rows = run.table("mdl").set_index("layer")
    assert rows.loc[3, "bits"] == pytest.approx(plain_online_code(LAYERS[3][TRAIN], Y[TRAIN], 0.1), rel=5e-3)
    assert rows.loc[3, "compression"] == pytest.approx(900 / rows.loc[3, "bits"]) and rows.loc[3, "is_shortest"]


def test_the_code_copes_with_classes_that_it_has_not_seen(tiny, tmp_path):
    y = np.random.default_rng(0).choice(5, size=600, p=[0.6, 0.2, 0.15, 0.03, 0.02])
    X = with_signal(np.eye(5)[y], 3, seed=0)
    run = studied(tmp_path, in_thirds(numbered_texts(y.tolist(), 5000)), {1: X}, mdl=True, C=[1.0])
    assert run.table("mdl")["bits"][0] == pytest.approx(plain_online_code(X[:300], y[:300], 1), rel=0.01)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_noise_compresses_no_more_than_frequencies_do_at_any_scale(tiny, tmp_path, scale):
    y = np.random.default_rng(0).choice(2, size=ROWS, p=[0.9, 0.1])
    layers = {0: scale * with_signal(y, 0, seed=0), 1: scale * with_signal(y, 4, seed=1)}
    run = studied(tmp_path, in_thirds(numbered_texts(y.tolist(), 7000)), layers, mdl=True)
    noise, signal = run.table("mdl").to_dict("records")
    entropy = -sum(share * np.log2(share) for share in np.bincount(y[TRAIN]) / 900)
    assert noise["frequency_bits"] == pytest.approx(900 * entropy, rel=0.04)
    assert noise["bits"] == pytest.approx(noise["frequency_bits"], rel=0.03) and signal["bits"] < noise["bits"] / 2


def test_a_layer_adds_only_what_layer_0_lacks(run):
    rows = run.table("beyond_layer_0").set_index(["task", "layer"])
    for task in ("label", "size"):
        assert rows.loc[task, "verdict"].to_dict() == {1: "unclear", 2: "unclear", 3: "adds"}
        assert rows.loc[(task, 1), "added"] == pytest.approx(0, abs=2e-3)

    def loss(*layers):
        X = np.hstack([LAYERS[at] / np.sqrt(len(layers) * np.median(LAYERS[at][TRAIN].var(axis=0))) for at in layers])
        return log_loss(Y[TEST], LogisticRegression(C=0.1).fit(X[TRAIN], Y[TRAIN]).predict_proba(X[TEST]))

    assert rows.loc[("label", 3), "added"] == pytest.approx(loss(0) - loss(0, 3), abs=3e-3)


def test_beyond_a_constant_layer_0_is_all_that_the_layer_tells(tiny, tmp_path):
    layers = {0: 1 + 1e-7 * with_signal(Y, 5, seed=0), 3: LAYERS[3]}
    row = studied(tmp_path, layers=layers).table("beyond_layer_0").iloc[0]
    assert row["layer_0"] == pytest.approx(0, abs=1e-4) and row["added"] > 0.3


def test_the_picture_has_the_test_rows_on_axes_from_train(run):
    points, X = run.table("picture").query("task == 'label'"), LAYERS[3]
    assert set(points["layer"]) == {3} and points["label"].astype(int).tolist() == Y[TEST].tolist()
    expected = PCA(2).fit(X[TRAIN]).transform(X[TEST])
    np.testing.assert_allclose(
        np.abs(points[["principal_x", "principal_y"]].to_numpy(float)), np.abs(expected), atol=0.01
    )
    np.testing.assert_allclose(
        points["probe_x"].astype(float), run.probe("label", 3).decision_function(X[TEST]), atol=1e-4
    )
    assert [len(dots.get_offsets()) for dots in run.figure("picture").axes[0].collections] == [
        *np.unique(Y[TEST], return_counts=True)[1]
    ]


def test_the_verb_erases_nothing_has_its_own_folder_and_repeats(command, tiny, corpus_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--model", tiny("bert"), "--probes", "mass-mean,ridge", "--mdl", "--layers", "0,2", "--tasks", "place"]
    done = command("probe", corpus_file, *options)
    assert done.status == 0 and "The ridge probe is for numbers" in done.err
    run = open_run("runs/small.jsonl-probe")
    assert set(run.results["eraser"]) == {"none"} and {"picture", "mdl", "beyond_layer_0"} <= set(run.figures)
    assert set(run.table("references").query("probe == 'mass-mean'")["source"]) == {"untrained", "words"}
    assert set(run.table("mdl")["source"]) == {"model", "untrained", "words"}
    assert run.table("beyond_layer_0")["untrained"].notna().all()
    assert command("run", run.folder / "study.toml", "--out", "again").status == 0
    pd.testing.assert_frame_equal(open_run("again").results, run.results)
    assert command("run", run.folder / "study.toml", "--out", "again", "--erasers", "leace").status == 0
    assert "leace" in set(open_run("again").results["eraser"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"erasers": ["leace"]}, "erasers are named, and erasing is false"),
        ({"probes": ["ridge"]}, "is for numbers"),
        ({"tasks": ["size"], "numeric": ["size"], "probes": ["mlp"]}, "every task is numeric"),
        ({"tasks": ["size"], "numeric": ["size"], "mdl": True}, "every task is numeric"),
    ],
)
def test_settings_that_could_do_nothing_are_refused(tiny, tmp_path, settings, cause):
    with pytest.raises(UnprobeError, match=cause):
        studied(tmp_path, **settings)


def test_its_figures_render(run):
    assert_figures_render(run)
