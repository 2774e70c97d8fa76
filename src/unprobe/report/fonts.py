"""Fonts for the characters that matplotlib's own lacks, such as those of Chinese and Japanese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def supply_fonts(figure: Figure) -> str:
    """Give its texts the installed fonts that they need. It returns the characters that none has."""
    texts = figure.findobj(Text)
    missing = {mark for text in texts for mark in text.get_text() if mark.isprintable()}
    missing -= _characters(font_manager.findfont(font_manager.FontProperties()))
    added = []
    while missing and (path := _font_with_most(frozenset(missing))):
        added.append(_family(path))
        missing -= _characters(path)
    for text in texts if added else ():
        text.set_fontfamily([*text.get_fontfamily(), *added])
    return "".join(sorted(missing))


@cache
def _font_with_most(wanted: frozenset[str]) -> str | None:
    # matplotlib's own list of fonts is made once, and misses those that were installed since.
    paths = sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))
    best = max(paths, key=lambda path: len(wanted & _characters(path)), default=None)
    return best if best and wanted & _characters(best) else None


@cache
def _characters(path: str) -> frozenset[str]:
    """None for a font that cannot be drawn at any size, such as one of coloured emoji."""
    with suppress(OSError, RuntimeError):
        if (font := FT2Font(path)).scalable:
            return frozenset(map(chr, font.get_charmap()))
    return frozenset()


@cache
def _family(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
