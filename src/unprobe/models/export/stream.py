"""A pre-norm decoder, with the eraser folded into every write to its residual stream.

Such a stream is a sum of writes. Which modules make them is found by regression on one pass, and not by their names.
"""

from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from unprobe.edits.projection import Projection
from unprobe.linalg.rows import spans
from unprobe.models.export.affine import CannotFold, erase_outputs, is_linear, linear_part, offset_of
from unprobe.models.export.headed import HeadedExport
from unprobe.models.export.kind import SAMPLE_TEXTS, sample_logits
from unprobe.models.source import ModelSource
from unprobe.models.stacks import as_inputs, text_config
from unprobe.models.tracing import Trace, states_in

UNEXPLAINED = 1e-4
"""The share of a sum that its writes may leave over, which is far more than float32's rounding."""
LEAST_WEIGHT = 1e-3
MOST_ADDED_LOSS = 0.5
"""Nats a token. Erasing a small concept at one layer costs a tenth of this or less."""


class StreamExport(HeadedExport):
    title = "a decoder, with the eraser folded into every write to its residual stream"
    effect = (
        "No layer's residual stream varies in the erased directions, at any token. That is a larger edit than erasing "
        "at one layer, and the guarantee was made for that layer's original states alone: other layers may hold the "
        "concept in other directions. The output embeddings are no longer tied to the input ones."
    )

    def __init__(self, source: ModelSource, projection: Projection) -> None:
        super().__init__(source, projection, "AutoModelForCausalLM", classifies=False)
        if (origin := projection.origin) and origin.layer == self.sites.depth:
            raise CannotFold(
                f"it was fitted at layer {origin.layer}, which comes after the final norm and so is not the residual "
                "stream. Fit it at a lower layer"
            )
        self._tokens: nn.Embedding = self.model.get_input_embeddings()
        ids = self.sites.trial_ids[:1]
        trace = Trace.of(self.sites.stack, as_inputs(self.sites.stack, ids))
        if not (blocks := trace.block_calls(self.sites.stack, self.sites.depth)):
            raise CannotFold("its blocks cannot be found")
        self._writers = list(dict.fromkeys(layer for at in blocks for layer in self._writers_of(trace, at, blocks)))
        looked_up = dict(call for call in trace.calls if isinstance(call[0], nn.Embedding))
        # A table may scale what it looks up, and the offset has to allow for that.
        looked_up[self._tokens] = self._tokens.weight[ids]
        tables = _terms(trace.first_inputs[blocks[0]], looked_up)
        if tables is None or self._tokens not in tables:
            raise CannotFold("its first block's input is not a plain sum of embeddings, as when a norm follows those")
        self._tables = tables

    def _writers_of(self, trace: Trace, at: int, blocks: list[int]) -> list[nn.Module]:
        block, output = trace.calls[at]
        inside = set(block.modules())
        outputs = {module: found for module, found in trace.calls[:at] if module in inside and is_linear(module)}
        if (terms := _terms(states_in(output) - trace.first_inputs[at], outputs)) is None:
            raise CannotFold(
                f"block {blocks.index(at) + 1} does more than add the outputs of linear layers to the stream. That is "
                "so of a post-norm model, of one with a norm after each write, and of a mixture of experts"
            )
        return list(terms)

    def hooked_outputs(self) -> torch.Tensor:
        """It erases the stream after each block too, which changes nothing unless a write was missed."""

        def written(_: nn.Module, args: object, output: torch.Tensor) -> torch.Tensor:
            return linear_part(self.projection, output).float()

        before = self._loss()
        with ExitStack() as hooks, self.sites.editing({0: self.projection}):
            for layer in self._writers:
                hooks.enter_context(layer.register_forward_hook(written))
            for block in set(self.sites.blocks):
                hooks.enter_context(block.register_forward_pre_hook(partial(_erase_input, self.projection)))
            logits, after = self.logits(), self._loss()
        change = f"On {len(SAMPLE_TEXTS)} sample texts, its loss goes from {before:.2f} to {after:.2f} nats a token."
        self.cautions.append(change + " The eraser damages the model: test it." * (after - before > MOST_ADDED_LOSS))
        return logits

    def _loss(self) -> float:
        pairs = zip(
            sample_logits(self.model, self.tokenizer), self.tokenizer(list(SAMPLE_TEXTS)).input_ids, strict=True
        )
        losses = [
            nn.functional.cross_entropy(logits[:-1], torch.tensor(ids[1 : len(logits)]), reduction="none")
            for logits, ids in pairs
        ]
        return torch.cat(losses).mean().item()

    def fold(self) -> None:
        head = self.model.get_output_embeddings()
        head.weight = nn.Parameter(head.weight.clone(), requires_grad=False)
        for config in (self.model.config, text_config(self.model.config)):
            config.tie_word_embeddings = False
        for layer in self._writers:
            erase_outputs(layer, self.projection)
        for table, scale in self._tables.items():
            weights = table.get_parameter("weight")
            offset = offset_of(self.projection) / scale * (table is self._tokens)
            for rows in spans(len(weights)):
                weights[rows] = linear_part(self.projection, weights[rows]) + offset


def _erase_input(projection: Projection, _: nn.Module, args: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return (projection(args[0]), *args[1:]) if args else args


def _terms(total: torch.Tensor, outputs: dict[nn.Module, torch.Tensor]) -> dict[nn.Module, float] | None:
    """The weight of each module whose output is a term of `total`, or None if they do not add up to it."""
    shaped = {
        module: found.double().flatten()
        for module, found in outputs.items()
        if found.numel() == total.numel() and found.shape[-1] == total.shape[-1]
    }
    if not shaped:
        return None
    columns, wanted = torch.stack(list(shaped.values()), dim=1), total.double().flatten()
    weights = torch.linalg.pinv(columns) @ wanted
    if (columns @ weights - wanted).norm() > UNEXPLAINED * wanted.norm():
        return None
    return {
        module: weight for module, weight in zip(shaped, weights.tolist(), strict=True) if abs(weight) > LEAST_WEIGHT
    }
