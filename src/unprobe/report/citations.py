"""The Methods paragraph as plain text and as LaTeX, with BibTeX for what it cites.

A paragraph cites an entry of methods.bib by its key, as in "[@belrose2023leace]".
"""

import re
from functools import cache
from importlib.resources import files

from unprobe.report.exports import latex_text

_CITED = re.compile(r"\[@(\w+)\]")
_ENTRY = re.compile(r"^% (.+)\n(@\w+\{(\w+),\n.*?^\})", re.MULTILINE | re.DOTALL)


@cache
def _entries() -> dict[str, tuple[str, str]]:
    """By key: the authors and year, which stand in a comment above each entry, and the entry."""
    blocks = files(__package__).joinpath("methods.bib").read_text("utf-8").split("\n\n")
    return {found[3]: (found[1], found[2]) for block in blocks if (found := _ENTRY.match(block))}


def as_plain_text(paragraph: str) -> str:
    return _CITED.sub(lambda found: f"({_entries()[found[1]][0]})" if found[1] in _entries() else found[0], paragraph)


def as_natbib(paragraph: str) -> str:
    cited = "|".join(_entries())
    parts = re.split(rf"\[@({cited})\]", paragraph)
    text = "".join(rf"\citep{{{part}}}" if position % 2 else _prose(part) for position, part in enumerate(parts))
    return f"% Needs \\usepackage{{natbib}} and methods.bib.\n{text}\n"


def _prose(text: str) -> str:
    """Inside a word, a hyphen or an apostrophe is harmless as it is."""
    parts = re.split(r"(?<=\w)([-'])(?=\w)", text)
    return "".join(part if position % 2 else latex_text(part) for position, part in enumerate(parts))


def as_bibtex(paragraph: str) -> str:
    keys = dict.fromkeys(key for key in _CITED.findall(paragraph) if key in _entries())
    return "\n\n".join(_entries()[key][1] for key in keys) + "\n"
