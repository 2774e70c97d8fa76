"""Conversations, written out by the model's own chat template."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jinja2 import TemplateError
from pydantic import JsonValue

from unprobe.corpus.chats import Message
from unprobe.errors import UnprobeError
from unprobe.models.tokens.subwords import Splitter

STAND_INS = ("a", "7")
"""Two contents that share no token, so that whatever a chat shares with both is the template's."""
TEMPLATE_DATE = datetime(2024, 7, 26)
"""For a template that writes today's date. It is the one that Llama 3's own templates fall back on."""
_DATE_CALL = re.compile(r"""strftime_now\s*\(\s*(["'])([^"']*)\1\s*\)""")

Turns = list[Message]


class _Chat(NamedTuple):
    messages: Turns
    tools: list[JsonValue] | None = None

    def with_message(self, at: int, message: Message) -> "_Chat":
        return self._replace(messages=[*self.messages[:at], message, *self.messages[at + 1 :]])


def templated(tokenizer: Any, turns: Turns, **options: Any) -> Any:
    """What `apply_chat_template` gives, and the same on any day."""
    # A template takes no function from outside, so the date is written into it.
    template = _DATE_CALL.sub(lambda call: json.dumps(TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template())
    if re.search(r"strftime_now\s*\(", template):
        raise UnprobeError("The chat template works out how to write today's date, so its vectors would change daily.")
    return tokenizer.apply_chat_template(turns, chat_template=template, **options)


class Chats:
    """Each chat is given in JSON.

    Attributes:
        texts: Each chat as one text.
        splitter: Gives the template's own tokens for such a text.
    """

    def __init__(self, chats: Sequence[str], tokenizer: Any, model: str) -> None:
        if not tokenizer.chat_template:
            raise UnprobeError(f"The texts are to be read as conversations, and {model!r} has no chat template.")
        self._tokenizer, self._model = tokenizer, model
        self._conversations = [self._as_taken(json.loads(chat)) for chat in chats]
        self.texts = list(map(self._written, self._conversations))
        for chat in {_outline(chat): chat for chat in self._conversations}.values():
            self._require_every_message(chat)
        self.splitter = Splitter(tokenizer, verbatim=True)
        # The template writes every special token that the model expects.
        self.splitter.prefix, self.splitter.suffix = [], []

    def _as_taken(self, stored: Any) -> _Chat:
        chat = _Chat(**stored) if isinstance(stored, dict) else _Chat(stored)
        if not any(isinstance(turn.get("content"), list) for turn in chat.messages) or self._takes_parts:
            return chat
        joined = [
            turn | {"content": _text_of(turn)} if isinstance(turn.get("content"), list) else turn
            for turn in chat.messages
        ]
        return chat._replace(messages=joined)

    @cached_property
    def _takes_parts(self) -> bool:
        """A text model's template fails on a list of parts, or prints it as Python would."""
        plain, in_parts = (
            _Chat([{"role": "user", "content": each}]) for each in ("a", [{"type": "text", "text": "a"}])
        )
        try:
            return self._written(in_parts) == self._written(plain)
        except UnprobeError:
            return False

    def _written(self, chat: _Chat) -> str:
        try:
            return templated(self._tokenizer, chat.messages, tools=chat.tools, tokenize=False)
        except (TemplateError, TypeError, ValueError) as error:
            raise UnprobeError(f"The chat template of {self._model!r} refuses a conversation: {error}") from None

    def _require_every_message(self, chat: _Chat) -> None:
        """The model sees a message's content, or its tool call, if the text changes with it."""
        whole = self._written(chat)
        for at, turn in enumerate(chat.messages):
            changed = {"message": _with_content(turn, f"a{_text_of(turn)}7")} if _text_of(turn).strip() else {}
            if turn.get("tool_calls"):
                changed["tool call"] = turn | {"tool_calls": _calling(turn["tool_calls"], "a7")}
            for what, other in changed.items():
                if self._written(chat.with_message(at, other)) == whole:
                    raise UnprobeError(
                        f"The chat template of {self._model!r} leaves out a {what} with the role {turn['role']!r:.30}, "
                        "so the model would not see it. Give it a role that the template knows."
                    )

    @property
    def notes(self) -> list[str]:
        named_in = self.splitter.controls_named_in
        naming = sum(any(named_in(_text_of(turn)) for turn in chat.messages) for chat in self._conversations)
        note = f"Conversations whose messages name special tokens, which the model got as those tokens: {naming:,}."
        notes = [note] if naming else []
        with_tools = next((chat for chat in self._conversations if chat.tools), None)
        if with_tools and self._written(with_tools) == self._written(with_tools._replace(tools=None)):
            notes.append("The chat template has no place for the column tools, so the model does not see those.")
        if "strftime_now" in str(self._tokenizer.chat_template):
            notes.append(f"The chat template writes the date, and was told that it is {TEMPLATE_DATE:%Y-%m-%d}.")
        return notes

    def last_turns(self, from_position: int) -> dict[str, np.ndarray]:
        """For each text, the positions of the tokens that its last message's content gave."""
        found = {}
        for text, chat in dict(zip(self.texts, self._conversations, strict=True)).items():
            *earlier, last = chat.messages
            others = [
                self._written(chat._replace(messages=[*earlier, _with_content(last, each)])) for each in STAND_INS
            ]
            ids = self.splitter.ids([text, *others])
            opening, closing = _shared_start(ids), _shared_start([each[::-1] for each in ids])
            if not len(span := np.arange(max(opening, from_position), len(ids[0]) - closing)):
                raise UnprobeError(
                    f"The last turn of a conversation has no tokens to take the mean of ({text[-60:]!r}). "
                    "Remove it, or use --pooling last."
                )
            found[text] = span
        return found

    def turns(self, roles: Collection[str] | None, from_position: int) -> dict[str, np.ndarray]:
        """For each text, the positions of the tokens of the contents and tool calls of those roles, or of any."""
        found = {}
        for text, chat in dict(zip(self.texts, self._conversations, strict=True)).items():
            if (offsets := self.splitter.offsets(text)) is None:
                raise UnprobeError(
                    f"The tokenizer of {self._model!r} does not say which characters each token is from, so the "
                    "turns of a chat cannot be told apart."
                )
            is_chosen = np.zeros(len(offsets), bool)
            for start, stop in self._characters_of(roles, chat, text):
                is_chosen |= (offsets[:, 0] < stop) & (offsets[:, 1] > start)
            found[text] = from_position + np.flatnonzero(is_chosen[from_position:])
        return found

    def _characters_of(self, roles: Collection[str] | None, chat: _Chat, text: str) -> Iterator[tuple[int, int]]:
        """Where each such message starts and stops in the text: what changes when it says something else."""
        for at, turn in enumerate(chat.messages):
            if says_something(turn) and (not roles or turn["role"] in roles):
                others = (self._written(chat.with_message(at, _saying(turn, each))) for each in STAND_INS)
                letters = [np.frombuffer(each.encode("utf-32-le"), np.uint32) for each in (text, *others)]
                yield _shared_start(letters), len(text) - _shared_start([each[::-1] for each in letters])


def _text_of(turn: Message) -> str:
    content = turn.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def _with_content(turn: Message, text: str) -> Message:
    return turn | {"content": [{"type": "text", "text": text}] if isinstance(turn.get("content"), list) else text}


def says_something(turn: Message) -> bool:
    return bool(_text_of(turn).strip() or turn.get("tool_calls"))


def _saying(turn: Message, text: str) -> Message:
    """With that text for its content, and for the name and the arguments of each tool that it calls."""
    calls = {"tool_calls": _calling(turn["tool_calls"], text)} if turn.get("tool_calls") else {}
    return (_with_content(turn, text) if _text_of(turn).strip() else turn) | calls


def _calling(calls: Any, text: str) -> Any:
    if isinstance(calls, list):
        return [_calling(call, text) for call in calls]
    if not isinstance(calls, dict):
        return calls
    arguments = {text: text} if isinstance(calls.get("arguments"), dict) else json.dumps({text: text})
    stand_ins = {"name": text, "arguments": arguments}
    return {key: stand_ins[key] if key in stand_ins else _calling(value, text) for key, value in calls.items()}


def _outline(chat: _Chat) -> tuple[object, ...]:
    """What a template goes by when it leaves a message out."""
    turns = ((turn["role"], bool(_text_of(turn).strip()), bool(turn.get("tool_calls"))) for turn in chat.messages)
    return (bool(chat.tools), *turns)


def _shared_start(lists: Sequence[Sequence[int] | np.ndarray]) -> int:
    table = np.stack([each[: min(map(len, lists))] for each in lists])
    return int(np.append((table == table[0]).all(axis=0), False).argmin())
