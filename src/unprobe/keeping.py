"""The one large thing, a model or a layer's vectors, that a process keeps from job to job."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Kept = TypeVar("Kept")
_slot: dict[Hashable, Any] = {}
_lock = threading.RLock()


def kept(key: Hashable, make: Callable[[], Kept]) -> Kept:
    """Whatever else was kept goes before this is made, so that a device never has to hold both."""
    with _lock:
        if key not in _slot:
            _slot.clear()
            _slot[key] = make()
        return _slot[key]


def let_go() -> None:
    with _lock:
        _slot.clear()
