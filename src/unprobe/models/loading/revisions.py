"""Exactly which files a model's name stands for, so that they cannot move between naming and loading."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.models.loading.quietly import loading
from unprobe.storage import file_checksum

MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin", ".txt", ".model", ".py"}
TOKENIZER_FILE_SUFFIXES = {".jinja", ".tiktoken", ".spm", ".codes", ".bpe", ".vocab", ".tokenizer"}
ADAPTER_CONFIG, MODULES_FILE = "adapter_config.json", "modules.json"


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
    """Of every file that can change the model's vectors.

    Releases 1 and 2 hashed only the first kind. So that what they stored still names its model, the others' hash
    follows a dot.
    """
    files = sorted(path for path in folder.iterdir() if path.is_file())
    first = _files_hash(folder, [path for path in files if path.suffix in MODEL_FILE_SUFFIXES])
    others = [path for path in files if path.suffix in TOKENIZER_FILE_SUFFIXES]
    others += sorted(path for part in _subfolders(folder) for path in part.rglob("*") if _is_model_file(path))
    return f"sha256:{first}.{_files_hash(folder, others)}" if others else f"sha256:{first}"


def _subfolders(folder: Path) -> list[Path]:
    """Those of a sentence-transformers model's modules, and of further chat templates. Checkpoints are not its own."""
    modules = []
    if (folder / MODULES_FILE).is_file():
        with loading(str(folder)):
            modules = [module["path"] for module in json.loads((folder / MODULES_FILE).read_bytes())]
    return [folder / name for name in (*modules, "additional_chat_templates") if name]


def _is_model_file(path: Path) -> bool:
    return path.is_file() and path.suffix in MODEL_FILE_SUFFIXES | TOKENIZER_FILE_SUFFIXES


def _files_hash(folder: Path, paths: list[Path]) -> str:
    state = hashlib.sha256()
    for path in paths:
        found, name = path.stat(), path.relative_to(folder).as_posix()
        state.update(name.encode() + _file_hash(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns)))
    return state.hexdigest()


def as_first_hashed(revision: str) -> str:
    """A revision as releases 1 and 2 gave it."""
    return "+".join(part.partition(".")[0] for part in revision.split("+"))


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: tuple[int, ...]) -> bytes:
    """`stamp` changes whenever the file does, so gigabytes of weights are read only once."""
    return bytes.fromhex(file_checksum(path))
