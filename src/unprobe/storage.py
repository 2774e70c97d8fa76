"""Files that are either whole or absent, the keys that name them, and where they live."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError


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


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes.

    Locks cannot be trusted on NFS, so concurrent writers each get their own scratch file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(folder: Path, older_than: float = 0) -> None:
    """Delete the scratch files and folders of writers that were killed, if untouched for that many seconds."""
    for path in list(folder.glob(".partial-*")):
        with suppress(OSError):
            if older_than and time.time() - path.stat().st_mtime < older_than:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def require_replaceable(out: Path, inputs: Iterable[Path], force: bool) -> None:
    """No command writes over an input, a run's file or a saved probe. Any other file takes `force`."""
    if not out.exists():
        return
    target = out.resolve()
    for path in (path for path in inputs if path.exists()):
        if out.samefile(path) or (path.is_dir() and path.resolve() in (*target.parents, *out.absolute().parents)):
            raise UnprobeError(f"--out would overwrite {out.name}, which is an input. Choose another.")
    in_run = (folder for folder in target.parents[:2] if (folder / "run.json").exists())
    if any(_is_a_runs_file(target.relative_to(folder)) for folder in in_run):
        raise UnprobeError(f"--out would overwrite {out.name}, which is a file of a run. Choose another.")
    if not force:
        raise UnprobeError(f"{out} already exists. Give --force to replace it.")


def _is_a_runs_file(inside: Path) -> bool:
    return inside.parts[0] in ("results.csv", "tables", "figures", "fitted", "jobs")


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")


def check_version(found: Any, supported: int, source: object) -> None:
    """Refuse a stored format that this release cannot know."""
    if not (str(found).isascii() and str(found).isdigit()):
        raise UnprobeError(f"{source} has no format version, so it was not written by unprobe.")
    if int(found) > supported:
        raise UnprobeError(
            f"{source} has format version {found}, and this unprobe reads up to {supported}. Upgrade unprobe."
        )
