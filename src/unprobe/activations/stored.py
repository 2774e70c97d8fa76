"""One array a layer, on disk, with its rows in the order of a corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unprobe.activations.cache import open_whole
from unprobe.arrays import by_text
from unprobe.corpus import Corpus
from unprobe.errors import UnprobeError


@dataclass(frozen=True)
class LayerFile:
    """A `.npy` file with the rows of every split. Its checksum keeps any result from outliving the vectors.

    `unit_width` is the columns of one unit: those of a head, or else 1. With `lengths`, it has a row for each token of
    each text.
    """

    checksum: str
    width: int
    path: Path = field(compare=False)
    unit_width: int = 1
    lengths: np.ndarray | None = field(compare=False, default=None)

    def open(self, rows: int) -> np.ndarray:
        """It has that many words or texts. Each text's tokens are an array of their own."""
        shape = rows if self.lengths is None else int(self.lengths.sum()), self.width
        if (vectors := open_whole(self.path, shape)) is None:
            raise UnprobeError(f"{self.path} is missing or cut short. Run again to encode it anew.")
        return vectors if self.lengths is None else by_text(vectors, self.lengths)


@dataclass(frozen=True, eq=False)
class Activations:
    """`activations[layer, split]` is a read-only memmap with one row a word. `notes` lists what needs care.

    A model's, a baseline's and a user's own arrays are all of this type. Unpooled texts come as an array of arrays,
    each of shape (tokens, width).

    Attributes:
        corpus_hash: The fingerprint of the corpus whose rows these are.
        unknown_share: How much of it a model saw as its unknown token.
    """

    files: Mapping[int, LayerFile]
    sizes: Mapping[str, int]
    corpus_hash: str
    notes: tuple[str, ...] = ()
    unknown_share: float = 0.0

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(self.files)

    def __getitem__(self, key: tuple[int, str]) -> np.ndarray:
        layer, split = key
        if layer not in self.layers:
            raise UnprobeError(f"Layer {layer!r} was not encoded. These were: {', '.join(map(str, self.layers))}.")
        if split not in self.sizes:
            raise UnprobeError(f"There is no split {split!r}. The splits are {', '.join(self.sizes)}.")
        start = sum(list(self.sizes.values())[: list(self.sizes).index(split)])
        return self.every_row(layer)[start : start + self.sizes[split]]

    def every_row(self, layer: int) -> np.ndarray:
        return self.files[layer].open(sum(self.sizes.values()))


def split_sizes(corpus: Corpus) -> dict[str, int]:
    return {split: len(corpus.sentence_ids(split)) for split in corpus.splits}
