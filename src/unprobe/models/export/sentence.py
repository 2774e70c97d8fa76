"""A sentence-transformers model, with the eraser as its last module."""

from importlib import import_module
from pathlib import Path

import torch

from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError
from unprobe.models.export.affine import linear_part, offset_of
from unprobe.models.export.kind import CPU, SAMPLE_TEXTS, Export
from unprobe.models.loading import from_extra, loading
from unprobe.models.own_embedding import OwnEmbedding
from unprobe.models.source import ModelSource


class SentenceExport(Export):
    title = "a sentence-transformers model, with the eraser as its last module"
    effect = (
        "Each embedding is the base model's own, erased. It is no longer of unit length, and to normalise it, which "
        "cosine similarity does, is not linear and can bring a little of the concept back."
    )
    loader = ("sentence_transformers", "SentenceTransformer")

    def __init__(self, source: ModelSource, projection: Projection) -> None:
        super().__init__(source, projection)
        if (origin := projection.origin) and origin.pooling != "model":
            raise UnprobeError(
                f"The eraser was fitted on {origin.pooling} pooling at layer {origin.layer}, and the last module gets "
                "the model's own embedding. Fit it again with --pooling model."
            )
        self._library = from_extra("sentence_transformers", "sentence", "This export needs sentence-transformers")
        own = OwnEmbedding(source, CPU)
        self._pipeline = own.pipeline
        if own.width != projection.dim:
            raise UnprobeError(f"The eraser is for {projection.dim} dimensions, and the embedding has {own.width}.")

    def hooked_outputs(self) -> torch.Tensor:
        return self.projection(self._embedded(self._pipeline))

    def write(self, folder: Path) -> None:
        width, pipeline = self.projection.dim, vars(self).pop("_pipeline")
        weights, bias = linear_part(self.projection, torch.eye(width)).T, offset_of(self.projection)
        with loading(self.source.name):
            modules = import_module("sentence_transformers.sentence_transformer.modules")
            last = modules.Dense(width, width, activation_function=torch.nn.Identity())
            last.linear.load_state_dict({"weight": weights, "bias": bias})
            pipeline.append(last).save(str(folder), create_model_card=False)

    def stock_outputs(self, folder: Path, dtype: torch.dtype) -> torch.Tensor:
        with loading(self.source.name):
            return self._embedded(self._library.SentenceTransformer(str(folder), device="cpu").to(dtype))

    @staticmethod
    def _embedded(pipeline: torch.nn.Module) -> torch.Tensor:
        return pipeline.encode(list(SAMPLE_TEXTS), convert_to_tensor=True, show_progress_bar=False).float()  # type: ignore[operator]
