"""Delimited text into a Table: the delimiter, quoting, the header and whatever stands above it."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from unprobe.corpus import names
from unprobe.corpus.source import Source, fault
from unprobe.corpus.table import Table, trimmed
from unprobe.corpus.wording import clip, count, name_some
from unprobe.errors import UnprobeError

Row = tuple[int, list[str]]
DELIMITERS = "\t,;|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
QUOTED_NOTE = "is quoted like CSV and was read so."


def split_tabs(text: str) -> list[str]:
    """Cells as written, but for the blanks round them and the empty ones at the end."""
    return _trim(text.split("\t"))


def split_line(text: str, delimiter: str) -> list[str]:
    """The cells of one line, leniently: for recognising a file, not for reading it."""
    if delimiter == " ":
        return re.split(r"[ \t]+", text.strip(" \t"))
    if delimiter == "\t":
        return _trim([cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in text.split("\t")])
    return _trim(next(csv.reader([text[:100_000]], delimiter=delimiter, skipinitialspace=True), []))


def find_header(head: Sequence[str], delimiters: str, wanted: Collection[str]) -> tuple[str, int] | None:
    """The delimiter of the first line that names a wanted column, and how many filled lines stand above it.

    Lines above must be narrower or be comments. That tells a title from data in which `word` happens to be a word.
    """
    for above, text in enumerate(head[:30]):
        for delimiter in sorted(delimiters, key=lambda delimiter: -len(split_line(text, delimiter))):
            cells = split_line(text, delimiter)
            if not any(names.canonical(cell) in wanted for cell in cells):
                continue
            widths = [sum(map(bool, split_line(line, delimiter))) for line in head[:above] if not _is_comment(line)]
            below = head[above + 1 :]
            if len(cells) == 1 and (widths or any("\t" in line for line in head)):
                continue
            continues = len(cells) == 1 or not below or any(delimiter in line for line in below)
            if continues and all(width < len(cells) for width in widths):
                return delimiter, above
    return None


def read_rows(source: Source, delimiter: str, quoting: bool, skip: int = 0) -> Iterator[Row]:
    """Rows after the first `skip` filled lines, without trailing empty cells. A blank line is a row of no cells."""
    lines = source.lines()
    while skip:
        skip -= bool(next(lines)[1].strip())
    if delimiter == " ":
        yield from ((number, _trim(split_line(text, " "))) for number, text in lines)
    elif not quoting:
        yield from ((number, _trim(text.split(delimiter))) for number, text in lines)
    elif first := next(lines, None):
        yield from _quoted_rows(source, chain([first], lines), first[0], delimiter)


def _quoted_rows(source: Source, lines: Iterable[tuple[int, str]], start: int, delimiter: str) -> Iterator[Row]:
    record: list[str] = []

    def fed() -> Iterator[str]:
        for _, text in lines:
            record.append(text + "\n")
            yield _closed(record[-1])

    try:
        for cells in csv.reader(fed(), delimiter=delimiter, strict=True, skipinitialspace=True):
            # That reading allows for hand-typed blanks round quotes. The plain one keeps the blanks that are text.
            plain = next(csv.reader([*record[:-1], _closed(record[-1])], delimiter=delimiter))
            if len(plain) == len(cells):
                cells = [
                    kept if kept.split() == cell.split() else cell for kept, cell in zip(plain, cells, strict=True)
                ]
            yield start, _trim(cells)
            start += len(record)
            record.clear()
    except csv.Error as error:
        cause = f'not valid CSV ({error}). Is a quote left open? A lone " is written """".'
        raise fault(source.name, start, cause) from None


def _closed(line: str) -> str:
    """Blanks after a closing quote would be an error in strict mode."""
    return re.sub(r'" +$', '"', line)


def tabs_are_quoted(source: Source, skip: int = 0) -> bool:
    """TSV has no quoting, but spreadsheets, pandas and R add it. Then every quote is part of a well-formed cell."""
    evidence = False
    for index, (_, cells) in enumerate(row for row in read_rows(source, "\t", False, skip) if row[1]):
        if index == 0 and len(cells) > 1 and all(_QUOTED.fullmatch(cell) for cell in cells if cell):
            return True
        for cell in cells:
            if '"' in cell:
                if not _QUOTED.fullmatch(cell):
                    return False
                evidence |= index == 0 or '"' in cell[1:-1] or "," in cell
    return evidence


def read_table(
    source: Source, delimiter: str, skip: int, quoting: bool | None, columns: Sequence[str] | None = None
) -> Table:
    """Read a file with a header, whose names `columns` may replace. With `quoting=None`, the content decides."""
    notes = []
    if skip:
        notes.append(f"{source.name}: skipped {count(skip, 'line')} above the header ({clip(source.head[0])!r}).")
    if quoting is None:
        quoting = delimiter != "\t" or tabs_are_quoted(source, skip)
        if quoting and delimiter == "\t":
            notes.append(f"{source.name} {QUOTED_NOTE} --format tsv keeps the quotes.")
    rows = read_rows(source, delimiter, quoting, skip)
    line, header = next((row for row in rows if row[1]), (0, []))
    if not header:
        raise UnprobeError(f"{source.name} is empty.")
    if columns and len(columns) != len(header):
        raise fault(source.name, line, f"{count(len(header), 'column')}, but --columns names {len(columns)}.")
    if unnamed := [position for position, name in enumerate(columns or header, 1) if not name]:
        notes.append(f"{source.name}: columns with no name are not used (number {name_some(unnamed)}).")

    def without_repeated_header() -> Iterator[Row]:
        for number, cells in rows:
            if len(header) > 1 and cells and [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
                notes.append(f"{source.name}: the header is repeated further down, and was skipped there.")
                cells = []
            yield number, cells

    table = table_of_rows(source, without_repeated_header(), columns or header, "the header has", delimiter)
    table.notes += notes
    return table


def table_of_rows(source: Source, rows: Iterable[Row], header: Sequence[str], origin: str, delimiter: str) -> Table:
    kept = {position: name for position, name in enumerate(header) if name not in ("", names.SKIP)}
    if len(set(kept.values())) < len(kept):
        raise UnprobeError(f"{source.name}: two columns have the same name ({name_some(header, 30)}).")
    table = Table(source.name, {name: [] for name in kept.values()}, [])
    short: dict[int, int] = {}
    for number, cells in rows:
        if not cells:
            table.breaks.setdefault(len(table.lines), number)
            continue
        if len(cells) > len(header):
            raise _ragged(source, number, len(cells), header, origin)
        if len(cells) < len(header):
            short[number] = len(cells)
            cells += [""] * (len(header) - len(cells))
        table.lines.append(number)
        for position, name in kept.items():
            table.columns[name].append(cells[position])
    if short:
        # A short row is only empty at its end if its delimiters are all there. If not, any cell may be the lost one.
        for number, text in source.lines():
            if number in short and (delimiter == " " or not _is_padded(text, delimiter, short[number], len(header))):
                raise _ragged(source, number, short[number], header, origin)
    table.breaks.pop(len(table.lines), None)
    return table


def _is_padded(text: str, delimiter: str, filled: int, width: int) -> bool:
    opens_long_cell = delimiter != "\t" and text.count('"') % 2 == 1
    tail = text[len(text.rstrip(f'{delimiter} "')) :]
    return opens_long_cell or filled + tail.count(delimiter) >= width


def _ragged(source: Source, line: int, found: int, header: Sequence[str], origin: str) -> UnprobeError:
    return fault(source.name, line, f"{count(found, 'column')} where {origin} {len(header)} ({name_some(header, 12)}).")


def _is_comment(text: str) -> bool:
    return text.startswith("#") and "\t" not in text.rstrip()


def _trim(cells: list[str]) -> list[str]:
    cells = list(map(trimmed, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells
