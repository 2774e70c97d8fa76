"""Where each layer's states are read and edited, found by tracing the model rather than by its architecture.

Layer 0 is the input of the first block, layer i the output of block i, and the last layer comes after any final
norm. These are transformers' own `hidden_states`.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from unprobe.errors import UnprobeError
from unprobe.linalg.projection import Projection

Edit = Callable[[torch.Tensor], torch.Tensor]
_WORKERS_MODEL = threading.Lock()


@contextmanager
def one_thread_at_a_time() -> Iterator[None]:
    """A worker's threads share one model, and each would see the others' passes through its hooks."""
    with _WORKERS_MODEL:
        yield


class _Reached(Exception):
    """Ends a forward pass at the deepest layer needed."""


def states_in(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) and output else output


def _with_states(output: Any, states: torch.Tensor) -> Any:
    return type(output)([states, *output[1:]]) if isinstance(output, tuple | list) else states


def check_layer(layer: Any, depth: int) -> None:
    if isinstance(layer, bool) or not hasattr(layer, "__index__") or not 0 <= layer <= depth:
        raise UnprobeError(f"There is no layer {layer!r}: this model has layers 0 (the embeddings) to {depth}.")


class Sites:
    """The hook sites of one loaded model, with or without a head."""

    def __init__(self, model: Any) -> None:
        self.name = type(model).__name__
        config = getattr(model, "config", None)
        self.depth: int = getattr(config, "num_hidden_layers", 0)
        if config is None or not self.depth:
            raise self._unsupported("it is not a transformers model with a number of layers")
        self.stack = model.get_encoder() if config.is_encoder_decoder else model.base_model
        calls, last_states = self._trace()
        block_calls = self._block_calls(calls)
        self.blocks = [calls[position][0] for position in block_calls]
        self._block_output = calls[block_calls[0]][1]
        self.width: int = last_states.shape[-1]
        if any(getattr(states_in(calls[at][1]), "shape", None) != last_states.shape for at in block_calls):
            raise self._unsupported("its layers do not all give one vector of the same size for each token")
        for position in range(block_calls[-1], len(calls)):
            if isinstance(states := states_in(calls[position][1]), torch.Tensor) and torch.equal(states, last_states):
                break
        else:
            raise self._unsupported("no module gives its last hidden state")
        # ALBERT calls one block many times, so a site is a module and which of its calls is meant.
        self._sites = [
            (calls[at][0], sum(m is calls[at][0] for m, _ in calls[:at]), sum(m is calls[at][0] for m, _ in calls))
            for at in [block_calls[0], *block_calls[:-1], position]
        ]

    def _unsupported(self, reason: str) -> UnprobeError:
        return UnprobeError(f"The architecture {self.name} is not supported: {reason}.")

    def _trace(self) -> tuple[list[tuple[nn.Module, Any]], torch.Tensor]:
        calls: list[tuple[nn.Module, Any]] = []
        with ExitStack() as undo, torch.no_grad():
            for module in self.stack.modules():
                undo.callback(setattr, module, "training", module.training)
                module.training = False
                undo.enter_context(module.register_forward_hook(lambda m, _, output: calls.append((m, output))))
            try:
                ids = torch.tensor([[3, 4, 5]], device=next(self.stack.parameters()).device)
                return calls, self.stack(input_ids=ids, attention_mask=torch.ones_like(ids))[0]
            except (TypeError, ValueError, AttributeError, RuntimeError) as error:
                raise self._unsupported(f"it cannot be run on token ids alone ({error})") from error

    def _block_calls(self, calls: list[tuple[nn.Module, Any]]) -> list[int]:
        """The outermost list of modules whose members run once a layer holds the blocks."""
        lists = [(name.count("."), m) for name, m in self.stack.named_modules() if isinstance(m, nn.ModuleList)]
        found: list[int] = []
        for _, members in sorted(lists, key=lambda entry: entry[0]):
            positions = [at for at, (module, _) in enumerate(calls) if any(module is member for member in members)]
            # ALBERT wraps its block in a group with the same output, and transformers records the inner one.
            if len(positions) == self.depth and all(
                calls[a][1] is calls[b][1] for a, b in zip(positions, found, strict=False)
            ):
                found = positions
        if found:
            return found
        raise self._unsupported(f"no list of its modules runs once for each of its {self.depth} layers")

    @contextmanager
    def editing(self, edits: Mapping[int, Edit], first: bool = True) -> Iterator[None]:
        """Replace the states at each layer by `edit(states)`, before other hooks see them if `first`."""
        with ExitStack() as hooks:
            for layer, edit in edits.items():
                self._attach(layer, edit, first, hooks)
            yield

    def _attach(self, layer: int, edit: Edit, first: bool, hooks: ExitStack) -> None:
        module, wanted, period = self._sites[layer]
        counter = itertools.count()

        def restart(*_: Any) -> None:
            nonlocal counter
            counter = itertools.count()

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if next(counter) % period != wanted:
                return None
            if args:
                return (edit(args[0]), *args[1:]), kwargs
            return args, {**kwargs, "hidden_states": edit(kwargs["hidden_states"])}

        def after(_: nn.Module, args: Any, output: Any) -> Any:
            return _with_states(output, edit(states_in(output))) if next(counter) % period == wanted else None

        hooks.enter_context(self.stack.register_forward_pre_hook(restart))
        if layer == 0:
            hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True, prepend=first))
        else:
            hooks.enter_context(module.register_forward_hook(after, prepend=first))

    @contextmanager
    def reading(self, layers: list[int], stop: bool) -> Iterator[dict[int, torch.Tensor]]:
        """Collect the states of a pass made inside the block. With `stop`, the block ends at the deepest layer."""
        found: dict[int, torch.Tensor] = {}

        def reader(layer: int) -> Edit:
            def keep(states: torch.Tensor) -> torch.Tensor:
                found[layer] = states
                if stop and layer == max(layers):
                    raise _Reached
                return states

            return keep

        try:
            with self.editing({layer: reader(layer) for layer in layers}, first=False):
                yield found
        except _Reached:
            return

    @contextmanager
    def resuming(self, layer: int, states: torch.Tensor) -> Iterator[None]:
        """Make one pass start from `states` at `layer`, without running the blocks below."""
        calls = itertools.count()

        def skipping(forward: Any) -> Any:
            def maybe_forward(*args: Any, **kwargs: Any) -> Any:
                return _with_states(self._block_output, states) if next(calls) < layer else forward(*args, **kwargs)

            return maybe_forward

        with ExitStack() as undo:
            for block in set(self.blocks[:layer]):
                if "forward" in vars(block):
                    undo.callback(setattr, block, "forward", block.forward)
                else:
                    undo.callback(delattr, block, "forward")
                block.forward = skipping(block.forward)
            with self.editing({layer: lambda _: states}):
                yield


@contextmanager
def intervene(model: Any, projections: Mapping[int, Projection]) -> Iterator[None]:
    """Apply `{layer: projection}` to every token inside a transformers model, until the block ends.

    The model may have any head, and may be generating. For an encoder-decoder, the layers are the encoder's.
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
    with sites.editing(projections):
        yield
