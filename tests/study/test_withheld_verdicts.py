"""Cases in which no verdict may be given, beside those in which scale must change none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from estimates import verdict_for
from planted import planted_study

from unprobe import UnprobeError, read_corpus, run_study
from unprobe.probes import fitting


def verdicts(folder):
    return pd.read_csv(folder / "run/tables/verdicts.csv")["verdict"].tolist()


@pytest.mark.parametrize(
    ("after", "shuffled", "verdict"),
    [
        (0.2, 0.2, "not specific"),
        (0.2, 0.3, "not specific"),
        (0.6, 0.6, "not specific"),
        (0.6, None, "not specific"),
        (0.2, 0.85, "inseparable"),
        (0.6, 0.85, "partly shared"),
        (0.9, 0.5, "separable"),
    ],
)
def test_damage_that_shuffled_labels_do_too_earns_no_verdict(after, shuffled, verdict):
    assert verdict_for(after, shuffled=shuffled) == verdict


@pytest.mark.parametrize(
    "alter",
    [
        lambda X, _: X * 1e-3,
        lambda X, _: X * 1e3,
        lambda X, _: X / np.linalg.norm(X, axis=1, keepdims=True),
        lambda X, _: X * np.r_[1e-33, 1e-20, 1e-9, np.ones(45)],
    ],
    ids=["small", "large", "unit length", "dead dimensions"],
)
def test_separate_codes_are_separable_at_any_scale(tiny, tmp_path, alter):
    results = planted_study(tmp_path, 0, alter, seeds=[0])
    assert verdicts(tmp_path) == ["separable"] * 2
    assert results.query("eraser == 'leace' and keep == 'rest' and erased != task")["accuracy"].min() > 0.7


def test_a_probe_that_did_not_converge_earns_no_verdict(tiny, tmp_path, monkeypatch):
    solve = fitting.solve
    monkeypatch.setattr(fitting, "solve", lambda *problem: replace(solve(*problem), converged=False))
    planted_study(tmp_path, 0, seeds=[0])
    page = (tmp_path / "run/report.html").read_text()
    assert verdicts(tmp_path) == ["not converged"] * 2
    assert "no verdict on decoding one: a probe behind it did not converge" in page and "one is linearly" not in page


def test_vectors_with_fewer_live_dimensions_than_classes_collapse(tiny, tmp_path):
    planted_study(tmp_path, 2, lambda X, _: X * (np.arange(48) < 4), seeds=[0])
    assert verdicts(tmp_path) == ["collapsed"] * 2


def test_a_constant_layer_earns_no_verdict_and_alone_is_an_error(tiny, tmp_path):
    pairs = np.random.default_rng(0).choice(["dog", "cat"], (200, 2)).tolist()
    corpus = read_corpus([{"text": f"{a} saw {b} {n}", "one": a, "two": b} for n, (a, b) in enumerate(pairs)])
    study = {"model": {"name": tiny("bert"), "pooling": "first"}, "erasers": ["leace"], "seeds": [0]}
    run_study(study | {"layers": [0, 2]}, tmp_path / "run", corpus=corpus)
    assert [verdict == "constant" for verdict in verdicts(tmp_path)] == [True, True, False, False]
    with pytest.raises(UnprobeError, match="Every training vector is the same at layer 0"):
        run_study(study | {"layers": [0]}, tmp_path / "run", corpus=corpus)
    assert (tmp_path / "run/report.html").exists()
