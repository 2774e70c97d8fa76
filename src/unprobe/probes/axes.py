"""Rows along their principal axes, where a diagonal is a good stand-in for a probe's Hessian."""

import torch
from torch import Tensor

from unprobe.linalg.products import linear

MOST_AXES = 1024
"""Up to this many, finding all of them costs less than the steps that they save."""
LEADING_AXES = 192
"""Otherwise these are enough, as the penalty is most of the curvature along narrower ones."""


class PrincipalAxes:
    """X has shape (rows, width) or, where each fit has columns of its own, (fits, rows, width).

    Attributes:
        rows: X, centred, turned and divided by `scale`, and a column of ones. Where only the leading axes are found,
            what they leave follows. All distances are kept, so no probe changes.
        variances: Of each of those columns, about zero.
    """

    def __init__(self, X: Tensor) -> None:
        self.centre = X.mean(dim=-2, keepdim=True)
        X = X - self.centre
        # In units of the largest value, no square leaves the range of float32.
        self.scale = max(-X.min().item(), X.max().item()) or 1.0
        X /= self.scale
        count, self._width = X.shape[-2:]
        self._reflectors = None
        if 4 * count < 3 * self._width:
            # Few rows lie in their own span, and so need only as many columns as they are.
            self._reflectors = torch.geqrf(X.mT)
            X = self._reflectors[0].mT[..., :count].tril()
        is_whole = X.ndim == 3 or X.shape[-1] <= MOST_AXES
        self._axes = _all_axes(X) if is_whole else _leading_axes(X)
        along = times(X, self._axes)
        rest = [] if is_whole else [X.sub_(linear(along, self._axes.T))]
        self.rows = torch.cat([along, *rest, torch.ones_like(X[..., :1])], dim=-1)
        self.variances = torch.linalg.vector_norm(self.rows, dim=-2, keepdim=True).square() / count

    def slopes_of(self, weights: Tensor) -> Tensor:
        """On the columns of X, from weights on `rows`. The last of those is the score at `centre`."""
        along, rest = weights[:, : len(self._axes)], weights[:, len(self._axes) : -1]
        slopes = rest + (along - rest @ self._axes.T) @ self._axes if rest.shape[1] else along @ self._axes
        if self._reflectors is not None:
            slopes = torch.nn.functional.pad(slopes, (0, self._width - slopes.shape[1]))
            slopes = torch.ormqr(*self._reflectors, slopes.T).T
        return slopes / self.scale


def times(rows: Tensor, others: Tensor) -> Tensor:
    """The product of each of `rows` with each of `others`, which all fits share, or of which each has its own."""
    return rows @ others.mT if others.ndim == 3 else linear(rows, others)


def _all_axes(X: Tensor) -> Tensor:
    """One in each row."""
    return torch.linalg.eigh(times(X.mT, X.mT)).eigenvectors.mT


def _leading_axes(X: Tensor) -> Tensor:
    """Roughly, by one round of power iteration. Rough ones only steer less well."""
    mixing = torch.randn(LEADING_AXES, len(X), generator=torch.Generator().manual_seed(0)).to(X)
    axes = torch.linalg.qr(linear(mixing, X.T).T).Q.T
    axes = torch.linalg.qr(linear(linear(axes, X), X.T).T).Q.T
    return _all_axes(linear(X, axes)) @ axes
