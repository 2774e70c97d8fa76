"""What each kind of export offers."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch

from unprobe.edits.projection import Projection
from unprobe.models.source import ModelSource

SAMPLE_TEXTS = (
    "The committee met on Tuesday, and put off its decision until the spring.",
    "She told her brother that the train had already left.",
    "What a dull, overlong film. I would not see it again!",
    "Water boils at 100 degrees, but only at sea level.",
    "Nurses and engineers in Lagos are asking for better pay.",
    "Thanks so much, this is just what we needed.",
)
CPU = torch.device("cpu")


class Export(ABC):
    """One model, loaded in float32, and the eraser that goes into it.

    Attributes:
        title, effect: What the model card calls it, and says that it does.
        loader: The stock library and its class that load the folder.
        cautions: What the user must be told.
    """

    title: ClassVar[str]
    effect: ClassVar[str]
    loader: tuple[str, str]

    def __init__(self, source: ModelSource, projection: Projection) -> None:
        self.source, self.projection = source, projection
        self.cautions: list[str] = []

    @abstractmethod
    def hooked_outputs(self) -> torch.Tensor:
        """For the sample texts, from the model as it was, with the eraser applied to it from outside."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Fold the eraser in, save the model, and let it go."""

    @abstractmethod
    def stock_outputs(self, folder: Path, dtype: torch.dtype) -> torch.Tensor:
        """The same, from the folder as a user would load it."""


def sample_logits(model: Any, tokenizer: Any) -> list[torch.Tensor]:
    """Each text alone, so that no padding is needed."""
    inputs = (tokenizer(text, return_tensors="pt", truncation=True)["input_ids"] for text in SAMPLE_TEXTS)
    return [model(input_ids=ids).logits[0].float() for ids in inputs]
