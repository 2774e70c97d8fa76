"""Numbered lines of text from a file as people save it: gzip, byte-order marks, UTF-16 and any line end."""

import codecs
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

from unprobe.corpus import limits
from unprobe.errors import UnprobeError

# Decoding runs ahead of the line being read, so a bad byte is marked there and reported when its line comes up.
_UNDECODED = "\udc80"
codecs.register_error("unprobe-mark", lambda error: (_UNDECODED, error.end))

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_PICKLE = "is a pickle. Opening one can run any code, so unprobe never does. Save the data as CSV or JSON Lines."
_SPREADSHEET = "is a spreadsheet. Save it as CSV (UTF-8)."
_COLUMNAR = "is a Parquet or Arrow file. Save it as JSON Lines, or pass a `datasets.Dataset` to read_corpus."
_ARCHIVE = "is an archive that unprobe does not open. Unpack it first."
_REFUSED_SUFFIXES = {
    **dict.fromkeys((".pkl", ".pickle"), _PICKLE),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _SPREADSHEET),
    **dict.fromkeys((".parquet", ".arrow"), _COLUMNAR),
    **dict.fromkeys((".tar", ".tgz", ".bz2", ".xz", ".7z", ".zst"), _ARCHIVE),
}
_REFUSED_STARTS = {
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), _PICKLE),
    **dict.fromkeys((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ"), _ARCHIVE),
    b"\xd0\xcf\x11\xe0": _SPREADSHEET,
}


def fault(name: str, line: int, cause: str, unit: str = "line") -> UnprobeError:
    return UnprobeError(f"{name}, {unit} {line}: {cause}")


def plain_suffix(name: str) -> str:
    """The suffix that says what a file holds, whether or not it is gzipped."""
    return Path(name.lower().removesuffix(".gz")).suffix


def refuse_by_name(name: str) -> None:
    if reason := _REFUSED_SUFFIXES.get(plain_suffix(name)):
        raise UnprobeError(f"{name} {reason}")


@dataclass(frozen=True)
class Source:
    """A file on disk or in a zip, which can be read more than once."""

    name: str
    open: Callable[[], IO[bytes]]
    encoding: str | None = None

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], encoding: str | None = None) -> "Source":
        file = Path(path).expanduser()
        if not file.is_file():
            raise UnprobeError(f"{path} is not a regular file." if file.exists() else f"{path} does not exist.")
        return cls(file.name, lambda: file.open("rb"), encoding)

    @cached_property
    def head(self) -> list[str]:
        """The first lines that hold anything: enough to recognise a format."""
        return list(islice((text for _, text in self.lines() if text.strip()), 200))

    def unpacked_size(self) -> int:
        """Bytes after unpacking, counted only as far as the limit: the size that a gzip file declares wraps round."""
        size = 0
        with self._bytes() as stream:
            while size <= limits.UNPACKED_BYTES and (chunk := stream.read(2**20)):
                size += len(chunk)
        return size

    def lines(self) -> Iterator[tuple[int, str]]:
        with self._bytes() as stream:
            encoding = self._encoding(stream.peek(64)[:64])
            try:
                text = io.TextIOWrapper(stream, encoding, errors="unprobe-mark", newline="")
            except LookupError:
                raise UnprobeError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16, latin-1 or cp1252.") from None
            number, last_filled, total, after_return = 0, 0, 0, False
            while raw := text.readline(limits.LINE_CHARACTERS + 2):
                # CR CR LF is one line end, translated twice. As two it would make each word a sentence.
                doubled, after_return = after_return and raw == "\r\n", raw[-1] == "\r"
                if doubled:
                    continue
                number, total, line = number + 1, total + len(raw), raw.rstrip("\r\n")
                if len(line) > limits.LINE_CHARACTERS:
                    raise fault(self.name, number, f"longer than the limit of {limits.LINE_CHARACTERS:,} characters.")
                if total > limits.STREAMED_CHARACTERS:
                    raise fault(self.name, number, f"past the limit of {limits.STREAMED_CHARACTERS:,} characters.")
                if line and not line.isspace():
                    last_filled = number
                elif number - last_filled > limits.BLANK_LINES:
                    raise fault(self.name, number, f"past the limit of {limits.BLANK_LINES:,} blank lines in a row.")
                if "\0" in line:
                    raise fault(self.name, number, "a NUL byte. The file is not text, or needs another --encoding.")
                if _UNDECODED in line:
                    shown = encoding.upper().removesuffix("-SIG")
                    raise fault(self.name, number, f"not {shown}. Name the encoding, as in --encoding latin-1.")
                yield number, line

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        refuse_by_name(self.name)
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(self.open())
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
                yield stream
        except (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile) as error:
            raise UnprobeError(f"{self.name} cannot be read: {error}.") from None

    def _encoding(self, start: bytes) -> str:
        for magic, reason in _REFUSED_STARTS.items():
            if start.startswith(magic):
                raise UnprobeError(f"{self.name} {reason}")
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(mark):
                return encoding
        if self.encoding is not None:
            return self.encoding
        for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
            if start[zeros::2].count(0) > len(start) / 4 and 0 not in start[others::2]:
                return encoding
        return "utf-8"


def read_lines(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Stream (line number from 1, text without its line end), blank lines included.

    Gzip is recognised by content, and a byte-order mark overrides `encoding`. Only LF, CRLF and CR end a line.
    """
    return Source.from_path(path, encoding).lines()
