"""SPLINCE."""

import math
from typing import Any, Self

import torch

from unprobe.edits.projection import Projection
from unprobe.erasers.base import ClosedFormEraser
from unprobe.errors import UnprobeError
from unprobe.linalg.moments import Moments
from unprobe.linalg.whitening import whitened

MEETING_SINE = 1e-4
ILL_CONDITIONED_DEGREES = 10


class NoSolution(UnprobeError):
    """What is to be erased and what is to be preserved share a direction."""


class SPLINCE(ClosedFormEraser):
    """Erase y while keeping the covariance of X with `preserve` (Holstege et al., 2025).

    It stretches some directions by one over the sine of the smallest angle between the two subspaces. It warns under
    10 degrees, and has no solution if they meet. It estimates the covariance, and keeps few rows, as `LEACE` does.
    In a pipeline, pass `preserve` as a fit parameter, such as `splince__preserve`.

    Args:
        continuous: Treat y as numbers.
        preserve_continuous: Treat `preserve` as numbers.
    """

    def __init__(self, *, continuous: bool = False, preserve_continuous: bool = False) -> None:
        self.continuous = continuous
        self.preserve_continuous = preserve_continuous

    def fit(self, X: Any, y: Any, *, preserve: Any = None) -> Self:
        """Fit to X of shape (rows, dimensions). y and `preserve` have shape (rows,) or (rows, concepts)."""
        return self._fit(X, {"y": y, "preserve": preserve}, self.preserve_continuous)

    def partial_fit(self, X: Any, y: Any, *, preserve: Any = None) -> Self:
        """Add a batch, with the shapes of `fit`. Classes may first appear in any batch."""
        return self._add(X, {"y": y, "preserve": preserve}, self.preserve_continuous)

    def _build(self, moments: Moments) -> Projection:
        colouring = moments.colouring()
        erased, kept = (whitened(colouring, moments.directions(name)) for name in ("y", "preserve"))
        apart = erased - kept @ (kept.T @ erased)
        sine = min(torch.linalg.svdvals(apart).tolist(), default=1.0)
        if sine < MEETING_SINE:
            raise NoSolution(
                "SPLINCE has no solution: the concept to erase and the one to preserve share a direction. "
                "LEACE with given= erases only what one adds beyond the other."
            )
        if (degrees := math.degrees(math.asin(min(sine, 1.0)))) < ILL_CONDITIONED_DEGREES:
            self._cautions = (
                f"SPLINCE is ill-conditioned: the two concepts' subspaces are {degrees:.2g} degrees apart, "
                f"so it stretches some directions {1 / sine:.0f} times.",
            )
        right = colouring.after_whitening(torch.linalg.pinv(apart))
        return Projection(colouring.colour(erased), right, moments.mean, "splince")
