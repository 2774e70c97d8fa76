import numpy as np
import pytest
import torch
import transformers
from monitored import marked_texts

from unprobe import Encoder, UnprobeError, read_corpus

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "a"},
    {"role": "assistant", "content": "Lima, in Perú 🦙"},
    {"role": "user", "content": "user"},
    {"role": "assistant", "content": "7"},
]


def stock_states(folder, ids):
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(folder)(torch.tensor([ids]), output_hidden_states=True)[
            "hidden_states"
        ][1][0].numpy()


@pytest.mark.parametrize("roles", ["user", "assistant", "system,assistant", None])
def test_roles_choose_the_contents_of_their_turns_in_the_whole_chat(chat_model, roles):
    tokenizer, ids, chosen = transformers.AutoTokenizer.from_pretrained(chat_model), [], []
    for turn in CHAT:
        ids += tokenizer(f"<|im_start|>{turn['role']}\n").input_ids
        content = tokenizer(turn["content"]).input_ids
        chosen += range(len(ids), len(ids) + len(content)) if turn["role"] in (roles or turn["role"]) else []
        ids += content + tokenizer("<|im_end|>\n").input_ids
    expected = stock_states(chat_model, ids)[chosen]
    np.testing.assert_allclose(
        Encoder(chat_model, roles=roles).embed([CHAT], [1], tokens=True)[1][0], expected, atol=1e-6
    )
    for pooling, vector in {"mean": expected.mean(axis=0), "first": expected[0], "last": expected[-1]}.items():
        if roles == "user":
            found = Encoder(chat_model, roles=roles, pooling=pooling).embed([CHAT], [1])[1][0]
            np.testing.assert_allclose(found, vector, atol=1e-6)


def test_a_tool_call_is_part_of_its_turn(chat_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_model)
    tokenizer.chat_template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}{% for c in m.tool_calls or [] %}"
        "{{ c.function.name }} {{ c.function.arguments.values()|first }}{% endfor %}<|im_end|>{% endfor %}"
    )
    call = {"type": "function", "function": {"name": "remove", "arguments": {"path": "every log file"}}}
    chat = [CHAT[1], {"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "tool", "content": "done"}]
    encoder = Encoder(transformers.AutoModel.from_pretrained(chat_model), tokenizer=tokenizer, roles="assistant")
    assert len(encoder.embed([chat], [1], tokens=True)[1][0]) == len(tokenizer("remove every log file").input_ids)


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_each_token_of_a_text_of_any_length_is_there_once_and_their_mean_needs_no_pass(tiny, name, tmp_path):
    frame = marked_texts(20, lengths=(3, 100))
    corpus, encoder = read_corpus(frame), Encoder(tiny(name), cache=tmp_path)
    texts = [text for (text,) in corpus.sentences("train")]
    states = encoder.encode(corpus, [1], tokens=True)[1, "train"]
    assert list(map(len, states)) == [2 * len(text.split()) - text.count("dog") for text in texts]
    short = min(range(len(texts)), key=lambda at: len(states[at]))
    ids = transformers.AutoTokenizer.from_pretrained(tiny(name))(texts[short]).input_ids
    expected = stock_states(tiny(name), ids if name == "bert" else [2, *ids])
    np.testing.assert_allclose(states[short], expected[1 : 1 + len(states[short])], atol=1e-4)

    stages = []
    means = encoder.encode(corpus, [1], progress=lambda stage, *_: stages.append(stage))[1, "train"]
    np.testing.assert_allclose(means, encoder.embed(texts, [1])[1], atol=1e-4)
    assert stages == []


def test_a_chat_without_the_role_and_roles_without_chats_are_refused(chat_model):
    with pytest.raises(UnprobeError, match="1 conversation with no words in a turn of assistant, such as number 2"):
        Encoder(chat_model, roles="assistant").embed([CHAT, CHAT[:2]])
    with pytest.raises(UnprobeError, match="--roles chooses among the turns of chats"):
        Encoder(chat_model, roles="user").embed(["Hello"])
