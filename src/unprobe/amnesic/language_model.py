"""A language model that can be started from any layer's states, and asked for logits at chosen positions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from unprobe.encoding.batches import model_inputs
from unprobe.encoding.models import ModelSource, window_size
from unprobe.encoding.pieces import Splitter
from unprobe.encoding.sites import Edit, Sites
from unprobe.encoding.windows import cut_windows
from unprobe.errors import UnprobeError

MODES: dict[str, list[Literal["masked", "unmasked", "next"]]] = {"masked": ["unmasked", "masked"], "next": ["next"]}
Start = tuple[int, torch.Tensor]
"""A layer, and the states to resume from there."""


@dataclass(frozen=True)
class Passage:
    """One input to the model. Each array has one entry a token."""

    sentence: int
    ids: np.ndarray
    word: np.ndarray
    """The row of the token's word in its split, or -1 for a control token."""
    counted: np.ndarray
    """Whether the token is fitted on or scored here, rather than being a control token or only context."""


class LanguageModel:
    def __init__(self, source: ModelSource, device: torch.device) -> None:
        tokenizer = source.tokenizer()
        # A decoder's first position is an outlier that attention leans on. A beginning-of-text token takes that role.
        self.splitter = Splitter(tokenizer, bos=source.language_model_kind() == "next")
        self.model = source.model(device, with_head=True)
        self.device = device
        self.sites = Sites(self.model)
        self._window = window_size(self.model.config, tokenizer)
        self._check_resuming()

    def passages(self, sentences: Sequence[Sequence[str]], chosen: Sequence[int]) -> tuple[list[Passage], list[str]]:
        """The chosen sentences of a split, numbered from 0, and the notes on how they were cut."""
        starts = np.cumsum([0, *map(len, sentences)])
        windows, notes = cut_windows([sentences[at] for at in chosen], self.splitter, self._window, "mean")
        return [
            Passage(number, window.ids, np.where(window.word < 0, -1, window.word + starts[at]), window.pooled >= 0)
            for number, at in enumerate(chosen)
            for window in windows[number]
        ], notes

    def inputs(self, ids: Sequence[np.ndarray]) -> dict[str, Any]:
        return model_inputs(self.model, ids, self.splitter.padding, self.device)

    @torch.no_grad()
    def states(self, inputs: dict[str, Any], layers: list[int], start: Start | None = None) -> dict[int, torch.Tensor]:
        with self.sites.resuming(*start) if start else nullcontext(), self.sites.reading(layers, stop=True) as found:
            self.sites.stack(**inputs)
        return found

    @torch.no_grad()
    def logits(
        self, inputs: dict[str, Any], wanted: torch.Tensor, edits: Mapping[int, Edit], start: Start | None = None
    ) -> torch.Tensor:
        """Shape (wanted positions, vocabulary). The vocabulary is not computed for any other position."""
        with ExitStack() as hooks:
            hooks.enter_context(self.sites.editing(edits))
            if start:
                hooks.enter_context(self.sites.resuming(*start))
            if (head := self.model.get_output_embeddings()) is not None:
                hooks.enter_context(head.register_forward_pre_hook(lambda _, args: (args[0][wanted][None],)))
            logits = self.model(**inputs).logits
        return logits[wanted] if logits.shape[:2] == wanted.shape else logits[0]

    def _check_resuming(self) -> None:
        """Skipping blocks is sound only if nothing but the hidden states passes from one to the next."""
        pieces = self.splitter.split(["a", "dog", "ran"])[0]
        inputs = self.inputs([np.array([piece for ids in pieces.values() for piece in ids])])
        wanted = inputs["attention_mask"].bool()
        whole = self.logits(inputs, wanted, {}).float()
        for layer, states in self.states(inputs, list(range(self.sites.depth + 1))).items():
            resumed = self.logits(inputs, wanted, {}, (layer, states)).float()
            if (resumed - whole).abs().max() > 1e-3 * whole.abs().max():
                raise UnprobeError(
                    f"Amnesic probing does not support the architecture {self.sites.name}: "
                    f"it cannot be resumed from the states of layer {layer}."
                )
