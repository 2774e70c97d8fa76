"""The linear maps that take one covariance to another with the least squared change.

A covariance is held as a root L, with L L.T equal to it. Any rotation Q gives a map R Q L^-1 that takes it exactly to
R R.T, and the best Q is that of a Procrustes problem. So rounding can cost a little more change, but no exactness.
"""

import sys
from collections.abc import Sequence

import torch

from unprobe.linalg.whitening import safe_colouring

MOST_ROUNDS = 100
SETTLED = 1e-12
"""The share by which the barycentre's total variance still grows. Its error goes as the square root of this."""


def root_of(covariance: torch.Tensor) -> torch.Tensor:
    """Lower triangular. Dead directions get a floor, so that it has an inverse."""
    return safe_colouring(covariance, rows=sys.maxsize).lower


def _rotation(root: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The Q that brings `root @ Q` nearest to `other`."""
    left, _, right = torch.linalg.svd(root.T @ other)
    return left @ right


def _after_whitening(target: torch.Tensor, root: torch.Tensor) -> torch.Tensor:
    return torch.linalg.solve_triangular(root, target, upper=False, left=False)


def transport(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The map from one root's covariance to the other's."""
    return _after_whitening(target @ _rotation(target, source), source)


def to_barycentre(roots: Sequence[torch.Tensor], shares: Sequence[float]) -> list[torch.Tensor]:
    """The map from each to the one covariance that they can all be given with the least change."""
    rotations = [torch.eye(len(root), dtype=root.dtype) for root in roots]
    centre = torch.zeros_like(roots[0])
    for root, share in zip(roots, shares, strict=True):
        centre.add_(root, alpha=share)
    # Only the roots' rotations to each other matter, so of two, one turn of the second is the whole answer.
    turning, rounds = ([1], 1) if len(roots) == 2 else (list(range(len(roots))), MOST_ROUNDS)
    for _ in range(rounds):
        variance = centre.square().sum()
        for at in turning:
            centre.addmm_(roots[at], rotations[at], alpha=-shares[at])
            rotations[at] = _rotation(roots[at], centre)
            centre.addmm_(roots[at], rotations[at], alpha=shares[at])
        if centre.square().sum() - variance <= SETTLED * variance:
            break
    return [_after_whitening(centre @ rotation.T, root) for root, rotation in zip(roots, rotations, strict=True)]
