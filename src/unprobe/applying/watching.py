"""Scoring texts with a probe while a model generates them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from unprobe.applying.scoring import origin_of
from unprobe.applying.step_scores import Counted, Scores
from unprobe.corpus.corpus import is_chat
from unprobe.corpus.whole import of_texts
from unprobe.errors import UnprobeError
from unprobe.models.loading.provenance import source_of_loaded
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import home_device, is_decoder, unsupported, unwrapped
from unprobe.models.sites.following import following
from unprobe.models.sites.hooks import Sites, check_layer
from unprobe.models.spec import RESIDUAL, ModelSpec
from unprobe.models.tokens.prompts import ChatPrompts, in_plain_prompt
from unprobe.models.tokens.subwords import Splitter
from unprobe.probes.base import Probe
from unprobe.probes.running import RunningScore, why_not_running
from unprobe.saved import Origin

_SITES: WeakKeyDictionary[Any, tuple[tuple[object, ...], Sites]] = WeakKeyDictionary()


@contextmanager
def watch(
    model: Any,
    probe: Probe,
    *,
    positive: Any = None,
    chats: Sequence[Sequence[Mapping[str, Any]]] | None = None,
    layer: int | None = None,
) -> Iterator[Scores]:
    """Score each text at each step of `model.generate`, from the states that it computes anyway.

    It yields `Scores`, of the tokens that `apply` would score. Only greedy decoding and sampling are supported, from
    token ids and an empty cache, with a batch padded on the left. The model must be the probe's own, which is checked
    by its name and a part of each weight. Another dtype only gets a warning. The first call takes about a second.

    Args:
        model: A transformers decoder.
        probe: A probe of whole texts, such as `run.probe(layer="best", kind="attention")`.
        positive: The class whose log odds are given. By default that of the probe's threshold, or the second of two.
        chats: The messages of each prompt, where the turns cannot be told from its tokens, as with tools.
        layer: For a probe that no study fitted. It gets the residual stream there, at every token but the first.

    Example:
        >>> with watch(model, probe) as scores:
        ...     model.generate(**inputs, stopping_criteria=scores.stopping_criterion())
        >>> scores.steps, scores.stopped
    """
    if not isinstance(probe, Probe):
        raise UnprobeError(f"watch takes a probe, as from run.probe or unprobe.load, and not a {type(probe).__name__}.")
    inner = unwrapped(model)
    if not (is_decoder(inner.config) and inner.can_generate()):
        raise unsupported(type(inner).__name__, "watch needs a decoder that generates, as AutoModelForCausalLM gives")
    origin = origin_of(probe, "Give watch its layer.") if layer is None or probe.origin_ else None
    if origin and layer not in (None, origin.layer):
        raise UnprobeError(f"The probe reads layer {origin.layer}, and not {layer}.")
    if why := why_not_running(type(probe), origin, is_decoder=True):
        raise UnprobeError(f"The probe cannot score a text as it grows: {why}.")
    if chats is not None and not (origin and origin.chat):
        raise UnprobeError("chats is for a probe that a study fitted on chats.")
    tokenizer = None
    counted: Counted = _all_but_the_first
    if origin:
        source = source_of_loaded(model, origin)
        tokenizer, counted = _tokenizer_of(source, origin.bos is not False)[0], _tokens_read(origin, source, chats)
        layer = origin.layer
    assert layer is not None
    sites, component = (
        _sites_of(inner),
        ModelSpec.parse({"site": origin.site if origin else RESIDUAL}, "The probe").site,
    )
    check_layer(layer, sites.depth, component)
    if component == RESIDUAL and not sites.is_hooked(layer):
        raise unsupported(sites.name, f"no single module gives the states of layer {layer}")
    if (width := sites.width_at(component)) != probe.n_features_in_:
        raise UnprobeError(f"The probe reads {probe.n_features_in_} dimensions, and the model has {width}.")
    scores = Scores(probe, RunningScore(probe, positive), counted, tokenizer)
    with following(inner, sites, layer, component, scores):
        yield scores


def _sites_of(model: Any) -> Sites:
    """To find them takes a few passes, so they are kept for as long as the model is, and has the same parts."""
    parts = home_device(model), *map(id, model.modules())
    if model not in _SITES or _SITES[model][0] != parts:
        _SITES[model] = parts, Sites(model)
    return _SITES[model][1]


@lru_cache(maxsize=2)
def _tokenizer_of(source: ModelSource, adds_bos: bool) -> tuple[Any, Splitter]:
    """They take longer to load than a short reply does to write."""
    tokenizer = source.tokenizer(verbatim=True)
    return tokenizer, Splitter(tokenizer, adds_bos, verbatim=True)


def _all_but_the_first(prompts: list[list[int]]) -> list[np.ndarray]:
    return [np.arange(len(ids)) > 0 for ids in prompts]


def _tokens_read(origin: Origin, source: ModelSource, chats: Sequence[object] | None) -> Counted:
    tokenizer, splitter = _tokenizer_of(source, origin.bos is not False)
    if not origin.chat:
        return lambda prompts: [in_plain_prompt(ids, splitter, origin.bos is None, tokenizer) for ids in prompts]
    if origin.pooling == "mean" and not origin.roles:
        # Its mean is over the last message, which is the reply.
        return lambda prompts: [np.zeros(len(ids), bool) for ids in prompts]
    given = None if chats is None else of_texts(chats)
    if given and not is_chat(given):
        raise UnprobeError("chats must have a list of messages for each prompt.")

    def counted(prompts: list[list[int]]) -> list[np.ndarray]:
        messages = None
        if given:
            if len(prompts) % len(own := given.sentences("test")):
                raise UnprobeError(f"There are {len(own)} chats, and the batch has {len(prompts)} texts.")
            # Several samples repeat each prompt.
            messages = [chat for (chat,) in own for _ in range(len(prompts) // len(own))]
        return ChatPrompts(tokenizer, source.name).counted(prompts, messages, origin.roles)

    return counted
