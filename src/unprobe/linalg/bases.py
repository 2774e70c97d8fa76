"""A change of coordinates, `x @ B`, whose matrix is not built where it is mostly the identity."""

from dataclasses import dataclass

import torch

MOST_FACTORED = 1 / 4
"""Factors with more columns than this share of the dimensions are no quicker to apply than their product."""


@dataclass(frozen=True)
class DenseBasis:
    matrix: torch.Tensor

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def apply(self, rows: torch.Tensor) -> torch.Tensor:
        """`rows @ B`."""
        return rows @ self.matrix

    def lift(self, weights: torch.Tensor) -> torch.Tensor:
        """`weights @ B.T`: the weights that do to x what these do to `x @ B`."""
        return weights @ self.matrix.T

    def like(self, other: torch.Tensor) -> "DenseBasis":
        return DenseBasis(self.matrix.to(other.dtype).to(other.device))


@dataclass(frozen=True)
class FactoredBasis:
    """B is the last columns of the identity, less `left @ right`."""

    left: torch.Tensor
    right: torch.Tensor

    @property
    def width(self) -> int:
        return self.right.shape[1]

    @property
    def _dropped(self) -> int:
        return len(self.left) - self.width

    @property
    def matrix(self) -> torch.Tensor:
        matrix = -self.left @ self.right
        matrix.diagonal(-self._dropped).add_(1)
        return matrix

    def apply(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.addmm(rows[:, self._dropped :], rows @ self.left, self.right, alpha=-1)

    def lift(self, weights: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(weights, (self._dropped, 0)) - weights @ self.right.T @ self.left.T

    def like(self, other: torch.Tensor) -> "FactoredBasis":
        return FactoredBasis(*(part.to(other.dtype).to(other.device) for part in (self.left, self.right)))


Basis = DenseBasis | FactoredBasis


def what_remains(left: torch.Tensor, right: torch.Tensor) -> Basis:
    """B such that `x @ B` is `x - left @ right @ x` in an orthonormal basis, where `right @ left` is the identity.

    What remains is orthogonal to the rows of `right`. A reflection that takes those to the first axes takes it to the
    last ones, and differs from the identity in only as many directions as were removed.
    """
    dim, rank = left.shape
    read = torch.linalg.qr(right.T).Q
    # Turned so that its top block is symmetric with eigenvalues `cosines`, which keeps the reflection well conditioned.
    axes, cosines, turn = torch.linalg.svd(read[:rank])
    reflected = axes / (1 + cosines) @ turn @ read[rank:].T
    basis = FactoredBasis(
        torch.cat([torch.eye(dim, rank, dtype=left.dtype), right.T], dim=1),
        torch.cat([reflected, left[rank:].T - left[:rank].T @ reflected]),
    )
    return basis if 2 * rank <= MOST_FACTORED * dim else DenseBasis(basis.matrix)
