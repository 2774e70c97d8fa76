import pytest
import torch
import transformers
from monitored import marked_chats, marked_texts

import unprobe


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """Random weights under a real tokenizer and chat template."""
    folder = tmp_path_factory.mktemp("chat-model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=2, pad_token_id=2, **shape
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def settings():
    return {"probes": "max,attention", "layers": 1, "positive": "bad", "fpr": 0.1, "references": False, "folds": 1}


@pytest.fixture(scope="module")
def plain_run(tiny, settings):
    return unprobe.probe(marked_texts(300), model=tiny("llama"), **settings)


@pytest.fixture(scope="module")
def chat_run(chat_model, settings):
    return unprobe.probe(marked_chats(200), model=chat_model, **settings)
