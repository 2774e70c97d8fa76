"""Folders and tables as data sets are published."""

import shutil
from decimal import Decimal

import pandas as pd
import pytest
from locations import DEFAULTS, FILES, real

from unprobe import UnprobeError, read_corpus
from unprobe.measure.in_model.gold import Answers
from unprobe.measure.rows import Rows
from unprobe.selection.spec import Selection

REVIEWS = pd.read_csv(DEFAULTS / "reviews.csv")


def sizes(corpus):
    return [len(corpus.sentences(split)) for split in corpus.splits]


def rows(corpus, task):
    texts = [text for split in corpus.splits for (text,) in corpus.sentences(split)]
    return sorted(zip(texts, [tag for split in corpus.splits for tag in corpus.labels(task, split)], strict=True))


def test_a_partition_gives_the_split_and_any_other_a_label(tmp_path):
    assert sizes(read_corpus(FILES / "hive-by-split"))[2] == 36
    frame = REVIEWS.assign(part=["train"] * 100 + ["test"] * 20, label=REVIEWS["label"].replace("bad", "so so/bad"))
    frame.to_parquet(tmp_path / "data", partition_cols=["label", "part"])
    corpus = read_corpus(tmp_path / "data")
    assert rows(corpus, "label") == sorted(zip(frame["text"], frame["label"], strict=True))
    assert {text for (text,) in corpus.sentences("test")} == set(frame["text"][100:]) and "part" not in corpus.tasks


@pytest.mark.parametrize("name", ["spark-folder", "hidden-sheet.xlsx"])
def test_marker_files_and_hidden_sheets_are_no_data(name):
    assert rows(read_corpus(FILES / name), "label") == sorted(zip(REVIEWS["text"], REVIEWS["label"], strict=True))


@pytest.mark.parametrize("stem", ["train", "data"])
@pytest.mark.parametrize("kept", [[0], [0, 2]])
def test_a_missing_shard_is_refused(tmp_path, stem, kept):
    for at in kept:
        REVIEWS[at::3].to_parquet(tmp_path / f"{stem}-0000{at}-of-00003.parquet")
    with pytest.raises(UnprobeError, match=f"3 pieces, but {len(kept)}"):
        read_corpus(tmp_path)


def test_a_test_split_with_no_labels_is_set_aside():
    corpus = read_corpus(FILES / "withheld-test")
    withheld = set(pd.read_parquet(next((FILES / "withheld-test").glob("test-*")))["sentence"])
    assert sum(sizes(corpus)) == 100 and "20 rows were set aside" in corpus.notes[0]
    assert withheld.isdisjoint(text for text, _ in rows(corpus, "label"))
    signs = [{"text": f"text {at}", "label": -1 if at % 2 else 1} for at in range(40)]
    assert sizes(read_corpus({"train": signs[:30], "test": signs[31::2]}))[2] == 5


def test_texts_in_one_file_and_their_labels_in_another(tmp_path):
    corpus = read_corpus(folder := shutil.copytree(FILES / "texts-and-labels", tmp_path / "data"), "parallel")
    assert (corpus.level, sum(sizes(corpus)), sizes(corpus)[2]) == ("sentence", 120, 30)
    labels = (folder / "test_labels.txt").read_text().split()
    assert list(corpus.labels("labels", "test")) == labels
    (folder / "test_labels.txt").write_text("\n".join(labels[1:]))
    with pytest.raises(UnprobeError, match="line 30: a text with no label"):
        read_corpus(folder, "parallel")


def test_nested_fields_have_dotted_names():
    corpus = read_corpus(FILES / "nested-fields.jsonl", text_column="example.prompt")
    assert sum(sizes(corpus)) == 30 and corpus.default_tasks == ("meta.label",)


def test_an_index_a_score_or_free_text_is_no_default_task():
    assert read_corpus(FILES / "score-with-na.csv").default_tasks == ("label",)
    others = {
        "__index_level_0__": REVIEWS.index % 10,
        "confidence": REVIEWS.index % 4,
        "why": "It is said to be " + REVIEWS["label"],
    }
    assert read_corpus(REVIEWS[["text", "label"]].assign(**others)).default_tasks == ("label",)
    assert read_corpus(REVIEWS[["text"]].assign(level_1=REVIEWS["topic"])).default_tasks == ("level_1",)


def test_several_labels_in_a_cell_are_asked_about():
    corpus = read_corpus(FILES / "multi-label.tsv")
    assert corpus.default_tasks == () and "several labels a row?" in corpus.notes[-1]
    assert read_corpus(REVIEWS.assign(label=REVIEWS["label"] + ", mostly")).default_tasks[0] == "label"


def test_a_whole_number_with_a_decimal_point_is_the_same_label_and_group():
    records = [{"text": f"text {at}", "label": at % 2, "doc": at % 20} for at in range(100)]
    records += [{"text": f"other {at}", "label": float(at % 2), "doc": float(at % 20)} for at in range(100)]
    corpus = read_corpus(records, split_by="doc")
    assert set(corpus.labels("label", "train")) == {"0", "1"} and len(set(corpus.column("doc", "test"))) == 4


def test_so_it_is_in_another_set(command, tiny, tmp_path):
    options = ["--model", tiny("bert"), "--layers", 1, "--no-references", "--out", tmp_path]
    other = f"[/other]={FILES / 'reviews-floats.csv'}"
    assert command("probe", FILES / "reviews-01.csv", "--eval", other, *options).status == 0
    assert pd.read_csv(tmp_path / "results.csv").query("eval_set == '[/other]'")["rows"].item() == 30


def test_one_quoted_column_is_read_as_pandas_reads_it():
    corpus = read_corpus(FILES / "one-column.csv")
    texts = {text for split in corpus.splits for (text,) in corpus.sentences(split)}
    assert texts == set(pd.read_csv(FILES / "one-column.csv")["text"])


def test_further_columns_of_conll_u_may_vary_by_sentence_but_not_within_one(tmp_path):
    def sentence(*further):
        return "".join(f"{at}\tw\tw\tX\t_\t_\t0\troot\t_\t_{own}\n" for at, own in enumerate(further, 1)) + "\n"

    (path := tmp_path / "a.conllu").write_text(
        sentence("\tV", "\tA0") + sentence("\tV\tA1", "\t_\tV") + sentence("", "")
    )
    assert list(read_corpus(path, split_by="_").column("column12", "train")).count("_") in (2, 4)
    path.write_text(sentence("\tV", "\tA0\tA1"))
    with pytest.raises(UnprobeError, match="line 2: 12 columns"):
        read_corpus(path)


def test_high_stakes_is_chats_whose_explanations_are_no_task():
    corpus = read_corpus(real("high-stakes"))
    assert sum(sizes(corpus)) == 290 and corpus.default_tasks == ("original_labels", "scale_labels", "labels")


def test_a_test_file_with_no_column_of_labels_is_set_aside(tmp_path):
    frame = REVIEWS[["text", "label"]].rename_axis("id").reset_index()
    frame[:100].to_csv(tmp_path / "train.csv", index=False)
    frame[100:].drop(columns="label").to_csv(tmp_path / "test.csv", index=False)
    corpus = read_corpus(tmp_path)
    assert sum(sizes(corpus)) == 100 and "The test split has no label, so its 20 rows were set aside." in corpus.notes


def test_a_row_with_no_text_is_left_out_only_if_asked(command):
    path = FILES / "one-empty-text.csv"
    assert "line 21: no value for text. Fill it in" in command("inspect", path).err
    assert "Left out 1 row with no text" in command("inspect", path, "--ignore-label", "").out
    expected = sorted(pd.read_csv(path).dropna()[["text", "label"]].itertuples(index=False, name=None))
    assert rows(read_corpus(path, skip_empty_texts=True), "label") == expected


@pytest.mark.parametrize("names", [("premise", "hypothesis"), ("question", "sentence"), ("first", "second")])
def test_pairs_of_texts_are_asked_about(names):
    frame = pd.DataFrame(
        {names[0]: list("I say: " + REVIEWS["text"][:40]) * 3, names[1]: REVIEWS["text"], "label": REVIEWS["label"]}
    )
    for table in (frame, frame.assign(**{names[0]: "I say: " + REVIEWS["text"]})):
        with pytest.raises(UnprobeError, match="Are they pairs"):
            read_corpus(table)
    assert sum(sizes(read_corpus(frame, text_column=names[1]))) == 120


def test_a_title_beside_the_text_is_no_pair():
    notes = read_corpus(REVIEWS.assign(title="On: " + REVIEWS["text"])).notes
    assert "The model sees the column text alone, and not the texts in title." in notes


def test_decimals_are_numbers_and_lists_are_asked_about(tmp_path):
    REVIEWS.assign(price=Decimal("1.50"), labels=[["a", "b"]] * 120).to_parquet(tmp_path / "a.parquet")
    corpus = read_corpus(tmp_path / "a.parquet")
    assert set(corpus.column("price", "test")) == {"1.50"}
    with pytest.raises(UnprobeError, match=r"holds lists\. Are they several labels a row"):
        corpus.labels("labels", "test")


@pytest.mark.parametrize(
    ("outputs", "is_clear"),
    [(("LABEL_0", "LABEL_1"), True), (("NEGATIVE", "POSITIVE"), True), (("POSITIVE", "NEGATIVE"), False)],
)
def test_a_data_sets_own_numbers_give_the_right_answers(outputs, is_clear):
    corpus = read_corpus(FILES / "reviews-neg-pos.parquet")
    labels = Rows.of(corpus, ["label"], Selection())
    if is_clear:
        assert list(Answers.of(outputs, labels, "label", corpus).gold) == list(corpus.labels("label", "test") == "pos")
    else:
        with pytest.raises(UnprobeError, match="They must be those names"):
            Answers.of(outputs, labels, "label", corpus)


def test_a_partition_with_an_unknown_split_is_refused_and_no_note_names_a_value(tmp_path):
    REVIEWS.assign(split=["train", "test", "holdout"] * 40).to_parquet(tmp_path / "a", partition_cols=["split"])
    with pytest.raises(UnprobeError, match="the split 'holdout' is not train, dev or test"):
        read_corpus(tmp_path / "a")
    assert sizes(read_corpus(FILES / "hive-by-split", split_column="split"))[2] == 36
    by_author = REVIEWS.assign(author=["secret a", "secret b"] * 60, text=REVIEWS["text"] + "\nMore.")
    by_author.to_parquet(tmp_path / "b", partition_cols=["author"])
    notes = " ".join(read_corpus(tmp_path / "b").notes)
    assert "author=*/" in notes and "secret" not in notes


def test_a_hidden_sheet_is_mentioned():
    assert any("hidden sheets were left out" in note for note in read_corpus(FILES / "hidden-sheet.xlsx").notes)
