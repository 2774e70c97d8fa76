"""Grouping windows of like length, so that next to no padding is computed."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

MOST_PADDING = 0.03
CPU_BATCH_TOKENS = 2048
ACCELERATOR_BATCH_TOKENS = 16384


def batch_tokens(device: torch.device) -> int:
    return CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS


def by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Yield positions, longest first, in groups of at most `tokens` tokens (or one window)."""
    batch: list[int] = []
    filled = 0
    for position in np.argsort(-np.asarray(lengths, dtype=np.int64), kind="stable").tolist():
        if batch:
            padded = lengths[batch[0]] * (len(batch) + 1)
            if padded > tokens or padded - filled - lengths[position] > MOST_PADDING * tokens:
                yield batch
                batch, filled = [], 0
        batch.append(position)
        filled += lengths[position]
    if batch:
        yield batch


def stacked(rows: Sequence[np.ndarray], fill: int, device: torch.device) -> torch.Tensor:
    """Pad on the right: padding on the left would move the positions of a decoder."""
    table = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(table).to(device)


def model_inputs(model: Any, ids: Sequence[np.ndarray], padding: int, device: torch.device) -> dict[str, Any]:
    inputs: dict[str, Any] = {
        "input_ids": stacked(ids, padding, device),
        "attention_mask": stacked([np.ones_like(row) for row in ids], 0, device),
    }
    if "use_cache" in inspect.signature(model.forward).parameters:
        inputs["use_cache"] = False
    return inputs
