"""The groups of sentences that no cut divides, and that the bootstrap resamples together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unprobe.corpus.copies import copy_groups, joined_groups
from unprobe.corpus.part import Part, Sentence
from unprobe.corpus.wording import clip, count
from unprobe.errors import UnprobeError

LARGEST_JOINED_SHARE = 0.2
"""A text such as "Thanks." can link most documents. A group larger than test would leave nothing to cut."""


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
        column, named = description.split_by, np.arange(len(sentences))
        if column:
            values = column_groups(sentences, column)
            numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
            named = np.array([numbers[value] for value in values])
        if not description.groups_copies or not (copied := int((np.bincount(copies)[copies] > 1).sum())):
            return cls(copies, named)

        joined = joined_groups(named, copies)
        note = f"{count(copied, 'text' if description.level == 'sentence' else 'sentence')} have copies or near copies"
        if not description.has_text:
            note = f"{count(copied, 'row')} have the same activations as another"
        note += f", in {count(int((np.bincount(copies) > 1).sum()), 'group')}"
        if column:
            is_too_large = np.bincount(joined)[joined] > max(
                LARGEST_JOINED_SHARE * len(named), np.bincount(named).max()
            )
            if is_too_large.any():
                note += f". Some link so many values of {column} that they could not be kept together."
                return cls(copies, np.where(is_too_large, named, joined + len(named)), [note])
        return cls(copies, joined, [f"{note}, which no cut divides. --split-by _ turns that off."])

    def in_order(self, positions: Sequence[int]) -> "Groups":
        return Groups(self.copies[list(positions)], self.numbers[list(positions)], self.notes)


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
