"""Small data is cross-validated, and nothing that is scored has a say in what scores it."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from planted import with_signal
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

import unprobe
from unprobe import LEACE, UnprobeError

pytestmark = pytest.mark.cross_validates
ROWS = 120


def table(rows=ROWS, classes=2, seed=0, **columns):
    return pd.DataFrame({"label": np.random.default_rng(seed).permutation(np.arange(rows) % classes), **columns})


def vectors(frame, strength=1.5, seed=1, column="label"):
    return with_signal(pd.get_dummies(frame[column]).to_numpy(), strength, seed)


def folds_of(predictions, rows):
    """Each fold's predictions, and the rows that it was fitted on."""
    return [(own, np.setdiff1d(np.arange(rows), own["row"])) for _, own in predictions.groupby("fold")]


def settings(run):
    return tomllib.loads((run.folder / "study.toml").read_text())


@pytest.fixture(scope="module")
def three_classes():
    frame = table(classes=3)
    layers = {layer: vectors(frame, strength, layer) for layer, strength in enumerate([0, 2, 2, 0.3])}
    return frame, layers, unprobe.probe(frame, activations=layers, probes="mass-mean")


def test_every_row_is_scored_once_in_each_repeat_of_stratified_folds(three_classes):
    frame, _, run = three_classes
    predictions = run.predictions("label", 1)
    assert (settings(run)["folds"], settings(run)["repeats"]) == (5, 3)
    assert [own["row"].tolist() for _, own in predictions.groupby("repeat")] == [list(range(ROWS))] * 3
    assert (predictions["label"] == frame["label"].to_numpy()[predictions["row"]]).all()
    assert set(predictions.groupby(["fold", "label"]).size()) == {8}
    assert len({tuple(own["fold"] % 5) for _, own in predictions.groupby("repeat")}) == 3
    row = run.results.query("layer == 1 and probe == 'linear'").iloc[0]
    assert (row["rows"], row["accuracy"]) == (ROWS, pytest.approx(predictions.eval("label == prediction").mean()))


def test_the_headline_is_scikit_learns_at_each_folds_own_layer_and_penalty(three_classes):
    frame, layers, run = three_classes
    predictions, y = run.predictions("label"), frame["label"].to_numpy()
    assert set(predictions["layer"]) == {1, 2}
    for own, train in folds_of(predictions, ROWS):
        X, expected = layers[own["layer"].iloc[0]], LogisticRegression(C=own["C"].iloc[0], tol=1e-8)
        chances = expected.fit(X[train], y[train]).predict_proba(X[own["row"]])
        assert own.filter(like="probability").to_numpy() == pytest.approx(chances, abs=2e-3)
    finding, table = run.findings[0], run.table("readability").query("probe == 'linear'")
    assert finding.verdict == "reads" and "the best of 4 layers chosen in each fold" in finding.evidence
    assert finding.figures["accuracy"].value == pytest.approx(predictions.eval("label == prediction").mean())
    assert table.query("is_near_best")["layer"].tolist() == [1, 2] and "not clearly worse at layer 1" in finding.summary
    assert table["at_layer"].tolist() == run.results.query("probe == 'linear'")["accuracy"].tolist()


def test_another_kind_is_fitted_on_all_of_the_other_folds(three_classes):
    frame, layers, run = three_classes
    for own, train in folds_of(run.predictions("label", 1, kind="mass-mean"), ROWS):
        expected = NearestCentroid().fit(layers[1][train], frame["label"][train]).predict(layers[1][own["row"]])
        assert (own["prediction"] == expected).all()
        assert (own.filter(like="probability").to_numpy().argmax(axis=1) == expected).all()


def test_an_mlp_stops_on_rows_of_the_other_folds_and_learns_no_noise():
    frame = table(60)
    run = unprobe.probe(frame, activations={1: vectors(frame, 0)}, probes="mlp", folds=2, repeats=1)
    assert run.predictions(kind="mlp")["row"].tolist() == list(range(60))
    assert set(run.table("readability")["verdict"]) == {"unclear"}


def test_the_saved_probe_is_fitted_on_all_rows_and_says_so(three_classes):
    frame, layers, run = three_classes
    probe = run.probe("label", 1)
    expected = LogisticRegression(C=probe.C_, tol=1e-8).fit(layers[1], frame["label"])
    assert probe.origin_.fitted_on_all_rows and "fitted on all rows" in (run.folder / "report.html").read_text()
    assert probe.predict_proba(layers[1]) == pytest.approx(expected.predict_proba(layers[1]), abs=0.02)


def test_the_best_of_many_layers_of_noise_has_no_luck_in_its_headline():
    frame = table()
    run = unprobe.probe(frame, activations={layer + 1: vectors(frame, 0, layer) for layer in range(15)}, repeats=1)
    finding = run.findings[0]
    assert finding.verdict == "unclear" and run.results["accuracy"].max() - finding.figures["accuracy"].value > 0.02
    best = run.table("readability").query("is_best").iloc[0]
    assert best["largest_effect"] > 0 and "rules out a margin over guessing of more than" in finding.summary


def test_an_interval_out_of_fold_has_twice_the_binomial_variance(three_classes):
    frame, layers, _ = three_classes
    row = unprobe.probe(frame, activations={1: layers[3]}, repeats=1).results.iloc[0]
    binomial = 2 * 1.96 * np.sqrt(row["accuracy"] * (1 - row["accuracy"]) / ROWS)
    assert (row["accuracy_high"] - row["accuracy_low"]) / binomial == pytest.approx(2**0.5, rel=0.1)


def test_an_eraser_is_fitted_inside_each_fold_and_saved_from_all_rows():
    frame = table(other=np.arange(ROWS) % 2)
    X = vectors(frame) + np.roll(vectors(frame, 3, 2, "other"), 5, axis=1)
    run = unprobe.run(frame, activations={1: X}, tasks="label,other", erasers="leace,inlp", repeats=1, seeds=0)
    for own, train in folds_of(run.predictions("other", 1, eraser="leace", erased="label"), ROWS):
        erased = LEACE().fit(X[train], frame["label"][train]).transform(X)
        expected = LogisticRegression(C=own["C"].iloc[0], tol=1e-8).fit(erased[train], frame["other"][train])
        assert own["probability_1"].tolist() == pytest.approx(
            expected.predict_proba(erased[own["row"]])[:, 1], abs=0.03
        )
    eraser = run.eraser("leace", "label")
    assert eraser(X) == pytest.approx(LEACE().fit(X, frame["label"]).transform(X), abs=1e-3)
    assert (
        set(run.results["rows"]) == {ROWS} and run.table("tags").groupby("erased")["count"].sum().tolist() == [240] * 2
    )


def test_fairness_is_of_each_folds_own_classifier():
    frame = table(300, group=np.arange(300) % 2)
    X = with_signal(frame["label"] * (1 + 3 * frame["group"]), 1, 1)
    run = unprobe.fair(frame, activations={1: X}, task="label", protected="group", erasers="leace")
    first, predictions = run.table("fairness").iloc[0], run.predictions("label", 1)
    recalls = predictions.assign(
        group=frame["group"].to_numpy()[predictions["row"]], hit=predictions.eval("label == prediction")
    )
    gaps = recalls.groupby(["label", "group"])["hit"].mean().unstack().diff(axis=1)[1]
    assert (first["verdict"], first["rows"], first["tpr_gap"]) == ("gap", 300, pytest.approx((gaps**2).mean() ** 0.5))
    assert run.table("group_rates").query("eraser == 'none'")["rows"].sum() == 300
    hits = []
    for own, train in folds_of(predictions, 300):
        classifier = LogisticRegression(C=own["C"].iloc[0], tol=1e-8).fit(X[train], frame["label"][train])
        erased = LEACE().fit(X[train], frame["group"][train]).transform(X[own["row"]])
        hits += list(classifier.predict(erased) == own["label"])
    frozen = run.table("fairness").query("eraser == 'leace' and classifier == 'frozen'").iloc[0]
    assert frozen["accuracy"] == pytest.approx(np.mean(hits), abs=0.01)


def test_groups_and_copies_stay_in_one_fold():
    frame = table(speaker=np.arange(ROWS) // 4)
    X = vectors(frame)
    X[100:] = X[:20]
    for _, own in unprobe.probe(frame, activations={1: X}, split_by="speaker").predictions().groupby("repeat"):
        fold = own["fold"].to_numpy()
        assert (fold.reshape(-1, 4) == fold[::4, None]).all() and (fold[100:] == fold[:20]).all()


def test_own_splits_are_kept_unless_folds_are_asked_for():
    frame = table(split=np.where(np.arange(ROWS) < 90, "train", "test"))
    arrays = {1: vectors(frame)}
    assert unprobe.probe(frame, activations=arrays).predictions()["row"].tolist() == list(range(90, ROWS))
    for folds in (2, 4):
        predictions = unprobe.probe(frame, activations=arrays, folds=folds, repeats=1).predictions()
        assert (len(predictions), predictions["fold"].nunique()) == (ROWS, folds)
    with pytest.raises(UnprobeError, match="test split of its own"):
        unprobe.probe(frame, activations=arrays, split_seed=1)


@pytest.mark.parametrize("folds", [1, 5])
def test_another_seed_cuts_anew_and_encodes_nothing_again(folds, tiny, tmp_path):
    frame = table(60, text=[f"a dog {'cat ' * (at % 7)}{at}" for at in range(60)])
    options = {"model": tiny("bert"), "layers": 1, "references": False, "cache": tmp_path, "split_by": "_"}
    scored, files = [], []
    for seed in (0, 1):
        run = unprobe.probe(frame, folds=folds, split_seed=seed, **options)
        scored.append(run.predictions().query("fold == 0")["row"].tolist())
        files.append({path: path.stat().st_mtime_ns for path in tmp_path.glob("activations/**/*.npy")})
    assert scored[0] != scored[1] and len(scored[1]) == 12 and files[0] == files[1] != {}


def test_a_single_split_of_another_seed_is_scikit_learns():
    frame = table(classes=3)
    X = vectors(frame)
    run = unprobe.probe(frame, activations={1: X}, folds=1, split_seed=3)
    predictions = run.predictions()
    assert len(predictions) == 24 and not run.probe().origin_.fitted_on_all_rows
    assert (run.probe().predict(X[predictions["row"]]).astype(int) == predictions["prediction"]).all()
    assert (frame["label"].to_numpy()[predictions["row"]] == predictions["label"]).all()


@pytest.mark.parametrize(("rare", "folds", "said"), [(4, 4, "4 folds and not 5"), (1, 3, "cannot have learnt it")])
def test_a_rare_class_gets_fewer_folds_and_is_named(rare, folds, said):
    frame = table().astype(str)
    frame.loc[: rare - 1, "label"] = "0 rare"
    run = unprobe.probe(frame, activations={1: vectors(frame, 8)}, tasks="label", probes="mass-mean")
    assert settings(run)["folds"] == folds and any(said in text and "0 rare" in text for text in run.warnings)
    for kind in ("linear", "mass-mean"):
        predictions = run.predictions(kind=kind)
        assert len(predictions) == 3 * ROWS and predictions.query("label != '0 rare'").eval("label == prediction").all()
    assert predictions.query("label == '0 rare'").eval("label == prediction").mean() == (rare > 1)


def test_too_few_groups_get_fewer_folds_or_a_refusal():
    frame = table(speaker=np.arange(ROWS) % 3, side=np.zeros(ROWS, int))
    options = {"activations": {1: vectors(frame)}, "tasks": "label"}
    run = unprobe.probe(frame, split_by="speaker", **options)
    assert settings(run)["folds"] == 3 and run.findings[0].verdict == "too few sentences"
    with pytest.raises(UnprobeError, match="cannot be cross-validated, as label is in only 1 of the values of side"):
        unprobe.probe(frame, split_by="side", folds=5, **options)
    with pytest.raises(UnprobeError, match="a fold would be fitted where label is always"):
        unprobe.probe(frame.assign(side=frame["label"]), split_by="side", folds=5, **options)


def test_numbers_with_gaps_and_another_set():
    size = np.random.default_rng(0).normal(size=ROWS + 40)
    frame, X = pd.DataFrame({"size": size}), with_signal(size, 3, 1)
    frame.loc[:9, "size"] = np.nan
    other = {"eval": {"new": frame[ROWS:]}, "eval_activations": {"new": {1: X[ROWS:], 2: X[ROWS:, 1:]}}}
    arrays = {1: X[:ROWS], 2: X[:ROWS, 1:]}
    run = unprobe.probe(frame[:ROWS], activations=arrays, numeric="size", ignore_label="", **other)
    predictions = run.predictions("size")
    errors, variance = predictions.eval("(label - prediction) ** 2").mean(), size[10:ROWS].var()
    assert set(predictions["row"]) == set(range(10, ROWS)) and run.findings[0].verdict == "reads"
    assert run.findings[0].figures["r2"].value == pytest.approx(1 - errors / variance)
    elsewhere = run.predictions("size", eval_set="new")["prediction"]
    assert elsewhere.tolist() == pytest.approx(run.probe("size", "best").predict(X[ROWS:]))


def test_a_study_file_of_an_earlier_release_means_one_split(tiny, tmp_path):
    table(60, text=[f"a dog {at}" for at in range(60)]).to_csv(tmp_path / "labels.csv", index=False)
    study = f'layers = [1]\nreferences = false\ncorpus.path = "labels.csv"\nmodel.name = "{tiny("bert")}"\n'
    for version, rows in ((1, 12), (2, 60)):
        (tmp_path / "study.toml").write_text(f"format_version = {version}\n{study}")
        assert unprobe.probe(tmp_path / "study.toml").results["rows"].tolist() == [rows]


def test_words_are_cross_validated_by_sentence_with_their_controls():
    generator = np.random.default_rng(0)
    tags = generator.integers(3, size=(50, 4))
    records = [
        {"tokens": [f"w{tag}{at % 5}" for tag in own] + [f"end{at}"], "tag": [*map(str, own), "0"]}
        for at, own in enumerate(tags)
    ]
    records[7]["tag"][-1] = "0 lone"
    X = vectors(pd.DataFrame({"label": [tag for record in records for tag in record["tag"]]}), 4)
    run = unprobe.probe(records, activations={1: X}, repeats=1, split_by="_", mdl=True)
    fold = run.predictions()["fold"].to_numpy().reshape(50, 5)
    assert (fold == fold[:, :1]).all() and run.table("selectivity")["selectivity_low"].min() > 0.3
    assert run.table("baselines").query("baseline == 'word'")["accuracy"].item() == pytest.approx(249 / 250)
    assert set(run.table("readability")["verdict"]) == {"reads"} and run.table("mdl")["compression"].min() > 1.5


def test_an_erasers_rank_is_the_same_mean_over_the_folds_in_every_table():
    generator, y = np.random.default_rng(0), np.arange(300) % 3
    X = generator.normal(size=(300, 24)) * np.geomspace(0.2, 5, 24) + generator.normal(size=(3, 24))[y]
    run = unprobe.run(pd.DataFrame({"label": y}), activations={1: X}, erasers="inlp", references=False, repeats=1)
    [in_results] = run.results.query("eraser == 'inlp' and keep == 'rest'")["directions_removed"]
    assert run.table("audits")["rank"].tolist() == [in_results]
