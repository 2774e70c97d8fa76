"""Label files for vectors, where row i must stay row i."""

import pytest

from unprobe.corpus import read_labels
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
        ("a.txt", "he\tm\n", "line 1: several columns"),
        ("a.csv", 'gender\nf\n""\nm\n', "line 3: a blank line"),
        ("a.csv", "gender,job\nf,a\n,\nm,b\n", "line 3: a blank line"),
        ("a.csv", "gender,job\nf,a\nm,\n", "line 3: no value for job"),
        ("a.csv", "gender,job\nf,a\nm\n", "line 3: 1 column where the header has 2"),
        ("a.csv", "f\nm\nf\n", "line 3: 'f' is both a value and the name"),
        ("a.csv", "gender\n", "holds no labels"),
        ("a.jsonl", '{"g": "f"}\n\n{"g": "m"}\n', "line 2: a blank line"),
        ("a.jsonl", '{"g": "f"}\n{}\n{"g": "m"}\n', "line 2: no value for g"),
    ],
)
def test_nothing_shifts_rows(write, name, text, message):
    with pytest.raises(UnprobeError, match=f"{name}.*{message}"):
        read_labels(write(name, text))
