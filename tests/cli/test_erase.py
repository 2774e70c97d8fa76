import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from samples import clusters, largest_offset
from sklearn.linear_model import LogisticRegression

from unprobe import UnprobeWarning
from unprobe.vectors.files import read_vectors

X, Y = clusters(rows=200, width=6, classes=3)
X = X.astype(np.float32)
WORDS = ["NA", "#", '"', ". . .", "1990", *(f"w{at}" for at in range(195))]
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS[::-1], X[::-1], strict=True))


@pytest.fixture(autouse=True)
def brief_mlp(monkeypatch):
    """These tests are of the files and the linear figures. The audit's MLP has its own."""
    monkeypatch.setattr("unprobe.erasers.readers.MOST_MLP_STEPS", 100)


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "v.npy", X)
    np.savez(tmp_path / "v.npz", vectors=X)
    np.savez(tmp_path / "two.npz", first=X, second=X)
    save_file({"vectors": torch.tensor(X)}, tmp_path / "v.safetensors")
    (tmp_path / "glove.txt").write_text(GLOVE)
    (tmp_path / "word2vec.vec").write_text("200 6\n" + GLOVE.replace("\n", " \n"))
    pd.DataFrame({"word": WORDS, "group": np.array(list("abc"))[Y]}).to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path


def test_equal_vectors_are_held_out_together_so_that_a_coin_is_not_read(command, tmp_path):
    generator = np.random.default_rng(0)
    np.save(tmp_path / "v.npy", np.tile(generator.normal(size=(200, 200)), (4, 1)))
    np.save(tmp_path / "coin.npy", np.tile(generator.integers(2, size=200), 4))
    assert (
        command("erase", tmp_path / "v.npy", "--labels", tmp_path / "coin.npy", "--out", tmp_path / "out").status == 0
    )
    record = json.loads((tmp_path / "out/audit.json").read_text())
    assert set(np.bincount(np.array(record["held_out"]) % 200)) == {0, 4}
    assert record["concepts"]["label"]["original_accuracy"] < 0.7


@pytest.mark.parametrize("name", ["v.npy", "v.npz", "v.safetensors", "glove.txt", "word2vec.vec"])
def test_it_fits_on_the_training_part_and_applies_again(command, files, name):
    assert command("erase", files / name, "--labels", files / "labels.csv", "--out", files / "out").status == 0
    (path,) = (files / "out").glob("cleaned.*")
    cleaned, record = read_vectors(path), json.loads((files / "out/audit.json").read_text())
    y = Y if cleaned.words is None else Y[::-1]
    assert cleaned.words in (None, WORDS[::-1])
    train = np.setdiff1d(np.arange(200), record["held_out"])
    assert largest_offset(cleaned.rows[train], y[train]) < 1e-5 < 0.01 < largest_offset(cleaned.rows, y)
    assert record["concepts"]["group"]["rank"] == 2
    assert (
        command("erase", files / name, "--apply", files / "out/eraser.safetensors", "--out", files / "again").status
        == 0
    )
    assert (files / "again" / path.name).read_bytes() == path.read_bytes()
    assert "would overwrite" in command("erase", path, "--labels", files / "labels.csv", "--out", files / "out").err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("two.npz", None, "first, second. Name one with --key"),
        ("bad.npy", np.array([{}] * 200), "not a plain .npy"),
        ("bad.npy", X[:150], "150 vectors and 200 rows"),
        ("bad.npy", X[:, 0], "shape (rows, dimensions)"),
        ("bad.npy", X * np.nan, "NaN at row 0"),
        ("bad.pkl", "anything", "not opened"),
        ("bad.txt", "a 1 2\nb 1\n", "line 2"),
        ("bad.txt", "a 1 2\nb 1 2 3\n", "line 2"),
        ("bad.txt", "3 2\na 1 2\n", "first line says 3"),
        ("bad.txt", "0.5 1.5\n0.25 2.5\n", "not a word"),
        ("bad.txt", "a 1 2\n", "with no vector"),
    ],
)
def test_bad_vectors_are_named(command, files, name, content, message):
    if isinstance(content, str):
        (files / name).write_text(content)
    elif content is not None:
        np.save(files / name, content)
    found = command("erase", files / name, "--labels", files / "labels.csv", "--out", files / "out")
    assert found.status == 2 and message in found.err and not (files / "out").exists()


def erase(command, files, labels, vectors="v.npy"):
    pd.DataFrame(labels).to_csv(files / "mine.csv", index=False)
    return command("erase", files / vectors, "--labels", files / "mine.csv", "--out", files / "out")


def test_accuracy_before_is_printed_beside_the_refitted_accuracy_after(command, files):
    found = erase(command, files, {"group": Y})
    record = json.loads((files / "out/audit.json").read_text())
    test, audit = record["held_out"], record["concepts"]["group"]
    train = np.setdiff1d(np.arange(200), test)
    before = LogisticRegression(C=0.1).fit(X[train], Y[train]).score(X[test], Y[test])
    assert re.search(rf"eraser's rows +{before:.1%} +{audit['majority']:.1%}\n", found.out)
    assert re.search(
        rf"held-out rows +{audit['original_refit_accuracy']:.1%} +{audit['refit_accuracy']:.1%}\n", found.out
    )
    assert before > 0.8 and not found.err


@pytest.mark.parametrize(
    ("labels", "status", "message"),
    [
        ({"sex": np.where(Y == 0, ["f", "F"] * 100, ["m", "M"] * 100)}, 0, "different classes (F / f, M / m)"),
        ({"age": 20 + np.arange(200) % 25}, 2, "every vector the same: age has 25 classes, in 6 dimensions"),
        ({"group": np.sort(Y)}, 0, "same order as the vectors"),
    ],
)
def test_labels_that_are_not_what_was_meant_are_named(command, files, labels, status, message):
    found = erase(command, files, labels)
    assert found.status == status and message in found.err and (files / "out").exists() == (status == 0)


def test_a_quantity_taken_as_classes_is_named_even_with_room_to_spare(command, files):
    np.save(files / "wide.npy", clusters(rows=200, width=60)[0])
    assert "its 12 different numbers" in erase(command, files, {"age": 20 + np.arange(200) % 12}, "wide.npy").err


def test_a_column_of_the_vectors_words_matches_them_whatever_it_is_called(command, files):
    assert not erase(command, files, {"term": WORDS, "group": Y}, "glove.txt").err
    assert json.loads((files / "out/audit.json").read_text())["concepts"]["group"]["original_accuracy"] > 0.8


def test_numbered_vectors_are_read_but_a_bare_matrix_is_not(command, files):
    np.savetxt(files / "counts.txt", np.c_[np.arange(200), (10 * X).round()], fmt="%d")
    assert "starts with a number" in erase(command, files, {"group": Y}, "counts.txt").err
    np.savetxt(files / "nodes.txt", np.c_[np.arange(200), X], fmt=["%d"] + ["%f"] * 6)
    with pytest.warns(UnprobeWarning, match="taken as its name"):
        assert read_vectors(files / "nodes.txt").rows.shape == (200, 6)


def test_an_erasure_of_nothing_says_so_and_shows_no_drop(command, files):
    pd.DataFrame({"group": Y, "same": Y}).to_csv(files / "mine.csv", index=False)
    found = command("erase", files / "v.npy", "--labels", files / "mine.csv", "--given", "same", "--out", files / "out")
    audit = json.loads((files / "out/audit.json").read_text())["concepts"]["group"]
    assert "found nothing to remove" in found.err
    assert audit["original_refit_accuracy"] == audit["refit_accuracy"] > audit["majority"] + 0.2


AGE = 40 + 3 * X[:, 0].astype(float) + np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("eraser", ["leace", "mean"])
def test_a_quantity_is_erased_beside_classes(command, files, eraser):
    pd.DataFrame({"age": AGE, "group": Y, "note": ["x", ""] * 100}).to_csv(files / "mine.csv", index=False)
    flags = ["--concept", "age,group", "--numeric", "age", "--eraser", eraser, "--out", files / "out"]
    found = command("erase", files / "v.npy", "--labels", files / "mine.csv", *flags)
    record, cleaned = json.loads((files / "out/audit.json").read_text()), np.load(files / "out/cleaned.npy")
    train = np.setdiff1d(np.arange(200), record["held_out"])
    assert np.abs(np.cov(AGE[train], cleaned[train].T)[0, 1:]).max() < 1e-4 > largest_offset(cleaned[train], Y[train])
    audit = record["quantities"]["age"]
    assert audit["rank"] == 3 and audit["original_r2"] > 0.8 and audit["linear_r2"] < 0.01
    assert "R²" in found.out and not record["warnings"]


def test_rows_with_no_label_are_cleaned_but_not_fitted(command, files):
    np.save(files / "y.npy", Y)
    found = command(
        "erase", files / "v.npy", "--labels", files / "y.npy", "--ignore-label", "2", "--out", files / "out"
    )
    record, cleaned = json.loads((files / "out/audit.json").read_text()), np.load(files / "out/cleaned.npy")
    train = np.setdiff1d(np.flatnonzero(Y < 2), record["held_out"])
    assert (len(cleaned), record["train_rows"], record["concepts"]["label"]["rank"]) == (200, len(train), 1)
    assert largest_offset(cleaned[train], Y[train]) < 1e-5 and "66 of the 200 rows were left out" in found.err


@pytest.mark.filterwarnings("ignore::unprobe.UnprobeWarning")
@pytest.mark.parametrize(("header", "gap"), [("", " "), ("200 6\n", " "), ("", "\t")])
def test_words_may_hold_spaces_anywhere_in_a_file(command, files, header, gap):
    words = ["New York", "Windows 7", "to infinity", "Web 2.0" if gap == "\t" else "Web", *WORDS[4:]]
    rows = (f"{word}{gap}{' '.join(map(str, row))}\n" for word, row in zip(words, X, strict=True))
    (files / "spaced.txt").write_text(header + "".join(rows))
    np.testing.assert_array_equal(read_vectors(files / "spaced.txt").rows, X)
    assert erase(command, files, {"word": words, "group": Y}, "spaced.txt").status == 0
    assert read_vectors(files / "out/cleaned.txt").words == words


@pytest.mark.parametrize("name", ["v.npy", "glove.txt"])
@pytest.mark.parametrize("eraser", ["oracle", "quadratic", "transport:b"])
def test_an_eraser_that_needs_labels_edits_each_vector_by_its_own(command, files, name, eraser):
    labels = ["--labels", files / "labels.csv"]
    printed = command("erase", files / name, *labels, "--eraser", eraser, "--out", files / "out")
    (path,) = (files / "out").glob("cleaned.*")
    cleaned, record = read_vectors(path), json.loads((files / "out/audit.json").read_text())
    y, train = Y if cleaned.words is None else Y[::-1], np.setdiff1d(np.arange(200), record["held_out"])
    assert largest_offset(cleaned.rows[train], y[train]) < 1e-5
    assert "needs labels" in printed.out and record["concepts"]["group"]["needs_labels"]
    again = ["erase", files / name, "--apply", files / "out/eraser.safetensors", "--out", files / "again"]
    assert "Give --labels" in command(*again).err
    assert command(*again, *labels).status == 0 and (files / "again" / path.name).read_bytes() == path.read_bytes()


def test_an_eraser_that_needs_labels_refuses_a_vector_with_none(command, files):
    pd.read_csv(files / "labels.csv", keep_default_na=False).iloc[:-5].to_csv(files / "some.csv", index=False)
    printed = command(
        "erase", files / "glove.txt", "--labels", files / "some.csv", "--eraser", "oracle", "--out", files / "o"
    )
    assert "5 have no group" in printed.err and not (files / "o").exists()


def test_the_curve_is_stored_printed_and_drawn(command, files):
    options = ["--labels", files / "labels.csv", "--eraser", "covariance:4", "--curve", "--out", files / "out"]
    printed = command("erase", files / "v.npy", *options)
    found = json.loads((files / "out/audit.json").read_text())["concepts"]["group"]
    own = {name: found[name] for name in ("rank", "variance_changed", "mlp_accuracy")}
    assert [point["rank"] for point in found["curve"]] == [0, 2, 3, 4, 5] and found["curve"][3] == pytest.approx(own)
    assert "small MLP" in printed.out and (files / "out/curve.png").read_bytes().startswith(b"\x89PNG")
