"""Editing states inside a model that the user runs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unprobe.edits.edit import Edit
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.models.loading.stacks import is_decoder, is_trial, uncompiled, unsupported, unwrapped
from unprobe.models.sites.checks import layers_gone_round, sees_ahead
from unprobe.models.sites.hooks import Sites, check_layer
from unprobe.models.sites.positions import Positions
from unprobe.models.sites.tracking import Tracker
from unprobe.models.spec import RESIDUAL, Component, ModelSpec

FAR_MORE = 10
"""Times the usual change. For an eraser of one direction, that is ten standard deviations from the fitted states."""


@contextmanager
def intervene(
    model: Any,
    projections: Mapping[int, Edit],
    *,
    site: str | None = None,
    positions: Any = "all",
    tokenizer: Any = None,
    labels: Any = None,
) -> Iterator[None]:
    """Apply `{layer: edit}` inside a transformers model, until the block ends.

    The model may have any head or adapter, and may be generating. For an encoder-decoder, the layers are the
    encoder's. Compiled code runs uncompiled inside the block. A layer that an edit would not act on is refused.

    Positions work with or without a cache, under beam search, and with padding on either side if you give the attention
    mask. In your own loop, a pass that continues from a cache counts as generated. Special tokens are edited too.

    Args:
        projections: For each layer, a `Projection`, a `Steer`, or any function from states to states of that shape.
        site: "residual", "attention", "mlp", "heads" or "neurons". By default, the one that a study fitted the edits
            at, or else "residual".
        positions: The tokens that are edited. "all"; "prompt"; "last", the prompt's last; "generated"; or several of
            those together, as in "last,generated". A slice of each text's own tokens, which goes on into what is
            generated if it has no end. A list of the prompt's words. Or a mask of the prompt, shape (batch, tokens).
            In a decoder, "all" and "prompt" leave out each text's first token, which is an outlier that attention
            leans on. `slice(None)` edits that too.
        tokenizer: The model's, for a list of words.
        labels: For an edit that needs them, the class of each text in the batch.

    Example:
        >>> with intervene(model, {6: Steer(direction, strength=4)}, positions="generated"):
        ...     model.generate(**inputs)
    """
    sites, component = Sites(model), site_of(projections, site)
    skips_first = is_decoder(unwrapped(model).config) and not sees_ahead(sites)
    wanted = Positions.of(positions, tokenizer, skips_first)
    for layer, edit in projections.items():
        _check_edit(layer, edit, sites, component, labels)
    if unwrapped(model).config.is_encoder_decoder and isinstance(positions, str) and "generated" in positions:
        raise UnprobeError(f"The layers of {sites.name} are its encoder's, which never sees a generated token.")
    if gone_round := layers_gone_round(sites, list(projections), component=component):
        warnings.warn(
            f"In {sites.name}, some of the input goes round layer {', '.join(map(str, gone_round))}, "
            "so later layers can still get what is erased there.",
            UnprobeWarning,
            stacklevel=3,
        )
    tracker = Tracker(wanted)
    hooks = {layer: _Hook(layer, edit, tracker, wanted.everything, labels) for layer, edit in projections.items()}
    with uncompiled(), tracker.following(unwrapped(model)), sites.editing(hooks, component=component):
        yield
    if tracker.has_run and not (tracker.has_chosen or wanted.everything):
        text = f"Nothing was edited: no token of any pass was among the positions {positions!r:.80}."
        warnings.warn(text, UnprobeWarning, stacklevel=3)


def site_of(edits: Mapping[int, object], asked: str | None) -> Component:
    """Several sites have one width, so nothing else would show that an edit was put at the wrong one."""
    fitted_at = [origin.site for edit in edits.values() if (origin := getattr(edit, "origin", None))]
    component = ModelSpec.parse({"site": next(iter(fitted_at), RESIDUAL) if asked is None else asked}, "intervene").site
    if others := [each for each in fitted_at if each != component]:
        raise UnprobeError(f"An edit that was fitted at the site {others[0]} cannot be applied at {component}.")
    return component


def _check_edit(layer: int, edit: Any, sites: Sites, component: Component, labels: Any) -> None:
    check_layer(layer, sites.depth, component)
    if not callable(edit):
        raise UnprobeError(
            f"Layer {layer} needs a Projection (a fitted eraser's `projection_`), a Steer or a function, "
            f"not a {type(edit).__name__}."
        )
    if (given := getattr(edit, "dim", width := sites.width_at(component))) != width:
        raise UnprobeError(
            f"The edit for layer {layer} has {given} dimensions, and the model has {width} at the site {component}."
        )
    if getattr(edit, "needs_labels", False) and labels is None:
        raise UnprobeError(f"The edit for layer {layer} must be told each text's class. Give labels=.")


@dataclass
class _Hook:
    layer: int
    edit: Any
    tracker: Tracker
    edits_everything: bool
    labels: Any
    has_warned: bool = False

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        chosen = self._chosen(states)
        if chosen is None and not self.edits_everything:
            raise unsupported("given", f"the states of layer {self.layer} do not line up with its input's tokens")
        edited = self._edited(states)
        if chosen is not None and not (self.has_warned or is_trial()):
            self._warn_if_far((edited - states).detach().float().norm(dim=-1) * chosen)
        return edited if chosen is None or self.edits_everything else torch.where(chosen[..., None], edited, states)

    def _chosen(self, states: torch.Tensor) -> torch.Tensor | None:
        chosen = self.tracker.chosen
        if chosen is None or states.ndim != 3 or len(states) != len(chosen) or states.shape[1] < chosen.shape[1]:
            return None
        # Longformer and its kin pad their input on the right.
        return torch.nn.functional.pad(chosen, (0, states.shape[1] - chosen.shape[1])).to(states.device)

    def _edited(self, states: torch.Tensor) -> torch.Tensor:
        if not getattr(self.edit, "needs_labels", False):
            edited = self.edit(states)
        elif is_trial():
            return states
        else:
            edited = self.edit(states, self._labels_for(states))
        if not isinstance(edited, torch.Tensor) or edited.shape != states.shape:
            raise UnprobeError(f"The edit for layer {self.layer} must give a tensor of the shape that it is given.")
        return edited.to(states.dtype)

    def _labels_for(self, states: torch.Tensor) -> np.ndarray:
        labels = np.asarray(self.labels.cpu() if isinstance(self.labels, torch.Tensor) else self.labels).reshape(-1, 1)
        if len(states) % len(labels):
            raise UnprobeError(f"There are {len(labels)} labels, and the batch has {len(states)} texts.")
        # Beams and samples repeat each text.
        return np.broadcast_to(labels.repeat(len(states) // len(labels), axis=0), states.shape[:2])

    def _warn_if_far(self, changes: torch.Tensor) -> None:
        if (
            not (usual := getattr(self.edit, "usual_change", None))
            or (times := changes.max().item() / usual) < FAR_MORE
        ):
            return
        self.has_warned = True
        warnings.warn(
            f"The edit at layer {self.layer} moves the state of token {int(changes.amax(dim=0).argmax())} of a pass "
            f"{times:.0f} times as far as it moved those that it was fitted on, which can break the model by itself. "
            "Edit only the kind of token that it was fitted on.",
            UnprobeWarning,
            stacklevel=2,
        )
