"""Reading and editing each layer's states in a loaded model.

Layer 0 is the input of the first block, layer i the output of block i, and the last layer comes after any final
norm. These are transformers' own `hidden_states`, and every site is checked against them before it is used. The other
sites of layer i are inside block i.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, get_args

import torch
from torch import nn

from unprobe.errors import UnprobeError
from unprobe.models.loading.stacks import (
    Inputs,
    as_inputs,
    home_device,
    text_config,
    text_stacks,
    trial_run,
    unsupported,
    unwrapped,
)
from unprobe.models.sites.parts import Part, traced_parts
from unprobe.models.sites.products import fast_products
from unprobe.models.sites.tracing import ModuleCall, Trace, states_in, with_hidden_states, with_states
from unprobe.models.spec import HEADS, RESIDUAL, Component

Hook = Callable[[torch.Tensor], torch.Tensor]
TRIAL_TOKENS = 8
_WORKERS_MODEL = threading.Lock()


@contextmanager
def one_thread_at_a_time() -> Iterator[None]:
    """A worker's threads share one model, and each would see the others' passes through its hooks."""
    with _WORKERS_MODEL:
        yield


class _Reached(Exception):
    """Ends a forward pass at the deepest layer needed."""


def check_layer(layer: Any, depth: int, component: Component = RESIDUAL) -> None:
    if isinstance(layer, bool) or not hasattr(layer, "__index__") or not 0 <= layer <= depth:
        raise UnprobeError(f"There is no layer {layer!r}: this model has layers 0 (the embeddings) to {depth}.")
    if layer == 0 and component != RESIDUAL:
        raise UnprobeError(f"Layer 0 is the embeddings, and has no {component}. The blocks are layers 1 to {depth}.")


def layers_of(depth: int, component: Component) -> range:
    return range(0 if component == RESIDUAL else 1, depth + 1)


class Sites:
    """The layers of one loaded model, with or without a head.

    Attributes:
        stack: The module that is run on token ids.
        device: Where its inputs go, and where every layer's states are read and edited.
        trial_ids: Two short inputs that differ at every position, shape (2, tokens), for checking the model.
        norms: The norms inside the blocks are sites too, numbered on from the last layer. This gives each one's block.
    """

    def __init__(self, model: Any) -> None:
        model = unwrapped(model)
        self.name = type(model).__name__
        config = text_config(model.config)
        self.depth: int = getattr(config, "num_hidden_layers", 0)
        if not self.depth:
            raise unsupported(self.name, "it is not a text model with a number of layers")
        self._heads = getattr(config, "num_attention_heads", None)
        self.device = home_device(model)
        self.trial_ids = _trial_ids(config, self.device)
        with trial_run(model):
            self.stack, trace = self._traced(text_stacks(model))
            self.width: int = trace.last_states.shape[-1]
            self._sites: dict[int, ModuleCall] = {}
            self._find_sites(trace)
            if trace.hidden_states:
                self._keep_true_sites()
            else:
                self._require_chained_blocks(trace)
            self.norms: dict[int, int] = {}
            self._find_norms(trace)

    def _traced(self, stacks: list[Any]) -> tuple[Any, Trace]:
        for stack in stacks:
            try:
                trace = Trace.of(stack, as_inputs(stack, self.trial_ids[:1]))
            except Exception as error:
                fault = f"it cannot be run on token ids alone ({' '.join(str(error).split())[:200]})"
                continue
            shapes = {getattr(states, "shape", None) for states in (trace.last_states, *trace.hidden_states)}
            if len(trace.hidden_states) not in (0, self.depth + 1):
                fault = f"it gives {len(trace.hidden_states)} hidden states for its embeddings and {self.depth} layers"
            elif None in shapes or shapes != {(1, TRIAL_TOKENS, trace.last_states.shape[-1])}:
                fault = "its layers do not all give one vector of the same size for each token"
            else:
                return stack, trace
        raise unsupported(self.name, fault)

    def _find_sites(self, trace: Trace) -> None:
        blocks = trace.block_calls(self.stack, self.depth)
        self._block_calls = list(map(trace.site, blocks))
        self.blocks = [call.module for call in self._block_calls]
        if blocks:
            self._block_output = trace.calls[blocks[0]][1]
            positions = [blocks[0], *blocks[:-1], trace.first_to_give(trace.last_states, blocks[-1])]
            self._sites = {layer: trace.site(at) for layer, at in enumerate(positions) if at is not None}

    def _find_norms(self, trace: Trace) -> None:
        for block, position in enumerate(trace.block_calls(self.stack, self.depth), 1):
            for at in trace.norm_calls(position):
                site = self.depth + 1 + len(self.norms)
                self._sites[site], self.norms[site] = trace.site(at), block

    def _require_chained_blocks(self, trace: Trace) -> None:
        """With no hidden states to compare, each site must at least give just what the next block takes."""
        with self.reading(list(self._sites), stop=False) as found:
            self.stack(**as_inputs(self.stack, self.trial_ids[:1]))
        taken = [trace.first_inputs[at] for at in trace.block_calls(self.stack, self.depth)]
        for layer, states in enumerate([*taken, trace.last_states]):
            is_state = layer in found and getattr(states, "shape", None) == trace.last_states.shape
            if not (taken and is_state and torch.equal(found[layer], states.to(self.device))):
                raise unsupported(self.name, f"it gives no hidden states, and layer {layer} cannot be found by tracing")

    def _keep_true_sites(self) -> None:
        """A layer whose site does not give the model's own hidden state is read from those instead, and not edited."""
        layers = list(self._sites)
        # Someone else's hook may change the states before or after transformers records them.
        with self.reading(layers, stop=False, first=True) as early, self.reading(layers, stop=False) as late:
            own = self._hidden_states(as_inputs(self.stack, self.trial_ids[:1]))

        def gives(layer: int, states: torch.Tensor) -> bool:
            return any(layer in found and torch.equal(found[layer], states) for found in (early, late))

        # Mamba leaves out the embeddings, and lists its last layer both before and after the final norm.
        starts_at_one = self.depth > 1 and all(gives(layer, own[layer - 1]) for layer in range(1, self.depth))
        starts_at_one = starts_at_one and not gives(0, own[0]) and gives(self.depth, own[-1])
        if not starts_at_one:
            self._sites = {layer: site for layer, site in self._sites.items() if gives(layer, own[layer])}

    def _hidden_states(self, inputs: Inputs) -> list[torch.Tensor]:
        output = with_hidden_states(self.stack, inputs)
        return [states.to(self.device) for states in (*output.hidden_states[:-1], output[0])]

    @cached_property
    def _parts(self) -> dict[Component, list[Part]]:
        """Those that every block has, at one width."""
        if not all(map(self.is_hooked, range(self.depth))):
            return {}
        with trial_run(self.stack):
            by_block = traced_parts(self.stack, self.blocks, as_inputs(self.stack, self.trial_ids[:1]))
        found = {name: [parts[name] for parts in by_block if name in parts] for name in get_args(Component)}
        found = {
            name: own for name, own in found.items() if len(own) == self.depth and len({p.width for p in own}) == 1
        }
        if HEADS in found and not (isinstance(self._heads, int) and found[HEADS][0].width % self._heads == 0):
            del found[HEADS]
        return found

    def width_at(self, component: Component) -> int:
        """A site that the model does not have is refused."""
        if component == RESIDUAL:
            return self.width
        if component not in self._parts:
            raise UnprobeError(
                f"{self.name} has no site {component} that can be checked. For that, every block must add an "
                "attention's and an MLP's outputs to its input, and its heads or neurons must go through one "
                "linear map of one width, which those of a mixture of experts do not. "
                f"Its sites are: {', '.join([RESIDUAL, *self._parts])}."
            )
        return self._parts[component][0].width

    def unit_width(self, component: Component) -> int:
        """The dimensions of one head, or 1 at any other site."""
        return self.width_at(HEADS) // (self._heads or 1) if component == HEADS else 1

    def is_hooked(self, layer: int) -> bool:
        """Whether a module of the model gives this layer's states, so that they can be edited."""
        return layer in self._sites

    def module_of(self, layer: int) -> nn.Module:
        """The one that gives a hooked layer's states, or for layer 0 takes them."""
        return self._sites[layer].module

    def states(self, inputs: Inputs, layers: list[int], component: Component = RESIDUAL) -> dict[int, torch.Tensor]:
        """Each layer's states, shape (batch, tokens, width). No deeper block is run than has to be."""
        if component != RESIDUAL or all(map(self.is_hooked, layers)):
            with self.reading(layers, stop=True, component=component) as found, fast_products(self.device):
                self.stack(**inputs)
        else:
            with self.reading(list(filter(self.is_hooked, layers)), stop=False) as found:
                own = self._hidden_states(inputs)
            found = {layer: found.get(layer, own[layer]) for layer in layers}
        tokens = inputs["input_ids"].shape[1]
        if missed := [layer for layer in layers if layer not in found or found[layer].shape[1] < tokens]:
            raise unsupported(self.name, f"layer {missed[0]} did not give a vector for each of {tokens} tokens")
        # Longformer and its kin pad their input on the right, to a multiple of their window.
        return {layer: states[:, :tokens] for layer, states in found.items()}

    @contextmanager
    def editing(self, edits: Mapping[int, Hook], first: bool = True, component: Component = RESIDUAL) -> Iterator[None]:
        """Replace the states at each layer by `edit(states)`, before other hooks see them if `first`."""
        self.width_at(component)
        attach = self._attach if component == RESIDUAL else partial(self._attach_inside, component)
        with ExitStack() as hooks:
            for layer, edit in edits.items():
                attach(layer, partial(self._at_home, edit), first, hooks)
            yield

    def _at_home(self, edit: Hook, states: torch.Tensor) -> torch.Tensor:
        is_away = isinstance(states, torch.Tensor) and states.device != self.device
        return edit(states.to(self.device)).to(states.device) if is_away else edit(states)

    def _due(self, wanted: ModuleCall, hooks: ExitStack) -> Callable[[], bool]:
        """To be asked once at each call of that module: whether this is the one."""
        counter = itertools.count()

        def restart(*_: Any) -> None:
            nonlocal counter
            counter = itertools.count()

        hooks.enter_context(self.stack.register_forward_pre_hook(restart))
        return lambda: next(counter) % wanted.calls_per_pass == wanted.call

    def _attach(self, layer: int, edit: Hook, first: bool, hooks: ExitStack) -> None:
        site = self._sites[layer]
        is_due = self._due(site, hooks)

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, torch.Tensor]) -> Any:
            if not is_due():
                return None
            if args:
                return (edit(args[0]), *args[1:]), kwargs
            return (
                (args, {**kwargs, "hidden_states": edit(kwargs["hidden_states"])})
                if "hidden_states" in kwargs
                else None
            )

        def after(_: nn.Module, args: Any, output: Any) -> Any:
            return with_states(output, edit(states_in(output))) if is_due() else None

        if layer == 0:
            hooks.enter_context(site.module.register_forward_pre_hook(before, with_kwargs=True, prepend=first))
        else:
            hooks.enter_context(site.module.register_forward_hook(after, prepend=first))

    def _attach_inside(self, component: Component, layer: int, edit: Hook, first: bool, hooks: ExitStack) -> None:
        block = self._block_calls[layer - 1]
        self._parts[component][layer - 1].attach(edit, block.module, self._due(block, hooks), first, hooks)

    @contextmanager
    def reading(
        self, layers: list[int], stop: bool, first: bool = False, component: Component = RESIDUAL
    ) -> Iterator[dict[int, torch.Tensor]]:
        """Collect the states of a pass made inside the block. With `stop`, the block ends at the deepest layer."""
        found: dict[int, torch.Tensor] = {}

        def reader(layer: int) -> Hook:
            def keep(states: torch.Tensor) -> torch.Tensor:
                if isinstance(states, torch.Tensor):
                    # The next block may go on to add to these in place.
                    found[layer] = states.clone()
                if stop and layer == max(layers):
                    raise _Reached
                return states

            return keep

        try:
            with self.editing({layer: reader(layer) for layer in layers}, first, component):
                yield found
        except _Reached:
            return

    @contextmanager
    def resuming(self, layer: int, states: torch.Tensor) -> Iterator[None]:
        """Make one pass start from `states` at `layer`, without running the blocks below."""
        calls = itertools.count()

        def skipping(forward: Any) -> Any:
            def maybe_forward(*args: Any, **kwargs: Any) -> Any:
                return with_states(self._block_output, states) if next(calls) < layer else forward(*args, **kwargs)

            return maybe_forward

        with ExitStack() as undo:
            for block in set(self.blocks[:layer]):
                if "forward" in vars(block):
                    undo.callback(setattr, block, "forward", block.forward)
                else:
                    undo.callback(delattr, block, "forward")
                block.forward = skipping(block.forward)
            with self.editing({layer: lambda _: states.clone()}):
                yield


def _trial_ids(config: Any, device: torch.device) -> torch.Tensor:
    """Ordinary tokens: vocabularies begin with their special tokens, and often with unused ones."""
    size = getattr(config, "vocab_size", None) or 16
    controls = [getattr(config, f"{name}_token_id", None) for name in ("pad", "bos", "eos", "mask")]
    ordinary = [token for token in range(size // 3, min(size, size // 3 + 20)) if token not in controls] or [0]
    first = [ordinary[at % len(ordinary)] for at in range(TRIAL_TOKENS + 1)]
    return torch.tensor([first[:-1], first[1:]], device=device)
