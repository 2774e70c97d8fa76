"""The erasers that go past the classes' means, in studies."""

import numpy as np
import pytest
from planted import in_thirds, numbered_texts, run_on, with_signal

from unprobe import QuadraticLEACE, UnprobeError, open_run, run_study

SIDE = np.random.default_rng(0).integers(2, size=3000)
NAMES = np.array(["left", "right"])[SIDE]
X = with_signal(SIDE, 3, seed=1).astype(np.float32)
X[:, 2:5] *= 1 + 4 * SIDE[:, None]
CORPUS = in_thirds(numbered_texts(NAMES.tolist()))


def test_a_study_audits_each_with_its_mlp_and_marks_those_that_need_labels(tiny, tmp_path):
    erasers = ["leace", "covariance:4", "oracle", "quadratic", "transport"]
    study = {"tasks": ["label"], "layers": [1], "erasers": erasers, "seeds": [0]}
    results = run_on({1: X}, study | {"probes": ["mlp"], "references": False}, tmp_path, CORPUS)
    run = open_run(tmp_path)
    audits = run.table("audits").set_index("eraser")
    assert (audits["mlp_accuracy"] > 0.8).tolist() == [True, False, True, False, False]
    assert audits["needs_labels"].tolist() == [False, False, True, True, True]
    assert set(results.query("needs_labels")["matched"].dropna()) == set(erasers[2:])
    expected = QuadraticLEACE().fit(X[:1500], NAMES[:1500]).transform(X, NAMES)
    np.testing.assert_allclose(run.eraser("quadratic")(X, NAMES), expected, atol=1e-4)
    labels = [line.get_label() for line in run.figure("audit").axes[0].lines]
    assert "Quadratic LEACE of label (needs labels)" in labels and "Covariance projection at rank 4 of label" in labels


def test_inside_a_model_only_the_projection_goes(tiny, tmp_path):
    amnesic = {"concepts": ["label"], "layers": [1], "seeds": [0], "max_sentences": 20, "recovery": False}
    study = {"model": {"name": tiny("gpt2")}, "probing": False, "tasks": ["label"]}
    run_study(study | {"amnesic": amnesic | {"erasers": ["covariance:3"]}}, tmp_path, corpus=CORPUS)
    assert open_run(tmp_path).eraser().rank == 3
    with pytest.raises(UnprobeError, match="needs an eraser that gives a projection"):
        run_study(study | {"amnesic": amnesic | {"erasers": ["quadratic"]}}, tmp_path, corpus=CORPUS)
