"""How a model with a head is shown sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from unprobe.corpus.relations import SIDE
from unprobe.models.heads.head_token import HeadInput
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import is_decoder
from unprobe.models.spec import RESIDUAL, Component
from unprobe.models.tokens.subwords import Splitter
from unprobe.models.tokens.windows import PAIR_SEPARATOR, Cut, cut_windows


@dataclass(frozen=True)
class Passage:
    """One input to the model. Each array has one entry a token."""

    sentence: int
    ids: np.ndarray
    word: np.ndarray
    """The row of the token's word or text in its split, or -1 for a token that has none and is never edited."""
    counted: np.ndarray
    """Whether the token is fitted on or scored here, rather than being a special token or only context."""
    head: int | None = None
    """The token that a classifier's head reads, if that is one alone and has the text's label."""
    masks: tuple[int, ...] = ()
    """The mask tokens, which are those that a masked language model's head reads."""

    @property
    def is_head(self) -> np.ndarray:
        positions = np.arange(len(self.ids))
        return np.isin(positions, self.masks) if self.masks else positions == self.head


@dataclass(frozen=True)
class Reader:
    """`level` is the corpus's. With `classifies`, the model has its own classifier as its head.

    `sample` has a few of the corpus's sentences, on which the model is checked against its library's own call.
    `site` is where in a block it is edited.
    """

    source: ModelSource
    verbatim: bool = False
    level: str = "word"
    classifies: bool = False
    sample: tuple[tuple[str, ...], ...] = ()
    site: Component = RESIDUAL

    @property
    def head(self) -> str:
        """What the model predicts: "masked" or "next" tokens, or a class for a "sequence" or for each "token"."""
        return self.source.classifier_kind() or "" if self.classifies else self.source.language_model_kind()

    @property
    def predicts_next(self) -> bool:
        return self.head == "next"


class PassageTokenizer:
    """It needs only the tokenizer. A classifier fills in `head_input`, once that has been measured."""

    def __init__(self, reader: Reader) -> None:
        self.level, self.head = reader.level, reader.head
        self.tokenizer = reader.source.tokenizer(reader.verbatim)
        # A decoder's first position is an outlier that attention leans on. A beginning-of-text token takes that role.
        self.splitter = Splitter(self.tokenizer, self.head == "next", reader.verbatim)
        self.window = reader.source.window_size(self.tokenizer)
        self.frames_pairs = not is_decoder(reader.source.config()) and self.splitter.marks_pairs
        self.head_input: HeadInput | None = None
        # A classifier gets no BOS token that it was not trained with, so its outlier may be a token of the text.
        self._opens_with_outlier = reader.classifies and is_decoder(reader.source.config())

    def is_as_tokenized(self, words: Sequence[str]) -> bool:
        """Whether the model gets what the tokenizer gives. Notes tell of the texts where it does not."""
        if SIDE in words[0] and self.frames_pairs:
            return True
        words = [word.replace(SIDE, PAIR_SEPARATOR) for word in words]
        _, vanished = self.splitter.split(words, whole_texts=self.level != "word")
        if vanished or any(map(self.splitter.controls_spelt_in, words)):
            return False
        if self.splitter.ids([words[0]])[0][:1] == self.splitter.prefix[:1]:
            return False
        is_long = len(self.passages([words], [0])[0].ids) == self.window
        return not (is_long and (self.head == "token" or any(map(self.splitter.controls_named_in, words))))

    def editable(self, passage: Passage) -> np.ndarray:
        """A mask of the tokens that an eraser may be fitted on, and may edit."""
        editable = passage.word >= 0
        if self._opens_with_outlier:
            if passage.head is not None:
                editable[passage.head + 1 :] = False
            editable[0] &= not editable[1:].any()
        return editable

    def cut(self, sentences: Sequence[Sequence[str]]) -> Cut:
        keeps_end = self.head == "sequence" and self.level != "word" and self.tokenizer.truncation_side == "left"
        cut = cut_windows(
            sentences,
            self.splitter,
            self.window,
            "last" if keeps_end else "mean",
            self.level,
            frames_pairs=self.frames_pairs,
        )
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
        """A classifier of texts decides at a special token, so that has its text's label like any other."""
        if self.level == "word":
            return replace(opening, counted=opening.word >= 0)
        word = np.full_like(opening.word, opening.word.max())
        head = self.head_input.position(opening.ids) if self.head_input else None
        return replace(opening, word=word, counted=word >= 0, head=head)
