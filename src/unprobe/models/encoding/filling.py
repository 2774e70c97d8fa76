"""Filling a cache entry with a model's pooled states."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from unprobe.activations.cache import Entry, write_with_checksum
from unprobe.errors import UnprobeError
from unprobe.execution import Progress, run_calls
from unprobe.linalg.rows import spans
from unprobe.models.encoding.passes import Passes
from unprobe.models.encoding.shards import Shard, divide, encode_on_worker, in_corpus_order
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import is_decoder, text_config
from unprobe.models.sites.checks import safe_batching
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import RESIDUAL, Component
from unprobe.models.tokens.windows import Window, rows_in
from unprobe.storage import digest

Words = tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """Some rows of a corpus: their `positions` in it, and their `vectors`, of shape (layers, rows, width)."""

    positions: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Filling:
    """One corpus, cut for one model. `windows` has those of each sentence."""

    source: ModelSource
    sentences: list[Words]
    windows: list[list[Window]]
    component: Component
    width: int
    storage: str
    padding: int

    @cached_property
    def row_counts(self) -> list[int]:
        """How many vectors each sentence gives: one a word, one in all, or one a token."""
        return list(map(rows_in, self.windows))

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.row_counts), self.width

    def fill(
        self, entry: Entry, layers: list[int], sites: Callable[[], Sites], executor: Executor | None,
        device: str | None, progress: Progress,
    ) -> None:  # fmt: skip
        """Encode on the executor's workers, which load the model themselves, or else here with `sites()`."""
        if executor is None:
            encode = partial(Shard.encode, passes=self._passes(sites()))
        else:
            encode = partial(encode_on_worker, component=self.component, device=device, padding=self.padding)
        # Another run that shares the cache may finish first and remove the shards, hence the loop.
        for _ in range(3):
            folder = entry.folder / f"shards-{digest(layers)}"
            shards, rows = self._shards(folder, layers)
            todo = [shard for shard in shards if shard.stored() is None]
            progress("Encoding", len(shards) - len(todo), len(shards))
            calls = [partial(encode, shard, self.source) for shard in todo]
            for done, (_, error) in enumerate(run_calls(calls, executor), len(shards) - len(todo) + 1):
                if error is not None and not isinstance(error, FileNotFoundError):
                    raise error
                progress("Encoding", done, len(shards))
            if not (layers := self._join(entry, shards, rows, layers)):
                shutil.rmtree(folder, ignore_errors=True)
                return
        raise UnprobeError(f"The encoded shards do not appear in {entry.folder}. Every worker must share it.")

    def streamed(self, layers: list[int], sites: Sites, progress: Progress) -> Iterator[Block]:
        """The same vectors with no cache, a shard at a time and in no order."""
        (shards, rows), passes, start = self._shards(Path(), layers), self._passes(sites), 0
        by_row = np.argsort(rows, kind="stable")
        for done, shard in enumerate(shards):
            progress("Encoding", done, len(shards))
            first, last = np.searchsorted(rows, [start, start + shard.shape[1]], sorter=by_row)
            vectors = shard.vectors(passes).numpy()
            # Equal sentences share their vectors, so a shard may stand for any number of rows.
            for span in spans(last - first):
                positions = by_row[first:last][span]
                yield Block(positions, vectors[:, rows[positions] - start])
            start += shard.shape[1]
        self.source.require_unchanged()
        progress("Encoding", len(shards), len(shards))

    def _passes(self, sites: Sites) -> Passes:
        return Passes(sites, self.component, safe_batching(sites, self.padding), self.padding)

    def _join(self, entry: Entry, shards: list[Shard], rows: np.ndarray, layers: list[int]) -> list[int]:
        """Write the layers' files, and return those still missing. The shards are unmapped again on return."""
        parts = [part for shard in shards if (part := shard.stored()) is not None]
        missing = []
        for position, layer in enumerate(layers):
            if entry.checksum(layer, self.shape):
                continue
            if len(parts) < len(shards):
                missing.append(layer)
                continue
            blocks = in_corpus_order([part[position] for part in parts], rows)
            write_with_checksum(entry.layer_path(layer), self.shape, self.storage, blocks)
        return missing

    def _shards(self, folder: Path, layers: list[int]) -> tuple[list[Shard], np.ndarray]:
        """Shards of the distinct sentences, and for each row of the corpus its place among all of theirs."""
        distinct = list({words: at for at, words in enumerate(self.sentences)}.values())
        shards, first_row, total = [], {}, 0
        row_counts = [self.row_counts[at] for at in distinct]
        config, windows = self.source.config(), [self.windows[at] for at in distinct]
        widening = 1 if self.component == RESIDUAL else self.width / text_config(config).hidden_size
        for group, prefix, as_trees in divide(windows, row_counts, widening, is_decoder(config)):
            chosen = [distinct[member] for member in group]
            shard = self._shard(folder / f"{digest(group)}.npy", chosen, layers)
            shards.append(replace(shard, prefix=prefix, as_trees=as_trees))
            for at in chosen:
                first_row[self.sentences[at]] = total
                total += self.row_counts[at]
        counted = zip(self.sentences, self.row_counts, strict=True)
        return shards, np.concatenate([first_row[words] + np.arange(count) for words, count in counted])

    def _shard(self, path: Path, chosen: Sequence[int], layers: list[int]) -> Shard:
        windows, first_rows, rows = [], [], 0
        for at in chosen:
            windows += self.windows[at]
            first_rows += [rows] * len(self.windows[at])
            rows += self.row_counts[at]
        return Shard(path, windows, first_rows, layers, (len(layers), rows, self.width), self.storage)
