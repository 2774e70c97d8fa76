"""Finding the words among a text's tokens, from their ids alone."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

_BROKEN = "\N{REPLACEMENT CHARACTER}"
"""What a token decodes to when it holds only part of a character."""


def word_spans(ids: Sequence[int], tokenizer: Any) -> list[range]:
    """The tokens of each word. Each mark, and each control token, is a word by itself."""
    controls = set(tokenizer.all_special_ids)

    def continues(earlier: int, later: int) -> bool:
        head, both = (_text(tokens, tokenizer) for tokens in ([earlier], [earlier, later]))
        if not controls.isdisjoint((earlier, later)):
            return False
        if not both.startswith(head):
            return True
        return all(letter.isalnum() or letter == _BROKEN for letter in (head[-1:], both[len(head) :][:1]))

    starts = [at for at in range(len(ids)) if not (at and continues(ids[at - 1], ids[at]))]
    return [range(start, stop) for start, stop in pairwise([*starts, len(ids)])]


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
