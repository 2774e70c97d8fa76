"""Seeded random corpora survive each format, and damaged files give a corpus or our own error."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import shutil
from collections import Counter
from functools import partial

import pandas as pd
import pytest
from corpus.contents import tagged
from locations import CASES

from unprobe.corpus import read_corpus
from unprobe.corpus.labels import read_labels
from unprobe.errors import UnprobeError

WORDS = r"""the cat sat on a mat word text NA null None 007 1.0 " ' , ; # #tag _ | ( ) < -> \ é 猫 a~b [x] {""".split()  # noqa: SIM905
WORDS += ["\xad", "a\u2028b", "a\x85b", "a\xa0b", "FAILED", "ID=1"]
TAGS = ["N", "NA", r"(S\NP)/NP", ",", ".", "NP[nb]/N"]


def blocks(sentences, row, above=""):
    return "".join(above + "".join(row(i, *cells) + "\n" for i, cells in enumerate(s, 1)) + "\n" for s in sentences)


def as_csv(sentences, **dialect):
    text = io.StringIO()
    rows = [(number, *cells) for number, sentence in enumerate(sentences) for cells in sentence]
    csv.writer(text, **dialect).writerows([("sentence_id", "word", "ccg"), *rows])
    return text.getvalue()


def as_frame(sentences):
    return pd.DataFrame([{"tokens": [word for word, _ in s], "ccg": [tag for _, tag in s]} for s in sentences])


def as_auto(sentences):
    def tree(sentence):
        word, tag = sentence[0]
        word = {"(": "-LRB-", ")": "-RRB-"}.get(word, word).replace("<", "-LAB-").replace(">", "-RAB-")
        leaf = f"(<L {tag} XX XX {word} {tag}>)"
        return f"(<T S 0 2> {leaf} {tree(sentence[1:])} )" if sentence[1:] else leaf

    return "".join(f"ID={number}, log probability=-1.0\n{tree(s)}\n" for number, s in enumerate(sentences))


def as_prolog(sentences):
    def tree(sentence):
        word, tag = sentence[0]
        word = word.replace("\\", "\\\\").replace("'", "\\'")
        leaf = f" t({tag}, '{word}', [from:0, lemma:'{word}', sem:'NIL'])"
        return f" fa(s,\n{leaf},\n{tree(sentence[1:])})" if sentence[1:] else leaf

    return "".join(f"ccg({number},\n{tree(s)}).\n\n" for number, s in enumerate(sentences))


WRITERS = {
    "tsv": (lambda s: "word\tccg\n" + blocks(s, lambda _, word, tag: f"{word}\t{tag}"), "ccg"),
    "csv": (as_csv, "ccg"),
    "semicolons": (lambda s: as_csv(s, delimiter=";", quoting=csv.QUOTE_ALL), "ccg"),
    "quoted tsv": (lambda s: as_csv(s, delimiter="\t"), "ccg"),
    "columns": (lambda s: "-DOCSTART- O\n\n" + blocks(s, lambda _, word, tag: f"{word} {tag}"), "tag"),
    "conllu": (lambda s: blocks(s, lambda i, w, t: f"{i}\t{w}\t_\tX\t{t}\tA=b\t0\troot\t_\t_", "# text = x\n"), "xpos"),
    "pmb": (lambda s: blocks(s, lambda _, word, tag: f"{word}\t{word}\tNIL\t{tag}\tO\t[]", "# raw sent = x\n"), "ccg"),
    "wide conllu": (lambda s: blocks(s, lambda i, w, t: f"{i}\t{w}\t_\tX\t_\t_\t0\troot\t_\t_\t{t}"), "column11"),
    "conllu plus": (lambda s: "# global.columns = FORM MY:TAG\n" + blocks(s, lambda _, w, t: f"{w}\t{t}"), "my:tag"),
    "pandas json": (lambda s: as_frame(s).to_json(), "ccg"),
    "lists in csv": (lambda s: as_frame(s).to_csv(), "ccg"),
    "auto": (as_auto, "ccg"),
    "parse.tags": (as_prolog, "ccg"),
    "jsonl": (
        lambda sentences: "".join(
            json.dumps({"tokens": [w for w, _ in s], "ccg": [t for _, t in s]}, ensure_ascii=False) + "\n"
            for s in sentences
        ),
        "ccg",
    ),
}


def random_sentences(generator, number):
    return [
        [(generator.choice(WORDS), generator.choice(TAGS)) for _ in range(generator.randint(1, 6))]
        for _ in range(number)
    ]


@pytest.mark.parametrize("format", WRITERS)
def test_round_trip(write, format):
    writer, task = WRITERS[format]
    for seed in range(25):
        generator = random.Random(seed)
        sentences = [[("Plain", "N"), ("start", "N")], *random_sentences(generator, generator.randint(1, 15))]
        data = writer(sentences).encode(generator.choice(["utf-8", "utf-8-sig", "utf-16"]))
        path = write("data", gzip.compress(data) if seed % 3 == 0 else data)
        assert tagged(read_corpus(path), task) == sorted(sentences), seed


def mutate(data, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(data) + 1)
        end = start + generator.choice([0, 1, 1, 5, 40, len(data)])
        inserts = [*(bytes([byte]) for byte in b"\t\n\r \",;#'[](){}:-_=0\0\xff"), b"", b"\n\n", b"null", data[:60]]
        data = data[:start] + generator.choice(inserts) + data[end:]
    return data


def outcome(read, path):
    try:
        result = read(path)
    except UnprobeError:
        return "refused"
    if isinstance(result, dict):
        assert len({len(values) for values in result.values()}) == 1
    else:
        lengths = {sum(len(result.column(task, split)) for split in result.splits) for task in result.tasks}
        assert lengths <= {result.summary()["words"]}
        assert json.loads(json.dumps(result.summary()))["words"] > 0
    return "read"


@pytest.mark.parametrize("format", WRITERS)
def test_damaged_files(write, format):
    generator = random.Random(format)
    data = WRITERS[format][0](random_sentences(generator, 4)).encode()
    outcomes = Counter()
    for _ in range(150):
        path = write("data", mutate(data, generator))
        outcomes[outcome(read_corpus, path)] += 1
        outcome(read_labels, path)
    assert outcomes.keys() == {"read", "refused"}


def test_damaged_archives(write, tmp_path):
    generator = random.Random(0)
    shutil.make_archive(tmp_path / "sem", "zip", CASES / "05_sem")
    archives = [(tmp_path / "sem.zip").read_bytes(), gzip.compress((CASES / "03_pmb4.conll").read_bytes(), mtime=0)]
    archives += [pack((CASES / "03_pmb4.conll").read_bytes()) for pack in (bz2.compress, lzma.compress)]
    outcomes = Counter()
    for data in archives * 150:
        position = generator.randrange(len(data))
        damaged = data[:position] + generator.randbytes(1) + data[position + 1 :]
        outcomes[outcome(read_corpus, write("data", damaged))] += 1
    assert outcomes.keys() == {"read", "refused"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("16_tr_va_te.txt", {"columns": ["split", "label", "text"]}),
        ("21_extra_columns.conllulex", {"columns": ["_", "word", "_", "upos", *"________"]}),
        ("23_label_space_text.txt", {"format": "label-text"}),
        ("26_tabbed_comment.tsv", {"columns": ["_", "word", "ner", "inner"]}),
        ("29_slash_tagged.txt", {"format": "slash"}),
        ("22_unused_gap.csv", {"split_by": "label"}),
        ("05_sem/data/gold/p00_d9001.ttb.g", {"format": "sem"}),
        *((path.name, {}) for path in sorted([*CASES.glob("2[458]_*"), *CASES.glob("3[02-5]_*")])),
    ],
)
def test_damaged_cases(write, name, options):
    generator, data = random.Random(name), (CASES / name).read_bytes()
    paths = (write("data" + (CASES / name).suffix, mutate(data, generator)) for _ in range(150))
    assert {outcome(partial(read_corpus, **options), path) for path in paths} == {"read", "refused"}


def test_damaged_parallel_files(write, tmp_path):
    generator, outcomes = random.Random(0), set()
    for _ in range(150):
        damaged = generator.choice(["test.in", "test.label"])
        for file in (CASES / "31_parallel").iterdir():
            write(file.name, mutate(file.read_bytes(), generator) if file.name == damaged else file.read_bytes())
        outcomes.add(outcome(partial(read_corpus, format="parallel"), tmp_path))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("kind", ["parquet", "feather", "xlsx"])
def test_damaged_binary_tables(write, tmp_path, kind):
    generator, frame = random.Random(kind), pd.DataFrame({"text": ["a b", "c d"] * 5, "label": [0, 1] * 5})
    getattr(frame, "to_excel" if kind == "xlsx" else f"to_{kind}")(path := tmp_path / f"whole.{kind}")
    data, outcomes = path.read_bytes(), set()
    for _ in range(150):
        at = generator.randrange(len(data))
        outcomes.add(outcome(read_corpus, write(f"data.{kind}", data[:at] + generator.randbytes(1) + data[at + 1 :])))
    assert outcomes == {"read", "refused"}
