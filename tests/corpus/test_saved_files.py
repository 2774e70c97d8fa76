"""Files as people save them give the clean file's result, or a message with file, line and cause."""

import bz2
import gzip
import lzma
import pickle

import pandas as pd
import pyarrow
import pytest
from corpus.contents import tagged, tags, words
from locations import CASES

from unprobe.corpus import read_corpus
from unprobe.corpus.source import Source
from unprobe.errors import UnprobeError

CLEAN = 'word\tsem\tccg\nZoë\tPER\tN\n,\tNIL\t,\n"\tNIL\t.\n\nNA\tCON\tN\n#\tNIL\t.\nnull\tNA\tN\n'
CSV = 'word,sem,ccg\nZoë,PER,N\n",",NIL,","\n"""",NIL,.\n,,\nNA,CON,N\n#,NIL,.\nnull,NA,N\n'

RESAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n"),
    "trailing blanks": lambda text: text.replace("\n", "  \n") + "\n \n",
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "no final newline": lambda text: text.rstrip("\n"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode("utf-8-sig")),
    "zstd": lambda text: pyarrow.compress(text.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("change", RESAVED)
@pytest.mark.parametrize(
    "name",
    [
        *("01_ranges.conllu", "02_docstart.conll", "03_pmb4.conll", "04_pmb3.conll", "07_depccg.auto"),
        *("09_excel.csv", "10_quote.tsv", "11_vanish.jsonl", "06_pmb_release/data/en/gold/p00/d9003/en.parse.tags"),
    ],
)
def test_every_format_survives_resaving_under_any_name(write, name, change):
    path = write("data", RESAVED[change]((CASES / name).read_text(encoding="utf-8-sig")))
    assert read_corpus(path).fingerprint == read_corpus(CASES / name).fingerprint


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "sep=;\n" + CSV.replace('","', "COMMA").replace(",", ";").replace("COMMA", ","),
        CSV.replace('","', "COMMA").replace(",", "\t").replace("COMMA", '","'),
        "My corpus, 2024\n\n" + CSV,
        "My corpus\t\t\n# saved today\n\n" + CLEAN,
        CLEAN.replace("word\tsem\tccg", " Token \tSemantic Tags\tCCG"),
        CLEAN.replace("\n\n", "\n\ufeffword\tsem\tccg\n"),
        CLEAN.replace("\t", " "),
        "My corpus\n\n" + CLEAN.replace("\t", " "),
    ],
)
def test_tables_as_people_save_them(write, text):
    assert read_corpus(write("a.txt", text)).fingerprint == read_corpus(write("b.tsv", CLEAN)).fingerprint


def test_a_title_and_added_quotes_are_mentioned(write):
    notes = read_corpus(write("a.tsv", 'Title\nword\ttag\n""""\tX\nb\tY\n')).notes
    assert "1 line above the header" in notes[1]
    assert "quoted like CSV" in notes[2]
    assert words(read_corpus(write("b.tsv", 'word\ttag\n""""\tX\n'), "tsv")) == [('""""',)]


@pytest.mark.parametrize(
    "text",
    [
        "Sentence #,Word,Tag\nSentence: 1,a,X\n,b,Y\nSentence: 2,c,X\n",
        "sentence_id,word,tag\n1,a,X\n\n1.0,b,Y\n2,c,X\n",
        "doc_id,sentence_id,word,tag\nd,1,a,X\nd,1,b,Y\ne,1,c,X\n",
        ",sent_id,word,tag\n0,1,a,X\n1,1,b,Y\n2,2,c,X\n",
        "tokens,tag\n\"['a', 'b']\",\"['X', 'Y']\"\n['c'],['X']\n",
        "tokens,tag\n['a' 'b'],['X' 'Y']\n['c'],['X']\n",
        '[\n {"words": ["a", "b"], "tag": ["X", "Y"]},\n {"words": ["c"], "tag": ["X"]}\n]',
        "# sent_id = 1\na X\nb Y\n\n# sent_id = 2\nc X\n",
    ],
)
def test_layouts_of_tagged_words(write, text):
    corpus = read_corpus(write("a", text))
    assert (words(corpus), tags(corpus, "tag")) == ([("a", "b"), ("c",)], ["X", "Y", "X"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1\tX\ta\n2\tY\tb\n", {"columns": ["_", "tag", "word"]}),
        ("a,X\nb,Y\n", {"columns": ["word", "tag"]}),
        ("word\tpos\na\tX\nb\tY\n", {"columns": ["word", "tag"]}),
        ("Satz;Wort;Tag\n7;a;X\n7;b;Y\n", {"word_column": "wort", "sentence_column": "Satz"}),
        ("text,tag\na b,X Y\n", {"word_column": "text"}),
        ('{"tokens": ["a", "b"], "tag": ["X", "Y"], "bad": ["Z"]}', {"columns": ["tokens", "tag"]}),
    ],
)
def test_column_options(write, text, options):
    corpus = read_corpus(write("a", text), **options)
    assert (words(corpus), corpus.tasks, tags(corpus, "tag")) == ([("a", "b")], ("tag",), ["X", "Y"])


def test_word_can_be_a_word_in_a_file_with_no_header(write):
    assert words(read_corpus(write("a", "The\tDT\nword\tNN\ntext\tNN\n"))) == [("The", "word", "text")]
    assert words(read_corpus(write("b", "Word\tNN\nsalad\tNN\n"), "columns")) == [("Word", "salad")]


CONLLU = "1\ta\t_\tX\t_\t{}\t{}\troot\t_\t_\n"
TREE = "ID=1\n(<T S 0 2> (<L NP XX XX We NP>) {}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word\tsem\tccg\na\tB\tC\nb\tC\n", r"line 3: 2 columns where the header has 3 \(word, sem, ccg\)"),
        ("word,tag\na,B\nb,C,D\n", "line 3: 3 columns where the header has 2"),
        ("word,tag\na,B\nb,\n", "line 3: no value for tag"),
        ("word,tag\na,\nb,\n", "line 2: no value for tag"),
        ("word\ttag\n\tB\n", "line 2: no value for word"),
        ("word,tag,Tag\na,B,C\n", "same name"),
        ('sid,word,tag\n1,",P\n1,a,B\n1,",P\n', "line 2: word runs over several lines"),
        ('text,label\n"open,a\nclosed,b\n', "line 2: not valid CSV"),
        ("sid,word,tag\n1,a,X\n2,b,X\n1,c,X\n", "line 4: sid '1' began at line 2 and resumes"),
        ("id,word,tag\n1,a,X\n1,b,X\n2,c,X\n", "line 2: nothing marks where sentences end"),
        ("sid,word,tag,split\n1,a,X,train\n1,b,X,test\n", "line 3: the split changes inside a sentence"),
        ("text,label,split\na b,x,train\nc d,y,other\n", "line 3: the split 'other'"),
        ("text,tags\nDogs bark,N V\n", "line 2: tags has a tag for each word.*--word-column text"),
        ("text\tpos\nDogs\tN\nbark\tV\n\nHi\tX\n", "line 2: text seems to hold single words"),
        ("word,sentence,sense\nbank,We sat on the bank,1\n", "line 2: sentence is not made of the words"),
        ("My corpus\nword tag\na X\n", "could be a title or data"),
        ("tokens,label\na b,x\nc d,y\n", "line 2: tokens holds whole texts"),
        ("word,token,tag\na,a,X\n", "Choose one with --word-column"),
        ("Word\tNN\nsalad\tNN\n", "could be a header or data"),
        ("Wort\tArt\n" + "".join(f"w{i}\tN\n" for i in range(20)), "line 1: .* could be a header or data"),
        ("DEF\tThe\nCON\tcat\nEPS\tsat\n", "line 1: .*first column looks like tags"),
        ("1\tThe\tD\n2\tcat\tN\n", "line 1: .*first column holds numbers"),
        ("a fine film\t1\nvery dull\t0\n", "line 1: .*--columns text,label"),
        ("a X\nb\nc Y\n", "line 2: 1 column where most lines have 2"),
        ('{"tokens": ["a"], "tags": ["X"]}\n{"tokens": ["b"]}\n', "line 2: no value for tags"),
        ('{"tokens": ["a"], "tags": [null]}\n', "line 1: no value for tags"),
        ('{"tokens": ["a"], "tags": ["X"], "tags": ["Y"]}\n', "line 1: .*'tags' twice"),
        ('{"tokens": ["\\ud83d"], "tags": ["X"]}\n', "line 1: .*surrogate"),
        ('{"tokens": ["a"]}\n{"tokens": [\n', "line 2: not valid JSON"),
        ('{"a": ' + "[" * 100_000, "line 1: the JSON is nested too deeply"),
        (CONLLU.format("_", 0) * 2, "line 2: word 1 where word 2 is due"),
        (CONLLU.format("_", 2), "line 1: the head is word 2, in a sentence of 1 word"),
        (CONLLU.format("Case=Nom|Case=Acc", 0), "line 1: FEATS"),
        (CONLLU.format("_", 0) + "\n" + CONLLU.format("_", 0) + "2\tb\n", "line 4: 2 columns where CoNLL-U has 10"),
        (TREE.format(")"), "line 2: not an AUTO derivation"),
        (TREE.format("(<L S XX XX go S>)"), "line 2: the derivation is cut short"),
        ("ccg(1,\n ba(s,\n  t(np, 'We', [sem:'PRO']),\n", "line 1: the derivation is cut short"),
        ("word\ttag\n", "holds no sentences"),
        ("\n \n", "is empty"),
        (b"word\ttag\n" + b"a\tB\n" * 5000 + b"\xe9\tB\n", "line 5002: not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        (pickle.dumps([1]), "is a pickle"),
        (b"PK\x03\x04 cut short", "damaged zip"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_faults_name_file_line_and_cause(write, text, message):
    with pytest.raises(UnprobeError, match=f"^bad.*{message}"):
        corpus = read_corpus(write("bad", text))
        tagged(corpus, *corpus.tasks)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("01_ranges.conllu", {"word_column": "form"}, "--word-column does not apply"),
        ("09_excel.csv", {"quality": "gold"}, "--quality does not apply"),
        ("05_sem", {"language": "en"}, "--language does not apply"),
        ("11_vanish.jsonl", {"sentence_column": "id"}, "--sentence-column does not apply"),
        ("09_excel.csv", {"word_column": "form"}, "no column 'form'"),
        ("09_excel.csv", {"word_column": "word", "text_column": "word"}, "one kind only"),
        ("09_excel.csv", {"columns": "a,b,c"}, "list of names"),
        ("09_excel.csv", {"columns": ["word", "tag"]}, "3 columns, but --columns names 2"),
        ("09_excel.csv", {"format": "excel"}, "Unknown format 'excel'.*conllu"),
        ("10_quote.tsv", {"encoding": "klingon"}, "unknown encoding: klingon"),
        ("06_pmb_release", {"language": "de"}, "has documents in en"),
        ("06_pmb_release", {"quality": "silver"}, "no silver documents in en, only gold"),
        ("absent.tsv", {}, "absent.tsv does not exist"),
    ],
)
def test_options_are_checked(name, options, message):
    with pytest.raises(UnprobeError, match=message):
        read_corpus(CASES / name, **options)


@pytest.mark.parametrize(("name", "message"), [("a.pkl", "is a pickle"), ("a.tar.gz", "Unpack it")])
def test_other_kinds_of_file_are_refused_by_name(write, name, message):
    with pytest.raises(UnprobeError, match=message):
        read_corpus(write(name, CLEAN))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_of_texts_is_a_sentence_level_corpus(tmp_path, separator):
    texts = [f'Bio {i}: "she" codes; a~b, daily.' for i in range(40)]
    frame = pd.DataFrame({"id": range(40), "Text": texts, "gender": ["f", "NA"] * 20, "job": list("abcd") * 10})
    frame.assign(source="web", name=[f"n{i}" for i in range(40)], remark="").to_csv(tmp_path / "a.csv", sep=separator)
    corpus = read_corpus(tmp_path / "a.csv")
    assert (corpus.level, corpus.default_tasks) == ("sentence", ("gender", "job"))
    found = zip(words(corpus), tags(corpus, "id"), tags(corpus, "gender"), strict=True)
    assert sorted(found) == sorted(((text,), str(i), ["f", "NA"][i % 2]) for i, text in enumerate(texts))
    assert corpus.model_words("test") == corpus.sentences("test")
    assert any("no default tasks" in note and "remark" in note for note in corpus.notes)


def test_content_decides_over_a_name_or_an_option(write):
    clean = read_corpus(write("a.tsv", CLEAN)).fingerprint
    assert read_corpus(write("unpacked by a browser.tsv.gz", CLEAN)).fingerprint == clean
    assert read_corpus(write("b.tsv", CLEAN.encode("utf-16")), encoding="latin-1").fingerprint == clean


def test_accents_typed_two_ways_are_one_label(write):
    assert set(tags(read_corpus(write("a.csv", "text,label\na b,n\xe9\nc d,ne\u0301\n")), "label")) == {"né"}


def test_lines_stream_with_their_numbers(write):
    lines = Source.from_path(
        write("a.gz", gzip.compress("a\u2028b \x85\r\n\r\nc\n".encode("utf-8-sig") + b"\xff"))
    ).lines()
    assert [next(lines) for _ in range(3)] == [(1, "a\u2028b \x85"), (2, ""), (3, "c")]
    with pytest.raises(UnprobeError, match="line 4: not UTF-8"):
        next(lines)
