"""A table with a word in each row, and where its sentences end."""

from itertools import accumulate, pairwise

from unprobe.corpus import names
from unprobe.corpus.limits import Unmarked
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.table import Table
from unprobe.corpus.wording import clip, name_some
from unprobe.errors import UnprobeError


def word_rows(table: Table, word: str, splits: list[str], options: Options) -> tuple[Part, list[int]]:
    """The sentences, and the row at which each starts."""
    words, texts = table.texts(word), [name for name in names.TEXT if name in table.columns and name != word]
    for name in (name for name in table.columns if name not in texts):
        for row, cell in enumerate(table.columns[name]):
            if isinstance(cell, str) and "\n" in cell:
                raise table.fault(row, f'{name} runs over several lines. Is a quote left open? A lone " is """".')
    ids = [name for name in names.SENTENCE_ID if name in table.columns and name != word]
    if (sentence := table.choose(options.sentence_column, ids[:1], "--sentence-column")) == word:
        raise UnprobeError(f"{table.name}: {word} cannot hold both the words and the sentence ids.")
    part = Part(table.name, *table.tasks_and_extras([word, sentence, *texts], lists=False))
    labels = {name: table.labels(name) for name in (*part.tasks, *part.extras)}
    # A document's id may be written on its first row alone, as merged cells are.
    documents = {name: _filled_down(labels[name]) for name in names.DOCUMENT_ID if name in labels}
    labels |= documents
    starts = _starts_by_id(table, sentence, [*documents.values()], splits) if sentence else _starts(table, splits)
    spans = list(pairwise([*starts, len(words)]))
    if len(spans) == 1 < len(words) and sum(" " in value for value in words) > len(words) / 2:
        raise table.fault(0, f"{word} holds whole texts, with no tag for each word. For those, pass --text-column.")
    for start, end in spans:
        for name in texts if not (options.word_column or options.sentence_column) else ():
            _check_same_text(table, name, start, words[start:end])
        part.add(table.where(start), words[start:end], {name: values[start:end] for name, values in labels.items()})
    if unused := [name for name in texts if name != sentence]:
        part.notes.append(f"{table.name}: columns not used, as {word} holds the words: {name_some(unused)}.")
    if len(words) > 1 and len(spans) in (1, len(words)):
        shape = "as one sentence" if len(spans) == 1 else "as sentences of one word each"
        marks = f"the column {sentence}" if sentence else "blank lines, or with --sentence-column"
        part.notes.append(f"{table.name}: its {len(words):,} words were read {shape}. Sentences are marked by {marks}.")
    return part, starts


def _filled_down(values: list[str]) -> list[str]:
    return list(accumulate(values, lambda above, value: value or above, initial=""))[1:]


def _check_same_text(table: Table, text: str, row: int, words: list[str]) -> None:
    """Beside a word column, a column of whole texts must spell those words. If not, the word is a label or a target."""
    if isinstance(value := table.columns[text][row], str) and len(value.split()) > 2:
        letters, letters_of_words = (list(filter(str.isalnum, each)) for each in (value, "".join(words)))
        if letters != letters_of_words:
            raise table.fault(row, f"{text} is not made of the words beside it. Pass --word-column or --text-column.")


def _starts(table: Table, splits: list[str]) -> list[int]:
    if not table.breaks.keys() - {0}:
        ids = [list(map(str, cells)) for name, cells in table.columns.items() if names.is_identifier(name)]
        if len(set(splits)) > 1 or any(1 < len(set(cells)) < len(cells) for cells in ids):
            advice = "Add blank lines, or pass --sentence-column."
            raise Unmarked(f"{table.where(0)}: nothing marks where sentences end. {advice}")
    for row in range(1, len(splits)):
        if splits[row] != splits[row - 1] and row not in table.breaks:
            raise table.fault(row, "the split changes inside a sentence.")
    return sorted({0, *table.breaks})


def _starts_by_id(table: Table, sentence: str, documents: list[list[str]], splits: list[str]) -> list[int]:
    """An empty id continues the sentence above, as merged cells do. Ids may restart in each document or split."""
    ids, starts = table.labels(sentence), list[int]()
    seen: dict[tuple[str, ...], int] = {}
    current: tuple[str, ...] = ()
    for row, identifier in enumerate(ids):
        if not identifier and (row == 0 or (row - 1 != starts[-1] and ids[row - 1])):
            raise table.fault(row, f"no value for {sentence}.")
        # Spreadsheets write some whole numbers with a decimal.
        key = (identifier.removesuffix(".0"), *(values[row] for values in documents), *splits[row : row + 1])
        if not identifier or key == current:
            continue
        if key in seen:
            began = f"{sentence} {clip(key[0])!r} began at {table.unit} {seen[key]} and resumes here."
            raise table.fault(row, f"{began} Keep the rows of a sentence together, and give each its own id.")
        if splits and key[:-1] == current[:-1] and row not in table.breaks:
            raise table.fault(row, "the split changes inside a sentence.")
        current, seen[key] = key, table.lines[row]
        starts.append(row)
    return starts
