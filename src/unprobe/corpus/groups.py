"""The groups of sentences that no cut divides, and that the bootstrap resamples together."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from unprobe.corpus.copies import copy_groups, joined_groups
from unprobe.corpus.part import Part, Sentence
from unprobe.corpus.relations import SIDE
from unprobe.corpus.wording import clip, count
from unprobe.errors import UnprobeError

LARGEST_JOINED_SHARE = 0.2
"""A text such as "Thanks." can link most documents. A group larger than test would leave nothing to cut."""
FEWEST_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Groups:
    """Each array has a number for every sentence.

    Attributes:
        copies: The same for a text and its copies, whether or not those are grouped.
        numbers: The same within a group.
        notes: What the copies did to the groups.
    """

    copies: np.ndarray
    numbers: np.ndarray
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, sentences: Sequence[Sentence], description: Part) -> "Groups":
        copies = copies_among([sentence.words for sentence in sentences], description.has_text)
        column, named, notes = description.split_by, np.arange(len(sentences)), list[str]()
        if column:
            named = _numbered(column_groups(sentences, column))
        # The rows of one text's spans are no copies of each other, and are never divided.
        texts = _numbered([each.words for each in sentences]) if description.level == "span" else np.arange(len(named))
        named = joined_groups(named, texts) if description.level == "span" else named
        if description.relation == "pair" and description.groups_copies:
            named, notes = _sharing_a_text(sentences, named)
        sizes = np.bincount(copies[np.unique(texts, return_index=True)[1]])
        if not description.groups_copies or not (copied := int(sizes[sizes > 1].sum())):
            return cls(copies, named, notes)

        joined = joined_groups(named, copies)
        note = f"{count(copied, 'sentence' if description.level == 'word' else 'text')} have copies or near copies"
        if not description.has_text:
            note = f"{count(copied, 'row')} have the same activations as another"
        note += f", in {count(int((sizes > 1).sum()), 'group')}"
        if column or description.relation == "pair":
            is_too_large = np.bincount(joined)[joined] > max(
                LARGEST_JOINED_SHARE * len(named), np.bincount(named).max()
            )
            if is_too_large.any():
                linked = f"values of {column}" if column else "pairs"
                note += f". Some link so many {linked} that they could not be kept together."
                return cls(copies, np.where(is_too_large, named, joined + len(named)), [*notes, note])
        advice = "" if column else " --split-by _ turns that off."
        return cls(copies, joined, [*notes, f"{note}. Each group stays in one split.{advice}"])

    def in_order(self, positions: Sequence[int]) -> "Groups":
        return Groups(self.copies[list(positions)], self.numbers[list(positions)], self.notes)


def _numbered(values: Sequence[Hashable]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.array([numbers[value] for value in values], np.int64)


def _sharing_a_text(pairs: Sequence[Sentence], named: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The groups, joined where pairs share either text or, if that leaves too few, only their first or their second."""
    sides = _numbered([side.casefold() for pair in pairs for side in pair.words[0].split(SIDE)]).reshape(-1, 2)
    either = joined_groups(np.repeat(named, 2), sides.ravel())[::2]
    if len(np.unique(either)) == len(np.unique(named)):
        return named, []
    first, second = (joined_groups(named, side) for side in sides.T)
    for what, groups in (("a text", either), ("their first text", first), ("their second text", second)):
        is_cuttable = np.bincount(groups).max() <= max(LARGEST_JOINED_SHARE * len(named), np.bincount(named).max())
        if is_cuttable and FEWEST_GROUPS <= (found := len(np.unique(groups))) < len(np.unique(named)):
            return groups, [f"Pairs that share {what} stay together, in {found:,} groups. --split-by _ turns that off."]
    return named, ["Pairs share their texts so widely that they could not be kept together."]


def copies_among(sentences: Sequence[tuple[str, ...]], are_texts: bool) -> np.ndarray:
    """A number for each, which its copies share. Only texts have near copies."""
    if are_texts:
        return copy_groups([" ".join(words) for words in sentences])
    return np.unique(np.array([key for (key,) in sentences], "S"), return_inverse=True)[1]


def column_groups(sentences: Sequence[Sentence], column: str) -> list[str]:
    """Each sentence's value in a column that is to keep sentences together."""
    values = []
    for sentence in sentences:
        value, *others = dict.fromkeys(sentence.tags.get(column, [""]))
        if others or not value:
            found = getattr(
                value, "cause", f"{clip(' '.join(sentence.words))!r} has {'several' if others else 'none'}."
            )
            raise UnprobeError(f"--split-by needs one value of {column} for each sentence. {found}")
        values.append(value)
    return values
