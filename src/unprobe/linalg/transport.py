"""The linear maps that take one covariance to another with the least squared change.

A covariance is held as a root L, with L L.T equal to it. Any rotation Q gives a map R Q L^-1 that takes it exactly to
R R.T, and the best Q is that of a Procrustes problem. So rounding can cost a little more change, but no exactness.
"""

import sys

import torch

from unprobe.linalg.whitening import safe_colouring

MOST_ROUNDS = 100
SETTLED = 1e-6
"""The share by which a further round may still be expected to move the barycentre."""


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


def to_barycentre(roots: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """The map from each of a stack of roots to the one covariance that they can all be given with the least change."""
    if len(roots) == 2:
        # Only the roots' rotations to each other matter, so one turn of the second is the whole answer.
        rotations = torch.stack([torch.eye(roots.shape[1], dtype=roots.dtype), _rotation(roots[1], roots[0])])
        centre = torch.tensordot(shares, roots @ rotations, dims=1)
    else:
        centre, rotations = _settled(roots, shares)
    return _after_whitening(centre @ rotations.mT, roots).contiguous()


def _settled(roots: torch.Tensor, shares: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The barycentre's root, and each root's rotation toward it: turn all to their mean, until that stays put."""
    centre = root_of(torch.tensordot(shares, roots @ roots.mT, dims=1))
    rotations, last_step = torch.empty_like(roots), 0.0
    for _ in range(MOST_ROUNDS):
        before, centre = centre, torch.zeros_like(centre)
        for root, rotation, share in zip(roots, rotations, shares.tolist(), strict=True):
            centre.addmm_(root, rotation.copy_(_rotation(root, before)), alpha=share)
        step = ((centre - before).norm() / centre.norm()).item()
        # Each step is about the same share of the one before.
        if step <= SETTLED or step**2 <= SETTLED * last_step:
            break
        last_step = step
    return centre, rotations
