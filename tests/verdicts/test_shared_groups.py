"""Another set gets no verdict from groups that the probe was trained on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from treebanks import random_heads, write_conllu

import unprobe

pytestmark = pytest.mark.cross_validates

GROUPS, ROWS = 60, 4


def speakers(seed, first, signal=6):
    """A speaker's rows share a label and a voice. Dimension 0 has the label for every speaker."""
    ids = np.repeat(np.arange(first, first + GROUPS), ROWS)
    voices = np.random.default_rng(first).normal(size=(GROUPS, 64))[ids - first]
    X = voices + 0.1 * np.random.default_rng(seed).normal(size=voices.shape)
    X[:, 0] += signal * (ids % 2)
    return pd.DataFrame({"speaker": [f"s{each}" for each in ids], "label": np.array(["no", "yes"])[ids % 2]}), X


def study(folder, own, other, **options):
    for name, (frame, X) in {"own": own, "other": other}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        np.savez(folder / f"{name}.npz", **{"1": X})
    others = {"eval": {"other": folder / "other.csv"}, "eval_activations": {"other": folder / "other.npz"}}
    return unprobe.probe(
        folder / "own.csv", activations=folder / "own.npz", tasks="label", split_by="speaker", **others, **options
    )


@pytest.mark.parametrize(("signal", "verdict"), [(0, "unclear"), (6, "reads")])
def test_known_speakers_are_scored_by_the_fold_that_held_them_out(tmp_path, signal, verdict):
    (frame, X), (_, X_other) = own, other = speakers(0, 0, signal), speakers(1, 0, signal)
    run = study(tmp_path, own, other)
    # The saved probe knows them by their voices, with or without a signal.
    assert LogisticRegression().fit(X, frame["label"]).score(X_other, frame["label"]) > 0.95
    assert run.table("transfer")[["verdict", "is_out_of_fold"]].values.tolist() == [[verdict, True]]

    on_test, on_other = run.predictions("label").query("repeat == 0"), run.predictions("label", eval_set="other")
    assert on_other["fold"].tolist() == on_test["fold"].tolist()
    for fold, rows in on_test.groupby("fold"):
        train = np.setdiff1d(np.arange(len(X)), rows["row"])
        again = LogisticRegression(C=rows["C"].iloc[0], tol=1e-8).fit(X[train], frame["label"][train])
        found = on_other.loc[on_other["fold"] == fold, "probability_yes"]
        np.testing.assert_allclose(found, again.predict_proba(X_other[rows["row"]])[:, 1], atol=0.05)


def test_three_classes_keep_their_folds_probabilities_beside_new_speakers(tmp_path):
    def three(frame, X):
        label = frame["speaker"].str[1:].astype(int) % 3
        return frame.assign(label=label), X + 8 * np.eye(X.shape[1])[1 + label]

    run = study(tmp_path, three(*speakers(0, 0, 0)), three(*speakers(1, GROUPS // 2, 0)))
    found = run.predictions("label", eval_set="other")
    assert (found["prediction"] == found["label"]).mean() > 0.95
    assert found.filter(like="probability_").to_numpy().argmax(axis=1).tolist() == found["prediction"].tolist()
    assert found["fold"][: ROWS * GROUPS // 2].nunique() == 5 and found["fold"][ROWS * GROUPS // 2 :].nunique() == 1


@pytest.mark.parametrize(("first", "verdict"), [(0, "copies of train"), (GROUPS, "reads")])
def test_with_a_single_split_only_new_speakers_show_transfer(tmp_path, first, verdict):
    frame, X = speakers(0, 0)
    frame["split"] = np.where(np.arange(len(frame)) < 0.7 * len(frame), "train", "test")
    other, X_other = speakers(1, first)
    run = study(tmp_path, (frame, X), (other[: 20 * ROWS], X_other[: 20 * ROWS]))
    transfer = run.table("transfer")
    assert transfer["verdict"].tolist() == [verdict] and not transfer["is_out_of_fold"].any()


@pytest.mark.parametrize("first", [0, GROUPS])
def test_a_monitor_scores_known_speakers_out_of_fold(tmp_path, first):
    run = study(tmp_path, speakers(0, 0), speakers(1, first), positive="yes", fpr=0.3)
    monitor = run.table("monitor").query("eval_set == 'other'")
    assert monitor["is_out_of_fold"].tolist() == [first == 0] and monitor["rows_without_copies"].isna().all()


@pytest.mark.parametrize(("signal", "verdict"), [(0, "unclear"), (6, "reads")])
def test_a_number_of_known_speakers_is_predicted_by_the_fold_that_held_them_out(tmp_path, signal, verdict):
    def with_number(frame, X):
        number = np.repeat(np.random.default_rng(7).normal(size=GROUPS), ROWS)
        return frame.assign(label=number), X + signal * np.outer(number, np.eye(X.shape[1])[1])

    (frame, X), (_, X_other) = own, other = with_number(*speakers(0, 0, 0)), with_number(*speakers(1, 0, 0))
    run = study(tmp_path, own, other, numeric="label")
    assert Ridge().fit(X, frame["label"]).score(X_other, frame["label"]) > 0.8
    assert run.table("transfer")[["verdict", "is_out_of_fold"]].values.tolist() == [[verdict, True]]

    on_test, on_other = run.predictions("label").query("repeat == 0"), run.predictions("label", eval_set="other")
    assert on_other["fold"].tolist() == on_test["fold"].tolist()
    # A speaker's rows differ by little noise, so one fit predicts much the same for them in both sets.
    assert np.abs(on_other["prediction"].to_numpy() - on_test["prediction"].to_numpy()).max() < 0.2


def test_the_trees_of_known_documents_are_parsed_by_the_fold_that_held_them_out(tmp_path):
    trees = random_heads(60)
    path = write_conllu(tmp_path / "trees.conllu", trees)
    sentences = path.read_text().strip().split("\n\n")
    path.write_text("".join(f"# newdoc id = d{at}\n{sentence}\n\n" for at, sentence in enumerate(sentences)))
    noise = {1: np.random.default_rng(0).normal(size=(sum(map(len, trees)), 16))}
    again = {"eval": {"again": path}, "eval_activations": {"again": noise}}
    run = unprobe.probe(path, activations=noise, probes="structural", split_by="doc", folds=2, repeats=1, **again)
    assert run.predictions(eval_set="again")["prediction"].tolist() == run.predictions()["prediction"].tolist()
