"""What each kind of export offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import is_chat
from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError
from unprobe.models.loading.source import ModelSource
from unprobe.saved import Origin

SAMPLE_TEXTS = (
    "The committee met on Tuesday, and put off its decision until the spring.",
    "She told her brother that the train had already left.",
    "What a dull, overlong film. I would not see it again!",
    "Water boils at 100 degrees, but only at sea level.",
    "Nurses and engineers in Lagos are asking for better pay.",
    "Thanks so much, this is just what we needed.",
)
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Place:
    """What a model gives for a corpus at one place.

    Attributes:
        vectors: Shape (vectors, width).
        rows: For each vector, the row of its word or text among those of all splits.
        is_promised: Whether the concept must be gone there. Elsewhere it is only measured.
    """

    name: str
    vectors: np.ndarray
    rows: np.ndarray
    is_promised: bool = True


class Export(ABC):
    """One model, loaded in float32, that an eraser can go into.

    Args:
        origin: The vectors that the eraser was fitted on, if that is known.
        layer: The one that the user asked for, if any.

    Attributes:
        title, effect: What the model card calls it, and says that it does.
        loader: The stock library and its class that load the folder.
        layer, pooling, width: Of the vectors that the eraser must be fitted on.
        advice: What would work, if the concept turns out to be left.
        cautions: What the user must be told.
    """

    title: str
    effect: str
    loader: tuple[str, str]
    layer: int
    pooling: str
    width: int
    advice = "The same command with --eraser leace would work, after a run that has it."

    def __init__(self, source: ModelSource, origin: Origin | None, layer: int | None) -> None:
        self.source, self.origin = source, origin
        self.cautions: list[str] = []

    @property
    def is_fitted_in_place(self) -> bool:
        """Whether the eraser was fitted on the very vectors that it will be given."""
        return self.origin is not None and (self.origin.layer, self.origin.pooling) == (self.layer, self.pooling)

    @abstractmethod
    def places(self, corpus: Corpus) -> list[Place]:
        """In the model as it is. The eraser will be given the vectors of those that are promised."""

    @abstractmethod
    def shipped_places(self, folder: Path, corpus: Corpus) -> list[Place]:
        """The same places, in the model that was written."""

    def damage(self, folder: Path, texts: Sequence[str]) -> tuple[float, float] | None:
        """A language model's loss in nats a token, before and after."""
        return None

    @abstractmethod
    def hooked_outputs(self, projection: Projection) -> torch.Tensor:
        """For the sample texts, from the model as it was, with the eraser applied to it from outside."""

    @abstractmethod
    def write(self, folder: Path, projection: Projection) -> None:
        """Fold the eraser in, save the model, and let it go."""

    @abstractmethod
    def stock_outputs(self, folder: Path, dtype: torch.dtype) -> torch.Tensor:
        """The same, from the folder as a user would load it."""


def require_whole_texts(corpus: Corpus, model: str) -> None:
    if corpus.level != "sentence" or is_chat(corpus):
        has = "chats" if is_chat(corpus) else "a label for each word"
        raise UnprobeError(
            f"{model} gives one vector for each plain text, and {corpus.name} has {has}. "
            "Run the study on labelled texts, or give some with --corpus."
        )


def sample_logits(model: Any, tokenizer: Any) -> list[torch.Tensor]:
    """Each text alone, so that no padding is needed."""
    inputs = (tokenizer(text, return_tensors="pt", truncation=True)["input_ids"] for text in SAMPLE_TEXTS)
    return [model(input_ids=ids).logits[0].float() for ids in inputs]
