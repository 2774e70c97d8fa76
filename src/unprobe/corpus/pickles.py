"""The paper's pandas pickles, read without running pandas, NumPy or anything else that they name."""

import io
import pickle
from typing import Any


class _Inert:
    """Stands in for every name, and only records what the real one would have been given."""

    state: Any

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return _Inert


def read_frame(data: bytes) -> list[dict[str, Any]]:
    """The rows of the frame's object columns. Only for bytes whose checksum is known: the layout is taken on trust."""
    blocks, (columns, _) = _Unpickler(io.BytesIO(data)).load().state["_mgr"].arguments
    values, placement = blocks[0].arguments
    names = columns.arguments[1]["data"].state[-1][slice(*placement.arguments)]
    _, (_, length), _, _, cells = values.state
    return [dict(zip(names, cells[row::length], strict=True)) for row in range(length)]
