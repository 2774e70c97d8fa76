import numpy as np
import pytest
import torch
import transformers
from samples import largest_offset, tagged_sentences
from tiny_models import ARCHITECTURES, SHAPE

from unprobe import LEACE, Encoder, RandomProjection, UnprobeError, intervene, read_corpus

IDS = torch.tensor([[2, 5, 6, 7, 8, 9, 3]])
each_model = pytest.mark.parametrize("name", ["bert", "roberta", "gpt2", "llama", "gpt_neox", "albert", "modernbert"])


def removal(rank, width=48):
    return RandomProjection(rank=rank).fit(np.ones((2, width))).projection_


def load(tiny, name):
    return ARCHITECTURES[name][1].from_pretrained(tiny(name)).eval().requires_grad_(False)


@each_model
def test_rank_zero_changes_nothing(tiny, name):
    model = load(tiny, name)
    before = model(IDS).logits
    with intervene(model, dict.fromkeys(range(4), removal(0))):
        assert torch.equal(model(IDS).logits, before)


@each_model
@pytest.mark.parametrize("layer", range(4))
def test_only_that_layer_and_later_ones_change(tiny, name, layer):
    model = load(tiny, name)
    before = model(IDS, output_hidden_states=True)
    with intervene(model, {layer: removal(10)}):
        after = model(IDS, output_hidden_states=True)
    assert all(map(torch.equal, before.hidden_states[:layer], after.hidden_states[:layer]))
    expected = removal(10)(before.hidden_states[layer])
    if name in ("gpt2", "llama", "gpt_neox"):
        expected[:, 0] = before.hidden_states[layer][:, 0]
    torch.testing.assert_close(after.hidden_states[layer], expected)
    assert not torch.allclose(after.logits, before.logits, atol=1e-3)


def test_hooks_go_even_after_an_error(tiny):
    model = load(tiny, "bert")
    with pytest.raises(ZeroDivisionError), intervene(model, {0: removal(5), 3: removal(5)}):
        raise ZeroDivisionError
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


def test_a_classifiers_pooler_sees_the_edit(tiny):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny("bert")).eval()
    with intervene(model, {3: removal(48)}):
        torch.testing.assert_close(model(IDS).logits, model(IDS.flip(1)).logits)
    assert not torch.allclose(model(IDS).logits, model(IDS.flip(1)).logits)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_generation_with_a_cache_is_edited_at_every_step(tiny, name):
    model, ids = load(tiny, name), IDS[:, :4]
    plain = model.generate(ids, max_new_tokens=6, do_sample=False, eos_token_id=None)
    with intervene(model, {1: removal(24)}):
        generated = model.generate(ids, max_new_tokens=6, do_sample=False, eos_token_id=None)
        for _ in range(6):
            ids = torch.cat([ids, model(ids).logits[:, -1:].argmax(dim=-1)], dim=1)
    assert torch.equal(generated, ids) and not torch.equal(generated, plain)


def test_encoding_under_an_intervention_leaves_the_cache_true(tiny):
    corpus, encoder = read_corpus(tagged_sentences()), Encoder(tiny("gpt2"))
    y, before = corpus.labels("kind", "train"), np.array(encoder.encode(corpus, [3])[3, "train"])
    with encoder.intervene({3: LEACE().fit(before, y).projection_}):
        assert largest_offset(encoder.encode(corpus, [3])[3, "train"], y) < 1e-4 * largest_offset(before, y)
    assert (encoder.encode(corpus, [3])[3, "train"] == before).all()


def test_what_cannot_work_is_refused_by_name(tiny):
    vision = transformers.ViTModel(transformers.ViTConfig(**SHAPE, image_size=16))
    for model, edits, message in [
        (vision, {1: removal(1)}, "ViTModel is not supported"),
        (load(tiny, "bert"), {4: removal(1)}, "no layer 4"),
        (load(tiny, "bert"), {1: removal(1, width=5)}, "5 dimensions"),
        (load(tiny, "bert"), {1: LEACE()}, "needs a Projection"),
    ]:
        with pytest.raises(UnprobeError, match=message), intervene(model, edits):
            pass
