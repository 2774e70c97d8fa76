"""Labels for vectors that the user already has. Row i labels vector i, so no row may be skipped."""

import os

from unprobe.corpus import limits, names
from unprobe.corpus.delimited import DELIMITERS, read_table, split_line
from unprobe.corpus.folders import check_unpacked
from unprobe.corpus.formats import jsonl
from unprobe.corpus.options import Options
from unprobe.corpus.source import Source, fault, plain_suffix
from unprobe.corpus.table import Table, is_missing
from unprobe.corpus.wording import clip
from unprobe.errors import UnprobeError

_BLANK = "a blank line among the labels. Each vector needs one row, so fill it in or delete it."


def read_labels(path: str | os.PathLike[str], encoding: str | None = None) -> dict[str, list[str]]:
    """Column name (as written) to values, from CSV, TSV or JSON Lines with one row a vector.

    A `.txt` file has one label a line and no header, and gives the column "label".
    """
    source = Source.from_path(path, encoding)
    check_unpacked(source.name, source.unpacked_size())
    if not source.head:
        raise UnprobeError(f"{source.name} is empty.")
    if plain_suffix(source.name) == ".txt":
        table = _read_list(source)
    elif jsonl.recognise(source, Options()):
        table = jsonl.read_table(source)
    else:
        table = _read_delimited(source)
    if table.breaks:
        raise fault(source.name, min(table.breaks.values()), _BLANK)
    labels = {name: table.labels(name) for name, cells in table.columns.items() if not all(map(is_missing, cells))}
    if not labels:
        raise UnprobeError(f"{source.name} holds no labels.")
    if all(len(set(values)) > limits.CLASSES for values in labels.values()):
        raise UnprobeError(f"Every column of {source.name} has more classes than the limit of {limits.CLASSES:,}.")
    return labels


def _read_list(source: Source) -> Table:
    table = Table(source.name, {"label": []}, [])
    values = table.columns["label"]
    for number, text in source.lines():
        if "\t" in (label := text.strip()):
            raise fault(source.name, number, "several columns. A table needs a header and a name ending in .tsv.")
        if label:
            values.append(label)
            table.lines.append(number)
        else:
            table.breaks.setdefault(len(values), number)
    table.breaks.pop(len(values), None)
    if values[0].lower() in ("label", "labels") and values.count(values[0]) == 1:
        raise table.fault(0, "this looks like a header, and a .txt file has none. Delete it, or name the file .csv.")
    return table


def _read_delimited(source: Source) -> Table:
    usual = "\t" if plain_suffix(source.name) == ".tsv" else ","
    widths = {delimiter: [len(split_line(line, delimiter)) for line in source.head] for delimiter in usual + DELIMITERS}
    delimiter = max(widths, key=lambda delimiter: sum(width > 1 for width in widths[delimiter]))
    title = next((above for above, width in enumerate(widths[delimiter]) if width > 1), 0)
    if title and (min(widths[delimiter][title:]) == 1 or title >= len(source.head) / 2):
        # No title, but one column in which some labels hold that character.
        delimiter, title = usual, 0
    table = read_table(source, delimiter, title, None)
    for name, cells in table.columns.items():
        if name in cells and names.canonical(name) not in (*names.WORD, *names.TEXT):
            raise table.fault(
                cells.index(name),
                f"{clip(name)!r} is both a value and the name of its column. The first line, and no other, must be a "
                "header. A plain list of labels goes in a .txt file.",
            )
    return table
