"""Erasing inside a model that the user runs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.models.checks import layers_gone_round
from unprobe.models.sites import Sites, check_layer
from unprobe.models.stacks import uncompiled


@contextmanager
def intervene(model: Any, projections: Mapping[int, Projection]) -> Iterator[None]:
    """Apply `{layer: projection}` to every token inside a transformers model, until the block ends.

    The model may have any head or adapter, and may be generating. For an encoder-decoder, the layers are the
    encoder's. Compiled code runs uncompiled inside the block. A layer that an edit would not act on is refused.
    """
    sites = Sites(model)
    for layer, projection in projections.items():
        check_layer(layer, sites.depth)
        if not isinstance(projection, Projection):
            kind = type(projection).__name__
            raise UnprobeError(f"Layer {layer} needs a Projection (a fitted eraser's `projection_`), not a {kind}.")
        if projection.dim != sites.width:
            raise UnprobeError(
                f"The projection for layer {layer} has {projection.dim} dimensions, and the model has {sites.width}."
            )
    if gone_round := layers_gone_round(sites, list(projections)):
        warnings.warn(
            f"In {sites.name}, some of the input goes round layer {', '.join(map(str, gone_round))}, "
            "so later layers can still get what is erased there.",
            UnprobeWarning,
            stacklevel=3,
        )
    with uncompiled(), sites.editing(projections):
        yield
