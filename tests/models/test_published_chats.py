"""The model sees what `apply_chat_template` gives for a chat as it was published."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as t
from locations import DEFAULTS, FILES, real
from small_models import SMOL, small, tokenizer_of

from unprobe import Encoder, UnprobeError, UnprobeWarning, read_corpus

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages if m.role != 'developer' %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
)


def records_in(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def chat_model():
    tokenizer = tokenizer_of(SMOL)
    tokenizer.chat_template = TEMPLATE
    return small(t.LlamaModel, tokenizer), tokenizer


def in_any_order(X):
    return X[np.argsort(X[:, 0])]


@torch.no_grad()
def assert_as_transformers_gives(corpus, records, model, tokenizer, layer=2):
    def last_state(record):
        inputs = tokenizer.apply_chat_template(
            record["messages"], tools=record.get("tools"), return_tensors="pt", return_dict=True
        )
        return model(**inputs, output_hidden_states=True).hidden_states[layer][0, -1].numpy()

    vectors = Encoder(model, tokenizer=tokenizer, pooling="last").encode(corpus, [layer])
    found = np.concatenate([vectors[layer, split] for split in corpus.splits])
    np.testing.assert_allclose(in_any_order(found), in_any_order(np.stack(list(map(last_state, records)))), atol=1e-4)


@pytest.mark.parametrize("name", ["chat-tool-arguments", "chat-tools-column", "chat-null-content"])
def test_tools_and_their_calls(chat_model, name):
    path = FILES / f"{name}.jsonl"
    assert_as_transformers_gives(read_corpus(path), records_in(path), *chat_model)


def test_every_way_to_write_a_chat_gives_the_same_corpus(tmp_path):
    frame = pd.DataFrame(records_in(DEFAULTS / "chat-system.jsonl")).rename(columns={"messages": "dialogue"})
    frame.to_csv(tmp_path / "python.csv", index=False)
    frame.to_parquet(tmp_path / "structs.parquet")
    pd.read_parquet(tmp_path / "structs.parquet").to_csv(tmp_path / "numpy.csv", index=False)
    paths = [DEFAULTS / "chat-system.jsonl", FILES / "chat-as-string.csv", FILES / "chat-sharegpt.jsonl"]
    assert len({read_corpus(path).fingerprint for path in (*paths, *tmp_path.iterdir())}) == 1


def test_text_parts_are_joined_for_a_template_that_takes_none_and_other_parts_are_refused(chat_model):
    encoder, parts = (
        Encoder(chat_model[0], tokenizer=chat_model[1]),
        [{"type": "text", "text": x} for x in ("Hi", "you")],
    )
    chats = [[{"role": "user", "content": content}] for content in (parts, "Hi\nyou")]
    np.testing.assert_array_equal(*encoder.embed(chats, [2])[2])
    with pytest.raises(UnprobeError, match="no text, but 'image'"):
        encoder.embed([[{"role": "user", "content": [*parts, {"type": "image"}]}]], [2])


def test_what_the_template_leaves_out_is_refused_or_noted(chat_model):
    model, tokenizer = chat_model
    with pytest.raises(UnprobeError, match="leaves out a message with the role 'developer'"):
        Encoder(model, tokenizer=tokenizer).encode(read_corpus(FILES / "chat-developer-role.jsonl"), [2])
    plain = Encoder(model, tokenizer=tokenizer_of(SMOL))
    with pytest.raises(UnprobeError, match="leaves out a tool call with the role 'assistant'"):
        plain.encode(read_corpus(FILES / "chat-tool-arguments.jsonl"), [2])
    offered = [each | {"messages": each["messages"][:1]} for each in records_in(FILES / "chat-tools-column.jsonl")]
    with pytest.warns(UnprobeWarning, match="no place for the column tools"):
        plain.encode(read_corpus(offered), [2])


def test_two_columns_of_chats_are_asked_about():
    chat = [{"role": "user", "content": "Hi"}]
    with pytest.raises(UnprobeError, match="chats in chosen, rejected"):
        read_corpus([{"chosen": chat, "rejected": chat}])


def test_high_stakes(chat_model):
    path = real("high-stakes/chats.jsonl")
    records = [{"messages": json.loads(record["inputs"])} for record in records_in(path)]
    assert_as_transformers_gives(read_corpus(path), records, chat_model[0], tokenizer_of(SMOL))
