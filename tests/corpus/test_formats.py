"""Tables that libraries wrote, in every form, give the corpus of the frame that they were written from."""

import json

import openpyxl
import pandas as pd
import pytest
from corpus.contents import sizes, tagged, total, words

from unprobe.corpus import limits, read_corpus
from unprobe.errors import UnprobeError

TEXTS = pd.DataFrame({"text": [f'Zoë said "{at}",\nand left' for at in range(30)], "label": [7, 8, 9] * 10})
SENTENCES = pd.DataFrame({"tokens": [["NA", f"w{at}", "#"] for at in range(30)], "tag": [["A", "B", "C"]] * 30})
FOR_ANY_LAYOUT = {
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "no suffix": lambda frame, path: frame.to_parquet(path, compression="zstd"),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.json": lambda frame, path: frame.to_json(path),
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient, indent=1)
        for orient in ("columns", "records", "index", "split")
    },
    "table.json": lambda frame, path: frame.to_json(path, orient="table", index=False),
    "a.jsonl.bz2": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.csv.xz": lambda frame, path: frame.to_csv(path),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
}


@pytest.mark.parametrize("frame", [TEXTS, SENTENCES], ids=["texts", "sentences"])
@pytest.mark.parametrize("name", FOR_ANY_LAYOUT)
def test_a_frame_in_any_file(tmp_path, name, frame):
    FOR_ANY_LAYOUT[name](frame, tmp_path / name)
    assert read_corpus(tmp_path / name).fingerprint == read_corpus(frame).fingerprint


@pytest.mark.parametrize("form", ["save_to_disk", "to_parquet"])
def test_a_hugging_face_data_set_on_disk_has_its_splits_and_class_names(tmp_path, form):
    import datasets

    classes = datasets.ClassLabel(names=["N", "V"])
    features = datasets.Features({"tokens": datasets.List(datasets.Value("string")), "pos": datasets.List(classes)})
    part = datasets.Dataset.from_dict({"tokens": [["Owls", "hoot"]] * 2, "pos": [[0, 1], [0, -100]]}, features)
    whole = datasets.DatasetDict(train=part, validation=part.select([0]), test=part.select([1]))
    if form == "save_to_disk":
        whole.save_to_disk(tmp_path)
    else:
        for name, split in whole.items():
            split.to_parquet(tmp_path / "data" / f"{name}-00000-of-00001-0123456789abcdef.parquet")
    corpus = read_corpus(tmp_path)
    assert (sizes(corpus), corpus.notes) == ([(2, 4), (1, 2), (1, 2)], ())
    assert corpus.labels("pos", "train").tolist() == ["N", "V", "N", "-100"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_keeps_its_title_blank_rows_and_text(tmp_path):
    rows = [["My corpus"], [], ["word", "tag"], ["007", 1], [12, 2.5], [], ["NA", True]]
    corpus = read_corpus(workbook(tmp_path / "a.xlsx", Data=rows, Notes=[["Ask first"]]))
    assert tagged(corpus, "tag") == [[("007", "1"), ("12", "2.5")], [("NA", "True")]]
    assert any("read the sheet Data, and not Notes" in note for note in corpus.notes)


def test_sheets_named_as_splits_are_the_splits(tmp_path):
    sheets = {title: [["text", "label"], [f"from {title}", "x"]] for title in ("Test", "train", "dev")}
    assert words(read_corpus(workbook(tmp_path / "a.xlsx", **sheets))) == [
        ("from train",),
        ("from dev",),
        ("from Test",),
    ]


def test_a_fault_in_a_sheet_names_its_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[[], [], ["text", "label"], ["a b", "x"], [None, "y"]])
    with pytest.raises(UnprobeError, match=r"a.xlsx, sheet Data, line 5: no value for text"):
        read_corpus(path)


def test_long_lines_and_cells(write):
    records = [{"text": f"{at} " + "word " * 40_000 + "end", "label": at % 2} for at in range(60)]
    assert len(text := json.dumps(records)) > limits.LINE_CHARACTERS
    expected = read_corpus(records).fingerprint
    assert read_corpus(write("one line", text)).fingerprint == expected
    assert read_corpus(write("a.csv", pd.DataFrame(records).to_csv(index=False))).fingerprint == expected


@pytest.mark.parametrize(
    ("fields", "rows"),
    [
        ("ID FORM UPOS", ["1-2\tab\t_", "1\t#\tX", "2\tb\tY", "3\t#\tZ"]),
        ("FORM UPOS", ["#\tX", "b\tY", "#\tZ"]),
        ("UPOS FORM ID", ["_\tab\t1-2", "X\t#\t1", "Y\tb\t2", "_\tnone\t2.1", "Z\t#\t3"]),
        ("FORM ID PARSEME:MWE UPOS", ["#\t1\t*\tX", "b\t2\t*\tY", "#\t3\t*\tZ"]),
    ],
)
def test_conllu_plus_with_any_columns(write, fields, rows):
    text = "\n".join([f"# global.columns = {fields}", "# text = # b #", "#newpar", *rows])
    assert tagged(read_corpus(write("a", text)), "upos") == [[("#", "X"), ("b", "Y"), ("#", "Z")]]


def test_numbers_in_a_first_column_are_not_always_ids(write):
    rows = "".join(f"{score}\tone more text\n" for score in ("1", "2", "2.5", "4", "1-2"))
    assert total(read_corpus(write("a", rows), "columns", columns=["label", "text"])) == (5, 5)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("title", ["", "My data\n\n"])
def test_free_text_is_found_under_any_name(write, separator, title):
    frame = pd.DataFrame({"kind": ["a b", "c d"] * 10, "Claim": [f"It is {at}, I think" for at in range(20)]})
    corpus = read_corpus(write("a.csv", title + frame.to_csv(sep=separator, index=False)))
    assert corpus.fingerprint == read_corpus(frame.rename(columns={"Claim": "text"})).fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "premise,hypothesis,label\n" + "".join(f"It is {at},It was {at},x\n" for at in range(9)),
        "Great,1\n" + "".join(f"A film of {at} acts,{at % 2}\n" for at in range(9)),
        "Great,good\n" + "".join(f"A film of {at} acts,good\n" for at in range(9)),
        "Great\t0.95\n" + "".join(f"A film of {at} acts\t0.{at}\n" for at in range(9)),
        "".join(f"A film of {at} acts,name{'x' * at}\n" for at in range(9)),
    ],
)
def test_free_text_is_not_guessed_in_doubt(write, text):
    with pytest.raises(UnprobeError, match="--"):
        read_corpus(write("a", text))


def test_whole_numbers_stay_default_tasks_and_scores_and_ids_do_not():
    columns = {"profession": [at % 28 for at in range(300)], "stars": [1.0, 2.0, 3.0] * 100}
    columns |= {"p": ["0,5", "0,25"] * 150, "author": [at // 3 for at in range(300)], "row_id": [1, 2] * 150}
    corpus = read_corpus(pd.DataFrame({"text": [f"text {at}" for at in range(300)], **columns}))
    assert corpus.default_tasks == ("profession", "stars")


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("1 a b\n0\n", "label-text", "line 2: not one label and then a text"),
        ("__label__a __label__b two labels\n", None, "line 1: not one label"),
        ("a/X 1/2/CD\nb/X c\n", "slash", "line 2: 'c' is not a word, a slash and a tag"),
        ("a b\n", "parallel", "give the folder"),
        ("# global.columns = ID UPOS\n1\tX\n", None, "must name FORM"),
        ('{"messages": [{"from": "human", "text": "Hi"}]}', None, "line 1: a message needs a role and a text"),
    ],
)
def test_faults_in_the_further_formats(write, text, format, message):
    with pytest.raises(UnprobeError, match=message):
        read_corpus(write("bad", text), format)


def test_parallel_files_by_split_and_line_for_line(write, tmp_path):
    for split in ("train", "valid", "test"):
        write(f"{split}/seq.in", f"{split} words\n\nmore\n")
        write(f"{split}/seq.out", "A B\n\nC\n\n")
        write(f"{split}/label", "x\n\ny\n")
    corpus = read_corpus(tmp_path, "parallel")
    assert (corpus.sentences("dev"), corpus.tasks) == ([("valid", "words"), ("more",)], ("out",))
    assert any("train/label" in note for note in corpus.notes)
    write("test/seq.out", "A B\n")
    with pytest.raises(UnprobeError, match=r"test/seq.in, line 3: 1 token but 0 tags in out"):
        read_corpus(tmp_path, "parallel")


def test_a_second_header_is_not_read_as_a_text(write):
    rows = "".join(f"owl number {at} hoots,{'pos' if at % 2 else 'neg'}\n" for at in range(1, 9))
    assert read_corpus(write("a.csv", f"Details,Values\n{rows}")).summary()["sentences"] == 8
    with pytest.raises(UnprobeError, match="line 2: this row could be a second header"):
        read_corpus(write("b.csv", f"Details,Values\nstatement,label\n{rows}"))


def test_tags_that_hold_slashes_get_a_note(tmp_path):
    for name, line, noted in (("ccg", "Tom/np verkauft/(s\\np)/np", True), ("brown", "Tom/np sells/vbz", False)):
        (tmp_path / name).write_text(f"{line}\n" * 40 + "1/2/cd\n")
        assert any("kept one" in note for note in read_corpus(tmp_path / name, "slash").notes) == noted
