"""Minimal pairs: a good sentence and a bad one in each row of a table, as BLiMP has them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unprobe.corpus import names
from unprobe.corpus.folders import open_folder
from unprobe.corpus.labels import read_any_table
from unprobe.corpus.source import Source, unpacked_name
from unprobe.corpus.table import Table
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError, UnprobeWarning

USUAL_COLUMNS = (
    *(("sentence_good", "sentence_bad"), ("good_sentence", "bad_sentence"), ("good", "bad")),
    *(("grammatical", "ungrammatical"), ("acceptable", "unacceptable"), ("correct", "incorrect")),
)


@dataclass(frozen=True)
class Pair:
    """`cells` has its values in the further columns that were asked for."""

    good: str
    bad: str
    cells: dict[str, str]


def read_pairs(paths: Sequence[str], columns: Sequence[str] | None, further: Sequence[str]) -> dict[str, list[Pair]]:
    """Each file's pairs, by its name without the suffix. A folder stands for its files."""
    sets: dict[str, list[Pair]] = {}
    for source in (source for path in paths for source in _sources(Path(path).expanduser())):
        if (name := Path(unpacked_name(source.name)).stem) in sets:
            raise UnprobeError(f"Two files of pairs are named {name}. Rename one.")
        sets[name] = _pairs_in(read_any_table(source), columns, further)
    return sets


def _sources(path: Path) -> list[Source]:
    if not path.is_dir():
        return [Source.from_path(path)]
    with open_folder(path, None) as folder:
        if not folder.data_files:
            raise UnprobeError(f"{folder.name} holds no files of pairs.")
        return folder.data_files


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
    good, bad = (table.texts(spelt[names.canonical(name)]) for name in columns)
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
