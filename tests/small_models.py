"""Small random models with real tokenizers, for texts that the tiny vocabulary would spell letter by letter."""

import torch
import transformers as t

MINILM, SMOL = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def small(kind, tokenizer, **settings):
    """`kind` is a class of transformers, such as `LlamaForCausalLM`."""
    tokens = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    config = kind.config_class(**SMALL | tokens | {"vocab_size": len(tokenizer), "initializer_range": 0.2} | settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(config).eval()


def taught(model, inputs, answers, steps):
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    with torch.enable_grad():
        for _ in range(steps):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(**inputs).logits, torch.tensor(answers)).backward()
            optimiser.step()
    return model


def saved(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def tokenizer_of(name):
    return t.AutoTokenizer.from_pretrained(name)
