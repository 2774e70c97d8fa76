"""CSV and TSV with a header."""

from unprobe.corpus import headers
from unprobe.corpus.delimited import (
    DELIMITERS,
    find_header,
    plain_header,
    read_rows,
    read_table,
    split_line,
    table_of_rows,
)
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source


def recognise_tsv(source: Source, options: Options) -> bool:
    if header := _known_header(source, options, DELIMITERS):
        return header[0] == "\t"
    # With no known name in it, a row of short names above a column of free text must tell it from tagged words.
    first, *rows = (line.split("\t") for line in source.head[plain_header(source, "\t")[1] :])
    has_text = any(headers.is_free_text([row[at] for row in rows if at < len(row)]) for at in range(len(first)))
    is_plain = len(first) > 1 and not (options.columns or options.word_column or options.text_column)
    return is_plain and has_text and headers.looks_like_names(first) and all(row[0] != first[0] for row in rows)


def recognise_csv(source: Source, options: Options) -> bool:
    if _known_header(source, options, DELIMITERS):
        return True
    # With no known name in it, the suffix or a steady count of commas must tell CSV from space-separated columns.
    delimiter = plain_header(source, ",;")[0]
    widths = {len(split_line(line, delimiter)) for line in source.head}
    has_tabs = any("\t" in line.strip() for line in source.head)
    return not has_tabs and (source.suffix == ".csv" or (len(widths) == 1 and min(widths) > 1))


def read_tsv(source: Source, options: Options) -> Part:
    return read_delimited(source, options, "\t", quoting=False if options.format else None)


def read_csv(source: Source, options: Options) -> Part:
    return read_delimited(source, options, DELIMITERS, quoting=True)


def read_delimited(source: Source, options: Options, delimiters: str, quoting: bool | None) -> Part:
    header = _known_header(source, options, delimiters)
    delimiter, above = header or plain_header(source, delimiters)
    if header is None and options.columns:
        rows = read_rows(source, delimiter, bool(quoting))
        table = table_of_rows(source, rows, options.columns, "--columns names", options)
        headers.check_first_row_is_data(table, options)
    else:
        table = read_table(source, delimiter, above, quoting, options)
        headers.check_header_is_not_data(table, split_line(source.head[above], delimiter), options)
    return interpret(table, options)


def _known_header(source: Source, options: Options, delimiters: str) -> tuple[str, int] | None:
    found = find_header(source.head, delimiters, headers.wanted_names(options))
    # Whoever names the columns most likely has no header, so it takes more to believe in one.
    if found and options.columns and not headers.is_header(split_line(source.head[found[1]], found[0]), options):
        return None
    # One column shows no delimiter, but its quotes show that it is CSV.
    is_one_column = found and len(split_line(source.head[found[1]], found[0])) == 1
    if found and is_one_column and "," in delimiters and source.suffix == ".csv":
        is_quoted = any(line.startswith('"') for _, line in source.lines())
        return ("," if is_quoted else found[0]), found[1]
    return found
