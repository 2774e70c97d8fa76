"""The metric in which the closed-form erasers make the least change.

It only sets which way a change goes. Exactness rests on the cross-covariance alone, so the metric is free to be
floored and shrunk until its inverse is safe to apply to new rows.
"""

import torch

from unprobe.linalg.subspaces import orthonormalise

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


def safe_colouring(covariance: torch.Tensor, rows: int) -> torch.Tensor:
    """A lower-triangular L whose inverse whitens. `L @ L.T` is the covariance itself, where that is well measured."""
    variances = covariance.diagonal()
    scales = variances.clamp(min=VARIANCE_FLOOR * typical_variance(variances)).sqrt()
    # Shrinking correlations, not covariances, keeps a few massive columns from swamping the others.
    correlations = (covariance / scales / scales[:, None]).fill_diagonal_(0)
    correlations *= 1 - _shrinkage(correlations, rows)
    return torch.linalg.cholesky(_floored(correlations)).mul_(scales[:, None])


def _floored(correlations: torch.Tensor) -> torch.Tensor:
    """The matrix, in place, with a diagonal of ones and no eigenvalue under the floor."""
    if torch.linalg.cholesky_ex(correlations.fill_diagonal_(1 - VARIANCE_FLOOR)).info == 0:
        return correlations.fill_diagonal_(1)
    # An eigenvalue v becomes v + floor^2 / (v + floor). Unlike a ridge, that leaves the wide directions as they are.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(correlations.fill_diagonal_(1 + VARIANCE_FLOOR)))
    return correlations.fill_diagonal_(1).add_(inverse, alpha=VARIANCE_FLOOR**2)


def _shrinkage(off_diagonal: torch.Tensor, rows: int) -> float:
    """The oracle-approximating share of Chen et al. (2010), fading to nothing as rows become ample."""
    width = len(off_diagonal)
    correlated = off_diagonal.norm().item() ** 2
    if not correlated:
        return 0.0
    share = min(1.0, (correlated + width + width**2) / ((rows + 1) * correlated))
    return share * max(0.0, 1 - rows / (AMPLE_ROWS_PER_COLUMN * width))


def whitened(colouring: torch.Tensor, directions: torch.Tensor) -> torch.Tensor:
    """An orthonormal basis of `directions` after whitening."""
    return orthonormalise(torch.linalg.solve_triangular(colouring, directions, upper=False))


def after_whitening(readout: torch.Tensor, colouring: torch.Tensor) -> torch.Tensor:
    """The rows that do to x what `readout` does to whitened x."""
    return torch.linalg.solve_triangular(colouring, readout, upper=False, left=False)
