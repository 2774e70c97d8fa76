"""Mean projection."""

from unprobe.erasers.base import ClosedFormEraser
from unprobe.linalg.moments import Moments
from unprobe.linalg.projection import Projection, orthogonal_removal


class MeanProjection(ClosedFormEraser):
    """Remove the span of the class-mean differences, orthogonally (Haghighatkhah et al., 2022).

    Args:
        continuous: Treat y as numbers, and remove its covariance with X.
    """

    _needs_covariance = False

    def _build(self, moments: Moments) -> Projection:
        return orthogonal_removal(moments.directions("y"), moments.mean, "mean")
