"""Taking a corpus up through a model one layer at a time, with its states on disk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from unprobe.amnesic.language_model import LanguageModel, Passage
from unprobe.encoding.batches import batch_tokens, by_length, stacked
from unprobe.encoding.cache import write_blocks
from unprobe.linalg.projection import Projection


def erase_pieces(states: torch.Tensor, word: torch.Tensor, projection: Projection) -> torch.Tensor:
    """Control tokens have no tag and were not fitted on, so they are left alone."""
    return torch.where((word >= 0)[..., None], projection(states), states)


class LayerWalk:
    """The states of some passages at one layer. Each block runs once, however many layers are visited.

    Attributes:
        words: For each row of `pieces()`, the row of its word in the split.
        sentences: For each row of `pieces()`, its sentence.
    """

    def __init__(self, model: LanguageModel, passages: list[Passage], folder: Path) -> None:
        self._model, self._folder = model, folder
        groups = by_length([len(passage.ids) for passage in passages], batch_tokens(model.device))
        self._batches = [[passages[at] for at in group] for group in groups]
        ordered = [passage for batch in self._batches for passage in batch]
        self.words = np.concatenate([passage.word[passage.counted] for passage in ordered])
        self.sentences = np.concatenate([np.full(passage.counted.sum(), passage.sentence) for passage in ordered])
        self._layer: int | None = None
        folder.mkdir(parents=True)

    def _passes(self, layers: list[int], erase: Projection | None) -> Iterator[tuple[int, dict[int, torch.Tensor]]]:
        for number, batch in enumerate(self._batches):
            start = None
            if self._layer is not None:
                states = self._load(number)
                if erase is not None:
                    states = erase_pieces(states, stacked([p.word for p in batch], -1, states.device), erase)
                start = (self._layer, states)
            yield number, self._model.states(self._model.inputs([p.ids for p in batch]), layers, start)

    def advance(self, layer: int, erase: Projection | None = None) -> None:
        """Move up to `layer`, first applying `erase` at the current one."""
        for number, found in self._passes([layer], erase):
            np.save(self._folder / f"{number}.npy", found[layer].float().cpu().numpy())
        self._layer = layer

    def _load(self, number: int) -> torch.Tensor:
        return torch.from_numpy(np.load(self._folder / f"{number}.npy")).to(self._model.device, self._model.model.dtype)

    def _counted(self, number: int, states: torch.Tensor) -> np.ndarray:
        counted = stacked([passage.counted for passage in self._batches[number]], 0, states.device).bool()
        return states[counted].float().cpu().numpy()

    def _as_memmap(self, name: str, blocks: Iterator[np.ndarray]) -> np.ndarray:
        write_blocks(self._folder / name, (len(self.words), self._model.sites.width), np.float32, blocks)
        return np.load(self._folder / name, mmap_mode="r")

    def pieces(self) -> np.ndarray:
        """One row a word piece, at the current layer."""
        return self._as_memmap("pieces.npy", (self._counted(n, self._load(n)) for n in range(len(self._batches))))

    def pieces_after(self, erase: Projection, layers: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        """What `layers` would hold if `erase` were applied at the current one. The walk itself stays untouched."""
        for number, found in self._passes(layers, erase):
            np.save(self._folder / f"above-{number}.npy", [self._counted(number, found[layer]) for layer in layers])
        paths = [self._folder / f"above-{number}.npy" for number in range(len(self._batches))]
        for position, layer in enumerate(layers):
            yield layer, self._as_memmap("above.npy", (np.load(path, mmap_mode="r")[position] for path in paths))
