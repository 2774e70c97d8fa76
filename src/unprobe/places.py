"""Naming a file in what gets shared, without giving away where it is.

The folder becomes a key, as in `<3fa2c1d09b7e>/reviews.csv`, and only the user's own state folder says which it is.
"""

import os
import re
from pathlib import Path

from unprobe.storage import digest, write_text

_HIDDEN = re.compile(r"<([0-9a-f]{12})>/(.+)", re.DOTALL)


def _places() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "unprobe" / "places"


def hidden(path: str) -> str:
    """Any name that is no absolute path, such as a hub model's, is unchanged."""
    if not (place := Path(path)).is_absolute():
        return path
    key = digest(str(place.parent))[:12]
    if not (_places() / key).exists():
        write_text(_places() / key, str(place.parent))
    return f"<{key}>/{place.name}"


def revealed(name: str) -> str:
    """Undo `hidden`, if this account knows the folder."""
    if (found := _HIDDEN.fullmatch(name)) and (known := _places() / found[1]).is_file():
        return str(Path(known.read_text(encoding="utf-8"), found[2]))
    return name


def is_hidden(name: str) -> bool:
    return _HIDDEN.fullmatch(name) is not None
