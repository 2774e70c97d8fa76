"""Minimal pairs, classifiers and steering, in tiny models that were taught agreement."""

import json
import string
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as t
from locations import real
from samples import largest_offset, write_jsonl
from tiny_models import SHAPE, VOCABULARY, save_with_tokenizer, tiny_tokenizer

from unprobe import Projection, UnprobeError, load, open_run, read_corpus, run_study
from unprobe.measure.in_model.placebos import placebo_for
from unprobe.measure.rows import Rows
from unprobe.models.heads import walk
from unprobe.models.heads.headed_model import HeadedModel

NUMBERS = np.array(["one", "many"])
SUBJECTS = np.array(list(string.ascii_letters[1:41])).reshape(2, 20)
VERBS, FILLERS = np.array([["0", "1"], ["2", "3"]]), np.array(["4", "5", "6", "7", "8", "9"])
LABELS = {"id2label": dict(enumerate(["ONE", "MANY"]))}


def drawn(count, seed):
    """A filler, a subject, its verb and a filler. `shade` is a property of subjects that nothing depends on."""
    generator = np.random.default_rng(seed)
    for number, subject, verb in generator.integers([2, 20, 2], size=(count, 3)):
        first, last = generator.choice(FILLERS, 2)
        good, bad = ([first, SUBJECTS[number, subject], VERBS[each, verb], last] for each in (number, 1 - number))
        yield {"good": " ".join(good), "bad": " ".join(bad), "number": NUMBERS[number], "shade": f"s{subject % 2}"}


def tagged(each):
    tags = {name: ["_", each[name], "_", "_"] for name in ("number", "shade")}
    return {"tokens": each["good"].split(), **tags}


WORDS, PAIRS = read_corpus(list(map(tagged, drawn(500, 0)))), list(drawn(120, 1))
TEXTS = [{"text": each["good"][:3], "number": each["number"], "shade": each["shade"]} for each in drawn(900, 2)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    shape = SHAPE | {"num_hidden_layers": 2, "initializer_range": 0.05}
    kinds = {
        "next": lambda: t.GPT2LMHeadModel(t.GPT2Config(**shape)),
        "masked": lambda: t.BertForMaskedLM(t.BertConfig(**shape)),
        "sequence": lambda: t.BertForSequenceClassification(t.BertConfig(**shape, **LABELS)),
        "decoder": lambda: t.GPT2ForSequenceClassification(t.GPT2Config(**shape, **LABELS)),
        "token": lambda: t.BertForTokenClassification(t.BertConfig(**shape, **LABELS)),
    }

    def teach(kind):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            optimiser = torch.optim.Adam((model := kinds[kind]()).parameters(), 0.003)
            for step in range(150):
                batch = list(drawn(48, 100 + step))
                ids = torch.tensor([[2, *map(VOCABULARY.get, each["good"].split()), 3] for each in batch])
                number = torch.tensor([int(each["number"] == "many") for each in batch])
                inputs, labels = {
                    "next": (ids[:, :-1], ids[:, :-1]),
                    "masked": (ids.index_fill(1, torch.tensor([3]), 4), ids),
                    "sequence": (ids[:, [0, 1, 2, 5]], number),
                    "decoder": (ids[:, 1:3], number),
                    "token": (ids, number[:, None].expand(-1, 6).contiguous()),
                }[kind]
                optimiser.zero_grad()
                model(inputs, labels=labels).loss.backward()
                optimiser.step()
        model.config.pad_token_id = None if kind == "decoder" else 0
        return save_with_tokenizer(model, tmp_path_factory.mktemp(kind), framed=kind not in ("next", "decoder"))

    return cache(teach)


def studied(model, folder, corpus=WORDS, pairs=None, **amnesic):
    amnesic = {"concepts": ["number"], "seeds": [0], "scrub": False} | amnesic
    if pairs:
        amnesic["pairs"] = [str(write_jsonl(folder / "agreement.jsonl", pairs))]
    study = {"model": {"name": model}, "probing": False, "ignore_labels": ["_"], "amnesic": amnesic}
    run_study(study, folder / "run", corpus=corpus)
    return open_run(folder / "run")


@torch.no_grad()
def plain_margin(model, tokenizer, good, bad, way, hook=lambda *_: None, block=None):
    def logs(ids):
        with (block or model).register_forward_hook(hook):
            return model(torch.tensor([ids])).logits[0].log_softmax(dim=-1)

    def hidden(ids, at):
        return logs([*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]])[at]

    sides = [[tokenizer.bos_token_id] * (way == "next") + tokenizer(text).input_ids for text in (good, bad)]
    if way == "masked":
        differing = [at for at, (one, other) in enumerate(zip(*sides, strict=False)) if one != other]
        if len(differing) != 1 or len(sides[0]) != len(sides[1]):
            return np.nan
        found = hidden(sides[0], differing[0])
        return float(found[sides[0][differing[0]]] - found[sides[1][differing[0]]])
    if way == "next":
        first, second = (logs(ids)[range(len(ids) - 1), ids[1:]].sum() for ids in sides)
    else:
        first, second = (sum(hidden(ids, at)[ids[at]] for at in range(1, len(ids) - 1)) for ids in sides)
    return float(first - second)


def assert_scores(row, margins):
    margins = np.array(margins)[~np.isnan(margins)]
    assert row["rows"] == len(margins) and row["accuracy"] == pytest.approx(np.mean(margins > 0))
    assert row["cross_entropy"] == pytest.approx(np.logaddexp(0, -margins).mean(), abs=1e-4)


AWKWARD = [
    {"good": good, "bad": bad}
    for good, bad in [
        *(("the dog ran .", "the dog saw ."), ("a big dog ran", "a dog ran"), ("the cats sing", "the cat sing")),
        *(
            ("a bird", "a bird sing"),
            ("dog ran the cat", "cat ran the dog"),
            ("a dog", " a dog"),
            ("the cat .", "a cat ."),
        ),
        *(("a dog " * 40, "a cat " * 40), ("a dogs ran", "a dogz ran")),
    ]
]


@pytest.mark.parametrize(("name", "way", "skipped"), [("llama", "next", 2), ("bert", "masked", 6), ("bert", "pll", 2)])
def test_untouched_pairs_are_scored_as_by_plain_passes_and_the_rest_are_counted(tiny, tmp_path, name, way, skipped):
    run = studied(tiny(name), tmp_path, pairs=AWKWARD, layers=[1], pair_scoring=way.replace("next", "masked"))
    model = (t.AutoModelForCausalLM if way == "next" else t.AutoModelForMaskedLM).from_pretrained(tiny(name))
    scorable = [each for each in AWKWARD if each["good"] != each["bad"].strip() and len(each["good"]) < 99]
    margins = [plain_margin(model, tiny_tokenizer(way != "next"), *each.values(), way) for each in scorable]
    assert_scores(run.results.query("eraser == 'none'").iloc[0], margins)
    assert run.table("amnesic")[["skipped", "offered"]].iloc[0].tolist() == [skipped, 9]
    assert set(run.results["task"]) == {"pairs"} and set(run.results["eval_set"]) == {"agreement"}


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("distilbert/distilgpt2", "next"),
        pytest.param("google-bert/bert-base-uncased", "masked", marks=pytest.mark.slow),
    ],
)
def test_blimp_in_real_models(tmp_path, name, way):
    lines = (real("blimp") / "regular_plural_subject_verb_agreement_1.jsonl").read_text().splitlines()
    pairs, corpus = list(map(json.loads, lines[:15])), read_corpus(list(map(tagged, drawn(40, 0))))
    run = studied(name, tmp_path, corpus, pairs, layers=[6], placebos=3, counterfactual=False, positions=["all"])
    model = (t.AutoModelForCausalLM if way == "next" else t.AutoModelForMaskedLM).from_pretrained(name)
    tokenizer = t.AutoTokenizer.from_pretrained(name)
    margins = [plain_margin(model, tokenizer, each["sentence_good"], each["sentence_bad"], way) for each in pairs]
    assert_scores(run.results.query("eraser == 'none'").iloc[0], margins)


def test_a_decoder_relies_on_number_follows_its_counterfactual_and_ignores_what_it_does_not_need(taught, tmp_path):
    run = studied(
        taught("next"),
        tmp_path,
        pairs=PAIRS,
        concepts=["number", "shade"],
        layers=[0, 1],
        positions=["all,previous,differing"],
    )
    rows = run.table("amnesic").set_index(["erased", "positions", "layer"]).sort_index()
    assert rows.loc[("number", "previous", 1), ["verdict", "counterfactual_verdict"]].tolist() == ["relies", "follows"]
    assert rows.loc[("number", "previous", 1), "followed"] > 0.9 and rows["original_accuracy"].min() == 1
    # A decoder has chosen its verb before it sees it.
    idle = pd.concat([rows.loc["shade"], rows.loc[("number", "differing")]])
    assert set(idle["verdict"]) == set(idle["counterfactual_verdict"]) == {"not beyond placebos"}
    assert run.findings[0].claim.startswith("The model relies on number for the pairs of agreement")

    model, erase = t.AutoModelForCausalLM.from_pretrained(taught("next")), run.eraser("leace", "number", 1)
    tokens = torch.tensor([[2, *map(VOCABULARY.get, words)] for words in WORDS.sentences("train")])
    states = model(tokens, output_hidden_states=True).hidden_states[1][:, 2].detach()
    is_many = torch.tensor(WORDS.labels("number", "train")[1::4] == "many")
    midpoint = erase.removed((states[is_many].mean(dim=0) + states[~is_many].mean(dim=0)) / 2)
    apart = torch.dist(*(erase.removed(states[chosen].mean(dim=0)) for chosen in (is_many, ~is_many))).item()

    def mirrored(x):
        return x + torch.renorm(2 * (midpoint - erase.removed(x))[0], p=2, dim=0, maxnorm=apart)

    edits = {"leace": erase, "counterfactual": mirrored}
    for positions, at in (("all", slice(1, None)), ("previous", slice(2, 3))):
        for name, edit in edits.items():

            def hook(_, __, output, at=at, edit=edit):
                output[:, at] = edit(output[:, at])

            margins = [
                plain_margin(
                    model, tiny_tokenizer(False), each["good"], each["bad"], "next", hook, model.transformer.h[0]
                )
                for each in PAIRS
            ]
            chosen = f"eraser == '{name}' and erased == 'number' and layer == 1 and positions == '{positions}'"
            assert_scores(run.results.query(chosen).iloc[0], margins)


def test_an_encoder_needs_number_at_the_subject_below_and_at_the_mask_above(taught, tmp_path):
    """Subjects and verbs code number in their own ways, so each gets an eraser of its own."""
    pairs, positions = [each | {"subject": each["good"][2]} for each in PAIRS], ["previous,differing,column=subject"]
    verbs = read_corpus([tagged(each) | {"number": ["_", "_", each["number"], "_"]} for each in drawn(400, 0)])
    runs = [
        studied(taught("masked"), tmp_path, corpus, pairs, layers=[0, 2], positions=positions).table("amnesic")
        for corpus in (WORDS, verbs)
    ]
    of_subjects, of_verbs = (run.set_index(["positions", "layer"])["damage"].sort_index() for run in runs)
    assert of_subjects["previous", 0] > 0.2 < of_verbs["differing", 2]
    assert of_subjects["previous", 2] == of_verbs["differing", 0] == 0
    assert of_subjects["column=subject"].tolist() == of_subjects["previous"].tolist()
    assert set(open_run(tmp_path / "run").table("fitted")["fitted_on"]) == {"pieces", "masked"}


@pytest.mark.parametrize("kind", ["sequence", "decoder"])
def test_a_classifier_of_texts(taught, tmp_path, kind):
    corpus = read_corpus(TEXTS)
    run = studied(taught(kind), tmp_path, corpus, concepts=["number", "shade"], layers=[2], max_sentences=0)
    rows = run.table("amnesic").set_index("erased")
    assert rows.loc["shade", "verdict"] != "relies" and rows.loc["shade", "counterfactual_verdict"] != "follows"
    assert rows.loc["number", "followed"] > 0.9

    model, tokenizer = (
        t.AutoModelForSequenceClassification.from_pretrained(taught(kind)),
        tiny_tokenizer(kind == "sequence"),
    )

    @torch.no_grad()
    def chances():
        return torch.cat(
            [model(torch.tensor([tokenizer(text).input_ids])).logits.softmax(1) for (text,) in corpus.sentences("test")]
        ).numpy()

    before, erase, gold = chances(), run.eraser("leace", "number"), corpus.labels("number", "test") == "many"
    last = model.bert.encoder.layer[-1] if kind == "sequence" else model.transformer.ln_f
    with last.register_forward_hook(lambda _, __, states: erase(states)):
        after = chances()
    assert rows.loc["number", "original_accuracy"] == np.mean(before.argmax(1) == gold) == 1
    assert rows.loc["number", "accuracy"] == pytest.approx(np.mean(after.argmax(1) == gold))
    assert rows.loc["number", "damage"] == pytest.approx(np.mean(after.argmax(1) != before.argmax(1)))
    shift = run.table("classifier_shifts").query("edit == 'erased' and group == 'many' and output == 'MANY'").iloc[0]
    assert shift["shift"] == pytest.approx((after - before)[gold, 1].mean(), abs=1e-4)


def test_a_classifier_of_tokens_and_one_with_no_gold_labels(taught, tmp_path):
    run = studied(taught("token"), tmp_path, layers=[2], gold="number", toward="many")
    row = run.table("amnesic").iloc[0]
    assert row["original_accuracy"] == 1 and row["damage"] > 0.2
    assert row["counterfactual_accuracy"] == pytest.approx(np.mean(WORDS.labels("number", "test")[1::4] == "many"))
    (tmp_path / "other").mkdir()
    run = studied(taught("sequence"), tmp_path / "other", layers=[0])
    assert run.results["accuracy"].isna().all() and run.results["flipped"].max() > 0.2


def test_a_placebo_for_texts_is_as_frequent_as_its_concept_and_can_be_read():
    corpus = read_corpus([each | {"rare": "yes" if at % 5 == 0 else "no"} for at, each in enumerate(TEXTS)])
    labels, texts = (
        Rows.of(corpus, ["rare"]),
        [text for split in corpus.splits for (text,) in corpus.sentences(split)],
    )
    first, second = (placebo_for(labels, texts, "rare", 0, draw, np.arange(300)) for draw in (0, 1))
    assert np.bincount(first).tolist() == [720, 180] and 0.1 < np.mean(first != second) < 0.45
    real, is_fitted = labels.column("rare"), np.arange(900) < 300
    # Within each class of the concept, it follows the text and has the same share.
    assert (pd.Series(first).groupby([texts, real, is_fitted]).nunique() > 1).sum() <= 4
    np.testing.assert_allclose(pd.Series(first).groupby([real, is_fitted]).mean(), 0.2, atol=0.02)


def test_scrubbings_that_share_their_first_layers_score_as_those_that_do_not(tiny, tmp_path, monkeypatch):
    def table_and_passes(kept_walks):
        passes, states = [], HeadedModel.states
        with monkeypatch.context() as patch:
            patch.setattr(walk, "KEPT_WALKS", kept_walks)
            patch.setattr(HeadedModel, "states", lambda *given: (passes.append(1), states(*given))[1])
            run = studied(tiny("bert"), tmp_path / str(kept_walks), layers=[1, 3], scrub=True, recovery=False)
        return run.table("amnesic").to_csv(), len(passes)

    (shared, fewer), (apart, more) = table_and_passes(2), table_and_passes(0)
    assert shared == apart
    assert fewer < 0.7 * more


@pytest.mark.parametrize("name", ["llama", "gpt_neox", "bert"])
def test_scrubbing_after_each_norm_leaves_nothing_there_and_is_scored_as_a_plain_pass(tiny, tmp_path, name):
    mode = "unmasked" if name == "bert" else "next"
    settings = {"layers": [1, 3], "scrub": True, "scrub_at": ["residual", "norms"], "recovery": False, "placebos": 3}
    run = studied(tiny(name), tmp_path, modes=[mode], max_sentences=0, **settings)
    assert run.table("amnesic").set_index("layer")["site"].to_dict() == {
        1: "residual",
        3: "residual",
        -1: "residual",
        -2: "norms",
    }
    results = [json.loads(path.read_text())["result"] for path in (run.folder / "jobs").glob("[0-9a-f]*.json")]
    fits = [each[0]["erasers"] for each in results if isinstance(each, list) and len(each[0]["erasers"]) == 4]
    (erasers,) = (own for own in fits if "leace" in own[0]["eraser"])
    model = (t.AutoModelForMaskedLM if name == "bert" else t.AutoModelForCausalLM).from_pretrained(tiny(name))
    blocks = next(each for each in model.modules() if isinstance(each, torch.nn.ModuleList))
    norms, seen = [each for at in (0, 2) for each in blocks[at].modules() if "Norm" in type(each).__name__], []
    for norm, each in zip(norms, erasers, strict=True):

        def hook(_, __, output, erase=Projection.load(run.folder / each["eraser"])):  # noqa: B008
            output[:, 1:5] = erase(output[:, 1:5])
            seen.append(output[:, 2].detach())

        norm.register_forward_hook(hook)
    ids = {
        split: torch.tensor(
            [[2, *map(VOCABULARY.get, words), *[3] * (name == "bert")] for words in WORDS.sentences(split)]
        )
        for split in ("train", "test")
    }
    model(ids["train"])
    assert max(largest_offset(states, WORDS.labels("number", "train")[1::4]) for states in seen) < 1e-4
    loss = torch.nn.functional.cross_entropy(model(ids["test"]).logits[:, 2 - (mode == "next")], ids["test"][:, 2])
    assert run.results.query("layer == -2 and eraser == 'leace'")["cross_entropy"].iloc[0] == pytest.approx(
        loss.item(), abs=1e-4
    )


def test_steering_moves_the_concept_at_a_cost_and_noise_has_no_direction(taught, tmp_path, command):
    noise = np.random.default_rng(0).choice(NUMBERS, 500)
    verbs = [
        {"tokens": each["good"].split(), "number": ["_", "_", each["number"], "_"], "noise": ["_", "_", label, "_"]}
        for each, label in zip(drawn(500, 0), noise, strict=True)
    ]
    options = [
        write_jsonl(tmp_path / "verbs.jsonl", verbs),
        "--model",
        taught("next"),
        "--ignore-label",
        "_",
        "--toward",
        "many",
    ]
    options += ["--strengths", "-2,0,2", "--layers", "0", "--prompt", "4 b", "--new-tokens", "3"]
    for concept in ("noise", "number"):
        assert command("steer", *options, "--concept", concept, "--out", tmp_path / concept).status == 0
    assert set(open_run(tmp_path / "noise").table("steering")["verdict"]) == {"not beyond placebos"}

    run, corpus = open_run(tmp_path / "number"), read_corpus(verbs)
    model, steer = (
        t.AutoModelForCausalLM.from_pretrained(taught("next")),
        load(run.folder / run.table("fitted")["file"][0]),
    )
    train, test = (
        torch.tensor([[2, *map(VOCABULARY.get, words)] for words in corpus.sentences(split)])
        for split in ("train", "test")
    )
    is_many = {split: torch.tensor(corpus.labels("number", split)[2::4] == "many") for split in ("train", "test")}
    states = model(train, output_hidden_states=True).hidden_states[0][:, 3].detach()
    np.testing.assert_allclose(
        steer.direction, states[is_many["train"]].mean(0) - states[~is_many["train"]].mean(0), atol=1e-5
    )

    def losses(strength):
        def hook(_, __, output):
            output[:, 1:] += strength * steer.direction.float()

        with model.transformer.drop.register_forward_hook(hook), torch.no_grad():
            return torch.nn.functional.cross_entropy(model(test).logits[:, :-1].mT, test[:, 1:], reduction="none")

    every_token, row = losses(2) - losses(0), run.table("steering").query("strength == 2").iloc[0]
    added = every_token[:, 2]
    assert row["added_loss"] == pytest.approx(every_token.mean().item(), abs=1e-4)
    assert row["effect"] == pytest.approx(
        (added[~is_many["test"]].mean() - added[is_many["test"]].mean()).item(), abs=1e-4
    )
    plain = model.generate(torch.tensor([[2, VOCABULARY["4"], VOCABULARY["b"]]]), max_new_tokens=3)[0, 3:]
    assert run.table("generations").query("strength == 0")["text"].iloc[0] == tiny_tokenizer().decode(
        plain, skip_special_tokens=True
    )


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("next", {"positions": ["previous"]}, "needs --pairs"),
        ("next", {"positions": ["middle"]}, "unknown position"),
        ("next", {"positions": ["words=cat"]}, r"No token of the \d+ test sentences"),
        ("next", {"positions": ["words=cat"], "pairs": PAIRS}, "No pair of agreement has a token"),
        ("next", {"pairs": [{"a": "b", "c": "d"}]}, "--pair-columns GOOD,BAD"),
        ("next", {"pairs": [{"good": "a dog", "bad": "a cat"}, {"good": "a"}]}, "line 2: no value for bad"),
        ("next", {"pairs": PAIRS, "toward": "few"}, "no concept is 'few'"),
        ("next", {"gold": "number"}, "scores none"),
        ("masked", {"pairs": [{"good": "a big dog", "bad": "a dog"}]}, "Use --pair-scoring pll"),
        ("token", {"gold": "shade"}, "the classifier gives ONE, MANY"),
        ("sequence", {"gold": "number"}, "varies within them"),
        ("sequence", {"pairs": PAIRS}, "is a classifier"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_work(taught, tmp_path, kind, settings, cause):
    with pytest.raises(UnprobeError, match=cause):
        studied(taught(kind), tmp_path, **settings)
    assert not (tmp_path / "run").exists()
