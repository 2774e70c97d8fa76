import json

import numpy as np
import pytest
import torch
import transformers
from locations import CASES

from unprobe import Encoder, UnprobeError, read_corpus

CORPUS = read_corpus(CASES / "25_messages.jsonl")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_real_chat_models_vectors_are_those_of_its_template():
    found = Encoder(MODEL, pooling="last").encode(CORPUS, [5])[5, "test"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    for row, (chat,) in zip(found, CORPUS.sentences("test"), strict=True):
        inputs = tokenizer.apply_chat_template(json.loads(chat), return_tensors="pt", return_dict=True)
        expected = model(**inputs, output_hidden_states=True).hidden_states[5][0, -1].detach().numpy()
        np.testing.assert_allclose(row, expected, atol=1e-3 * np.abs(expected).max())


def test_a_model_with_no_template_is_refused(tiny):
    with pytest.raises(UnprobeError, match="has no chat template"):
        Encoder(tiny("gpt2")).encode(CORPUS, [1])
