"""The safetensors files that hold a saved edit or probe."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from xxhash import xxh3_128_hexdigest

from unprobe.errors import UnprobeError
from unprobe.places import hidden, revealed
from unprobe.storage import atomic_path, check_version, digest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Origin:
    """Which vectors a study fitted a probe or an eraser on.

    Attributes:
        model, revision: The model's name or folder, and its commit or the hash of its files.
        layer: 0 is the embedding layer.
        pooling, bos, verbatim, dtype: As in `Encoder`. Amnesic probing pools nothing: its pooling is "pieces".
            That of a probe over tokens is "tokens".
        level: As in `Corpus`.
        relation: The `row_kind` of its corpus, if that is neither "word" nor "text".
        task: The column of labels that it predicts or erases.
        chat: Whether the texts went through the model's chat template.
        given: An eraser's second concept.
        hashes_all_files: Whether a local model's `revision` covers its chat template and its modules' folders.
        fitted_on_all_rows: Whether the study cross-validated, so that no row of its corpus is new to this fit.
        site, roles: Where in that layer's block, and which turns of a chat, as in `Encoder`.
    """

    model: str
    revision: str
    layer: int
    pooling: str
    bos: bool | None
    verbatim: bool
    dtype: str
    level: str
    task: str
    chat: bool = False
    given: str | None = None
    hashes_all_files: bool = False
    fitted_on_all_rows: bool = False
    site: str = "residual"
    roles: tuple[str, ...] | None = None
    relation: str | None = None

    @classmethod
    def parse(cls, stored: object) -> "Origin":
        origin = TypeAdapter(cls).validate_python(stored)
        return replace(origin, model=revealed(origin.model))

    def as_stored(self) -> dict[str, object]:
        """A saved file gets shared, so it does not say where a local model is."""
        return asdict(replace(self, model=hidden(self.model)))


@dataclass(frozen=True)
class Saved:
    """`kind` names the class that the file holds. Release 1 wrote none, as it saved only projections."""

    kind: str
    arrays: Mapping[str, np.ndarray]
    metadata: Mapping[str, str]

    def write(self, path: str | Path) -> None:
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        metadata = {"unprobe_format": str(FORMAT_VERSION), "kind": self.kind, **self.metadata}
        content = save(arrays, metadata | {"checksum": _checksum(arrays, metadata)})
        # The library writes the metadata in a random order. Sorted, equal contents make equal files.
        end = 8 + struct.unpack("<Q", content[:8])[0]
        header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":")).encode()
        header += b" " * (-len(header) % 8)
        with atomic_path(Path(path)) as scratch:
            scratch.write_bytes(struct.pack("<Q", len(header)) + header + content[end:])


def _checksum(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> str:
    contents = {
        name: (array.shape, str(array.dtype), xxh3_128_hexdigest(array.tobytes())) for name, array in arrays.items()
    }
    return digest([contents, {key: value for key, value in metadata.items() if key != "checksum"}])


@contextmanager
def opened(path: str | Path) -> Iterator[Saved]:
    """Whatever the block finds missing from the file is reported as damage."""
    if Path(path).is_dir():
        raise UnprobeError(f"{path} is a folder, and not a saved file. `open_run` opens a run's folder.")
    if not Path(path).is_file():
        raise UnprobeError(f"There is no file {path}.")
    try:
        with safe_open(str(path), "np") as stored:
            metadata = stored.metadata() or {}
            check_version(metadata.get("unprobe_format"), FORMAT_VERSION, path)
            arrays = {name: stored.get_tensor(name).copy() for name in stored.keys()}  # noqa: SIM118 (it is no dict)
        if any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays.values()):
            raise ValueError("it holds NaN")
        if metadata.get("checksum") not in (None, _checksum(arrays, metadata)):
            raise ValueError("it does not match its checksum")
        yield Saved(metadata.get("kind", "projection"), arrays, metadata)
    except UnprobeError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError) as error:
        raise UnprobeError(f"{path} is damaged, or is not a saved eraser or probe: {error}.") from error
