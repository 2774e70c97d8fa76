"""LEACE, plain and conditional."""

from typing import Any, Self

from unprobe.edits.projection import Projection
from unprobe.erasers.base import ClosedFormEraser
from unprobe.linalg.moments import Moments
from unprobe.linalg.whitening import whitened


class LEACE(ClosedFormEraser):
    """Make all class means equal, with the least squared change (Belrose et al., 2023).

    The least change is measured by the inverse covariance, which is unsafe where that is badly estimated. So no
    direction counts as narrower than 1e-4 of a typical variance. With under ten rows a dimension, the correlations are
    also shrunk toward zero, by the share of Chen et al. (2010) times 1 - rows / (10 x dimensions). Neither step affects
    the guarantee, and the map is otherwise the published one.

    Save `projection_`, and not a pickle: with at most half as many rows as dimensions, the eraser keeps those rows.

    Args:
        continuous: Treat y as numbers, and remove its covariance with X.
        given_continuous: Treat `given` as numbers, which explain y by linear regression.

    Example:
        >>> erased = LEACE().fit(X, gender, given=job).transform(X_test)
    """

    def __init__(self, *, continuous: bool = False, given_continuous: bool = False) -> None:
        self.continuous = continuous
        self.given_continuous = given_continuous

    def fit(self, X: Any, y: Any, *, given: Any = None) -> Self:
        """Fit to X of shape (rows, dimensions) and y of shape (rows,) or (rows, concepts).

        With `given`, shaped like y, it erases only what y adds beyond those labels.
        """
        return self._fit(X, _concepts(y, given), self.given_continuous)

    def partial_fit(self, X: Any, y: Any, *, given: Any = None) -> Self:
        """Add a batch, with the shapes of `fit`. Classes may first appear in any batch."""
        return self._add(X, _concepts(y, given), self.given_continuous)

    def _build(self, moments: Moments) -> Projection:
        given = "given" if "given" in moments.concepts else None
        colouring = moments.colouring()
        basis = whitened(colouring, moments.directions("y", given))
        method = "conditional" if given else "leace"
        return Projection(colouring.colour(basis), colouring.after_whitening(basis.T), moments.mean, method)


def _concepts(y: Any, given: Any) -> dict[str, object]:
    return {"y": y} if given is None else {"y": y, "given": given}
