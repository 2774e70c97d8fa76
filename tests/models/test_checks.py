"""Models on which a shortcut would give wrong numbers: each is repaired or refused."""

import io
import warnings

import numpy as np
import pytest
import torch
import transformers as t
from architectures import own_states
from samples import corpus_of
from sweeps import by_sentence
from tiny_models import SHAPE, VOCABULARY, save_with_tokenizer

from unprobe import Encoder, RandomProjection, UnprobeError, UnprobeWarning, intervene
from unprobe.measure.in_model.language import token_scores
from unprobe.models.heads.language_model import LanguageModel
from unprobe.models.loading.source import ModelSource
from unprobe.models.sites.hooks import Sites
from unprobe.models.tokens.reader import Reader

SENTENCES = [text.split() for text in ("the big dog saw a cat .", "a dog ran", "the cat saw")]
IDS = [[2, *(VOCABULARY[word] for word in words), 3] for words in SENTENCES]
VISION = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
VISION |= {"intermediate_size": 16}
DECODER = SHAPE | {"num_key_value_heads": 2, "head_dim": 12}
SIZE = len(VOCABULARY)
MODELS = {
    "xlm": lambda: t.XLMModel(t.XLMConfig(vocab_size=SIZE, emb_dim=48, n_layers=3, n_heads=2, pad_index=0)),
    "deberta": lambda: t.DebertaV2ForMaskedLM(t.DebertaV2Config(**SHAPE, conv_kernel_size=3)),
    "convbert": lambda: t.ConvBertForMaskedLM(t.ConvBertConfig(**SHAPE, embedding_size=48)),
    "fnet": lambda: t.FNetModel(t.FNetConfig(**SHAPE)),
    "t5 encoder": lambda: t.T5EncoderModel(t.T5Config(vocab_size=SIZE, d_model=48, d_kv=12, d_ff=32, num_layers=3)),
    "gemma 3": lambda: t.Gemma3ForConditionalGeneration(
        t.Gemma3Config(text_config=DECODER, vision_config=VISION, mm_tokens_per_image=4)
    ),
    "mistral 3": lambda: t.Mistral3ForConditionalGeneration(
        t.Mistral3Config(text_config=t.MistralConfig(**DECODER), vision_config=t.PixtralVisionConfig(**VISION))
    ),
    "two-way gemma": lambda: t.Gemma3ForCausalLM(t.Gemma3TextConfig(**DECODER, use_bidirectional_attention=True)),
    "two-way llama": lambda: t.LlamaForCausalLM(t.LlamaConfig(**DECODER, is_causal=False)),
    "gpt2": lambda: t.GPT2LMHeadModel(t.GPT2Config(**SHAPE)),
}
REMOVAL = RandomProjection(rank=12).fit(np.ones((2, 48))).projection_


def built(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return MODELS[name]().eval().requires_grad_(False)


def language_model(name, folder):
    return LanguageModel(Reader(ModelSource.of(save_with_tokenizer(built(name), folder))), torch.device("cpu"))


@pytest.mark.parametrize("name", list(MODELS)[:7])
def test_every_layer_is_that_of_the_sentence_alone(name, tmp_path):
    model = built(name)
    found = Encoder(save_with_tokenizer(model, tmp_path)).encode(corpus_of(*SENTENCES))
    for layer, expected in enumerate(torch.cat([own_states(model, ids)[:, 1:-1] for ids in IDS], dim=1)):
        np.testing.assert_allclose(found[layer, "train"], expected, atol=1e-4)


@pytest.mark.parametrize(("name", "mode"), [("convbert", "unmasked"), ("gemma 3", "next"), ("mistral 3", "next")])
def test_amnesic_losses_are_those_of_the_sentence_alone(name, mode, tmp_path):
    ours, model, shift = language_model(name, tmp_path), built(name), mode == "next"
    ours.check_layers(range(4))
    found = by_sentence(ours, ours.passages(SENTENCES, range(3)), mode, [])[0, :, 2]
    for loss, ids in zip(found, map(torch.tensor, IDS), strict=True):
        logits = model(input_ids=ids[None]).logits[0, 1 - shift : -1 - shift]
        expected = torch.nn.functional.cross_entropy(logits, ids[1:-1], reduction="sum").item()
        assert loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["two-way gemma", "two-way llama"])
def test_a_decoder_that_sees_ahead_is_refused_before_any_work(name, tmp_path, corpus_file, command):
    model = save_with_tokenizer(built(name), tmp_path / "model")
    found = command("amnesic", corpus_file, "--concept", "kind", "--model", model, "--out", tmp_path / "out")
    assert found.status == 2 and "ForCausalLM: it sees the tokens ahead" in found.err
    assert not (tmp_path / "out").exists()


def test_a_layer_that_is_gone_round_is_named(tmp_path):
    model = built("deberta")
    with pytest.warns(UnprobeWarning, match="goes round layer 0,"), intervene(model, {0: REMOVAL, 2: REMOVAL}):
        pass
    with pytest.raises(UnprobeError, match=r"DebertaV2.*layer 1 cannot be edited"), intervene(model, {1: REMOVAL}):
        pass
    with warnings.catch_warnings(action="error", category=UnprobeWarning), intervene(model, {2: REMOVAL}):
        pass
    ours = language_model("deberta", tmp_path)
    ours.check_layers([2, 3])
    with pytest.raises(UnprobeError, match="goes round layer 0"):
        ours.check_layers([0])


def test_an_edit_that_would_not_reach_the_output_is_refused():
    model = built("gpt2")
    embedded = {}
    model.transformer.drop.register_forward_hook(lambda _, args, output: embedded.update(states=output))
    model.transformer.h[2].register_forward_pre_hook(lambda _, args: (embedded["states"], *args[1:]))
    with pytest.raises(UnprobeError, match="edit of layer 2 does not reach"), intervene(model, {2: REMOVAL}):
        pass


@pytest.mark.parametrize("how", ["wrapped", "in place", "forward"])
def test_a_compiled_model_is_edited_and_then_let_go(how):
    model, ids = built("gpt2"), torch.tensor(IDS[:1])
    with intervene(model, {1: REMOVAL}):
        expected = model(ids).logits
    if how == "wrapped":
        model = torch.compile(model, backend="eager")
    elif how == "in place":
        model.compile(backend="eager")
    else:
        model.forward = torch.compile(model.forward, backend="eager")
    untouched = model(ids).logits
    with intervene(model, {1: REMOVAL}):
        assert torch.equal(model(ids).logits, expected)
    assert torch.equal(model(ids).logits, untouched) and not torch.allclose(untouched, expected, atol=1e-3)


def test_the_checks_leave_a_users_model_as_it_was():
    model = built("gpt2").train()
    with intervene(model, {1: REMOVAL}):
        assert model.training
    torch.save(model, io.BytesIO())
    assert len(model(torch.tensor(IDS[:1]), output_hidden_states=True).hidden_states) == 4


def test_tied_logits_share_one_right_answer():
    logits = torch.tensor([[0.0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 0, 0], [2, 1, 0, 0]])
    logs = logits.log_softmax(dim=1)
    assert token_scores(logits, torch.tensor([3, 1, 2, 0]), logs, logs.exp())[:, 0].tolist() == [0.25, 0.5, 0, 1]


@pytest.mark.parametrize(("config", "window"), [(t.RobertaConfig, 65), (t.BertConfig, 66)])
def test_a_tokenizers_limit_does_not_outrun_the_positions(config, window, tmp_path):
    folder = save_with_tokenizer(t.AutoModel.from_config(config(**SHAPE)), tmp_path, model_max_length=66)
    with pytest.warns(UnprobeWarning, match=f"the model's {window} tokens"):
        assert len(Encoder(folder).encode(corpus_of(["dog"] * 200), [1])[1, "train"]) == 200


@pytest.mark.parametrize("name", ["gpt2", "deberta"])
def test_a_model_that_gives_no_hidden_states_is_traced_if_its_blocks_form_a_chain(name):
    model, ids = built(name).base_model, torch.tensor(IDS[:1])
    expected, forward = own_states(model, IDS[0]), model.forward
    model.forward = lambda input_ids, attention_mask: (forward(input_ids, attention_mask=attention_mask)[0],)
    if name == "deberta":
        with pytest.raises(UnprobeError, match="layer 1 cannot be found"):
            Sites(model)
    else:
        found = Sites(model).states({"input_ids": ids, "attention_mask": torch.ones_like(ids)}, list(range(4)))
        torch.testing.assert_close(torch.cat(list(found.values())), expected)
