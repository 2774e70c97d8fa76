"""Rows as a reader would want to see them."""

from collections.abc import Sequence

import numpy as np

from unprobe.corpus.corpus import Corpus, has_text, plain_texts, spans_in
from unprobe.corpus.relations import SIDE, Spans
from unprobe.corpus.wording import clip

LONGEST = 1000
CONTEXT = 200
"""Characters before the first span."""


def quoted_rows(corpus: Corpus, rows: Sequence[int]) -> list[str]:
    """`rows` count through train, dev and test. A word or a span stands in brackets within its text."""
    if not (rows and has_text(corpus)):
        return []
    if corpus.level == "word":
        sentences = [words for split in corpus.splits for words in corpus.sentences(split)]
        starts = np.cumsum([0, *map(len, sentences)])
        homes = np.searchsorted(starts, rows, side="right") - 1
        texts = [_word_in(sentences[home], row - starts[home]) for row, home in zip(rows, homes, strict=True)]
    elif corpus.level == "span":
        spans = spans_in(corpus)
        texts = [_spans_in(*spans[row]) for row in rows]
    else:
        whole = plain_texts(corpus)
        texts = [whole[row].replace(SIDE, " ‖ ") for row in rows]
    return [clip(text, LONGEST) for text in texts]


def _word_in(words: Sequence[str], position: int) -> str:
    start = sum(len(word) + 1 for word in words[:position])
    return _spans_in(" ".join(words), ((start, start + len(words[position])),))


def _spans_in(text: str, spans: Spans) -> str:
    first = min(start for start, _ in spans)
    marks = [(start, "⟦") for start, _ in spans] + [(stop, "⟧") for _, stop in spans]
    for place, mark in sorted(marks, key=lambda each: (-each[0], each[1])):
        text = text[:place] + mark + text[place:]
    return text if first <= CONTEXT else f"...{text[first - CONTEXT :]}"
