"""Finding the words among a text's tokens, from their ids alone."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from unprobe.corpus.words import WORD

_BROKEN = "\N{REPLACEMENT CHARACTER}"
"""What a token decodes to when it holds only part of a character."""

MOST_BYTES = 32
"""Tokens that each end inside a character can follow each other, but not for long."""


def word_spans(ids: Sequence[int], tokenizer: Any) -> list[range]:
    """The tokens of each word. Each mark, special token and character of an unspaced script is a word by itself."""
    controls, spans = set(tokenizer.all_special_ids), list[range]()
    for earlier, later in pairwise([None, *_whole_characters(ids, tokenizer)]):
        assert later is not None
        tokens = ids[earlier.start : later.stop] if earlier else []
        if earlier and controls.isdisjoint(tokens) and _is_one_word(tokens, len(earlier), tokenizer):
            spans[-1] = range(spans[-1].start, later.stop)
        else:
            spans.append(later)
    return spans


def _whole_characters(ids: Sequence[int], tokenizer: Any) -> Iterator[range]:
    """The shortest runs of tokens that end where a character does. A byte-level token can end inside one."""
    start = 0
    while start < len(ids):
        stops = range(start + 1, min(start + MOST_BYTES, len(ids)) + 1)
        stop = next((at for at in stops if not _text(ids[start:at], tokenizer).endswith(_BROKEN)), start + 1)
        yield range(start, stop)
        start = stop


def _is_one_word(tokens: Sequence[int], cut: int, tokenizer: Any) -> bool:
    """Whether a word runs across the cut."""
    head, both = _text(tokens[:cut], tokenizer), _text(tokens, tokenizer)
    if not head.strip() or not both.startswith(head):
        return True
    return any(word.start() < len(head) < word.end() for word in WORD.finditer(both))


def tokens_of(words: Collection[str], ids: Sequence[int], tokenizer: Any) -> np.ndarray:
    """Whether each token is part of one of these words or phrases, whole and in any case. Shape (tokens,)."""
    # As the tokenizer gives them back, which may be without their accents.
    wanted = {_bare(_text(tokenizer(word, add_special_tokens=False)["input_ids"], tokenizer)) for word in words} - {""}
    spans, chosen = word_spans(ids, tokenizer), np.zeros(len(ids), bool)
    texts = [_bare(_text(ids[span.start : span.stop], tokenizer)) for span in spans]
    for first in (at for at, text in enumerate(texts) if text):
        so_far = ""
        for span, text in zip(spans[first:], texts[first:], strict=True):
            so_far += text
            if so_far in wanted and text:
                chosen[spans[first].start : span.stop] = True
            if not any(word.startswith(so_far) for word in wanted):
                break
    return chosen


def _text(ids: Sequence[int], tokenizer: Any) -> str:
    return tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)


def _bare(text: str) -> str:
    return "".join(text.split()).casefold()
