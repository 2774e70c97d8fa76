"""An adapter gives what peft's own `PeftModel` gives, or is refused."""

import numpy as np
import peft
import pytest
import torch
import transformers as t
from tiny_models import tiny_tokenizer

from unprobe import Encoder, UnprobeError, open_run, read_corpus, run_study

TEXT = "the dog saw a big bird"
IDS = torch.tensor([[2, *tiny_tokenizer(framed=False)(TEXT).input_ids]])


def lora(**settings):
    return peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], **{"task_type": "CAUSAL_LM"} | settings)


def adapter(base, config, folder, loader=t.AutoModelForCausalLM):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = peft.get_peft_model(loader.from_pretrained(base), config)
        for weights in (weights for weights in model.parameters() if weights.requires_grad):
            weights.data += 0.2 * torch.randn_like(weights)
    model.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    "config",
    [lora(), lora(modules_to_save=["norm"]), lora(trainable_token_indices=[6]), peft.IA3Config(task_type="CAUSAL_LM")],
    ids=["lora", "saved norm", "trained tokens", "ia3"],
)
@torch.no_grad()
def test_vectors_are_those_of_peft(tiny, tmp_path, config):
    folder = adapter(tiny("llama"), config, tmp_path)
    model = peft.PeftModel.from_pretrained(t.AutoModelForCausalLM.from_pretrained(tiny("llama")), folder)
    expected = model(input_ids=IDS, output_hidden_states=True).hidden_states[-1][0, -1]
    adapted, base = (Encoder(name, pooling="last").embed([TEXT], [3])[3][0] for name in (folder, tiny("llama")))
    np.testing.assert_allclose(adapted, expected, atol=1e-4)
    assert not np.allclose(adapted, base, atol=1e-2)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (lora(alora_invocation_tokens=IDS[0, 2:4].tolist()), "activated LoRA"),
        (lora(layer_replication=[(0, 2), (1, 3)]), "replicates layers"),
    ],
    ids=["activated", "replicated"],
)
def test_what_acts_only_through_pefts_wrapper_is_refused(tiny, tmp_path, config, reason):
    with pytest.raises(UnprobeError, match=reason):
        Encoder(adapter(tiny("llama"), config, tmp_path)).embed([TEXT], [1])


def test_an_adapter_that_peft_applies_otherwise_is_refused(tiny, tmp_path, monkeypatch):
    folder, load = adapter(tiny("llama"), lora(), tmp_path), peft.PeftModel.from_pretrained
    monkeypatch.setattr(peft.PeftModel, "from_pretrained", lambda *args, **options: load(*args, **options).unload())
    with pytest.raises(UnprobeError, match="PeftModel gives other outputs"):
        Encoder(folder).embed([TEXT], [1])


def test_a_lora_classifier_is_scored_by_its_own_decisions(tiny, tmp_path):
    loader = t.AutoModelForSequenceClassification
    folder = adapter(tiny("llama"), lora(task_type="SEQ_CLS"), tmp_path / "adapter", loader)
    model = peft.PeftModel.from_pretrained(loader.from_pretrained(tiny("llama")), folder)
    texts, tokenizer = [f"{word} saw {at}" for at in range(40) for word in ("dog", "cat")], tiny_tokenizer(framed=False)
    with torch.no_grad():
        decisions = [model(input_ids=torch.tensor([ids])).logits.argmax().item() for ids in tokenizer(texts).input_ids]
    assert 0.1 < np.mean(decisions) < 0.9
    records = [{"text": text, "pet": text[:3], "answer": at} for text, at in zip(texts, decisions, strict=True)]
    amnesic = {"concepts": ["pet"], "gold": "answer", "layers": [1], "seeds": [0], "placebos": 3, "scrub": False}
    study = {"model": {"name": folder}, "probing": False, "amnesic": amnesic}
    results = run_study(study, tmp_path / "run", corpus=read_corpus(records))
    assert set(results["task"]) == {"classifier"}
    assert open_run(tmp_path / "run").table("amnesic")["original_accuracy"].item() == 1
