"""Files that are either whole or absent, the keys that name them, and where they live."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError

_A_DAY = 24 * 3600


def cache_root() -> Path:
    """`$UNPROBE_CACHE`, or `unprobe` in the user's cache folder."""
    if chosen := os.environ.get("UNPROBE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unprobe"


def digest(value: Any) -> str:
    """A stable key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_checksum(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _scratch_prefix(path: Path) -> str:
    return f".partial-{digest(path.name)[:8]}-"


def scratch_for(path: Path) -> Path:
    """A hidden name beside it, for a file or folder that is still being written."""
    return path.with_name(f"{_scratch_prefix(path)}{uuid.uuid4().hex}{path.suffix}")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes.

    Locks cannot be trusted on NFS, so concurrent writers each get their own scratch file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_for(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers_of(out: Path) -> None:
    """What a killed command left in writing `out`. Its neighbours may be another command's, which is still at work."""
    remove_leftovers(out.parent, prefix=_scratch_prefix(out))
    remove_leftovers(out.parent, older_than=_A_DAY)


def remove_leftovers(folder: Path, older_than: float = 0, prefix: str = ".partial-") -> None:
    """Delete the scratch files and folders of writers that were killed, if untouched for that many seconds."""
    for path in list(folder.glob(f"{prefix}*")):
        with suppress(OSError):
            if older_than and time.time() - path.stat().st_mtime < older_than:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")


def with_checksum(content: Mapping[str, object]) -> dict[str, object]:
    """No schema can tell that a digit has changed."""
    return {**content, "checksum": digest(content)}


def matches_checksum(content: Mapping[str, Any]) -> bool:
    """True too of what has none, as earlier releases wrote it."""
    found = digest({key: value for key, value in content.items() if key != "checksum"})
    return content.get("checksum", found) == found


def check_version(found: Any, supported: int, source: object) -> None:
    """Refuse a stored format that this release cannot know."""
    if not (str(found).isascii() and str(found).isdigit()):
        raise UnprobeError(f"{source} has no format version, so it was not written by unprobe.")
    if int(found) > supported:
        raise UnprobeError(
            f"{source} has format version {found}, and this unprobe reads up to {supported}. Upgrade unprobe."
        )
