"""Following `generate`, to see the states of each token once, as the model computes them."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.models.loading.stacks import is_trial, uncompiled
from unprobe.models.sites.hooks import Sites
from unprobe.models.sites.tracking import generate_replaced
from unprobe.models.spec import Component

_NOT_FOLLOWED: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("num_beams", "guidance_scale"), (None, 1)),
    **dict.fromkeys(("penalty_alpha", "token_healing", "use_mtp"), (None, False)),
    **dict.fromkeys(("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens"), (None,)),
    **dict.fromkeys(("dola_layers", "custom_generate", "inputs_embeds"), (None,)),
}
"""Settings of `generate` that drop or reorder tokens, or hide their ids, with the values that turn them off."""
_ADVICE = "Use greedy decoding or sampling, from token ids."


class Listener(Protocol):
    def begin(self, prompt: np.ndarray, real: np.ndarray, endings: list[int]) -> None:
        """Both arrays have shape (texts, tokens), and `real` is False at padding. `endings` end or pad a text."""

    def see(self, ids: torch.Tensor, states: torch.Tensor) -> None:
        """The next tokens of every text, shape (texts, tokens), and their states."""

    def end(self, sequences: np.ndarray) -> None:
        """What `generate` gave."""


def cannot_follow(why: str) -> UnprobeError:
    return UnprobeError(f"watch cannot follow this way of generating: {why}. {_ADVICE}")


class _Call:
    """One call of `generate`. Each of its passes must go on from where the last one ended."""

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], listener: Listener) -> None:
        given = dict(zip(("inputs", "generation_config"), args, strict=False)) | dict(kwargs)
        configs = given.get("generation_config"), model.generation_config

        def setting(name: str) -> Any:
            values = given.get(name), *(getattr(config, name, None) for config in configs)
            return next((value for value in values if value is not None), None)

        for name, off in _NOT_FOLLOWED.items():
            if isinstance(value := setting(name), torch.Tensor) or value not in off:
                raise cannot_follow(f"it has {name}")
        if not isinstance(prompt := given.get("input_ids", given.get("inputs")), torch.Tensor):
            raise cannot_follow("it has no prompt")
        self._prompt, self._mask, self._listener = prompt, given.get("attention_mask"), listener
        self._endings = [int(each) for name in ("eos", "pad") for each in _as_list(setting(f"{name}_token_id"))]
        self._seen, self._new = 0, prompt[:, :0]

    def before_pass(self, ids: torch.Tensor | None, mask: Any) -> None:
        if ids is None:
            raise cannot_follow("a pass has no token ids")
        if not self._seen:
            self._begin(len(ids), mask)
        prompt, seen = self._prompt, self._seen
        if seen < prompt.shape[1]:
            if not torch.equal(ids, prompt[:, seen : seen + ids.shape[1]].to(ids.device)):
                raise cannot_follow("it does not compute the prompt from its start, as with a cache that is not empty")
            self._new = ids
        elif len(ids) == len(prompt) and ids.shape[1] in (1, seen + 1):
            self._new = ids[:, -1:]
        else:
            raise cannot_follow("a pass does not add one token to each text")
        self._seen += self._new.shape[1]

    def _begin(self, texts: int, mask: Any) -> None:
        """Given no mask, `generate` makes one. For several samples, it repeats each prompt."""
        times = max(texts // len(self._prompt), 1)
        self._prompt = self._prompt.repeat_interleave(times, dim=0)
        mask = mask if self._mask is None else self._mask.repeat_interleave(times, dim=0)
        has_mask = isinstance(mask, torch.Tensor) and mask.shape == self._prompt.shape
        real = (mask if has_mask else torch.ones_like(self._prompt)).cpu().numpy() > 0
        if not real[:, -1].all():
            raise UnprobeError('A prompt is padded on the right. To generate, give the tokenizer padding_side="left".')
        self._listener.begin(self._prompt.cpu().numpy(), real, self._endings)

    def read(self, states: torch.Tensor) -> None:
        # The next block may go on to add to these in place.
        self._listener.see(self._new, states[:, -self._new.shape[1] :].detach().clone())


def _as_list(tokens: Any) -> list[Any]:
    return [] if tokens is None else torch.as_tensor(tokens).flatten().tolist()


@contextmanager
def following(model: Any, sites: Sites, layer: int, component: Component, listener: Listener) -> Iterator[None]:
    """Until the block ends, tell the listener of each call of `generate`. Any other pass is refused."""
    calls: list[_Call] = []

    def followed(generate: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(generate)
        def following_it(*args: Any, **kwargs: Any) -> Any:
            calls.append(_Call(model, args, kwargs, listener))
            try:
                output = generate(*args, **kwargs)
            finally:
                calls.pop()
            listener.end(getattr(output, "sequences", output).cpu().numpy())
            return output

        return following_it

    def before_pass(_: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        if calls and not is_trial():
            calls[-1].before_pass(kwargs.get("input_ids"), kwargs.get("attention_mask"))

    def read(states: torch.Tensor) -> torch.Tensor:
        if not is_trial():
            if not calls:
                raise cannot_follow("the model was run without its own `generate`")
            calls[-1].read(states)
        return states

    with ExitStack() as undo:
        undo.enter_context(uncompiled())
        undo.enter_context(generate_replaced(model, followed))
        undo.enter_context(model.register_forward_pre_hook(before_pass, with_kwargs=True))
        undo.enter_context(sites.editing({layer: read}, first=False, component=component))
        yield


def stopping_criteria(stops: Callable[[], np.ndarray]) -> Any:
    """For `generate`, by itself or in a list. `stops` says which texts are to end now."""
    import transformers

    class Stops(transformers.StoppingCriteria):
        def __call__(self, input_ids: Any, scores: Any, **_: Any) -> Any:
            return torch.from_numpy(stops()).to(input_ids.device)

    return transformers.StoppingCriteriaList([Stops()])
