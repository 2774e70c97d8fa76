import re

import numpy as np
import pytest
import torch
import transformers
from samples import corpus_of, tagged_sentences
from sklearn.linear_model import LogisticRegression

from unprobe import Encoder, UnprobeError, open_run, read_corpus, run_study
from unprobe.corpus.corpus import plain_texts
from unprobe.measure.baselines import word_vectors
from unprobe.measure.rows import Rows
from unprobe.models.loading.source import ModelSource


@pytest.mark.parametrize("name", ["bert", "gpt2", "t5"])
def test_an_untrained_encoder_is_the_architecture_as_its_seed_draws_it(tiny, tmp_path, name):
    corpus = corpus_of(["a", "dog", "ran"])

    def vectors(cache, **settings):
        return np.array(Encoder(tiny(name), cache=tmp_path / cache, **settings).encode(corpus, [3])[3, "train"])

    trained, first, other = vectors("a"), vectors("a", untrained=True, seed=1), vectors("a", untrained=True, seed=2)
    assert np.array_equal(first, vectors("b", untrained=True, seed=1)) and np.array_equal(trained, vectors("b"))
    assert np.abs(first - trained).max() > 0.1 and np.abs(first - other).max() > 0.1
    with torch.random.fork_rng():
        torch.manual_seed(1)
        expected = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(tiny(name)))
    before, found = torch.random.get_rng_state(), Encoder(tiny(name), untrained=True, seed=1).model
    assert torch.equal(before, torch.random.get_rng_state())
    assert all(torch.equal(a, b) for a, b in zip(found.parameters(), expected.parameters(), strict=True))


def test_a_seed_for_a_trained_model_is_refused(tiny):
    with pytest.raises(UnprobeError, match="needs untrained=True"):
        Encoder(tiny("bert"), seed=1)


def test_a_real_models_own_embedding_can_be_untrained():
    texts = ["A dog barks.", "A puppy is barking.", "Shares fell sharply."]
    records = [{"text": text, "label": "a"} for text in texts]
    corpus, name = (
        read_corpus(dict.fromkeys(["train", "dev", "test"], records)),
        "sentence-transformers/all-MiniLM-L6-v2",
    )
    trained, untrained = (Encoder(name, pooling="model", untrained=u).encode(corpus)[6, "test"] for u in (False, True))
    assert np.allclose(np.linalg.norm(untrained, axis=1), 1) and np.abs((trained * untrained).sum(axis=1)).max() < 0.3


def test_a_text_gets_the_mean_of_its_words_vectors():
    records = [{"text": text, "label": "a"} for text in ("Dog", "cat", "cat dog dog", "猫", "犬", "猫犬")]
    corpus = read_corpus(dict.fromkeys(["train", "dev", "test"], records))
    X = next(word_vectors(plain_texts(corpus), Rows.of(corpus, ["label"]), 16, 0))
    np.testing.assert_allclose(X[[2, 5]], [(2 * X[0] + X[1]) / 3, (X[3] + X[4]) / 2], atol=1e-6)


@pytest.fixture(scope="module")
def study(tiny):
    settings = {"model": {"name": tiny("bert")}, "layers": [1, 3], "seeds": [4], "erasers": ["leace"], "C": [0.1]}
    return settings, read_corpus(tagged_sentences(400))


@pytest.fixture(scope="module")
def run(study, tmp_path_factory):
    run_study(study[0], folder := tmp_path_factory.mktemp("references"), corpus=study[1])
    return open_run(folder)


def test_references_have_tables_of_their_own_and_leave_the_results_as_they_are(study, run, tmp_path):
    without = run_study(study[0] | {"references": False}, tmp_path, corpus=study[1])
    assert without.equals(run.results) and "references" not in open_run(tmp_path).tables
    assert set(open_run(tmp_path).table("separability")["source"]) == {"model"}
    read, separated = (run.table(name).groupby("source")["layer"].agg(set) for name in ("references", "separability"))
    assert read.to_dict() == {"untrained": {1, 3}, "words": {1, 3}, "independent": {1, 3}}
    assert separated.to_dict() == {"model": {1, 3}, "untrained": {3}, "words": {3}, "independent": {3}}
    for figure in ("readability", "accuracy_by_layer", "overlap"):
        assert "Untrained model" in [text.get_text() for text in run.figure(figure).legends[0].get_texts()]


def test_the_untrained_reference_is_scikit_learns_probe_on_an_untrained_encoder(tiny, study, run):
    corpus = study[1]
    X = Encoder(tiny("bert"), untrained=True, seed=4).encode(corpus, [3])
    probe = LogisticRegression(C=0.1, max_iter=1000).fit(X[3, "train"], corpus.labels("place", "train"))
    row = run.table("references").query("source == 'untrained' and layer == 3 and task == 'place'").iloc[0]
    assert row["accuracy"] == pytest.approx(probe.score(X[3, "test"], corpus.labels("place", "test")), abs=0.01)
    own = run.results.query("eraser == 'none' and layer == 3 and task == 'place'")["accuracy"].item()
    assert row["model_lead"] == pytest.approx(own - row["accuracy"])


def test_a_model_that_was_never_trained_is_not_said_to_beat_what_could_match_it(run):
    kind, place = (finding.claim for finding in run.findings[:2])
    assert "the untrained model and random word vectors" in kind and "is ahead" not in kind
    # Random word vectors know nothing of a word's position.
    assert "is ahead of random word vectors, but" in place and "is ahead of the untrained" not in place
    separable = [finding.claim for finding in run.findings if "is linearly separable" in finding.claim]
    assert separable and all(re.search("(does not depend|nothing shows .* depends) on training", c) for c in separable)


def test_a_study_goes_on_without_an_untrained_model_that_fails(study, tmp_path, monkeypatch):
    def refuse(*_):
        raise UnprobeError("It cannot be built.")

    monkeypatch.setattr(ModelSource, "_untrained", refuse)
    run_study(study[0] | {"layers": [1], "erasers": []}, tmp_path / "run", corpus=study[1], cache=tmp_path / "cache")
    run = open_run(tmp_path / "run")
    assert set(run.table("references")["source"]) == {"words", "independent"}
    assert any("not compared with an untrained model" in text and "cannot be built" in text for text in run.warnings)
