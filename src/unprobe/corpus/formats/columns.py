"""CoNLL-2003 and other files of columns: a word a line, a blank line between sentences, usually no header."""

import re
from collections import Counter
from collections.abc import Iterator

from unprobe.corpus import names
from unprobe.corpus.delimited import QUOTED_NOTE, Row, filled, read_rows, split_line, table_of_rows, tabs_are_quoted
from unprobe.corpus.formats.conll_u import NO_WORD, is_numbered
from unprobe.corpus.headers import check_first_row_is_data, is_header
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source
from unprobe.corpus.table import Table
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError

_DOCUMENT_START = "-DOCSTART-"
_METADATA = re.compile(r"# ?\w[\w.]*( \w+)? ?= ?\S|# ?(newdoc|newpar|begin document|end document)\b")
_CHUNK = re.compile(r"O|[BIESLU]-\S+")


def read(source: Source, options: Options) -> Part:
    delimiter = "\t" if sum("\t" in line.strip() for line in source.head) >= len(source.head) / 3 else " "
    sample = [split_line(line, delimiter) for line in source.head if not line.startswith(("#", _DOCUMENT_START))]
    width = Counter(map(len, sample)).most_common(1)[0][0] if sample else 1
    top = enumerate(sample[:5])
    title = next((above for above, cells in top if len(cells) == width and is_header(cells, options)), -1)
    has_header, numbered = title >= 0, is_numbered(sample)
    if any(len(cells) == width for cells in sample[: max(title, 0)]):
        cause = f"the rows above the header ({name_some(sample[title], 12)}) could be a title or data"
        raise UnprobeError(f"{source.name}: {cause}. Delete them, or begin them with #.")
    quoting = delimiter == "\t" and not options.format and tabs_are_quoted(source)
    skipped: dict[str, list[int]] = {"title or comment": [], "a range or an empty node": []}
    documents = 0

    def rows() -> Iterator[Row]:
        nonlocal documents
        at_top = between_sentences = True
        for number, row in read_rows(source, delimiter, quoting):
            if numbered and row and NO_WORD.fullmatch(row[0]):
                skipped["a range or an empty node"].append(number)
                continue
            if (cells := filled(row)) and cells[0].partition(" ")[0] == _DOCUMENT_START:
                documents, row = documents + 1, []
            elif cells and has_header and cells == sample[title]:
                at_top, row = False, []
            elif cells and between_sentences:
                is_no_word = numbered or (at_top and len(cells) != width and delimiter == " ")
                if (has_header and at_top) or _is_comment(cells, delimiter, is_no_word):
                    skipped["title or comment"].append(number)
                    row = []
            at_top, between_sentences = at_top and not row, not row
            yield number, row

    guessed = not (options.columns or has_header)
    header = options.columns or (sample[title] if has_header else _guess_names(sample, width))
    origin = "--columns names" if options.columns else "the header has" if has_header else "most lines have"
    table = table_of_rows(source, rows(), header, origin, options)
    if not has_header:
        check_first_row_is_data(table, options)
    if guessed and table.lines:
        if not (options.format or options.word_column or options.text_column):
            _check_first_column_holds_words(table)
        table.notes.append(f"With no header, the columns were named {name_some(header, 20)}. --columns renames them.")
    for kind, lines in (each for each in skipped.items() if each[1]):
        table.notes.append(f"{source.name}: skipped {count(len(lines), 'line')} of {kind} (line {name_some(lines)}).")
    if quoting:
        table.notes.append(f"{source.name} {QUOTED_NOTE} --format columns keeps the quotes.")
    part = interpret(table, options)
    part.documents = documents
    return part


def _is_comment(cells: list[str], delimiter: str, is_no_word: bool) -> bool:
    """`#` and `#rivers` are words too, so a comment must show that it is not a row."""
    is_prose = " " in cells[0] and (len(cells) == 1 or cells[0].startswith("# "))
    is_marked = is_prose if delimiter == "\t" else bool(_METADATA.match(" ".join(cells)))
    return cells[0].startswith("#") and (is_no_word or is_marked)


def _guess_names(sample: list[list[str]], width: int) -> list[str]:
    rows = [cells for cells in sample if len(cells) == width]
    chunked = [all(_CHUNK.fullmatch(cells[position]) for cells in rows) for position in range(width)]
    if chunked == [False, False, True, True]:
        return ["word", "pos", "chunk", "ner"]
    return ["word", "tag"] if width == 2 else ["word", *(f"column{position}" for position in range(2, width + 1))]


def _check_first_column_holds_words(table: Table) -> None:
    words, *others = table.columns.values()
    variety = max((len(set(cells)) for cells in others), default=0)
    reason, example = None, f"{names.SKIP},word,tag"
    if not others:
        reason, example = "its lines have no tags", "word"
    elif sum(word.count(" ") for word in words) >= len(words):
        reason, example = "its first column holds whole texts", "text,label"
    elif sum(word.isdigit() for word in words) > 0.9 * len(words):
        reason = "its first column holds numbers"
    elif (variety >= 20 and variety > 1.5 * len(set(words))) or (
        len(words) > 2 and sum(word.isupper() for word in words) > 0.7 * len(words)
    ):
        reason, example = "its first column looks like tags", "tag,word"
    elif any(sum(tag.count(" ") for tag in cells) >= len(cells) for cells in others):
        reason, example = "a later column holds whole texts", "label,text"
    if reason:
        raise table.fault(0, f"the file has no header, and {reason}. Name its columns, as in --columns {example}.")
