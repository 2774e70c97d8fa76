"""Keeping a loaded model, and knowing whether it is still the one in its files after a user has had it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from unprobe.edits.projection import Projection, fingerprint
from unprobe.errors import UnprobeError
from unprobe.keeping import let_go
from unprobe.models.loading.stacks import RECORDERS_INSTALLED, hooks_on, is_decoder, unwrapped
from unprobe.models.sites.checks import require_repeatable
from unprobe.models.sites.hooks import Sites
from unprobe.models.sites.intervention import intervene
from unprobe.models.spec import RESIDUAL, Component

_PLAIN = (bool, int, float, str, type(None))


class ModelHandle:
    """A model that is loaded when it is first needed."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load
        self._model: Any = None
        self._sites: Sites | None = None
        self._as_lent: tuple[Any, ...] | None = None
        self._own_hooks: set[int] = set()
        self._interventions: list[dict[str, str]] = []

    def lend(self) -> Any:
        """The model, for a user who may then do anything to it."""
        if self._as_lent is None:
            self._as_lent = self._state(self._loaded())
        return self._model

    def replace(self, model: Any) -> None:
        if model is not self._model:
            # No state equals this one, so the model counts as edited from now on.
            self._model, self._as_lent = model, ()

    def release(self) -> None:
        """Free the model until it is next needed, unless someone else may hold it."""
        if self._as_lent is None and not self._interventions:
            self._model = self._sites = None

    def is_edited(self) -> bool:
        """Whether weights, modules, hooks or settings differ from those that were loaded."""
        return self._as_lent is not None and (not self._as_lent or self._as_lent != self._state(self._model))

    def sites(self, edited: bool = False) -> Sites:
        """`edited` is what `is_edited` has just said, which is too slow to ask twice."""
        if edited:
            return Sites(self._model)
        self._loaded()
        assert self._sites is not None
        return self._sites

    @contextmanager
    def intervening(self, projections: Mapping[int, Projection], site: Component, skips_first: bool) -> Iterator[None]:
        """Unlike a user's own hooks, these are known exactly, and so can be part of a cache key."""
        if others := [edit for edit in projections.values() if callable(edit) and not isinstance(edit, Projection)]:
            raise UnprobeError(
                f"Only projections are cached. For a {type(others[0]).__name__}, use intervene(encoder.model)."
            )
        before = hooks_on(model := self._loaded())
        every_token = slice(None) if is_decoder(unwrapped(model).config) else "all"
        with intervene(model, projections, site=site, positions=slice(1, None) if skips_first else every_token):
            added = hooks_on(model) - before
            self._own_hooks |= added
            described = {str(layer): fingerprint(edit) for layer, edit in projections.items()}
            described |= {} if site == RESIDUAL else {"site": site}
            self._interventions.append(described | ({"positions": "after the first"} if skips_first else {}))
            try:
                yield
            finally:
                self._interventions.pop()
                self._own_hooks -= added

    def interventions(self) -> list[dict[str, str]]:
        return list(self._interventions)

    def _loaded(self) -> Any:
        if self._model is None:
            let_go()
            model = self._load()
            self._sites = Sites(model)
            require_repeatable(self._sites)
            self._model = model
        return self._model

    def _state(self, model: Any) -> tuple[Any, ...]:
        weights = hashlib.sha256()
        for tensor in (*model.parameters(), *model.buffers()):
            # Offloaded weights are read afresh for each pass, and cannot be edited.
            if not tensor.is_meta:
                weights.update(tensor.detach().reshape(-1).contiguous().view(torch.uint8).cpu().numpy())
        modules = [(id(module), type(module).forward, _settings(module)) for module in model.modules()]
        configs = {id(config): config for module in model.modules() if (config := getattr(module, "config", None))}
        settings = [_settings(config, nested=True) for config in configs.values() if hasattr(config, "to_dict")]
        return weights.digest(), modules, settings, hooks_on(model) - self._own_hooks


def _settings(holder: Any, nested: bool = False) -> dict[str, object]:
    """Plain attributes, such as `training`, and methods that were replaced on the object itself."""
    found = {name: value for name, value in vars(holder).items() if isinstance(value, _PLAIN) or callable(value)}
    found.pop(RECORDERS_INSTALLED, None)
    listed = {name: repr(value) for name, value in vars(holder).items() if nested and isinstance(value, list | dict)}
    return found | listed
