"""The sites inside a block are what plain hooks give, and any that cannot be checked is refused."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as t
from architectures import build
from plain_sites import PARTS, body_of, plain_edit, plain_states
from samples import corpus_of, tagged_sentences
from tiny_models import ARCHITECTURES, VOCABULARY, tiny_tokenizer

import unprobe
from unprobe import Encoder, MeanAblation, Steer, UnprobeError, intervene
from unprobe.models.encoding import prefixes

SENTENCES = [text.split() for text in ("the big dog saw a cat , a bird ran .", "a dog ran", "the cat saw")]
IDS = [[2, *map(VOCABULARY.get, words), 3] for words in SENTENCES]
TEXTS = pd.DataFrame(
    [{"text": " ".join(each["tokens"]), "label": each["kind"][0] == "N"} for each in tagged_sentences()]
)


def by_layer(encoder):
    found = encoder.encode(corpus_of(*SENTENCES))
    assert found.layers == tuple(range(1, encoder.depth + 1))
    return np.stack([found[layer, "train"] for layer in found.layers])


@pytest.mark.parametrize("name", [*ARCHITECTURES, "opt", "falcon", "clip"])
def test_each_site_is_what_plain_hooks_give(name, tiny):
    model = t.AutoModel.from_pretrained(tiny(name)) if name in ARCHITECTURES else build(name)
    for site in PARTS:
        expected = torch.cat([plain_states(model, site, ids)[:, 1:-1] for ids in IDS], dim=1)
        found = by_layer(Encoder(model, tokenizer=tiny_tokenizer(), site=site))
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=site)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "distilbert/distilgpt2",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_so_it_is_in_real_models(name):
    model, tokenizer = t.AutoModel.from_pretrained(name, dtype=torch.float32), t.AutoTokenizer.from_pretrained(name)
    texts = ["Der Hund sah die Katze nicht.", "A dog ran.", "The committee has not yet published its findings."]
    is_bert = "bert-base" in name
    for site in PARTS:
        found = Encoder(name, site=site).embed(texts)
        for row, text in enumerate(texts):
            ids = tokenizer(text).input_ids if is_bert else [tokenizer.bos_token_id, *tokenizer(text).input_ids]
            expected = plain_states(model, site, ids)[:, 1 : -1 if is_bert else None].mean(dim=1)
            # In float32, Pythia's own heads are 4e-4 from their values in float64.
            np.testing.assert_allclose([X[row] for X in found.values()], expected, atol=1e-3, rtol=1e-4, err_msg=site)


def test_heads_lie_in_order_under_grouped_queries(tiny):
    model, values = t.AutoModel.from_pretrained(tiny("llama"), attn_implementation="eager"), []
    with model.layers[1].self_attn.v_proj.register_forward_hook(lambda _, args, output: values.append(output[0])):
        weights = model(torch.tensor(IDS[:1]), output_attentions=True).attentions[1][0]
    encoder = Encoder(model, tokenizer=tiny_tokenizer(), site="heads")
    found = by_layer(encoder)[1, : len(SENTENCES[0])].reshape(-1, 4, encoder.unit_width)
    for head in range(4):
        expected = weights[head] @ values[0].reshape(-1, 2, 12)[:, head // 2]
        np.testing.assert_allclose(found[:, head], expected[1:-1].detach(), atol=1e-5)


def test_what_a_block_adds_comes_after_any_norm_of_its_own():
    model = build("gemma2")
    stream, attention, mlp = (
        Encoder(model, tokenizer=tiny_tokenizer(), site=site) for site in ("residual", *PARTS[:2])
    )
    states = stream.encode(corpus_of(*SENTENCES))
    added = by_layer(attention)[1] + by_layer(mlp)[1]
    np.testing.assert_allclose(states[1, "train"] + added, states[2, "train"], atol=1e-4)
    assert Encoder(model, tokenizer=tiny_tokenizer(), site="neurons").width == model.config.intermediate_size


@pytest.mark.parametrize(
    ("name", "site", "others"),
    [
        ("mixtral", "neurons", "residual, attention, mlp, heads"),
        ("qwen2_moe", "neurons", "residual, attention, mlp, heads"),
        ("mamba", "attention", "residual"),
        ("xlstm", "mlp", "residual"),
    ],
)
def test_a_site_that_cannot_be_checked_is_refused_with_those_that_can(name, site, others):
    with pytest.raises(UnprobeError, match=f"no site {site} .* Its sites are: {others}\\.$"):
        Encoder(build(name), tokenizer=tiny_tokenizer(), site=site)


def test_parts_that_do_not_add_up_are_refused():
    model = build("granite")
    assert Encoder(model, tokenizer=tiny_tokenizer(), site="mlp").width == 48
    model.layers[2].residual_multiplier = 0.9
    with pytest.raises(UnprobeError, match=r"Its sites are: residual\.$"):
        Encoder(model, tokenizer=tiny_tokenizer(), site="mlp")


def test_an_edit_that_cannot_reach_the_output_is_refused(tiny):
    model = t.AutoModel.from_pretrained(tiny("llama"))
    model.norm.weight.data.zero_()
    with (
        pytest.raises(UnprobeError, match="an edit of the neurons of layer 2 does not reach"),
        intervene(model, {2: torch.zeros_like}, site="neurons"),
    ):
        pass


@pytest.mark.parametrize("name", ["bert", "gpt2", "opt"])
@pytest.mark.parametrize("site", PARTS)
@torch.no_grad()
def test_an_edit_is_what_a_plain_hook_makes(name, site, tiny):
    model = build(name) if name == "opt" else t.AutoModel.from_pretrained(tiny(name))
    ids, edit = torch.tensor(IDS[1:]), lambda states: states.flip(-1)
    with intervene(model, {2: edit}, site=site, positions=slice(None)):
        found = model(ids)[0]
    with plain_edit(model, site, 2, edit):
        torch.testing.assert_close(found, model(ids)[0])
    assert not torch.allclose(found, model(ids)[0], atol=1e-3)


@torch.no_grad()
def test_edits_at_two_sites_nest_and_follow_generation(tiny):
    model, ids = t.AutoModelForCausalLM.from_pretrained(tiny("llama")), torch.tensor(IDS[:1])
    ablate, steer = MeanAblation(units=[3, 9]).fit(np.full((2, 64), 5.0)).projection_, Steer(np.ones(48), 2)
    options = {"max_new_tokens": 4, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    with (
        intervene(model, {1: steer}, site="attention", positions=slice(None)),
        intervene(model, {2: ablate}, site="neurons", positions=slice(None)),
    ):
        found = model.generate(ids, **options)
    with (
        plain_edit(model, "attention", 1, lambda x: x + 2),
        plain_edit(model, "neurons", 2, lambda x: x.index_fill(-1, torch.tensor([3, 9]), 5)),
    ):
        expected = model(found.sequences[:, :-1]).logits[0, ids.shape[1] - 1 :]
    torch.testing.assert_close(torch.cat(found.logits), expected, atol=1e-4, rtol=0)


def test_the_cache_keeps_sites_apart_and_no_deeper_block_runs(tiny, tmp_path):
    attention, mlp, again = (
        by_layer(Encoder(tiny("bert"), site=site, cache=tmp_path)) for site in ("attention", "mlp", "attention")
    )
    assert np.array_equal(attention, again) and not np.allclose(attention, mlp, atol=0.1)
    model, lengths = t.AutoModel.from_pretrained(tiny("bert")), []
    body_of(model).encoder.layer[1].register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[1]))
    Encoder(model, tokenizer=tiny_tokenizer(), site="neurons").embed(["a dog " * 10], [1])
    assert max(lengths) < 20


def test_a_shared_prefix_changes_nothing(tiny, monkeypatch):
    texts = [f"{'the big dog saw ' * 5}{ending}" for ending in ("a cat", "a big bird", "the dog .")]
    plain = Encoder(tiny("llama"), site="heads").embed(texts, [2])[2]
    monkeypatch.setattr(prefixes, "LEAST_SAVING", 1)
    np.testing.assert_allclose(Encoder(tiny("llama"), site="heads").embed(texts, [2])[2], plain, atol=1e-5)


def test_what_a_study_saves_knows_its_site(tiny, tmp_path):
    options = {"site": "mlp", "layers": 2, "erasers": "leace", "seeds": 0, "references": False}
    run = unprobe.run(TEXTS, model=tiny("gpt2"), **options)
    assert set(run.results["site"]) == {"mlp"} and run.probe().origin_.site == "mlp"
    predictions = run.predictions()
    scored = unprobe.apply(run, TEXTS["text"][predictions["row"]].tolist())
    np.testing.assert_allclose(scored["probability_true"], predictions["probability_true"], atol=1e-4)

    model, erase, ids = t.AutoModel.from_pretrained(tiny("gpt2")), run.eraser(), torch.tensor(IDS[:1])
    with intervene(model, {2: erase}, positions=slice(None)):
        found = model(ids)[0]
    with plain_edit(model, "mlp", 2, erase):
        torch.testing.assert_close(found, model(ids)[0])
    with pytest.raises(UnprobeError, match="fitted at the site mlp"), intervene(model, {2: erase}, site="attention"):
        pass
    with pytest.raises(UnprobeError, match="of the site mlp, and only one of the residual stream"):
        unprobe.export(run, out=tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--site", "neurons", "--layers", "0"], "Layer 0 is the embeddings, and has no neurons"),
        (["--site", "keys"], "Unknown site 'keys'"),
        (["--top-k", "4"], "Add --probes sparse"),
        (["--site", "heads", "--probes", "sparse", "--top-k", "5"], "a layer has only 4"),
    ],
)
def test_bad_options_stop_before_any_work(command, tiny, corpus_file, tmp_path, options, message):
    found = command("probe", corpus_file, "--model", tiny("bert"), "--out", tmp_path / "out", *options)
    assert found.status == 2 and message in found.err and not (tmp_path / "out").exists()


def test_the_disk_that_neurons_need_is_said_first(command, tiny, corpus_file, tmp_path):
    options = ["--model", tiny("bert"), "--site", "neurons", "--no-references", "--cache", tmp_path, "--dry-run"]
    rows = sum(len(each["tokens"]) for each in tagged_sentences())
    assert f"neurons takes up to {2 * 3 * rows * 64 * 4 / 1e6:.1f} MB" in command("probe", corpus_file, *options).err
