"""Turning words into a model's subwords, so that every word has at least one and none is a special token unasked."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

SPACE_MARKERS = ("\N{LOWER ONE EIGHTH BLOCK}", "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}")


class Splitter:
    """A tokenizer, applied to one word at a time.

    Attributes:
        prefix, suffix: The special tokens that the model expects around a text.
        markers: Subwords that only mark a space, and say nothing of the word.
        unknown: The subword for what the vocabulary lacks. A byte-level tokenizer lacks nothing, and has None.
    """

    def __init__(self, tokenizer: Any, bos: bool = False, verbatim: bool = False) -> None:
        self._tokenizer, self._verbatim = tokenizer, verbatim
        flagged = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._controls = flagged | set(tokenizer.all_special_ids)
        names = sorted(filter(None, tokenizer.convert_ids_to_tokens(sorted(self._controls))), key=len, reverse=True)
        self._control_names = re.compile("|".join(map(re.escape, names)) or "(?!)")
        stands_in = tokenizer.unk_token_id in (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.unknown: int | None = None if stands_in else tokenizer.unk_token_id
        self._controls.discard(tokenizer.unk_token_id)
        vocabulary = tokenizer.get_vocab()
        self.markers = {vocabulary[marker] for marker in SPACE_MARKERS if marker in vocabulary}

        first, plain, spaced, both = self.ids(["a", "dog", " dog", "a dog"])
        # Byte-level tokenizers mark a word's start only when it is given with its space.
        self._lead = " " if both != first + plain and both == first + spaced else ""

        framed = tokenizer("a dog", return_special_tokens_mask=True)
        is_control = framed["special_tokens_mask"]
        start = is_control.index(0)
        self.prefix: list[int] = framed["input_ids"][:start]
        self.suffix: list[int] = framed["input_ids"][start + is_control.count(0) :]
        self._adds_bos = bos and not self.prefix
        if self._adds_bos:
            self.prefix = [self._opening_token()]
        self.padding: int = tokenizer.pad_token_id or 0
        self.mask: int | None = tokenizer.mask_token_id
        known = tokenizer.unk_token_id is not None
        self._unknown = [tokenizer.unk_token_id] if known else self.ids([self._lead + "\N{REPLACEMENT CHARACTER}"])[0]

    def _opening_token(self) -> int:
        """Whatever stands first takes on the first position's role, so any token that says nothing serves."""
        tokenizer = self._tokenizer
        special = [tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id]
        line_break, full_stop = self.ids(["\n", "."])
        return next(token for token in (*special, *line_break[-1:], *full_stop[-1:], 0) if token is not None)

    def has_own_opening(self, ids: list[int]) -> bool:
        """Whether a text needs no added BOS token, as it begins with a special one. A written-out chat does."""
        return self._adds_bos and len(ids) > 1 and ids[0] in self._controls

    def split(self, words: Iterable[str], whole_texts: bool = False) -> tuple[dict[str, list[int]], set[str]]:
        """Each distinct word's subwords, and the words that had none and became the unknown token."""
        distinct = list(dict.fromkeys(words))
        lead = "" if whole_texts else self._lead
        subwords, vanished = {}, set()
        texts = [word if self._verbatim and self._control_names.match(word) else lead + word for word in distinct]
        for word, ids in zip(distinct, self.ids(texts), strict=True):
            # A text of blanks alone is still a text, to a tokenizer that has subwords for them.
            if self.markers.issuperset(ids) and not (ids and whole_texts and self._verbatim):
                vanished.add(word)
                ids = self._unknown
            elif self._verbatim:
                ids = self._unframed(ids) if whole_texts else ids
            elif not self._controls.isdisjoint(ids):
                ids = [part for subword in ids for part in self._spelt_out(subword)]
            subwords[word] = ids
        return subwords, vanished

    def ids(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"] if texts else []

    @property
    def marks_pairs(self) -> bool:
        """Whether the tokenizer puts a special token between two texts."""
        is_special = self.pair(["a", "a"], 64)[1]
        return bool(is_special[is_special.argmin() : len(is_special) - is_special[::-1].argmin()].any())

    def pair(self, texts: list[str], size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The ids of `tokenizer(a, b)`, which of them it added, and their token types if it gives any."""
        found = self._tokenizer(*texts, truncation=True, max_length=size, return_special_tokens_mask=True)
        types = np.array(found["token_type_ids"], np.int32) if "token_type_ids" in found else None
        return np.array(found["input_ids"], np.int32), np.array(found["special_tokens_mask"], bool), types

    def offsets(self, text: str) -> np.ndarray | None:
        """Where each of the `ids` of a text starts and stops in it, shape (tokens, 2), if the tokenizer can say."""
        if not getattr(self._tokenizer, "is_fast", False):
            return None
        found = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return np.array(found["offset_mapping"], int).reshape(-1, 2)

    def spelt(self, ids: list[int]) -> list[str]:
        """Each token by itself, as text."""
        return [self._tokenizer.decode([each], clean_up_tokenization_spaces=False) for each in ids]

    def controls_spelt_in(self, text: str) -> list[str]:
        """The names of special tokens in `text` that the model gets as plain text."""
        return [] if self._verbatim else self.controls_named_in(text)

    def controls_named_in(self, text: str) -> list[str]:
        return self._control_names.findall(text)

    def _unframed(self, ids: list[int]) -> list[int]:
        """Every input gets the prefix and the suffix, and a templated text that has them must not get them twice."""
        start = len(self.prefix) if ids[: len(self.prefix)] == self.prefix else 0
        stop = len(ids) - len(self.suffix) if ids[len(ids) - len(self.suffix) :] == self.suffix else len(ids)
        return ids[start:stop] or ids

    def _spelt_out(self, subword: int) -> list[int]:
        """SentencePiece matches `</s>` as a vocabulary entry even when told to treat it as text."""
        if subword not in self._controls:
            return [subword]
        letters = self._tokenizer.convert_tokens_to_ids(list(self._tokenizer.convert_ids_to_tokens(subword)))
        return [self._unknown[0] if letter is None else letter for letter in letters]
