"""Conversations, written out by the model's own chat template."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError

from unprobe.corpus.wording import clip
from unprobe.errors import UnprobeError
from unprobe.models.pieces import Splitter

STAND_INS = ("a", "7")
"""Two contents that share no token, so that whatever a chat shares with both is the template's."""
TEMPLATE_DATE = datetime(2024, 7, 26)
"""For a template that writes today's date. It is the one that Llama 3's own templates fall back on."""
_DATE_CALL = re.compile(r"""strftime_now\s*\(\s*(["'])([^"']*)\1\s*\)""")

Turns = list[dict[str, str]]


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
        self._conversations: list[Turns] = [json.loads(chat) for chat in chats]
        self.texts = [self._written(turns) for turns in self._conversations]
        self.splitter = Splitter(tokenizer, verbatim=True)
        # The template writes every control token that the model expects.
        self.splitter.prefix, self.splitter.suffix = [], []

    def _written(self, turns: Turns) -> str:
        try:
            return templated(self._tokenizer, turns, tokenize=False)
        except (TemplateError, TypeError, ValueError) as error:
            raise UnprobeError(f"The chat template of {self._model!r} refuses a conversation: {error}") from None

    @property
    def notes(self) -> list[str]:
        named_in = self.splitter.controls_named_in
        naming = sum(any(named_in(turn["content"]) for turn in turns) for turns in self._conversations)
        note = f"Conversations whose messages name control tokens, which the model got as those tokens: {naming:,}."
        notes = [note] if naming else []
        if "strftime_now" in str(self._tokenizer.chat_template):
            notes.append(f"The chat template writes the date, and was told that it is {TEMPLATE_DATE:%Y-%m-%d}.")
        return notes

    def last_turns(self, from_position: int) -> dict[str, range]:
        """For each text, the positions of the tokens that its last message's content gave."""
        found = {}
        for text, (*earlier, last) in dict(zip(self.texts, self._conversations, strict=True)).items():
            others = [self._written([*earlier, last | {"content": content}]) for content in STAND_INS]
            ids = self.splitter.ids([text, *others])
            opening, closing = _shared_start(ids), _shared_start([each[::-1] for each in ids])
            if not (span := range(max(opening, from_position), len(ids[0]) - closing)):
                raise UnprobeError(
                    f"The last turn of a conversation has no tokens to take the mean of ({clip(text[-200:])!r}). "
                    "Remove it, or use --pooling last."
                )
            found[text] = span
        return found


def _shared_start(lists: Sequence[Sequence[int]]) -> int:
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*lists, strict=False))))
