"""A classifier, with an eraser of its last layer folded into the head that reads that."""

from contextlib import ExitStack

import torch
from torch import nn

from unprobe.edits.projection import Projection
from unprobe.models.export.affine import CannotFold, erase_inputs, is_linear, matrix_of
from unprobe.models.export.headed import HeadedExport
from unprobe.models.source import CLASSIFIERS, ModelSource
from unprobe.models.stacks import as_inputs

BIAS_SETTING = "classifier_bias"
"""With this, ModernBERT's head has a bias."""


class HeadExport(HeadedExport):
    title = "a classifier, with the eraser folded into its head"
    effect = (
        "The head reads the last layer's states as if they had been erased. Those states themselves are unchanged, "
        "and still hold the concept."
    )

    def __init__(self, source: ModelSource, projection: Projection) -> None:
        super().__init__(source, projection, CLASSIFIERS[source.classifier_kind() or ""], classifies=True)
        depth, origin = self.sites.depth, projection.origin
        if origin and origin.layer != depth:
            raise CannotFold(
                f"it was fitted at layer {origin.layer}, and only one of the last layer, {depth}, goes into the head"
            )
        if not self.sites.is_hooked(depth):
            raise CannotFold("its last layer's states cannot be edited")
        self._reader, pooling = self._find_reader()
        if origin and pooling and origin.pooling != pooling:
            self.cautions.append(
                f"The eraser was fitted on {origin.pooling} pooling, and the head reads {pooling} pooling, where the "
                f"concept may then be left. Fit it with --pooling {pooling}."
            )

    def _find_reader(self) -> tuple[nn.Module, str | None]:
        """The first linear layer to run after the last states, and the pooling of those that decides a text."""
        calls: list[tuple[nn.Module, torch.Tensor]] = []
        with ExitStack() as hooks, self.sites.reading([self.sites.depth], stop=False) as last:
            for layer in filter(is_linear, self.model.modules()):
                hook = layer.register_forward_pre_hook(lambda own, args: calls.append((own, args[0])) if last else None)
                hooks.enter_context(hook)
            self.model(**as_inputs(self.model, self.sites.trial_ids[:1]))
        states = last[self.sites.depth]
        of_every_token = "last" if self.source.classifier_kind() == "sequence" else None
        poolings = {of_every_token: states, "first": states[:, 0], "mean": states.mean(dim=1)}
        for reader, taken in calls[:1]:
            for pooling, pooled in poolings.items():
                if taken.shape == pooled.shape and torch.allclose(taken, pooled, rtol=1e-4, atol=1e-5):
                    return reader, pooling
        raise CannotFold("its head does not begin with a linear layer on the last states")

    def hooked_outputs(self) -> torch.Tensor:
        with self.sites.editing({self.sites.depth: self.projection}):
            return self.logits()

    def fold(self) -> None:
        reader, config = self._reader, self.model.config
        shift = erase_inputs(reader, self.projection)
        if reader.bias is None and getattr(config, BIAS_SETTING, True) is False:
            setattr(config, BIAS_SETTING, True)
            reader.bias = nn.Parameter(torch.zeros(len(shift)), requires_grad=False)
        if isinstance(bias := reader.bias, torch.Tensor):
            bias.add_(shift)
            return
        norm = self.sites.module_of(self.sites.depth)
        if len(shift) >= self.projection.dim or not isinstance(added := getattr(norm, "bias", None), torch.Tensor):
            raise CannotFold("neither its head nor its last norm has a bias that could take the eraser's offset")
        # A head of few outputs can be given any shift by moving its input, which the last norm's bias does.
        added.add_(torch.linalg.pinv(matrix_of(reader).double()) @ shift)
