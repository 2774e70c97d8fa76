"""Stand-ins for the Hessian of softmax regression, whose inverses steer the solver."""

from dataclasses import dataclass

import torch

from unprobe.linalg.devices import sums_by_class
from unprobe.probes.features import Features
from unprobe.probes.spectrum import Spectrum

LEAST_CURVATURE = 1e-3
"""A class whose rows are all settled has none, and would get an endless step."""
COUPLING = 0.95
"""With all of it, classes that are confused only with each other could move together without end."""


@dataclass(frozen=True)
class Preconditioner:
    """The Hessian, taken as (curvature among the classes) x (covariance) + penalty, about a centre for each class.

    A class's curvature sits around its own mean. The intercept is free, so it can absorb that shift exactly.
    `curvature` has shape (classes, 1). It is along the columns of `class_axes`, or else each class's own.
    """

    spectrum: Spectrum
    penalty: float
    curvature: torch.Tensor
    centres: torch.Tensor | None = None
    class_axes: torch.Tensor | None = None

    def __call__(self, gradient: torch.Tensor) -> torch.Tensor:
        slopes, intercepts = gradient[:, :-1], gradient[:, -1:]
        if self.centres is not None:
            slopes = slopes - intercepts * self.centres
        if self.class_axes is not None:
            slopes, intercepts = self.class_axes.T @ slopes, self.class_axes.T @ intercepts
        slopes, intercepts = self.spectrum.solve(slopes, self.curvature, self.penalty), intercepts / self.curvature
        if self.class_axes is not None:
            slopes, intercepts = self.class_axes @ slopes, self.class_axes @ intercepts
        if self.centres is not None:
            intercepts = intercepts - (slopes * self.centres).sum(1, keepdim=True)
        return torch.cat([slopes, intercepts], dim=1)

    def exact(self) -> "Preconditioner":
        """The same in float64, on the CPU."""
        parts = (self.centres, self.class_axes)
        centres, class_axes = (None if part is None else part.cpu().double() for part in parts)
        return Preconditioner(self.spectrum.exact(), self.penalty, self.curvature.cpu().double(), centres, class_axes)


class Errors:
    """Where a probe's errors lie, summed over a pass. An error is |p - y|.

    That is about twice the curvature p(1 - p), but does not vanish on rows that are badly wrong.
    """

    def __init__(self, features: Features, slopes: torch.Tensor) -> None:
        self._features = features
        self._totals = slopes.new_full((len(slopes), 1), LEAST_CURVATURE)
        self._times_rows = torch.zeros_like(slopes)
        # With more classes than dimensions, their products with each other would outgrow the weights.
        self._by_label = slopes.new_zeros(len(slopes), len(slopes)) if len(slopes) <= slopes.shape[1] else None

    def add(self, errors: torch.Tensor, block: torch.Tensor, y: torch.Tensor) -> None:
        """`errors` has shape (classes, rows)."""
        self._totals += errors.sum(dim=1, keepdim=True)
        self._times_rows.addmm_(errors, block)
        if self._by_label is not None:
            self._by_label += sums_by_class(errors.T.contiguous(), y, len(errors))

    def _centres(self) -> torch.Tensor:
        return self._features.reduce(self._times_rows) / self._totals

    def class_by_class(self, spectrum: Spectrum, penalty: float) -> Preconditioner:
        """With one covariance, whatever the errors."""
        return Preconditioner(spectrum, penalty, self._totals, self._centres())

    def among_unsettled(self, y: torch.Tensor, doubts: torch.Tensor, penalty: float) -> Preconditioner:
        """With the covariance of the rows as far as they are in doubt, and the classes that they confuse."""
        centres = self._centres()
        spectrum = self._features.spectrum_about(centres, y, doubts)
        if self._by_label is None:
            return Preconditioner(spectrum, penalty, self._totals / 2, centres)
        confused = (self._by_label + self._by_label.T).fill_diagonal_(0)
        among_classes = (self._totals[:, 0].diag() - COUPLING * confused) / 2
        curvature, axes = (
            part.to(centres.dtype).to(y.device) for part in torch.linalg.eigh(among_classes.cpu().double())
        )
        return Preconditioner(spectrum, penalty, curvature[:, None], centres, axes)
