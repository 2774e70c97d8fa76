"""Limits, far above real use, that turn a wrong file into a quick refusal."""

from collections.abc import Iterable
from itertools import accumulate

from unprobe.errors import UnprobeError

LINE_CHARACTERS = 10_000_000
SENTENCE_WORDS = 100_000
BLANK_LINES = 2_000_000  # in a row
CLASSES = 10_000
UNPACKED_BYTES = 2**30  # a corpus is held in memory
STREAMED_CHARACTERS = 2**36  # a file of vectors is read a line at a time


class Unmarked(UnprobeError):
    """Nothing says where a file's sentences end."""


def check_unpacked(name: str, sizes: Iterable[int], advice: str = "") -> None:
    if any(total > UNPACKED_BYTES for total in accumulate(sizes)):
        raise UnprobeError(f"{name} is larger, unpacked, than the limit of {UNPACKED_BYTES:,} bytes. {advice}".strip())


def check_length(where: str, words: int) -> None:
    if words > SENTENCE_WORDS:
        raise Unmarked(f"{where}: a sentence longer than the limit of {SENTENCE_WORDS:,} words. Are its marks missing?")
