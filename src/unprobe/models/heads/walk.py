"""Taking a corpus up through a model one layer at a time, with its states on disk."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from unprobe.arrays import on_disk
from unprobe.models.encoding.batches import batch_tokens, by_length, stacked, state_bytes
from unprobe.models.heads.headed_model import HeadedModel
from unprobe.models.sites.hooks import Hook
from unprobe.models.spec import RESIDUAL, Component
from unprobe.models.tokens.reader import Passage
from unprobe.storage import digest

KEPT_WALKS = 2
"""Enough for train and dev, or for train with and without masks."""


@dataclass(frozen=True)
class ByToken:
    """One edit for the tokens that the head reads, such as [CLS] or masks, and one for the others. None spares them.

    Those tokens' states are unlike the others', so an eraser that was fitted on all of them does not erase them.
    """

    head: Hook | None = None
    others: Hook | None = None


@dataclass(frozen=True)
class BatchTokens:
    """What each token of a batch is, as in `Passage`. Both have shape (batch, tokens)."""

    word: torch.Tensor
    is_head: torch.Tensor

    @classmethod
    def of(cls, batch: Sequence[Passage], device: torch.device) -> "BatchTokens":
        word = stacked([passage.word for passage in batch], -1, device)
        return cls(word, stacked([passage.is_head for passage in batch], 0, device).bool())

    def edited(self, edit: Hook | ByToken, states: torch.Tensor) -> torch.Tensor:
        """Special tokens have no tag and were not fitted on, so they are left alone."""
        if not isinstance(edit, ByToken):
            return torch.where((self.word >= 0)[..., None], edit(states), states)
        for own, chosen in ((edit.head, self.is_head), (edit.others, ~self.is_head)):
            if own is not None:
                states = torch.where((chosen & (self.word >= 0))[..., None], own(states), states)
        return states


Erasers = Mapping[int, Hook | ByToken]
"""By their site."""


class LayerWalk:
    """The states of some passages at one layer. The blocks below are not run again for the next.

    Attributes:
        words: For each row of `subwords()`, the row of its word in the split.
        sentences: For each row of `subwords()`, its sentence.
        is_head: For each row of `subwords()`, whether the head reads it.
    """

    def __init__(self, model: HeadedModel, passages: list[Passage], folder: Path) -> None:
        self._model, self._folder = model, folder
        tokens = batch_tokens(model.device, state_bytes(model.sites.width, model.sites.depth))
        groups = by_length([len(passage.ids) for passage in passages], tokens, model.batching)
        self._batches = [[passages[at] for at in group] for group in groups]
        ordered = [passage for batch in self._batches for passage in batch]
        self.words = np.concatenate([passage.word[passage.counted] for passage in ordered])
        self.sentences = np.concatenate([np.full(passage.counted.sum(), passage.sentence) for passage in ordered])
        self.is_head = np.concatenate([passage.is_head[passage.counted] for passage in ordered])
        self._layer = 0
        self._entry: int | None = None
        self._states = np.empty(0)
        self._starts = np.cumsum([0, *(len(batch) * len(batch[0].ids) * model.sites.width for batch in self._batches)])

    def _passes(
        self, layers: list[int], erasers: Erasers, component: Component
    ) -> Iterator[tuple[int, dict[int, torch.Tensor]]]:
        for number, batch in enumerate(self._batches):
            tokens = BatchTokens.of(batch, self._model.device)
            edits: dict[int, Hook] = {site: partial(tokens.edited, edit) for site, edit in erasers.items()}
            start = None if self._entry is None else self._model.start_for(self._entry, self._load(number), edits)
            inputs = self._model.inputs([passage.ids for passage in batch])
            yield number, self._model.states(inputs, layers, start, edits, component)

    def advance(self, layer: int, erasers: Erasers | None = None) -> None:
        """Move up to `layer`, applying the erasers on the way: at the current layer, or at norms above it."""
        entry = self._model.entry_for(layer)
        blocks = (found[entry].float().cpu().numpy() for _, found in self._passes([entry], erasers or {}, RESIDUAL))
        if self._entry is None and not erasers:
            self._states = self._first_states(entry, blocks)
        else:
            self._states = on_disk(self._folder, blocks)
        self._entry, self._layer = entry, layer

    def _first_states(self, entry: int, blocks: Iterator[np.ndarray]) -> np.ndarray:
        """Every scrubbing begins alike, so the model keeps the latest few, and `blocks` may not need computing."""
        known = self._model.first_states
        key = digest([entry, [[passage.ids.tolist() for passage in batch] for batch in self._batches]])
        states = known.pop(key) if key in known else on_disk(self._folder, blocks)
        known[key] = states
        if len(known) > KEPT_WALKS:
            del known[next(iter(known))]
        return states

    def _load(self, number: int) -> torch.Tensor:
        flat = torch.tensor(self._states[self._starts[number] : self._starts[number + 1]])
        states = flat.view(len(self._batches[number]), -1, self._model.sites.width)
        return states.to(self._model.device, self._model.model.dtype)

    def _counted(self, number: int, states: torch.Tensor) -> np.ndarray:
        counted = stacked([passage.counted for passage in self._batches[number]], 0, states.device).bool()
        return states[counted].float().cpu().numpy()

    def subwords(self) -> np.ndarray:
        """One row a subword, at the model's site of the current layer."""
        if self._model.site != RESIDUAL:
            return next(self.subwords_after({}, [self._layer]))[1]
        blocks = (self._counted(number, self._load(number)) for number in range(len(self._batches)))
        return on_disk(self._folder, blocks).reshape(len(self.words), -1)

    def subwords_after(self, erasers: Erasers, layers: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        """What `layers` would hold if the erasers were applied on the way. The walk itself stays untouched."""
        blocks = (
            np.stack([self._counted(number, found[layer]) for layer in layers], axis=1)
            for number, found in self._passes(layers, erasers, self._model.site)
        )
        above = on_disk(self._folder, blocks).reshape(len(self.words), len(layers), -1)
        return ((layer, above[:, position]) for position, layer in enumerate(layers))
