"""What the exports that transformers loads share."""

from pathlib import Path

import torch

from unprobe.edits.projection import Projection
from unprobe.models.export.kind import CPU, Export, sample_logits
from unprobe.models.loading.quietly import loading, saving
from unprobe.models.sites.hooks import Sites


class HeadedExport(Export):
    def load(self, loader: str, classifies: bool) -> None:
        self.loader = ("transformers", loader)
        self.model = self.source.model(CPU, with_head=True, classifies=classifies)
        self.tokenizer, self.sites = self.source.tokenizer(verbatim=True), Sites(self.model)
        self.width = self.sites.width

    def logits(self) -> torch.Tensor:
        return torch.cat([each.flatten() for each in sample_logits(self.model, self.tokenizer)])

    def fold(self, projection: Projection) -> None:
        raise NotImplementedError

    def write(self, folder: Path, projection: Projection) -> None:
        self.fold(projection)
        # It would point a loader at code that the folder does not have, and does not need.
        vars(self.model.config).pop("auto_map", None)
        with saving(self.source.name):
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
        self.model.to("meta")

    def stock_outputs(self, folder: Path, dtype: torch.dtype) -> torch.Tensor:
        with loading(self.source.name) as transformers:
            model = getattr(transformers, self.loader[1]).from_pretrained(folder, dtype=dtype)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        return torch.cat([each.flatten() for each in sample_logits(model, tokenizer)])
