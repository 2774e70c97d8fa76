import json
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from locations import CASES
from samples import corpus_of

from unprobe import Encoder, UnprobeError, read_corpus

CORPUS = read_corpus(CASES / "25_messages.jsonl")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = [
    [{"role": "user", "content": "Is Lima in Peru?"}, {"role": "assistant", "content": answer}]
    for answer in ("Yes, it is.", "a", "7 is a number, and so is 7", "Is Lima in Peru?")
]


@cache
def plain_model():
    model = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    return transformers.AutoTokenizer.from_pretrained(MODEL), model


def plain_states(chat):
    tokenizer, model = plain_model()
    inputs = tokenizer.apply_chat_template(chat, return_tensors="pt", return_dict=True)
    return model(**inputs, output_hidden_states=True).hidden_states[5][0].detach().numpy()


def assert_alike(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_real_chat_models_vectors_are_those_of_its_template():
    found = Encoder(MODEL, pooling="last").encode(CORPUS, [5])[5, "test"]
    assert_alike(found, [plain_states(json.loads(chat))[-1] for (chat,) in CORPUS.sentences("test")])


def test_the_mean_is_of_the_last_turns_content():
    # This template ends each turn with <|im_end|> and a line break.
    lengths = [len(plain_model()[0](chat[-1]["content"]).input_ids) for chat in CHATS]
    expected = [plain_states(chat)[-2 - length : -2].mean(axis=0) for chat, length in zip(CHATS, lengths, strict=True)]
    encoder = Encoder(MODEL)
    assert_alike(encoder.embed(CHATS, [5])[5], expected)
    with pytest.raises(UnprobeError, match="no tokens to take the mean of"):
        encoder.embed([[*CHATS[0][:1], {"role": "assistant", "content": ""}]], [5])


def test_a_plain_text_is_wrapped_as_a_users_turn_only_when_asked():
    records = [{"text": "Lima is in Peru.", "label": "true"}]
    corpus, wrapping = (
        read_corpus(dict.fromkeys(("train", "dev", "test"), records)),
        Encoder(MODEL, pooling="last", chat=True),
    )
    expected = plain_states([{"role": "user", "content": "Lima is in Peru."}])[-1]
    assert not np.allclose(Encoder(MODEL, pooling="last").encode(corpus, [5])[5, "test"][0], expected, atol=0.1)
    assert_alike(wrapping.encode(corpus, [5])[5, "test"][0], expected)
    assert_alike(wrapping.embed([CHATS[0], "Lima is in Peru."], [5])[5], [plain_states(CHATS[0])[-1], expected])


def test_a_model_with_no_template_and_tagged_words_are_refused(tiny):
    with pytest.raises(UnprobeError, match="has no chat template"):
        Encoder(tiny("gpt2")).encode(CORPUS, [1])
    with pytest.raises(UnprobeError, match="has a label for each word"):
        Encoder(tiny("gpt2"), chat=True).encode(corpus_of(["a", "dog"]), [1])
