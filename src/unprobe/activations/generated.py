"""Vectors that no model made, kept in the cache as a model's are."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from unprobe.activations.cache import Entry, Manifest, require_disk, write_with_checksum
from unprobe.activations.stored import Activations, split_sizes
from unprobe.corpus import Corpus
from unprobe.storage import digest

ALGORITHM_VERSION = 2


def cache_generated(
    root: Path, corpus: Corpus, width: int, name: str, settings: list[object], blocks: Iterable[np.ndarray]
) -> Activations:
    """They are the entry's layer 0. `blocks` has their rows in order, and is read only if the cache lacks them."""
    sizes = split_sizes(corpus)
    shape = sum(sizes.values()), width
    entry = Entry(root / digest([ALGORITHM_VERSION, name, settings, width, corpus.fingerprint]))
    if entry.manifest() is None or (checksum := entry.checksum(0, shape)) is None:
        require_disk(root, shape[0] * width * np.float32().itemsize)
        entry.describe(
            Manifest(
                model=name, revision="", corpus=corpus.name, pooling="none", storage="float32", rows=sizes,
                width=width, notes=[],
            )
        )  # fmt: skip
        write_with_checksum(entry.layer_path(0), shape, np.float32, blocks)
        checksum = entry.checksum(0, shape) or ""
    return Activations(entry, sizes, width, (0,), (), {0: checksum}, 0.0)
