"""A language model that can be started from any layer's states, and asked for logits at chosen positions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.models.batches import Batching, model_inputs
from unprobe.models.checks import (
    agree,
    layers_gone_round,
    model_tolerance,
    require_repeatable,
    safe_batching,
    sees_ahead,
)
from unprobe.models.pieces import Splitter
from unprobe.models.sites import Hook, Sites
from unprobe.models.source import ModelSource
from unprobe.models.stacks import Inputs, as_inputs, text_config, trial_run
from unprobe.models.windows import Cut, cut_windows

NOT_FINITE = "The model's logits are not finite. If --dtype is float16, use float32 or bfloat16."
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


@dataclass(frozen=True)
class Reader:
    """How a language model is shown sentences."""

    source: ModelSource
    verbatim: bool = False

    @property
    def predicts_next(self) -> bool:
        return self.source.language_model_kind() == "next"

    def splitter_and_window(self) -> tuple[Splitter, int]:
        tokenizer = self.source.tokenizer(self.verbatim)
        # A decoder's first position is an outlier that attention leans on. A beginning-of-text token takes that role.
        return Splitter(tokenizer, self.predicts_next, self.verbatim), self.source.window_size(tokenizer)

    def cut(self, sentences: Sequence[Sequence[str]]) -> Cut:
        return cut_windows(sentences, *self.splitter_and_window(), "mean")


class LanguageModel:
    """A model that has been checked to give, by every shortcut taken here, what a plain pass gives."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        self.splitter, self._window = reader.splitter_and_window()
        self.model = reader.source.model(device, with_head=True)
        self.sites = Sites(self.model)
        self.device = self.sites.device
        self.vocabulary: int = text_config(self.model.config).vocab_size
        self._checked_layers: set[int] = set()
        require_repeatable(self.sites)
        if reader.predicts_next and sees_ahead(self.sites, self._plain_logits):
            raise self._unsupported("it sees the tokens ahead, and so the very one that it is to predict")
        ways = [safe_batching(self.sites, self.splitter.padding, run) for run in (None, self._plain_logits)]
        self.batching = max(ways, key=list(Batching).index)
        self._narrows_head = True
        self._narrows_head = self._gives_plain_logits()

    def passages(self, sentences: Sequence[Sequence[str]], chosen: Sequence[int]) -> list[Passage]:
        """The chosen sentences of a split, numbered from 0."""
        starts = np.cumsum([0, *map(len, sentences)])
        windows = cut_windows([sentences[at] for at in chosen], self.splitter, self._window, "mean").windows
        return [
            Passage(number, window.ids, np.where(window.word < 0, -1, window.word + starts[at]), window.pooled >= 0)
            for number, at in enumerate(chosen)
            for window in windows[number]
        ]

    def inputs(self, ids: Sequence[np.ndarray]) -> Inputs:
        return model_inputs(self.model, ids, self.splitter.padding, self.device)

    @torch.no_grad()
    def states(self, inputs: Inputs, layers: list[int], start: Start | None = None) -> dict[int, torch.Tensor]:
        with self.sites.resuming(*start) if start else nullcontext():
            return self.sites.states(inputs, layers)

    @torch.no_grad()
    def logits(
        self, inputs: Inputs, wanted: torch.Tensor, edits: Mapping[int, Hook], start: Start | None = None
    ) -> torch.Tensor:
        """Shape (wanted positions, vocabulary). The vocabulary is not computed for any other position."""

        def narrow(_: torch.nn.Module, args: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
            return (args[0][wanted.to(args[0].device)][None],)

        with ExitStack() as hooks:
            hooks.enter_context(self.sites.editing(edits))
            if start:
                hooks.enter_context(self.sites.resuming(*start))
            if self._narrows_head:
                hooks.enter_context(self.model.get_output_embeddings().register_forward_pre_hook(narrow))
            logits = self.model(**inputs).logits
        return logits[0] if self._narrows_head else logits[wanted]

    def check_layers(self, layers: Sequence[int]) -> None:
        """Erasing at a layer, and resuming from it, are sound only if nothing but its states goes on from there."""
        if not (layers := [layer for layer in layers if layer not in self._checked_layers]):
            return
        if gone_round := layers_gone_round(self.sites, layers, self._plain_logits):
            raise self._unsupported(f"some of the input goes round layer {gone_round[0]}, so it would escape erasure")
        for start in self.states(as_inputs(self.model, self.sites.trial_ids[:1]), layers).items():
            if not self._gives_plain_logits(start):
                raise self._unsupported(f"it cannot be resumed from the states of layer {start[0]}")
        self._checked_layers.update(layers)

    def _plain_logits(self, ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        try:
            logits = self.model(**as_inputs(self.model, ids, mask)).logits
        except Exception as error:
            raise self._unsupported(f"it gives no logits for token ids alone ({error})") from error
        if logits.shape[:-1] != ids.shape:
            raise self._unsupported("it does not give one row of logits for each token")
        return logits

    def _gives_plain_logits(self, start: Start | None = None) -> bool:
        ids = self.sites.trial_ids[:1]
        wanted = torch.arange(ids.shape[1], device=ids.device)[None] % 2 == 1
        with trial_run(self.model):
            expected = self._plain_logits(ids, None)[wanted]
            if not expected.isfinite().all():
                raise UnprobeError(NOT_FINITE)
            try:
                found = self.logits(as_inputs(self.model, ids), wanted, {}, start)
            except Exception:
                # A shortcut may break a model in any way at all, and that is what is being asked.
                return False
        return found.shape == expected.shape and agree(found, expected, model_tolerance(self.sites))

    def _unsupported(self, reason: str) -> UnprobeError:
        return UnprobeError(f"Amnesic probing does not support the architecture {self.sites.name}: {reason}.")
