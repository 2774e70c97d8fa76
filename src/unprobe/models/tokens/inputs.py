"""What a model is given for a corpus: its words, texts or chats, cut into windows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, Literal

import numpy as np

from unprobe.corpus.chats import messages_in, users_turn
from unprobe.corpus.corpus import Corpus, is_chat, places_in_input
from unprobe.corpus.relations import SIDE
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError
from unprobe.models.encoding.own_embedding import has_own_embedding
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import is_decoder
from unprobe.models.sites.checks import sees_ahead
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import TOKENS, ModelSpec
from unprobe.models.tokens.chats import Chats, says_something
from unprobe.models.tokens.subwords import Splitter
from unprobe.models.tokens.windows import PAIR_SEPARATOR, Cut, Opening, Window, cut_windows, rows_in

POOLED: Final = "pooled"
EachToken = bool | Literal["pooled"]
"""True gives a vector for each token that a probe over tokens reads, and `POOLED` for each that a mean takes."""


@dataclass(frozen=True)
class ScoredText:
    """A text as the model sees it, cut at its tokens. `positions` says which of the `tokens` have a score."""

    tokens: list[str]
    positions: np.ndarray


@dataclass(frozen=True)
class Inputs:
    """With `each_token`, nothing is pooled, and each token of a text gives a vector."""

    corpus: Corpus
    spec: ModelSpec
    source: ModelSource
    each_token: EachToken = False

    def __post_init__(self) -> None:
        pooling, name = self.spec.pooling, self.corpus.name
        if pooling == "model" and self.corpus.row_kind != "text":
            raise UnprobeError(
                f"The pooling 'model' embeds whole texts, and {name} has a label for each {self.corpus.row_kind}."
            )
        if self.spec.chat and self.corpus.row_kind != "text":
            raise UnprobeError(
                f"--chat makes a turn of each whole text, and {name} has a label for each {self.corpus.row_kind}."
            )
        if self.is_chat and (pooling == "model" or self.spec.bos):
            raise UnprobeError(
                "A chat template writes its own special tokens: bos and the pooling 'model' do not apply."
            )
        if self.each_token and self.corpus.level != "sentence":
            raise UnprobeError(
                f"A probe over tokens reads whole texts, and {name} has a label for each {self.corpus.row_kind}."
            )
        if self.spec.roles and not self.is_chat:
            raise UnprobeError(f"--roles chooses among the turns of chats, and {name} has none.")

    @property
    def pooling(self) -> str:
        return TOKENS if self.each_token else self.spec.pooling

    @property
    def is_of_last_turn(self) -> bool:
        """Unless roles are named, the mean of a chat is over its last message, and a probe over tokens reads all."""
        return self.is_chat and self.spec.pooling == "mean" and not self.spec.roles and self.each_token is not True

    @property
    def is_mean_of_tokens(self) -> bool:
        """Whether a text's vector is the mean of the very states that `each_token` gives."""
        return self.pooling == "mean" and self.corpus.level == "sentence" and not self.is_of_last_turn

    @property
    def is_chat(self) -> bool:
        return self.spec.chat or is_chat(self.corpus)

    @cached_property
    def bos(self) -> bool | None:
        """The setting, with its default filled in.

        It stays None for a decoder's chats and verbatim texts, which often write their own first token. That one is
        then kept, and never pooled.
        """
        if self.spec.bos is not None:
            return self.spec.bos
        if self.spec.pooling == "model" or not is_decoder(self.source.config()):
            return False
        return None if self.is_chat or self.spec.verbatim else True

    @cached_property
    def _conversations(self) -> list[str]:
        texts = [text for split in self.corpus.splits for (text,) in self.corpus.sentences(split)]
        return texts if is_chat(self.corpus) else list(map(users_turn, texts))

    @cached_property
    def _chats(self) -> Chats:
        return Chats(self._conversations, self.source.tokenizer(verbatim=True), self.source.name)

    def require_roles(self, every_role: bool = False) -> None:
        """Refuse a conversation that would have no token to pool or score, or a role that none has."""
        if not (self.is_chat and (self.spec.roles or self.each_token)):
            return
        spoken = [{turn["role"] for turn in messages_in(chat) if says_something(turn)} for chat in self._conversations]
        present = sorted(set().union(*spoken))
        wanted = self.spec.roles or present
        if every_role and (unknown := [role for role in wanted if role not in present]):
            raise UnprobeError(f"--roles: {self.corpus.name} has no turn of {unknown[0]!r}, only {name_some(present)}.")
        if silent := [at for at, roles in enumerate(spoken) if roles.isdisjoint(wanted)]:
            first = places_in_input(self.corpus)[silent].min() + 1
            raise UnprobeError(
                f"{self.corpus.name} has {count(len(silent), 'conversation')} with no words in a turn of "
                f"{' or '.join(wanted) or 'any role'}, such as number {first}. Its roles are {name_some(present)}."
            )

    @cached_property
    def _chosen(self) -> dict[str, np.ndarray]:
        """For each chat, the positions of the tokens that count, unless that is the template's first or last."""
        if not self.is_chat:
            return {}
        from_position = int(self.bos is None)
        if self.is_of_last_turn:
            return self._chats.last_turns(from_position)
        if not (self.spec.roles or self.each_token):
            return {}
        self.require_roles()
        turns = self._chats.turns(self.spec.roles, from_position)
        if empty := [text for text, positions in turns.items() if not len(positions)]:
            raise UnprobeError(f"The chosen turns of a conversation have no tokens ({empty[0][-60:]!r}). Remove it.")
        part = {"first": slice(1), "last": slice(-1, None)}.get(self.pooling, slice(None))
        return {text: positions[part] for text, positions in turns.items()}

    @cached_property
    def sentences(self) -> list[tuple[str, ...]]:
        """Those of every split, as the tokenizer gets them."""
        if self.is_chat:
            return [(text,) for text in self._chats.texts]
        return [words for split in self.corpus.splits for words in self.corpus.model_words(split)]

    @cached_property
    def _tokenized(self) -> tuple[Cut, Splitter]:
        spec, tokenizer = self.spec, self.source.tokenizer(self.spec.verbatim)
        splitter = self._chats.splitter if self.is_chat else Splitter(tokenizer, self.bos is not False, spec.verbatim)
        opening = Opening(self.bos is not False and is_decoder(self.source.config()), keeps_own=self.bos is None)
        # The first or last of the chosen tokens is the mean of just that one.
        pooling = "mean" if self._chosen and not self.each_token else self.pooling
        size = self.source.window_size(tokenizer)
        level, frames_pairs = self.corpus.level, self._frames_pairs
        return cut_windows(
            self.sentences, splitter, size, pooling, level, self._chosen, opening, frames_pairs
        ), splitter

    @cached_property
    def _frames_pairs(self) -> bool:
        is_for_pairs = self.corpus.row_kind == "pair" and not is_decoder(self.source.config())
        return is_for_pairs and Splitter(self.source.tokenizer()).marks_pairs

    def cut(self, sites: Callable[[], Sites]) -> tuple[Cut, int]:
        """The windows, and the token that pads them. `sites` is called only if the model itself must be asked."""
        cut, splitter = self._tokenized
        notes = [*(self._chats.notes if self.is_chat else []), *cut.notes]
        notes += self._pooling_notes(cut, sites) if self.corpus.level == "sentence" and not self.each_token else []
        return replace(cut, notes=notes), splitter.padding

    @property
    def row_counts(self) -> np.ndarray:
        """How many vectors each sentence gives. With `each_token`, that is its length."""
        return np.array(list(map(rows_in, self._tokenized[0].windows)), np.int64)

    def token_offsets(self) -> Iterator[np.ndarray | None]:
        """With `each_token`, where each of a plain text's vectors starts and stops in it, if the tokenizer can say."""
        cut, splitter = self._tokenized
        for (text,), windows in zip(self.sentences, cut.windows, strict=True):
            (ids,), offsets, scored = splitter.ids([text]), splitter.offsets(text), _scored_ids(windows)
            # A verbatim text may write its own opening token.
            start = next((at for at in (0, 1) if ids[at : at + len(scored)] == scored), None)
            yield None if offsets is None or start is None else offsets[start : start + len(scored)]

    def scored_texts(self) -> Iterator[ScoredText]:
        """With `each_token`, what each of a text's vectors is of."""
        cut, splitter = self._tokenized
        for (text,), windows in zip(self.sentences, cut.windows, strict=True):
            text, scored = text.replace(SIDE, PAIR_SEPARATOR), _scored_ids(windows)
            positions, offsets = self._chosen.get(text, np.arange(len(scored))), splitter.offsets(text)
            if offsets is None or not (self.is_chat or splitter.ids([text]) == [scored]):
                yield ScoredText(splitter.spelt(scored), np.arange(len(scored)))
                continue
            # A character that is split between tokens goes with the first, and a blank with the token after it.
            stops = [*np.maximum.accumulate(offsets[:-1, 1]).tolist(), len(text)]
            yield ScoredText([text[start:stop] for start, stop in zip([0, *stops], stops, strict=False)], positions)

    @property
    def scored_tokens(self) -> str:
        """Which tokens a probe over tokens reads, in words."""
        if not self.is_chat:
            return "each text's own tokens"
        turns = f"the {' and '.join(self.spec.roles)} turns" if self.spec.roles else "every turn"
        return f"the tokens in {turns}, without the template's markup"

    @property
    def pooled_tokens(self) -> str:
        """Which tokens a vector is made of, in words."""
        pooling = self.spec.pooling
        if pooling == "model":
            return "A text's vector is the model's own sentence embedding."
        if self.spec.roles:
            return f"The model sees the whole of each chat. Its vector is the {pooling} of {self.scored_tokens}."
        if self.is_chat:
            tokens = {
                "mean": "the mean over the content tokens of its last message",
                "first": "the first token that the template writes",
                "last": "the last token that the template writes",
            }
            return f"The model sees the whole of each chat. Its vector is {tokens[pooling]}."
        skips_bos = self.bos is not False and is_decoder(self.source.config())
        kind = self.corpus.row_kind
        if self.corpus.level == "word":
            text = f"A word's vector is the {pooling} of its subword tokens."
            text += " An arc's is the word's and then its head's. A root is no arc." if kind == "arc" else ""
        elif self.corpus.level == "span":
            text = f"The model sees each whole text. A span's vector is the {pooling} of the tokens that overlap it."
            text += " A row's is the first span's and then the second's." if kind == "pair of spans" else ""
        elif pooling == "mean":
            text = "A text's vector is the mean over its subword tokens, without special tokens."
        else:
            text = f"A text's vector is that of its {pooling} token{'' if skips_bos else ', special tokens included'}."
        if kind == "pair":
            how = (
                "as its tokenizer frames a pair, with token types"
                if self._frames_pairs
                else "with a line break between"
            )
            text = f"The model sees both texts of a pair as one, {how}. {text}"
        return text + " Each input opens with a BOS token, which is not pooled." if skips_bos else text

    def _pooling_notes(self, cut: Cut, sites: Callable[[], Sites]) -> list[str]:
        """What a user may not expect of how whole texts are pooled."""
        notes = []
        if has_own_embedding(self.source):
            notes.append(
                f"With {self.spec.pooling} pooling, the last layer is not this sentence-transformers model's own "
                "embedding. --pooling model gives that."
            )
        if self.spec.pooling == "first" and not self.spec.roles and not sees_ahead(sites()):
            if len(cut.windows) > 1 and len({w.ids[w.pooled.argmax()] for w, *_ in cut.windows}) == 1:
                raise UnprobeError(
                    f"With first pooling, every vector would be the same: {self.source.name} reads from left to "
                    f"right, and every text of {self.corpus.name} begins with the same token. "
                    "Use --pooling last or mean."
                )
            notes.append("This model reads from left to right, so with first pooling it sees only each first token.")
        return notes


def _scored_ids(windows: list[Window]) -> list[int]:
    return np.concatenate([window.ids[window.pooled >= 0] for window in windows]).tolist()
