import numpy as np
import pytest
from calibration.planting import planted_run
from decodable import readability_table
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from unprobe import open_run, read_corpus
from unprobe.analyses.probing.verdicts import judged
from unprobe.measure.results import Measurement, best_layer
from unprobe.metrics.auc import auc
from unprobe.metrics.chance import chance_accuracy
from unprobe.metrics.predictions import Predictions, Target, Task
from unprobe.probes.base import DevScore


def target_of(codes, classes=2):
    return Target(slice(None), np.asarray(codes), tuple(map(str, range(classes))), np.arange(len(codes)))


@pytest.mark.parametrize("decimals", [0, 6], ids=["tied", "distinct"])
def test_auc_is_scikit_learns_and_its_interval_a_plain_bootstraps(decimals):
    generator = np.random.default_rng(0)
    y = (generator.random(1500) < 0.2).astype(int)
    scores = (y + generator.normal(size=1500)).round(decimals)
    found = auc(target_of(y), Predictions(scores=scores)).interval
    assert found.value == pytest.approx(roc_auc_score(y, scores), abs=1e-12)
    draws = [roc_auc_score(y[rows], scores[rows]) for rows in generator.integers(1500, size=(300, 1500))]
    assert (found.low, found.high) == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.008)


def test_chance_is_that_of_cohens_kappa():
    y, guesses = np.random.default_rng(0).choice(3, (2, 500), p=[0.6, 0.3, 0.1])
    chance = chance_accuracy(target_of(y, 3), Predictions(classes=guesses)).value
    assert (np.mean(y == guesses) - chance) / (1 - chance) == pytest.approx(cohen_kappa_score(y, guesses))


def test_a_coin_does_not_read_a_test_set_in_which_trains_majority_is_rare():
    generator = np.random.default_rng(0)
    train, test = target_of([0] * 51 + [1] * 49), target_of((generator.random(2000) < 0.8).astype(int))
    coin = Predictions(classes=generator.integers(2, size=2000), losses=np.full(2000, np.log(2)))
    assert judged(Task(train, train, test), coin).verdict == "unclear"


@pytest.mark.parametrize(("slope", "verdict"), [(-1, "inverted"), (0, "unclear")])
def test_a_probe_that_gives_one_answer_is_inverted_if_it_ranks_the_wrong_way(slope, verdict):
    y = np.arange(600) % 2
    scores = slope * y + np.random.default_rng(0).normal(size=600) + 10
    predictions = Predictions(classes=np.ones(600, int), losses=np.ones(600), scores=scores)
    assert judged(Task(*[target_of(y)] * 3), predictions).verdict == verdict


def test_on_a_small_balanced_test_set_a_real_effect_is_seldom_missed_and_noise_seldom_read():
    generator = np.random.default_rng(0)

    def share_read(shift):
        verdicts = []
        for y in generator.integers(2, size=(200, 60)):
            scores = shift * (y - 0.5) + generator.normal(size=60)
            predictions = Predictions(classes=(scores > 0).astype(int), losses=np.ones(60), scores=scores)
            verdicts.append(judged(Task(*[target_of([0, 1])] * 2, target_of(y)), predictions).verdict)
        return verdicts.count("reads") / len(verdicts)

    # That shift gives an accuracy of 75%.
    assert share_read(1.35) > 0.93 and share_read(0) <= 0.025


def test_a_refitted_probe_is_set_beside_the_frequencies_that_it_can_learn(tmp_path):
    y = np.r_[np.arange(400) % 10 == 0, np.arange(200) % 10 > 0].astype(int)
    records = [{"text": str(number), "label": "ab"[code]} for number, code in enumerate(y)]
    corpus = read_corpus({"train": records[:300], "dev": records[300:400], "test": records[400:]})
    X = np.random.default_rng(0).normal(size=(600, 4)) + np.outer(3 * y, np.eye(4)[0])
    run = planted_run(corpus, ["label"], [X], tmp_path, erasers=["leace"])
    (finding,) = (finding for finding in run.findings if "linear only" in finding.claim)
    assert "(majority 10.0%, and the commonest class of test 90.0%)" in finding.evidence


@pytest.mark.parametrize(("informed", "verdict"), [(0.03, "reads"), (0.0, "unclear")])
def test_several_rare_classes_are_judged_by_loss(informed, verdict):
    shares = np.array([0.9, 0.05, 0.05])
    y = np.random.default_rng(0).choice(3, 3000, p=shares)
    chances = (1 - informed) * np.bincount(y)[y] / 3000 + informed
    predictions = Predictions(classes=np.zeros(3000, int), losses=-np.log(chances) + 1e-9)
    found = judged(Task(*[target_of(y, 3)] * 3), predictions)
    assert (found.verdict, found.measure) == (verdict, "loss")


@pytest.mark.parametrize(
    ("settings", "verdict", "words"),
    [
        ({}, "unclear", "label is not clearly linearly decodable"),
        ({"share": 0.05}, "unclear", "label is not clearly linearly decodable"),
        ({"share": 0.05, "shift": 1}, "reads", "by its AUC though not by its accuracy"),
        ({"shift": 1, "test_shift": -1}, "inverted", "is inverted"),
        ({"share": 0.05, "shift": 1, "test_shift": -1}, "inverted", "is inverted"),
    ],
)
def test_known_cases_get_their_sentence(tmp_path, settings, verdict, words):
    assert readability_table(2, tmp_path, **settings)["verdict"].tolist() == [verdict] * 2
    assert words in open_run(tmp_path / "run").findings[0].claim


def test_the_best_layer_is_that_of_dev_and_not_of_test_or_the_last(tmp_path):
    generator, y = np.random.default_rng(0), np.arange(900) % 2
    records = [{"text": str(number), "label": "ab"[code]} for number, code in enumerate(y)]
    corpus = read_corpus({"train": records[:300], "dev": records[300:600], "test": records[600:]})
    shifts = [(1, 1, 5), (3, 3, 2), (1, 1, 1)]
    layers = [generator.normal(size=(900, 4)) + np.outer(np.repeat(shift, 300) * y, np.eye(4)[0]) for shift in shifts]
    run = planted_run(corpus, ["label"], layers, tmp_path, erasers=[])
    assert run.findings[0].claim.startswith("label is linearly decodable, best at layer 2:")
    assert run.table("readability")["is_best"].tolist() == [False, True, False]


def test_where_accuracy_is_at_majority_the_best_layer_is_chosen_by_loss():
    task = Task(*[target_of([0] * 95 + [1] * 5)] * 3)
    clear = DevScore.of(Predictions(classes=task.dev.y, losses=np.zeros(100)), task.dev.y, task.train.y).clear
    readings = {
        0: Measurement(task.test, Predictions(), converged=True, dev=DevScore(0.96, 0.2, clear)),
        1: Measurement(task.test, Predictions(), converged=True, dev=DevScore(0.95, 0.1, clear)),
    }
    assert best_layer(readings) == 1
