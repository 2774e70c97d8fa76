"""What a table means: a word in each row, a list of words in each row, or a text or a chat in each row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.chats import TOOLS, chat_in, holds_chats
from unprobe.corpus.headers import free_text_column, require_one_text
from unprobe.corpus.lists import parallel_columns, unpack_lists
from unprobe.corpus.multi_label import pack_labels
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.relations import SIDE, as_written, spans_in
from unprobe.corpus.splits import take_splits
from unprobe.corpus.table import Table, check_distinct, is_missing
from unprobe.corpus.word_rows import word_rows
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError

_MOST_NESTED_FIELDS, _DEEPEST_NESTING = 50, 3


def interpret(table: Table, options: Options) -> Part:
    """The table itself is left as it was."""
    if not table.lines:
        raise UnprobeError(f"{table.name} holds no sentences.")
    flat = [column for name, cells in table.columns.items() for column in flattened(names.canonical(name), cells)]
    check_distinct(table.name, [name for name, _ in flat])
    as_read, table = table, replace(table, columns=dict(flat), notes=list(table.notes))
    word = None if options.text_column else table.choose(options.word_column, names.WORD, "--word-column")
    pack_labels(table, options.multi_label)
    named, *second = _text_columns(table, options.text_column)
    column = word or table.choose(named, names.TEXT, "--text-column") or free_text_column(table)
    splits, starts = take_splits(table, column, options), list(range(len(table.lines)))
    offsets = [table.choose(name, (), "--span") or "" for name in options.span or ()]
    if not (is_chat := holds_chats(table.columns[column])):
        unpack_lists(table, column, spaced=bool(word))
    first = table.columns[column][0]
    if (second or offsets) and (word or is_chat or isinstance(first, list) or (second and offsets)):
        raise UnprobeError("--span is for one column of plain texts, and --text-column A,B for two. Give one of them.")
    if is_chat or (isinstance(first, list) and first and isinstance(first[0], dict)):
        table.columns[column] = [chat_in(table, row, column) for row in starts]
        table.columns.pop(TOOLS, None)
        part = replace(_text_rows(table, [column])[0], is_chat=True)
    elif isinstance(first, list) and not options.text_column:
        if options.sentence_column:
            raise UnprobeError(f"--sentence-column does not apply to {table.name}, a sentence a row.")
        part = _sentence_rows(table, column)
    elif word:
        part, starts = word_rows(table, word, splits, options)
    else:
        _check_texts_are_whole(table, column, options)
        if not options.text_column:
            require_one_text(table, column)
        part, starts = _text_rows(table, [column, *map(str, second)], offsets)
    if options.multi_label and part.level == "word":
        raise UnprobeError(f"--multi-label is for a table with a text in each row, and {table.name} has tagged words.")
    part.class_names = table.class_names
    part.splits = [splits[row] for row in starts] if splits else []
    part.notes += table.notes
    part.table = None if part.level == "word" else as_read
    return part


def _text_columns(table: Table, named: str | None) -> list[str | None]:
    """One, or the two of a pair. A column's own name may have a comma in it."""
    if named is None or "," not in named or names.canonical(named) in table.columns:
        return [named]
    columns = [table.choose(name, (), "--text-column") for name in named.split(",")]
    if len(columns) != 2 or len(set(columns) - {None}) != 2:
        raise UnprobeError(f"--text-column takes one column, or two for a pair of texts, and not {named!r}.")
    return columns


def flattened(name: str, cells: list[Any], depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """A column of records is a column for each of their fields, by its dotted name."""
    keys = dict.fromkeys(key for cell in cells if isinstance(cell, dict) for key in cell)
    is_of_records = all(isinstance(cell, dict) or is_missing(cell) for cell in cells)
    if not (is_of_records and 0 < len(keys) <= _MOST_NESTED_FIELDS and depth < _DEEPEST_NESTING):
        yield name, cells
        return
    for key in keys:
        inner = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
        yield from flattened(f"{name}.{names.canonical(str(key))}", inner, depth + 1)


def _sentence_rows(table: Table, word: str) -> Part:
    part = Part(table.name, *table.tasks_and_extras([word], lists=True))

    def items(row: int, name: str, length: int) -> list[Any]:
        if not isinstance(cell := table.columns[name][row], list) and not is_missing(cell):
            raise table.fault(row, f"{name} is not a list.")
        return cell or [None] * length

    for row in range(len(table.lines)):
        words = [table.text(row, word, item) for item in items(row, word, 0)]
        tags = {task: [table.label(row, task, item) for item in items(row, task, len(words))] for task in part.tasks}
        tags |= {name: [table.label(row, name, table.columns[name][row])] * len(words) for name in part.extras}
        part.add(table.where(row), words, tags)
    return part


def _check_texts_are_whole(table: Table, text: str, options: Options) -> None:
    if options.text_column:
        return
    advice = f"Pass --word-column {text} if so, or --text-column {text} if not."
    if parallel := parallel_columns(table, text):
        raise table.fault(0, f"{parallel[0]} has a tag for each word of {text}. {advice}")
    ids = [table.columns[name] for name in names.SENTENCE_ID if name in table.columns and name != text]
    are_grouped = table.breaks or any(one == next_one for cells in ids for one, next_one in pairwise(cells))
    are_words = sum(" " in str(cell).strip() for cell in table.columns[text]) < len(table.lines) / 2
    if options.sentence_column or (are_words and are_grouped):
        raise table.fault(0, f"{text} seems to hold single words, grouped into sentences. {advice}")


def _text_rows(table: Table, texts: list[str], offsets: Sequence[str] = ()) -> tuple[Part, list[int]]:
    """The texts, their pairs or their spans, and the row of each."""
    part, rows = Part(table.name, *table.tasks_and_extras([*texts, *offsets], lists=False), level="sentence"), []
    if offsets:
        part.level, part.relation = "span", "span" if len(offsets) == 2 else "pair of spans"
    elif len(texts) == 2:
        part.relation = "pair"
    labels = {name: table.labels(name) for name in (*part.tasks, *part.extras)}
    part.unusable = {name: _why_unusable(cells) for name, cells in table.columns.items() if name not in labels}
    for row in range(len(table.lines)):
        sides = [as_written(table, row, text) for text in texts]
        if empty := [text for text, side in zip(texts, sides, strict=True) if not side.strip(" \t")]:
            part.empty_texts.append(f"{table.where(row)}: no value for {empty[0]}.")
            part.rows += 1
            continue
        tags = {task: [values[row]] for task, values in labels.items()}
        written, trimmed = SIDE.join(sides), SIDE.join(side.strip() for side in sides)
        if offsets:
            # The offsets are of the text as it was written.
            part.add(table.where(row), [written], tags, spans=spans_in(table, row, written, offsets))
        else:
            part.add(table.where(row), [trimmed], tags, None if written == trimmed else written)
        rows.append(row)
    if not rows:
        raise UnprobeError(part.empty_texts[0])
    # In a CSV file, this is also what two stray quotes look like.
    if long := [table.lines[row] for row, each in zip(rows, part.sentences, strict=True) if "\n" in each.words[0]]:
        where = f"{table.unit} {name_some(long)}"
        part.notes.append(f"{table.name} has {count(len(long), 'text')} with line breaks ({where}).")
    return part, rows


def _why_unusable(cells: list[Any]) -> str:
    odd = next((cell for cell in cells if not isinstance(cell, str | int | float | None)), None)
    if isinstance(odd, list):
        return "holds lists. Are they several labels a row? Name it with --multi-label"
    return f"holds values of the type {type(odd).__name__}, and a label is a text or a number"
