"""Whether labels can be predicted with no penalty at all, by least squares, which has a closed form."""

import numpy as np
import torch
from torch import Tensor

from unprobe.linalg.products import linear

RIDGE = 1e-3
"""Beside columns of length 1. It only keeps their products invertible."""


class LeastSquares:
    """On rows of shape (rows, columns), each column at the same scale, so that faint directions count as wide ones."""

    def __init__(self, rows: Tensor) -> None:
        self._basis = None
        # With as many columns as rows, the wide ones alone separate any labels, and no probe gets to the faint ones.
        if rows.shape[1] < len(rows):
            columns = torch.nn.functional.normalize(rows, dim=0, eps=1e-30).T
            products = linear(columns, columns)
            products.diagonal().add_(RIDGE)
            self._basis = torch.linalg.solve_triangular(torch.linalg.cholesky(products), columns, upper=False)

    def beats_guessing(self, y: np.ndarray) -> bool:
        """With each row left out in turn."""
        if (basis := self._basis) is None:
            return False
        gold = torch.nn.functional.one_hot(torch.from_numpy(y).long()).to(basis)
        errors = (gold - basis.T @ (basis @ gold)) / (1 - basis.square().sum(dim=0))[:, None]
        # A row that is alone in some direction has an error of any size, and is simply wrong.
        return bool(errors.square().sum(dim=1).clamp(max=2).sum() < (gold - gold.mean(dim=0)).square().sum())
