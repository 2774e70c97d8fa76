"""How a model with a head is shown sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from unprobe.models.pieces import Splitter
from unprobe.models.source import ModelSource
from unprobe.models.windows import Cut, cut_windows


@dataclass(frozen=True)
class Passage:
    """One input to the model. Each array has one entry a token."""

    sentence: int
    ids: np.ndarray
    word: np.ndarray
    """The row of the token's word or text in its split, or -1 for a token that has none and is never edited."""
    counted: np.ndarray
    """Whether the token is fitted on or scored here, rather than being a control token or only context."""


@dataclass(frozen=True)
class Reader:
    """`level` is the corpus's. With `classifies`, the model has its own classifier as its head."""

    source: ModelSource
    verbatim: bool = False
    level: str = "word"
    classifies: bool = False

    @property
    def head(self) -> str:
        """What the model predicts: "masked" or "next" tokens, or a class for a "sequence" or for each "token"."""
        return self.source.classifier_kind() or "" if self.classifies else self.source.language_model_kind()

    @property
    def predicts_next(self) -> bool:
        return self.head == "next"


class Cutter:
    """It needs only the tokenizer."""

    def __init__(self, reader: Reader) -> None:
        self.level, self.head = reader.level, reader.head
        self.tokenizer = reader.source.tokenizer(reader.verbatim)
        # A decoder's first position is an outlier that attention leans on. A beginning-of-text token takes that role.
        self.splitter = Splitter(self.tokenizer, self.head == "next", reader.verbatim)
        self.window = reader.source.window_size(self.tokenizer)

    def cut(self, sentences: Sequence[Sequence[str]]) -> Cut:
        cut = cut_windows(sentences, self.splitter, self.window, "mean", self.level)
        if self.head != "sequence":
            return cut
        notes = [
            note.replace("encoded in overlapping windows", "of which the classifier gets the start")
            for note in cut.notes
        ]
        return replace(cut, notes=notes)

    def passages(self, sentences: Sequence[Sequence[str]], chosen: Sequence[int]) -> list[Passage]:
        """The chosen sentences of a split, numbered from 0."""
        starts, windows = np.cumsum([0, *map(len, sentences)]), self.cut([sentences[at] for at in chosen]).windows
        passages = [
            [
                Passage(number, w.ids, np.where(w.word < 0, -1, w.word + starts[at]), w.pooled >= 0)
                for w in windows[number]
            ]
            for number, at in enumerate(chosen)
        ]
        return [self._as_one(own[0]) for own in passages] if self.head == "sequence" else list(chain(*passages))

    def _as_one(self, opening: Passage) -> Passage:
        """A classifier of texts decides at a control token, so that has its text's label like any other."""
        word = opening.word if self.level == "word" else np.full_like(opening.word, opening.word.max())
        return replace(opening, word=word, counted=word >= 0)
