"""Studies in which not every row has a label, or rows come in groups."""

import json

import conllu
import numpy as np
import pandas as pd
import pytest
from locations import CASES, real
from planted import numbered_texts, with_signal
from samples import largest_offset, tagged_sentences, write_jsonl
from sklearn.linear_model import LogisticRegression

import unprobe
from unprobe import Encoder, UnprobeError, UnprobeWarning, open_run, read_corpus, run_study

RECORDS = [
    record
    | {"animal": [word if word in ("dog", "cat", "bird") else "_" for word in record["tokens"]]}
    | {"act": [word if word in ("ran", "saw", "sing") else "_" for word in record["tokens"]], "doc": at // 10}
    for at, record in enumerate(tagged_sentences(400))
]
CORPUS = read_corpus(RECORDS)


@pytest.fixture
def study(tiny):
    return {"model": {"name": tiny("bert")}, "layers": [2], "seeds": [0], "references": False, "erasers": ["leace"]}


def test_each_task_is_fitted_and_scored_on_its_own_rows(study, tiny, tmp_path):
    study |= {"tasks": ["animal", "act", "kind"], "ignore_labels": ["_"], "references": True}
    results, run = run_study(study, tmp_path, corpus=CORPUS), open_run(tmp_path)
    vectors = Encoder(tiny("bert")).encode(CORPUS, [2])

    def rows(task, split):
        kept = CORPUS.labels(task, split) != "_"
        return np.asarray(vectors[2, split])[kept], CORPUS.labels(task, split)[kept]

    erase = run.eraser("leace", "animal")
    assert erase.rank == 2 and largest_offset(erase(rows("animal", "train")[0]), rows("animal", "train")[1]) < 1e-4
    for task in ("animal", "act", "kind"):
        (X, y), (X_test, y_test), own = rows(task, "train"), rows(task, "test"), results.query("task == @task")
        assert set(own["rows"]) == {len(y_test)} and "_" not in run.probe(task).classes_
        for query, edit in (("eraser == 'none'", lambda X: X), ("eraser == 'leace' and erased == 'animal'", erase)):
            row = own.query(f"{query} and keep == 'rest'").iloc[0]
            expected = (
                LogisticRegression(C=row["C"], tol=1e-6, max_iter=2000).fit(edit(X), y).score(edit(X_test), y_test)
            )
            assert row["accuracy"] == pytest.approx(expected, abs=0.02)
    assert f"on {len(rows('act', 'test')[1])} of the {len(vectors[2, 'test'])} test words" in str(run.findings[1])
    assert set(run.table("coverage")["task"]) == {"animal", "act"}
    assert not any("--ignore-label" in warning for warning in run.warnings)


def test_a_task_that_is_mostly_no_label_is_warned_of_and_its_results_are_not_reused(study, tmp_path):
    study |= {"tasks": ["animal"], "erasers": []}
    whole = run_study(study, tmp_path, corpus=CORPUS)
    assert any("animal: _ is 7" in text and "--ignore-label _" in text for text in open_run(tmp_path).warnings)
    with pytest.warns(UnprobeWarning, match="replaces all the results"):
        part = run_study(study | {"ignore_labels": ["_", "o"]}, tmp_path, corpus=CORPUS)
    assert part["rows"][0] == np.sum(CORPUS.labels("animal", "test") != "_") < whole["rows"][0]
    assert any("'o' changes nothing" in text for text in open_run(tmp_path).warnings)


def test_conditions_combine_on_the_command_line_and_are_repeated_by_the_study_file(command, tiny, tmp_path):
    path, out = write_jsonl(tmp_path / "a.jsonl", RECORDS), tmp_path / "run"
    flags = ["--model", tiny("bert"), "--layers", "2", "--seeds", "0", "--no-references", "--erasers", "leace"]
    assert (
        command(
            "run", path, "--tasks", "kind", "--where", "kind=N,V", "--where", "Place=late", *flags, "--out", out
        ).status
        == 0
    )
    expected = np.isin(CORPUS.labels("kind", "test"), ["N", "V"]) & (CORPUS.labels("place", "test") == "late")
    assert set(open_run(out).results["rows"]) == {expected.sum()}
    pd.testing.assert_frame_equal(run_study(out / "study.toml", tmp_path / "again"), open_run(out).results)


def test_values_may_hold_commas(command, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"tokens": list("abcde"), "tag": [",", "Int,Rel", "Int", "N", "N"]}])
    for flags, rows in [(["--where", "tag=,"], 1), (["--where", "tag=Int,Rel"], 1), (["--ignore-label", "Int,N"], 2)]:
        assert json.loads(command("inspect", path, *flags, "--json").out)["rows"] == {"tag": rows}


def test_gaps_are_left_out_only_when_that_is_asked(command):
    def inspect(*flags):
        return command("inspect", CASES / "22_unused_gap.csv", "--json", "--tasks", *flags)

    filled = pd.read_csv(CASES / "22_unused_gap.csv")["place"].count()
    assert json.loads(inspect("label").out)["rows"] == {"label": 30}
    assert "no value for place" in inspect("place").err
    assert json.loads(inspect("place", "--ignore-label", "").out)["rows"] == {"place": filled}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": ["kind=noun"]}, "kind is never 'noun'. It has ADJ, DET, N, V"),
        ({"where": ["kind"]}, "takes a column and its values"),
        ({"where": ["sort=N"]}, "no task 'sort'"),
        ({"where": ["kind=N", "act=ran"]}, "No row has kind=N and act=ran"),
        ({"where": ["kind=N"], "tasks": ["kind"]}, "only one class"),
        ({"where": ["kind=N"], "ignore_labels": ["_"], "tasks": ["act"]}, "leaves has a label for act"),
        ({"numeric": ["kind"]}, "kind is numeric, and holds '[A-Z]+'"),
        ({"corpus": {"split_by": "doc"}}, "give split_by to read_corpus"),
    ],
)
def test_bad_choices_are_named(study, tmp_path, settings, message):
    with pytest.raises(UnprobeError, match=message):
        run_study(study | settings, tmp_path, corpus=CORPUS)


def test_groups_are_what_is_resampled(study, tmp_path):
    """Twenty copies of a text tell no more than one does."""
    generator = np.random.default_rng(0)
    texts = [
        {"text": " ".join(each["tokens"]), "label": generator.integers(2), "item": at}
        for at, each in enumerate(RECORDS)
    ]
    splits = {"train": texts[:250], "dev": texts[250:300], "test": texts[300:] * 20}

    def width(name, **options):
        corpus = read_corpus(splits, **options)
        row = run_study(study | {"tasks": ["label"], "erasers": []}, tmp_path / name, corpus=corpus).iloc[0]
        return row["accuracy_high"] - row["accuracy_low"]

    assert width("grouped", split_by="item") == pytest.approx(2 * 1.96 * (0.25 / 100) ** 0.5, rel=0.15)
    assert width("copies") == pytest.approx(2 * 1.96 * (0.25 / 100) ** 0.5, rel=0.15)
    assert width("plain", split_by="_") == pytest.approx(2 * 1.96 * (0.25 / 2000) ** 0.5, rel=0.15)
    assert "the values of item in test" in (tmp_path / "grouped" / "report.html").read_text(encoding="utf-8")


def test_few_groups_earn_no_verdict(study, tmp_path):
    corpus = read_corpus([record | {"doc": record["doc"] // 4} for record in RECORDS], split_by="doc")
    run_study(study | {"tasks": ["kind", "place"]}, tmp_path, corpus=corpus)
    for table in ("readability", "separability"):
        assert set(open_run(tmp_path).table(table)["verdict"]) == {"too few sentences"}


@pytest.mark.parametrize(("split_by", "verdict_is_withheld"), [(None, False), ("half", True)])
def test_amnesic_probing_fits_and_scores_the_labelled_words(study, tiny, tmp_path, split_by, verdict_is_withheld):
    corpus = read_corpus([record | {"half": record["doc"] // 4} for record in RECORDS], split_by=split_by)
    amnesic = {"concepts": ["animal"], "layers": [1, 2], "modes": ["unmasked"], "max_sentences": 0, "placebos": 3}
    study |= {"probing": False, "tasks": ["animal", "act"], "ignore_labels": ["_"], "amnesic": amnesic}
    results, run = run_study(study, tmp_path, corpus=corpus), open_run(tmp_path)
    # Each of these words is one subword.
    assert set(results["rows"]) == {np.sum(corpus.labels("animal", "test") != "_")}
    assert set(run.table("amnesic_tags")["tag"]) == {"dog", "cat", "bird"}
    X, y = np.asarray(Encoder(tiny("bert")).encode(corpus, [1])[1, "train"]), corpus.labels("animal", "train")
    assert largest_offset(run.eraser("leace", "animal", 1)(X[y != "_"]), y[y != "_"]) < 1e-3
    assert run.table("recovery")["majority"].between(0.2, 0.45).all()
    assert (set(run.table("amnesic")["verdict"]) == {"too few sentences"}) == verdict_is_withheld


def test_tense_in_ewt_is_scored_on_the_tensed_words(command, tiny, tmp_path):
    flags = ["--model", tiny("bert"), "--layers", "1", "--erasers", "leace", "--seeds", "0", "--no-references"]
    found = command("run", real("ud-english-ewt"), "--tasks", "Tense", "--ignore-label", "_", *flags, "--out", tmp_path)
    parsed = conllu.parse((real("ud-english-ewt") / "en_ewt-ud-test.conllu").read_text(encoding="utf-8"))
    tensed = sum(isinstance(word["id"], int) and "Tense" in (word["feats"] or {}) for words in parsed for word in words)
    assert found.status == 0 and set(open_run(tmp_path).results["rows"]) == {tensed}
    assert f"{tensed:,} of the 25,094 test words" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("numeric", [False, True])
def test_the_audit_does_not_take_a_rows_group_for_a_leak(tiny, tmp_path, numeric):
    generator, groups = np.random.default_rng(0), np.arange(3000) % 100
    labels = generator.normal(size=100) if numeric else generator.integers(2, size=100)
    records = numbered_texts(labels[groups].tolist(), 200_000 + 10_000 * numeric, group=groups.tolist())
    # The vectors tell a row's group, and nothing else.
    X = with_signal(generator.normal(size=(100, 48))[groups], 3, seed=1)
    settings = {"erasers": "leace", "references": False, "seeds": 0, "numeric" if numeric else "tasks": "label"}
    run = unprobe.run(records, activations=X, split_by="group", out=tmp_path, **settings)
    assert (run.table("numeric_audits")["refit_r2"] if numeric else run.table("audits")["refit_accuracy"])[0] < 0.8


def test_warnings_on_the_labels_come_once_and_before_the_work(command, tiny, tmp_path, monkeypatch):
    records = [{"text": f"a dog {at}", "label": "_" if at % 4 else "pet"} for at in range(80)]
    arguments = ("probe", write_jsonl(tmp_path / "c.jsonl", records), "--model", tiny("bert"), "--no-references")
    assert command(*arguments, "--out", tmp_path / "run").err.count("--ignore-label _") == 1

    def refuse(*_):
        raise UnprobeError("The work began.")

    monkeypatch.setattr("unprobe.cli.launch.execute", refuse)
    assert "--ignore-label _" in command(*arguments, "--out", tmp_path / "other").err
