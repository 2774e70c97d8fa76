"""The activation cache: one folder an encoded corpus, with a manifest and one `.npy` file a layer."""

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.errors import UnprobeError
from unprobe.storage import atomic_path, cache_root, check_version, write_json

FORMAT_VERSION = 1


def activations_root(cache: str | Path | None) -> Path:
    return (Path(cache).expanduser() if cache else cache_root()).resolve() / "activations"


def open_whole(path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    """A read-only memmap, or None if the file is absent, cut short or of another shape."""
    try:
        array = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    return array if array.shape == shape else None


def write_blocks(path: Path, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    """Write a `.npy` file in order. Unlike a writable memmap, this meets a full disk with an error, not a crash."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
        )
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype=dtype).tobytes())


def require_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        raise UnprobeError(
            f"The activations need {needed / 1e9:.2f} GB in {folder}, and {free / 1e9:.2f} GB is free. "
            "Ask for fewer layers or --storage float16, choose another --cache, or run `unprobe cache --clear`."
        )


@dataclass(frozen=True)
class Entry:
    folder: Path

    def layer_path(self, layer: int) -> Path:
        return self.folder / f"layer-{layer}.npy"

    def manifest(self) -> dict[str, Any] | None:
        path = self.folder / "manifest.json"
        try:
            manifest = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        check_version(manifest.get("format_version"), FORMAT_VERSION, path)
        return manifest

    def describe(self, **about: Any) -> None:
        write_json(self.folder / "manifest.json", {"format_version": FORMAT_VERSION, **about}, indent=2)

    def layers(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("layer-")) for path in self.folder.glob("layer-*.npy"))

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*.npy"))


def entries(cache: str | Path | None) -> list[Entry]:
    """Only folders named as we name them, so that clearing never touches anything else."""
    folders = sorted(activations_root(cache).glob("*"))
    return [Entry(folder) for folder in folders if folder.is_dir() and re.fullmatch("[0-9a-f]{24}", folder.name)]
