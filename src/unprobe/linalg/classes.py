"""Each class's mean and covariance, in float64."""

from dataclasses import dataclass

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.linalg.devices import sums_by_class
from unprobe.linalg.rows import Matrix, float64_device, read, spans
from unprobe.linalg.subspaces import add_upper_gram, mirrored
from unprobe.linalg.whitening import AMPLE_ROWS_PER_COLUMN, safe_colouring

MOST_COVARIANCE_BYTES = 2**31
"""Of all the classes together. An eraser holds about three times this while it is fitted."""
LEAST_SHRINKAGE = 1e-7
"""Too little to see in float32, and enough to give a scale to a class whose rows are all alike."""
CACHED_ROWS = 256
"""A block this small is still in the processor's cache when it is summed."""


@dataclass(frozen=True)
class Classes:
    """Rows X with their `label_ids`, which run from 0 with no gap. `means` has shape (classes, dimensions)."""

    X: Matrix
    label_ids: np.ndarray
    counts: torch.Tensor
    means: torch.Tensor

    @classmethod
    def of(cls, X: Matrix, label_ids: np.ndarray) -> "Classes":
        counts, device = torch.from_numpy(np.bincount(label_ids)), float64_device(X)
        places = torch.from_numpy(label_ids).long().to(device)
        sums = torch.zeros(len(counts), X.shape[1], dtype=torch.float64, device=device)
        for rows in spans(len(X), max(CACHED_ROWS, 4 * len(counts))):
            sums += sums_by_class(read(X, rows, torch.float64, device), places[rows], len(counts))
        return cls(X, label_ids, counts, sums.cpu() / counts[:, None])

    @property
    def shares(self) -> torch.Tensor:
        return self.counts.double() / len(self.label_ids)

    @property
    def mean(self) -> torch.Tensor:
        return self.shares @ self.means

    def covariances(self) -> torch.Tensor:
        """Shape (classes, dimensions, dimensions). One that few rows measure is shrunk toward the pooled one."""
        classes, width = self.means.shape
        require_room_for_covariances(classes, width)
        found = self.means.new_empty(classes, width, width)
        for label_id, scatter in enumerate(found):
            scatter.copy_(self._scatter(label_id))
        freedom = max(1, len(self.label_ids) - classes)
        pooled = found.sum(dim=0) / freedom
        found /= (self.counts - 1).clamp(min=1)[:, None, None]
        is_short = self.counts < AMPLE_ROWS_PER_COLUMN * width
        colouring = safe_colouring(pooled, freedom) if is_short.any() else None
        target = colouring.lower @ colouring.lower.T if colouring else pooled
        for covariance, rows, short in zip(found, self.counts.tolist(), is_short, strict=True):
            share = _shrinkage(colouring.whiten(colouring.whiten(covariance).T), rows) if colouring and short else 0.0
            covariance.lerp_(target, max(share, LEAST_SHRINKAGE))
        return found

    def _scatter(self, label_id: int) -> torch.Tensor:
        members, device = np.flatnonzero(self.label_ids == label_id), float64_device(self.X)
        mean = self.means[label_id].to(device)
        total = mean.new_zeros(len(mean), len(mean))
        for rows in spans(len(members), 1024):
            add_upper_gram(total, read(self.X, members[rows], torch.float64, device) - mean)
        return mirrored(total)


def require_room_for_covariances(classes: int, width: int) -> None:
    if (size := 8 * classes * width**2) > MOST_COVARIANCE_BYTES:
        raise UnprobeError(
            f"A covariance for each of {classes:,} classes in {width:,} dimensions would take {size / 1e9:.1f} GB, "
            f"over the limit of {MOST_COVARIANCE_BYTES / 1e9:.1f}. Merge or leave out rare classes, or use LEACE."
        )


def _shrinkage(whitened: torch.Tensor, rows: int) -> float:
    """The share of its distance from the pooled covariance that noise explains, fading as rows become ample."""
    width = len(whitened)
    distance = (whitened - torch.eye(width, dtype=whitened.dtype)).square().sum().item()
    noise = max(whitened.trace().item(), width) ** 2 + width
    share = 1.0 if noise >= (rows - 1) * distance else noise / ((rows - 1) * distance)
    return share * (1 - (rows - 1) / (AMPLE_ROWS_PER_COLUMN * width))
