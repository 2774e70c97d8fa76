"""Mean projection."""

from unprobe.edits.projection import Projection, orthogonal_removal
from unprobe.erasers.base import ClosedFormEraser
from unprobe.linalg.moments import Moments


class MeanProjection(ClosedFormEraser):
    """Remove the span of the class-mean differences, orthogonally (Haghighatkhah et al., 2022).

    Args:
        continuous: Treat y as numbers, and remove its covariance with X.
    """

    _needs_covariance = False

    def _build(self, moments: Moments) -> Projection:
        return orthogonal_removal(moments.directions("y"), moments.mean, "mean")
