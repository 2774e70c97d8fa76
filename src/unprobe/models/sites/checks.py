"""What cannot be known of a model in advance, found out by a few passes on a few tokens."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from unprobe.models.encoding.batches import Batching
from unprobe.models.loading.stacks import as_inputs, trial_run, unsupported
from unprobe.models.sites.hooks import Hook, Sites
from unprobe.models.spec import RESIDUAL, Component

TRACE = 1e-3
SAMPLE_ROWS = 3
NUDGE = 4 * torch.finfo(torch.float32).eps
NOISE_FACTOR, LOOSEST_TOLERANCE = 10, 5e-3
Run = Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]
"""From ids and a mask, each (batch, tokens), to outputs of shape (batch, tokens, ...)."""


def sample_of(sentences: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    """The user's own rows that a model is checked on: a few from all over a split, and its longest."""
    spread = sentences[:: max(1, len(sentences) // SAMPLE_ROWS)][:SAMPLE_ROWS]
    longest = max(sentences, key=lambda words: sum(map(len, words)))
    return tuple(dict.fromkeys(map(tuple, [*spread, longest])))


def agree(found: torch.Tensor, expected: torch.Tensor, tolerance: float | torch.Tensor) -> bool:
    """Vector by vector, so that one massive token cannot hide an error in the others."""
    found, expected = found.float(), expected.float()
    return bool(((found - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all())


def tolerance_of(dtype: torch.dtype) -> float:
    """The relative difference that another order of summing can make in a deep model."""
    return max(2e-5, 8 * torch.finfo(dtype).eps)


def model_tolerance(sites: Sites) -> float:
    return tolerance_of(next(p.dtype for p in sites.stack.parameters() if p.is_floating_point()))


def agrees_with_pass(sites: Sites, found: torch.Tensor, plain: Callable[[], torch.Tensor], tolerance: float) -> bool:
    """Whether `found`, of shape (batch, tokens, ..., width), is what the `plain` pass gives, but for rounding.

    Some trained models, such as Pythia, magnify rounding a thousandfold in their upper layers. So each layer is
    allowed a multiple of what it moves when layer 0 changes in its last bits.
    """
    expected = plain().float()
    if agree(found, expected, tolerance):
        return True
    if not sites.is_hooked(0):
        return False
    with sites.editing({0: _nudged}):
        noise = (plain().float() - expected).norm(dim=-1) / expected.norm(dim=-1)
    allowed = NOISE_FACTOR * noise.nan_to_num().amax(dim=(0, 1))
    return agree(found, expected, allowed.clamp(max=LOOSEST_TOLERANCE).clamp(min=tolerance))


def _nudged(states: torch.Tensor) -> torch.Tensor:
    """Only every other dimension, as a norm would undo a change of scale."""
    nudged = states.clone()
    nudged[..., ::2] *= 1 + NUDGE
    return nudged


def every_layer(sites: Sites) -> Run:
    def run(ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        states = sites.states(as_inputs(sites.stack, ids, mask), list(range(sites.depth + 1)))
        return torch.stack([found.float() for found in states.values()], dim=2)

    return run


def require_repeatable(sites: Sites) -> None:
    run = every_layer(sites)
    with trial_run(sites.stack):
        first, second = (run(sites.trial_ids[:1], None) for _ in range(2))
    if first.isfinite().all() and not agree(first, second, model_tolerance(sites)):
        raise unsupported(sites.name, "it gives other states each time that it is run")


def safe_batching(sites: Sites, padding: int, run: Run | None = None) -> Batching:
    """The fullest batches in which each input still gets what it would get alone. A false alarm only costs speed."""
    run = run or every_layer(sites)
    ids, tolerance = sites.trial_ids, model_tolerance(sites)
    short = ids.shape[1] - 3
    padded, mask = ids.clone(), torch.ones_like(ids)
    padded[1, short:], mask[1, short:] = padding, 0
    with trial_run(sites.stack):
        for batching, inputs in ((Batching.PADDED, (padded, mask)), (Batching.SAME_LENGTH, (ids[:, :short], None))):
            if agrees_with_pass(sites, run(*inputs)[1:, :short], lambda: run(ids[1:, :short], None), tolerance):
                return batching
    return Batching.ALONE


def sees_ahead(sites: Sites, run: Run | None = None) -> bool:
    """Whether what the model gives for a token depends on the tokens after it."""
    run = run or every_layer(sites)
    ids, half = sites.trial_ids, sites.trial_ids.shape[1] // 2
    with trial_run(sites.stack):
        first, second = run(ids[:1], None), run(torch.cat([ids[:1, :half], ids[1:, half:]], dim=1), None)
    return bool(first.isfinite().all()) and _depends(second[:, :half], first[:, :half], second - first, sites)


def _depends(found: torch.Tensor, expected: torch.Tensor, full_effect: torch.Tensor, sites: Sites) -> bool:
    """Whether a difference is more than rounding, and more than a trace of what another input would make."""
    is_trace = (found - expected).float().norm() <= TRACE * full_effect.float().norm()
    return not (is_trace or agree(found, expected, model_tolerance(sites)))


def layers_gone_round(
    sites: Sites, layers: Sequence[int], run: Run | None = None, component: Component = RESIDUAL
) -> list[int]:
    """The layers whose states are not all that the rest of the model gets. A layer that cannot be edited is refused.

    For each layer, one input is given another's states there. It should then give the other's output. Inside a
    block, the residual stream goes round every site by design, and an edit need only reach the output.
    """

    def last_states(ids: torch.Tensor, mask: torch.Tensor | None) -> Any:
        return sites.stack(**as_inputs(sites.stack, ids, mask))[0]

    def transplant(row: int) -> Hook:
        return lambda states: states.index_copy(0, torch.tensor([row], device=states.device), states[:1])

    if unhooked := [layer for layer in layers if component == RESIDUAL and not sites.is_hooked(layer)]:
        raise unsupported(sites.name, f"layer {unhooked[0]} cannot be edited, as no single module gives its states")
    rows = {layer: row for row, layer in enumerate(layers, 2)}
    edits = {layer: transplant(row) for layer, row in rows.items()}
    with trial_run(sites.stack), sites.editing(edits, component=component):
        outputs = (run or last_states)(sites.trial_ids[[0] + [1] * (len(rows) + 1)], None)
    donor, untouched = outputs[0], outputs[1]
    if not outputs.isfinite().all():
        return []
    if component != RESIDUAL:
        if ignored := [layer for layer, row in rows.items() if torch.equal(outputs[row], untouched)]:
            raise unsupported(sites.name, f"an edit of the {component} of layer {ignored[0]} does not reach its output")
        return []
    partial = [layer for layer, row in rows.items() if _depends(outputs[row], donor, untouched - donor, sites)]
    if ignored := [layer for layer in partial if torch.equal(outputs[rows[layer]], untouched)]:
        raise unsupported(sites.name, f"an edit of layer {ignored[0]} does not reach its output")
    return partial
