"""Encoded vectors on disk."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unprobe.activations.cache import Entry, open_whole
from unprobe.corpus import Corpus
from unprobe.errors import UnprobeError


@dataclass(frozen=True)
class Activations:
    """`activations[layer, split]` is a read-only memmap with one row a word. `notes` lists what needs care."""

    _entry: Entry
    _sizes: dict[str, int]
    _width: int
    layers: tuple[int, ...]
    notes: tuple[str, ...]
    _checksums: dict[int, str]
    _unknown_share: float

    def __getitem__(self, key: tuple[int, str]) -> np.ndarray:
        layer, split = key
        if layer not in self.layers:
            raise UnprobeError(f"Layer {layer!r} was not encoded. These were: {', '.join(map(str, self.layers))}.")
        if split not in self._sizes:
            raise UnprobeError(f"There is no split {split!r}. The splits are {', '.join(self._sizes)}.")
        path = self._entry.layer_path(layer)
        vectors = open_whole(path, (sum(self._sizes.values()), self._width))
        if vectors is None:
            raise UnprobeError(f"{path} is missing or cut short. Run again to encode it anew.")
        start = sum(list(self._sizes.values())[: list(self._sizes).index(split)])
        return vectors[start : start + self._sizes[split]]


def split_sizes(corpus: Corpus) -> dict[str, int]:
    return {split: len(corpus.sentence_ids(split)) for split in corpus.splits}


def layer_checksum(activations: Activations, layer: int) -> str:
    """A hash of the vectors themselves, so that no result outlives the ones that it came from."""
    return activations._checksums[layer]


def unknown_share(activations: Activations) -> float:
    """How much of the corpus the model saw as its unknown token."""
    return activations._unknown_share


def layer_file(activations: Activations, layer: int) -> Path:
    """The `.npy` file with one layer's rows for every split, in order."""
    return activations._entry.layer_path(layer)
