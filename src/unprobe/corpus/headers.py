"""Whether a table's first row is its header, and what it names. A wrong guess loses a row, so doubt is an error."""

import re
from collections.abc import Sequence

from unprobe.corpus import names
from unprobe.corpus.chats import holds_chats
from unprobe.corpus.options import Options
from unprobe.corpus.table import Table
from unprobe.corpus.wording import clip, name_some
from unprobe.errors import UnprobeError


def wanted_names(options: Options) -> set[str]:
    """Names of the column of words or texts, by which a header is found."""
    chosen = (options.word_column, options.text_column, *(options.text_column or "").split(","))
    return {*names.WORD, *names.TEXT, *(names.canonical(name) for name in chosen if name)}


def is_header(cells: list[str], options: Options) -> bool:
    """Beyond doubt: the row names the words, and something else that columns are called."""
    found = {names.canonical(cell) for cell in cells}
    wanted = wanted_names(options)
    known = {*wanted, *names.LABEL, *names.SENTENCE_ID, *map(names.canonical, options.columns or ())} - {names.SKIP}
    return bool(found & wanted) and len(found & known) >= min(2, len(cells))


def check_first_row_is_data(table: Table, options: Options) -> None:
    """A header of unknown names would be read as a word whose every tag is found nowhere else."""
    if options.format or not table.lines:
        return
    columns = list(table.columns.values())
    closed = [cells for cells in columns if len(set(cells)) <= len(cells) / 5]
    lonely = [cells[0] for cells in columns if cells.count(cells[0]) == 1]
    unlike = closed and all(cells.count(cells[0]) == 1 for cells in closed)
    known = {*names.LABEL, *wanted_names(options)}
    if unlike or (len(lonely) == len(columns) and any(names.canonical(cell) in known for cell in lonely)):
        raise table.fault(
            0,
            f"this row ({clip(', '.join(cells[0] for cells in columns))}) could be a header or data. "
            "If it is a header, name its column of words with --word-column, or of texts with --text-column. "
            "If it is data, pass --format columns (or, for CSV, --format csv with --columns).",
        )


def check_header_is_not_data(table: Table, header: list[str], options: Options) -> None:
    """`Word NN` can be the first line of a file with no header. Then `NN` turns up again below."""
    others = [name for name in header if name and names.canonical(name) not in wanted_names(options)]
    if not options.format and others and all(name in table.columns.get(name, ()) for name in others):
        raise UnprobeError(
            f"{table.name}: the first row ({clip(', '.join(header))}) could be a header or data. "
            "Pass --format tsv or csv if it is a header, or --format columns if not."
        )


def looks_like_names(cells: list[str]) -> bool:
    return all(len(re.split(r"[\s_]+", cell)) <= 3 and not names.is_number(cell) for cell in cells)


def is_free_text(cells: Sequence[object]) -> bool:
    """Most cells have several words, and differ."""
    return len({cell for cell in cells if isinstance(cell, str) and " " in cell.strip()}) > len(cells) / 2


def _is_prose(cells: Sequence[object], fewest_words: int) -> bool:
    """Unlike a long label or an instruction, it has many values. The first text of a pair often recurs."""
    long = [cell for cell in cells if isinstance(cell, str) and len(cell.split()) >= fewest_words]
    return len(long) > len(cells) / 2 and len(set(long)) > min(len(cells) / 4, 100)


def require_one_text(table: Table, text: str) -> None:
    """The label of a pair of texts cannot be told from one of them, so that choice is left to the user."""
    others = [name for name in table.columns if name != text]
    partners = [name for name in others if name in names.SECOND_TEXT and _is_prose(table.columns[name], 2)]
    prose = [name for name in others if _is_prose(table.columns[name], 4)]
    if rivals := partners or (prose if text not in names.TEXT else []):
        raise UnprobeError(
            f"{table.name} has texts in {name_some([text, *rivals])}. Are they pairs? "
            f"Give --text-column {text},{rivals[0]} if so, or choose one with --text-column."
        )
    if prose:
        table.notes.append(f"The model sees the column {text} alone, and not the texts in {name_some(prose)}.")


def free_text_column(table: Table) -> str:
    """For a table with no column of a known name. Its first row must not look like data."""
    if chats := [name for name, cells in table.columns.items() if holds_chats(cells)]:
        if len(chats) > 1 and "messages" not in chats:
            raise UnprobeError(f"{table.name} has chats in {name_some(chats)}. Choose one with --text-column.")
        return "messages" if "messages" in chats else chats[0]
    found = [name for name, cells in table.columns.items() if is_free_text(cells)]
    if len(found) > 1 and looks_like_names(found):
        require_one_text(table, found[0])
    recurs = any(name in map(names.canonical, map(str, cells)) for name, cells in table.columns.items())
    if len(found) != 1 or not looks_like_names(found) or recurs or any(map(names.is_number, table.columns)):
        raise UnprobeError(
            f"{table.name}: cannot tell which column holds the text ({name_some(table.columns, 30)}). "
            "Name it with --word-column for tagged words, or --text-column for one labelled text a row. "
            "If there is no header, name all columns with --columns."
        )
    first = {names.canonical(str(cells[0])) for cells in table.columns.values()}
    if " " not in str(table.columns[found[0]][0]) and {*names.TEXT, *names.LABEL} & first:
        raise table.fault(0, f"this row could be a second header. Delete one, or pass --text-column {found[0]}.")
    table.notes.append(f"The texts are those of the column {found[0]}. --text-column chooses another.")
    return found[0]
