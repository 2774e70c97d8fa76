"""Which of a text's last states a classifier's head reads, found by changing the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch

from unprobe.models.loading.stacks import trial_run
from unprobe.models.sites.checks import agree, model_tolerance
from unprobe.models.sites.hooks import Hook, Sites


@dataclass(frozen=True)
class HeadInput:
    """With "last", that is the last token which is not `padding`."""

    pooling: Literal["first", "last", "mean"]
    padding: int | None = None

    def position(self, ids: np.ndarray) -> int | None:
        if self.pooling == "mean":
            return None
        return 0 if self.pooling == "first" else int(np.flatnonzero(ids != self.padding).max(initial=0))

    def pooled(self, ids: np.ndarray, states: torch.Tensor) -> torch.Tensor:
        """From one text's states, shape (tokens, width), to what the head gets."""
        return states.mean(dim=0) if (position := self.position(ids)) is None else states[position]


def head_input(
    sites: Sites, logits_of: Callable[[np.ndarray], torch.Tensor], rows: Sequence[np.ndarray], padding: int | None
) -> HeadInput | None:
    """The first pooling that the logits of each row depend on alone. None if there is none, as with attention."""

    def only_pooled(candidate: HeadInput, ids: np.ndarray, states: torch.Tensor) -> torch.Tensor:
        return candidate.pooled(ids, states[0, : len(ids)]).expand_as(states).clone()

    def logits_under(edit: Hook, ids: np.ndarray) -> torch.Tensor:
        with sites.editing({sites.depth: edit}):
            return logits_of(ids)

    if not sites.is_hooked(sites.depth):
        return None
    with trial_run(sites.stack):
        untouched = torch.cat([logits_of(ids) for ids in rows])
        for candidate in (HeadInput("first"), HeadInput("last", padding), HeadInput("last"), HeadInput("mean")):
            found = torch.cat([logits_under(partial(only_pooled, candidate, ids), ids) for ids in rows])
            if agree(found.flatten(), untouched.flatten(), model_tolerance(sites)):
                return candidate
    return None
