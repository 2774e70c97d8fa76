"""Reading the file that is to be scored, and keeping its rows so that they can be written back."""

from pathlib import Path
from typing import Any

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import columns_of, is_chat, table_of
from unprobe.corpus.formats.one_line import recognise_fasttext
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.source import Source
from unprobe.corpus.table import Table, Trimmed
from unprobe.corpus.whole import of_texts, read_whole, uncut
from unprobe.errors import UnprobeError
from unprobe.saved import Origin

Columns = dict[str, list[Any]]


def read_texts(path: object, options: Options, origin: Origin) -> Corpus:
    """Refused if its rows are not of the kind that the probe was fitted on."""
    is_for_texts = origin.level == "sentence"
    if isinstance(path, list | tuple) and all(isinstance(text, str | list) for text in path):
        corpus = of_texts(path, as_turns=origin.chat)
    elif is_for_texts and isinstance(path, Path) and (source := _one_text_a_line(path, options)):
        numbered = [(number, text) for number, text in source.lines() if text.strip()]
        numbers, texts = map(list, zip(*numbered, strict=True))
        table = Table(source.name, {"line": numbers, "text": texts}, numbers)
        corpus = uncut(source.name, interpret(table, Options(text_column="text")))
    else:
        corpus = read_whole(path, options)
    if corpus.level != origin.level:
        if is_for_texts:
            raise UnprobeError(f"The probe reads whole texts, and {corpus.name} is cut into words. Try --text-column.")
        advice = "Give them cut into words, as in CoNLL-U or a column of lists."
        raise UnprobeError(f"The probe reads single words, and {corpus.name} holds whole texts. {advice}")
    if is_chat(corpus) and not origin.chat:
        raise UnprobeError(f"The probe was fitted on plain texts, and {corpus.name} holds conversations.")
    return corpus


def _one_text_a_line(path: Path, options: Options) -> Source | None:
    """A .txt file with no sign of columns or labels, and no option that says that it has them."""
    if not path.is_file() or options.model_dump(exclude={"encoding"}, exclude_none=True):
        return None
    source = Source.from_path(path, options.encoding)
    source.check()
    has_columns = source.suffix != ".txt" or any("\t" in line.strip() for line in source.head)
    return None if has_columns or recognise_fasttext(source, options) else source


def rows_as_read(corpus: Corpus) -> Columns:
    """A table of texts as it was written. Any other corpus gives a row for each word or text, with its labels."""
    if table := table_of(corpus):
        named = list(table.columns.items())
        for position, cells in table.unnamed.items():
            # The name that pandas gives such a column, which is most often its own index.
            named.insert(position, (f"Unnamed: {position}", cells))
        return {name: [cell.written if isinstance(cell, Trimmed) else cell for cell in cells] for name, cells in named}
    words = [word for sentence in corpus.sentences("test") for word in sentence]
    columns: Columns = {name: list(corpus.column(name, "test")) for name in columns_of(corpus)}
    if corpus.level == "sentence":
        return columns if words in columns.values() else {_unused("text", columns): words, **columns}
    sentences = corpus.sentence_ids("test")
    positions = np.arange(len(sentences)) - np.searchsorted(sentences, sentences)
    places = {"sentence": (sentences + 1).tolist(), "position": (positions + 1).tolist(), "word": words}
    return {_unused(name, columns): cells for name, cells in places.items()} | columns


def _unused(name: str, columns: Columns) -> str:
    return _unused(f"{name}_", columns) if name in columns else name
