"""A covariance in the form that steers the solver."""

from dataclasses import dataclass

import torch

from unprobe.linalg.subspaces import orthonormalise

ROWS_PER_DIRECTION, MOST_DIRECTIONS = 16, 64
"""Activations have a few very wide directions. Past these, more of them cost more than the passes that they save."""


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues and eigenvectors. If they are only the widest, every other direction has the variance `rest`."""

    values: torch.Tensor
    vectors: torch.Tensor
    rest: float | None = None

    def solve(self, rows: torch.Tensor, curvature: torch.Tensor, penalty: float) -> torch.Tensor:
        """Each row over (its curvature x the covariance + the penalty)."""
        along, scales = rows @ self.vectors, curvature * self.values + penalty
        if self.rest is None:
            return along.div_(scales) @ self.vectors.T
        elsewhere = curvature * self.rest + penalty
        return torch.addmm(rows / elsewhere, along / scales - along / elsewhere, self.vectors.T)

    def exact(self) -> "Spectrum":
        """The same in float64, on the CPU."""
        return Spectrum(self.values.cpu().double(), self.vectors.cpu().double(), self.rest)


def sketched(sample: torch.Tensor, floor: float) -> Spectrum:
    """The widest directions of centred rows, by one round of power iteration. No variance is under `floor`."""
    rank = min(len(sample) // ROWS_PER_DIRECTION + 1, MOST_DIRECTIONS)
    mixing = torch.randn(rank, len(sample), generator=torch.Generator().manual_seed(0)).to(sample)
    scores = orthonormalise((mixing @ sample @ sample.T).T.cpu().double())
    found = (scores.T.to(sample.dtype).to(sample.device) @ sample).cpu().double()
    squares, turn = torch.linalg.eigh(found @ found.T)
    # Fewer directions may vary than were sought, and the others are then rounding.
    kept = squares > torch.finfo(sample.dtype).eps * squares[-1]
    values, vectors = squares[kept] / len(sample) + floor, found.T @ (turn[:, kept] / squares[kept].sqrt())
    narrowest = values[0].item() if len(values) else floor
    values, vectors = (part.to(sample.dtype).to(sample.device) for part in (values, vectors))
    return Spectrum(values, vectors, rest=narrowest)
