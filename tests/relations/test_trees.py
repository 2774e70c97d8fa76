import re

import numpy as np
import pytest
from figures import assert_figures_render
from locations import real
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr
from treebanks import MOST_WORDS, random_heads, tree_vectors, write_conllu

import unprobe
from unprobe import StructuralProbe, UnprobeError
from unprobe.metrics.trees import as_chain, scored, squared_distances, tree_distances

TREES = random_heads(300)
X = tree_vectors(TREES)


def true_distances(heads):
    words = np.flatnonzero(heads)
    edges = csr_array((np.ones(len(words)), (words, np.array(heads)[words] - 1)), shape=(len(heads),) * 2)
    return shortest_path(edges, directed=False)


def as_rows(heads, punctuation=()):
    return np.array([(at, head, at in punctuation) for at, head in enumerate(heads, 1)])


def test_distances_the_spanning_tree_and_the_correlation_are_scipys():
    generator = np.random.default_rng(0)
    for heads in [*TREES[:20], list(range(40))]:
        true = true_distances(heads)
        assert np.array_equal(tree_distances(np.array(heads)), true)
        guessed = true + squared_distances(generator.normal(size=(len(heads), 2)))
        edges = minimum_spanning_tree(guessed).toarray() > 0
        found = scored([guessed], as_rows(heads))
        assert np.nansum(found.credit) == (edges & (true == 1)).sum()
        expected = [spearmanr(*pair).statistic for pair in zip(guessed, true, strict=True)]
        np.testing.assert_allclose(found.correlations, expected, atol=1e-9)


def test_punctuation_is_neither_an_edge_nor_in_a_chains_way():
    # "Well , dogs bark ." has two edges, both to "bark". The chain has Well-dogs and dogs-bark.
    credit = as_chain(as_rows([4, 1, 4, 0, 4], punctuation=(2, 5))).credit
    np.testing.assert_array_equal(credit, [0, np.nan, 1, np.nan, np.nan])


def test_the_probe_finds_a_planted_metric_among_louder_noise_and_is_saved(tmp_path):
    probe, new = StructuralProbe(rank=16).fit(X, TREES), random_heads(50, seed=1)
    probe.save(tmp_path / "probe.safetensors")
    assert unprobe.load(tmp_path / "probe.safetensors").score(tree_vectors(new, 1), new) > 0.98 and probe.converged_
    with pytest.raises(UnprobeError, match="Sentence 0 of y is no tree, as word 1 is its own ancestor"):
        StructuralProbe().fit(X[:3], [[2, 1, 0]])


@pytest.mark.parametrize(("arrays", "verdict"), [(X, "reads"), (np.random.default_rng(0).permutation(X), "unclear")])
def test_only_vectors_that_hold_the_tree_get_the_verdict(tmp_path, arrays, verdict):
    run = unprobe.probe(write_conllu(tmp_path / "a.conllu", TREES), activations={3: arrays}, probes="structural")
    assert [finding.verdict for finding in run.findings] == [verdict]
    assert run.results["uuas"].item() == pytest.approx(run.predictions()["is_found"].mean())


@pytest.mark.cross_validates
def test_a_models_probe_has_its_baselines_folds_other_sets_drawing_and_apply(tiny, tmp_path):
    path, other = (write_conllu(tmp_path / f"{seed}.conllu", random_heads(60, seed), seed) for seed in (0, 1))
    options = {"probes": "structural", "layers": 2, "examples": 2, "eval": {"other": other}, "folds": 2, "repeats": 1}
    run = unprobe.probe(path, model=tiny("bert"), **options)
    rows = run.table("trees")[["eval_set", "source", "layer"]].fillna(-1).to_numpy().tolist()
    assert rows[:4] == [["test", "model", 2], ["test", "model", 0], ["test", "untrained", 2], ["test", "chain", -1]]
    applied = unprobe.apply(run, other)
    assert applied["prediction"].tolist() == run.predictions(eval_set="other")["prediction"].tolist()
    (plain := tmp_path / "plain.txt").write_text("The dog chased the cat.\n")
    with pytest.raises(UnprobeError, match=r"reads single words, and plain\.txt holds whole texts"):
        unprobe.apply(run, plain)
    assert len(unprobe.apply(run, [{"tokens": ["The", "dog", "chased", "the", "cat"]}])) == 5
    assert run.figures == ["trees", "tree_examples"]
    assert_figures_render(run)


def test_a_rerun_without_examples_leaves_no_drawn_sentence_in_the_folder(tmp_path):
    path = write_conllu(tmp_path / "a.conllu", TREES)
    for examples in (2, 0):
        unprobe.probe(path, activations={3: X}, probes="structural", examples=examples, out=tmp_path / "run")
        assert bool(list((tmp_path / "run").rglob("tree_examples*"))) == bool(examples)


def test_only_an_erasure_of_the_trees_own_directions_costs_it(tmp_path):
    # Each class of upos has one of the tree's columns on. xpos has a column of the noise.
    generator = np.random.default_rng(0)
    upos = [f"t{generator.choice(np.flatnonzero(row))}" if row.any() else "root" for row in X[:, :MOST_WORDS]]
    path = write_conllu(tmp_path / "a.conllu", TREES, upos=upos, xpos=np.where(X[:, -1] > 0, "high", "low"))
    wide = np.hstack([X, generator.normal(size=(len(X), 40))]).astype(np.float32)
    options = {"tasks": "upos,xpos", "erasers": "leace", "seeds": 0, "references": False}
    run = unprobe.run(path, activations={1: wide}, probes="structural", **options)
    assert run.table("tree_costs").set_index("erased")["verdict"].to_dict() == {
        "upos": "costs",
        "xpos": "no clear cost",
    }
    assert set(run.results.query("task == 'tree'")["eraser"]) == {"none", "leace", "random", "shuffled"}
    # Left to dev, the fit that has lost the tree would stop sooner than the others.
    jobs = "".join(job.read_text() for job in run.folder.glob("jobs/*.json"))
    steps = re.findall(r'"steps": ?(\d+)', jobs)
    assert len(steps) == 7 and len(set(steps)) == 1
    assert_figures_render(run)


@pytest.mark.parametrize(("heads", "why"), [([2, 1, 0], "word 1 is its own ancestor"), ([0, 0, 1], "it has 2 roots")])
def test_heads_that_are_no_tree_are_refused_with_their_line_only_where_they_are_used(tmp_path, tiny, heads, why):
    path = write_conllu(tmp_path / "a.conllu", [[0, 1], heads, *TREES[:30]])
    assert unprobe.read_corpus(path).tasks
    for options in ({"probes": "structural"}, {"arcs": True}):
        with pytest.raises(UnprobeError, match=f"a.conllu, line 4: .* no tree, as {why}"):
            unprobe.probe(path, model=tiny("bert"), **options)


@pytest.mark.slow
def test_no_seed_stops_training_early_on_a_real_treebank():
    options = {"model": "sentence-transformers/all-MiniLM-L6-v2", "layers": 3, "references": False}
    runs = [unprobe.probe(real("ud-english-ewt"), probes="structural", seeds=seed, **options) for seed in range(5)]
    assert np.ptp([run.results["uuas"].item() for run in runs]) < 0.01
