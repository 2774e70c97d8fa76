"""The fastest float32 matrix product that torch has for a CPU.

Its own `@` calls MKL, which on AMD processors is up to four times as slow as the oneDNN that it also ships.
"""

import torch
from torch import Tensor

LEAST_PRODUCTS = 2**21
"""Under this many multiplications, preparing oneDNN's kernel for a new shape costs more than it saves."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`: `rows @ weight.T + bias`."""
    if weight.is_mkldnn or suits_onednn(rows, weight):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return torch.nn.functional.linear(rows, weight, bias)


def laid_out(weight: Tensor, rows: int) -> Tensor:
    """For many products with about that many rows each, which then copy nothing. Only `linear` can use it.

    A model's weights are not laid out. That would gain about a tenth, but take a second copy of them.
    """
    if weight.ndim == 2 and suits_onednn(weight.new_empty(rows, weight.shape[1]), weight):
        return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), rows)
    return weight


def suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    return bool(
        type(rows) is Tensor
        and type(weight) in (Tensor, torch.nn.Parameter)
        and rows.is_cpu
        and weight.is_cpu
        and rows.dtype == weight.dtype == torch.float32
        and rows.numel() * len(weight) >= LEAST_PRODUCTS
        and (weight.is_contiguous() or weight.T.is_contiguous())
        and not (torch.is_grad_enabled() and (rows.requires_grad or weight.requires_grad))
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
    )
