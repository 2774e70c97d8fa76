"""Minimal pairs: a good sentence and a bad one in each row of a table, as BLiMP has them, or on lines in turn."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import regex

from unprobe.corpus import names
from unprobe.corpus.folders import open_folder
from unprobe.corpus.labels import read_any_table
from unprobe.corpus.source import Source, fault, unpacked_name
from unprobe.corpus.table import Table
from unprobe.corpus.wording import name_some
from unprobe.corpus.words import UNSPACED, WORD
from unprobe.errors import UnprobeError, UnprobeWarning

USUAL_COLUMNS = (
    *(("sentence_good", "sentence_bad"), ("good_sentence", "bad_sentence"), ("good", "bad")),
    *(("grammatical", "ungrammatical"), ("acceptable", "unacceptable"), ("correct", "incorrect")),
    ("one_prefix_word_good", "one_prefix_word_bad"),
)
PREFIXES = ("prefix", "one_prefix_prefix", "context", "preamble", "prompt", "stem")
Layout = Literal["good-bad", "bad-good", "flagged"]
_IS_GOOD = {**dict.fromkeys(("true", "1", "good"), True), **dict.fromkeys(("false", "0", "bad"), False)}
_NO_SPACE_BETWEEN = regex.compile(rf"{UNSPACED}\p{{P}}*\0{UNSPACED}|\0[.,;:!?'\u2019]")


@dataclass(frozen=True)
class Pair:
    """`cells` has its values in the further columns that were asked for."""

    good: str
    bad: str
    cells: dict[str, str]


def read_pairs(
    paths: Sequence[str], columns: Sequence[str] | None, further: Sequence[str], layout: Layout | None = None
) -> dict[str, list[Pair]]:
    """Each file's pairs, by its name without the suffix. A folder stands for its files."""
    sets: dict[str, list[Pair]] = {}
    for source in (source for path in paths for source in _sources(Path(path).expanduser())):
        if (name := Path(unpacked_name(source.name)).stem) in sets:
            raise UnprobeError(f"Two files of pairs are named {name}. Rename one.")
        if layout is None and source.suffix == ".txt" and not columns and not _has_header(source):
            raise UnprobeError(
                f"{source.name} has no header. If it has a sentence a line, give --pair-layout good-bad, bad-good or "
                "flagged. If it is a table, name its columns with --pair-columns GOOD,BAD."
            )
        sets[name] = _pairs_in(_of_lines(source, layout) if layout else read_any_table(source), columns, further)
    return sets


def _sources(path: Path) -> list[Source]:
    if not path.is_dir():
        return [Source.from_path(path)]
    with open_folder(path, None) as folder:
        if not folder.data_files:
            raise UnprobeError(f"{folder.name} holds no files of pairs.")
        return folder.data_files


def _has_header(source: Source) -> bool:
    first = set(regex.findall(r"\w+", source.head[0].lower()))
    return any(set(usual) <= first for usual in USUAL_COLUMNS)


def _of_lines(source: Source, layout: Layout) -> Table:
    """From a file with a sentence a line."""
    source.check()
    lines = [(number, text.strip()) for number, text in source.lines() if text.strip()]
    if layout == "flagged":
        pairs = _flagged(source, lines)
    elif len(lines) % 2:
        raise UnprobeError(f"{source.name} has {len(lines):,} sentences, so one lacks its partner.")
    elif lines and all(text.split()[0].lower() in _IS_GOOD for _, text in lines):
        raise UnprobeError(f"Every line of {source.name} begins with a flag. Give --pair-layout flagged.")
    else:
        pairs = [(number, first, second) for (number, first), (_, second) in zip(lines[::2], lines[1::2], strict=True)]
    if tabbed := [number for number, *sentences in pairs if "\t" in "".join(sentences)]:
        raise fault(source.name, tabbed[0], "a sentence of this pair has a tab in it. Is that a further column?")
    sides = ("bad", "good") if layout == "bad-good" else ("good", "bad")
    columns = {name: [pair[at] for pair in pairs] for at, name in enumerate(sides, 1)}
    return Table(source.name, columns, [pair[0] for pair in pairs])


def _flagged(source: Source, lines: list[tuple[int, str]]) -> list[tuple[int, str, str]]:
    """A good sentence, and then each bad one that goes with it."""
    groups: list[list[tuple[int, str]]] = []
    for number, text in lines:
        flag, *sentence = text.split(maxsplit=1)
        if flag.lower() not in _IS_GOOD or not sentence:
            raise fault(source.name, number, "not True or False, a tab, and a sentence.")
        if _IS_GOOD[flag.lower()]:
            groups.append([])
        elif not groups:
            raise fault(source.name, number, "a bad sentence with no good one above it.")
        groups[-1].append((number, sentence[0]))
    if alone := [group[0][0] for group in groups if len(group) == 1]:
        raise fault(source.name, alone[0], "a good sentence with no bad one below it.")
    return [(number, good, bad) for (_, good), *others in groups for number, bad in others]


def _whole_sentences(table: Table, spelt: dict[str, str], columns: Sequence[str]) -> list[list[str]]:
    """The good and the bad ones, with their prefix if they are given apart from it."""
    *named, good, bad = (spelt[names.canonical(name)] for name in columns)
    sides = [table.texts(good), table.texts(bad)]
    are_words = sum(len(WORD.findall(text)) == 1 for text in sides[0]) > len(table.lines) / 2
    usual = [spelt[name] for name in PREFIXES if name in spelt and (are_words or name == "prefix")]
    if not (named or usual):
        if are_words:
            raise UnprobeError(
                f"{table.name}: {good} and {bad} hold single words. Name the column of what comes before them, as in "
                f"--pair-columns PREFIX,{good},{bad}."
            )
        return sides
    prefixes = [prefix.strip() for prefix in table.texts((named or usual)[0])]
    if not named and all(text.lstrip().startswith(prefix) for text, prefix in zip(sides[0], prefixes, strict=True)):
        return sides
    return [[_joined(prefix, text.strip()) for prefix, text in zip(prefixes, side, strict=True)] for side in sides]


def _joined(prefix: str, rest: str) -> str:
    return prefix + rest if _NO_SPACE_BETWEEN.search(f"{prefix[-2:]}\0{rest[:1]}") else f"{prefix} {rest}"


def _pairs_in(table: Table, columns: Sequence[str] | None, further: Sequence[str]) -> list[Pair]:
    if not table.lines:
        raise UnprobeError(f"{table.name} holds no pairs.")
    spelt = {names.canonical(name): name for name in table.columns}
    usual = (pair for pair in USUAL_COLUMNS if set(map(names.canonical, pair)) <= set(spelt))
    if (columns := columns or next(usual, None)) is None:
        raise UnprobeError(
            f"{table.name} has the columns {name_some(table.columns, 30)}. Name those of its good and its bad "
            "sentences, as in --pair-columns GOOD,BAD."
        )
    if absent := [name for name in (*columns, *further) if names.canonical(name) not in spelt]:
        raise UnprobeError(f"{table.name} has no column {absent[0]!r}. It has {name_some(table.columns, 30)}.")
    good, bad = _whole_sentences(table, spelt, columns)
    if uneven := [line for line, *sides in zip(table.lines, good, bad, strict=True) if _odd_blanks(*sides)]:
        text = f"{table.name}, line {uneven[0]}: only one sentence has a no-break space or the like, which a model "
        text += f"reads as another token. Pairs with such a difference: {len(uneven):,}."
        warnings.warn(text, UnprobeWarning, stacklevel=2)
    cells = {name: table.labels(spelt[names.canonical(name)]) for name in further}
    return [
        Pair(good[row].strip(), bad[row].strip(), {name: str(own[row]) for name, own in cells.items()})
        for row in range(len(good))
    ]


def _odd_blanks(good: str, bad: str) -> set[str]:
    """The kinds of blank, other than a plain space, that one has inside it and the other lacks."""
    return {mark for mark in set(good.strip()) ^ set(bad.strip()) if mark.isspace()} - {" "}
