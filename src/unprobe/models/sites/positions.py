"""Which tokens `intervene` edits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.models.loading.stacks import is_trial
from unprobe.models.tokens.words import tokens_of

NAMES = ("all", "prompt", "last", "generated")


@dataclass(frozen=True)
class Prompt:
    """Both have shape (batch, tokens). `real` is False at padding, and a prompt of embeddings has no `ids`."""

    ids: torch.Tensor | None
    real: torch.Tensor


@dataclass(frozen=True)
class Positions:
    """`in_prompt` gives a mask of the prompt's shape. `everything` includes padding."""

    in_prompt: Callable[[Prompt], torch.Tensor]
    generated: bool = False
    everything: bool = False

    @classmethod
    def of(cls, positions: Any, tokenizer: Any = None, skips_first: bool = False) -> "Positions":
        """With `skips_first`, "all" and "prompt" leave out each text's first token."""
        if isinstance(positions, str):
            return _named({name.strip() for name in positions.split(",")}, skips_first)
        if isinstance(positions, slice):
            if positions.step is not None:
                raise UnprobeError("A slice of positions takes no step.")
            return cls(partial(_sliced, positions), generated=positions.stop is None)
        if isinstance(positions, list | tuple | set) and all(isinstance(word, str) for word in positions):
            if not (positions and all(word.strip() for word in positions)):
                raise UnprobeError("positions is an empty list, or has an empty word.")
            if tokenizer is None:
                raise UnprobeError(
                    "A list of words needs the model's tokenizer=. Kinds of position go in one string, "
                    'as in "last,generated".'
                )
            return cls(partial(_worded, list(positions), tokenizer))
        return cls(partial(_masked, _as_mask(positions)))


def _named(names: set[str], skips_first: bool) -> Positions:
    if unknown := sorted(names - set(NAMES)):
        raise UnprobeError(f"Unknown position {unknown[0]!r}. Choose from {', '.join(NAMES)}, or give a list of words.")
    if names & {"all", "prompt"}:
        span = slice(1 if skips_first else 0, None)
    else:
        span = slice(-1, None) if "last" in names else slice(0)
    generated = bool(names & {"all", "generated"})
    return Positions(partial(_sliced, span), generated, everything="all" in names and not skips_first)


def _sliced(span: slice, prompt: Prompt) -> torch.Tensor:
    """Counted among each text's own tokens, wherever its padding is."""
    chosen = torch.zeros_like(prompt.real)
    for row, real in zip(chosen, prompt.real, strict=True):
        row[real.nonzero()[span, 0]] = True
    return chosen


def _worded(words: list[str], tokenizer: Any, prompt: Prompt) -> torch.Tensor:
    if prompt.ids is None:
        raise UnprobeError("Words are found by their token ids, and this pass has only embeddings. Give a mask.")
    chosen = torch.zeros_like(prompt.real)
    for row, ids, real in zip(chosen, prompt.ids, prompt.real, strict=True):
        row[real] = torch.from_numpy(tokens_of(words, ids[real].tolist(), tokenizer))
    return chosen


def _as_mask(positions: Any) -> torch.Tensor:
    mask = np.asarray(positions.cpu() if isinstance(positions, torch.Tensor) else positions)
    # [0, 1] could as well be the first two positions, so whole numbers must come as an attention mask does.
    if not (mask.dtype == bool and mask.ndim in (1, 2)) and not (mask.ndim == 2 and np.isin(mask, (0, 1)).all()):
        raise UnprobeError(
            f"positions must be one of {', '.join(NAMES)}; a slice; a list of words; or a mask of True and False, "
            "with shape (batch, tokens) or (tokens,)."
        )
    if not mask.any():
        raise UnprobeError("The mask of positions chooses no token.")
    return torch.tensor(mask.astype(bool))


def _masked(mask: torch.Tensor, prompt: Prompt) -> torch.Tensor:
    if is_trial():
        return torch.zeros_like(prompt.real)
    if mask.shape != prompt.real.shape[-mask.ndim :]:
        raise UnprobeError(
            f"The mask of positions has shape {tuple(mask.shape)}, and the input {tuple(prompt.real.shape)}."
        )
    return mask & prompt.real
