"""A sentence-transformers model, with the eraser as its last module."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.corpus import Corpus
from unprobe.edits.projection import Projection
from unprobe.models.encoding.own_embedding import OwnEmbedding
from unprobe.models.export.affine import CannotFold, linear_part, offset_of
from unprobe.models.export.kind import CPU, SAMPLE_TEXTS, Export, Place, require_whole_texts
from unprobe.models.loading.quietly import from_extra, loading, saving
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import text_config
from unprobe.saved import Origin

METHODS = ("encode", "encode_query", "encode_document")
OWN_PROMPTS = ("query", "document", "passage", "corpus")


class SentenceExport(Export):
    title = "a sentence-transformers model, with the eraser as its last module"
    effect = (
        "Each embedding is the base model's own, erased. It is no longer of unit length, and to normalise it, which "
        "cosine similarity does, is not linear and can bring a little of the concept back."
    )
    loader = ("sentence_transformers", "SentenceTransformer")

    def __init__(self, source: ModelSource, origin: Origin | None, layer: int | None) -> None:
        super().__init__(source, origin, layer)
        self.layer, self.pooling = text_config(source.config()).num_hidden_layers, "model"
        if layer not in (None, self.layer):
            raise CannotFold(
                f"its last module gets the model's own embedding, and not layer {layer}. "
                "The same command without --layer would work"
            )
        self._library = from_extra("sentence_transformers", "sentence", "This export needs sentence-transformers")
        own = OwnEmbedding(source, CPU)
        self._pipeline, self.width = own.pipeline, own.width
        self._methods = self._distinct_methods()
        if others := [name for name, text in self._pipeline.prompts.items() if text and name not in OWN_PROMPTS]:
            self.cautions.append(f"Other prompts than its encode methods' were not probed: {', '.join(others)}.")

    def _distinct_methods(self) -> dict[str, str]:
        """One for each embedding that they give, by the names of all that give it. A prompt changes the embedding."""
        alike: dict[bytes, list[str]] = {}
        for method in METHODS:
            alike.setdefault(_embedded(self._pipeline, SAMPLE_TEXTS, method).tobytes(), []).append(method)
        return {f"the output of {', '.join(methods)}": methods[0] for methods in alike.values()}

    @property
    def is_fitted_in_place(self) -> bool:
        return super().is_fitted_in_place and len(self._methods) == 1

    def places(self, corpus: Corpus) -> list[Place]:
        return self._places_in(self._pipeline, corpus)

    def shipped_places(self, folder: Path, corpus: Corpus) -> list[Place]:
        return self._places_in(self._stock(folder), corpus)

    def _places_in(self, pipeline: Any, corpus: Corpus) -> list[Place]:
        require_whole_texts(corpus, "A sentence-transformers model")
        texts = [text for split in corpus.splits for (text,) in corpus.model_words(split)]
        rows = np.arange(len(texts))
        return [Place(name, _embedded(pipeline, texts, method), rows) for name, method in self._methods.items()]

    def hooked_outputs(self, projection: Projection) -> torch.Tensor:
        return projection(torch.from_numpy(_embedded(self._pipeline, SAMPLE_TEXTS)))

    def write(self, folder: Path, projection: Projection) -> None:
        pipeline = vars(self).pop("_pipeline")
        # `truncate_dim` cuts the embedding after the last module, so ours gets the whole and makes that cut itself.
        with pipeline.truncate_embeddings(None):
            whole = _embedded(pipeline, SAMPLE_TEXTS).shape[1]
        weights = linear_part(projection, torch.eye(whole, self.width)).T
        with saving(self.source.name):
            modules = import_module("sentence_transformers.sentence_transformer.modules")
            last = modules.Dense(whole, self.width, activation_function=torch.nn.Identity())
            last.linear.load_state_dict({"weight": weights, "bias": offset_of(projection)})
            pipeline.append(last).save(str(folder), create_model_card=False)

    def _stock(self, folder: Path) -> Any:
        with loading(self.source.name):
            return self._library.SentenceTransformer(str(folder), device="cpu")

    def stock_outputs(self, folder: Path, dtype: torch.dtype) -> torch.Tensor:
        return torch.from_numpy(_embedded(self._stock(folder).to(dtype), SAMPLE_TEXTS))


def _embedded(pipeline: Any, texts: Sequence[str], method: str = "encode") -> np.ndarray:
    return getattr(pipeline, method)(list(texts), show_progress_bar=False).astype(np.float32)
