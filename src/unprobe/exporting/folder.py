"""Choosing the kind of export, checking it, and putting its folder in place."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError
from unprobe.exporting.card import Check, Exported, write_card
from unprobe.exporting.choice import Choice
from unprobe.exporting.probing import probed
from unprobe.exporting.refit import refitted
from unprobe.linalg.devices import full_precision
from unprobe.models.encoding.own_embedding import has_own_embedding
from unprobe.models.export.affine import CannotFold
from unprobe.models.export.head import HeadExport
from unprobe.models.export.kind import SAMPLE_TEXTS, Export, Place
from unprobe.models.export.sentence import SentenceExport
from unprobe.models.export.stream import StreamExport
from unprobe.models.loading.quietly import loading
from unprobe.models.loading.source import ModelSource
from unprobe.overwriting import make_way_for_folder
from unprobe.storage import scratch_for

TOLERANCE = 1e-4
"""As a share of the largest output, or of 1 if that is smaller. float32 rounds a logit of 100 by 1e-5 at each step."""
FROM_A_RUN = "`unprobe run CORPUS --model MODEL --out RUN` and then `unprobe export RUN` would work."


@torch.no_grad()
@full_precision()
def export_into(out: Path, source: ModelSource, choice: Choice) -> Exported:
    """The folder appears only once it has passed its checks."""
    make_way_for_folder(out)
    projection, concept = choice.projection, choice.concept
    export = _kind_for(source)(source, projection.origin, choice.layer)
    places = export.places(concept.corpus) if concept else []
    projection, is_refitted = _in_place(export, choice, places)
    if projection.dim != export.width:
        raise UnprobeError(f"The eraser is for {projection.dim} dimensions, and the model gives {export.width}.")
    if choice.spares_given:
        export.cautions.append(
            "The eraser is conditional, so the concept stays decodable as far as the second concept explains it."
        )
    if concept and projection.origin is None:
        export.cautions.append(
            "The eraser does not record its rows. If the test rows were among them, more of the concept is left on "
            "new rows than these probes found."
        )
    expected, scratch = export.hooked_outputs(projection), scratch_for(out.resolve())
    new_folders = [folder for folder in scratch.parents if not folder.exists()]
    try:
        scratch.mkdir(parents=True)
        export.write(scratch, projection)
        difference = (export.stock_outputs(scratch, torch.float32) - expected).abs().max().item()
        if not difference <= TOLERANCE * max(1.0, largest := expected.abs().max().item()):
            raise CannotFold(f"once saved and loaded, it differs from the hooked model by {difference:.2g}")
        if not export.stock_outputs(scratch, torch.float16).isfinite().all():
            export.cautions.append("In float16 its outputs are not finite. Load it in float32 or bfloat16.")
        checks = _checked(export, scratch, choice, places)
        damage = export.damage(scratch, concept.test_texts if concept else SAMPLE_TEXTS)
        done = Exported(
            export, projection, concept, is_refitted, difference=difference, largest_output=largest, checks=checks,
            damage=damage,
        )  # fmt: skip
        write_card(scratch, done)
        if out.exists():
            out.rmdir()  # fails if it has been filled meanwhile
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
    return done


def _in_place(export: Export, choice: Choice, places: list[Place]) -> tuple[Projection, bool]:
    """The eraser for the vectors that it will be given, and whether it had to be fitted again for that."""
    projection, concept = choice.projection, choice.concept
    if (origin := projection.origin) is None:
        return projection, False
    if concept is None:
        if not export.is_fitted_in_place:
            raise UnprobeError(
                f"The eraser was fitted on {origin.pooling} pooling at layer {origin.layer}, which is not all that it "
                f"would be given in the export, so the concept would be left. It must be fitted again, and "
                f"{choice.why_no_rows}. The same command with --corpus PATH would work."
            )
        return projection, False
    promised = [place for place in places if place.is_promised]
    # A probe on rows that the eraser has seen would find less than a user will.
    if export.is_fitted_in_place and choice.is_test_held_out:
        erased = (concept.at(replace(place, vectors=projection(place.vectors))) for place in promised)
        if not any(probed(splits, choice.spares_given).reads for splits in erased):
            return projection, False
    fitted = refitted(choice.method, list(map(concept.at, promised)))
    fitted.origin = replace(
        origin, layer=export.layer, pooling=export.pooling, level=concept.corpus.level, fitted_on_all_rows=False
    )
    return fitted, True


def _checked(export: Export, folder: Path, choice: Choice, places: list[Place]) -> list[Check]:
    if (concept := choice.concept) is None:
        return []
    checks = []
    for base, shipped in zip(places, export.shipped_places(folder, concept.corpus), strict=True):
        before, after = (probed(concept.at(place), choice.spares_given) for place in (base, shipped))
        checks.append(
            check := Check(shipped.name, shipped.is_promised, choice.spares_given, before=before, after=after)
        )
        if check.is_promised and after.reads:
            advice = export.advice if export.origin else FROM_A_RUN
            raise UnprobeError(f"The export still holds {concept.name}, so it was not kept. {check.sentence} {advice}")
    return checks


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
