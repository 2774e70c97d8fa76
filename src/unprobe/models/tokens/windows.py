"""Fitting sentences into a model's window, and saying which tokens stand for which word."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from unprobe.corpus.relations import SIDE
from unprobe.models.spec import TOKENS
from unprobe.models.tokens.subwords import Splitter
from unprobe.models.tokens.warnings import alterations, unknown_share

TOO_LONG = "Sentences longer than the model's"
PAIR_SEPARATOR = "\n"


@dataclass(frozen=True)
class Window:
    """One input to the model. Each array has one entry a token."""

    ids: np.ndarray
    word: np.ndarray
    """The word of the sentence that the token is a subword of, or -1 for a special token."""
    pooled: np.ndarray
    """The word whose vector the token counts toward, or -1. Overlapping windows never count a word twice."""
    types: np.ndarray | None = None
    """Its token types, if it is a pair of texts."""


@dataclass(frozen=True)
class Cut:
    """Each sentence's windows, with notes on whatever the model does not see as written."""

    windows: list[list[Window]]
    notes: list[str]
    unknown_share: float


@dataclass(frozen=True)
class Opening:
    """How a decoder's whole texts begin.

    Attributes:
        first_skips_bos: First pooling takes the token after BOS, whose own state is the same in every text.
        keeps_own: A text that begins with a special token has that in the place of an added BOS.
    """

    first_skips_bos: bool = False
    keeps_own: bool = False


def _overlapping(sizes: list[int], room: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield (start, stop, own_start, own_stop) in words. Windows overlap by half and divide the overlap evenly."""
    ends = np.array([0, *accumulate(sizes)])
    start = own_start = 0
    while True:
        stop = int(np.searchsorted(ends, ends[start] + room, side="right")) - 1
        if stop == len(sizes):
            yield start, stop, own_start, stop
            return
        halfway = int(np.searchsorted(ends, (ends[start] + ends[stop]) // 2))
        following = max(halfway, int(np.searchsorted(ends, ends[stop + 1] - room)), start + 1)
        own_stop = max((following + stop) // 2, own_start)
        if own_stop > own_start:
            yield start, stop, own_start, own_stop
        start, own_start = following, own_stop


def _word_windows(
    words: list[list[int]], prefix: list[int], splitter: Splitter, room: int, pooling: str
) -> list[Window]:
    before, after = [-1] * len(prefix), [-1] * len(splitter.suffix)
    windows = []
    for start, stop, own_start, own_stop in _overlapping([len(subwords) for subwords in words], room):
        owner, pooled = [], []
        for position in range(start, stop):
            subwords = words[position]
            telling = [at for at, subword in enumerate(subwords) if subword not in splitter.markers] or [0]
            chosen = {"mean": range(len(subwords)), "first": telling[:1], "last": telling[-1:]}[pooling]
            owned = own_start <= position < own_stop
            owner += [position] * len(subwords)
            pooled += [position if owned and at in chosen else -1 for at in range(len(subwords))]
        ids = [*prefix, *chain.from_iterable(words[start:stop]), *splitter.suffix]
        windows.append(Window(*(np.array(x, np.int32) for x in (ids, before + owner + after, before + pooled + after))))
    return windows


def _text_windows(
    subwords: list[int], splitter: Splitter, room: int, pooling: str, chosen: np.ndarray | None, opening: Opening
) -> list[Window]:
    """A whole text is one "word": the mean of the `chosen` subwords, or its very first or last token of any kind.

    With the pooling `TOKENS`, each chosen subword is a word by itself. None chooses all.
    """
    prefix = splitter.prefix
    if opening.keeps_own and splitter.has_own_opening(subwords):
        prefix, subwords = subwords[:1], subwords[1:]
    if pooling in ("first", "last"):
        in_view = subwords[:room] if pooling == "first" else subwords[-room:]
        (window,) = _word_windows([in_view], prefix, splitter, room, "mean")
        first = len(prefix) if opening.first_skips_bos else 0
        pooled = np.full_like(window.ids, -1)
        pooled[first if pooling == "first" else -1] = 0
        return [Window(window.ids, window.word, pooled)]
    chosen = np.arange(len(subwords)) if chosen is None else chosen
    rows = np.full(len(subwords), -1, np.int32)
    rows[chosen] = np.arange(len(chosen)) if pooling == TOKENS else 0
    windows = []
    for start, stop, own_start, own_stop in _overlapping([1] * len(subwords), room):
        ids = np.array([*prefix, *subwords[start:stop], *splitter.suffix], np.int32)
        word, pooled, shift = np.full_like(ids, -1), np.full_like(ids, -1), len(prefix) - start
        word[start + shift : stop + shift] = 0
        pooled[own_start + shift : own_stop + shift] = rows[own_start:own_stop]
        if pooled.max() >= 0:
            windows.append(Window(ids, word, pooled))
    return windows


def _pair_window(pair: str, splitter: Splitter, size: int, pooling: str) -> Window:
    """What the tokenizer gives for the two texts. A mean is over the tokens of both."""
    ids, is_special, types = splitter.pair(pair.split(SIDE), size)
    word, pooled = np.where(is_special, -1, 0).astype(np.int32), np.full_like(ids, -1)
    if pooling in ("first", "last"):
        pooled[0 if pooling == "first" else -1] = 0
    else:
        pooled[~is_special] = np.arange((~is_special).sum()) if pooling == TOKENS else 0
    return Window(ids, word, pooled, types)


def rows_in(windows: Sequence[Window]) -> int:
    """How many vectors one sentence's windows give."""
    return 1 + max(int(window.pooled.max()) for window in windows)


def cut_windows(
    sentences: Sequence[Sequence[str]],
    splitter: Splitter,
    size: int,
    pooling: str,
    level: str = "word",
    chosen: Mapping[str, np.ndarray] | None = None,
    opening: Opening | None = None,
    frames_pairs: bool = False,
) -> Cut:
    """`chosen` has, for a whole text of which only some subwords count, their positions.

    With `frames_pairs`, a pair of texts gets the tokenizer's own special tokens. Otherwise a line break joins them.
    """
    as_given, level = sentences, "word" if level == "word" else "sentence"
    if are_pairs := level == "sentence" and any(SIDE in text for (text,) in sentences):
        sentences = [[text.replace(SIDE, PAIR_SEPARATOR)] for (text,) in sentences]
    room = size - len(splitter.prefix) - len(splitter.suffix)
    counts, whole_texts = Counter(chain.from_iterable(sentences)), level == "sentence"
    subwords, vanished = splitter.split(counts, whole_texts)
    share, notes = unknown_share(counts, subwords, splitter, whole_texts)
    notes += alterations(counts, vanished, splitter, whole_texts)
    if level == "word" and (too_long := [word for word, ids in subwords.items() if len(ids) > room]):
        subwords.update({word: subwords[word][:room] for word in too_long})
        notes.append(f"Words longer than a whole window keep their first {room} subwords: {len(too_long)}.")
    if are_pairs and frames_pairs:
        pairs = {text: [_pair_window(text, splitter, size, pooling)] for text in {text for (text,) in as_given}}
        if long := sum(len(pairs[text][0].ids) == size for (text,) in as_given):
            notes.append(
                f"Pairs that fill the model's {size} tokens, so that the longer text may be cut short: {long}."
            )
        return Cut([pairs[text] for (text,) in as_given], notes, share)
    if long := sum(sum(len(subwords[word]) for word in words) > room for words in sentences):
        whole = level == "word" or pooling in ("mean", TOKENS)
        how = "encoded in overlapping windows" if whole else f"represented by their {pooling} window alone"
        notes.append(f"{TOO_LONG} {size} tokens, {how}: {long}.")

    def cut(words: Sequence[str]) -> list[Window]:
        if level == "sentence":
            own = (chosen or {}).get(words[0])
            return _text_windows(subwords[words[0]], splitter, room, pooling, own, opening or Opening())
        return _word_windows([subwords[word] for word in words], splitter.prefix, splitter, room, pooling)

    done = {words: cut(words) for words in dict.fromkeys(map(tuple, sentences))}
    return Cut([done[tuple(words)] for words in sentences], notes, share)
