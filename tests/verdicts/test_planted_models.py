"""The verdicts that are made inside a model, where its use of the concept is known."""

import pandas as pd
import pytest
import torch
import transformers
from calibration.planted_models import CONCEPTS, HALF, classifier, language_model

import unprobe

SHARES = (0.4, 0.3, 0.2, 0.1)
PLACEBOS = 12
"""Twice the default, where a verdict would otherwise hang on the spread of a few."""
ERASING = {"concept": ["used0", "unused0"], "layers": 1, "recovery": False, "references": False}


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return language_model(0, tmp_path_factory.mktemp("decoder"), 300, shares=SHARES, odds=4)


def test_the_output_does_not_depend_on_an_unused_concepts_dimensions(decoder):
    model, ids = transformers.AutoModelForCausalLM.from_pretrained(decoder.model), torch.arange(4, 12)[None]
    before = model(ids).logits
    model.get_input_embeddings().weight.data[:, CONCEPTS * len(SHARES) : HALF - 1] = 0
    assert torch.allclose(model(ids).logits, before, atol=1e-4)


def test_only_the_used_of_two_decodable_concepts_is_relied_on(decoder, tmp_path):
    table = unprobe.amnesic(decoder.records, model=decoder.model, out=tmp_path, **ERASING).table("amnesic")
    assert table.set_index("erased")["verdict"].to_dict() == {"used0": "relies", "unused0": "not beyond placebos"}
    assert (table["decodability_low"] > 0).all()


def test_a_classifier_follows_only_the_concept_that_it_uses(tmp_path):
    planted = classifier(0, tmp_path / "model", 500, share=0.3, agreement=0.8)
    run = unprobe.amnesic(planted.records, model=planted.model, placebos=PLACEBOS, out=tmp_path / "run", **ERASING)
    table = run.table("amnesic")
    verdicts = table.set_index("erased")["counterfactual_verdict"].to_dict()
    assert verdicts == {"used0": "follows", "unused0": "not beyond placebos"}
    assert (table["decodability_low"] > 0).all()


def steered(decoder, concept, folder):
    settings = {"toward": "t1", "placebos": PLACEBOS, "strengths": 1, "new_tokens": 1}
    run = unprobe.steer(decoder.records, concept=concept, model=decoder.model, out=folder, **settings)
    return run.table("steering").iloc[0]


@pytest.mark.parametrize(("concept", "verdict"), [("used0", "steers"), ("unused0", "not beyond placebos")])
def test_only_a_used_concept_steers(decoder, tmp_path, concept, verdict):
    assert steered(decoder, concept, tmp_path)["verdict"] == verdict


def test_a_meaningless_direction_favours_its_class_only_as_placebos_favour_theirs(decoder, tmp_path):
    row = steered(decoder, "meaningless3", tmp_path)
    # What the placebos' directions do for the concept's class would not have told.
    assert row["effect_low"] > 0 and row["effect_beyond_placebos_low"] > 0
    assert row["placebo_own_effect_low"] > 0 and row["verdict"] == "not beyond placebos"


@pytest.fixture(scope="module")
def texts(decoder):
    """Whole sentences, by whether they have much of one tag."""
    many = {name: [record[name].count("t1") > 2 for record in decoder.records] for name in ("used0", "unused0")}
    return pd.DataFrame({"text": [" ".join(record["tokens"]) for record in decoder.records], **many})


@pytest.mark.parametrize(("concept", "verdict"), [("used0", "steers"), ("unused0", "not beyond placebos")])
def test_of_two_probes_that_read_whole_texts_only_that_of_the_used_concept_steers(decoder, texts, concept, verdict):
    probing = unprobe.probe(texts, model=decoder.model, tasks=concept, layers=0, references=False, folds=1)
    assert probing.findings[0].verdict == "reads"
    run = unprobe.steer(texts, probe=probing, placebos=PLACEBOS, strengths=1, new_tokens=1)
    assert run.table("steering")[["layer", "toward", "verdict"]].to_numpy().tolist() == [[0, "true", verdict]]
    direction = unprobe.load(run.folder / run.table("fitted")["file"].item()).direction
    assert torch.cosine_similarity(direction, torch.tensor(probing.probe().coef_[0]), dim=0) == pytest.approx(1)


def test_a_probe_steers_only_its_own_model_and_layer(decoder, texts, tiny):
    probe = unprobe.probe(texts, model=decoder.model, tasks="used0", layers=0, references=False, folds=1).probe()
    with pytest.raises(unprobe.UnprobeError, match="another model's"):
        unprobe.steer(texts, probe=probe, model=tiny("llama"))
    with pytest.raises(unprobe.UnprobeError, match="of layer 0 at the site residual, and no other"):
        unprobe.steer(texts, probe=probe, layers=1)
