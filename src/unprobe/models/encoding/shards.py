"""Encoding in shards: the unit that is resumed after a kill and handed to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from unprobe.activations.cache import open_whole, verified_checksum, write_with_checksum
from unprobe.errors import UnprobeError
from unprobe.keeping import kept
from unprobe.linalg.devices import full_precision, pick_device
from unprobe.linalg.rows import spans
from unprobe.models.encoding.batches import BatchStates, padded
from unprobe.models.encoding.passes import Passes
from unprobe.models.encoding.prefix_trees import LONGEST, in_order, is_worth_trees
from unprobe.models.encoding.prefixes import Prefix, shared_prefixes
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import unsupported
from unprobe.models.sites.checks import require_repeatable, safe_batching
from unprobe.models.sites.hooks import Sites, one_thread_at_a_time
from unprobe.models.spec import Component
from unprobe.models.tokens.windows import Window

SHARD_TOKENS = 8192


@dataclass(frozen=True)
class Shard:
    """Some distinct sentences, and the file of shape (layers, words, width) that holds their vectors."""

    path: Path
    windows: list[Window]
    first_rows: list[int]
    """For each window, the row of its sentence's first word."""
    layers: list[int]
    shape: tuple[int, int, int]
    storage: str
    prefix: Prefix | None = None
    """What all its windows begin with."""
    as_trees: bool = False
    """Whether they share enough shorter prefixes to be packed as trees."""

    def stored(self) -> np.ndarray | None:
        return open_whole(self.path, self.shape) if verified_checksum(self.path) else None

    def encode(self, source: ModelSource, passes: Passes) -> None:
        vectors = self.vectors(passes)
        # Weights may be mapped from their file, and change with it.
        source.require_unchanged()
        write_with_checksum(self.path, self.shape, self.storage, vectors.numpy())

    @torch.no_grad()
    @full_precision()
    def vectors(self, passes: Passes) -> torch.Tensor:
        sites, device = passes.sites, passes.sites.device
        if passes.width != self.shape[2]:
            raise unsupported(sites.name, f"its states have {passes.width} dimensions, and its config says otherwise")
        sums = torch.zeros(self.shape, dtype=torch.float32, device=device)
        counts = sums.new_zeros(self.shape[1], 1)
        types = [window.types for window in self.windows if window.types is not None]
        ids = [window.ids for window in self.windows]
        for batch in passes.over(ids, self.layers, self.prefix, types, self.as_trees):
            rows, tokens, starts, sizes = (torch.from_numpy(part).to(device) for part in self._bags(batch))
            counts.index_add_(0, rows, sizes[:, None].float())
            for total, layer in zip(sums, self.layers, strict=True):
                total.index_add_(0, rows, embedding_bag(tokens, batch.states[layer].float(), starts, mode="sum"))
        vectors = sums.div_(counts).to(getattr(torch, self.storage)).cpu()
        for block, layer in zip(vectors, self.layers, strict=True):
            if not block.sum(dtype=torch.float32).isfinite():
                raise UnprobeError(
                    f"Layer {layer} has values that are not finite. If --dtype or --storage is float16, use float32."
                )
        return vectors

    def _bags(self, batch: BatchStates) -> tuple[np.ndarray, ...]:
        """The rows that a batch adds to, their tokens end to end, and where each row's start and how many it has.

        No row comes twice, so every device sums in a fixed order.
        """
        words = padded([self.windows[at].pooled for at in batch.members], -1)
        rows = (words + np.array([self.first_rows[at] for at in batch.members])[:, None])[words >= 0]
        order = np.argsort(rows, kind="stable")
        distinct, starts, sizes = np.unique(rows[order], return_index=True, return_counts=True)
        return distinct, batch.places[words >= 0][order], starts, sizes


@one_thread_at_a_time()
def encode_on_worker(shard: Shard, source: ModelSource, component: Component, device: str | None, padding: int) -> None:
    def load() -> Passes:
        sites = Sites(source.model(pick_device(device)))
        require_repeatable(sites)
        return Passes(sites, component, safe_batching(sites, padding), padding)

    shard.encode(source, kept((Passes, source, component, device, padding), load))


def divide(
    sentences: list[list[Window]], rows: list[int], widening: float = 1, is_causal: bool = False
) -> Iterator[tuple[list[int], Prefix | None, bool]]:
    """Group sentences of one prefix and of like length, so that each shard makes full batches.

    A decoder's short sentences are grouped by how they begin instead, if that pays, and marked for trees.

    `rows` is how many vectors each sentence gives. A site that is `widening` times as wide as the residual stream gets
    shards that much shorter, which take no more memory.
    """
    whole = [at for at, windows in enumerate(sentences) if len(windows) == 1]
    prefixes = dict(zip(whole, shared_prefixes([sentences[at][0].ids for at in whole]), strict=True))
    lengths = [sum(len(window.ids) for window in windows) for windows in sentences]
    most_tokens = SHARD_TOKENS / max(widening, 1)
    short = [at for at in whole if is_causal and lengths[at] <= LONGEST and not prefixes[at]]
    short = [short[at] for at in in_order(ids)] if is_worth_trees(ids := [sentences[at][0].ids for at in short]) else []
    yield from ((group, None, True) for group in _filled({at: lengths[at] for at in short}, most_tokens))
    families: dict[Prefix | None, list[int]] = {}
    for at in sorted(set(range(len(sentences))) - set(short), key=lambda at: (-lengths[at], at)):
        families.setdefault(prefixes.get(at), []).append(at)
    for prefix, members in families.items():
        sizes = {at: max(lengths[at] - prefix.length, rows[at]) if prefix else lengths[at] for at in members}
        yield from ((group, prefix, False) for group in _filled(sizes, most_tokens))


def _filled(sizes: dict[int, int], most_tokens: float) -> Iterator[list[int]]:
    group: list[int] = []
    tokens = 0
    for position, size in sizes.items():
        if group and tokens + size > most_tokens:
            yield group
            group, tokens = [], 0
        group.append(position)
        tokens += size
    if group:
        yield group


def in_corpus_order(parts: list[np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of `np.concatenate(parts)[rows]` without joining the parts."""
    starts = np.cumsum([0, *map(len, parts)])
    for span in spans(len(rows)):
        wanted = rows[span]
        homes = np.searchsorted(starts, wanted, side="right") - 1
        block = np.empty((len(wanted), parts[0].shape[1]), parts[0].dtype)
        for home in np.unique(homes):
            block[homes == home] = parts[home][wanted[homes == home] - starts[home]]
        yield block
