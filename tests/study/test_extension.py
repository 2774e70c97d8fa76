"""The architecture page's claim: a metric, a kind of probe or an eraser is one definition and one line in a table."""

import numpy as np
import pytest
from samples import tagged_sentences
from scipy.special import softmax
from sklearn.metrics import accuracy_score

from unprobe import Encoder, MeanProjection, UnprobeError, open_run, read_corpus, run_study
from unprobe.erasers.base import Eraser
from unprobe.erasers.methods import METHODS, Method
from unprobe.jobs import running
from unprobe.metrics.catalogue import METRICS
from unprobe.metrics.estimate import resampled_mean
from unprobe.probes.base import Classifier
from unprobe.probes.kinds import PROBES
from unprobe.saved import Saved

CORPUS = read_corpus(tagged_sentences())


@pytest.fixture
def study(tiny):
    return {"model": {"name": tiny("bert")}, "layers": [2], "erasers": [], "seeds": [0], "references": False}


def gold_probability(target, predictions):
    return None if predictions.losses is None else resampled_mean(np.exp(-predictions.losses), target)


def test_a_new_metric_needs_no_refit(study, tiny, tmp_path, monkeypatch):
    study |= {"erasers": ["leace"], "amnesic": {"concepts": ["kind"], "layers": [2], "modes": ["unmasked"]}}
    run_study(study, tmp_path, corpus=CORPUS)
    monkeypatch.setitem(METRICS, "gold_probability", gold_probability)
    monkeypatch.setattr(running, "run_and_store", lambda *_: pytest.fail("A job ran again."))
    results = run_study(study, tmp_path, corpus=CORPUS)
    assert results["gold_probability_low"].notna().all() and "lm-unmasked" in set(results["task"])
    probe, gold = open_run(tmp_path).probe("kind"), CORPUS.labels("kind", "test")
    chances = probe.predict_proba(Encoder(tiny("bert")).encode(CORPUS, [2])[2, "test"])
    expected = chances[np.arange(len(gold)), np.searchsorted(probe.classes_, gold)].mean()
    assert results["gold_probability"][0] == pytest.approx(expected, abs=1e-5)


class NearestMean(Classifier):
    kind, title = "nearest-mean", "nearest-mean probe"

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.stack([np.asarray(X.tolist())[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        return softmax(-np.square(np.asarray(X.tolist())[:, None] - self.means_).sum(axis=2), axis=1)


def test_a_new_kind_of_probe_is_studied_reported_and_saved(study, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(PROBES, NearestMean.kind, NearestMean)
    results = run_study(study | {"probes": ["nearest-mean"]}, tmp_path, corpus=CORPUS)
    assert results["probe"].tolist() == ["linear", "linear", "nearest-mean", "nearest-mean"]
    run = open_run(tmp_path)
    assert sum("decodable by a nearest-mean probe" in finding.claim for finding in run.findings) == 2
    probe, X = run.probe("kind", kind="nearest-mean"), Encoder(tiny("bert")).encode(CORPUS, [2])[2, "test"]
    predicted = probe.classes_[probe.predict_proba(X).argmax(axis=1)]
    assert accuracy_score(CORPUS.labels("kind", "test"), predicted) == results["accuracy"][2]


def test_a_new_eraser_serves_studies_amnesic_probing_and_the_report(study, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "novel", Method("Novel", MeanProjection, exact=True))
    amnesic = {"concepts": ["kind"], "erasers": ["novel"], "layers": [2], "modes": ["unmasked"], "recovery": False}
    run_study(study | {"erasers": ["novel"], "amnesic": amnesic}, tmp_path, corpus=CORPUS)
    run = open_run(tmp_path)
    assert run.eraser("novel", "kind").rank == 3 and len(run.table("verdicts")) == 2
    assert sum("Novel of kind" in str(finding) for finding in run.findings) == 3
    assert "Novel" in [line.get_label() for line in run.figure("accuracy_by_layer").axes[0].lines]


class CentreEachClass(Eraser):
    """Its edit is no projection, and needs each row's label."""

    rank, needs_labels = None, True

    def fit(self, X, y):
        self.means_ = np.stack([np.asarray(X.tolist())[y == code].mean(axis=0) for code in range(y.max() + 1)])
        return self

    def _edit(self):
        return self

    def __call__(self, x, labels=None):
        means = self.means_[labels].astype(np.float32)
        return x - (means if isinstance(x, np.ndarray) else x.new_tensor(means))

    def save(self, path):
        Saved("class means", {"means": self.means_}, {}).write(path)


def test_an_eraser_need_not_be_a_projection(study, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "oracle", Method("Oracle", CentreEachClass, projects=False))
    results = run_study(study | {"erasers": ["oracle"]}, tmp_path, corpus=CORPUS)
    rest, removed = results.query("eraser == 'oracle' and erased == 'kind' and task == 'kind'").to_dict("records")
    assert rest["accuracy"] == rest["majority"] and removed["accuracy"] > 0.95
    assert "random" not in set(results["eraser"])
    with pytest.raises(UnprobeError, match="needs an eraser that gives a projection"):
        run_study(study | {"amnesic": {"concepts": ["kind"], "erasers": ["oracle"]}}, tmp_path, corpus=CORPUS)
