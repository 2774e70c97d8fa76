"""From a corpus to one cached vector a word, and from new texts to theirs."""

import copy
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.activations.cache import activations_root
from unprobe.activations.generated import cached_layer
from unprobe.activations.stored import Activations, LayerFile, split_sizes
from unprobe.arrays import by_text
from unprobe.corpus.corpus import Corpus, as_written, trimming_notes
from unprobe.corpus.relations import has_two_parts, rows_of
from unprobe.corpus.whole import of_texts
from unprobe.edits.projection import Projection
from unprobe.errors import NoteWarning, UnprobeError
from unprobe.execution import Progress, no_progress
from unprobe.keywords import names
from unprobe.linalg.devices import full_precision, pick_device
from unprobe.models.encoding.entries import Writer, entry_for, passing_entry
from unprobe.models.encoding.filling import Block, Filling
from unprobe.models.encoding.own_embedding import OwnEmbedding
from unprobe.models.encoding.relations import Relations, is_relation, side_by_side
from unprobe.models.loading.adapter_check import require_as_peft_gives
from unprobe.models.loading.handle import ModelHandle
from unprobe.models.loading.loaded import LoadedSource
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import borrowed, is_decoder, text_config, unsupported
from unprobe.models.sites.checks import safe_batching, sample_of
from unprobe.models.sites.hooks import check_layer, layers_of
from unprobe.models.sites.intervention import site_of
from unprobe.models.spec import RESIDUAL, Machine, ModelSpec
from unprobe.models.tokens.inputs import EachToken, Inputs
from unprobe.storage import remove_leftovers

ABANDONED_SECONDS = 3600
"""Other runs may be writing to the cache, but none leaves a scratch file alone for this long."""


class Encoder:
    """Word vectors from any Hugging Face encoder, decoder or T5 encoder.

    Args:
        model: A name on the hub, a local folder, or a transformers model that is already loaded. That is used
            where it is and as it is, with dropout off, and its vectors are kept out of the shared cache.
        tokenizer: That of a loaded model.
        revision: A branch, tag or commit on the hub. The attribute holds the exact revision in use.
        site: Where in each block: "residual", "attention", "mlp", "heads" or "neurons". For any but the first, the
            model is loaded at once, to find and check it.
        pooling: How subwords become a word, or tokens a text: "mean", "first" or "last". "model" gives a
            sentence-transformers model's own embedding of each text, as its last layer.
        dtype: What the model computes in: "float32", "float16" or "bfloat16".
        storage: What the cache holds: "float32" or "float16".
        device: Such as "cpu" or "cuda:1". By default, CUDA or MPS when present.
        device_map: Spread the model over every GPU and then main memory, as transformers does: such as "auto".
        cache: The cache folder. By default `$UNPROBE_CACHE`, or `~/.cache/unprobe`.
        bos: Open each text with a BOS token where the tokenizer adds none, as GPT-2's does not. By default a decoder
            gets one, so that its outlying first position is never pooled.
        verbatim: Give the model texts as written: untrimmed, and with the names of special tokens as those tokens.
        chat: Put each plain text in the model's chat template, as a user's turn. Chats always go through it.
        roles: The turns of a chat that are pooled or scored, such as "user". The model still sees the whole chat.
        trust_remote_code: Allow the model's own Python code to run.
        untrained, seed: Use the same architecture and tokenizer with random weights, drawn with that seed.

    Attributes:
        depth, width: The last layer's number, and the dimensions of a vector.
        unit_width: At the site "heads", the dimensions of each, which lie side by side in order. Otherwise 1.

    Example:
        >>> X = Encoder("distilbert/distilgpt2").encode(corpus, layers=[3])[3, "train"]
    """

    def __init__(
        self,
        model: str | Path | Any,
        *,
        tokenizer: Any = None,
        revision: str | None = None,
        site: str = "residual",
        pooling: str = "mean",
        dtype: str = "float32",
        storage: str = "float32",
        device: str | None = None,
        device_map: str | None = None,
        cache: str | Path | None = None,
        bos: bool | None = None,
        verbatim: bool = False,
        chat: bool = False,
        roles: str | Sequence[str] | None = None,
        trust_remote_code: bool = False,
        untrained: bool = False,
        seed: int = 0,
    ) -> None:
        is_named = isinstance(model, str | PathLike)
        settings = {"name": str(model) if is_named else "", "revision": revision, "pooling": pooling, "dtype": dtype}
        switches = {"bos": None if bos is None else bool(bos), "verbatim": bool(verbatim), "chat": bool(chat)}
        turns = {"roles": None if roles is None else names(roles) if isinstance(roles, str) else list(roles)}
        self._spec = ModelSpec.parse({**settings, **switches, **turns, "storage": storage, "site": site}, "Encoder")
        pick_device(device)
        Machine.parse({"device_map": device_map}, "Encoder")
        if pooling == "model" and device_map:
            raise UnprobeError("With the pooling 'model', the model goes on one device, so device_map does not apply.")
        if pooling == "model" and site != RESIDUAL:
            raise UnprobeError(f"The pooling 'model' gives the model's own embedding, and so has no site {site}.")
        if pooling == "model" and bos:
            raise UnprobeError("The pooling 'model' tokenizes as the model does, so bos does not apply to it.")
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
            raise UnprobeError(f"seed must be a whole number from 0, not {seed!r}.")
        if seed and not untrained:
            raise UnprobeError("seed draws the weights of an untrained model, so it needs untrained=True.")
        self._source: ModelSource
        if is_named:
            if tokenizer is not None:
                raise UnprobeError("tokenizer is for a model that is already loaded. A named model uses its own.")
            source = replace(ModelSource.of(str(model), revision, dtype, trust_remote_code), device_map=device_map)
            self._source = replace(source, random_seed=int(seed)) if untrained else source
        else:
            self._source = LoadedSource.holding(model, tokenizer, trust_remote_code)
            of_loading = {"revision": revision, "device": device, "device_map": device_map, "untrained": untrained}
            of_loading |= {"dtype": dtype not in ("float32", self._source.dtype), "pooling='model'": pooling == "model"}
            if named := [name for name, is_set in of_loading.items() if is_set]:
                raise UnprobeError(f"A model that is already loaded is used as it is, so {named[0]} does not apply.")
        self._device: str | None = device
        self._root: Path = activations_root(cache)
        self._lengths: dict[tuple[str, bool], np.ndarray] = {}
        self.revision: str = self._source.revision
        config = text_config(self._source.config())
        self.depth: int = getattr(config, "num_hidden_layers", 0)
        self.width: int = getattr(config, "hidden_size", 0)
        if not all(isinstance(size, int) and size > 0 for size in (self.depth, self.width)):
            raise unsupported(config.model_type, "it is not a text model with one depth and one width")
        self._await_model()
        if self._own:
            self.width = self._own.width
        self.unit_width: int = 1
        if site != RESIDUAL:
            with self._without_dropout():
                sites = self._handle.sites(self._handle.is_edited())
                self.width, self.unit_width = sites.width_at(self._spec.site), sites.unit_width(self._spec.site)

    def _await_model(self) -> None:
        device = pick_device(self._device)
        self._own = OwnEmbedding(self._source, device) if self._spec.pooling == "model" else None
        self._handle = ModelHandle(self._own.model if self._own else partial(self._source.model, device))
        if isinstance(self._source, LoadedSource):
            self._handle.replace(self._source.loaded)

    @property
    def model(self) -> Any:
        """The transformers model, loaded on first use.

        If you change or hook it, `encode` gives the changed model's vectors, and keeps them out of the shared cache.
        """
        return self._handle.lend()

    @model.setter
    def model(self, model: Any) -> None:
        if self._own:
            raise UnprobeError("With the pooling 'model', the model cannot be replaced. Edit it in place instead.")
        self._handle.replace(model)

    @contextmanager
    def intervene(self, projections: Mapping[int, Projection], *, site: str | None = None) -> Iterator[None]:
        """Apply `{layer: projection}` until the block ends. `encode` then gives the edited states.

        Every token is edited but a decoder's first. With `bos=False` that one is pooled, and so is edited too.
        `site` is where the edits go, as in `unprobe.intervene`. It need not be the one that is read.
        """
        skips_first = self._spec.bos is not False and self._own is None and is_decoder(self._source.config())
        with self._handle.intervening(projections, site_of(projections, site), skips_first):
            yield

    def disk_needed(self, corpus: Corpus, layers: Iterable[int] | None = None, *, tokens: EachToken = False) -> int:
        """The most bytes that `encode` would add to the cache while it runs."""
        wanted, inputs = self._checked(layers), self._inputs(corpus, tokens)
        if is_relation(corpus):
            base, rows = Relations(inputs).base, sum(split_sizes(corpus).values())
            own = (
                len(wanted)
                * rows
                * self.width
                * (1 + has_two_parts(corpus.row_kind))
                * np.dtype(self._spec.storage).itemsize
            )
            return own + self.disk_needed(base.corpus, wanted, tokens=base.each_token)
        writer = self._writer(inputs, self._handle.is_edited())
        return writer.bytes_for(writer.absent(wanted))

    @full_precision()
    def encode(
        self,
        corpus: Corpus,
        layers: Iterable[int] | None = None,
        *,
        tokens: EachToken = False,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> Activations:
        """Vectors at `layers` (all by default; 0 is the embedding layer), from the cache where it has them.

        The result's `[layer, split]` has shape (words, width), in the order of `corpus.labels`. `executor` spreads the
        work over workers that share the cache, and `progress` is called with a stage, the work done and the total.
        With `tokens`, whole texts are not pooled: `[layer, split]` has an array of shape (tokens, width) for each.
        """
        wanted, inputs, edited = self._checked(layers), self._inputs(corpus, tokens), self._handle.is_edited()
        if is_relation(corpus):
            return self._encode_relations(Relations(inputs), wanted, executor, progress)
        entry = (writer := self._writer(inputs, edited)).entry
        manifest = entry.manifest()
        checksums = {layer: found for layer in wanted if (found := entry.checksum(layer, writer.shape))}
        if not edited and len(checksums) < len(wanted) and self._has_tokens_of(inputs):
            unpooled = self._writer(replace(inputs, each_token=True), edited)
            checksums |= writer.write_means(unpooled, [layer for layer in wanted if layer not in checksums])
        missing = [layer for layer in wanted if layer not in checksums]
        if missing or manifest is None or ("unknown_share" if self._own else "quotes_nothing") not in manifest:
            self._check_adapter(inputs)
            # Workers load the model from its files, and would know nothing of what was done to ours.
            workers = None if edited or self._handle.interventions() else executor
            with self._without_dropout():
                manifest, found_checksums = (
                    writer.write_own_embedding(self._own, self.depth, progress)
                    if self._own
                    else writer.write_states(missing, workers, self._device, progress)
                )
            checksums |= found_checksums
            remove_leftovers(entry.folder, ABANDONED_SECONDS)
        notes = _noted(manifest["notes"], inputs.corpus)
        files = {
            layer: LayerFile(checksums[layer], self.width, entry.layer_path(layer), self.unit_width, writer.lengths)
            for layer in wanted
        }
        activations = Activations(files, split_sizes(corpus), corpus.fingerprint, notes, manifest["unknown_share"])
        if edited:
            weakref.finalize(activations, shutil.rmtree, entry.folder, ignore_errors=True)
        return activations

    def _encode_relations(
        self, relations: Relations, layers: list[int], executor: Executor | None, progress: Progress
    ) -> Activations:
        corpus, spec, base = relations.inputs.corpus, self._spec, relations.base
        parts, files = relations.parts(base), {}
        found = self.encode(base.corpus, layers, tokens=base.each_token, executor=executor, progress=progress)
        name, width = f"{Path(self._source.name).name}, {rows_of(corpus.row_kind)}", len(parts) * self.width
        for layer, file in found.files.items():
            blocks = side_by_side(parts, np.load(file.path, mmap_mode="r"))
            own = cached_layer(self._root, corpus, width, name, [file.checksum, spec.pooling], blocks, spec.storage)
            files[layer] = replace(own, unit_width=self.unit_width)
        return replace(found, files=files, sizes=split_sizes(corpus), corpus_hash=corpus.fingerprint)

    @full_precision()
    def embed(
        self,
        texts: Iterable[str | Sequence[Mapping[str, str]]],
        layers: Iterable[int] | None = None,
        *,
        tokens: bool = False,
    ) -> dict[int, np.ndarray]:
        """The vectors that `encode` would give these texts, in memory and with no cache.

        Args:
            texts: Strings, or lists of chat messages, each with a "role" and a "content".
            layers: All by default.
            tokens: Pool nothing, and give each text an array of shape (tokens, width), as a probe over tokens takes.

        Returns:
            For each layer, an array of shape (texts, width), in the order of `texts`.

        Example:
            >>> X = encoder.embed(["Paris is in France.", "Paris is in Peru."], layers=[6])[6]
        """
        wanted, corpus = self._checked(layers), of_texts(texts, as_turns=self._spec.chat)
        inputs, rows = self._inputs(corpus, tokens), len(corpus.sentences("test"))
        lengths = inputs.row_counts if tokens and rows else None
        vectors = np.empty((len(wanted), rows if lengths is None else lengths.sum(), self.width), self._spec.storage)
        for block in streamed(self, inputs, wanted) if vectors.size else ():
            vectors[:, block.positions] = block.vectors
        return {layer: X if lengths is None else by_text(X, lengths) for layer, X in zip(wanted, vectors, strict=True)}

    def _checked(self, layers: Iterable[int] | None) -> list[int]:
        if isinstance(layers, Integral):
            raise UnprobeError(f"layers must be a list, such as [{layers}].")
        every_layer = [self.depth] if self._own else layers_of(self.depth, self._spec.site)
        chosen = list(every_layer if layers is None else layers)
        for layer in chosen:
            check_layer(layer, self.depth, self._spec.site)
            if layer not in every_layer:
                raise UnprobeError(f"The pooling 'model' gives only the last layer, {self.depth}, and not {layer}.")
        return sorted(set(map(int, chosen)))

    def _inputs(self, corpus: Corpus, tokens: EachToken = False) -> Inputs:
        if tokens and self._own:
            raise UnprobeError("The pooling 'model' gives only a text's own embedding, and not its tokens' states.")
        return Inputs(as_written(corpus) if self._spec.verbatim else corpus, self._spec, self._source, tokens)

    def _has_tokens_of(self, inputs: Inputs) -> bool:
        """Whether the cache has states from which their means follow, with no pass through the model."""
        if not inputs.is_mean_of_tokens:
            return False
        return bool(entry_for(self._root, replace(inputs, each_token=True), self._handle.interventions()).layers())

    def _lengths_of(self, inputs: Inputs) -> np.ndarray:
        """They are asked for several times, and take a pass of the tokenizer."""
        if (key := (inputs.corpus.fingerprint, inputs.is_of_last_turn)) not in self._lengths:
            self._lengths[key] = inputs.row_counts
        return self._lengths[key]

    def _check_adapter(self, inputs: Inputs) -> None:
        if self._source.base and not self._own:
            require_as_peft_gives(self._source, sample_of(inputs.sentences), pick_device(self._device))

    def _writer(self, inputs: Inputs, edited: bool) -> Writer:
        interventions = self._handle.interventions()
        entry = passing_entry(self._root) if edited else entry_for(self._root, inputs, interventions)
        lengths = self._lengths_of(inputs) if inputs.each_token else None
        return Writer(entry, inputs, self.width, partial(self._handle.sites, edited), lengths)

    def _without_dropout(self) -> AbstractContextManager[None]:
        """A model that was handed over loaded may be in the middle of its training."""
        return borrowed(self.model) if isinstance(self._source, LoadedSource) else nullcontext()


def _noted(notes: Sequence[str], corpus: Corpus) -> tuple[str, ...]:
    for note in (every := (*notes, *trimming_notes(corpus))):
        warnings.warn(note, NoteWarning, stacklevel=4)
    return every


def streamed(encoder: Encoder, inputs: Inputs, layers: list[int], progress: Progress = no_progress) -> Iterator[Block]:
    """The vectors of `encode`, a block at a time and with no cache."""
    storage, layers = encoder._spec.storage, encoder._checked(layers)
    if is_relation(inputs.corpus):
        yield from _streamed_relations(encoder, Relations(inputs), layers, progress)
        return
    encoder._check_adapter(inputs)
    with encoder._without_dropout():
        sites = encoder._handle.sites(encoder._handle.is_edited())
        if encoder._own:
            texts, start = [text for (text,) in inputs.sentences], 0
            _noted(encoder._own.unseen(texts)[1], inputs.corpus)
            batching = safe_batching(sites, inputs.source.tokenizer().pad_token_id or 0)
            for rows in encoder._own.blocks(texts, batching, progress):
                yield Block(np.arange(start, start := start + len(rows)), rows[None].astype(storage))
            return
        cut, padding = inputs.cut(lambda: sites)
        _noted(cut.notes, inputs.corpus)
        filling = Filling(
            inputs.source, inputs.sentences, cut.windows, encoder._spec.site, encoder.width, storage, padding
        )
        yield from filling.streamed(layers, sites, progress)


def _streamed_relations(
    encoder: Encoder, relations: Relations, layers: list[int], progress: Progress
) -> Iterator[Block]:
    parts, start = relations.parts(base := relations.base), 0
    with tempfile.TemporaryFile() as scratch:
        states = np.memmap(scratch, np.float32, "w+", shape=(len(layers), parts[0].shape[1], encoder.width))
        for block in streamed(encoder, base, layers, progress):
            states[:, block.positions] = block.vectors
        for by_layer in zip(*(side_by_side(parts, X) for X in states), strict=True):
            yield Block(np.arange(start, start := start + len(by_layer[0])), np.stack(by_layer))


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
    encoder._handle.release()


def source_of(encoder: Encoder) -> ModelSource:
    """The files that it is pinned to, for work that runs the model itself."""
    return encoder._source


def inputs_of(encoder: Encoder, corpus: Corpus, tokens: EachToken = False) -> Inputs:
    return encoder._inputs(corpus, tokens)


def lengths_of(encoder: Encoder, corpus: Corpus, tokens: EachToken) -> np.ndarray:
    """How many such tokens each whole text has."""
    return encoder._lengths_of(replace(encoder._inputs(corpus), each_token=tokens))


def checked_layers(encoder: Encoder, corpus: Corpus, layers: Iterable[int] | None) -> list[int]:
    """The layers that `encode` would give, or its refusal."""
    encoder._inputs(corpus)
    return encoder._checked(layers)
