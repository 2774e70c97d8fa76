import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from samples import clusters, largest_offset

from unprobe.study.vectors import read_vectors

X, Y = clusters(rows=200, width=6, classes=3)
X = X.astype(np.float32)
WORDS = ["NA", "#", '"', ". . .", "1990", *(f"w{at}" for at in range(195))]
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS[::-1], X[::-1], strict=True))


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
    assert "already exists" in command("erase", path, "--labels", files / "labels.csv", "--out", files / "out").err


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
