"""Arrays that no model of ours made, kept in the cache as a model's are."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from unprobe.activations.cache import Entry, Manifest, require_disk, write_with_checksum
from unprobe.activations.stored import LayerFile, split_sizes
from unprobe.corpus import Corpus
from unprobe.storage import digest

ALGORITHM_VERSION = 2


def cached_layer(
    root: Path,
    corpus: Corpus,
    width: int,
    name: str,
    settings: list[object],
    blocks: Iterable[np.ndarray],
    dtype: DTypeLike = np.float32,
    lengths: np.ndarray | None = None,
) -> LayerFile:
    """Layer 0 of an entry of its own. `blocks` has its rows in order, and is read only if the cache lacks them."""
    sizes, dtype = split_sizes(corpus), np.dtype(dtype)
    shape = sum(sizes.values()) if lengths is None else int(lengths.sum()), width
    entry = Entry(root / digest([ALGORITHM_VERSION, name, settings, width, corpus.fingerprint]))
    if entry.manifest() is None or (checksum := entry.checksum(0, shape)) is None:
        require_disk(root, shape[0] * width * dtype.itemsize)
        entry.describe(
            Manifest(
                model=name, revision="", corpus=corpus.name, pooling="none", storage=dtype.name, rows=sizes,
                width=width, notes=[],
            )
        )  # fmt: skip
        write_with_checksum(entry.layer_path(0), shape, dtype, blocks)
        checksum = entry.checksum(0, shape) or ""
    return LayerFile(checksum, width, entry.layer_path(0), lengths=lengths)
