"""Orthonormal bases, with ranks that are measured against relative tolerances."""

import torch

RANK_TOLERANCE = 1e-5


def column_space(matrix: torch.Tensor) -> torch.Tensor:
    """An orthonormal basis of the columns, without directions that are negligible beside the largest."""
    if 0 in matrix.shape:
        return matrix[:, :0]
    basis, sizes, _ = torch.linalg.svd(matrix, full_matrices=False)
    return basis[:, sizes > RANK_TOLERANCE * sizes[0]]


def orthonormalise(independent_columns: torch.Tensor) -> torch.Tensor:
    return torch.linalg.qr(independent_columns).Q


def complement(independent_columns: torch.Tensor) -> torch.Tensor:
    """An orthonormal basis of everything orthogonal to the columns."""
    return torch.linalg.qr(independent_columns, mode="complete").Q[:, independent_columns.shape[1] :]


def principal_angles(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Degrees between two subspaces with orthonormal bases, smallest first."""
    return torch.linalg.svdvals(first.T @ second).clamp(max=1).acos().rad2deg()


def add_upper_gram(total: torch.Tensor, block: torch.Tensor) -> torch.Tensor:
    """Add `block.T @ block` in place, on and above the diagonal only. `mirrored` completes it."""
    step = max(96, len(total) // 8)
    for start in range(0, len(total), step):
        total[start : start + step, start:].addmm_(block[:, start : start + step].T, block[:, start:])
    return total


def mirrored(upper: torch.Tensor) -> torch.Tensor:
    return upper.triu() + upper.triu(1).T


def row_products(rows: torch.Tensor) -> torch.Tensor:
    """`rows @ rows.T`, at about half the cost."""
    return mirrored(add_upper_gram(rows.new_zeros(len(rows), len(rows)), rows.T))
