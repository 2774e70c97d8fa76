"""Which tokens `intervene` edits, in one pass and under `generate`."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import transformers
from samples import clusters
from tiny_models import SHAPE

from unprobe import (
    INLP,
    LEACE,
    Encoder,
    LinearProbe,
    MassMeanProbe,
    RidgeProbe,
    Steer,
    UnprobeError,
    UnprobeWarning,
    intervene,
    load,
    read_corpus,
)
from unprobe.corpus.demo import demo_corpus
from unprobe.models.tokens.words import tokens_of

PUSH = Steer(np.random.default_rng(0).normal(size=48), strength=3)
PROMPTS = [[20, 21, 22, 23, 24], [30, 31, 32]]
LEFT = {
    "input_ids": torch.tensor([[20, 21, 22, 23, 24], [0, 0, 30, 31, 32]]),
    "attention_mask": torch.tensor([[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]),
}
RULES = {
    "all": ("all", lambda at, length: at > 0),
    "every token": (slice(None), lambda at, length: True),
    "prompt": ("prompt", lambda at, length: 0 < at < length),
    "last": ("last", lambda at, length: at == length - 1),
    "generated": ("generated", lambda at, length: at >= length),
    "two": ("last, generated", lambda at, length: at >= length - 1),
    "slice": (slice(1, None), lambda at, length: at >= 1),
    "mask": (LEFT["input_ids"] % 10 == 1, lambda at, length: at == 1),
}
GREEDY = {"max_new_tokens": 5, "min_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}


def decoder(tiny, name):
    if name != "mamba":
        return transformers.AutoModelForCausalLM.from_pretrained(tiny(name))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return transformers.MambaForCausalLM(transformers.MambaConfig(**SHAPE)).eval()


def first_block(model):
    return next(each for each in model.modules() if isinstance(each, torch.nn.ModuleList))[0]


@torch.no_grad()
def plain_logits(model, ids, chosen):
    """One text, with no padding and no cache, and a hook of the test's own."""

    def push(_, __, output):
        states = output[0] if isinstance(output, tuple) else output
        states[0, torch.tensor(chosen)] += 3 * PUSH.direction.float()

    with first_block(model).register_forward_hook(push):
        return model(torch.tensor([ids])).logits[0]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("name", "use_cache"), [("gpt2", True), ("llama", True), ("llama", False), ("mamba", True)])
def test_generation_with_left_padding_is_that_of_each_text_alone(tiny, name, use_cache, rule):
    model, (positions, is_chosen) = decoder(tiny, name), RULES[rule]
    with intervene(model, {1: PUSH}, positions=positions):
        found = model.generate(**LEFT, **GREEDY, use_cache=use_cache)
    for row, prompt in enumerate(PROMPTS):
        ids = [*prompt, *found.sequences[row, 5:-1].tolist()]
        expected = plain_logits(model, ids, [is_chosen(at, len(prompt)) for at in range(len(ids))])[-5:]
        np.testing.assert_allclose(torch.stack(found.logits)[:, row], expected, atol=2e-4)
    assert "generate" not in vars(model)


def test_beams_a_static_cache_and_a_loop_of_ones_own(tiny):
    model = decoder(tiny, "llama")
    with intervene(model, {1: PUSH}, positions="last,generated"), torch.no_grad():
        beams = model.generate(**LEFT, max_new_tokens=3, num_beams=3)
        alone = model.generate(torch.tensor(PROMPTS[1:]), max_new_tokens=3, num_beams=3)
        usual, static = (model.generate(**LEFT, **GREEDY, **each) for each in ({}, {"cache_implementation": "static"}))
        cache = model(torch.tensor(PROMPTS[:1]), use_cache=True).past_key_values
        stepped = model(torch.tensor([[25]]), past_key_values=cache).logits[0, -1]
    assert beams[1, 2:].tolist() == alone[0].tolist()
    np.testing.assert_allclose(torch.stack(usual.logits), torch.stack(static.logits), atol=2e-4)
    np.testing.assert_allclose(stepped, plain_logits(model, [*PROMPTS[0], 25], [False] * 4 + [True] * 2)[-1], atol=2e-4)


def test_last_is_each_texts_own_with_right_padding_and_blocks_nest(tiny):
    model = transformers.AutoModel.from_pretrained(tiny("bert"))
    inputs = {name: value.flip(1) for name, value in LEFT.items()}
    untouched, mask = model(**inputs)[0], inputs["input_ids"] == 24
    with intervene(model, {3: PUSH}, positions=mask), intervene(model, {3: PUSH}, positions="last"):
        changed = (model(**inputs)[0] != untouched).any(dim=-1)
    assert changed.nonzero().tolist() == [[0, 0], [0, 4], [1, 2]]


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_words_are_found_whole_in_any_tokenizer(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    text = "Cat, the catfish and a cat's zyzzyva don't bobcat in New York café."
    encoded = tokenizer(text, return_offsets_mapping=True)
    chosen = tokens_of(["cat", "Zyzzyva", "don't", "new york", "café"], encoded.input_ids, tokenizer)
    # T5 gives a lone space marker the offsets of the letter after it.
    places = {at for span, own in zip(encoded.offset_mapping, chosen, strict=True) if own for at in range(*span)}
    letters = "".join(text[at] for at in sorted(places))
    assert "".join(letters.split()) == "Catcatzyzzyvadon'tNewYorkcafé"


def test_chosen_words_and_an_empty_selection(tiny):
    model, tokenizer = decoder(tiny, "gpt2"), transformers.AutoTokenizer.from_pretrained(tiny("gpt2"))
    ids = tokenizer("the dog saw a dog").input_ids
    with intervene(model, {1: PUSH}, positions=["dog"], tokenizer=tokenizer), torch.no_grad():
        found = model(torch.tensor([ids])).logits[0]
    np.testing.assert_allclose(found, plain_logits(model, ids, [False, True, False, False, True]), atol=2e-4)
    for settings in ({"positions": ["cat"], "tokenizer": tokenizer}, {"positions": "generated"}):
        with pytest.warns(UnprobeWarning, match="Nothing was edited"), intervene(model, {1: PUSH}, **settings):
            model(torch.tensor([ids]))


@pytest.mark.parametrize(
    ("edit", "positions", "cause"),
    [
        (PUSH, "latest", "Unknown position"),
        (PUSH, ["last"], "needs the model's tokenizer"),
        (PUSH, [0, 1], "a mask of True and False"),
        (PUSH, [False] * 5, "chooses no token"),
        (PUSH, [True] * 4, r"shape \(4,\), and the input \(2, 5\)"),
        (Steer(np.ones(3)), "all", "has 3 dimensions"),
        (lambda states: states[..., :3], "all", "shape that it is given"),
    ],
)
def test_bad_input_is_named_and_leaves_no_hook(tiny, edit, positions, cause):
    model = decoder(tiny, "gpt2")
    untouched = model(**LEFT).logits
    with pytest.raises(UnprobeError, match=cause), intervene(model, {1: edit}, positions=positions):
        model(**LEFT)
    assert torch.equal(model(**LEFT).logits, untouched)


def test_an_edit_that_needs_labels_gets_each_texts(tiny):
    class ByClass:
        needs_labels = True

        def __call__(self, states, labels):
            return torch.where(torch.tensor(labels == "push")[..., None], PUSH(states), states)

    model = decoder(tiny, "llama")
    with intervene(model, {1: ByClass()}, labels=["leave", "push"]):
        changed = model(**LEFT).logits
    assert (changed != model(**LEFT).logits).any(dim=(1, 2)).tolist() == [False, True]
    with pytest.raises(UnprobeError, match="Give labels="), intervene(model, {1: ByClass()}):
        pass


def test_an_eraser_warns_of_a_first_token_that_it_was_not_fitted_on(tmp_path):
    corpus, name = demo_corpus(), "distilbert/distilgpt2"
    records = [{"tokens": list(words), "long": [len(word) > 4 for word in words]} for words in corpus.sentences("dev")]
    corpus = read_corpus(dict.fromkeys(("train", "dev", "test"), records))
    X, y = Encoder(name, bos=True).encode(corpus, [3])[3, "train"], corpus.labels("long", "train")
    LEACE().fit(X, y).projection_.save(tmp_path / "eraser")
    model, erase = transformers.AutoModel.from_pretrained(name), load(tmp_path / "eraser")
    inputs = transformers.AutoTokenizer.from_pretrained(name)("<|endoftext|> The dog saw a cat", return_tensors="pt")
    far = pytest.warns(UnprobeWarning, match="token 0 of a pass .* times as far")
    with far, intervene(model, {3: erase}, positions=slice(None)):
        model(**inputs)
    with warnings.catch_warnings(action="error"), intervene(model, {3: erase}):
        model(**inputs)


def test_the_usual_change_is_that_on_the_fitted_rows_however_they_came():
    X, y = clusters(rows=6000)
    streamed = LEACE()
    for rows in np.array_split(np.arange(6000), 7):
        streamed.partial_fit(X[rows], y[rows])
    for eraser in (LEACE().fit(X, y), streamed, INLP().fit(X, y)):
        expected = np.sqrt(np.square(eraser.transform(X) - X).sum(axis=1).mean())
        assert eraser.projection_.usual_change == pytest.approx(expected, rel=0.1)


def test_steer_adds_its_direction_and_a_probes_moves_that_probe(tmp_path):
    X, y = clusters(classes=2)
    Steer([1.0] * 12, strength=-0.5).save(tmp_path / "steer")
    np.testing.assert_array_equal(load(tmp_path / "steer")(X), X - 0.5)
    assert Steer(X[0])(torch.tensor(X, dtype=torch.bfloat16)).dtype == torch.bfloat16
    linear, ridge = LinearProbe().fit(X, y), RidgeProbe().fit(X, y)
    np.testing.assert_allclose(linear.decision_function(Steer(linear, 3)(X)), linear.decision_function(X) + 3)
    np.testing.assert_allclose(ridge.predict(Steer(ridge, 3)(X)), ridge.predict(X) + 3)
    np.testing.assert_allclose(
        Steer(MassMeanProbe().fit(X, y).direction(0))(X[y == 1]).mean(axis=0), X[y == 0].mean(axis=0)
    )
    for direction, cause in (
        (LinearProbe().fit(*clusters()), "the class to move toward"),
        (X, "shape"),
        ("a", "vector"),
    ):
        with pytest.raises(UnprobeError, match=cause):
            Steer(direction)


@torch.no_grad()
def test_in_a_real_chat_model_strength_0_changes_nothing_and_generated_spares_the_prompt():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    chat = [{"role": "user", "content": "Hello."}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)

    def states(edits):
        with intervene(model, edits, positions="generated") if edits else nullcontext():
            found = model.generate(**prompt, max_new_tokens=3, output_hidden_states=True, return_dict_in_generate=True)
        return [step[-1] for step in found.hidden_states]

    plain, idle, steered = map(states, ({}, *({15: Steer(torch.ones(576), strength)} for strength in (0, 2))))
    assert list(map(torch.equal, plain, idle)) == [True] * 3
    assert list(map(torch.equal, plain, steered)) == [True, False, False]
