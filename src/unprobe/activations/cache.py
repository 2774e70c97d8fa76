"""The activation cache: one folder an encoded corpus, with a manifest and one `.npy` file a layer.

Each file has a checksum beside it. One with none, as release 1 wrote them, is encoded again.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired

import numpy as np
import xxhash
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from unprobe.arrays import write_blocks
from unprobe.errors import UnprobeError
from unprobe.storage import cache_root, check_version, matches_checksum, with_checksum, write_json, write_text

FORMAT_VERSION = 1


class Manifest(TypedDict):
    """What an entry holds. Release 1 wrote no `unknown_share`, and fewer notes. Release 2's quote words."""

    model: str
    revision: str
    corpus: str
    pooling: str
    storage: str
    rows: dict[str, int]
    width: int
    notes: list[str]
    unknown_share: NotRequired[float]
    has_full_windows: NotRequired[bool]
    quotes_nothing: NotRequired[bool]


_MANIFEST = TypeAdapter(Manifest)


def activations_root(cache: str | Path | None) -> Path:
    return (Path(cache).expanduser() if cache else cache_root()).resolve() / "activations"


def open_whole(path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    """A read-only memmap, or None if the file is absent, cut short or of another shape."""
    try:
        array = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    return array if array.shape == shape else None


def _checksum_file(path: Path) -> Path:
    return path.with_suffix(".xxh128")


def _checksum(path: Path) -> str:
    """It guards against damage, not forgery. SHA-256 would add a fifth to the time of encoding, on some processors."""
    with path.open("rb") as content:
        return hashlib.file_digest(content, xxhash.xxh3_128).hexdigest()


def verified_checksum(path: Path) -> str | None:
    """The checksum of a file that still is as it was written."""
    try:
        stored = _checksum_file(path).read_bytes().strip()
        found = _checksum(path)
    except FileNotFoundError:
        return None
    return found if found.encode() == stored else None


def write_with_checksum(path: Path, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    try:
        write_blocks(path, shape, dtype, blocks)
    except PermissionError:
        # Windows will not replace a file that another run has just written and mapped. That one serves as well.
        if not verified_checksum(path):
            raise
    else:
        write_text(_checksum_file(path), _checksum(path) + "\n")


def require_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        raise UnprobeError(
            f"This run needs {needed / 1e9:.2f} GB in {folder}, and {free / 1e9:.2f} GB is free. "
            "Ask for fewer layers or --storage float16, choose another --cache, or run `unprobe cache --clear`."
        )


@dataclass(frozen=True)
class Entry:
    folder: Path

    def layer_path(self, layer: int) -> Path:
        return self.folder / f"layer-{layer}.npy"

    def checksum(self, layer: int, shape: tuple[int, ...]) -> str | None:
        """None unless the layer's file is whole, and matches its checksum."""
        path = self.layer_path(layer)
        return None if open_whole(path, shape) is None else verified_checksum(path)

    def manifest(self) -> Manifest | None:
        path = self.folder / "manifest.json"
        try:
            manifest = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        check_version(manifest.get("format_version") if isinstance(manifest, dict) else None, FORMAT_VERSION, path)
        try:
            return _MANIFEST.validate_python(manifest, strict=True) if matches_checksum(manifest) else None
        except ValidationError:
            return None

    def describe(self, manifest: Manifest) -> None:
        write_json(
            self.folder / "manifest.json", with_checksum({"format_version": FORMAT_VERSION, **manifest}), indent=2
        )

    def layers(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("layer-")) for path in self.folder.glob("layer-*.npy"))

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*.npy"))


def entries(cache: str | Path | None) -> list[Entry]:
    """Only folders named as we name them, so that clearing never touches anything else."""
    folders = sorted(activations_root(cache).glob("*"))
    return [Entry(folder) for folder in folders if folder.is_dir() and re.fullmatch("[0-9a-f]{24}", folder.name)]
