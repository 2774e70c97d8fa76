"""The metric in which the closed-form erasers make the least change.

It only sets which way a change goes. Exactness rests on the cross-covariance alone, so the metric is free to be
floored and shrunk until its inverse is safe to apply to new rows.
"""

from dataclasses import dataclass

import torch
from torch.linalg import solve_triangular

from unprobe.linalg.subspaces import orthonormalise, row_products

DEAD_SHARE = torch.finfo(torch.float32).eps ** 2
"""A column with less than this share of the largest variance would vanish if the two were added in float32."""
VARIANCE_FLOOR = 1e-4
"""No direction counts as narrower than this share of a typical variance, so whitening magnifies none over 100 times."""
AMPLE_ROWS_PER_COLUMN = 10
"""With this many, the plain covariance changes new rows only a tenth more than is needed, and is not shrunk."""


def typical_variance(variances: torch.Tensor) -> float:
    """The median over the live columns, which neither dead nor massive ones move. It is 1 if none is alive."""
    alive = variances[variances > DEAD_SHARE * variances.max()] if len(variances) else variances
    return alive.median().item() if len(alive) else 1.0


@dataclass(frozen=True)
class TriangularColouring:
    """L, whose inverse whitens. `L @ L.T` is the covariance itself, where that is well measured."""

    lower: torch.Tensor

    def colour(self, columns: torch.Tensor) -> torch.Tensor:
        return self.lower @ columns

    def whiten(self, columns: torch.Tensor) -> torch.Tensor:
        return solve_triangular(self.lower, columns, upper=False)

    def after_whitening(self, readout: torch.Tensor) -> torch.Tensor:
        """The rows that do to x what `readout` does to whitened x."""
        return solve_triangular(self.lower, readout, upper=False, left=False)


@dataclass(frozen=True)
class RowColouring:
    """The same for few rows Z, with no width x width matrix.

    The covariance is S (I + Z.T Z) S, for diagonal `scales` S. With C the Cholesky factor of I + Z Z.T, one root of it
    is L = S (I + Z.T (I + C)^-1 Z), and L^-1 = (I - Z.T (I + C.T)^-1 C^-1 Z) S^-1.
    """

    scales: torch.Tensor
    rows: torch.Tensor
    factor: torch.Tensor

    @property
    def _shifted(self) -> torch.Tensor:
        return self.factor + torch.eye(len(self.factor), dtype=self.factor.dtype)

    def colour(self, columns: torch.Tensor) -> torch.Tensor:
        along = solve_triangular(self._shifted, self.rows @ columns, upper=False)
        return self.scales[:, None] * (columns + self.rows.T @ along)

    def whiten(self, columns: torch.Tensor) -> torch.Tensor:
        scaled = columns / self.scales[:, None]
        along = solve_triangular(self.factor, self.rows @ scaled, upper=False)
        return scaled - self.rows.T @ solve_triangular(self._shifted.T, along, upper=True)

    def after_whitening(self, readout: torch.Tensor) -> torch.Tensor:
        along = solve_triangular(self._shifted.T, readout @ self.rows.T, upper=True, left=False)
        return (readout - solve_triangular(self.factor, along, upper=False, left=False) @ self.rows) / self.scales


Colouring = TriangularColouring | RowColouring


def safe_colouring(covariance: torch.Tensor, rows: int) -> TriangularColouring:
    scales = _floored_scales(covariance.diagonal())
    # Shrinking correlations, not covariances, keeps a few massive columns from swamping the others.
    correlations = (covariance / scales / scales[:, None]).fill_diagonal_(0)
    correlations *= 1 - _shrinkage(correlations.norm().item() ** 2, rows, len(scales))
    return TriangularColouring(torch.linalg.cholesky(_floored(correlations)).mul_(scales[:, None]))


def colouring_of_rows(centred: torch.Tensor) -> RowColouring:
    """The metric of `safe_colouring`, from fewer rows than columns. It takes `centred` for its own."""
    count, width = centred.shape
    variances = torch.linalg.vector_norm(centred, dim=0).square() / count
    scales = _floored_scales(variances)
    rows, own = centred.div_(scales * count**0.5), variances / scales.square()
    products = row_products(rows)
    correlated = max(0.0, (products.norm().square() - own.square().sum()).item())
    share = max(_shrinkage(correlated, count, width), VARIANCE_FLOOR)
    # The shrunk correlations are (1 - share) x the rows' own, and a diagonal that makes theirs up to one.
    diagonal = 1 - (1 - share) * own
    weights, usual = (1 - share) / diagonal, (1 - share) / share
    floored = own < 1 - 1e-12
    products.mul_(usual).addmm_(rows[:, floored] * (weights[floored] - usual), rows[:, floored].T).diagonal().add_(1)
    return RowColouring(scales * diagonal.sqrt(), rows.mul_(weights.sqrt()), torch.linalg.cholesky(products))


def _floored_scales(variances: torch.Tensor) -> torch.Tensor:
    return variances.clamp(min=VARIANCE_FLOOR * typical_variance(variances)).sqrt()


def _floored(correlations: torch.Tensor) -> torch.Tensor:
    """The matrix, in place, with a diagonal of ones and no eigenvalue under the floor."""
    if torch.linalg.cholesky_ex(correlations.fill_diagonal_(1 - VARIANCE_FLOOR)).info == 0:
        return correlations.fill_diagonal_(1)
    # An eigenvalue v becomes v + floor^2 / (v + floor). Unlike a ridge, that leaves the wide directions as they are.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(correlations.fill_diagonal_(1 + VARIANCE_FLOOR)))
    return correlations.fill_diagonal_(1).add_(inverse, alpha=VARIANCE_FLOOR**2)


def _shrinkage(correlated: float, rows: int, width: int) -> float:
    """The oracle-approximating share of Chen et al. (2010), fading to nothing as rows become ample.

    `correlated` is the sum of the squared correlations between different columns.
    """
    if not correlated:
        return 0.0
    share = min(1.0, (correlated + width + width**2) / ((rows + 1) * correlated))
    return share * max(0.0, 1 - rows / (AMPLE_ROWS_PER_COLUMN * width))


def whitened(colouring: Colouring, directions: torch.Tensor) -> torch.Tensor:
    """An orthonormal basis of `directions` after whitening."""
    return orthonormalise(colouring.whiten(directions))
