"""The part of a model that turns token ids into hidden states, whatever heads, towers and wrappers surround it."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NotRequired, TypedDict

import torch
from torch.nn.modules import module as all_modules

from unprobe.errors import UnprobeError
from unprobe.linalg.devices import full_precision

RECORDERS_INSTALLED = "_output_capturing_hooks_installed"


class Inputs(TypedDict):
    """The keywords of one pass. The tensors have shape (batch, tokens), but for the mask of a prefix tree."""

    input_ids: torch.Tensor
    attention_mask: torch.Tensor
    token_type_ids: NotRequired[torch.Tensor]
    position_ids: NotRequired[torch.Tensor]
    use_cache: NotRequired[bool]
    cache: NotRequired[Any]
    past_key_values: NotRequired[Any]


_is_trial = ContextVar("is_trial", default=False)


def unsupported(architecture: str, reason: str) -> UnprobeError:
    return UnprobeError(f"The architecture {architecture} is not supported: {reason}.")


def text_config(config: Any) -> Any:
    """The config of the text model: of its encoder, in an encoder-decoder."""
    if config.is_encoder_decoder:
        encoder = getattr(config, "encoder", None)
        return text_config(encoder) if hasattr(encoder, "get_text_config") else config
    try:
        return config.get_text_config()
    except ValueError as error:
        raise unsupported(config.model_type, "it has more than one text model") from error


def is_decoder(config: Any) -> bool:
    """Whether the model reads from left to right. Its first position is then an outlier, which attention leans on."""
    import transformers

    kind = type(config)
    if config.is_encoder_decoder:
        return False
    if kind in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return bool(getattr(config, "is_decoder", False))
    mappings = (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    return any(kind in mapping for mapping in mappings) or "AutoModelForCausalLM" in getattr(config, "auto_map", {})


def unwrapped(model: Any) -> Any:
    """The transformers model inside a compiled, PEFT, parallel or sentence-transformers one."""
    import transformers

    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    for module in modules:
        if isinstance(module, transformers.PreTrainedModel):
            return module
    raise unsupported(type(model).__name__, "it is not a transformers model")


def text_stacks(model: Any) -> list[Any]:
    """The body of a model, and then each text model inside it, outermost first."""
    body = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    wanted = type(text_config(model.config))
    inner = [m for m in body.modules() if hasattr(m, "base_model") and type(getattr(m, "config", None)) is wanted]
    return list(dict.fromkeys([body, *inner]))


def home_device(model: Any) -> torch.device:
    """Where its inputs go. A model that is spread over devices moves them on from there."""
    return next((weights.device for weights in model.parameters() if not weights.is_meta), torch.device("cpu"))


def takes(model: Any, keyword: str) -> bool:
    return keyword in inspect.signature(model.forward).parameters


def as_inputs(model: Any, ids: torch.Tensor, mask: torch.Tensor | None = None) -> Inputs:
    inputs: Inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids) if mask is None else mask}
    if takes(model, "use_cache"):
        inputs["use_cache"] = False
    return inputs


def with_cache(model: Any, inputs: Inputs, cache: Any) -> Inputs:
    """transformers renamed this keyword during version 5."""
    if takes(model, "cache"):
        return {**inputs, "cache": cache, "use_cache": True}
    return {**inputs, "past_key_values": cache, "use_cache": True}


@contextmanager
def uncompiled() -> Iterator[None]:
    """A compiled graph does not call the hooks that were added after it was made."""
    with torch.compiler.set_stance("force_eager"):
        yield


@contextmanager
def trial_run(stack: Any) -> Iterator[None]:
    """For passes on made-up tokens, which only check the model."""
    token = _is_trial.set(True)
    try:
        with borrowed(stack):
            yield
    finally:
        _is_trial.reset(token)


def is_trial() -> bool:
    return _is_trial.get()


@contextmanager
def borrowed(stack: Any) -> Iterator[None]:
    """For our own passes through a model that may be training, compiled or under autocast. It is left as found."""
    with ExitStack() as undo, torch.no_grad(), full_precision(), uncompiled():
        for module in stack.modules():
            undo.callback(setattr, module, "training", module.training)
            module.training = False
            if RECORDERS_INSTALLED not in vars(module):
                undo.callback(vars(module).pop, RECORDERS_INSTALLED, None)
            if not any(map(is_recorder, module._forward_hooks.values())):
                undo.callback(_remove_recorders, module)
        yield


def is_recorder(hook: Any) -> bool:
    """transformers adds these when it is first asked for hidden states. They change nothing, but cannot be pickled."""
    return getattr(hook, "__module__", None) == "transformers.utils.output_capturing"


def hooks_on(model: Any) -> set[int]:
    """The handles of the forward hooks that a pass through it would call."""
    tables = [all_modules._global_forward_hooks, all_modules._global_forward_pre_hooks]
    tables += [table for module in model.modules() for table in (module._forward_hooks, module._forward_pre_hooks)]
    return {handle for table in tables for handle, hook in table.items() if not is_recorder(hook)}


def _remove_recorders(module: torch.nn.Module) -> None:
    for handle in [handle for handle, hook in module._forward_hooks.items() if is_recorder(hook)]:
        del module._forward_hooks[handle]
