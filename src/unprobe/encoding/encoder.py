"""From a corpus to one cached vector a word."""

import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.corpus import Corpus
from unprobe.encoding.activations import Activations
from unprobe.encoding.cache import Entry, activations_root, open_whole, require_disk, write_blocks
from unprobe.encoding.models import ModelSource, window_size
from unprobe.encoding.pieces import Splitter
from unprobe.encoding.shards import Shard, divide, encode_on_worker, in_corpus_order
from unprobe.encoding.sites import Sites, check_layer, intervene
from unprobe.encoding.windows import POOLINGS, Window, cut_windows
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.execution import Progress, no_progress, run_calls
from unprobe.linalg.devices import pick_device
from unprobe.linalg.projection import Projection, fingerprint
from unprobe.storage import digest

ALGORITHM_VERSION = 1
STORAGES = ("float32", "float16")


class Encoder:
    """Word vectors from any Hugging Face encoder, decoder or T5 encoder.

    Args:
        model: A name on the hub, or a local folder.
        revision: A branch, tag or commit on the hub. The attribute holds the exact revision in use.
        pooling: How pieces become a word, or tokens a text: "mean", "first" or "last".
        dtype: What the model computes in: "float32", "float16" or "bfloat16".
        storage: What the cache holds: "float32" or "float16".
        device: Such as "cpu" or "cuda:1". By default, CUDA or MPS when present.
        cache: The cache folder. By default `$UNPROBE_CACHE`, or `~/.cache/unprobe`.
        bos: Open each text with the beginning-of-text token where the tokenizer adds none, as GPT-2's does not.
        trust_remote_code: Allow the model's own Python code to run.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        revision: str | None = None,
        pooling: str = "mean",
        dtype: str = "float32",
        storage: str = "float32",
        device: str | None = None,
        cache: str | Path | None = None,
        bos: bool = False,
        trust_remote_code: bool = False,
    ) -> None:
        for name, value, known in (("pooling", pooling, POOLINGS), ("storage", storage, STORAGES)):
            if value not in known:
                raise UnprobeError(f"Unknown {name} {value!r}. Choose from {', '.join(known)}.")
        pick_device(device)
        location = str(Path(model).resolve()) if Path(model).is_dir() else str(model)
        self._source = ModelSource(location, revision, dtype, trust_remote_code)
        self._pooling, self._storage, self._device, self._bos = pooling, storage, device, bos
        self._root = activations_root(cache)
        self._interventions: list[dict[str, str]] = []
        self.revision = self._source.exact_revision()
        self._config = self._source.config()
        self.depth: int = getattr(self._config, "num_hidden_layers", 0)
        self.width: int = getattr(self._config, "hidden_size", 0)
        if not (self.depth and self.width):
            raise UnprobeError(f"The architecture {self._config.model_type} is not supported: it is not a text model.")

    @cached_property
    def model(self) -> Any:
        """The transformers model, loaded on first use."""
        return self._source.model(pick_device(self._device))

    @contextmanager
    def intervene(self, projections: Mapping[int, Projection]) -> Iterator[None]:
        """Apply `{layer: projection}` inside the model until the block ends. `encode` then gives the edited states."""
        with intervene(self.model, projections):
            self._interventions.append({str(layer): fingerprint(edit) for layer, edit in projections.items()})
            try:
                yield
            finally:
                self._interventions.pop()

    def disk_needed(self, corpus: Corpus, layers: Iterable[int] | None = None) -> int:
        """The most bytes that `encode` would add to the cache while it runs."""
        missing = self._missing(self._entry(corpus), corpus, self._checked(layers))
        return 2 * len(missing) * sum(_sizes(corpus).values()) * self.width * np.dtype(self._storage).itemsize

    def encode(
        self,
        corpus: Corpus,
        layers: Iterable[int] | None = None,
        *,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> Activations:
        """Vectors at `layers` (all by default; 0 is the embedding layer), from the cache where it has them."""
        wanted = self._checked(layers)
        entry = self._entry(corpus)
        manifest = entry.manifest()
        if manifest is None or self._missing(entry, corpus, wanted):
            require_disk(self._root, self.disk_needed(corpus, wanted) - _shard_bytes(entry))
            notes = self._fill(entry, corpus, wanted, executor, progress)
        else:
            notes = manifest["notes"]
        for note in notes:
            warnings.warn(note, UnprobeWarning, stacklevel=2)
        return Activations(entry, _sizes(corpus), self.width, tuple(wanted), tuple(notes))

    def _checked(self, layers: Iterable[int] | None) -> list[int]:
        chosen = list(range(self.depth + 1) if layers is None else layers)
        for layer in chosen:
            check_layer(layer, self.depth)
        return sorted(set(map(int, chosen)))

    def _entry(self, corpus: Corpus) -> Entry:
        words = [corpus.model_words(split) for split in corpus.splits]
        settings = [self._source.dtype, self._pooling, self._storage, self._bos, self._interventions]
        return Entry(self._root / digest([ALGORITHM_VERSION, self.revision, settings, corpus.level, words]))

    def _missing(self, entry: Entry, corpus: Corpus, layers: list[int]) -> list[int]:
        shape = (sum(_sizes(corpus).values()), self.width)
        return [layer for layer in layers if open_whole(entry.layer_path(layer), shape) is None]

    def _fill(
        self, entry: Entry, corpus: Corpus, wanted: list[int], executor: Executor | None, progress: Progress
    ) -> list[str]:
        tokenizer = self._source.tokenizer()
        splitter = Splitter(tokenizer, self._bos)
        sentences = [words for split in corpus.splits for words in corpus.model_words(split)]
        size = window_size(self._config, tokenizer)
        windows, notes = cut_windows(sentences, splitter, size, self._pooling, corpus.level)
        entry.describe(
            model=Path(self._source.name).name, revision=self.revision, corpus=corpus.name, pooling=self._pooling,
            storage=self._storage, rows=_sizes(corpus), width=self.width, notes=notes,
        )  # fmt: skip
        # Another run that shares the cache may finish first and remove the shards, hence the loop.
        for _ in range(3):
            if not (layers := self._missing(entry, corpus, wanted)):
                return notes
            folder = entry.folder / f"shards-{digest(layers)}"
            shards, rows = self._shards(folder, dict(zip(sentences, windows, strict=True)), sentences, layers, splitter)
            self._encode_shards(shards, executor, progress)
            parts = [part for shard in shards if (part := shard.stored()) is not None]
            if len(parts) == len(shards):
                for position, layer in enumerate(layers):
                    blocks = in_corpus_order([part[position] for part in parts], rows)
                    write_blocks(entry.layer_path(layer), (len(rows), self.width), self._storage, blocks)
            if not self._missing(entry, corpus, layers):
                shutil.rmtree(folder, ignore_errors=True)
                return notes
        raise UnprobeError(f"The encoded shards do not appear in {entry.folder}. Every worker must share that folder.")

    def _shards(
        self,
        folder: Path,
        distinct: dict[tuple[str, ...], list[Window]],
        sentences: list[tuple[str, ...]],
        layers: list[int],
        splitter: Splitter,
    ) -> tuple[list[Shard], np.ndarray]:
        """Shards of the distinct sentences, and for each word of the corpus its row among all of theirs."""
        listed = list(distinct)
        shards, first_row, total = [], {}, 0
        for group in divide(list(distinct.values())):
            start, windows, first_rows = total, [], []
            for words in (listed[at] for at in group):
                first_row[words] = total
                windows += distinct[words]
                first_rows += [total - start] * len(distinct[words])
                total += len(words)
            shape = (len(layers), total - start, self.width)
            path = folder / f"{digest(group)}.npy"
            shards.append(Shard(path, windows, first_rows, layers, shape, self._storage, splitter.padding))
        return shards, np.concatenate([first_row[words] + np.arange(len(words)) for words in sentences])

    def _encode_shards(self, shards: list[Shard], executor: Executor | None, progress: Progress) -> None:
        todo = [shard for shard in shards if shard.stored() is None]
        progress("Encoding", len(shards) - len(todo), len(shards))
        if executor is None or self._interventions:
            executor, sites = None, Sites(self.model)
            calls = [partial(shard.encode, sites) for shard in todo]
        else:
            calls = [partial(encode_on_worker, shard, self._source, self.revision, self._device) for shard in todo]
        for done, (_, error) in enumerate(run_calls(calls, executor), len(shards) - len(todo) + 1):
            if error is not None and not isinstance(error, FileNotFoundError):
                raise error
            progress("Encoding", done, len(shards))


def _sizes(corpus: Corpus) -> dict[str, int]:
    return {split: len(corpus.sentence_ids(split)) for split in corpus.splits}


def _shard_bytes(entry: Entry) -> int:
    return sum(path.stat().st_size for path in entry.folder.glob("shards-*/[0-9a-f]*.npy"))
