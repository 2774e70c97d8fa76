"""How far a workbook's cells reach, without loading it. The library keeps every cell of that rectangle in memory."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*>\s*<(?:\w+:)?(?:v|is|f)\b""")
_DIMENSION_RECORD = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)


def cells_spanned(book: ZipFile) -> Iterator[int]:
    """For each sheet, from A1 to its last filled row and column."""
    for name in book.namelist():
        with book.open(name) as part:
            if re.search(r"worksheets/[^/]+\.xml$", name):
                yield _in_xlsx(part)
            elif re.search(r"worksheets/[^/]+\.bin$", name):
                yield _in_xlsb(part)
            elif name == "content.xml":
                yield from _OdsSheets(part).cells


def _in_xlsx(sheet: IO[bytes]) -> int:
    rows, letters, tail = 0, {b""}, b""
    for chunk in iter(partial(sheet.read, 2**22), b""):
        for column, row in _FILLED_CELL.findall(tail + chunk):
            letters.add(column)
            rows = max(rows, int(row))
        tail = chunk[-200:]  # a tag may straddle two chunks
    return rows * max(sum((letter - 64) * 26**at for at, letter in enumerate(reversed(own))) for own in letters)


def _in_xlsb(sheet: IO[bytes]) -> int:
    if not (found := _DIMENSION_RECORD.search(sheet.read(1024))):
        return 0
    _, last_row, _, last_column = struct.unpack("<4I", found[1])
    return (last_row + 1) * (last_column + 1)


class _OdsSheets:
    """One element may stand for a million equal rows or cells."""

    def __init__(self, content: IO[bytes]) -> None:
        self.cells: list[int] = []
        self._row = self._column = self._width = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(content)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._row = self._width = 0
            self.cells.append(0)
        elif tag == "table:table-row":
            self._row, self._column = self._row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                self._width = max(self._width, self._column)
                self.cells[-1] = self._row * self._width
