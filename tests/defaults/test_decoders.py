"""What a decoder sees, and which of its tokens are pooled, edited and sampled when nothing is said."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as t
from locations import DEFAULTS
from small_models import SMOL, saved, small, tokenizer_of
from tiny_models import SHAPE, tiny_tokenizer

from unprobe import Encoder, Steer, intervene, load, open_run, read_corpus

GPT2 = "distilbert/distilgpt2"
NUMBER = [DEFAULTS / "number.jsonl", "--concept", "number", "--where", "number=Sing,Plur", "--layers", 1]
AMNESIC = ["amnesic", *NUMBER, "--no-scrub", "--placebos", 3, "--seeds", 0, "--no-counterfactual"]


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    tokenizer = tokenizer_of(SMOL)
    model = small(t.LlamaForCausalLM, tokenizer, tie_word_embeddings=True)
    model.generation_config.update(repetition_penalty=50.0, do_sample=True, temperature=0.7, suppress_tokens=[5])
    return saved(tmp_path_factory.mktemp("chat"), model, tokenizer)


@torch.no_grad()
def test_pooled_vectors_leave_out_a_bos_token_and_do_not_measure_length():
    tails = ["", " today", " from start to end", " as my brother told me last week at the station"]
    texts = [f"The {a} was {b}{c}." for a in ("film", "meal", "trip") for b in ("great", "poor") for c in tails]
    model, tokenizer = t.AutoModel.from_pretrained(GPT2), tokenizer_of(GPT2)
    ids = [torch.tensor([[tokenizer.bos_token_id, *row]]) for row in tokenizer(texts).input_ids]
    expected = [model(row, output_hidden_states=True).hidden_states[3][0, 1:].mean(dim=0) for row in ids]
    default, bare = (Encoder(GPT2, **options).embed(texts, [3])[3] for options in ({}, {"bos": False}))
    np.testing.assert_allclose(default, torch.stack(expected), atol=1e-3)

    def share_of_length(X):
        design = np.c_[np.ones(len(X)), [1 / (row.numel() - 1) for row in ids]]
        return 1 - np.square(X - design @ np.linalg.lstsq(design, X)[0]).sum() / np.square(X - X.mean(0)).sum()

    assert share_of_length(bare) > 0.95 > 0.6 > share_of_length(default)


@pytest.mark.parametrize(("missing", "opening"), [([], "[CLS]"), (["bos"], "[SEP]"), (["bos", "eos"], ".")])
@torch.no_grad()
def test_a_tokenizer_with_no_bos_token_lends_another(tiny, missing, opening):
    model, tokenizer = t.AutoModel.from_pretrained(tiny("llama")), tiny_tokenizer(framed=False)
    for name in missing:
        setattr(tokenizer, f"{name}_token", None)
    ids = torch.tensor([tokenizer.convert_tokens_to_ids([opening, "a", "dog"])])
    found = Encoder(model, tokenizer=tokenizer).embed(["a dog"], [3])[3][0]
    np.testing.assert_allclose(found, model(ids)[0][0, 1:].mean(dim=0), atol=1e-5)


@pytest.mark.parametrize("kind", ["gpt2", "opt", "bert"])
@torch.no_grad()
def test_an_edit_spares_the_first_token_of_a_decoder_alone(kind):
    loader = t.AutoModelForMaskedLM if kind == "bert" else t.AutoModelForCausalLM
    model, ids = loader.from_config(t.AutoConfig.for_model(kind, **SHAPE)).eval(), torch.tensor([[2, 5, 6, 7]])
    untouched = model(ids).logits

    def is_changed(**where):
        with intervene(model, {3: Steer(torch.arange(48.0))}, **where):
            return (model(ids).logits != untouched).any(dim=-1)[0].tolist()

    assert is_changed() == [kind == "bert", True, True, True]
    assert is_changed(positions=slice(None)) == [True] * 4
    assert is_changed(positions="last") == [False, False, False, True]


@pytest.mark.filterwarnings("ignore::unprobe.UnprobeWarning")
@pytest.mark.parametrize("pooling", ["first", "last"])
@pytest.mark.parametrize(("kind", "tokens", "seen"), [("gpt2", 1025, 1024), ("bloom", 600, 601)])
def test_first_and_last_pooling_see_a_full_window(pooling, kind, tokens, seen):
    tokenizer, lengths = tiny_tokenizer(framed=False), []
    model = t.AutoModel.from_config(t.AutoConfig.for_model(kind, vocab_size=200, hidden_size=16, n_layer=1, n_head=2))
    model.get_input_embeddings().register_forward_hook(lambda _, args, output: lengths.append(args[0].shape[-1]))
    Encoder(model, tokenizer=tokenizer, pooling=pooling).embed(["a" + " dog" * (tokens - 1)], [1])
    assert max(lengths) == seen


def test_the_report_says_which_tokens_of_a_chat_were_pooled(command, chat_model, tmp_path):
    options = ["--model", chat_model, "--layers", 2, "--no-references", "--out", tmp_path]
    assert command("probe", DEFAULTS / "chat-system.jsonl", *options).status == 0
    assert "the mean over the content tokens of its last message" in (tmp_path / "report.html").read_text()


@torch.no_grad()
def test_steering_samples_by_plain_argmax_and_costs_all_tokens(command, chat_model, tmp_path):
    options = ["--toward", "Plur", "--strengths=1", "--prompt", "Hello", "--placebos", 3, "--out", tmp_path]
    assert command("steer", *NUMBER, "--model", chat_model, *options).status == 0
    run, model, tokenizer = open_run(tmp_path), t.AutoModelForCausalLM.from_pretrained(chat_model), tokenizer_of(SMOL)

    turn = [{"role": "user", "content": "Hello"}]
    ids = prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=True)["input_ids"]
    for _ in range(30):
        ids = [*ids, model(torch.tensor([ids])).logits[0, -1].argmax().item()]
    assert run.table("generations").query("strength == 0")["text"].item() == tokenizer.decode(ids[len(prompt) :])

    def losses():
        for words in read_corpus(DEFAULTS / "number.jsonl").sentences("test"):
            row = torch.tensor([tokenizer.bos_token_id, *tokenizer(" " + " ".join(words)).input_ids])
            yield torch.nn.functional.cross_entropy(model(row[None]).logits[0, :-1], row[1:], reduction="none")

    before, direction = torch.cat(list(losses())), load(tmp_path / run.table("fitted")["file"].item()).direction.float()
    model.model.layers[0].register_forward_hook(
        lambda _, args, states: torch.cat([states[:, :1], states[:, 1:] + direction], dim=1)
    )
    added = (torch.cat(list(losses())) - before).mean().item()
    assert run.table("steering")["added_loss"].item() == pytest.approx(added, abs=1e-3)


@pytest.mark.parametrize("name", ["pairs-hindi.csv", "pairs-chinese.csv"])
def test_the_word_before_a_difference_is_found_in_any_script(command, chat_model, tmp_path, name):
    pairs = pd.read_csv(DEFAULTS / name)
    positions = ["--positions", "previous,last,differing", "--positions", "column=subject"]
    printed = command(*AMNESIC, "--model", chat_model, "--pairs", DEFAULTS / name, *positions, "--out", tmp_path)
    assert printed.status == 0, printed.err
    rows = open_run(tmp_path).table("amnesic").set_index("positions")
    assert (rows["rows"] == len(pairs)).all()
    changes = rows["state_change"]
    assert changes["previous"] == changes["column=subject"] and changes.nunique() == 3


def test_a_positions_name_among_words_is_refused_as_ambiguous(command, chat_model, tmp_path):
    printed = command(*AMNESIC, "--model", chat_model, "--positions", "words=he,she,last", "--out", tmp_path / "run")
    assert printed.status == 2 and "ambiguous" in printed.err and not (tmp_path / "run").exists()
