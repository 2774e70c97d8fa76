"""Computing once the opening that many inputs of a decoder share, such as a system prompt."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from unprobe.models.encoding.batches import model_inputs
from unprobe.models.loading.stacks import trial_run, with_cache
from unprobe.models.sites.checks import agrees_with_pass, model_tolerance, sees_ahead
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import Component

SHORTEST = 16
LEAST_SAVING = 2048
"""Tokens, about one batch. A prefix that saves fewer does not pay for its check and its smaller batches."""


@dataclass(frozen=True, eq=False)
class Prefix:
    """The first `length` tokens of `longest`, which is the longest input that shares them."""

    longest: np.ndarray
    length: int

    @property
    def key(self) -> tuple[bytes, int]:
        return self.longest.tobytes(), self.length


def shared_prefixes(inputs: Sequence[np.ndarray]) -> list[Prefix | None]:
    """Each input's prefix, if it has one. At least one token of each input is its own."""
    order = sorted(range(len(inputs)), key=lambda at: inputs[at].tobytes())
    common = np.array([common_length(inputs[one], inputs[other]) for one, other in pairwise(order)], int)
    found: list[Prefix | None] = [None] * len(inputs)
    if not len(lengths := np.sort(common[common >= SHORTEST])[::-1]):
        return found
    # Asking for a longer prefix leaves more inputs without one. This length saves the most tokens.
    least = lengths[np.argmax(lengths * np.arange(1, len(lengths) + 1))]
    for run in np.split(np.arange(len(order)), np.flatnonzero(common < least) + 1):
        if len(run) > 1 and (length := int(common[run[:-1]].min())) * (len(run) - 1) >= LEAST_SAVING:
            members = [order[place] for place in run]
            prefix = Prefix(max((inputs[at] for at in members), key=len), length)
            for at in members:
                found[at] = prefix
    return found


def common_length(one: np.ndarray, other: np.ndarray) -> int:
    """Of the opening that they share, short of the last token of either."""
    most = min(len(one), len(other)) - 1
    return int(np.argmin(np.append(one[:most] == other[:most], False)))


class Continuation:
    """A prefix's states and its keys and values, from which the model goes on."""

    def __init__(self, sites: Sites, prefix: Prefix, layers: list[int], component: Component, padding: int) -> None:
        import transformers

        self._sites, self._length, self._layers, self._padding = sites, prefix.length, layers, padding
        self._component = component
        self._cache: Any = transformers.DynamicCache(config=sites.stack.config)
        inputs = model_inputs(sites.stack, [prefix.longest[: prefix.length]], padding, sites.device)
        self._states = sites.states(with_cache(sites.stack, inputs, self._cache), layers, component)

    def states(self, ids: Sequence[np.ndarray]) -> dict[int, torch.Tensor]:
        """What `Sites.states` gives for these whole inputs."""
        inputs = model_inputs(self._sites.stack, ids, self._padding, self._sites.device)
        cache = copy.deepcopy(self._cache)
        cache.batch_repeat_interleave(len(ids))
        # The mask still covers the prefix.
        inputs["input_ids"] = inputs["input_ids"][:, self._length :]
        found = self._sites.states(with_cache(self._sites.stack, inputs, cache), self._layers, self._component)
        return {
            layer: torch.cat([self._states[layer].expand(len(ids), -1, -1), states], dim=1)
            for layer, states in found.items()
        }


def checked_continuation(
    sites: Sites, prefix: Prefix, layers: list[int], component: Component, padding: int
) -> Continuation | None:
    """None unless it gives what a plain pass does on the longest input, where windows and positions matter most."""
    if sees_ahead(sites):
        return None

    def by_layer(states: dict[int, torch.Tensor]) -> torch.Tensor:
        return torch.stack([states[layer] for layer in layers], dim=2)

    with trial_run(sites.stack):
        try:
            continuation = Continuation(sites, prefix, layers, component, padding)
            found = continuation.states([prefix.longest, prefix.longest])
        except Exception:
            # A model with a cache of its own may break in any way, and is then run on whole inputs.
            return None
        whole = model_inputs(sites.stack, [prefix.longest], padding, sites.device)
        is_sound = agrees_with_pass(
            sites, by_layer(found), lambda: by_layer(sites.states(whole, layers, component)), model_tolerance(sites)
        )
    return continuation if is_sound else None
