"""The low-rank affine map that every eraser produces."""

import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.linalg.bases import Basis, DenseBasis, what_remains
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import Matrix, is_constant, read, spans, working_dtype
from unprobe.linalg.subspaces import orthonormalise
from unprobe.saved import Origin, Saved, opened

MOST_STRETCH = 1000
"""Past this, float16's rounding of an input is as large in the output as the input itself."""
SAMPLE_ROWS = 1000
Vectors = TypeVar("Vectors", np.ndarray, torch.Tensor)


class Projection(torch.nn.Module):
    """The frozen map `x - left @ right @ (x - centre)`, where `right @ left` is the identity.

    Call it on an array or tensor of shape (..., dim). A tensor keeps its device, dtype and gradient. The factors
    stay in float64 outside the module's state, so casting a model that holds a projection cannot blunt it.
    They are not in `state_dict`, so save the projection separately.

    Args:
        left: The directions removed, shape (dim, rank).
        right: How much of each to remove, shape (rank, dim).
        centre: The point that stays where it is, shape (dim,).
        method: The eraser that made it.
        labels: The classes that were erased.

    Example:
        >>> erase = LEACE().fit(X, y).projection_
        >>> erase(X).shape == X.shape
        True
    """

    kind = "projection"
    needs_labels = False
    origin: Origin | None = None
    """For one that a run handed over, the vectors that it was fitted on."""
    usual_change: float | None = None
    """How far it moved the vectors that it was fitted on, as a root mean square. Release 1 did not record it."""

    def __init__(self, left: Any, right: Any, centre: Any, method: str = "", labels: Sequence[str] = ()) -> None:
        super().__init__()
        self.left, self.right, self.centre = (
            torch.as_tensor(part).detach().cpu().double().clone(memory_format=torch.contiguous_format)
            for part in (left, right, centre)
        )
        self.method = method
        self.labels = tuple(labels)
        shapes = [tuple(part.shape) for part in (self.left, self.right, self.centre)]
        if self.left.ndim != 2 or shapes[1] != shapes[0][::-1] or shapes[2] != shapes[0][:1]:
            raise UnprobeError(f"A projection needs shapes (dim, rank), (rank, dim) and (dim,), not {shapes}.")
        identity = torch.eye(self.rank, dtype=torch.float64)
        if not (torch.allclose(self.right @ self.left, identity, atol=1e-4) and self.centre.isfinite().all()):
            raise UnprobeError("This is not a projection: right @ left must be the identity, and centre finite.")

    @property
    def dim(self) -> int:
        """The number of dimensions of the vectors that it maps."""
        return self.left.shape[0]

    @property
    def rank(self) -> int:
        """The number of directions removed."""
        return self.left.shape[1]

    def extra_repr(self) -> str:
        """What `print` shows of it."""
        return f"method={self.method!r}, dim={self.dim}, rank={self.rank}"

    def forward(self, x: Vectors, labels: Any = None) -> Vectors:
        """Erase, from shape (..., dim) to the same. A projection has no use for `labels`."""
        return self._map(x, removed=False)

    def removed(self, x: Vectors) -> Vectors:
        """The component that is subtracted, shape (..., dim): `x` is `self(x) + self.removed(x)`."""
        return self._map(x, removed=True)

    def _map(self, x: Any, removed: bool) -> Any:
        x = x if isinstance(x, torch.Tensor) else np.asarray(x)
        if x.shape[-1:] != (self.dim,):
            raise UnprobeError(f"This projection is for vectors of {self.dim} dimensions, not shape {tuple(x.shape)}.")
        if isinstance(x, torch.Tensor):
            x = x if x.is_floating_point() else x.float()
            return self._map_tensor(x.to(exact_dtype(x)), removed).to(x.dtype)
        flat = x.reshape(-1, self.dim)
        mapped = np.empty(flat.shape, dtype=x.dtype if x.dtype.kind == "f" else np.float64)
        for rows in spans(len(flat)):
            mapped[rows] = self._map_tensor(read(flat, rows, torch.float64), removed).numpy()
        return mapped.reshape(x.shape)

    @full_precision()
    def _map_tensor(self, x: torch.Tensor, removed: bool) -> torch.Tensor:
        left, right, centre = (part.to(x.dtype).to(x.device) for part in (self.left, self.right, self.centre))
        if self.rank == self.dim:
            # Subtracting would leave rounding residue, from which a probe can still read labels.
            return x - centre if removed else x * 0 + centre
        component = (x - centre) @ right.T @ left.T
        return component if removed else x - component

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, which `unprobe.load` and `Projection.load` open."""
        arrays = {"left": self.left.numpy(), "right": self.right.numpy(), "centre": self.centre.numpy()}
        metadata = {"method": self.method, "labels": json.dumps(self.labels)}
        metadata |= {"origin": json.dumps(self.origin.as_stored())} if self.origin else {}
        metadata |= {"usual_change": repr(self.usual_change)} if self.usual_change else {}
        Saved(self.kind, arrays, metadata).write(path)

    @classmethod
    def load(cls, path: str | Path) -> "Projection":
        """Read a saved eraser. One that stretches a direction over 1,000 times warns, and should be fitted again."""
        with opened(path) as saved:
            if saved.kind != cls.kind:
                raise UnprobeError(f"{path} is of the kind {saved.kind!r}, and is not a saved eraser's projection.")
            return cls.from_saved(saved, path)

    @classmethod
    def from_saved(cls, saved: Saved, path: str | Path) -> "Projection":
        """The projection in an opened file. Users call `load`."""
        left, right, centre = (saved.arrays[name] for name in ("left", "right", "centre"))
        projection = cls(left, right, centre, saved.metadata["method"], json.loads(saved.metadata["labels"]))
        if "origin" in saved.metadata:
            projection.origin = Origin.parse(json.loads(saved.metadata["origin"]))
        projection.usual_change = float(saved.metadata.get("usual_change", 0)) or None
        if (found := stretch(projection)) > MOST_STRETCH:
            warnings.warn(
                f"The eraser {path} is ill-conditioned: it stretches some directions {found:.2g} times, so noise in "
                "a vector can swamp it. Fit it again, and if this recurs, bring the columns to like scales.",
                UnprobeWarning,
                stacklevel=3,
            )
        return projection


def exact_dtype(x: torch.Tensor) -> torch.dtype:
    """At least float32, and float64 where torch has been allowed to round float32 products, as TF32 does."""
    backend = {"cuda": torch.backends.cuda.matmul, "cpu": getattr(torch.backends.mkldnn, "matmul", None)}
    rounds = getattr(backend.get(x.device.type), "fp32_precision", None) in ("tf32", "bf16")
    return torch.float64 if rounds else torch.promote_types(x.dtype, torch.float32)


def stretch(projection: Projection) -> float:
    """The most that the map can lengthen a vector. An orthogonal one has 1."""
    if projection.rank == 0:
        return 1.0
    return torch.linalg.matrix_norm(torch.linalg.qr(projection.left).R @ projection.right, 2).item()


def thinned(X: Matrix) -> torch.Tensor:
    """A few rows, from all over it."""
    return read(X, slice(None, None, len(X) // SAMPLE_ROWS + 1), working_dtype(X))


def with_usual_change(projection: Projection, X: Matrix) -> Projection:
    """The same projection, once it has been told the vectors that it was fitted on."""
    change = projection.removed(thinned(X)).double().square().sum(dim=1).mean().sqrt().item()
    projection.usual_change = float(f"{change:.3g}") or None
    return projection


def leaves_nothing(edit: Callable[[torch.Tensor], torch.Tensor], X: Matrix) -> bool:
    """With dead dimensions, or fewer rows than dimensions, that may be so long before the rank is full."""
    sample = thinned(X).double()
    return is_constant(edit(sample), sample.norm(dim=1).median().item())


def orthogonal_removal(basis: torch.Tensor, centre: torch.Tensor, method: str = "") -> Projection:
    return Projection(basis, basis.T, centre, method)


def coordinates(projection: Projection, keep: str = "rest") -> Basis:
    """B such that `x @ B` is the "rest" or the "removed" part of x in an orthonormal basis, up to a shift.

    An L2 probe on these coordinates equals one on the mapped vectors, but is smaller and meets no rounding residue.
    """
    left, right = projection.left, projection.right
    if keep == "removed":
        return DenseBasis(right.T @ (left.T @ orthonormalise(left)))
    return what_remains(left, right)


def fingerprint(projection: Projection) -> str:
    parts = (projection.left, projection.right, projection.centre)
    return hashlib.sha256(b"".join(part.numpy().tobytes() for part in parts)).hexdigest()
