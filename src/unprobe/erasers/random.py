"""The rank-matched control."""

from numbers import Integral
from typing import Any, Self

import torch

from unprobe.edits.projection import Projection, orthogonal_removal, with_usual_change
from unprobe.erasers.base import Eraser
from unprobe.errors import UnprobeError
from unprobe.linalg.moments import Moments
from unprobe.linalg.subspaces import orthonormalise


def random_removal(centre: torch.Tensor, rank: int, seed: int) -> Projection:
    directions = torch.randn(len(centre), rank, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return orthogonal_removal(orthonormalise(directions), centre, "random")


class RandomProjection(Eraser):
    """Remove `rank` random directions, orthogonally and about the mean. The labels are ignored."""

    def __init__(self, rank: int = 1, *, seed: int = 0) -> None:
        self.rank = rank
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the mean of X, of shape (rows, dimensions), and draw the directions."""
        X = self._vectors(X, reset=True)
        if not isinstance(self.rank, Integral) or not 0 <= int(self.rank) <= X.shape[1]:
            raise UnprobeError(f"rank must be a whole number from 0 to {X.shape[1]}, not {self.rank!r}.")
        moments = Moments()
        moments.update(X, {}, covariance=False)
        self.projection_ = with_usual_change(random_removal(moments.mean, int(self.rank), int(self.seed)), X)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
