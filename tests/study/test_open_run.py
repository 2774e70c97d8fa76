"""A finished run hands over its tables, figures, probes and erasers, and its sentences quote the right numbers."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from figures import assert_figures_render
from samples import largest_offset, tagged_sentences, write_jsonl
from sklearn.linear_model import LogisticRegression

from unprobe import LEACE, Encoder, UnprobeError, load, open_run, read_corpus, run_study

RECORDS = tagged_sentences(200)
for record in RECORDS:
    record["kind"] = [f"<b>{kind}" for kind in record["kind"]]
CORPUS = read_corpus(RECORDS)


@pytest.fixture(scope="module")
def study(tiny, tmp_path_factory):
    corpus = write_jsonl(tmp_path_factory.mktemp("corpus") / "c.jsonl", RECORDS)
    settings = {"corpus": {"path": str(corpus)}, "model": {"name": tiny("bert")}, "layers": [1, 2], "seeds": [0]}
    return settings | {"amnesic": {"concepts": ["kind"], "layers": [2, 3], "seeds": [0], "modes": ["unmasked"]}}


@pytest.fixture(scope="module")
def run(study, tmp_path_factory):
    returned = run_study(study, folder := tmp_path_factory.mktemp("run"))
    pd.testing.assert_frame_equal(returned, open_run(folder).results)
    return open_run(folder)


@pytest.fixture(scope="module")
def X(tiny):
    return {split: np.array(Encoder(tiny("bert")).encode(CORPUS, [2])[2, split]) for split in ("train", "test")}


def one_row(table, query):
    (row,) = table.query(query).to_dict("records")
    return row


def test_the_probe_is_the_one_behind_the_results(run, X, tiny):
    probe, row = (
        run.probe("Place", layer=2),
        one_row(run.results, "layer == 2 and eraser == 'none' and task == 'place'"),
    )
    assert probe.score(X["test"], CORPUS.labels("place", "test")) == row["accuracy"]
    assert (probe.C, row["rows"], row["probe"], row["eval_set"]) == (row["C"], len(X["test"]), "linear", "test")
    origin = probe.origin_
    assert (origin.model, origin.layer, origin.pooling) == (tiny("bert"), 2, "mean")
    assert origin.revision == Encoder(tiny("bert")).revision
    peer = LogisticRegression(C=row["C"], tol=1e-8, max_iter=5000).fit(X["train"], CORPUS.labels("place", "train"))
    assert probe.classes_.tolist() == peer.classes_.tolist()
    np.testing.assert_allclose(probe.predict_proba(X["test"]), peer.predict_proba(X["test"]), atol=0.02)


def test_the_eraser_is_the_one_behind_the_results(run, X, tmp_path):
    kind, place = CORPUS.labels("kind", "train"), CORPUS.labels("place", "train")
    erase = run.eraser("leace", "kind", layer=2)
    assert erase.labels == tuple(sorted(set(kind))) and largest_offset(erase(X["train"]), kind) < 1e-5
    beyond = LEACE().fit(X["train"], kind, given=place)
    np.testing.assert_allclose(
        run.eraser("conditional", "kind", layer=2)(X["test"]), beyond.transform(X["test"]), atol=1e-4
    )
    assert (
        run.eraser("inlp", "kind", 2).rank
        == one_row(run.table("audits"), "layer == 2 and eraser == 'inlp' and erased == 'kind'")["rank"]
    )
    in_the_model = run.eraser("leace", "kind", layer=2, fitted_on="pieces")
    assert not np.allclose(in_the_model.centre, erase.centre, atol=1e-3)
    assert run.eraser("leace", "kind", layer="3").origin.pooling == "pieces"
    erase.save(tmp_path / "erase")
    assert load(tmp_path / "erase").origin == run.probe("kind", 2).origin_


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda run: run.probe("kind"), r"Give `layer`: 1, 2"),
        (lambda run: run.probe("kind", layer=0), "layer=0. The choices are: 1, 2"),
        (lambda run: run.probe("colour", layer=1), "task='colour'. The choices are: 'kind', 'place'"),
        (lambda run: run.eraser("mean", "kind", layer=1), "'mean'. The choices are: 'conditional', 'inlp'"),
        (lambda run: run.probe("kind", layer="last"), "layer='last'"),
        (lambda run: open_run(run.folder / "report.html"), "Give the run's folder"),
        (lambda run: load(run.folder), "`open_run` opens"),
        (lambda run: run.table("verdict"), "no table 'verdict'. It has results, "),
        (lambda run: run.figure("x"), "It has .*, accuracy_by_layer, "),
    ],
)
def test_what_a_run_lacks_is_named_beside_what_it_has(run, ask, message):
    with pytest.raises(UnprobeError, match=message):
        ask(run)


def test_it_opens_after_a_move_and_without_its_jobs_but_not_with_a_damaged_probe(run, tmp_path):
    moved = open_run(shutil.copytree(run.folder, tmp_path / "moved", ignore=shutil.ignore_patterns("jobs")))
    np.testing.assert_array_equal(moved.probe("kind", 1).coef_, run.probe("kind", 1).coef_)
    path = moved.folder / one_row(run.table("fitted"), "what == 'probe' and task == 'kind' and layer == 1")["file"]
    assert load(path).origin_.task == "kind"
    path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(UnprobeError, match="missing or damaged"):
        moved.probe("kind", 1)


def test_tables_and_figures_are_those_of_the_folder(run):
    for name in set(run.tables) - {"results"}:
        assert len(run.table(name)) == len(pd.read_csv(run.folder / "tables" / f"{name}.csv")) > 0
    assert sorted(run.figures) == sorted(path.stem for path in run.folder.glob("figures/*.png"))
    figure = run.figure("accuracy_by_layer")
    original = run.results.query("eraser == 'none' and task == 'place'")["accuracy"].to_numpy(float)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), 100 * original)
    figure.savefig(io.BytesIO())
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_notebook_shows_the_findings_with_users_text_as_text(tiny, tmp_path):
    records = [{"tokens": record["tokens"], "<i>": record["kind"]} for record in RECORDS]
    run_study({"model": {"name": tiny("bert")}, "layers": [1], "erasers": []}, tmp_path, corpus=read_corpus(records))
    assert "<strong>&lt;i&gt; is linearly decodable</strong>: in bert" in open_run(tmp_path)._repr_html_()
    assert "- <i> is linearly decodable" in repr(open_run(tmp_path))


def numbers_in(run, pattern):
    """Those of the evidence."""
    (text,) = (finding.evidence for finding in run.findings if re.search(pattern, str(finding)))
    return [float(figure) for figure in re.findall(r"-?\d+(?:\.\d+)?", text.partition(" By layer")[0])]


def percents(row, *names):
    return [round(100 * row[name], 1) for name in names]


def with_interval(name):
    return name, f"{name}_low", f"{name}_high"


def test_the_sentence_on_decodability_quotes_its_rows(run):
    originals = run.results.query("eraser == 'none' and task == 'place'")
    row = one_row(originals, "dev_accuracy == dev_accuracy.max()")
    word = one_row(run.table("baselines"), "task == 'place' and baseline == 'word'")
    control = one_row(run.table("selectivity"), f"layer == {row['layer']} and task == 'place'")
    expected = [row["layer"], 2, *percents(row, *with_interval("accuracy"), "majority")]
    expected += [*percents(word, "accuracy"), *(round(row[name], 2) for name in with_interval("auc"))]
    expected += percents(control, *with_interval("selectivity"))
    untrained = one_row(run.table("references"), "source == 'untrained' and task == 'place' and is_best")
    expected += [untrained["layer"], *percents(untrained, "accuracy"), round(untrained["auc"], 2)]
    expected += percents(untrained, *with_interval("best_lead"))
    assert numbers_in(run, "place is linearly decodable")[: len(expected)] == expected
    gold = CORPUS.labels("place", "test")
    assert row["majority"] == np.mean(gold == "late") and row["accuracy"] > row["majority"] + 0.1


def test_the_sentence_on_an_erasure_quotes_its_rows(run):
    where = "layer == 2 and erased == 'kind' and task == 'place' and keep == 'rest'"
    erased = one_row(run.results, f"{where} and eraser == 'leace'")
    random = one_row(run.results, f"{where} and eraser == 'random' and matched == 'leace'")
    found = numbers_in(run, "LEACE of kind removes")
    expected = [2, 3, *percents(erased, *with_interval("accuracy")), *percents(random, "accuracy", "majority")]
    assert found[:7] == expected
    share = (random["accuracy"] - erased["accuracy"]) / (random["accuracy"] - random["majority"])
    assert found[7] == round(100 * share, 1) and found[8] <= found[7] <= found[9]


def test_the_sentences_on_inlp_and_the_audit_quote_their_rows(run):
    path = run.table("inlp_path").query("layer == 2 and erased == 'place'")
    assert numbers_in(run, "^INLP .* place .*That is")[:2] == [2, len(path) - 1]
    assert any(f"needs {path['rank'].max()} of 48 directions to bring place" in each.claim for each in run.findings)
    audits = run.table("audits").query("layer == 2 and eraser == 'leace'").to_dict("records")
    expected = [x for row in audits for x in (2, *percents(row, "nonlinear_accuracy", "refit_accuracy", "majority"))]
    assert numbers_in(run, "linear only") == expected and len(expected) == 8


def test_the_amnesic_sentence_quotes_its_rows(run):
    (finding,) = (finding for finding in run.findings if "unmasked prediction" in finding.claim)
    sentences, layer, *found = (float(figure) for figure in re.findall(r"-?\d+(?:\.\d+)?", finding.evidence))
    rows = run.results.query(f"task == 'lm-unmasked' and layer == {layer}")
    losses = rows.set_index("eraser")["cross_entropy"].astype(float)
    added = (losses - losses["none"]).round(2)
    assert sentences == len(CORPUS.sentences("test")) and found[0] == added["leace"]
    assert found[3:7] == [added["placebo"].min(), added["placebo"].max(), 6, added["random"]]
    assert found[7] == round(losses["leace"] - losses["placebo"].mean(), 2)
    assert found[10] == round(losses["leace"] - losses["restored"], 2)
    scrubbed = one_row(run.table("amnesic"), "layer == -1")
    assert f"at all these layers adds {round(scrubbed['added_loss'], 2) + 0.0:.2f} " in finding.evidence


def test_a_dry_run_counts_the_disk_that_the_run_takes(run, command):
    stated = float(re.search(r"([\d.]+) MB in [^ ]+\.$", command("run", run.folder / "study.toml", "--dry-run").out)[1])
    taken = sum(path.stat().st_size for name in ("jobs", "fitted") for path in (run.folder / name).iterdir()) / 1e6
    assert taken <= stated <= 10 * taken


def test_its_figures_render(run):
    assert_figures_render(run)
