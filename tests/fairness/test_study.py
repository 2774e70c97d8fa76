"""`unprobe fair`, on planted vectors and on real tweets."""

import re

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_difference, true_positive_rate
from figures import assert_figures_render
from locations import real
from planted import in_thirds, numbered_texts, run_on, with_signal
from samples import CONTEXT, write_jsonl
from sklearn.linear_model import LogisticRegression

from unprobe import LEACE, Encoder, UnprobeError, open_run, read_corpus
from unprobe.analyses.fairness.report import report_part
from unprobe.report.rows import Tables

ROWS, TEST = 6000, slice(4000, None)
GENERATOR = np.random.default_rng(0)
SIDE, AGE = GENERATOR.integers(2, size=ROWS), GENERATOR.choice(3, ROWS, p=[0.58, 0.4, 0.02])
HIRED = (GENERATOR.random(ROWS) < 0.2 + 0.6 * SIDE) * 1
X = with_signal(np.column_stack([0.4 * HIRED, SIDE, AGE == 1]), 4, seed=1).astype(np.float32)
COLUMNS = {"side": np.array(["=east", "west"])[SIDE], "age": np.array(["young", "old", "<b>"])[AGE]}
RECORDS = numbered_texts(
    np.array(["no", "yes"])[HIRED].tolist(), **{name: own.tolist() for name, own in COLUMNS.items()}
)
CORPUS = in_thirds(RECORDS)


def studied(folder, corpus=CORPUS, **fairness):
    study = {
        "probing": False,
        "fairness": {"task": "label", "protected": ["side"]} | fairness,
    }
    run_on({3: X}, study, folder, corpus)
    return open_run(folder)


def tpr_gap(gold, predicted, groups):
    ranges = [
        MetricFrame(
            metrics=true_positive_rate, y_true=gold == label, y_pred=predicted == label, sensitive_features=groups
        ).difference()
        for label in np.unique(gold)
    ]
    return np.sqrt(np.mean(np.square(ranges)))


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    return studied(tmp_path_factory.mktemp("fair"), erasers=["leace", "conditional", "oracle"])


def test_the_table_is_that_of_scikit_learn_and_fairlearn(run):
    table, C = run.table("fairness").set_index(["eraser", "classifier"]), run.probe().C
    train, sides = slice(3000), SIDE[TEST]
    first = LogisticRegression(C=C).fit(X[train], HIRED[train])
    for name, given in (("leace", None), ("conditional", HIRED[train])):
        erased = LEACE().fit(X[train], SIDE[train], given=given).transform(X)
        np.testing.assert_allclose(run.eraser(name)(X), erased, atol=1e-4)
        refitted = LogisticRegression(C=C).fit(erased[train], HIRED[train])
        arms = {
            ("none", "frozen"): (first, X),
            (name, "frozen"): (first, erased),
            (name, "refitted"): (refitted, erased),
        }
        for arm, (classifier, vectors) in arms.items():
            predicted, row = classifier.predict(vectors[TEST]), table.loc[arm]
            parity = demographic_parity_difference(HIRED[TEST], predicted, sensitive_features=sides)
            expected = [np.mean(predicted == HIRED[TEST]), tpr_gap(HIRED[TEST], predicted, sides), parity]
            assert row[["accuracy", "tpr_gap", "demographic_parity"]].tolist() == pytest.approx(expected, abs=0.012)
            assert row["tpr_gap_low"] < row["tpr_gap"] < row["tpr_gap_high"]


def test_with_unequal_base_rates_plain_erasure_reverses_the_gap_and_conditional_erasure_closes_it(run):
    verdicts = run.table("fairness").set_index(["eraser", "classifier"])["verdict"]
    assert verdicts["none", "frozen"] == "gap" and set(verdicts["conditional"]) == {"narrower"}
    assert set(verdicts["leace"]) <= {"reversed", "wider"}
    assert ["makes things worse" in finding.claim for finding in run.findings[:3]] == [False, True, False]
    assert run.figure("fairness").axes[0].get_ylabel() == "TPR gap"


@pytest.mark.parametrize(("gain", "is_named"), [((0.05, 0.2), False), ((-0.02, 0.1), True), ((-0.2, -0.1), True)])
def test_levelling_down_is_named_only_where_the_last_group_does_not_clearly_gain(run, gain, is_named):
    stored = run._tables.stored
    before = {(row["group"], row["label"]): row["tpr"] for row in stored["group_rates"] if row["eraser"] == "none"}

    def changed(row):
        is_behind = before[row["group"], row["label"]] == min(v for (_, c), v in before.items() if c == row["label"])
        low, high = gain if is_behind else (-0.3, -0.1)
        return row | {"tpr_change": (low + high) / 2, "tpr_change_low": low, "tpr_change_high": high}

    rates = [changed(row) if row["eraser"] == "conditional" else row for row in stored["group_rates"]]
    claim = report_part(Tables(stored | {"group_rates": rates}), run._study, CONTEXT).findings[2].claim
    assert ("levelling down" in claim) == is_named


def test_an_eraser_that_needs_labels_says_so_in_every_table(run):
    for name in ("results", "fairness", "group_rates"):
        table = run.table(name)
        assert table["needs_labels"].tolist() == (table["eraser"] == "oracle").tolist()
    page = re.sub("</?span[^>]*>", "", (run.folder / "report.html").read_text())
    assert page.count("Oracle LEACE") == page.count("Oracle LEACE (needs labels)") > 0
    moved = run.eraser("oracle")(X[:3000], COLUMNS["side"][:3000])
    assert np.abs(moved[SIDE[:3000] == 0].mean(axis=0) - moved[SIDE[:3000] == 1].mean(axis=0)).max() < 1e-4


def test_intersections_are_erased_and_small_groups_are_flagged_and_counted(tiny, tmp_path):
    erasers = ["leace", "covariance:8", "transport:west x old"]
    run = studied(tmp_path, protected=["side", "age"], erasers=erasers)
    first = run.table("fairness").query("eraser == 'none'").set_index("protected")
    predicted = run.probe().predict(X[TEST]) == "yes"
    groups = pd.DataFrame({name: own[TEST] for name, own in COLUMNS.items()})
    for name, columns in {"side": "side", "age": "age", "side x age": ["side", "age"]}.items():
        assert first.loc[name, "tpr_gap"] == pytest.approx(tpr_gap(HIRED[TEST] == 1, predicted, groups[columns]))
    assert first["small_cells"].tolist() == [0, 2, 4] and [run.eraser(name).rank for name in erasers] == [5, 8, None]
    rates = run.table("group_rates").query("eraser == 'none' and protected == 'side x age'")
    assert rates["rows"].sum() == 2000 and set(rates.query("is_small")["group"]) == {"=east x <b>", "west x <b>"}
    assert any("Small groups" in text and "west x <b> with no" in text for text in run.warnings)
    assert "<b>" not in (tmp_path / "report.html").read_text()


def test_a_group_that_train_lacks_is_scored_and_named(tiny, tmp_path):
    records = [each | {"side": "north"} if at >= 5900 else each for at, each in enumerate(RECORDS)]
    run = studied(tmp_path, in_thirds(records), erasers=["quadratic"])
    assert set(run.table("fairness")["rows"]) == {2000} and "north" in set(run.table("group_rates")["group"])
    assert any("which train lacks: north" in text for text in run.warnings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protected": ["label"]}, "both the task and protected"),
        ({"protected": ["colour"]}, "colour"),
        ({"positive": ["maybe"]}, "label is never 'maybe'"),
        ({"positive": ["yes", "no"]}, "label is always"),
        ({"erasers": ["transport:south"]}, "side has no such class"),
        ({"erasers": ["covariance:49"]}, "must be from 1 to 48"),
        ({"erasers": ["covariance:many"]}, "comes its rank"),
        ({"erasers": ["leace:3"]}, "takes no setting"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tiny, tmp_path, settings, message):
    with pytest.raises(UnprobeError, match=message):
        studied(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_verb_merges_classes_leaves_out_rows_and_repeats(tiny, tmp_path, command):
    records = [each | {"split": "train" if at < 300 else "test"} for at, each in enumerate(RECORDS[:500])]
    corpus, out = write_jsonl(tmp_path / "people.jsonl", records), tmp_path / "run"
    options = ["--task", "age", "--positive", "old,<b>", "--protected", "side", "--where", "label=yes"]
    assert command("fair", corpus, "--model", tiny("bert"), *options, "--out", out).status == 0
    table = open_run(out).table("group_rates")
    assert set(table["label"]) == {"young", "<b> or old"} and set(table["layer"]) == {3}
    assert table.query("eraser == 'none'")["rows"].sum() == HIRED[300:500].sum()
    assert command("run", out / "study.toml", "--out", tmp_path / "again").status == 0
    pd.testing.assert_frame_equal(open_run(tmp_path / "again").table("group_rates"), table)


def test_real_tweets_give_fairlearns_figures_and_are_never_quoted(tmp_path, command):
    tweets = pd.read_csv(real("tweets-dialect") / "tweets.csv").query("dialect in ('aae', 'white')")
    tweets = pd.concat([tweets.sample(900, random_state=0)] * 2).iloc[:1000]
    tweets.assign(split=["train"] * 600 + ["test"] * 400).to_csv(path := tmp_path / "tweets.csv", index=False)
    model = "sentence-transformers/all-MiniLM-L6-v2"
    options = ["--task", "label", "--protected", "dialect", "--positive", "hate,offensive", "--pooling", "model"]
    printed = command("fair", path, "--model", model, *options, "--out", out := tmp_path / "run")
    run, corpus = open_run(out), read_corpus(path)
    erased = run.eraser("leace")(Encoder(model, pooling="model").encode(corpus)[6, "test"])
    gold, predicted = corpus.labels("label", "test") == "neither", run.probe().predict(erased) == "neither"
    found = run.table("fairness").query("eraser == 'leace' and classifier == 'frozen'")["tpr_gap"].item()
    assert found == pytest.approx(tpr_gap(gold, predicted, corpus.labels("dialect", "test")))
    written = [path.read_text() for path in out.rglob("*") if path.suffix in (".html", ".json", ".csv", ".tex")]
    everything = " ".join([printed.out, printed.err, *written])
    assert "a near copy in train" in everything
    assert sum(text[:20] in everything for text in tweets["text"] if len(text) >= 20) == 0


def test_its_figures_render(run):
    assert_figures_render(run)
