"""CSV and TSV with a header."""

from unprobe.corpus.delimited import DELIMITERS, find_header, read_rows, read_table, split_line, table_of_rows
from unprobe.corpus.headers import check_first_row_is_data, check_header_is_not_data, is_header, wanted_names
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, plain_suffix


def recognise_tsv(source: Source, options: Options) -> bool:
    header = _header(source, options, DELIMITERS)
    return header is not None and header[0] == "\t"


def recognise_csv(source: Source, options: Options) -> bool:
    if _header(source, options, DELIMITERS):
        return True
    # With no known name in it, the suffix or a steady count of commas must tell CSV from space-separated columns.
    if any("\t" in line.strip() for line in source.head):
        return False
    delimiter = _likeliest(source, ",;")
    widths = {len(split_line(line, delimiter)) for line in source.head}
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
        check_header_is_not_data(table, split_line(source.head[above], delimiter), options)
    return interpret(table, options)


def _header(source: Source, options: Options, delimiters: str) -> tuple[str, int] | None:
    found = find_header(source.head, delimiters, wanted_names(options))
    # Whoever names the columns most likely has no header, so it takes more to believe in one.
    if found and options.columns and not is_header(split_line(source.head[found[1]], found[0]), options):
        return None
    return found


def _likeliest(source: Source, delimiters: str) -> str:
    return max(delimiters, key=lambda delimiter: sum(delimiter in line for line in source.head))
