"""Conversations, written out by the model's own chat template."""

import json
from typing import Any

from jinja2 import TemplateError

from unprobe.errors import UnprobeError
from unprobe.models.pieces import Splitter


def templated(chats: list[str], tokenizer: Any, model: str) -> tuple[list[tuple[str, ...]], Splitter, list[str]]:
    """Each chat, given in JSON, as one text; a splitter that gives the template's own tokens for it; and notes."""
    if not tokenizer.chat_template:
        raise UnprobeError(f"The corpus holds conversations, and the model {model!r} has no chat template.")
    conversations = [json.loads(chat) for chat in chats]
    try:
        texts: list[tuple[str, ...]] = [
            (tokenizer.apply_chat_template(turns, tokenize=False),) for turns in conversations
        ]
    except (TemplateError, TypeError, ValueError) as error:
        raise UnprobeError(f"The chat template of {model!r} refuses a conversation: {error}") from None
    splitter = Splitter(tokenizer, verbatim=True)
    # The template writes every control token that the model expects.
    splitter.prefix, splitter.suffix = [], []
    naming = sum(any(splitter.controls_named_in(turn["content"]) for turn in turns) for turns in conversations)
    note = f"Conversations whose messages name control tokens, which the model got as those tokens: {naming:,}."
    return texts, splitter, [note] * bool(naming)
