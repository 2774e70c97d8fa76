"""Reading the file that is to be scored, and keeping its rows so that they can be written back."""

from typing import Any

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import columns_of, is_chat, table_of
from unprobe.corpus.options import Options
from unprobe.corpus.relations import SIDE, rows_of
from unprobe.corpus.table import Trimmed
from unprobe.corpus.whole import read_unlabelled, read_whole, seems_uncut
from unprobe.errors import UnprobeError
from unprobe.saved import Origin

Columns = dict[str, list[Any]]


def read_texts(path: object, options: Options, origin: Origin) -> Corpus:
    """Refused if its rows are not of the kind that the probe was fitted on."""
    is_for_texts = origin.level != "word"
    options = options.model_copy(update={"arcs": True}) if origin.relation == "arc" else options
    are_texts = isinstance(path, list | tuple) or (not is_for_texts and seems_uncut(path, options))
    corpus = read_unlabelled(path, options, origin.chat) if is_for_texts or are_texts else read_whole(path, options)
    wanted = origin.relation or ("text" if is_for_texts else "word")
    if corpus.row_kind != wanted and {corpus.row_kind, wanted} != {"word", "text"}:
        how = {"pair": " Give --text-column A,B.", "span": " Give --span.", "pair of spans": " Give --span twice."}
        found = f"{corpus.name} was read as {rows_of(corpus.row_kind)}"
        raise UnprobeError(f"The probe reads {rows_of(wanted)}, and {found}.{how.get(wanted, '')}")
    if corpus.level != origin.level:
        if is_for_texts:
            raise UnprobeError(f"The probe reads whole texts, and {corpus.name} is cut into words. Try --text-column.")
        advice = "Give them cut into words, as in CoNLL-U or a column of lists. --format columns reads columns."
        raise UnprobeError(f"The probe reads single words, and {corpus.name} holds whole texts. {advice}")
    if is_chat(corpus) and not origin.chat:
        raise UnprobeError(f"The probe was fitted on plain texts, and {corpus.name} holds conversations.")
    return corpus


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
    if corpus.level != "word":
        words = [word.replace(SIDE, "\n") for word in words]
        return columns if words in columns.values() else {_unused("text", columns): words, **columns}
    sentences = corpus.sentence_ids("test")
    positions = np.arange(len(sentences)) - np.searchsorted(sentences, sentences)
    places = {"sentence": (sentences + 1).tolist(), "position": (positions + 1).tolist(), "word": words}
    return {_unused(name, columns): cells for name, cells in places.items()} | columns


def _unused(name: str, columns: Columns) -> str:
    return _unused(f"{name}_", columns) if name in columns else name
