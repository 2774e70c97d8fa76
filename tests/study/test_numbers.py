"""Studies of numeric tasks."""

import numpy as np
import pytest
from figures import assert_figures_render
from samples import tagged_sentences
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from unprobe import Encoder, RidgeProbe, UnprobeError, open_run, read_corpus, run_study

NOISE = np.random.default_rng(0)
CORPUS = read_corpus(
    [
        record
        | {"position": [at + 0.5 for at in range(len(record["tokens"]))]}
        | {"noise": NOISE.normal(size=len(record["tokens"])).tolist()}
        | {
            "letters": [
                len(word) if kind != "V" else None for word, kind in zip(record["tokens"], record["kind"], strict=True)
            ]
        }
        for record in tagged_sentences(400)
    ]
)


@pytest.fixture
def study(tiny):
    return {"model": {"name": tiny("bert")}, "layers": [0, 2], "seeds": [0], "references": False}


def test_figures_agree_with_scikit_learn_and_noise_is_not_read(study, tiny, tmp_path):
    study |= {"numeric": ["Position", "noise"], "references": True}
    results, run = run_study(study, tmp_path, corpus=CORPUS), open_run(tmp_path)
    assert_figures_render(run)
    vectors = Encoder(tiny("bert")).encode(CORPUS, [2])
    X, X_test = (np.asarray(vectors[2, split], float) for split in ("train", "test"))
    y, y_test = (CORPUS.column("position", split).astype(float) for split in ("train", "test"))
    own = results.query("layer == 2 and task == 'position' and keep == 'rest'")
    before, after = own.query("eraser == 'none'").iloc[0], own.query("eraser == 'leace' and erased == 'noise'").iloc[0]
    erase, probe = run.eraser("leace", "noise", 2), run.probe("position", 2)
    assert isinstance(probe, RidgeProbe) and probe.score(X_test, y_test) == pytest.approx(before["r2"])
    assert before["r2"] == pytest.approx(Ridge(probe.alpha).fit(X, y).score(X_test, y_test), abs=1e-4)
    assert after["r2"] == pytest.approx(Ridge(probe.alpha).fit(erase(X), y).score(erase(X_test), y_test), abs=1e-4)
    erased, of_the_mean = own.query("eraser == 'leace' and erased == 'position'"), np.full(len(y_test), y.mean())
    assert before["r2"] > 0.3 and erased["r2"].iloc[0] == pytest.approx(r2_score(y_test, of_the_mean), abs=1e-3)
    assert results["accuracy"].isna().all() and "inlp" not in set(results["eraser"])
    verdicts = run.table("regression").groupby("task")["verdict"]
    assert set(verdicts.get_group("noise")) == {"unclear"} and run.findings[0].claim.startswith(
        "position is linearly decodable"
    )
    assert set(run.table("regression")["source"]) == {"model", "untrained", "words"}
    costs = run.table("numeric_costs")
    assert costs["share_lost"].isna().all() and set(costs["withheld"]) == {"unreadable"}


def test_numbers_beside_classes_and_with_gaps(study, tmp_path):
    study |= {"tasks": ["kind", "place"], "numeric": ["position", "letters"], "ignore_labels": [""], "layers": [2]}
    study |= {"erasers": ["inlp", "leace", "conditional", "mean"], "references": True}
    results, run = run_study(study, tmp_path, corpus=CORPUS), open_run(tmp_path)
    assert set(results.query("task == 'letters'")["rows"]) == {np.sum(CORPUS.labels("kind", "test") != "V")}
    assert (results["r2"].isna() == results["task"].isin(["kind", "place"])).all()
    lost = run.table("numeric_costs").query("eraser == 'leace'").set_index(["erased", "task"])["share_lost"]
    # `place` is a function of the position, and `kind` is independent of it.
    assert lost["position", "place"] > 0.2 > 0.05 > abs(lost["position", "kind"])
    assert set(run.table("separability")["task"]) == set(run.table("verdicts")["task"]) == {"kind", "place"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ["position"], "numeric": ["position"], "erasers": ["inlp"]}, "inlp is for classes"),
        ({"tasks": ["kind"], "probes": ["ridge"]}, "--numeric"),
        ({"numeric": ["letters"]}, r"record \d+: no value for letters"),
        ({"numeric": ["position"], "amnesic": {"concepts": ["position"]}}, "Amnesic probing needs classes"),
        ({"tasks": ["position"], "numeric": ["position"], "where": ["position=0.5"]}, "position is always 0.5"),
    ],
)
def test_what_numbers_cannot_do_is_refused(study, tmp_path, settings, message):
    with pytest.raises(UnprobeError, match=message):
        run_study(study | settings, tmp_path, corpus=CORPUS)
