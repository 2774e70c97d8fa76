"""Label files for vectors, where row i must stay row i."""

import numpy as np
import pandas as pd
import pytest

from unprobe.corpus.labels import read_labels
from unprobe.errors import UnprobeError


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffgender,Job\r\nf,007\r\nNA,true\r\n,\r\n\r\n"),
        ("a.csv", "My labels\n\ngender;Job\nf;007\nNA;true\n"),
        ("a.csv", ",gender,Job\n0,f,007\n1,NA,true"),
        ("a.tsv", "gender\tJob\nf \t007\nNA\ttrue\n"),
        ("a.jsonl", '{"gender": "f", "Job": "007"}\n{"Job": true, "gender": "NA"}\n\n'),
    ],
)
def test_tables(write, name, text):
    assert read_labels(write(name, text)) == {"gender": ["f", "NA"], "Job": ["007", "true"]}


@pytest.mark.parametrize(("name", "header"), [("a.txt", ""), ("a.csv", "label\n")])
def test_one_column(write, name, header):
    assert read_labels(write(name, header + "a;b\nNone\n1.0\n\n")) == {"label": ["a;b", "None", "1.0"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "f\n\nm\n", "line 2: a blank line"),
        ("a.txt", "\nf\nm\n", "line 1: a blank line"),
        ("a.txt", "label\nf\nm\n", "line 1: this looks like a header"),
        ("a.txt", "he\tm\n", "line 1: 2 columns where a .txt file"),
        ("a.csv", 'gender\nf\n""\nm\n', "line 3: a blank line"),
        ("a.csv", "gender,job\nf,a\n,\nm,b\n", "line 3: a blank line"),
        ("a.csv", "gender,job\nf,a\nm\n", "line 3: 1 column where the header has 2"),
        ("a.csv", "f\nm\nf\n", "line 3: 'f' is both a value and the name"),
        ("a.csv", "gender\n", "holds no labels"),
        ("a.jsonl", '{"g": "f"}\n\n{"g": "m"}\n', "line 2: a blank line"),
    ],
)
def test_nothing_shifts_rows(write, name, text, message):
    with pytest.raises(UnprobeError, match=f"{name}.*{message}"):
        read_labels(write(name, text))


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "g,job\nf,a\n,b\nm,c\n"), ("a.jsonl", '{"g":"f"}\n{}\n{"g":"m"}')]
)
def test_a_gap_keeps_its_row(write, name, text):
    assert read_labels(write(name, text))["g"] == ["f", "", "m"]


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.json", "a.csv.xz"])
def test_any_table_of_a_corpus_serves(tmp_path, name):
    frame, path = pd.DataFrame({"gender": ["f", "NA"], "age": [7, 70]}), tmp_path / name
    {"parquet": frame.to_parquet, "xlsx": frame.to_excel, "json": frame.to_json, "xz": frame.to_csv}[path.suffix[1:]](
        path
    )
    assert read_labels(path) == {"gender": ["f", "NA"], "age": ["7", "70"]}


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        ([3, 1], {"label": ["3", "1"]}),
        ([b"f", b"m"], {"label": ["f", "m"]}),
        ([[0.5], [np.nan]], {"label": ["0.5", ""]}),
        ([["f", "a"], ["m", "b"], ["f", "c"]], {"label1": ["f", "m", "f"], "label2": ["a", "b", "c"]}),
    ],
)
def test_arrays(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", np.array(array))
    assert read_labels(tmp_path / "a.npy") == expected


@pytest.mark.parametrize("array", [np.array(["f", None]), np.zeros((2, 2, 2)), np.array(3)])
def test_an_array_that_is_no_table_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UnprobeError, match=r"a\.npy"):
        read_labels(tmp_path / "a.npy")
