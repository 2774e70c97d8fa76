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


def gram(block: torch.Tensor) -> torch.Tensor:
    """`block.T @ block`, computing only one side of the diagonal."""
    width = block.shape[1]
    product = block.new_empty(width, width)
    step = max(128, width // 8)
    for start in range(0, width, step):
        strip = block[:, start : start + step].T @ block[:, start:]
        product[start : start + step, start:] = strip
        product[start:, start : start + step] = strip.T
    return product
