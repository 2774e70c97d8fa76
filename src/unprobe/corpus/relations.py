"""Rows that are more than one word or one text: a pair of texts, spans of a text, and a word with its head."""

import re
from collections.abc import Sequence
from typing import Literal

from unprobe.corpus.table import Table, Trimmed, is_missing

RowKind = Literal["word", "text", "pair", "span", "pair of spans", "arc"]
SIDE = "\ufdd0"
"""Stands between the two texts of a pair. Unicode keeps this code point for a program's own use."""
Spans = tuple[tuple[int, int], ...]
"""Where each starts and stops, in characters."""


def has_two_parts(kind: RowKind) -> bool:
    """Whether its vector is two, side by side."""
    return kind in ("pair of spans", "arc")


def rows_of(kind: str, number: int = 2) -> str:
    """The noun for that many."""
    first, blank, rest = kind.partition(" ")
    return kind if number == 1 else f"{first}s{blank}{rest}"


def as_written(table: Table, row: int, column: str) -> str:
    """A cell's text, with the blanks round it. It is empty for a gap."""
    cell = table.columns[column][row]
    text = cell.written if isinstance(cell, Trimmed) else "" if is_missing(cell) else table.text(row, column, cell)
    if SIDE in text:
        raise table.fault(row, f"{column} holds U+FDD0, which is not a character.")
    return text


def spans_in(table: Table, row: int, text: str, columns: Sequence[str]) -> Spans:
    """From the columns of each span's start and end. Blanks at a span's ends belong to no word, and are left out."""
    spans = []
    for names in zip(columns[::2], columns[1::2], strict=True):
        start, stop = (_offset(table, row, name) for name in names)
        if table.lost_returns and "\n" in text[:stop]:
            raise table.fault(
                row,
                f"{names[1]} lies after a line break that is written CR LF, which offsets may count as one character "
                "or as two. Save the table as JSON Lines or Parquet, which keep a text as it is.",
            )
        if not 0 <= start < stop <= len(text):
            raise table.fault(
                row,
                f"{names[0]} and {names[1]} are {start} and {stop}, which is no span of a text of {len(text):,} "
                "characters. Offsets count from 0, and the end is the first character after the span.",
            )
        if not (inside := text[start:stop]).strip():
            raise table.fault(row, f"the span from {names[0]} to {names[1]} is only blanks, and covers no token.")
        spans.append((stop - len(inside.lstrip()), start + len(inside.rstrip())))
    return tuple(spans)


def _offset(table: Table, row: int, column: str) -> int:
    value = table.text(row, column, table.columns[column][row]).strip()
    if not re.fullmatch(r"-?[0-9]{1,12}(\.0*)?", value):
        raise table.fault(row, f"{column} is {value[:20]!r}, where a whole number of characters belongs.")
    return int(float(value))


def why_no_tree(heads: Sequence[int | None]) -> str:
    """Heads count from 1, and the root's is 0."""
    if None in heads or min(head or 0 for head in heads) < 0:
        return "a word has no head"
    if (roots := heads.count(0)) != 1:
        return f"it has {roots} roots"
    reaches_root = {0}
    for word in range(1, len(heads) + 1):
        path: dict[int, None] = {}
        while word not in reaches_root:
            if word in path:
                return f"word {word} is its own ancestor"
            path[word], word = None, heads[word - 1] or 0
        reaches_root.update(path)
    return ""
