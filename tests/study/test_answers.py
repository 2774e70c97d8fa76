import numpy as np
import pandas as pd
import pytest
from estimates import verdict_for
from locations import real
from planted import planted_study

from unprobe import read_corpus, run_study
from unprobe.analyses.labels import baselines, label_overlap
from unprobe.analyses.separability.verdicts import Evidence, verdict_on
from unprobe.measure.rows import Rows
from unprobe.metrics.estimate import Estimate


# Three directions of four overlap by 75%, which so small a space cannot tell from the line at 80%.
@pytest.mark.parametrize(("shared", "verdict"), [(0, "separable"), (3, "inconclusive"), (4, "inseparable")])
def test_planted_subspaces_get_their_verdict(tiny, tmp_path, shared, verdict):
    results = planted_study(tmp_path, shared)
    assert pd.read_csv(tmp_path / "run/tables/separability.csv")["verdict"].tolist() == [verdict] * 2
    words = "The test set is inconclusive" if verdict == "inconclusive" else f"is linearly {verdict} from"
    assert (tmp_path / "run/report.html").read_text().partition("<nav")[0].count(words) == 2
    plain = pd.read_csv(tmp_path / "run/tables/verdicts.csv")["verdict"]
    assert plain.tolist() == ["costly" if shared else "separable"] * 2
    angles = pd.read_csv(tmp_path / "run/tables/angles.csv")
    assert (angles["degrees"] < 30).sum() == shared
    controls = results[results["eraser"].isin(["random", "shuffled"])]
    assert set(controls["directions_removed"]) == {5} and len(controls) == 16


def test_codes_that_share_half_their_directions_are_partly_shared(tiny, tmp_path):
    planted_study(tmp_path, shared=2)
    table = pd.read_csv(tmp_path / "run/tables/separability.csv").set_index("erased")
    assert table["verdict"]["two"] == "partly shared" and table["verdict"]["one"] not in ("separable", "inseparable")
    assert (table["relative_overlap_low"] < 0.5).all() and (table["relative_overlap_high"] > 0.5).all()


def test_nothing_is_fitted_or_chosen_on_test(tiny, tmp_path):
    def scramble(X, test):
        X[test] = X[test][::-1] * 5
        return X

    honest = planted_study(tmp_path / "a", 2, erasers=["inlp", "conditional"], seeds=[0])
    scrambled = planted_study(tmp_path / "b", 2, scramble, erasers=["inlp", "conditional"], seeds=[0])
    chosen = ["C", "directions_removed", "dev_accuracy"]
    pd.testing.assert_frame_equal(honest[chosen], scrambled[chosen])
    assert honest["accuracy"].max() > 0.7 > 0.3 > scrambled["accuracy"].max()


@pytest.mark.parametrize(
    ("after", "random", "lead", "verdict"),
    [(0.83, 0.9, 0.5, "inconclusive"), (0.2, 0.2, 0.5, "unreadable"), (0.9, 0.9, 0.0, "unreadable")],
)
def test_doubtful_cases_get_no_verdict(after, random, lead, verdict):
    assert verdict_for(after, random, random, lead) == verdict


def test_losing_no_row_of_a_small_test_set_does_not_show_separability():
    def verdict(rows):
        after, majority = (Estimate(np.full(1001, value)).bounded(rows=rows, clusters=rows) for value in (0.3, 0.2))
        return verdict_on(Evidence(after, after, after, majority, erased_margin=Estimate(np.full(1001, 0.5))))

    assert (verdict(rows=200), verdict(rows=2000)) == ("inconclusive", "separable")


def test_baselines_and_overlap_of_known_labels():
    train = [{"tokens": list("abcd"), "fine": list("wxyz"), "coarse": list("ppqq")}] * 3
    test = [{"tokens": list("abcn"), "fine": list("wxyU"), "coarse": list("ppqq")}]
    labels = Rows.of(read_corpus({"train": train, "dev": train, "test": test}), ["fine", "coarse"])
    found = {(row.task, row.baseline): row.metrics["accuracy"].value for row in baselines(labels, by_word=True)}
    assert (found["fine", "majority"], found["fine", "word"], found["coarse", "tag"]) == (0.25, 0.75, 0.75)
    (overlap,) = label_overlap(labels)
    assert (overlap.mutual_information, overlap.first_entropy) == pytest.approx((1, 2))


def test_the_papers_majority_baselines():
    labels = Rows.of(read_corpus(real("paper-gold")), ["ccg", "sem"])
    found = [row.metrics["accuracy"].value for row in baselines(labels, True) if row.baseline == "majority"]
    assert found == pytest.approx([0.2293, 0.1657], abs=5e-5)


def test_a_refused_splince_is_a_warning_and_not_a_result(tiny, tmp_path):
    words = [["a", "dog", "ran"], ["ran", "dog", "a", "a"]]
    records = [{"tokens": w, "one": w, "two": [str(x == "a") for x in w]} for w in words * 20]
    study = {"model": {"name": tiny("bert")}, "layers": [1], "erasers": ["splince"]}
    results = run_study(study, tmp_path, corpus=read_corpus(records))
    assert results.query("eraser != 'shuffled'")[["eraser", "task"]].values.tolist() == [
        ["none", "one"],
        ["none", "two"],
    ]
    assert "SPLINCE has no solution" in (tmp_path / "report.html").read_text()
