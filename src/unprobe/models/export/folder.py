"""Choosing the kind of export, checking it, and putting its folder in place."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import torch

from unprobe.edits.projection import Projection
from unprobe.erasers.methods import METHODS
from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision
from unprobe.models.export.affine import CannotFold
from unprobe.models.export.card import write_card
from unprobe.models.export.head import HeadExport
from unprobe.models.export.kind import Export
from unprobe.models.export.sentence import SentenceExport
from unprobe.models.export.stream import StreamExport
from unprobe.models.loading import loading
from unprobe.models.own_embedding import has_own_embedding
from unprobe.models.source import ModelSource

TOLERANCE = 1e-4
"""As a share of the largest output, or of 1 if that is smaller. float32 rounds a logit of 100 by 1e-5 at each step."""


@dataclass(frozen=True)
class Exported:
    title: str
    difference: float
    largest: float
    cautions: list[str]


def require_free(out: Path) -> None:
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise UnprobeError(f"{out} already exists, and an export never overwrites. Choose another --out.")


@torch.no_grad()
@full_precision()
def export_into(out: Path, source: ModelSource, projection: Projection) -> Exported:
    """The folder appears only once it has passed its checks."""
    require_free(out)
    export = _kind_for(source)(source, projection)
    if projection.origin is None:
        export.cautions.append("The eraser does not say which vectors it was fitted on, so that was not checked.")
    if (method := METHODS.get(projection.method)) and method.spares_second:
        export.cautions.append(
            "The eraser is conditional, so a linear probe still reads the concept as far as its second explains it."
        )
    expected, scratch = export.hooked_outputs(), out.resolve().with_name(f".partial-{uuid.uuid4().hex}")
    try:
        scratch.mkdir(parents=True)
        export.write(scratch)
        difference = (export.stock_outputs(scratch, torch.float32) - expected).abs().max().item()
        if not difference <= TOLERANCE * max(1.0, largest := expected.abs().max().item()):
            raise CannotFold(f"once saved and loaded, it differs from the hooked model by {difference:.2g}")
        if not export.stock_outputs(scratch, torch.float16).isfinite().all():
            export.cautions.append("In float16 its outputs are not finite. Load it in float32 or bfloat16.")
        write_card(scratch, export, difference)
        require_free(out)
        if out.exists():
            out.rmdir()
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Exported(export.title, difference, largest, export.cautions)


def _kind_for(source: ModelSource) -> type[Export]:
    if source.base:
        raise CannotFold("it has a PEFT adapter. Merge that into its base with peft's merge_and_unload, and save it")
    config = source.config()
    if getattr(config, "quantization_config", None):
        raise CannotFold("its weights are quantised")
    if source.classifier_kind():
        return HeadExport
    if has_own_embedding(source):
        return SentenceExport
    with loading(source.name) as transformers:
        is_language_model = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder
    if is_language_model and source.language_model_kind() == "next":
        return StreamExport
    raise CannotFold(
        f"{config.model_type} is no pre-norm decoder, so its states are not a sum of writes, and it was saved with "
        "neither a classifier nor sentence-transformers' modules. Use `intervene`, or erase its vectors"
    )
