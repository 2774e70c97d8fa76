"""The token types that a tokenizer gives one text, or a pair, worked out from the ids alone."""

from itertools import groupby
from typing import Any

import numpy as np


class TokenTypes:
    """A verbatim text that has the tokenizer's separator in it is a pair.

    Attributes:
        separator: What stands between the texts of a pair, as it is written. It is empty if pairs have one type.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._single, self._pair = (_template(tokenizer, *texts) for texts in (["a"], ["a", "a"]))
        texts = [at for at, (ids, _) in enumerate(self._pair) if not ids]
        self._middle = list(self._pair[texts[0] + 1][0]) if len(texts) == 2 and _has_types(self._pair) else []
        self.separator: str = "".join(tokenizer.convert_ids_to_tokens(self._middle))

    @property
    def are_used(self) -> bool:
        return bool(self._middle) or _has_types(self._single)

    def of(self, ids: np.ndarray) -> np.ndarray:
        """`ids` has the special tokens round the text."""
        before, after = len(self._single[0][0]), len(self._single[-1][0])
        width, stop = len(self._middle), len(ids) - after
        starts = range(before + 1, stop - width) if width else ()
        middle = next((at for at in starts if ids[at : at + width].tolist() == self._middle), None)
        if middle is None:
            return _filled(self._single, [stop - before])
        return _filled(self._pair, [middle - before, stop - middle - width])


Template = list[tuple[tuple[int, ...], list[int]]]
"""Runs of special tokens, each with its ids and types. A text has no ids here, and one type."""


def _template(tokenizer: Any, *texts: str) -> Template:
    framed = tokenizer(*texts, return_special_tokens_mask=True)
    types = framed.get("token_type_ids") or [0] * len(framed["input_ids"])
    template: Template = []
    tokens = zip(framed["special_tokens_mask"], framed["input_ids"], types, strict=True)
    for is_special, run in groupby(tokens, key=lambda token: token[0]):
        _, ids, own = zip(*run, strict=True)
        template.append((ids, list(own)) if is_special else ((), [own[0]]))
    return template


def _has_types(template: Template) -> bool:
    return any(any(types) for _, types in template)


def _filled(template: Template, lengths: list[int]) -> np.ndarray:
    remaining = iter(lengths)
    return np.concatenate([types if ids else types * next(remaining) for ids, types in template])
