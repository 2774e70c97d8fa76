"""Folding a projection into the weights of linear layers. The sums are made in float64, and rounded once."""

import torch
from torch import nn

from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError


class CannotFold(UnprobeError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The eraser cannot be folded exactly into this model: {reason}.")


def is_linear(module: nn.Module) -> bool:
    """By its exact type: a quantised or adapted layer has more to it than its weights."""
    return type(module) is nn.Linear or type(module).__name__ == "Conv1D"


def matrix_of(layer: nn.Module) -> torch.Tensor:
    """A view of its weights with shape (outputs, inputs). GPT-2's Conv1D stores them the other way round."""
    weights = layer.get_parameter("weight")
    return weights if isinstance(layer, nn.Linear) else weights.T


def offset_of(projection: Projection) -> torch.Tensor:
    """The map is its linear part, plus this."""
    return projection.left @ (projection.right @ projection.centre)


def linear_part(projection: Projection, rows: torch.Tensor) -> torch.Tensor:
    """Of rows of shape (..., dim), in float64."""
    rows = rows.double()
    return rows - rows @ projection.right.T @ projection.left.T


def erase_outputs(layer: nn.Module, projection: Projection) -> None:
    """By the linear part alone."""
    matrix_of(layer).copy_(linear_part(projection, matrix_of(layer).T).T)
    if isinstance(bias := layer.bias, torch.Tensor):
        bias.copy_(linear_part(projection, bias))


def erase_inputs(layer: nn.Module, projection: Projection) -> torch.Tensor:
    """By the linear part. It returns what the offset adds to the layer's outputs, which its bias must take."""
    matrix = matrix_of(layer).double()
    matrix_of(layer).copy_(matrix - matrix @ projection.left @ projection.right)
    return matrix @ offset_of(projection)
