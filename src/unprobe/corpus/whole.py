"""Corpora that are only scored. They are not cut: every sentence is in test, in the order of its file."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from unprobe.corpus.chats import chat_in, users_turn
from unprobe.corpus.corpus import Corpus, columns_of, task_named
from unprobe.corpus.formats.one_line import recognise_fasttext
from unprobe.corpus.groups import column_groups
from unprobe.corpus.layouts import interpret
from unprobe.corpus.mending import account_for_empty_texts, merge_whole_numbers
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.reading import read_part
from unprobe.corpus.source import Source
from unprobe.corpus.table import Table
from unprobe.errors import UnprobeError


def for_scoring(options: Options) -> Options:
    """Without those for cutting splits."""
    wanted = options.model_dump(include=set(Options.model_fields) - {"split_column", "test_column", "split_by"})
    (reading := Options.model_construct(**wanted)).check()
    return reading


def read_whole(data: object, options: Options, group_copies: bool = True, skip_empty_texts: bool = False) -> Corpus:
    """From a path, or from data in Python."""
    return as_test_set(*read_part(data, for_scoring(options)), options, group_copies, skip_empty_texts)


def read_unlabelled(data: object, options: Options, as_turns: bool) -> Corpus:
    """The same, or from a .txt file with one text a line, or from a list as in `of_texts`."""
    if isinstance(data, list | tuple) and all(isinstance(text, str | list) for text in data):
        return of_texts(data, as_turns)
    if isinstance(data, str | Path) and (source := _one_text_a_line(Path(data).expanduser(), options)):
        numbered = [(number, text) for number, text in source.lines() if text.strip()]
        numbers, texts = map(list, zip(*numbered, strict=True))
        table = Table(source.name, {"line": numbers, "text": texts}, numbers)
        return uncut(source.name, interpret(table, Options(text_column="text")))
    return read_whole(data, options)


def seems_uncut(data: object, options: Options) -> bool:
    """Whether it is such a file, with blanks in its lines and none of the blank lines that end sentences in columns."""
    if not (isinstance(data, str | Path) and (source := _one_text_a_line(Path(data).expanduser(), options))):
        return False
    lines = "\n".join(text.strip() for _, text in source.lines()).strip()
    return " " in lines and "\n\n" not in lines


def _one_text_a_line(path: Path, options: Options) -> Source | None:
    """A .txt file with no sign of columns or labels, and no option that says that it has them."""
    if not path.is_file() or options.model_dump(exclude={"encoding"}, exclude_defaults=True):
        return None
    source = Source.from_path(path, options.encoding)
    source.check()
    has_columns = source.suffix != ".txt" or any("\t" in line.strip() for line in source.head)
    return None if has_columns or recognise_fasttext(source, options) else source


def as_test_set(
    name: str, whole: Part, options: Options, group_copies: bool = True, skip_empty_texts: bool = False
) -> Corpus:
    """`options.split_by` gives the groups, if it has that column."""
    account_for_empty_texts(whole, skip_empty_texts)
    merge_whole_numbers(whole)
    whole.groups_copies = group_copies
    if len(set(whole.splits)) > 1:
        whole.notes.append(f"{name} has splits of its own. All of them are scored together.")
        if "split" not in (*whole.tasks, *whole.extras):
            whole.extras = (*whole.extras, "split")
            whole.sentences = [
                replace(sentence, tags={**sentence.tags, "split": [split] * len(sentence.words)})
                for sentence, split in zip(whole.sentences, whole.splits, strict=True)
            ]
    corpus = uncut(name, whole)
    if options.split_by and (column := task_named(corpus, options.split_by)) in columns_of(corpus):
        column_groups(whole.sentences, column)  # refuses a sentence that is in no one group
        return uncut(name, replace(whole, split_by=column))
    return corpus


def uncut(name: str, whole: Part) -> Corpus:
    return Corpus(name, replace(whole, sentences=[], splits=[]), {"train": [], "dev": [], "test": whole.sentences})


def of_texts(texts: Iterable[object], as_turns: bool = False) -> Corpus:
    """From strings or lists of chat messages. With `as_turns`, a string is a user's turn, so that they may be mixed."""
    if isinstance(texts, str | bytes | dict) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise UnprobeError(f"texts must be a list of strings, or of lists of messages, not a {type(texts).__name__}.")
    cells = [text.tolist() if hasattr(text, "tolist") else text for text in texts]
    cells = [list(cell) if isinstance(cell, tuple) else cell for cell in cells]
    table = Table("texts", {"the text": cells}, list(range(len(cells))), unit="item")
    part = Part(table.name, level="sentence", is_chat=any(isinstance(cell, list) for cell in cells))
    for row, cell in enumerate(cells):
        if isinstance(cell, list):
            part.add(table.where(row), [chat_in(table, row, "the text")], {})
        elif not isinstance(cell, str) or not cell.strip(" \t"):
            raise table.fault(row, f"{cell!r:.60} is neither a text nor a list of messages.")
        elif part.is_chat and not as_turns:
            raise table.fault(row, "a plain text among chats. With chat=True, it is taken as a user's turn.")
        else:
            written = table.text(row, "the text", cell)
            trimmed, written = (users_turn(text) if part.is_chat else text for text in (written.strip(), written))
            part.add(table.where(row), [trimmed], {}, None if written == trimmed else written)
    return uncut(table.name, part)
