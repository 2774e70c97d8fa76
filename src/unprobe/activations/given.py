"""Users' own arrays: which is which layer, whether they fit their table, and their copies in the cache."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
import xxhash

from unprobe.activations.array_files import arrays_in
from unprobe.activations.generated import cached_layer
from unprobe.activations.stored import Activations, split_sizes
from unprobe.corpus import Corpus
from unprobe.corpus.corpus import places_in_input
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix, require_finite, spans
from unprobe.storage import digest

ArraySource = str | os.PathLike[str] | Matrix | Mapping[int, Matrix] | Sequence[Matrix] | Activations
"""A file or a folder; one array, of one layer or of all; arrays by layer; or what `Encoder.encode` gave."""
REVISION_PREFIX = "arrays:"
_FEWEST_WIDTH = 8
"""Rows of fewer values could be equal by chance, and are not taken for copies."""


@dataclass(frozen=True, eq=False)
class GivenArrays:
    """Each array has shape (rows, width).

    Attributes:
        is_numbered: False for a lone array that does not say which layer it is. It counts as layer 0.
        encoded: What they came as, if that was from `Encoder.encode`. Their rows are then in its corpus's order.
    """

    name: str
    by_layer: Mapping[int, Matrix]
    is_numbered: bool = True
    encoded: Activations | None = None

    @classmethod
    def open(cls, source: ArraySource, rows: int | None, scratch: Path) -> "GivenArrays":
        """`rows` is how many the table has. Whatever does not fit that, or is not finite, is refused."""
        name = Path(source).name if isinstance(source, str | os.PathLike) else "the activations"
        named = _named_arrays(source, scratch)
        if not named:
            raise UnprobeError(f"There are no arrays in {name}.")
        (only_name, only), is_alone = next(iter(named.items())), len(named) == 1
        if is_alone and only.ndim == 3 and _layer_in(only_name) is None:
            given = cls(name, _unstacked(name, only, rows))
        elif is_alone and _layer_in(only_name) is None:
            given = cls(name, {0: only}, is_numbered=False)
        else:
            given = cls(name, _by_layer(name, named))
        given._check(rows)
        return replace(given, encoded=source) if isinstance(source, Activations) else given

    def _check(self, rows: int | None) -> None:
        for layer, array in self.by_layer.items():
            where = f"Layer {layer} of {self.name}"
            if array.ndim != 2 or 0 in array.shape:
                advice = " Pool over tokens first." if array.ndim == 3 else ""
                raise UnprobeError(f"{where} has shape {tuple(array.shape)}, and not (rows, width).{advice}")
            if len(array) != (rows := rows or len(array)):
                hint = " Is it transposed?" if array.shape[1] == rows else ""
                raise UnprobeError(f"{where} has {len(array):,} rows, where there should be {rows:,}.{hint}")
        for layer, array in self.by_layer.items():
            for span in spans(len(array)):
                require_finite(_block(array, span), f"Layer {layer} of {self.name}", first_row=span.start)

    @property
    def rows(self) -> int:
        return len(next(iter(self.by_layer.values())))

    @property
    def depth(self) -> int:
        return max(self.by_layer)

    @property
    def width(self) -> int:
        """That of the widest layer."""
        return max(array.shape[1] for array in self.by_layer.values())

    @cached_property
    def _hashes(self) -> dict[int, np.ndarray]:
        """Of each row of each layer."""

        def of_rows(array: Matrix) -> Iterable[int]:
            return (xxhash.xxh3_64_intdigest(row) for span in spans(len(array)) for row in _block(array, span))

        return {layer: np.fromiter(of_rows(array), np.uint64, len(array)) for layer, array in self.by_layer.items()}

    def _checksum(self, layer: int) -> str:
        return digest([xxhash.xxh3_128_hexdigest(self._hashes[layer].tobytes()), str(self.by_layer[layer].dtype)])

    @property
    def revision(self) -> str:
        return REVISION_PREFIX + digest({str(layer): self._checksum(layer) for layer in self.by_layer})

    @property
    def row_keys(self) -> np.ndarray:
        """A number for each row, which rows that are equal in every layer share."""
        if sum(array.shape[1] for array in self.by_layer.values()) < _FEWEST_WIDTH:
            return np.arange(self.rows)
        return np.sum([hashes * np.uint64(2 * at + 1) for at, hashes in enumerate(self._hashes.values())], axis=0)

    def checked_layers(self, layers: Iterable[int] | None) -> list[int]:
        chosen = sorted(self.by_layer if layers is None else layers)
        if absent := [layer for layer in chosen if layer not in self.by_layer]:
            raise UnprobeError(f"There is no layer {absent[0]} in {self.name}, only {name_some(self.by_layer, 40)}.")
        return chosen

    def at_every(self, layers: Iterable[int]) -> "GivenArrays":
        """A lone array, such as a baseline's, stands for any layer."""
        return self if self.is_numbered else replace(self, by_layer=dict.fromkeys(layers, self.by_layer[0]))

    def vectors(self, layer: int, rows: slice | np.ndarray) -> np.ndarray:
        return _block(self.by_layer[layer], rows)

    def disk_needed(self, corpus: Corpus, layers: Iterable[int]) -> int:
        return sum(self.rows * self.vectors(layer, slice(1)).nbytes for layer in layers)

    def stored(self, corpus: Corpus, layers: Iterable[int], root: Path) -> Activations:
        """Copies in the cache, which workers share and a later change to the user's file cannot reach."""
        if self.encoded:
            return replace(
                self.encoded, files={layer: self.encoded.files[layer] for layer in self.checked_layers(layers)}
            )
        places = places_in_input(corpus)
        files, order = {}, xxhash.xxh3_128_hexdigest(places.tobytes())
        for layer in self.checked_layers(layers):
            first, blocks = self.vectors(layer, slice(1)), (self.vectors(layer, places[s]) for s in spans(len(places)))
            settings: list[object] = [self._checksum(layer), order]
            files[layer] = cached_layer(root, corpus, first.shape[1], self.name, settings, blocks, first.dtype)
        return Activations(files, split_sizes(corpus), corpus.fingerprint)


def _block(array: Matrix, rows: slice | np.ndarray) -> np.ndarray:
    """In float16, float32 or float64, whichever holds its values."""
    block = array[rows]
    if isinstance(block, torch.Tensor):
        is_usual = block.dtype in (torch.float16, torch.float32, torch.float64, torch.int32, torch.int64)
        block = (block if is_usual else block.float()).detach().cpu().numpy()
    if block.dtype.kind == "f" and block.itemsize <= 8:
        return np.ascontiguousarray(block, block.dtype.newbyteorder("="))
    return np.ascontiguousarray(block, np.float32 if block.itemsize < 4 else np.float64)


def _named_arrays(source: ArraySource, scratch: Path) -> dict[str, Matrix]:
    found: Mapping[object, object]
    if isinstance(source, str | os.PathLike):
        found = dict(arrays_in(Path(source).expanduser(), scratch).items())
    elif isinstance(source, Activations):
        found = {layer: source.every_row(layer) for layer in source.layers}
    elif isinstance(source, Mapping):
        found = dict(source.items())
    elif isinstance(source, list | tuple) and all(getattr(each, "ndim", 0) > 1 for each in source):
        found = dict(enumerate(source))
    else:
        found = {"": source}
    if negative := [key for key in found if isinstance(key, Integral) and int(key) < 0]:
        raise UnprobeError(f"Layers are numbered from 0, and there is no layer {negative[0]}.")
    return {str(key): _as_array(value) for key, value in found.items()}


def _as_array(value: object) -> Matrix:
    array = value if isinstance(value, torch.Tensor | np.ndarray) else np.asarray(value)
    if isinstance(array, torch.Tensor):
        is_real = not (array.is_complex() or array.is_sparse)
    else:
        is_real = array.dtype.kind in "fiub" or array.dtype.name == "bfloat16"
    if not is_real:
        raise UnprobeError(
            f"Activations are dense arrays of real numbers, and not {type(value).__name__} of {array.dtype}."
        )
    return array


def _layer_in(name: str) -> int | None:
    """The one number in a name such as 6, layer_6 or blocks.6.hook_resid_post."""
    numbers = re.findall(r"[0-9]+", name)
    return int(numbers[0]) if len(numbers) == 1 and name != "arr_0" else None


def _by_layer(name: str, named: Mapping[str, Matrix]) -> dict[int, Matrix]:
    layers = {key: 0 if key == "arr_0" else _layer_in(key) for key in named}
    numbered = {layer: named[key] for key, layer in layers.items() if layer is not None}
    if len(numbered) < len(named):
        raise UnprobeError(f"Each array of {name} needs one layer's number as its name. It has {name_some(named, 10)}.")
    return dict(sorted(numbered.items()))


def _unstacked(name: str, array: Matrix, rows: int | None) -> dict[int, Matrix]:
    if rows in (len(array), None) and (rows is not None or array.shape[0] >= array.shape[1]):
        raise UnprobeError(
            f"The shape {tuple(array.shape)} of {name} is ambiguous: its first axis could be the rows. "
            "Give (layers, rows, width), or one array a layer, with any tokens pooled."
        )
    return {layer: array[layer] for layer in range(len(array))}
