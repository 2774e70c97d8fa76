"""Which tokens of a prompt a probe reads, when the prompt comes as token ids."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError

from unprobe.corpus.chats import Message
from unprobe.errors import UnprobeError
from unprobe.models.tokens.chats import Chats, templated
from unprobe.models.tokens.subwords import Splitter

_MARK = "\N{SNOWMAN}"
_HEADER_TOKENS = 2
"""A message is looked for together with the end of its header, so that a short one is not found inside another."""
_GIVE_CHATS = "Give watch the messages of each prompt, as chats=."


def in_plain_prompt(ids: list[int], splitter: Splitter, keeps_own_opening: bool, tokenizer: Any) -> np.ndarray:
    """All but its opening, which must be the one that the probe's texts had."""
    opening = ids[:1] if keeps_own_opening and splitter.has_own_opening(ids) else splitter.prefix
    if ids[: len(opening)] != opening:
        raise UnprobeError(
            f"The probe was fitted on texts that open with {tokenizer.decode(opening)!r}, and a prompt does not, so "
            "its states would be of another kind. Put that before each prompt."
        )
    return np.arange(len(ids)) >= len(opening)


class ChatPrompts:
    """Prompts that a model's chat template wrote."""

    def __init__(self, tokenizer: Any, model: str) -> None:
        self._tokenizer, self._model = tokenizer, model

    def counted(
        self, prompts: list[list[int]], chats: list[str] | None, roles: Collection[str] | None
    ) -> list[np.ndarray]:
        """Whether each token is of those roles' turns, or of any. Without `chats`, those are told from the prompts."""
        if chats is None:
            chats = [json.dumps(self._messages(ids, wants_system=not roles or "system" in roles)) for ids in prompts]
        written = Chats(chats, self._tokenizer, self._model)
        every, chosen = written.turns(None, 0), written.turns(roles, 0)
        own = zip(prompts, written.texts, written.splitter.ids(written.texts), strict=True)
        return [_found_in(prompt, ids, every[text], chosen[text]) for prompt, text, ids in own]

    def _between(self, *roles: str) -> list[str]:
        """What the template writes before, between and after such turns."""
        turns = [{"role": role, "content": _MARK} for role in roles]
        return templated(self._tokenizer, turns, tokenize=False, add_generation_prompt=True).split(_MARK)

    @cached_property
    def _markup(self) -> re.Pattern[str]:
        names = [name for name in self._tokenizer.get_added_vocab() if name[0] in "<["]
        return re.compile("|".join(map(re.escape, names)) or "(?!)")

    def _messages(self, ids: list[int], wants_system: bool) -> list[Message]:
        """A system's turn, and then a user's and an assistant's by turns. Anything else is refused."""
        text = self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        opening, to_assistant, to_user, _ = self._between("user", "assistant", "user")
        first_header = next(opening[at:] for at in range(len(opening) + 1) if to_user.endswith(opening[at:]))
        before, header, rest = text.partition(first_header or opening)
        if not header or to_assistant not in rest:
            raise UnprobeError(
                "The probe was fitted on chats, and a prompt is not one that awaits an answer. "
                "Write it with apply_chat_template and add_generation_prompt=True."
            )
        turns = [("system", self._system_in(before + header))] if wants_system and before + header != opening else []
        for exchange in rest.split(to_user):
            turns += zip(("user", "assistant"), exchange.split(to_assistant, 1), strict=False)
        if not self._markup.sub("", turns[-1][1]).strip():
            turns.pop()
        if any(self._markup.search(content) for _, content in turns):
            raise UnprobeError(
                f"A prompt has more than plain turns of a system, a user and an assistant. {_GIVE_CHATS}"
            )
        return [{"role": role, "content": content} for role, content in turns]

    def _system_in(self, opening: str) -> str:
        with suppress(TemplateError, ValueError):
            start, stop, _ = self._between("system", "user")
            if opening.startswith(start) and opening.endswith(stop):
                return opening[len(start) : len(opening) - len(stop)]
        raise UnprobeError(f"A prompt's system message cannot be told from what the template writes. {_GIVE_CHATS}")


def _found_in(prompt: list[int], ids: list[int], every: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each message is looked for in turn, since the prompt may differ from the chat's `ids` in a date or its ending."""
    letters, counted, cursor = "".join(map(chr, prompt)), np.zeros(len(prompt), bool), 0
    for run in np.split(every, np.flatnonzero(np.diff(every) > 1) + 1) if len(every) else ():
        header = min(_HEADER_TOKENS, run[0])
        start = letters.find("".join(map(chr, ids[run[0] - header : run[-1] + 1])), max(cursor - header, 0))
        if start < 0:
            raise UnprobeError("A message of a chat is not in its prompt. Are the chats in the order of the prompts?")
        cursor = start + header + len(run)
        counted[start + header : cursor] = np.isin(run, chosen)
    return counted
