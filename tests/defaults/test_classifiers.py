"""A classifier decides as it does in transformers, and is found to rely on its task and on nothing else."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as t
from locations import DEFAULTS, FILES, real
from small_models import MINILM, SMOL, saved, small, taught, tokenizer_of
from tokenizers import processors

from unprobe import open_run, read_corpus, run_study
from unprobe.models.tokens.token_types import TokenTypes

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
QUICK = ["--concept", "label", "--layers", 2, "--no-scrub", "--placebos", 3, "--seeds", 0]
REVIEWS = pd.read_csv(DEFAULTS / "reviews.csv")


def named(*labels):
    return {"id2label": dict(enumerate(labels)), "label2id": {label: at for at, label in enumerate(labels)}}


def summary(command, corpus, model, out, *options):
    printed = command("amnesic", DEFAULTS / corpus, "--model", model, *QUICK, *options, "--out", out)
    assert printed.status == 0, printed.err
    return open_run(out).table("amnesic").iloc[0]


@pytest.fixture(scope="module")
def ending_tokenizer():
    """It ends each text with the token that is also its padding."""
    backend = tokenizer_of(SMOL).backend_tokenizer
    backend.post_processor = processors.TemplateProcessing(single="$A <|im_end|>", special_tokens=[("<|im_end|>", 2)])
    tokens = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}
    return t.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=512, **tokens)


def review_classifier(tokenizer, padding):
    model = small(t.LlamaForSequenceClassification, tokenizer, pad_token_id=padding, **named("bad", "good"))
    rows = list(map(torch.tensor, tokenizer(list(REVIEWS["text"])).input_ids))
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
    return taught(model, {"input_ids": ids}, (REVIEWS["label"] == "good").astype(int).tolist(), steps=30)


def test_the_last_token_is_the_one_that_the_head_reads(command, ending_tokenizer, tmp_path):
    model = review_classifier(ending_tokenizer, padding=2)
    ended, plain = (
        summary(
            command, "reviews.csv", saved(tmp_path / name, model, own), tmp_path / f"{name}-run", "--positions=last"
        )
        for name, own in {"ended": ending_tokenizer, "plain": tokenizer_of(SMOL)}.items()
    )
    assert ended["verdict"] == plain["verdict"] == "relies" and ended["damage"] == plain["damage"] > 0.25


def test_with_no_padding_in_its_config_a_decoder_decides_at_its_very_last_token(command, ending_tokenizer, tmp_path):
    model = review_classifier(ending_tokenizer, padding=0)
    model.config.pad_token_id = None
    folder = saved(tmp_path / "model", model, ending_tokenizer)
    row = summary(command, "reviews.csv", folder, tmp_path / "run", "--positions=last")
    assert (row["original_accuracy"], row["verdict"]) == (1, "relies")


def test_a_pair_gets_its_token_types_and_a_classifier_that_did_not_is_refused(command, tmp_path, monkeypatch):
    rows, tokenizer = pd.read_csv(DEFAULTS / "two-texts-joined.csv"), tokenizer_of(MINILM)
    first, second = zip(*rows["text"].str.split(" [SEP] ", regex=False), strict=True)
    model = small(t.BertForSequenceClassification, tokenizer, initializer_range=0.3, **named("clashes", "follows"))
    inputs = tokenizer(list(first), list(second), padding=True, return_tensors="pt")
    taught(model, inputs, (rows["label"] == "follows").astype(int).tolist(), steps=80)
    folder = saved(tmp_path / "model", model, tokenizer)
    assert summary(command, "two-texts-joined.csv", folder, tmp_path / "run", "--verbatim")["original_accuracy"] == 1
    as_two = summary(command, FILES / "two-texts.jsonl", folder, tmp_path / "two", "--text-column=premise,hypothesis")
    assert as_two["original_accuracy"] == 1

    monkeypatch.setattr(TokenTypes, "of", lambda self, ids: np.zeros_like(ids))
    options = ["--model", folder, *QUICK, "--verbatim", "--out", tmp_path / "spoilt"]
    printed = command("amnesic", DEFAULTS / "two-texts-joined.csv", *options)
    assert printed.status == 2 and "own call gives other logits" in " ".join(printed.err.split())


def test_every_eraser_finds_the_task_and_not_a_coin_and_each_headline_names_its_own(tmp_path):
    generator, tokenizer = np.random.default_rng(0), tokenizer_of(MINILM)
    good, fillers = generator.integers(2, size=400), generator.choice(sorted(tokenizer.vocab)[20000:20300], (400, 5))
    texts = [f"{' '.join(words)} {['awful', 'great'][at]}" for words, at in zip(fillers, good, strict=True)]
    model = small(t.BertForSequenceClassification, tokenizer, initializer_range=0.1)
    taught(model, tokenizer(texts, padding=True, return_tensors="pt"), good.tolist(), steps=25)
    corpus = read_corpus(pd.DataFrame({"text": texts, "good": good, "coin": generator.integers(2, size=400)}))
    erasers = {"leace": "LEACE", "mean": "mean projection", "inlp": "INLP", "covariance:2": "covariance"}
    amnesic = {"concepts": ["good", "coin"], "layers": [2], "erasers": list(erasers), "scrub": False}
    study = {"model": {"name": saved(tmp_path / "model", model, tokenizer)}, "probing": False, "amnesic": amnesic}
    run_study(study, tmp_path / "run", corpus=corpus)

    run = open_run(tmp_path / "run")
    table = run.table("amnesic")
    assert table.query("verdict == 'relies'")["erased"].tolist() == ["good"] * len(erasers)
    assert table.query("counterfactual_verdict == 'follows'")["erased"].tolist() == ["good"] * len(erasers)
    for title in erasers.values():
        assert sum(title.casefold() in finding.claim.casefold() for finding in run.findings) == 4


@pytest.mark.slow
def test_a_sentiment_classifier_relies_on_sentiment_and_not_on_a_coin(tmp_path):
    reviews = pd.read_csv(real("sst2/reviews.csv")).sample(400, random_state=0)
    reviews["coin"] = np.random.default_rng(0).integers(2, size=400)
    amnesic = {"concepts": ["sentiment", "coin"], "layers": [6], "erasers": ["leace", "mean"], "scrub": False}
    run_study({"model": {"name": SST2}, "probing": False, "amnesic": amnesic}, tmp_path, corpus=read_corpus(reviews))
    table = open_run(tmp_path).table("amnesic")
    assert table.query("verdict == 'relies'")["erased"].tolist() == ["sentiment"] * 2
    assert table.query("counterfactual_verdict == 'follows'")["erased"].tolist() == ["sentiment"] * 2
