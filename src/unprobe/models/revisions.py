"""Exactly which files a model's name stands for, so that they cannot move between naming and loading."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.models.loading import loading
from unprobe.storage import file_checksum

MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin", ".txt", ".model", ".py"}
ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class Snapshot:
    """A hub model at one commit, or a local folder with a hash of its files."""

    name: str
    revision: str

    @classmethod
    def of(cls, name: str, revision: str | None = None) -> "Snapshot":
        if Path(name).is_dir():
            if revision:
                raise UnprobeError(f"{name} is a local folder, so it has no revision {revision!r}.")
            return cls(str(Path(name).resolve()), folder_hash(Path(name)))
        with loading(name) as transformers:
            find = transformers.utils.cached_file
            found = find(name, "config.json", revision=revision, _raise_exceptions_for_missing_entries=False)
            found = found or _optional_file(transformers, name, ADAPTER_CONFIG, revision)
        if found is None:
            raise UnprobeError(f"Cannot load the model {name!r}: the hub supplied no config.json for it.")
        return cls(name, Path(found).parent.name)

    @property
    def commit(self) -> str | None:
        """What the loaders take as a revision. A local folder has none."""
        return None if self.revision.startswith("sha256:") else self.revision

    def file(self, name: str) -> Path | None:
        """One of the model's files, if it has it."""
        with loading(self.name) as transformers:
            found = _optional_file(transformers, self.name, name, self.commit)
        return None if found is None else Path(found)

    def require_unchanged(self) -> None:
        if self.commit is None and not (Path(self.name).is_dir() and folder_hash(Path(self.name)) == self.revision):
            raise UnprobeError(
                f"The files of {self.name} are not those that this run began with. Start again, or make a new Encoder."
            )


def _optional_file(transformers: Any, model: str, name: str, revision: str | None) -> str | None:
    lenient = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    return transformers.utils.cached_file(model, name, revision=revision, **lenient)


def folder_hash(folder: Path) -> str:
    state = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in MODEL_FILE_SUFFIXES and path.is_file():
            found = path.stat()
            state.update(path.name.encode() + _file_hash(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns)))
    return f"sha256:{state.hexdigest()}"


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: tuple[int, ...]) -> bytes:
    """`stamp` changes whenever the file does, so gigabytes of weights are read only once."""
    return bytes.fromhex(file_checksum(path))
