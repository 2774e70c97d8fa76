"""What a researcher takes from a report into a paper: its sentences, its Methods, and where the probe goes wrong."""

import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pybtex.database
import pytest
from planted import with_signal
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import unprobe
from unprobe.analyses.citing import cited
from unprobe.corpus.quoting import quoted_rows
from unprobe.erasers.methods import METHODS
from unprobe.report.citations import as_bibtex, as_natbib, as_plain_text

pytestmark = pytest.mark.cross_validates

Y = np.random.default_rng(0).integers(3, size=240)
WRONG, CLASSES = [17, 130], ["a", "b", "c"]
TEXTS = [" ".join(f"w{word}" for word in own) for own in np.random.default_rng(1).integers(999, size=(240, 6))]
FRAME = pd.DataFrame({"text": TEXTS, "label": np.array(CLASSES)[Y]})
FRAME.loc[WRONG[0], "text"] = "=<script>alert(1)</script> zqx"
FRAME.loc[:4, "label"] = None


def vectors():
    """Two rows lie far out on the side of another class."""
    signal = np.eye(3)[Y]
    signal[WRONG] = 6 * np.roll(signal[WRONG], 1, axis=1)
    return {0: with_signal(0 * Y, 0, seed=2), 1: with_signal(signal, 3, seed=3)}


def study(**options):
    return unprobe.probe(FRAME, activations=vectors(), tasks="label", ignore_label=[""], references=False, **options)


@pytest.fixture(scope="module")
def run():
    return study()


def test_the_finding_names_all_that_a_paper_needs(tiny, corpus_file):
    run = unprobe.probe(corpus_file, model=tiny("bert"), layers=0, folds=1, references=False)
    row = run.table("readability").iloc[0]
    scored, (value, low, high) = (
        len(run.predictions(row["task"])),
        100 * row[["accuracy", "accuracy_low", "accuracy_high"]],
    )
    expected = f"in {Path(tiny('bert')).name} (residual stream), accuracy at layer 0 is {value:.1f}% "
    expected += f"(95% CI {low:.1f} to {high:.1f}; n = {scored:,} words), against "
    assert expected in run.findings[0].claim
    strongest = run.table("baselines").query("task == @row.task and baseline in ['majority', 'word']")["accuracy"].max()
    assert f"against {100 * strongest:.1f}% for the strongest baseline" in run.findings[0].claim


def test_the_confusion_matrix_and_each_class_are_scikit_learns(run):
    predictions = run.predictions("label")
    gold, guessed, repeats = predictions["label"], predictions["prediction"], predictions["repeat"].nunique()
    matrix = run.table("confusion").pivot_table("rows", "label", "prediction", fill_value=0).to_numpy(float)
    assert repeats > 1 and matrix == pytest.approx(confusion_matrix(gold, guessed) / repeats)
    precision, recall, f1, support = precision_recall_fscore_support(gold, guessed)
    classes = run.table("classes")
    found = classes[["precision", "recall", "f1", "rows"]].to_numpy(float)
    assert found == pytest.approx(np.c_[precision, recall, f1, support / repeats])
    assert (classes["recall_low"] < classes["recall"]).all() and (classes["recall"] <= classes["recall_high"]).all()


def test_the_surest_mistakes_are_the_planted_rows_and_have_no_text(run):
    mistakes = run.table("mistakes")
    assert sorted(mistakes["row"][:2]) == WRONG and mistakes["label_probability"].is_monotonic_increasing
    assert mistakes["label"].tolist() == FRAME["label"][mistakes["row"].to_numpy(int)].tolist()
    assert mistakes["text"].isna().all() and not any("holds text" in warning for warning in run.warnings)


def test_examples_are_quoted_as_text_and_go_again_without_the_option(tmp_path):
    def quoting():
        return {path.name for path in tmp_path.rglob("*") if path.is_file() and b"zqx" in path.read_bytes()}

    mistakes = study(examples=2, out=tmp_path).table("mistakes")
    assert mistakes["text"].dropna().tolist() == FRAME["text"][mistakes["row"][:2].to_numpy(int)].tolist()
    page = (tmp_path / "report.html").read_text()
    assert "This page holds text of the corpus" in page and "&lt;script&gt;" in page and "<script>" not in page
    assert "'=<script>" in (tmp_path / "tables/mistakes.csv").read_text() and "report.html" in quoting()
    study(out=tmp_path)
    assert quoting() == set()


def test_a_probe_that_makes_no_mistake_has_none_listed():
    X = 50 * np.eye(3, dtype=np.float32)[Y] + np.random.default_rng(0).normal(size=(240, 3)).astype(np.float32)
    run = unprobe.probe(pd.DataFrame({"label": np.array(CLASSES)[Y]}), activations=X, references=False, examples=3)
    assert "mistakes" not in run.tables and run.table("classes")["recall"].eq(1).all()


def test_a_word_or_a_span_is_quoted_within_its_text():
    sentences = {"train": "ab", "dev": "cde", "test": "f"}
    words = unprobe.read_corpus({split: [{"tokens": [*own], "t": [*own]}] for split, own in sentences.items()})
    assert quoted_rows(words, [1, 2, 5]) == ["a ⟦b⟧", "⟦c⟧ d e", "⟦f⟧"]
    row = {"text": "één twee drie", "s": 4, "e": 8, "s2": 0, "e2": 3, "label": "x"}
    splits = {split: [row | {"text": f"{row['text']} {split}"}] for split in ("train", "dev", "test")}
    assert quoted_rows(unprobe.read_corpus(splits, span=["s,e", "s2,e2"]), [2]) == ["⟦één⟧ ⟦twee⟧ drie test"]


def test_methods_say_what_this_run_did_and_cite_only_that(run):
    C = run.results.query("layer == 1")["C"].item()
    for part in ("at layers 0, 1", "240 rows, in 5-fold cross-validation", f"a C of {C:g} for label", "TF-IDF"):
        assert part in run.methods
    assert "(Efron, 1979)" in run.methods and not re.search(r"\[@|random weights|LEACE", run.methods)
    cited_keys = re.findall(r"\\citep\{(\w+)\}", (run.folder / "tables/methods.tex").read_text())
    entries = pybtex.database.parse_file(run.folder / "tables/methods.bib").entries
    assert list(entries) == list(dict.fromkeys(cited_keys)) and "bates2024crossvalidation" in entries
    assert "Bates" not in study(folds=1).methods


def test_every_citation_has_an_entry_under_its_authors_and_year():
    source = "".join(path.read_text("utf-8") for path in Path(unprobe.__file__).parent.rglob("*.py"))
    keys = set(re.findall(r"\[@(\w+)\]", source + cited(METHODS)))
    entries = pybtex.database.parse_string(
        files("unprobe.report").joinpath("methods.bib").read_text("utf-8"), "bibtex"
    ).entries
    assert keys == set(entries)
    for key, entry in entries.items():
        names = [" ".join(person.last_names) for person in entry.persons["author"]]
        short = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
        assert as_plain_text(f"[@{key}]") == f"({short}, {entry.fields['year']})"


def test_a_users_names_stay_text_in_the_methods():
    paragraph = r"For my_task [@mine] \input{x} at 5% [@efron1979bootstrap]."
    expected = r"For my\_task {[}@mine{]} \textbackslash{}input\{x\} at 5\% \citep{efron1979bootstrap}."
    assert as_natbib(paragraph).splitlines()[1] == expected and as_bibtex(paragraph).count("@") == 1
