"""Delimited text into a Table: the delimiter, quoting, the header and whatever stands above it."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise

from unprobe.corpus import limits, names
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.source import Source, fault
from unprobe.corpus.table import Table, Trimmed, check_distinct
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError

Row = tuple[int, list[str]]
DELIMITERS = "\t,;|"
QUOTED_NOTE = "is quoted like CSV and was read so."
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def filled(cells: Iterable[str]) -> list[str]:
    """Without the blanks round each cell, and the empty cells at the end."""
    kept = [cell.strip(" \t") for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def split_line(text: str, delimiter: str) -> list[str]:
    """The cells of one line, leniently: for recognising a file, not for reading it."""
    if delimiter == " ":
        return re.split(r"[ \t]+", text.strip(" \t"))
    if delimiter == "\t":
        return filled(cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in text.split("\t"))
    return filled(next(csv.reader([text[:100_000]], delimiter=delimiter, skipinitialspace=True), []))


def find_header(head: Sequence[str], delimiters: str, wanted: Collection[str]) -> tuple[str, int] | None:
    """The delimiter of the first line that names a wanted column, and how many filled lines stand above it.

    Lines above must be narrower or be comments. That tells a title from data in which `word` happens to be a word.
    """
    for above, text in enumerate(head[:30]):
        titles = [line for line in head[:above] if not line.startswith("#") or "\t" in line.rstrip()]
        for delimiter in sorted(delimiters, key=lambda delimiter: -len(split_line(text, delimiter))):
            cells, below = split_line(text, delimiter), head[above + 1 :]
            if not any(names.canonical(cell) in wanted for cell in cells):
                continue
            if len(cells) == 1 and (titles or any("\t" in line for line in head)):
                continue
            continues = len(cells) == 1 or not below or any(delimiter in line for line in below)
            if continues and all(sum(map(bool, split_line(line, delimiter))) < len(cells) for line in titles):
                return delimiter, above
    return None


def plain_header(source: Source, delimiters: str) -> tuple[str, int]:
    """The same where no name is known. The header is the first line that the delimiter divides."""
    usual = "," if "," in delimiters and source.suffix != ".tsv" else "\t"
    for above, line in enumerate(source.head[: (len(source.head) + 1) // 2][:30]):
        with suppress(csv.Error):
            delimiter = csv.Sniffer().sniff(line[:1000], delimiters).delimiter
            if len(split_line(line, delimiter)) > 1 and all(delimiter in each for each in source.head[above:][:3]):
                return delimiter, above
    return usual, 0


def read_rows(source: Source, delimiter: str, quoting: bool, skip: int = 0) -> Iterator[Row]:
    """The rows after the first `skip` filled lines. A blank line is a row of no cells."""
    lines = source.lines()
    while skip:
        skip -= bool(next(lines)[1].strip())
    plain = ((number, split_line(text, " ") if delimiter == " " else text.split(delimiter)) for number, text in lines)
    for number, cells in _quoted_rows(source, lines, delimiter) if quoting else plain:
        cells = list(map(_trimmed, cells))
        yield number, cells if any(cells) else []


def _trimmed(cell: str) -> str:
    if (bare := cell.strip(" \t")) == cell:
        return cell
    remembering = Trimmed(bare)
    remembering.written = cell
    return remembering


def _quoted_rows(source: Source, lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    record: dict[int, str] = {}

    def fed() -> Iterator[str]:
        for number, text in lines:
            record[number] = text + "\n"
            yield re.sub(r'" +$', '"', record[number])  # blanks after a closing quote are an error in strict mode

    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    try:
        for cells in csv.reader(fed(), delimiter=delimiter, strict=True, skipinitialspace=True):
            # That reading allows for hand-typed blanks round quotes. The plain one keeps the blanks that are text.
            *opening, last = record.values()
            plain = next(csv.reader([*opening, re.sub(r'" +$', '"', last)], delimiter=delimiter))
            if len(plain) == len(cells):
                cells = [own if own.split() == cell.split() else cell for own, cell in zip(plain, cells, strict=True)]
            yield min(record), cells
            record.clear()
    except csv.Error as error:
        cause = f'not valid CSV ({error}). Is a quote left open? A lone " is written """".'
        raise fault(source.name, min(record), cause) from None


def tabs_are_quoted(source: Source, skip: int = 0, header: Sequence[str] = ()) -> bool:
    """TSV has no quoting, but spreadsheets, pandas and R add it. Then every quote is part of a well-formed cell.

    Below a `header`, an open quote and a row that falls short are a cell with a line break.
    """
    evidence, has_quotes = False, any(b'"' in chunk for chunk in source.chunks())
    rows = (cells for _, cells in read_rows(source, "\t", False, skip) if cells) if has_quotes else ()
    for index, (cells, below) in enumerate(pairwise(chain(rows, [header]))):
        if index == 0 and len(filled(cells)) > 1 and all(_QUOTED.fullmatch(cell) for cell in cells if cell):
            return True
        for cell in (cell for cell in cells if '"' in cell):
            if not _QUOTED.fullmatch(cell):
                return cell.startswith('"') and min(len(cells), len(below)) < len(header)
            evidence |= index == 0 or '"' in cell[1:-1] or "," in cell
    return evidence


def read_table(source: Source, delimiter: str, skip: int, quoting: bool | None, options: Options) -> Table:
    """Read a file with a header, whose names the options may replace. With `quoting=None`, the content decides."""
    notes = []
    if skip:
        notes.append(f"{source.name}: skipped {count(skip, 'line')} above the header.")
    if quoting is None:
        quoting = delimiter != "\t" or tabs_are_quoted(source, skip, split_line(source.head[skip], "\t"))
        if quoting and delimiter == "\t":
            notes.append(f"{source.name} {QUOTED_NOTE} --format tsv keeps the quotes.")
    rows = read_rows(source, delimiter, quoting, skip)
    line, header = next(((number, filled(cells)) for number, cells in rows if cells), (1, []))
    if (columns := options.columns) and len(columns) != len(header):
        raise fault(source.name, line, f"{count(len(header), 'column')}, but --columns names {len(columns)}.")
    if unnamed := [position for position, name in enumerate(columns or header, 1) if not name]:
        notes.append(f"{source.name}: columns with no name are not used (number {name_some(unnamed)}).")

    def without_repeated_header() -> Iterator[Row]:
        for number, cells in rows:
            if len(header) > 1 and header[-1] in cells and filled([cells[0].lstrip("\ufeff"), *cells[1:]]) == header:
                notes.append(f"{source.name}: the header is repeated further down, and was skipped there.")
                cells = []
            yield number, cells

    table = table_of_rows(source, without_repeated_header(), columns or header, "the header has", options)
    table.notes += notes
    return table


def table_of_rows(source: Source, rows: Iterable[Row], header: Sequence[str], origin: str, options: Options) -> Table:
    kept = {position: name for position, name in enumerate(header) if name not in ("", names.SKIP)}
    check_distinct(source.name, list(kept.values()))
    table, unbroken = Table(source.name, {name: [] for name in kept.values()}, []), 0
    table.unnamed = {position: [] for position, name in enumerate(header) if not name}
    filling = {position: table.columns[name] for position, name in kept.items()} | table.unnamed
    for number, cells in rows:
        if not cells:
            table.breaks.setdefault(len(table.lines), number)
            unbroken = 0
            continue
        # A row is only empty at its end if its delimiters are all there. If not, any cell may be the lost one.
        if len(cells) < len(header) or any(cells[len(header) :]):
            cause = f"{count(len(filled(cells)), 'column')} where {origin} {len(header)} ({name_some(header, 12)})."
            raise fault(source.name, number, cause)
        table.lines.append(number)
        for position, column in filling.items():
            column.append(cells[position])
        if (unbroken := unbroken + 1) == limits.SENTENCE_WORDS + 1:
            _refuse_if_unmarked(table, options)
    if options.span and table.lines:
        rows_end_in_returns = b"\r" in next(source.chunks()).partition(b"\n")[0]
        outside_cells = table.lines[0] - 1 + len(table.lines) + len(table.breaks) if rows_end_in_returns else 0
        table.lost_returns = sum(chunk.count(b"\r") for chunk in source.chunks()) > outside_cells
    table.breaks.pop(len(table.lines), None)
    return table


def _refuse_if_unmarked(table: Table, options: Options) -> None:
    """Without reading on. Any other fault may look different once the table is whole."""
    try:
        interpret(table, options)
    except UnprobeError as error:
        if isinstance(error, limits.Unmarked):
            raise
