"""Giving a model's linear layers the fastest matrix product at hand, without changing the model."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from unprobe.linalg.products import linear


class _FastProducts(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.nn.functional.linear and not kwargs:
            return linear(*args)
        # GPT-2 keeps its weights the other way round.
        if function is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            return linear(args[1], args[2].T, args[0])
        return function(*args, **kwargs or {})


def fast_products(device: torch.device) -> AbstractContextManager[Any]:
    return _FastProducts() if device.type == "cpu" else nullcontext()
