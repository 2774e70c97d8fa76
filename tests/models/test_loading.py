"""Adapters, tokenizers and sentence-transformers models give what their own libraries give."""

import json
import shutil
import sys

import numpy as np
import peft
import pytest
import sentencepiece
import torch
import transformers as t
from architectures import own_states
from samples import corpus_of, tagged_sentences
from sentence_transformers import SentenceTransformer
from tiny_models import VOCABULARY, save_tiny_model

from unprobe import Encoder, RandomProjection, UnprobeError, UnprobeWarning, intervene, read_corpus
from unprobe.models.loading.source import ModelSource

WORDS = ["the", "dog", "ran"]
IDS = [VOCABULARY[word] for word in WORDS]
TEXTS = [" ".join(record["tokens"]) for record in tagged_sentences(12)]
RECORDS = [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(TEXTS)]
LABELLED = read_corpus({"train": RECORDS, "dev": RECORDS, "test": RECORDS})


def adapted(base, folder, loader=t.AutoModelForCausalLM, **settings):
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False, **settings)
    model = peft.get_peft_model(loader.from_pretrained(base), config).eval()
    model.save_pretrained(folder)
    return model


def last_layer(folder):
    return Encoder(folder, bos=False).encode(corpus_of(WORDS), [3])[3, "train"]


@pytest.mark.parametrize("with_base", [False, True])
@pytest.mark.parametrize(
    ("loader", "task"),
    [(t.AutoModelForCausalLM, "CAUSAL_LM"), (t.AutoModel, None), (t.AutoModelForSequenceClassification, "SEQ_CLS")],
)
def test_an_adapter_is_applied(tiny, tmp_path, loader, task, with_base):
    if with_base:
        shutil.copytree(tiny("llama"), tmp_path, dirs_exist_ok=True)
    expected = own_states(adapted(tiny("llama"), tmp_path, loader, task_type=task).get_base_model(), IDS)[3]
    np.testing.assert_allclose(last_layer(tmp_path), expected, atol=1e-4)
    assert np.abs(last_layer(tiny("llama")) - expected.numpy()).max() > 0.1


def test_an_adapted_model_is_scored_and_edited(tiny, tmp_path):
    model, ids = adapted(tiny("llama"), tmp_path, task_type="CAUSAL_LM"), torch.tensor([IDS])
    ours = ModelSource.of(str(tmp_path)).model(torch.device("cpu"), with_head=True)
    torch.testing.assert_close(ours(ids).logits, model(ids).logits)
    with intervene(model, {1: RandomProjection(rank=12).fit(np.ones((2, 48))).projection_}):
        assert not torch.allclose(ours(ids).logits, model(ids).logits, atol=1e-3)


def test_an_adapters_vectors_follow_its_base(tmp_path):
    adapted(save_tiny_model("llama", tmp_path / "base"), tmp_path / "adapter")
    before = np.array(last_layer(tmp_path / "adapter"))
    save_tiny_model("llama", tmp_path / "base", seed=1)
    assert not np.allclose(last_layer(tmp_path / "adapter"), before, atol=0.1)


def test_adapters_that_cannot_be_applied_are_refused(tiny, tmp_path, monkeypatch):
    adapted(tiny("llama"), tmp_path / "lora")
    path = tmp_path / "lora" / "adapter_config.json"
    for modules in (["q_proj"], ["q_proj", "k_proj", "v_proj"]):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"target_modules": modules}))
        with pytest.raises(UnprobeError, match="does not fit LlamaModel"):
            last_layer(tmp_path / "lora")
    prompt = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(t.AutoModelForCausalLM.from_pretrained(tiny("llama")), prompt).save_pretrained(
        tmp_path / "soft"
    )
    with pytest.raises(UnprobeError, match="PROMPT_TUNING adds tokens"):
        Encoder(tmp_path / "soft")
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(UnprobeError, match="adapters extra"):
        Encoder(tmp_path / "lora")


def test_a_sentencepiece_model_is_tokenizer_enough(tmp_path):
    with (tmp_path / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS * 20), model_writer=file, vocab_size=30, hard_vocab_limit=False,
            pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
        )  # fmt: skip
    model = t.T5EncoderModel(t.T5Config(vocab_size=140, d_model=16, d_kv=4, d_ff=16, num_layers=1)).eval()
    model.save_pretrained(tmp_path)
    ids = sentencepiece.SentencePieceProcessor(str(tmp_path / "spiece.model")).encode(TEXTS[0])
    found = Encoder(tmp_path).encode(LABELLED, [1])[1, "train"][0]
    np.testing.assert_allclose(found, own_states(model, [*ids, 1])[1, :-1].mean(dim=0), atol=1e-5)


def sentence_model(base, folder, seed=0):
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(seed)
    parts = [modules.Transformer(base), modules.Pooling(48), modules.Dense(48, 10), modules.Normalize()]
    model = SentenceTransformer(modules=parts, prompts={"query": "big cat , "}, default_prompt_name="query")
    model.save(str(folder), create_model_card=False)
    return model


def test_pooling_by_the_model_gives_its_own_embedding(tiny, tmp_path):
    for seed in (0, 1):
        # The second differs only in a subfolder.
        expected = sentence_model(tiny("bert"), tmp_path, seed).encode(TEXTS)
        with pytest.warns(UnprobeWarning, match="its prompt 'big cat , '"):
            found = (encoder := Encoder(tmp_path, pooling="model")).encode(LABELLED)
        assert (found.layers, encoder.width) == ((3,), 10)
        np.testing.assert_allclose(found[3, "test"], expected, atol=1e-5)
    with encoder.intervene({3: RandomProjection(rank=48).fit(np.ones((2, 48))).projection_}):
        assert np.ptp(encoder.encode(LABELLED)[3, "test"], axis=0).max() < 1e-6
    masked = read_corpus([{"text": "a [MASK] ran", "label": "a"}])
    assert any("takes as such: 1" in note for note in encoder.encode(masked).notes)
    assert "--pooling model gives that" in Encoder(tmp_path).encode(LABELLED, [3]).notes[0]
    assert not Encoder(tiny("bert")).encode(LABELLED, [3]).notes


def test_pooling_by_the_model_is_refused_where_it_means_nothing(tiny, tmp_path):
    with pytest.raises(UnprobeError, match=r"no modules\.json"):
        Encoder(tiny("bert"), pooling="model")
    sentence_model(tiny("bert"), tmp_path)
    with pytest.raises(UnprobeError, match="only the last layer, 3"):
        Encoder(tmp_path, pooling="model").encode(LABELLED, [2])
    with pytest.raises(UnprobeError, match="embeds whole texts"):
        Encoder(tmp_path, pooling="model").encode(corpus_of(WORDS))
