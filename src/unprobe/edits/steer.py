"""The edit that adds a direction."""

import math
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.edits.projection import Vectors
from unprobe.errors import UnprobeError
from unprobe.saved import Saved


class Steer:
    """The frozen map `x + strength * direction`, for an array or a tensor of shape (..., dim).

    Args:
        direction: A vector of shape (dim,), such as a difference of means. It is used as it is, and not normalised.
            A fitted probe of two classes, or of numbers, stands for its own `direction()`.
        strength: How many times it is added. It may be negative.

    Example:
        >>> gladden = Steer(X[y == "glad"].mean(axis=0) - X[y == "cross"].mean(axis=0), strength=4)
    """

    kind = "steer"
    rank = None
    needs_labels = False

    def __init__(self, direction: Any, strength: float = 1.0) -> None:
        direction = direction.direction() if callable(getattr(direction, "direction", None)) else direction
        try:
            vector = direction if isinstance(direction, torch.Tensor) else torch.tensor(np.array(direction, float))
        except (TypeError, ValueError):
            raise UnprobeError(
                f"A direction is a vector or a linear probe, not a {type(direction).__name__}."
            ) from None
        self.direction = vector.detach().cpu().double().clone()
        if self.direction.ndim != 1 or not (self.direction.isfinite().all() and self.direction.any()):
            raise UnprobeError(
                f"A direction has shape (dim,), is finite and is not zero. This has {tuple(vector.shape)}."
            )
        if not (isinstance(strength, Real) and math.isfinite(strength)):
            raise UnprobeError(f"strength must be a finite number, not {strength!r}.")
        self.strength: float = float(strength)

    @property
    def dim(self) -> int:
        """The number of dimensions of the vectors that it maps."""
        return len(self.direction)

    def __repr__(self) -> str:
        return f"Steer(dim={self.dim}, strength={self.strength})"

    def __call__(self, x: Vectors, labels: Any = None) -> Vectors:
        if tuple(np.shape(x)[-1:]) != (self.dim,):
            raise UnprobeError(f"This direction has {self.dim} dimensions, and the vectors have shape {np.shape(x)}.")
        step = self.strength * self.direction
        if isinstance(x, torch.Tensor):
            # The sum is made in at least float32, so that it is rounded only once.
            exact = torch.promote_types(x.dtype, torch.float32)
            return (x + step.to(exact).to(x.device)).to(x.dtype if x.is_floating_point() else exact)
        rows = np.asarray(x)
        return (rows + step.numpy()).astype(rows.dtype if rows.dtype.kind == "f" else np.float64)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, which `unprobe.load` opens."""
        Saved(self.kind, {"direction": self.direction.numpy()}, {"strength": repr(self.strength)}).write(path)

    @classmethod
    def from_saved(cls, saved: Saved, path: str | Path) -> "Steer":
        """The edit in an opened file. Users call `unprobe.load`."""
        return cls(saved.arrays["direction"], float(saved.metadata["strength"]))
