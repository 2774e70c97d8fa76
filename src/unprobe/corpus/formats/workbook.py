"""Workbooks of Excel and LibreOffice. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import zipfile
from functools import partial

from unprobe.corpus import names
from unprobe.corpus.formats.csv_tsv import read_delimited
from unprobe.corpus.formats.sheet_size import cells_spanned
from unprobe.corpus.limits import check_unpacked
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part, joined
from unprobe.corpus.source import Source
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError

_BYTES_A_CELL = 32


def recognise(source: Source, options: Options) -> bool:
    return options.format == "workbook" or source.suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(source: Source, options: Options) -> Part:
    found, hidden = sheets(source)
    splits = {title: split for title in found if (split := names.SPLIT_OF_FILE.get(title.strip().lower()))}
    parts = {title: read_delimited(found[title], options, ",", True) for title in splits or list(found)[:1]}
    part = joined([(splits[title], parts[title]) for title in splits]) if len(parts) > 1 else parts[min(parts)]
    if unread := name_some(title for title in found if title not in parts):
        part.notes.append(f"{source.name}: read the sheet {name_some(parts)}, and not {unread}.")
    if hidden:
        part.notes.append(f"{source.name}: hidden sheets were left out ({name_some(hidden)}).")
    return part


def sheets(source: Source) -> tuple[dict[str, Source], list[str]]:
    """Those that are visible and hold anything, by their titles, and the titles of the hidden ones."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    found = {}
    with source.unpacked() as stream:
        if zipfile.is_zipfile(content := io.BytesIO(stream.read())):
            archive = zipfile.ZipFile(content)
            check_unpacked(source.name, (member.file_size for member in archive.infolist()))
            cells = (_BYTES_A_CELL * cells for cells in cells_spanned(archive))
            check_unpacked(source.name, cells, advice="Is there a stray cell far from the rest?")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.getvalue()))
        hidden = [each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible]
        for title in (title for title in book.sheet_names if title not in hidden):
            if (sheet := book.get_sheet_by_name(title)).height:
                # One shared text can stand in every cell.
                check_unpacked(source.name, (len(str(cell)) for row in sheet.iter_rows() for cell in row))
                rows = ([_as_typed(cell) for cell in row] for row in sheet.iter_rows())
                csv.writer(text := io.StringIO()).writerows(rows)
                found[title] = Source(f"{source.name}, sheet {title}", partial(io.BytesIO, text.getvalue().encode()))
    if not found:
        raise UnprobeError(f"{source.name} is empty.")
    return found, hidden


def _as_typed(cell: object) -> object:
    """A workbook has no whole numbers."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
