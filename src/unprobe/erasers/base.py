"""What erasers share. An eraser itself only builds its `Projection`."""

import warnings
from typing import Any, Self

import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection, thinned, with_usual_change
from unprobe.erasers.concepts import ConceptCoder
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.linalg.moments import Moments, SharedRows
from unprobe.probes.inputs import VectorEstimator


class Eraser(OneToOneFeatureMixin, TransformerMixin, VectorEstimator):
    """A scikit-learn transformer whose fitted state is `projection_`."""

    _cautions: tuple[str, ...] = ()
    """What the last fit warned of."""
    _shared: SharedRows | None = None
    """A study sets this to the rows that it is about to fit on, so that their covariance is not computed again."""

    def transform(self, X: Any) -> Any:
        """Erase X, of shape (rows, dimensions), and return the same shape.

        An array or a data frame gives an array. A tensor keeps its device, dtype and gradient.
        """
        X = self._vectors(X, reset=False)
        return self.projection_(X)

    def _edit(self) -> Edit:
        """What studies use. An eraser whose map is not a projection overrides this."""
        return self.projection_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32", "float16"]
        return tags


class ClosedFormEraser(Eraser):
    """An eraser that is built from streamed moments, so that it holds rows only while they are few."""

    _needs_covariance = True
    _sample: torch.Tensor
    """A few of the rows, by which the projection learns its usual change."""

    def __init__(self, *, continuous: bool = False) -> None:
        self.continuous = continuous

    def _build(self, moments: Moments) -> Projection:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (rows, dimensions) and y of shape (rows,) or (rows, concepts)."""
        return self._fit(X, {"y": y})

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add a batch, with the shapes of `fit`. Classes may first appear in any batch."""
        return self._add(X, {"y": y})

    @property
    def projection_(self) -> Projection:
        """The fitted map. It is built when first needed after a batch, so that adding batches stays cheap."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError(f"This {type(self).__name__} has no projection_ until it is fitted.")
        if not self._built:
            self._coders["y"].require_variation()
            projection = with_usual_change(self._build(self._moments), self._sample)
            projection.labels = tuple(self._coders["y"].labels())
            self._built.append(projection)
            for text in self._cautions:
                warnings.warn(text, UnprobeWarning, stacklevel=2)
        return self._built[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_moments")

    def _fit(self, X: Any, concepts: dict[str, object], other_continuous: bool = False) -> Self:
        self.__dict__.pop("_moments", None)
        self._add(X, concepts, other_continuous)
        _ = self.projection_
        self._sample = self._sample[:0].clone()
        return self

    def _add(self, X: Any, concepts: dict[str, object], other_continuous: bool = False) -> Self:
        first = not self.__sklearn_is_fitted__()
        X = self._vectors(X, reset=first)
        if first:
            self._coders = {
                name: ConceptCoder(name, self.continuous if name == "y" else other_continuous, joint=name == "given")
                for name in concepts
            }
        elif set(concepts) != set(self._coders):
            raise UnprobeError(f"Every batch must give the same labels, and the first gave {', '.join(self._coders)}.")
        checked = {name: self._coders[name].checked(labels, len(X)) for name, labels in concepts.items()}
        designs = {name: self._coders[name].design(columns) for name, columns in checked.items()}
        given = "given" if "given" in designs else None
        if first and self._shared:
            self._moments = self._shared.moments.with_concepts(self._shared, designs, given)
        else:
            self._moments = Moments() if first else self._moments
            self._moments.update(X, designs, self._needs_covariance, given)
        earlier = [] if first else [self._sample]
        self._sample = thinned(torch.cat([*earlier, thinned(X)])).clone()
        self._built: list[Projection] = []
        self._cautions = ()
        return self
