"""Running windows through a loaded model, in the fullest batches that leave their states as they are."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unprobe.models.encoding.batches import (
    Batching,
    BatchStates,
    batch_tokens,
    by_length,
    model_inputs,
    stacked,
    state_bytes,
)
from unprobe.models.encoding.prefix_trees import Forest, takes_trees
from unprobe.models.encoding.prefixes import Continuation, Prefix, checked_continuation
from unprobe.models.loading.stacks import takes
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import Component

CONTINUED_BATCHES = 4
"""A prefix's tokens take only memory, so a batch that goes on from one may hold this many times as many."""


class Passes:
    """It keeps the latest prefix, so that one computation serves every shard that shares it."""

    def __init__(self, sites: Sites, component: Component, batching: Batching, padding: int) -> None:
        self.sites, self._component, self._batching, self._padding = sites, component, batching, padding
        self.width = sites.width_at(component)
        self._latest: tuple[Any, Continuation | None] = (None, None)

    def over(
        self,
        ids: Sequence[np.ndarray],
        layers: list[int],
        prefix: Prefix | None = None,
        types: Sequence[np.ndarray] = (),
        as_trees: bool = False,
    ) -> Iterator[BatchStates]:
        sites, continuation = self.sites, self._continuation(prefix, layers) if prefix and not types else None
        # A continued batch also holds a key and a value at every layer.
        held = len(layers) * math.ceil(self.width / sites.width) + (2 * sites.depth if continuation else 0)
        tokens = batch_tokens(sites.device, state_bytes(sites.width, held), CONTINUED_BATCHES if continuation else 1)
        if as_trees and not types and self._takes_trees:
            if batches := Forest(sites, ids, layers, self._component, self._padding).checked_states(tokens):
                yield from batches
                return
            self._takes_trees = False
        for batch in by_length(list(map(len, ids)), tokens, self._batching):
            chosen = [ids[at] for at in batch]
            if continuation:
                yield BatchStates.of(batch, continuation.states(chosen))
            else:
                inputs = model_inputs(sites.stack, chosen, self._padding, sites.device)
                if types and takes(sites.stack, "token_type_ids"):
                    inputs["token_type_ids"] = stacked([types[at] for at in batch], 0, sites.device)
                yield BatchStates.of(batch, sites.states(inputs, layers, self._component))

    @cached_property
    def _takes_trees(self) -> bool:
        return self._batching is Batching.PADDED and takes_trees(self.sites)

    def _continuation(self, prefix: Prefix, layers: list[int]) -> Continuation | None:
        if self._latest[0] != (key := (prefix.key, tuple(layers))):
            self._latest = key, checked_continuation(self.sites, prefix, layers, self._component, self._padding)
        return self._latest[1]
