import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from monitored import marked_chats, marked_texts
from planted import with_signal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unprobe
from unprobe import UnprobeError

pytestmark = pytest.mark.cross_validates
TRAFFIC = marked_texts(118, seed=7)["text"][::2].tolist()


@pytest.fixture(scope="module")
def sets():
    return {"like": marked_texts(200, seed=3), "long": marked_texts(100, seed=4, lengths=(20, 30))}


@pytest.fixture(scope="module")
def run(tiny, sets):
    options = {"probes": "max,attention", "layers": [1, 2], "positive": "bad", "fpr": 0.05, "repeats": 1}
    return unprobe.probe(marked_texts(200), model=tiny("llama"), negatives=TRAFFIC, eval=sets, **options)


def test_probes_over_tokens_get_the_usual_verdicts_and_baselines(run):
    best = run.table("readability").query("is_best").set_index("probe")
    assert set(best["verdict"]) == {"reads"} and set(best.index) == {"linear", "max", "attention"}
    assert set(run.table("references").query("probe == 'attention'")["source"]) == {"untrained", "words"}
    assert sorted(run.predictions(kind="max")["row"]) == list(range(200))
    assert {"roc", "false_alarms"} <= set(run.figures)
    assert_figures_render(run)


def test_shuffled_labels_get_no_verdict(tiny):
    frame = marked_texts(200).assign(label=np.random.default_rng(0).permutation(200) % 2)
    run = unprobe.probe(frame, model=tiny("llama"), probes="max,attention", layers=1, references=False, repeats=1)
    assert set(run.table("readability")["verdict"]) == {"unclear"}


@pytest.mark.parametrize("kind", ["linear", "max", "attention"])
def test_the_saved_probe_is_the_one_that_was_calibrated_and_scored(run, sets, kind):
    rows, probe = run.table("monitor").query("probe == @kind").set_index("eval_set"), run.probe(layer="best", kind=kind)
    highest = unprobe.apply(probe, TRAFFIC)["log_odds"].max()
    assert probe.alarm_.threshold == rows.loc["test", "threshold"] == pytest.approx(highest, abs=3e-4)
    flagged = unprobe.apply(probe, sets["like"]).groupby("label")["flagged"].mean()
    assert rows.loc["like", ["recall", "fpr"]].tolist() == pytest.approx([flagged["bad"], flagged["fine"]])
    with pytest.warns(unprobe.UnprobeWarning, match="not certified for the 100 rows"):
        assert unprobe.apply(probe, sets["long"])["outside_lengths"].all()
    assert rows.loc["long", "outside_lengths"] == 1


def test_recall_on_test_is_of_each_folds_own_probe_and_threshold(run):
    frame, fold = marked_texts(200), run.predictions()["fold"].to_numpy()
    is_bad, flagged = (frame["label"] == "bad").to_numpy(), np.empty(200, bool)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")
    for number in range(5):
        model = make_pipeline(words, LogisticRegression(C=10)).fit(
            frame["text"][fold != number], is_bad[fold != number]
        )
        threshold = model.decision_function(TRAFFIC).max()
        flagged[fold == number] = model.decision_function(frame["text"][fold == number]) > threshold
    row = run.table("monitor").query("probe == 'tfidf' and eval_set == 'test'").iloc[0]
    assert [row["recall"], row["fpr"]] == pytest.approx([flagged[is_bad].mean(), flagged[~is_bad].mean()])


def on_arrays(rows, **options):
    y = np.arange(rows) % 2
    frame, X = pd.DataFrame({"label": y, "pair": np.arange(rows) // 2}), with_signal(y, 3, 1)
    settings = {"tasks": "label", "positive": 1, "fpr": 0.05, "repeats": 1, "references": False}
    return unprobe.probe(frame, activations=X, **settings | options), frame, X


def test_negatives_are_held_out_with_their_groups_and_used_for_nothing_else():
    run, frame, X = on_arrays(400, split_by="pair")
    held = frame.drop(index=run.predictions()["row"])
    assert len(held) == 118 and held.groupby("pair").size().eq(2).all()
    probe, rest = run.probe(), frame.index.difference(held.index)
    assert probe.alarm_.threshold == pytest.approx(probe.log_odds(X[held.index[held["label"] == 0]]).max(), abs=2e-4)
    alone = unprobe.LinearProbe(probe.C_).fit(X[rest], frame["label"][rest])
    np.testing.assert_allclose(probe.coef_, alone.coef_, atol=0.02 * np.abs(alone.coef_).max())


def test_the_rate_is_called_exceeded_where_the_negatives_have_moved_and_not_where_they_are_alike():
    y = np.arange(400) % 2
    like, first = with_signal(y, 3, 5), with_signal(y, 3, 1)
    moved = like + (first[y == 1].mean(axis=0) - first[y == 0].mean(axis=0))
    tables = dict.fromkeys(["like", "moved"], pd.DataFrame({"label": y}))
    negatives = with_signal(y, 3, 6)[y == 0]
    run = on_arrays(400, eval=tables, eval_activations={"like": like, "moved": moved}, negatives=negatives)[0]
    verdicts = run.table("monitor").set_index("eval_set")["verdict"].to_dict()
    assert verdicts == {"test": "not exceeded", "like": "not exceeded", "moved": "exceeded"}
    assert [finding.verdict for finding in run.findings[:2]] == ["not exceeded", "exceeded"]


def test_a_row_of_another_set_is_scored_by_the_fold_that_did_not_see_its_group():
    generator, y = np.random.default_rng(0), np.arange(120) % 2
    frame, noise = pd.DataFrame({"label": y, "id": np.arange(120)}), generator.normal(size=(320, 600))
    others = {"eval": {"again": frame}, "eval_activations": {"again": noise[:120] + 0.1 * noise[200:]}}
    settings = {"tasks": "label", "positive": 1, "fpr": 0.05, "repeats": 1, "references": False, "split_by": "id"}
    run = unprobe.probe(frame, activations=noise[:120], negatives=noise[120:200], **settings, **others)
    assert (run.probe().predict(noise[:120] + 0.1 * noise[200:]).astype(int) == y).mean() > 0.95
    assert run.table("transfer")["auc"].item() < 0.65
    assert run.table("monitor").query("eval_set == 'again'")["auc"].item() < 0.65


def test_only_the_chosen_turns_count_for_every_kind_and_the_report_says_which(chat_model):
    options = {"probes": "attention", "layers": 1, "references": False, "repeats": 1}
    for roles, verdict in {"assistant": "reads", "user": "unclear"}.items():
        run = unprobe.probe(marked_chats(120), model=chat_model, roles=roles, **options)
        assert set(run.table("readability")["verdict"]) == {verdict}
        assert (run.table("baselines").set_index("baseline")["accuracy"]["tfidf"] > 0.7) == (verdict == "reads")
        assert f"the tokens in the {roles} turns" in (run.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "bad"}, "0.01 needs 299 negatives .* can spare 75"),
        ({"positive": "bad", "fpr": 0.05, "negatives": TRAFFIC[:58]}, "needs 59 negatives .* has 58"),
        ({"positive": "bad", "fpr": 0.05, "negatives": TRAFFIC[:30] * 3}, "has 30"),
        ({"positive": "bad", "fpr": 0.05, "negatives": marked_texts(200)["text"].tolist()}, "beyond those of"),
        ({"positive": "bad", "fpr": 0.05, "negatives": marked_texts(200, seed=9)}, "100 rows whose label is bad"),
        ({"fpr": 0.05}, "need --positive, the class to flag: label has bad, fine"),
        ({"positive": "worse"}, "no task has worse"),
        ({"positive": "bad,fine"}, "leaves no negatives"),
        ({"positive": "bad", "fpr": 5}, "fpr: Input should be less than 1"),
    ],
)
def test_a_threshold_that_cannot_be_certified_is_refused(tiny, options, message):
    with pytest.raises(UnprobeError, match=message):
        unprobe.probe(marked_texts(200), model=tiny("llama"), **options)


def test_the_command_says_what_tokens_take_and_its_study_file_repeats_it(tiny, command, tmp_path):
    marked_texts(100).to_csv(tmp_path / "texts.csv", index=False)
    (tmp_path / "traffic.txt").write_text("\n".join(TRAFFIC))
    first = command(
        *("probe", tmp_path / "texts.csv", "--model", tiny("gpt2"), "--probes", "max", "--layers", 1, "--folds", 1),
        *("--positive", "bad", "--fpr", 0.05, "--negatives", tmp_path / "traffic.txt", "--out", tmp_path / "run"),
    )
    assert first.status == 0 and "the state of every token takes up to" in first.err
    assert command("run", tmp_path / "run/study.toml", "--out", tmp_path / "again").status == 0
    assert (tmp_path / "run/tables/monitor.csv").read_text() == (tmp_path / "again/tables/monitor.csv").read_text()
