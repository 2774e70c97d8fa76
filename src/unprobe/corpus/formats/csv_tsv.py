"""CSV and TSV with a header."""

from unprobe.corpus import names
from unprobe.corpus.delimited import DELIMITERS, find_header, read_rows, read_table, split_line, table_of_rows
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, plain_suffix
from unprobe.corpus.table import Table
from unprobe.corpus.wording import clip
from unprobe.errors import UnprobeError


def recognise_tsv(source: Source, options: Options) -> bool:
    header = _header(source, options, DELIMITERS)
    return header is not None and header[0] == "\t"


def recognise_csv(source: Source, options: Options) -> bool:
    if _header(source, options, DELIMITERS):
        return True
    # With no known name in it, the suffix or a steady count of commas must tell CSV from space-separated columns.
    if any("\t" in line.strip() for line in source.head):
        return False
    widths = {len(split_line(line, _likeliest(source, ",;"))) for line in source.head}
    return plain_suffix(source.name) == ".csv" or (len(widths) == 1 and min(widths) > 1)


def read_tsv(source: Source, options: Options) -> Part:
    return _read(source, options, "\t", quoting=False if options.format else None)


def read_csv(source: Source, options: Options) -> Part:
    return _read(source, options, DELIMITERS, quoting=True)


def _read(source: Source, options: Options, delimiters: str, quoting: bool | None) -> Part:
    header = _header(source, options, delimiters)
    delimiter, above = header or (_likeliest(source, delimiters), 0)
    if header is None and options.columns:
        rows = read_rows(source, delimiter, bool(quoting))
        table = table_of_rows(source, rows, options.columns, "--columns names", delimiter)
        check_first_row_is_data(table, options)
    else:
        table = read_table(source, delimiter, above, quoting, options.columns)
        if not options.format:
            _check_header_is_not_data(table, split_line(source.head[above], delimiter))
    return interpret(table, options)


def wanted_names(options: Options) -> set[str]:
    """Names by which a header is known."""
    if chosen := options.word_column or options.text_column:
        return {names.canonical(chosen), *names.WORD, *names.TEXT}
    return {*names.WORD, *names.TEXT}


def check_first_row_is_data(table: Table, options: Options) -> None:
    """A header of unknown names would be read as a word whose every tag is found nowhere else."""
    if options.format or not table.lines:
        return
    columns = list(table.columns.values())
    closed = [cells for cells in columns if len(set(cells)) <= len(cells) / 5]
    lonely = [cells[0] for cells in columns if cells.count(cells[0]) == 1]
    unlike = closed and all(cells.count(cells[0]) == 1 for cells in closed)
    if unlike or any(names.canonical(cell) in names.LABEL for cell in lonely[1:]):
        raise table.fault(
            0,
            f"this looks like a header ({clip(', '.join(cells[0] for cells in columns))}), but it names no column of "
            "words. Pass --word-column or --text-column with its name; if the line is data, pass --format.",
        )


def _check_header_is_not_data(table: Table, header: list[str]) -> None:
    """`Word NN` can be the first line of a file with no header. Then `NN` turns up again below."""
    others = [name for name in header if names.canonical(name) not in (*names.WORD, *names.TEXT, *names.LABEL)]
    if len(others) == len(header) - 1 and others and all(name in table.columns.get(name, ()) for name in others):
        raise UnprobeError(
            f"{table.name}: the first row ({clip(', '.join(header))}) could be a header or a tagged word. "
            "Pass --format tsv or csv if it is a header, or --format columns if not."
        )


def _header(source: Source, options: Options, delimiters: str) -> tuple[str, int] | None:
    return find_header(source.head, delimiters, wanted_names(options))


def _likeliest(source: Source, delimiters: str) -> str:
    return max(delimiters, key=lambda delimiter: sum(delimiter in line for line in source.head))
