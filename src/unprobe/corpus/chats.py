"""Chats in a table's cells, as they are published, and the one JSON text that a corpus holds for each."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from unprobe.corpus.table import Table, is_missing, with_numbers

TOOLS = "tools"
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}
_WRITTEN_OUT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value|name|tool_calls)["']\s*:""")

Message = dict[str, Any]


def holds_chats(cells: list[Any]) -> bool:
    return any(map(_is_chat, cells))


def _is_chat(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_WRITTEN_OUT.match(cell) and re.search(r"""["'](role|from)["']\s*:""", cell))
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict) and bool({"role", "from"} & set(cell[0]))


def chat_in(table: Table, row: int, column: str) -> str:
    """A JSON list of messages or, where the row has tools, an object with `messages` and `tools`."""
    turns = _parsed(table.columns[column][row])
    if not (isinstance(turns, list) and turns and all(isinstance(turn, dict) for turn in turns)):
        raise table.fault(row, f"{column} is not a list of messages, each with a role and its content.")
    messages = [_message(table, row, turn) for turn in turns]
    tools = _parsed(table.columns[TOOLS][row]) if TOOLS in table.columns else None
    if is_missing(tools) or tools == []:
        return json.dumps(messages, ensure_ascii=False, default=str)
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise table.fault(row, f"{TOOLS} is not a list of the tools' schemas. If it is a label, rename the column.")
    return json.dumps({"messages": messages, TOOLS: tools}, ensure_ascii=False, default=str)


def users_turn(text: str) -> str:
    """A chat of that one message."""
    return json.dumps([{"content": text, "role": "user"}], ensure_ascii=False)


def messages_in(chat: str) -> list[Message]:
    parsed = json.loads(chat)
    return parsed["messages"] if isinstance(parsed, dict) else parsed


def words_said(chat: str, roles: Collection[str] | None = None) -> str:
    """The texts of a chat's messages, or of those with these roles, with no markup."""
    contents = (turn.get("content") or "" for turn in messages_in(chat) if not roles or turn["role"] in roles)
    return "\n".join(each if isinstance(each, str) else " ".join(part["text"] for part in each) for each in contents)


def _parsed(cell: Any) -> Any:
    """A text may be JSON, or a list as pandas writes one to CSV. Any other stays a text."""
    if not isinstance(cell, str):
        return with_numbers(cell)
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # NumPy prints its items with line breaks in the place of commas.
        return ast.literal_eval(cell.strip().replace("}\n {", "}, {"))
    return cell


def _message(table: Table, row: int, turn: Message) -> Message:
    if "role" not in turn and isinstance(speaker := turn.get("from"), str):
        turn = {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": turn.get("value")}
    # Parquet gives every message the fields of any.
    message = {key: value for key, value in turn.items() if value is not None or key == "content"}
    content = message.get("content")
    if not isinstance(message.get("role"), str) or not isinstance(content, str | list | None):
        raise table.fault(row, "a message needs a role and a text as its content.")
    if content is None and not message.get("tool_calls"):
        raise table.fault(row, "a message needs a role and a text as its content, unless it calls a tool.")
    for part in content if isinstance(content, list) else ():
        if not (isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)):
            kind = part.get("type") if isinstance(part, dict) else type(part).__name__
            raise table.fault(row, f"a message has a part that is no text, but {kind!r:.30}. Only texts are read.")
    # The order of these two means nothing, so it must not change the corpus's fingerprint.
    return dict(sorted(message.items())) if message.keys() == {"role", "content"} else message
