"""From a corpus to one cached vector a word."""

import copy
import shutil
import uuid
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.corpus.corpus import Corpus, as_written, is_chat, trimming_notes
from unprobe.edits.projection import Projection
from unprobe.errors import NoteWarning, UnprobeError, UnprobeWarning
from unprobe.execution import Progress, no_progress
from unprobe.linalg.devices import full_precision, pick_device
from unprobe.models.activations import Activations, split_sizes
from unprobe.models.cache import Entry, Manifest, activations_root, open_whole, require_disk, write_sealed
from unprobe.models.chats import templated
from unprobe.models.checks import safe_batching, sees_ahead
from unprobe.models.custody import Custody
from unprobe.models.filling import Filling
from unprobe.models.own_embedding import OwnEmbedding, has_own_embedding
from unprobe.models.pieces import Splitter
from unprobe.models.sites import check_layer
from unprobe.models.source import ModelSource
from unprobe.models.spec import Machine, ModelSpec
from unprobe.models.stacks import text_config, unsupported
from unprobe.models.windows import Cut, cut_windows
from unprobe.storage import digest, remove_leftovers

ALGORITHM_VERSION = 1
ABANDONED_SECONDS = 3600
"""Other runs may be writing to the cache, but none leaves a scratch file alone for this long."""


class Encoder:
    """Word vectors from any Hugging Face encoder, decoder or T5 encoder.

    Args:
        model: A name on the hub, or a local folder.
        revision: A branch, tag or commit on the hub. The attribute holds the exact revision in use.
        pooling: How pieces become a word, or tokens a text: "mean", "first" or "last". "model" gives a
            sentence-transformers model's own embedding of each text, as its last layer.
        dtype: What the model computes in: "float32", "float16" or "bfloat16".
        storage: What the cache holds: "float32" or "float16".
        device: Such as "cpu" or "cuda:1". By default, CUDA or MPS when present.
        device_map: Spread the model over every GPU and then main memory, as transformers does: such as "auto".
        cache: The cache folder. By default `$UNPROBE_CACHE`, or `~/.cache/unprobe`.
        bos: Open each text with the beginning-of-text token where the tokenizer adds none, as GPT-2's does not.
        verbatim: Give the model texts as written: untrimmed, and with the names of control tokens as those tokens.
        trust_remote_code: Allow the model's own Python code to run.
        untrained, seed: Use the same architecture and tokenizer with random weights, drawn with that seed.

    Attributes:
        depth, width: The last layer's number, and the dimensions of a vector.

    Example:
        >>> X = Encoder("distilbert/distilgpt2").encode(corpus, layers=[3])[3, "train"]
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
        device_map: str | None = None,
        cache: str | Path | None = None,
        bos: bool = False,
        verbatim: bool = False,
        trust_remote_code: bool = False,
        untrained: bool = False,
        seed: int = 0,
    ) -> None:
        settings = {"name": str(model), "revision": revision, "pooling": pooling, "dtype": dtype, "storage": storage}
        self._spec = ModelSpec.parse(settings | {"bos": bool(bos), "verbatim": bool(verbatim)}, "Encoder")
        pick_device(device)
        Machine.parse({"device_map": device_map}, "Encoder")
        if pooling == "model" and device_map:
            raise UnprobeError("With the pooling 'model', the model goes on one device, so device_map does not apply.")
        if pooling == "model" and bos:
            raise UnprobeError("The pooling 'model' tokenizes as the model does, so bos does not apply to it.")
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
            raise UnprobeError(f"seed must be a whole number from 0, not {seed!r}.")
        if seed and not untrained:
            raise UnprobeError("seed draws the weights of an untrained model, so it needs untrained=True.")
        source = replace(ModelSource.of(str(model), revision, dtype, trust_remote_code), device_map=device_map)
        self._source: ModelSource = replace(source, random_seed=int(seed)) if untrained else source
        self._device: str | None = device
        self._root: Path = activations_root(cache)
        self.revision: str = self._source.revision
        config = text_config(self._source.config())
        self.depth: int = getattr(config, "num_hidden_layers", 0)
        self.width: int = getattr(config, "hidden_size", 0)
        if not all(isinstance(size, int) and size > 0 for size in (self.depth, self.width)):
            raise unsupported(config.model_type, "it is not a text model with one depth and one width")
        self._await_model()
        if self._own:
            self.width = self._own.width

    def _await_model(self) -> None:
        device = pick_device(self._device)
        self._own = OwnEmbedding(self._source, device) if self._spec.pooling == "model" else None
        self._custody = Custody(self._own.model if self._own else partial(self._source.model, device))

    @property
    def model(self) -> Any:
        """The transformers model, loaded on first use.

        If you change or hook it, `encode` gives the changed model's vectors, and keeps them out of the shared cache.
        """
        return self._custody.lend()

    @model.setter
    def model(self, model: Any) -> None:
        if self._own:
            raise UnprobeError("With the pooling 'model', the model cannot be replaced. Edit it in place instead.")
        self._custody.replace(model)

    @contextmanager
    def intervene(self, projections: Mapping[int, Projection]) -> Iterator[None]:
        """Apply `{layer: projection}` inside the model until the block ends. `encode` then gives the edited states."""
        with self._custody.intervening(projections):
            yield

    def disk_needed(self, corpus: Corpus, layers: Iterable[int] | None = None) -> int:
        """The most bytes that `encode` would add to the cache while it runs."""
        corpus = as_written(corpus) if self._spec.verbatim else corpus
        entry = self._entry(corpus, self._custody.is_edited())
        wanted = self._checked(corpus, layers)
        missing = [layer for layer in wanted if open_whole(entry.layer_path(layer), self._shape(corpus)) is None]
        return self._bytes(corpus, missing)

    @full_precision()
    def encode(
        self,
        corpus: Corpus,
        layers: Iterable[int] | None = None,
        *,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> Activations:
        """Vectors at `layers` (all by default; 0 is the embedding layer), from the cache where it has them.

        The result's `[layer, split]` has shape (words, width), in the order of `corpus.labels`. `executor` spreads the
        work over workers that share the cache, and `progress` is called with a stage, the work done and the total.
        """
        corpus = as_written(corpus) if self._spec.verbatim else corpus
        wanted, edited = self._checked(corpus, layers), self._custody.is_edited()
        entry = self._entry(corpus, edited)
        manifest = entry.manifest()
        checksums = {layer: found for layer in wanted if (found := entry.checksum(layer, self._shape(corpus)))}
        missing = [layer for layer in wanted if layer not in checksums]
        if missing or manifest is None or "unknown_share" not in manifest:
            # Workers load the model from its files, and would know nothing of what was done to ours.
            workers = None if edited or self._custody.interventions() else executor
            fill = self._fill_with_own_embedding if self._own else self._fill_with_states
            manifest, found_checksums = fill(entry, corpus, missing, edited, workers, progress)
            checksums |= found_checksums
            remove_leftovers(entry.folder, ABANDONED_SECONDS)
        notes = (*manifest["notes"], *trimming_notes(corpus))
        for note in notes:
            warnings.warn(note, NoteWarning, stacklevel=3)
        activations = Activations(
            entry, split_sizes(corpus), self.width, tuple(wanted), notes, checksums, manifest["unknown_share"]
        )
        if edited:
            weakref.finalize(activations, shutil.rmtree, entry.folder, ignore_errors=True)
        return activations

    def _checked(self, corpus: Corpus, layers: Iterable[int] | None) -> list[int]:
        every_layer = [self.depth] if self._own else range(self.depth + 1)
        chosen = list(every_layer if layers is None else layers)
        for layer in chosen:
            check_layer(layer, self.depth)
            if layer not in every_layer:
                raise UnprobeError(f"The pooling 'model' gives only the last layer, {self.depth}, and not {layer}.")
        if self._own and corpus.level != "sentence":
            raise UnprobeError(f"The pooling 'model' embeds whole texts, and {corpus.name} has a label for each word.")
        if is_chat(corpus) and (self._own or self._spec.bos):
            raise UnprobeError(
                "A chat template writes its own control tokens: bos and the pooling 'model' do not apply."
            )
        return sorted(set(map(int, chosen)))

    def _entry(self, corpus: Corpus, edited: bool) -> Entry:
        if edited:
            # What a hook does cannot be put in a key, so this entry is never looked for again.
            return Entry(self._root / digest(uuid.uuid4().hex))
        words = [corpus.model_words(split) for split in corpus.splits]
        settings = [
            self._source.dtype,
            self._spec.pooling,
            self._spec.storage,
            self._spec.bos,
            self._custody.interventions(),
        ]
        # Later settings join the key only when they are used, so that earlier entries are still found.
        words = [self._chats(corpus)[0]] if is_chat(corpus) else words
        settings += ["chat", split_sizes(corpus)] * is_chat(corpus)
        settings += ["verbatim"] * self._spec.verbatim + (self._own.revision if self._own else [])
        if self._source.random_seed is not None:
            # Another version may draw other weights from the same seed.
            settings += ["untrained", self._source.random_seed, version("torch"), version("transformers")]
        return Entry(self._root / digest([ALGORITHM_VERSION, self.revision, settings, corpus.level, words]))

    def _chats(self, corpus: Corpus) -> tuple[list[tuple[str, ...]], Splitter, list[str]]:
        chats = [chat for split in corpus.splits for (chat,) in corpus.sentences(split)]
        return templated(chats, self._source.tokenizer(verbatim=True), self._source.name)

    def _shape(self, corpus: Corpus) -> tuple[int, int]:
        return sum(split_sizes(corpus).values()), self.width

    def _bytes(self, corpus: Corpus, layers: list[int]) -> int:
        """Each layer is written twice: in shards, and then in corpus order."""
        return 2 * len(layers) * self._shape(corpus)[0] * self.width * np.dtype(self._spec.storage).itemsize

    def _manifest(self, corpus: Corpus, notes: list[str], unknown_share: float) -> Manifest:
        return Manifest(
            model=Path(self._source.name).name + ("" if self._source.random_seed is None else ", untrained"),
            revision=self.revision,
            corpus=corpus.name,
            pooling=self._spec.pooling,
            storage=self._spec.storage,
            rows=split_sizes(corpus),
            width=self.width,
            notes=notes,
            unknown_share=unknown_share,
        )

    def _fill_with_own_embedding(
        self, entry: Entry, corpus: Corpus, missing: list[int], edited: bool, _: Executor | None, progress: Progress
    ) -> tuple[Manifest, dict[int, str]]:
        assert self._own is not None
        require_disk(self._root, self._bytes(corpus, missing))
        texts = [text for split in corpus.splits for (text,) in corpus.model_words(split)]
        share, notes = self._own.unseen(texts)
        batching = safe_batching(self._custody.sites(edited), self._source.tokenizer().pad_token_id or 0)
        entry.describe(manifest := self._manifest(corpus, notes, share))
        blocks = self._own.blocks(texts, batching, progress)
        write_sealed(entry.layer_path(self.depth), self._shape(corpus), self._spec.storage, blocks)
        return manifest, {self.depth: entry.seal(self.depth)}

    def _fill_with_states(
        self,
        entry: Entry,
        corpus: Corpus,
        missing: list[int],
        edited: bool,
        workers: Executor | None,
        progress: Progress,
    ) -> tuple[Manifest, dict[int, str]]:
        tokenizer = self._source.tokenizer(self._spec.verbatim)
        if is_chat(corpus):
            sentences, splitter, notes = self._chats(corpus)
        else:
            sentences = [words for split in corpus.splits for words in corpus.model_words(split)]
            splitter, notes = Splitter(tokenizer, self._spec.bos, self._spec.verbatim), []
        cut = cut_windows(sentences, splitter, self._source.window_size(tokenizer), self._spec.pooling, corpus.level)
        notes += cut.notes + (self._pooling_notes(corpus, cut, edited) if corpus.level == "sentence" else [])
        manifest = self._manifest(corpus, notes, cut.unknown_share)
        filling = Filling(entry, self._source, sentences, cut.windows, self.width, self._spec.storage, splitter.padding)

        present = [layer for layer in missing if open_whole(entry.layer_path(layer), filling.shape) is not None]
        unsealed = [layer for layer in present if not entry.is_sealed(layer)]
        sound = filling.spot_check(unsealed, self._custody.sites(edited)) if unsealed else []
        checksums = {layer: entry.seal(layer) for layer in sound}
        if not (missing := [layer for layer in missing if layer not in sound]):
            with suppress(OSError):
                entry.describe(manifest)
            return manifest, checksums
        if spoilt := [layer for layer in missing if entry.layer_path(layer).exists()]:
            warnings.warn(
                f"The cache's vectors for layer {', '.join(map(str, spoilt))} of {self._source.name} are damaged, or "
                "are not this model's, so they are encoded again. Rerun any earlier study that used them.",
                UnprobeWarning,
                stacklevel=4,
            )
        require_disk(self._root, self._bytes(corpus, missing) - _shard_bytes(entry))
        entry.describe(manifest)
        filling.fill(missing, partial(self._custody.sites, edited), workers, self._device, progress)
        return manifest, checksums | {layer: entry.checksum(layer, filling.shape) or "" for layer in missing}

    def _pooling_notes(self, corpus: Corpus, cut: Cut, edited: bool) -> list[str]:
        """What a user may not expect of how whole texts are pooled."""
        notes = []
        if has_own_embedding(self._source):
            notes.append(
                f"With {self._spec.pooling} pooling, the last layer is not this sentence-transformers model's own "
                "embedding. --pooling model gives that."
            )
        if self._spec.pooling == "first" and not sees_ahead(self._custody.sites(edited)):
            if len(cut.windows) > 1 and len({windows[0].ids[0] for windows in cut.windows}) == 1:
                raise UnprobeError(
                    f"With first pooling, every vector would be the same: {self._source.name} reads from left to "
                    f"right, and every text of {corpus.name} begins with the same token. Use --pooling last or mean."
                )
            notes.append("This model reads from left to right, so with first pooling it sees only each first token.")
        return notes


def encoder_for(spec: ModelSpec, machine: Machine) -> Encoder:
    return Encoder(spec.name, **spec.model_dump(exclude={"name"}), **machine.model_dump())


def untrained_twin(encoder: Encoder, seed: int) -> Encoder:
    """The same settings with random weights. The trained model is let go, so that only one is held."""
    release_model(encoder)
    twin = copy.copy(encoder)
    twin._source = replace(encoder._source, random_seed=seed)
    twin._await_model()
    return twin


def release_model(encoder: Encoder) -> None:
    """Free its memory for the work that follows. It is loaded again if it is needed."""
    encoder._custody.release()


def source_of(encoder: Encoder) -> ModelSource:
    """The files that it is pinned to, for work that runs the model itself."""
    return encoder._source


def checked_layers(encoder: Encoder, corpus: Corpus, layers: Iterable[int] | None) -> list[int]:
    """The layers that `encode` would give, or its refusal."""
    return encoder._checked(corpus, layers)


def _shard_bytes(entry: Entry) -> int:
    return sum(path.stat().st_size for path in entry.folder.glob("shards-*/[0-9a-f]*.npy"))
