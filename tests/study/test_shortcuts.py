"""A study's shared work, warm starts and sampled steps give what one cold, dense solve for each probe does."""

import numpy as np
import pytest
import torch
from calibration.planting import planted_run
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unprobe import LinearProbe, RandomProjection, read_corpus
from unprobe.edits.projection import coordinates
from unprobe.probes.features import Features
from unprobe.probes.fitting import fit_converged, start_like
from unprobe.probes.objective import Objective

TRAIN, TEST, WIDTH = slice(6000), slice(-2000, None), 40


def two_tasks():
    generator = np.random.default_rng(0)
    one = generator.integers(5, size=8500)
    tags = {"one": one, "two": (one + generator.integers(2, size=len(one))) // 3}
    codes = sum(generator.normal(size=(5, WIDTH))[column] for column in tags.values())
    mixing = np.eye(WIDTH) + 0.3 * generator.normal(size=(WIDTH, WIDTH))
    return ((0.6 * codes + generator.normal(size=codes.shape)) @ mixing + 2).astype(np.float32), tags


def test_every_probe_of_a_study_is_that_of_a_cold_dense_solve(tmp_path):
    X, tags = two_tasks()
    records = [{"text": str(row), **{task: f"c{tags[task][row]}" for task in tags}} for row in range(len(X))]
    corpus = read_corpus({"train": records[TRAIN], "dev": records[6000:6500], "test": records[TEST]})
    run = planted_run(corpus, list(tags), [X], tmp_path, erasers=["inlp", "leace", "conditional"])
    rows = run.results.query("eraser != 'shuffled'").to_dict("records")
    assert {row["eraser"] for row in rows} == {"none", "inlp", "leace", "conditional", "random"}
    for row in rows:
        seen, y = X.astype(float), tags[row["task"]]
        if row["eraser"] == "random":
            seen = RandomProjection(int(row["directions_removed"]), seed=row["seed"]).fit_transform(seen)
        elif row["eraser"] != "none":
            edit = run.eraser(row["eraser"], row["erased"], layer=1)
            seen = edit(seen) if row["keep"] == "rest" else edit.removed(seen)
        cold = LogisticRegression(C=row["C"], solver="newton-cholesky", tol=1e-9).fit(seen[TRAIN], y[TRAIN])
        assert row["accuracy"] == pytest.approx(cold.score(seen[TEST], y[TEST]), abs=0.003), row
        assert row["cross_entropy"] == pytest.approx(log_loss(y[TEST], cold.predict_proba(seen[TEST])), rel=0.02), row


@pytest.mark.parametrize("has_dead_column", [False, True])
@pytest.mark.parametrize("task", ["one", "two"])
def test_a_warm_start_is_already_near_the_optimum(task, has_dead_column):
    X, tags = two_tasks()
    X[:, -1] *= 1e-33 if has_dead_column else 1
    probe, y = LinearProbe().fit(X, tags[task]), tags[task]
    features = Features(X, None if has_dead_column else coordinates(RandomProjection(2).fit(X).projection_))
    objective = Objective(features, torch.from_numpy(y), 20 if task == "two" else 10)
    best = objective.at(fit_converged(features, y, 0.1).solution.weights).value
    start = objective.at(start_like(features, probe.coef_, probe.intercept_)).value
    assert start - best < 0.02 * (objective.at_prior().value - best)
