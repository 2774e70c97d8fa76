"""Naming and filling the cache's entry for one corpus in one model."""

import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from unprobe.activations.cache import Entry, Manifest, open_whole, require_disk, write_with_checksum
from unprobe.activations.stored import split_sizes
from unprobe.arrays import by_text
from unprobe.errors import UnprobeWarning
from unprobe.execution import Progress
from unprobe.models.encoding.filling import Filling
from unprobe.models.encoding.own_embedding import OwnEmbedding
from unprobe.models.sites.checks import safe_batching
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import RESIDUAL
from unprobe.models.tokens.inputs import Inputs
from unprobe.models.tokens.windows import TOO_LONG
from unprobe.storage import digest

ALGORITHM_VERSION = 1


def entry_for(root: Path, inputs: Inputs, interventions: list[dict[str, str]]) -> Entry:
    corpus, spec, source = inputs.corpus, inputs.spec, inputs.source
    words = [inputs.sentences] if inputs.is_chat else [corpus.model_words(split) for split in corpus.splits]
    settings: list[object] = [source.dtype, inputs.pooling, spec.storage, inputs.bos, interventions]
    # Later settings join the key only when they are used, so that earlier entries are still found.
    settings += (
        ["chat", split_sizes(corpus), *(["last turn"] if inputs.is_of_last_turn else [])] if inputs.is_chat else []
    )
    if spec.roles:
        settings += ["roles", sorted(spec.roles)]
    if spec.verbatim:
        settings.append("verbatim")
    if spec.site != RESIDUAL:
        settings += ["site", spec.site]
    if source.random_seed is not None:
        # Another version may draw other weights from the same seed.
        settings += ["untrained", source.random_seed, version("torch"), version("transformers")]
    entry = Entry(root / digest([ALGORITHM_VERSION, source.revision, settings, corpus.level, words]))
    return Entry(root / digest([entry.folder.name, "full windows"])) if _has_short_windows(entry) else entry


def _has_short_windows(entry: Entry) -> bool:
    """Whether an earlier release filled it from long texts, of which it could show the model too little."""
    manifest = entry.manifest()
    if manifest is None or manifest.get("has_full_windows"):
        return False
    return any(note.startswith(TOO_LONG) for note in manifest["notes"])


def passing_entry(root: Path) -> Entry:
    """For a model in the user's hands. What was done to it cannot be put in a key, so it is never found again."""
    return Entry(root / digest(uuid.uuid4().hex))


@dataclass(frozen=True)
class Writer:
    """`sites` gives the loaded model, and is called only if it is needed. `lengths` are those of unpooled texts."""

    entry: Entry
    inputs: Inputs
    width: int
    sites: Callable[[], Sites]
    lengths: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        rows = sum(split_sizes(self.inputs.corpus).values()) if self.lengths is None else int(self.lengths.sum())
        return rows, self.width

    def absent(self, layers: list[int]) -> list[int]:
        return [layer for layer in layers if open_whole(self.entry.layer_path(layer), self.shape) is None]

    def bytes_for(self, layers: list[int]) -> int:
        """Each layer is written twice: in shards, and then in corpus order."""
        return 2 * len(layers) * self.shape[0] * self.width * np.dtype(self.inputs.spec.storage).itemsize

    def write_own_embedding(self, own: OwnEmbedding, layer: int, progress: Progress) -> tuple[Manifest, dict[int, str]]:
        """The entry's manifest, and the layer's checksum."""
        require_disk(self.entry.folder.parent, self.bytes_for([layer]))
        texts = [text for (text,) in self.inputs.sentences]
        share, notes = own.unseen(texts)
        batching = safe_batching(self.sites(), self.inputs.source.tokenizer().pad_token_id or 0)
        self.entry.describe(manifest := self.manifest(notes, share))
        blocks = own.blocks(texts, batching, progress)
        write_with_checksum(self.entry.layer_path(layer), self.shape, self.inputs.spec.storage, blocks)
        return manifest, {layer: self.entry.checksum(layer, self.shape) or ""}

    def write_means(self, tokens: "Writer", layers: list[int]) -> dict[int, str]:
        """Pool those of the layers whose tokens' states are in the cache, and give their checksums."""
        assert tokens.lengths is not None
        checksums = {}
        for layer in (layer for layer in layers if tokens.entry.checksum(layer, tokens.shape)):
            texts = by_text(np.load(tokens.entry.layer_path(layer), mmap_mode="r"), tokens.lengths)
            means = (states.mean(axis=0, dtype=np.float64) for states in texts)
            write_with_checksum(self.entry.layer_path(layer), self.shape, self.inputs.spec.storage, means)
            checksums[layer] = self.entry.checksum(layer, self.shape) or ""
        return checksums

    def write_states(
        self, missing: list[int], workers: Executor | None, device: str | None, progress: Progress
    ) -> tuple[Manifest, dict[int, str]]:
        """The entry's manifest, and a checksum for each of the missing layers."""
        entry, inputs = self.entry, self.inputs
        cut, padding = inputs.cut(self.sites)
        manifest = self.manifest(cut.notes, cut.unknown_share)
        spec = inputs.spec
        filling = Filling(inputs.source, inputs.sentences, cut.windows, spec.site, self.width, spec.storage, padding)

        if not missing:
            with suppress(OSError):
                entry.describe(manifest)
            return manifest, {}
        if spoilt := [layer for layer in missing if entry.layer_path(layer).exists()]:
            warnings.warn(
                f"The cache's vectors for layer {', '.join(map(str, spoilt))} of {inputs.source.name} are damaged, or "
                "have no checksum to show that they are not, so they are encoded again.",
                UnprobeWarning,
                stacklevel=4,
            )
        in_shards = sum(path.stat().st_size for path in entry.folder.glob("shards-*/[0-9a-f]*.npy"))
        require_disk(entry.folder.parent, self.bytes_for(missing) - in_shards)
        entry.describe(manifest)
        filling.fill(entry, missing, self.sites, workers, device, progress)
        return manifest, {layer: entry.checksum(layer, self.shape) or "" for layer in missing}

    def manifest(self, notes: list[str], unknown_share: float) -> Manifest:
        source, spec, corpus = self.inputs.source, self.inputs.spec, self.inputs.corpus
        names = [
            Path(source.name).name,
            source.random_seed is not None and "untrained",
            spec.site != RESIDUAL and spec.site,
        ]
        return Manifest(
            model=", ".join(name for name in names if name),
            revision=source.revision,
            corpus=corpus.name,
            pooling=self.inputs.pooling,
            storage=spec.storage,
            rows=split_sizes(corpus),
            width=self.width,
            notes=notes,
            unknown_share=unknown_share,
            has_full_windows=True,
            quotes_nothing=True,
        )
