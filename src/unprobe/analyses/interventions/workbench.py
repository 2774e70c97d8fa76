"""The model and the corpus, as a job that runs the model sees them."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unprobe.analyses.labels import Labels
from unprobe.keeping import kept
from unprobe.linalg.devices import pick_device
from unprobe.models.language_model import LanguageModel, Passage, Reader
from unprobe.models.walk import LayerWalk


def checked_model(reader: Reader, device: str | None) -> LanguageModel:
    """A process keeps one model from job to job."""
    return kept((LanguageModel, reader, device), lambda: LanguageModel(reader, pick_device(device)))


@dataclass(frozen=True)
class ModelInputs:
    """What the model and the corpus are, and where they are. `sentences` has each split's words."""

    revision: str
    dtype: str
    verbatim: bool
    corpus_hash: str
    reader: Reader = field(compare=False)
    sentences: Path = field(compare=False)
    labels: Path = field(compare=False)
    device: str | None = field(compare=False)


class Workbench:
    def __init__(self, inputs: ModelInputs, layers: list[int]) -> None:
        inputs.reader.source.require_unchanged()
        self.model = checked_model(inputs.reader, inputs.device)
        self.model.check_layers(layers)
        self.labels = Labels.load(inputs.labels)
        self._scratch = inputs.sentences.parent
        self._sentences = json.loads(inputs.sentences.read_text(encoding="utf-8"))

    def tags(self, task: str, split: str) -> np.ndarray:
        return self.labels.column(task)[self.labels.rows(split)]

    def has_label(self, task: str, split: str) -> np.ndarray:
        return self.labels.kept(task)[self.labels.rows(split)]

    def labelled_pieces(self, task: str, split: str, passages: list[Passage]) -> np.ndarray:
        """The ids of the pieces whose words have a label."""
        has_label = self.has_label(task, split)
        return np.concatenate([each.ids[each.counted & has_label[each.word]] for each in passages])

    def passages(self, split: str, most: int = 0, part: slice = slice(None)) -> list[Passage]:
        """All of a split, or a seeded sample of `most` sentences."""
        sentences = self._sentences[split]
        chosen = np.sort(np.random.default_rng(0).permutation(len(sentences))[: most or None])
        return self.model.passages(sentences, chosen[part].tolist())

    def walk(self, split: str, most: int = 0) -> LayerWalk:
        return LayerWalk(self.model, self.passages(split, most), self._scratch)
