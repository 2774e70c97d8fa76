"""Release 1 kept `Projection` here, and the pipelines that its users pickled look for it here."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    return getattr(import_module("unprobe.edits.projection"), name)
