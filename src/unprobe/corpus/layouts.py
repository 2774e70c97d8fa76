"""What a table means: a word in each row, a list of words in each row, or a text in each row."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.splits import SPLIT_NAMES
from unprobe.corpus.table import Table, Trimmed, is_missing
from unprobe.corpus.wording import clip, count, name_some
from unprobe.errors import UnprobeError

_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++)"""
_LIST = re.compile(rf"\[\s*+{_ITEM}(?:(?:\s*+,\s*+|\s++){_ITEM})*+\s*+\]")


def interpret(table: Table, options: Options) -> Part:
    if not table.lines:
        raise UnprobeError(f"{table.name} holds no sentences.")
    _normalise(table)
    splits = _take_splits(table)
    word = None if options.text_column else _choose(table, options.word_column, names.WORD, "--word-column")
    text = None if word else _choose(table, options.text_column, names.TEXT, "--text-column")
    if (column := word or text) is None:
        raise UnprobeError(
            f"{table.name}: cannot tell which column holds the text ({name_some(table.columns, 30)}). "
            "Name it with --word-column for tagged words, or --text-column for one labelled text a row. "
            "If there is no header, name all columns with --columns."
        )
    _unpack_lists(table, column, spaced=bool(word))
    if isinstance(table.columns[column][0], list) and not options.text_column:
        options.allow_only(("format", "encoding", "columns", "word_column"), f"{table.name}, a sentence a row")
        part, starts = _sentence_rows(table, column), list(range(len(table.lines)))
    elif word:
        part, starts = _word_rows(table, word, splits, options)
    else:
        part, starts = _text_rows(table, column, options), list(range(len(table.lines)))
    part.splits = [splits[row] for row in starts] if splits else []
    part.notes += table.notes
    return part


def _normalise(table: Table) -> None:
    columns = {names.canonical(name): cells for name, cells in table.columns.items()}
    if len(columns) < len(table.columns):
        raise UnprobeError(f"{table.name}: two columns have the same name ({name_some(table.columns, 30)}).")
    table.columns = columns


def _choose(table: Table, chosen: str | None, usual: Sequence[str], flag: str) -> str | None:
    if chosen is not None:
        if names.canonical(chosen) not in table.columns:
            raise UnprobeError(
                f"{table.name} has no column {chosen!r} ({flag}). It has {name_some(table.columns, 30)}."
            )
        return names.canonical(chosen)
    found = [name for name in usual if name in table.columns]
    if len(found) > 1:
        raise UnprobeError(f"{table.name} has the columns {name_some(found)}. Choose one with {flag}.")
    return found[0] if found else None


def _take_splits(table: Table) -> list[str]:
    if "split" not in table.columns:
        return []
    values = [value.lower() for value in table.labels("split")]
    if not any(value in SPLIT_NAMES for value in values):
        return []
    for row, value in enumerate(values):
        if value not in SPLIT_NAMES:
            raise table.fault(row, f"the split {clip(value)!r} is not train, dev or test.")
    del table.columns["split"]
    return [SPLIT_NAMES[value] for value in values]


def _unpack_lists(table: Table, column: str, spaced: bool) -> None:
    """Cells that spell a list, as pandas writes them to CSV or with spaces between items, become lists."""
    if isinstance(first := table.columns[column][0], str) and _LIST.fullmatch(first) and re.search("['\"]", first):
        for name, cells in table.columns.items():
            if isinstance(cells[0], str) and _LIST.fullmatch(cells[0]):
                table.columns[name] = [_parse_list(table, row, name, cell) for row, cell in enumerate(cells)]
    elif spaced:
        parallel = _parallel_columns(table, column)
        for name in [column, *parallel] if parallel else []:
            table.columns[name] = [cell.split() if isinstance(cell, str) else cell for cell in table.columns[name]]


def _parse_list(table: Table, row: int, column: str, cell: Any) -> list[Any]:
    try:
        if isinstance(cell, str) and _LIST.fullmatch(cell):
            with warnings.catch_warnings(action="error"):
                # Item by item: Python would run the comma-less items of a printed NumPy array together.
                items = re.findall(_ITEM, cell)
                try:
                    return list(json.loads(cell))
                except ValueError:
                    return [ast.literal_eval(item) for item in items]
    except (ValueError, SyntaxError, Warning):
        pass
    raise table.fault(row, f"{column} is not a list like the one in the first row.")


def _parallel_columns(table: Table, column: str) -> list[str]:
    """Columns that, in most rows, have a space-separated item for each of several words."""
    lengths = [len(cell.split()) if isinstance(cell, str) else 0 for cell in table.columns[column]]
    several = [(row, length) for row, length in enumerate(lengths) if length > 1]
    if len(several) <= len(lengths) / 2:
        return []
    return [
        name
        for name, cells in table.columns.items()
        if name != column
        and name not in names.TEXT
        and sum(isinstance(cells[row], str) and len(cells[row].split()) == n for row, n in several) > 0.8 * len(several)
    ]


def _label_columns(table: Table, taken: Sequence[str | None], lists: bool) -> tuple[str, ...]:
    """The columns that are tasks. A gap in one is an error later; one that is mostly empty is not a task at all."""
    tasks: list[str] = []
    unused: list[str] = []
    for name, cells in table.columns.items():
        if name not in taken:
            fitting = sum(_fits(cell, lists) for cell in cells)
            expected = name in names.LABEL and (fitting > 0 or all(map(is_missing, cells)))
            is_task = fitting >= len(cells) / 2 or (fitting > 0 and lists) or expected
            (tasks if is_task else unused).append(name)
    if unused:
        kind = "list of tags" if lists else "single label"
        table.notes.append(
            f"{table.name}: columns not used, as most rows have no {kind} there: {name_some(unused, 20)}."
        )
    return tuple(tasks)


def _fits(cell: Any, lists: bool) -> bool:
    if lists:
        return isinstance(cell, list) and bool(cell) and not isinstance(cell[0], list | dict)
    return isinstance(cell, str | int | float) and not is_missing(cell)


def _sentence_rows(table: Table, word: str) -> Part:
    part = Part(table.name, _label_columns(table, [word], lists=True))

    def items(row: int, name: str) -> list[Any]:
        if not isinstance(cell := table.columns[name][row], list):
            raise table.fault(row, f"no value for {name}." if is_missing(cell) else f"{name} is not a list.")
        return cell

    for row in range(len(table.lines)):
        words = [table.text(row, word, item) for item in items(row, word)]
        tags = {task: [table.label(row, task, item) for item in items(row, task)] for task in part.tasks}
        part.add(table.where(row), words, tags)
    return part


def _filled(table: Table, column: str) -> list[str]:
    values = [table.text(row, column, cell) for row, cell in enumerate(table.columns[column])]
    for row, value in enumerate(values):
        if not value.strip(" \t"):
            raise table.fault(row, f"no value for {column}.")
    return values


def _text_rows(table: Table, text: str, options: Options) -> Part:
    cells = zip(table.columns[text], _filled(table, text), strict=True)
    written = [cell.written if isinstance(cell, Trimmed) else value for cell, value in cells]
    texts = [value.strip() for value in written]
    if not options.text_column:
        reason = None
        if parallel := _parallel_columns(table, text):
            reason = f"{parallel[0]} has a tag for each word of {text}"
        elif options.sentence_column or sum(" " in value for value in texts) < len(texts) / 2:
            ids = [table.columns[name] for name in names.SENTENCE_ID if name in table.columns and name != text]
            if options.sentence_column or table.breaks or any(a == b for cells in ids for a, b in pairwise(cells)):
                reason = f"{text} seems to hold single words, grouped into sentences"
        if reason:
            raise table.fault(0, f"{reason}. Pass --word-column {text} if so, or --text-column {text} if not.")
    part = Part(table.name, _label_columns(table, [text], lists=False), level="sentence")
    labels = {task: table.labels(task) for task in part.tasks}
    for row, value in enumerate(texts):
        tags = {task: [values[row]] for task, values in labels.items()}
        part.add(table.where(row), [value], tags, None if value == written[row] else written[row])
    if long := [table.lines[row] for row, value in enumerate(texts) if "\n" in value]:
        # In a CSV file, this is also what two stray quotes look like.
        part.notes.append(
            f"{table.name} has {count(len(long), 'text')} with line breaks ({table.unit} {name_some(long)})."
        )
    return part


def _word_rows(table: Table, word: str, splits: list[str], options: Options) -> tuple[Part, list[int]]:
    words = _filled(table, word)
    for name, cells in table.columns.items():
        for row, cell in enumerate(cells):
            if isinstance(cell, str) and "\n" in cell and name not in set(names.TEXT) - {word}:
                raise table.fault(row, f'{name} runs over several lines. Is a quote left open? A lone " is """".')
    ids = [name for name in names.SENTENCE_ID if name in table.columns and name != word]
    sentence = _choose(table, options.sentence_column, ids[:1], "--sentence-column")
    if sentence == word:
        raise UnprobeError(f"{table.name}: {word} cannot hold both the words and the sentence ids.")
    starts = _starts_by_id(table, sentence, splits) if sentence else _starts_by_blank_line(table, splits)
    spans = list(pairwise([*starts, len(words)]))
    if len(spans) == 1 < len(words) and sum(" " in value for value in words) > len(words) / 2:
        raise table.fault(
            0, f"{word} holds whole texts, with no tag for each word. For labels on texts, pass --text-column."
        )
    texts = [name for name in names.TEXT if name in table.columns and name != word]
    if not (options.word_column or options.sentence_column):
        for name in texts:
            _check_same_text(table, name, words, spans)
    part = Part(table.name, _label_columns(table, [word, sentence, *texts], lists=False))
    if unused := [name for name in texts if name != sentence]:
        part.notes.append(f"{table.name}: columns not used, as {word} holds the words: {name_some(unused)}.")
    labels = {task: table.labels(task) for task in part.tasks}
    for start, end in spans:
        part.add(table.where(start), words[start:end], {task: values[start:end] for task, values in labels.items()})
    if len(words) > 1 and len(spans) in (1, len(words)):
        shape = "as one sentence" if len(spans) == 1 else "as sentences of one word each"
        marks = f"the column {sentence}" if sentence else "blank lines, or with --sentence-column"
        part.notes.append(f"{table.name}: its {len(words):,} words were read {shape}. Sentences are marked by {marks}.")
    return part, starts


def _check_same_text(table: Table, text: str, words: list[str], spans: list[tuple[int, int]]) -> None:
    """Beside a word column, a column of whole texts must spell those words. If not, the word is a label or a target."""
    for start, end in spans:
        value = table.columns[text][start]
        if isinstance(value, str) and len(value.split()) > 2 and _letters(value) != _letters("".join(words[start:end])):
            raise table.fault(
                start, f"{text} is not made of the words beside it. Choose with --word-column or --text-column."
            )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _starts_by_blank_line(table: Table, splits: list[str]) -> list[int]:
    changes = (row for row in range(1, len(splits)) if splits[row] != splits[row - 1])
    if not table.breaks.keys() - {0}:
        ids = [list(map(str, cells)) for name, cells in table.columns.items() if names.is_identifier(name)]
        if len(set(splits)) > 1 or any(1 < len(set(cells)) < len(cells) for cells in ids):
            raise table.fault(0, "nothing marks where sentences end. Add blank lines, or pass --sentence-column.")
    for row in changes:
        if row not in table.breaks:
            raise table.fault(row, "the split changes inside a sentence.")
    return sorted({0, *table.breaks})


def _starts_by_id(table: Table, sentence: str, splits: list[str]) -> list[int]:
    """An empty id continues the sentence above, as merged cells do. Ids may restart in each document or split."""
    scopes = [table.columns[name] for name in names.DOCUMENT_ID if name in table.columns and name != sentence]
    starts: list[int] = []
    seen: dict[tuple[str, ...], int] = {}
    current: tuple[str, ...] = ()
    for row, cell in enumerate(table.columns[sentence]):
        if row and is_missing(cell):
            if row - 1 != starts[-1] and not is_missing(table.columns[sentence][row - 1]):
                raise table.fault(row, f"no value for {sentence}.")
            continue
        identifier = table.label(row, sentence, cell).removesuffix(".0")  # as spreadsheets write some whole numbers
        key = (identifier, *(str(cells[row]) for cells in scopes), *splits[row : row + 1])
        if key == current:
            continue
        if key in seen:
            raise table.fault(
                row,
                f"{sentence} {clip(key[0])!r} began at {table.unit} {seen[key]} and resumes here. "
                "Keep the rows of a sentence together, and give each sentence its own id.",
            )
        if splits and key[:-1] == current[:-1] and row not in table.breaks:
            raise table.fault(row, "the split changes inside a sentence.")
        current, seen[key] = key, table.lines[row]
        starts.append(row)
    return starts
