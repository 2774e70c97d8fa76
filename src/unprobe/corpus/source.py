"""The bytes and the numbered lines of a file, which may be compressed and in any Unicode encoding."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from xopen import xopen

from unprobe.corpus import limits
from unprobe.errors import UnprobeError

_UNDECODED = re.compile("[\udc80-\udcff]")
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")


def fault(name: str, line: int, cause: str) -> UnprobeError:
    return UnprobeError(f"{name}, line {line}: {cause}")


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zst)$", "", name)


@dataclass(frozen=True)
class Source:
    """A file on disk or in a zip, which can be read more than once."""

    name: str
    open: Callable[[], Any]
    encoding: str | None = None

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], encoding: str | None = None) -> "Source":
        file = Path(path).expanduser()
        if not file.is_file():
            raise UnprobeError(f"{path} is not a regular file." if file.exists() else f"{path} does not exist.")
        return cls(file.name, partial(io.FileIO, file), encoding)

    @property
    def suffix(self) -> str:
        return Path(unpacked_name(self.name)).suffix.lower()

    @cached_property
    def magic(self) -> bytes:
        return next(self.chunks(), b"")[:8]

    @cached_property
    def head(self) -> list[str]:
        """The first lines that hold anything: enough to recognise a format."""
        if not (lines := list(islice((text for _, text in self.lines() if text.strip()), 200))):
            raise UnprobeError(f"{self.name} is empty.")
        return lines

    @contextmanager
    def unpacked(self) -> Iterator[Any]:
        """Each library has its own errors for damaged data, so whatever the block raises is put down to the file."""
        try:
            with self.open() as raw:
                raw.name = ""  # xopen would trust a suffix over the content
                with xopen(io.BufferedReader(raw), "rb", threads=0) as stream:
                    yield stream
        except UnprobeError:
            raise
        except Exception as error:
            raise UnprobeError(f"{self.name} cannot be read: {str(error).rstrip('.')}.") from None

    def chunks(self) -> Iterator[bytes]:
        with self.unpacked() as stream:
            yield from iter(partial(stream.read, 2**16), b"")

    def text(self, stream: Any) -> io.TextIOWrapper:
        """A byte that does not decode is kept, so that its line can be named."""
        found = json.detect_encoding(stream.peek(4)[:4])
        encoding = found if found in _MARKED_ENCODINGS else self.encoding or found
        return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")

    def lines(self, longest: int = limits.LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Each line's number from 1, and its text without its end. Only LF, CRLF and CR end a line."""
        with self.unpacked() as stream, self.text(stream) as text:
            number, last_filled, total, after_return = 0, 0, 0, False
            while raw := text.readline(longest + 2):
                # CR CR LF is one line end, translated twice. As two it would make each word a sentence.
                doubled, after_return = after_return and raw == "\r\n", raw[-1] == "\r"
                if doubled:
                    continue
                number, total, line = number + 1, total + len(raw), raw.rstrip("\r\n")
                if len(line) > longest:
                    raise fault(self.name, number, f"longer than the limit of {longest:,} characters.")
                if total > limits.STREAMED_CHARACTERS:
                    raise fault(self.name, number, f"past the limit of {limits.STREAMED_CHARACTERS:,} characters.")
                if line and not line.isspace():
                    last_filled = number
                elif number - last_filled > limits.BLANK_LINES:
                    raise fault(self.name, number, f"past the limit of {limits.BLANK_LINES:,} blank lines in a row.")
                if "\0" in line:
                    raise fault(self.name, number, "a NUL byte. The file is not text, or needs another --encoding.")
                if not line.isascii() and _UNDECODED.search(line):
                    shown = text.encoding.upper().removesuffix("-SIG")
                    raise fault(self.name, number, f"not {shown}. Name the encoding, as in --encoding latin-1.")
                yield number, line

    def check(self) -> None:
        """Refuse what is no data, or too much to hold. The size that a compressed file declares cannot be trusted."""
        if self.suffix in (".pkl", ".pickle") or re.match(b"\x80[\x02-\x05]", self.magic):
            raise UnprobeError(f"{self.name} is a pickle, which can run any code. Save the data as Parquet or CSV.")
        if self.suffix in (".tar", ".tgz", ".7z", ".rar"):
            raise UnprobeError(f"{self.name} is an archive that unprobe does not open. Unpack it first.")
        limits.check_unpacked(self.name, map(len, self.chunks()))
