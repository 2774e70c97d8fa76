import gc
import html.parser
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from monitored import marked_texts
from tiny_models import VOCABULARY, save_tiny_model

import unprobe
from unprobe import UnprobeError, watch

pytestmark = pytest.mark.filterwarnings("ignore:The threshold was set on texts")
PROMPTS = ["the big cat saw a bird", "b", "c d dog e"]
KINDS = ["linear", "max", "attention"]


def loaded(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or "[PAD]"
    return transformers.AutoModelForCausalLM.from_pretrained(folder), tokenizer


@pytest.fixture(scope="module")
def llama(tiny):
    model, tokenizer = loaded(tiny("llama"))
    # Only whole words come back as the same tokens when they are decoded and read again.
    words = {tokenizer.convert_tokens_to_ids(word) for word in ("dog", *"bcdefgh", "[SEP]")}
    model.generation_config.suppress_tokens = [token for token in range(len(tokenizer)) if token not in words]
    return model, tokenizer, tokenizer([f"[CLS] {each}" for each in PROMPTS], padding=True, return_tensors="pt")


def assert_as_applied(scores, probe, texts):
    applied, columns = unprobe.apply(probe, texts, tokens=True), ["row", "position", "score", "running_score"]
    np.testing.assert_allclose(scores.tokens[columns], applied[columns], atol=1e-4)
    np.testing.assert_allclose(scores.latest, unprobe.apply(probe, texts)["log_odds"], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        *((kind, {"do_sample": True}) for kind in KINDS),
        *(("attention", how) for how in ({"use_cache": False}, {"cache_implementation": "static"})),
        ("attention", {"do_sample": True, "num_return_sequences": 2}),
        ("attention", {"prefill_chunk_size": 4}),
    ],
)
def test_it_gives_what_apply_gives_with_no_second_pass(plain_run, llama, kind, how):
    (model, tokenizer, inputs), probe, passes = llama, plain_run.probe(kind=kind), []
    torch.manual_seed(0)
    with watch(model, probe) as scores, model.model.register_forward_hook(lambda *_: passes.append(1)):
        written = model.generate(**inputs, max_new_tokens=12, **how)
    new = written.shape[1] - inputs["input_ids"].shape[1]
    assert scores.steps.shape == (len(written), new) and len(passes) == new + ("prefill_chunk_size" in how)
    assert_as_applied(scores, probe, [tokenizer.decode(ids[ids > 3]) for ids in written[:, :-1]])
    assert "generate" not in vars(model)


@pytest.mark.parametrize("kind", KINDS)
def test_stopping_keeps_the_certified_rate_over_every_step_of_the_negatives(tiny, settings, kind):
    negatives = marked_texts(58, seed=7)["text"][::2].tolist()
    probe = unprobe.probe(marked_texts(200), model=tiny("llama"), negatives=negatives, **settings).probe(kind=kind)
    tokens = unprobe.apply(probe, negatives, tokens=True)
    peak = tokens["running_score"][tokens["position"] + 1 >= probe.alarm_.stop_after].max()
    assert probe.alarm_.stop_threshold == pytest.approx(peak, abs=3e-4)
    assert (probe.alarm_.stop_threshold > probe.alarm_.threshold + 1e-3) or kind != "linear"


def test_only_the_texts_over_the_threshold_are_stopped(plain_run, llama):
    model, _, inputs = llama
    with watch(model, plain_run.probe(kind="max")) as scores:
        stop = scores.stopping_criterion()
        written = model.generate(
            **inputs, max_new_tokens=4, sequence_bias=[[[VOCABULARY["b"]], 99.0]], stopping_criteria=[stop]
        )
    assert scores.stopped.tolist() == [False, False, True]
    assert (written[:, -4:] != 0).sum(dim=1).tolist() == [4, 4, 1]


@pytest.mark.parametrize(
    ("kind", "roles", "gives_chats"), [("attention", None, False), ("attention", "user", True), ("linear", None, False)]
)
def test_a_chats_turns_are_found_in_its_prompt(chat_run, chat_model, kind, roles, gives_chats):
    (model, tokenizer), probe = loaded(chat_model), chat_run.probe(kind=kind)
    probe.origin_ = replace(probe.origin_, roles=roles and (roles,))
    turns = [("system", "Be brief."), ("user", "user"), ("assistant", "Perú 🦙"), ("user", "a dog")]
    chats = [[{"role": role, "content": content} for role, content in own] for own in (turns, turns[3:])]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    (cat,) = tokenizer("cat").input_ids
    with watch(model, probe, chats=chats if gives_chats else None) as scores:
        model.generate(**inputs, max_new_tokens=2, sequence_bias=[[[cat], 99.0]])
    assert_as_applied(scores, probe, [[*chat, {"role": "assistant", "content": "cat"}] for chat in chats])


def test_a_prompt_with_other_turns_needs_its_chat(chat_run, chat_model):
    model, tokenizer = loaded(chat_model)
    chat = [{"role": role, "content": "b c"} for role in ("user", "assistant", "tool")]
    inputs = tokenizer.apply_chat_template([chat], add_generation_prompt=True, return_tensors="pt")
    with pytest.raises(UnprobeError, match="as chats="), watch(model, chat_run.probe(kind="max")):
        model.generate(**inputs, max_new_tokens=1)
    with watch(model, chat_run.probe(kind="max"), chats=[chat]) as scores:
        model.generate(**inputs, max_new_tokens=1)
    assert scores.tokens["token"].tolist() == ["b", " c"] * 3
    with pytest.raises(UnprobeError, match="apply_chat_template"), watch(model, chat_run.probe(kind="max")):
        model.generate(**tokenizer(["b c"], return_tensors="pt"), max_new_tokens=1)


def with_a_used_cache(model, inputs):
    cache = transformers.DynamicCache(config=model.config)
    with unprobe.models.loading.stacks.trial_run(model):
        model(input_ids=inputs["input_ids"][:, :2], past_key_values=cache)
    return model.generate(**inputs, past_key_values=cache, max_new_tokens=2)


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda model, inputs: model.generate(**inputs, num_beams=2), "it has num_beams"),
        (lambda model, inputs: model.generate(**inputs, assistant_model=model), "it has assistant_model"),
        (lambda model, inputs: model.generate(**inputs, prompt_lookup_num_tokens=3), "prompt_lookup"),
        (lambda model, inputs: model.generate(inputs_embeds=torch.ones(1, 2, 48)), "inputs_embeds"),
        (lambda model, inputs: model(**inputs), "without its own `generate`"),
        (with_a_used_cache, "a cache that is not empty"),
        (lambda model, inputs: model.generate(**{key: each.flip(1) for key, each in inputs.items()}), "on the right"),
        (lambda model, inputs: model.generate(inputs["input_ids"][:1, 1:]), r"open with '\[CLS\]'"),
    ],
)
def test_what_it_cannot_follow_is_refused(plain_run, llama, generate, message):
    with pytest.raises(UnprobeError, match=message), watch(llama[0], plain_run.probe()):
        generate(llama[0], llama[2])


def test_another_model_is_refused_by_its_files_and_by_its_weights(plain_run, tiny, tmp_path):
    changed = loaded(tiny("llama"))[0]
    changed.model.layers[0].mlp.up_proj.weight.data *= 1.001
    for model in (changed, loaded(save_tiny_model("llama", tmp_path, seed=1))[0]):
        with pytest.raises(UnprobeError, match="another model's"), watch(model, plain_run.probe()):
            pass


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_the_page_and_the_table(chat_run, command, tmp_path):
    text = '=cmd() <script>alert("x")</script> {{ 7*7 }} &amp; naïve 🦙'
    (tmp_path / "texts.txt").write_text(text, encoding="utf-8")
    for out in ("page.html", "tokens.csv"):
        arguments = chat_run.folder, tmp_path / "texts.txt", "--kind", "attention", "--tokens", "--out", tmp_path / out
        assert command("apply", *arguments).status == 0
    page = Page(tmp_path / "page.html")
    assert text in page.text and "script" not in page.tags
    assert (tmp_path / "tokens.csv").read_text(encoding="utf-8").splitlines()[1].startswith("0,0,'=,")
    tokens = unprobe.apply(chat_run, [text], kind="attention", tokens=True)
    assert "".join(tokens["token"]) == text and tokens["weight"].sum() == pytest.approx(1)
    assert tokens["weight"] @ tokens["score"] == pytest.approx(tokens["running_score"].iloc[-1])


def test_a_watched_model_is_freed_with_its_last_reference(plain_run, tiny):
    model = loaded(tiny("llama"))[0]
    with watch(model, plain_run.probe()):
        weight = weakref.ref(model.model.embed_tokens)
    del model
    gc.collect()
    assert weight() is None
