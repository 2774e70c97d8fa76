"""Files such as test.in and test.label: line i of one has the words, and line i of each other their labels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest

from unprobe.corpus.folders import Folder, claim_splits
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part, joined
from unprobe.corpus.source import Source, fault, unpacked_name
from unprobe.corpus.table import Table
from unprobe.errors import UnprobeError

_WORDS = ("in", "words", "tokens", "text", "sentences", "src", "source", "texts")


def _partners(folder: Folder) -> dict[Source, dict[str, Source]]:
    """For each file of words, those whose names differ from it only in their last part, by that part."""
    families: dict[str, dict[str, Source]] = {}
    for file in folder.data_files:
        stem, role = re.split(r"([^./_-]*)$", unpacked_name(file.name).removesuffix(".txt"))[:2]
        families.setdefault(stem, {})[role.lower()] = file
    found = [(files.pop(role), files) for files in families.values() for role in _WORDS if role in files]
    return {words: tags for words, tags in found if tags}


@contextmanager
def suggested(folder: Folder) -> Iterator[None]:
    try:
        yield
    except UnprobeError as error:
        advice = " If line i of one file tags line i of another, pass --format parallel."
        raise UnprobeError(f"{error}{advice}") if _partners(folder) else error from None


def read(folder: Folder, options: Options) -> Part:
    if not (partners := _partners(folder)):
        raise UnprobeError(f"{folder.name} holds no pair of files named like train.in and train.label.")
    used = [*partners, *(file for files in partners.values() for file in files.values())]
    folder.check_size(used)
    files, notes = claim_splits(replace(folder, files=list(partners)))
    whole = joined([(split, _read_together(words, partners[words])) for split, words in files])
    whole.notes += notes + [f"{file.name} went unread." for file in folder.data_files if file not in used]
    return whole


def _read_together(words: Source, tags: dict[str, Source]) -> Part:
    files = [words, *tags.values()]
    together = enumerate(zip_longest(*(file.lines() for file in files), fillvalue=(0, "")), 1)
    lines = {number: [text for _, text in own] for number, own in together if any(text.strip() for _, text in own)}
    items = {number: [re.findall(r"[^ \t]+", text) for text in own] for number, own in lines.items()}
    if _label_whole_texts(list(items.values())):
        if uneven := [number for number, own in items.items() if not all(own)]:
            raise fault(words.name, uneven[0], "a text with no label, or a label with no text. Is a line missing?")
        columns = {name: [own[at] for own in lines.values()] for at, name in enumerate(["text", *tags])}
        return interpret(Table(words.name, columns, list(lines)), Options(text_column="text"))
    part = Part(words.name, tuple(tags))
    for number, (tokens, *own) in items.items():
        part.add(f"{words.name}, line {number}", tokens, dict(zip(tags, own, strict=True)))
    return part


def _label_whole_texts(lines: list[list[list[str]]]) -> bool:
    """Whether most lines of several words lack a tag for each. `lines` has each file's items, the words' first."""
    several = [own for own in lines if len(own[0]) > 1]
    return sum(all(len(tags) != len(tokens) for tags in others) for tokens, *others in several) > 0.8 * len(several)
