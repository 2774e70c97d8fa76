"""Grouping windows of like length, so that next to no padding is computed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import torch

from unprobe.linalg.devices import free_memory
from unprobe.models.loading.stacks import Inputs, as_inputs

MOST_PADDING = 0.03
CPU_BATCH_TOKENS = 1024
"""Matrix products are at full rate by now, and larger states go back to the system between layers."""
ACCELERATOR_BATCH_TOKENS = 16384
WORKING_STATES = 32
"""A block's own work takes about as much as this many states: attention, and a feed-forward layer and its gate."""
FREE_SHARE = 1 / 2


class Batching(Enum):
    """What may share a batch without changing a model's states."""

    PADDED = "padded"
    SAME_LENGTH = "same length"
    ALONE = "alone"


@dataclass(frozen=True)
class BatchStates:
    """The states of some inputs, which are the `members` of a longer list.

    Attributes:
        states: By layer, with a row for each token that was computed.
        places: Shape (members, tokens): the row of each of an input's tokens. Inputs may share rows.
    """

    members: list[int]
    states: dict[int, torch.Tensor]
    places: np.ndarray

    @classmethod
    def of(cls, members: list[int], states: dict[int, torch.Tensor], places: np.ndarray | None = None) -> "BatchStates":
        """From states of shape (batch, tokens, width). With no `places`, each input has its own."""
        batch, tokens, _ = next(iter(states.values())).shape
        places = np.arange(batch * tokens).reshape(batch, tokens) if places is None else places
        return cls(members, {layer: own.flatten(end_dim=1) for layer, own in states.items()}, places)


def state_bytes(width: int, layers: int = 1) -> int:
    """What one token takes in a pass that holds that many layers' states."""
    return width * torch.float32.itemsize * (layers + WORKING_STATES)


def batch_tokens(device: torch.device, token_bytes: int, times: int = 1) -> int:
    """The tokens that keep the device busy, or `times` as many, if its free memory has room for them.

    Otherwise it is a power of two, so that small changes in free memory seldom change a result's last digits.
    """
    if device.type == "cpu":
        return times * CPU_BATCH_TOKENS
    room = max(1, int(FREE_SHARE * free_memory(device)) // token_bytes)
    return min(times * ACCELERATOR_BATCH_TOKENS, 1 << (room.bit_length() - 1))


def by_length(lengths: Sequence[int], tokens: int, batching: Batching = Batching.PADDED) -> Iterator[list[int]]:
    """Yield positions, longest first, in groups of at most `tokens` tokens (or one window)."""
    batch: list[int] = []
    filled = 0
    for position in np.argsort(-np.asarray(lengths, dtype=np.int64), kind="stable").tolist():
        if batch:
            size = lengths[batch[0]] * (len(batch) + 1)
            most_padding = MOST_PADDING * tokens if batching is Batching.PADDED else 0
            if batching is Batching.ALONE or size > tokens or size - filled - lengths[position] > most_padding:
                yield batch
                batch, filled = [], 0
        batch.append(position)
        filled += lengths[position]
    if batch:
        yield batch


def padded(rows: Sequence[np.ndarray], fill: int) -> np.ndarray:
    """Pad on the right: padding on the left would move the positions of a decoder."""
    table = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def stacked(rows: Sequence[np.ndarray], fill: int, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(padded(rows, fill)).to(device)


def model_inputs(model: Any, ids: Sequence[np.ndarray], padding: int, device: torch.device) -> Inputs:
    return as_inputs(model, stacked(ids, padding, device), stacked([np.ones_like(row) for row in ids], 0, device))
