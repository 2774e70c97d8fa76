"""Following a model's passes, to know which tokens of each are the prompt's and which were generated."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from unprobe.models.loading.stacks import is_trial, text_stacks
from unprobe.models.sites.positions import Positions, Prompt


class Tracker:
    """Outside `generate`, a pass is a prompt unless it goes on from a cache.

    Attributes:
        chosen: Which tokens of the present pass are to be edited, shape (batch, tokens), if that could be told.
        has_chosen, has_run: Whether any pass of the user's has had such a token, and whether there has been one at all.
    """

    def __init__(self, positions: Positions) -> None:
        self._positions = positions
        self._in_prompt: torch.Tensor | None = None
        self._passes_generating: int | None = None
        self.chosen: torch.Tensor | None = None
        self.has_chosen = self.has_run = False

    @contextmanager
    def following(self, model: Any) -> Iterator[None]:
        """Some heads, such as OPT's, pass over their base model and call the stack inside it. So each is followed."""
        running: list[Any] = []

        def before_pass(stack: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
            running.append(stack)
            if len(running) == 1:
                names = inspect.signature(stack.forward).parameters
                self._begin_pass(dict(zip(names, args, strict=False)) | dict(kwargs))

        def after_pass(*_: Any) -> None:
            del running[-1:]

        with ExitStack() as undo:
            for stack in text_stacks(model):
                undo.enter_context(stack.register_forward_pre_hook(before_pass, with_kwargs=True))
                undo.enter_context(stack.register_forward_hook(after_pass, always_call=True))
            if hasattr(model, "generate") and not self._positions.everything:
                undo.enter_context(generate_replaced(model, self._noting_prompt))
            yield

    def _noting_prompt(self, generate: Any) -> Any:
        """With no cache, every step of generation looks like a new prompt. Only `generate` knows where that ended."""

        @functools.wraps(generate)
        def noting(*args: Any, **kwargs: Any) -> Any:
            prompt = _prompt_in({"input_ids": args[0] if args else kwargs.get("inputs")} | kwargs)
            self._in_prompt, self._passes_generating = self._positions.in_prompt(prompt) if prompt else None, 0
            try:
                return generate(*args, **kwargs)
            finally:
                self._in_prompt = self._passes_generating = None

        return noting

    def _begin_pass(self, inputs: Mapping[str, Any]) -> None:
        if (given := _prompt_in(inputs)) is None:
            self.chosen = None
            return
        (batch, tokens), start = given.real.shape, _cached_tokens(inputs)
        if self._passes_generating is None:
            in_prompt = given.real[:, :0] if start else self._positions.in_prompt(given)
        else:
            if self._in_prompt is None:
                self._in_prompt = self._positions.in_prompt(given)
            in_prompt = self._in_prompt
            if self._passes_generating and not start and tokens <= in_prompt.shape[1]:
                # It goes on from a state that keeps no count, as a recurrent model's.
                start = in_prompt.shape[1]
            self._passes_generating += 1
        # Beams and samples repeat each prompt.
        in_prompt = in_prompt.repeat_interleave(batch // len(in_prompt), dim=0)[:, start : start + tokens]
        self.chosen = torch.nn.functional.pad(
            in_prompt, (0, tokens - in_prompt.shape[1]), value=self._positions.generated
        )
        if not is_trial():
            self.has_run, self.has_chosen = True, self.has_chosen or bool(self.chosen.any())


@contextmanager
def generate_replaced(model: Any, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """The model's `generate` is wrapped until the block ends."""
    with ExitStack() as undo:
        if "generate" in vars(model):
            undo.callback(setattr, model, "generate", model.generate)
        else:
            undo.callback(delattr, model, "generate")
        model.generate = wrap(model.generate)
        yield


def _prompt_in(inputs: Mapping[str, Any]) -> Prompt | None:
    ids, embeddings, mask = (inputs.get(name) for name in ("input_ids", "inputs_embeds", "attention_mask"))
    given = embeddings if isinstance(embeddings, torch.Tensor) else ids
    if not isinstance(given, torch.Tensor) or given.ndim < 2:
        return None
    shape = given.shape[:2]
    real = (
        mask.cpu() > 0
        if isinstance(mask, torch.Tensor) and mask.shape == shape
        else torch.ones(shape, dtype=torch.bool)
    )
    return Prompt(ids.cpu() if isinstance(ids, torch.Tensor) and ids.shape == shape else None, real)


def _cached_tokens(inputs: Mapping[str, Any]) -> int:
    for cache in (value for value in inputs.values() if hasattr(value, "get_seq_length")):
        # A cache that has no attention layer refuses the question.
        with suppress(ValueError):
            return int(cache.get_seq_length())
    return 0
