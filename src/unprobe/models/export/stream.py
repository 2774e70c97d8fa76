"""A pre-norm decoder, with the eraser folded into every write to its residual stream.

Such a stream is a sum of writes. Which modules make them is found by regression on one pass, and not by their names.
"""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from unprobe.corpus import Corpus
from unprobe.edits.projection import Projection
from unprobe.errors import NoteWarning
from unprobe.linalg.rows import spans
from unprobe.models.encoding.encoder import Encoder, inputs_of, streamed
from unprobe.models.export.affine import CannotFold, erase_outputs, is_linear, linear_part, offset_of
from unprobe.models.export.headed import HeadedExport
from unprobe.models.export.kind import CPU, Place
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import as_inputs, text_config
from unprobe.models.sites.hooks import check_layer
from unprobe.models.sites.tracing import Trace, states_in
from unprobe.saved import Origin

UNEXPLAINED = 1e-4
"""The share of a sum that its writes may leave over, which is far more than float32's rounding."""
LEAST_WEIGHT = 1e-3
EMBEDDINGS_TITLE = "a decoder, with the eraser folded into its embeddings"
EMBEDDINGS_EFFECT = (
    "The concept is erased from what the first block gets, which is layer 0. Later layers can work it out again, so "
    "see the figures for the last one below. The output embeddings are not tied to the input ones."
)


class StreamExport(HeadedExport):
    """An eraser of layer 0 goes into the embeddings alone, which is exact. Any other changes the layers below it."""

    title = "a decoder, with the eraser folded into every write to its residual stream"
    effect = (
        "No layer's residual stream varies in the erased directions, at any token. That is a larger edit than erasing "
        "at one layer, and other layers may hold the concept in other directions. The output embeddings are not "
        "tied to the input ones."
    )
    advice = (
        "An eraser that goes into every write also changes the layers below its own, and they put the concept in other "
        "directions. The same command with --layer 0 would work. To erase at a higher layer, use `intervene`."
    )

    def __init__(self, source: ModelSource, origin: Origin | None, layer: int | None) -> None:
        super().__init__(source, origin, layer)
        self.load("AutoModelForCausalLM", classifies=False)
        self.layer = layer or 0
        self.pooling = origin.pooling if origin and origin.pooling in ("first", "last") else "mean"
        check_layer(self.layer, self.sites.depth)
        if self.layer == self.sites.depth:
            raise CannotFold(
                f"layer {layer} comes after the final norm, and so is not the residual stream. "
                "The same command without --layer would work"
            )
        self._tokens: nn.Embedding = self.model.get_input_embeddings()
        ids = self.sites.trial_ids[:1]
        trace = Trace.of(self.sites.stack, as_inputs(self.sites.stack, ids))
        if not (blocks := trace.block_calls(self.sites.stack, self.sites.depth)):
            raise CannotFold("its blocks cannot be found")
        self._is_of_embeddings = origin is not None and self.layer == 0
        if self._is_of_embeddings:
            self.title, self.effect = EMBEDDINGS_TITLE, EMBEDDINGS_EFFECT
        writing = [] if self._is_of_embeddings else blocks
        self._writers = list(dict.fromkeys(each for at in writing for each in self._writers_of(trace, at, blocks)))
        looked_up = dict(call for call in trace.calls if isinstance(call[0], nn.Embedding))
        # A table may scale what it looks up, and the offset has to allow for that.
        looked_up[self._tokens] = self._tokens.weight[ids]
        tables = _terms(trace.first_inputs[blocks[0]], looked_up)
        if tables is None or self._tokens not in tables:
            raise CannotFold("its first block's input is not a plain sum of embeddings, as when a norm follows those")
        self._tables = tables
        if origin and origin.bos:
            self.effect += " It was probed with a BOS token before each text, which its tokenizer may not add."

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

    @property
    def is_fitted_in_place(self) -> bool:
        return super().is_fitted_in_place and self._is_of_embeddings

    def places(self, corpus: Corpus) -> list[Place]:
        return self._places_in(self.source, corpus)

    def shipped_places(self, folder: Path, corpus: Corpus) -> list[Place]:
        with warnings.catch_warnings():
            # They were given for the base model.
            warnings.simplefilter("ignore", NoteWarning)
            return self._places_in(ModelSource.of(str(folder)), corpus)

    def _places_in(self, source: ModelSource, corpus: Corpus) -> list[Place]:
        """The eraser's own layer and the last, pooled as in its study. Without a study, only the last is known."""
        settings = {name: getattr(self.origin, name) for name in ("bos", "verbatim", "chat", "roles") if self.origin}
        encoder = Encoder(source.name, revision=source.files.commit, pooling=self.pooling, **settings)
        layers = [self.layer, self.sites.depth]
        blocks = list(streamed(encoder, inputs_of(encoder, corpus), layers))
        rows = np.concatenate([block.positions for block in blocks])
        own, last = np.concatenate([block.vectors for block in blocks], axis=1)
        places = [Place(f"layer {self.layer}", own, rows), Place("the last layer", last, rows, is_promised=False)]
        return places if self.origin else [replace(places[1], is_promised=True)]

    def damage(self, folder: Path, texts: Sequence[str]) -> tuple[float, float]:
        before, after = (self._loss(source, texts) for source in (self.source, ModelSource.of(str(folder))))
        return before, after

    def _loss(self, source: ModelSource, texts: Sequence[str]) -> float:
        """With each text as the stock tokenizer gives it."""
        model, losses = source.model(CPU, with_head=True), [torch.zeros(0)]
        encoded = self.tokenizer(list(texts), truncation=True, max_length=source.window_size(self.tokenizer))
        for ids in (torch.tensor([row]) for row in encoded.input_ids if len(row) > 1):
            losses.append(nn.functional.cross_entropy(model(ids).logits[0, :-1], ids[0, 1:], reduction="none"))
        return torch.cat(losses).mean().item()

    def hooked_outputs(self, projection: Projection) -> torch.Tensor:
        """It erases the stream after each block too, which changes nothing unless a write was missed."""

        def written(_: nn.Module, args: object, output: torch.Tensor) -> torch.Tensor:
            return linear_part(projection, output).float()

        with ExitStack() as hooks, self.sites.editing({0: projection}):
            for layer in self._writers:
                hooks.enter_context(layer.register_forward_hook(written))
            for block in set(self.sites.blocks if self._writers else ()):
                hooks.enter_context(block.register_forward_pre_hook(partial(_erase_input, projection)))
            return self.logits()

    def fold(self, projection: Projection) -> None:
        head = self.model.get_output_embeddings()
        head.weight = nn.Parameter(head.weight.clone(), requires_grad=False)
        for config in (self.model.config, text_config(self.model.config)):
            config.tie_word_embeddings = False
        for layer in self._writers:
            erase_outputs(layer, projection)
        for table, scale in self._tables.items():
            weights = table.get_parameter("weight")
            offset = offset_of(projection) / scale * (table is self._tokens)
            for rows in spans(len(weights)):
                weights[rows] = linear_part(projection, weights[rows]) + offset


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
