"""Computing each distinct prefix of a decoder's short inputs once.

Inputs are packed as a tree, with a node for each distinct prefix. A mask lets a node attend only to its ancestors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import torch

from unprobe.models.encoding.batches import BatchStates, model_inputs, padded
from unprobe.models.encoding.prefixes import common_length
from unprobe.models.loading.stacks import as_inputs, hooks_on, takes, trial_run
from unprobe.models.sites.checks import agrees_with_pass, sees_ahead
from unprobe.models.sites.hooks import Sites
from unprobe.models.spec import Component

MOST_NODES = 128
"""Attention is computed between all of a tree's nodes, so a larger one costs more than it shares."""
LONGEST = 96
"""Tokens. A longer input leaves a tree no room for others."""
LEAST_SHARED, LEAST_TOKENS = 0.15, 1024
"""To save a smaller share of the tokens, or fewer, does not pay for the masks and the checks."""
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Tree:
    """`members` has the positions of some inputs, and `paths` for each the node of each of its tokens."""

    members: list[int]
    paths: list[np.ndarray]

    @property
    def size(self) -> int:
        return max(int(path[-1]) for path in self.paths) + 1


def in_order(inputs: Sequence[np.ndarray]) -> list[int]:
    """Those that share a prefix are neighbours."""
    return sorted(range(len(inputs)), key=lambda at: inputs[at].tobytes())


def is_worth_trees(inputs: Sequence[np.ndarray]) -> bool:
    shared = sum(common_length(inputs[one], inputs[other]) for one, other in pairwise(in_order(inputs)))
    return shared >= max(LEAST_TOKENS, LEAST_SHARED * sum(map(len, inputs)))


def trees_of(inputs: Sequence[np.ndarray]) -> list[Tree]:
    trees, size = [Tree([], [])], 0
    for at in in_order(inputs):
        tree = trees[-1]
        shared = common_length(inputs[tree.members[-1]], inputs[at]) if tree.members else 0
        if tree.members and size + len(inputs[at]) - shared > MOST_NODES:
            trees.append(tree := Tree([], []))
            size = shared = 0
        own = np.arange(size, size := size + len(inputs[at]) - shared)
        tree.paths.append(np.concatenate([tree.paths[-1][:shared], own]) if shared else own)
        tree.members.append(at)
    return trees


def takes_trees(sites: Sites) -> bool:
    """Half precision could hide a fault from the check, and someone else's hook may go by a token's place."""
    is_exact = sites.stack.dtype == torch.float32
    return is_exact and takes(sites.stack, "position_ids") and not hooks_on(sites.stack) and not sees_ahead(sites)


@dataclass(frozen=True)
class Forest:
    """Some inputs, and the passes over their trees."""

    sites: Sites
    inputs: Sequence[np.ndarray]
    layers: list[int]
    component: Component
    padding: int

    def checked_states(self, tokens: int) -> Iterator[BatchStates] | None:
        """As `Passes.over`, or None unless the first batch has the states of plain passes.

        That batch has the two inputs on which a model that ignores the mask or the positions is most likely to show
        it: the longest, and the last of the largest tree.
        """
        longest = max(range(len(self.inputs)), key=lambda at: len(self.inputs[at]))
        trees = sorted(trees_of(self.inputs), key=lambda tree: (longest not in tree.members, -tree.size))
        count = max(tokens // MOST_NODES, 2)
        first, *others = (trees[start : start + count] for start in range(0, len(trees), count))
        try:
            found = self._states(first)
        except Exception:
            # A model with masks of its own may break in any way, and is then run on whole inputs.
            return None
        checked = [longest, max(first, key=lambda tree: tree.size).members[-1]]
        nodes = np.concatenate([found.places[found.members.index(at), : len(self.inputs[at])] for at in checked])
        packed = torch.stack([found.states[layer][nodes] for layer in self.layers], dim=1)[None]
        with trial_run(self.sites.stack):
            is_sound = agrees_with_pass(self.sites, packed, lambda: self._plain_states(checked), TOLERANCE)
        return chain([found], map(self._states, others)) if is_sound else None

    def _plain_states(self, members: list[int]) -> torch.Tensor:
        """Shape (1, tokens, layers, width), with the inputs' tokens end to end."""
        whole = model_inputs(self.sites.stack, [self.inputs[at] for at in members], self.padding, self.sites.device)
        states, is_token = self.sites.states(whole, self.layers, self.component), whole["attention_mask"].bool()
        return torch.stack([states[layer][is_token] for layer in self.layers], dim=1)[None]

    def _states(self, trees: Sequence[Tree]) -> BatchStates:
        size, device = max(tree.size for tree in trees), self.sites.device
        ids, positions = np.full((len(trees), size), self.padding), np.zeros((len(trees), size), np.int64)
        sees = np.tile(np.eye(size, dtype=bool), (len(trees), 1, 1))
        for row, tree in enumerate(trees):
            for at, path in zip(tree.members, tree.paths, strict=True):
                ids[row, path], positions[row, path] = self.inputs[at], np.arange(len(path))
                sees[row][np.ix_(path, path)] = np.tri(len(path), dtype=bool)
        mask = torch.where(torch.from_numpy(sees)[:, None], 0, torch.finfo(torch.float32).min).to(device)
        inputs = as_inputs(self.sites.stack, torch.from_numpy(ids).to(device), mask)
        inputs["position_ids"] = torch.from_numpy(positions).to(device)
        found = self.sites.states(inputs, self.layers, self.component)
        nodes = padded([row * size + path for row, tree in enumerate(trees) for path in tree.paths], 0)
        return BatchStates.of([at for tree in trees for at in tree.members], found, nodes)
