"""A probe must not score by its memory of a text."""

import tomllib
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from locations import DEFAULTS, real
from planted import numbered_texts, run_on, with_signal
from small_models import MINILM

import unprobe
from unprobe import open_run, read_corpus

PROBING = {"erasing": False, "references": False, "seeds": [0]}
VARIANTS = {
    "same": lambda text: text,
    "case": str.upper,
    "spacing": lambda text: text.replace(" ", "  ", 3),
    "punctuation": lambda text: f'"{text.replace(" ", ", ", 2)}!!"',
    "added words": lambda text: f"RT please read: {text}",
    "dropped words": lambda text: text.split(" ", 2)[2],
}


def distinct_texts(count, seed=0):
    words = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 12, 4))
    return [" ".join(map("".join, text)) for text in words]


def divided(corpus, column):
    """The values of the column that are in more than one split."""
    values = [set(corpus.column(column, split)) for split in corpus.splits]
    return set().union(*(first & second for first, second in combinations(values, 2)))


def with_copies(texts, *variants, **columns):
    return [
        {"text": variant(text), "label": "ab"[at % 2], "source": f"s{at}"} | {k: f(at, n) for k, f in columns.items()}
        for n, variant in enumerate([VARIANTS["same"], *variants])
        for at, text in enumerate(texts)
    ]


@pytest.mark.parametrize("kind", VARIANTS)
def test_a_cut_keeps_copies_together_unless_it_is_told_not_to(kind):
    records = with_copies(distinct_texts(200), VARIANTS[kind])
    corpus = read_corpus(records)
    assert not divided(corpus, "source") and len(corpus.sentences("test")) == pytest.approx(80, abs=2)
    assert len(divided(read_corpus(records, split_by="_"), "source")) > 50


def test_near_copies_are_found_in_a_script_with_no_spaces():
    characters = np.random.default_rng(0).integers(0x4E00, 0x5E00, (200, 20))
    records = with_copies(["".join(map(chr, text)) for text in characters], lambda text: f"请问{text[:-2]}")
    assert not divided(read_corpus(records), "source")


def test_copies_join_the_groups_of_a_column():
    records = with_copies(distinct_texts(200), str.upper, author=lambda at, n: f"a{n}-{at // 2}")
    corpus = read_corpus(records, split_by="author")
    assert not divided(corpus, "source") and not divided(corpus, "author")


def test_a_text_that_every_document_has_does_not_join_them_all():
    records = [
        {"text": text, "label": "ab"[at % 2], "doc": f"d{at // 5}"} for at, text in enumerate(distinct_texts(200))
    ]
    records += [{"text": "Thanks.", "label": "a", "doc": f"d{at}"} for at in range(40)]
    corpus = read_corpus(records, split_by="doc")
    assert not divided(corpus, "doc") and len(corpus.sentences("test")) == 48


def test_a_template_does_not_melt_into_one_group():
    names = [text.split()[0] for text in distinct_texts(60)]
    fillings = list(product(names[:40], names[40:]))
    corpus = read_corpus([{"text": f"The city of {a} is in {b}.", "label": a < b} for a, b in fillings])
    assert len(corpus.sentences("test")) == pytest.approx(0.2 * len(fillings), rel=0.05)


@pytest.mark.parametrize("name", ["cities", "neg_cities", "larger_than", "sp_en_trans"])
def test_nor_do_real_templates(name):
    corpus = read_corpus(real(f"truth/{name}.csv"))
    sizes = np.array([len(corpus.sentences(split)) for split in ("train", "dev", "test")])
    np.testing.assert_allclose(sizes / sizes.sum(), [0.72, 0.08, 0.2], atol=0.02)


@pytest.mark.parametrize("name", ["copies.csv", "near-copies.csv"])
def test_coin_flips_on_copies_are_not_read(command, tmp_path, name):
    def probed(*options):
        out = tmp_path / str(len(options))
        command("probe", DEFAULTS / name, "--model", MINILM, "--layers", 6, "--no-references", *options, "--out", out)
        return open_run(out).table("readability").iloc[0]

    grouped, ungrouped = probed(), probed("--split-by", "_")
    assert grouped["verdict"] == "unclear" and grouped["accuracy"] < 0.65
    assert ungrouped["verdict"] != "reads" and ungrouped["accuracy"] > 0.75


@pytest.mark.parametrize(("strength", "verdict"), [(0, "unclear"), (2, "reads")])
def test_a_verdict_must_hold_on_the_new_rows_of_a_corpuss_own_test_split(tiny, tmp_path, strength, verdict):
    y = np.random.default_rng(0).choice([-1, 1], 240)
    records = [{"text": text, "label": int(label)} for text, label in zip(distinct_texts(240), y, strict=True)]
    splits = {"train": np.arange(40), "dev": np.r_[:40], "test": np.r_[np.tile(np.arange(40), 5), 40:140]}
    corpus = read_corpus({split: [records[at] for at in rows] for split, rows in splits.items()})
    X = with_signal(y, strength, seed=1)
    run_on({1: X[np.concatenate(list(splits.values()))]}, PROBING, tmp_path, corpus)

    run = open_run(tmp_path)
    row, probe = run.table("readability").iloc[0], run.probe("label", 1)
    assert (row["verdict"], row["rows_without_copies"]) == (verdict, 100)
    assert row["accuracy"] == pytest.approx(probe.score(X[splits["test"]], y[splits["test"]].astype(str)))
    assert row["score_without_copies"] == pytest.approx(probe.score(X[40:140], y[40:140].astype(str)))
    assert row["accuracy_low"] > 0.6 and "100 rows that have no copy in train" in run.findings[0].evidence


def test_a_test_split_of_copies_alone_gets_no_verdict_though_dev_is_cut_from_train(tiny, tmp_path):
    records = numbered_texts([-1, 1] * 100)
    X = with_signal([-1, 1] * 200, 3, seed=0)
    unprobe.probe({"train": records, "test": records}, activations={1: X}, references=False, out=tmp_path)
    assert open_run(tmp_path).table("readability")["verdict"].item() == "copies of train"


def test_copies_are_resampled_together(tiny, tmp_path):
    def width(copies):
        y, texts = np.random.default_rng(0).choice([-1, 1], 300), distinct_texts(300)
        splits = {"train": np.r_[:150], "dev": np.r_[150:200], "test": np.repeat(np.r_[200:300], copies)}
        corpus = read_corpus({k: [{"text": texts[at], "label": int(y[at])} for at in v] for k, v in splits.items()})
        layers = {1: with_signal(y, 0.7, seed=1)[np.concatenate(list(splits.values()))]}
        row = run_on(layers, PROBING, tmp_path / str(copies), corpus).iloc[0]
        return row["accuracy_high"] - row["accuracy_low"]

    assert width(copies=9) == pytest.approx(width(copies=1), rel=0.15)


def test_a_study_file_of_version_1_repeats_its_own_cut_and_settings(command, tiny, tmp_path):
    pd.DataFrame(with_copies(distinct_texts(60), str.upper)).to_csv(tmp_path / "texts.csv", index=False)
    body = f"""tasks = ["label"]
layers = [1]
references = false
[corpus]
path = "texts.csv"
[model]
name = "{tiny("gpt2")}"
"""
    runs = {}
    for name, head, options in [
        ("old", "format_version = 1\n", []),
        ("asked", "", ["--split-by", "_", "--no-bos"]),
        ("new", "", []),
    ]:
        (study := tmp_path / f"{name}.toml").write_text(head + body)
        assert command("probe", study, *options, "--out", tmp_path / name).status == 0
        runs[name] = open_run(tmp_path / name)
    pd.testing.assert_frame_equal(runs["old"].results, runs["asked"].results)
    assert (runs["old"].probe().origin_.bos, runs["new"].probe().origin_.bos) == (False, True)
    written = tomllib.loads((tmp_path / "old" / "study.toml").read_text())
    assert (written["format_version"], written["corpus"]["group_copies"], written["model"]["bos"]) == (2, False, False)
