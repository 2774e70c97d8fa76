"""Opening whatever `save` wrote."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection
from unprobe.edits.steer import Steer
from unprobe.errors import UnprobeError
from unprobe.probes.base import Probe
from unprobe.probes.kinds import PROBES
from unprobe.probes.structural import StructuralProbe
from unprobe.saved import Saved, opened

EDITS: dict[str, Callable[[Saved, str | Path], Edit]] = {
    Projection.kind: Projection.from_saved,
    ClassMaps.kind: ClassMaps.from_saved,
    Steer.kind: Steer.from_saved,
}


def _sound(probe: Probe) -> Probe:
    """Its parts fit together if it can score a vector."""
    if isinstance(probe, StructuralProbe):
        probe.predict(np.ones((2, probe.n_features_in_)))
        return probe
    X = np.ones((1, 1, probe.n_features_in_) if probe.reads_tokens else (1, probe.n_features_in_))
    with warnings.catch_warnings(action="ignore"):
        scores = probe.predict(X)[:, None] if probe.reads_numbers else probe.predict_proba(X)
    if scores.shape != (1, 1 if probe.reads_numbers else len(probe.classes_)) or not np.isfinite(scores).all():
        raise ValueError("its weights do not give a score for each of its classes")
    return probe


def load(path: str | Path) -> Edit | Probe:
    """Open a saved edit or probe.

    Args:
        path: A safetensors file from the `save` of an edit or a probe, or from a run's `fitted` folder.

    Returns:
        An edit, which maps vectors of shape (..., dimensions); or a fitted probe, which takes (rows, dimensions).

    Example:
        >>> LEACE().fit(X, y).projection_.save("no-gender.safetensors")
        >>> erased = load("no-gender.safetensors")(X)
    """
    with opened(path) as saved:
        if saved.kind in EDITS:
            return EDITS[saved.kind](saved, path)
        if saved.kind in PROBES:
            return _sound(PROBES[saved.kind].from_saved(saved))
    raise UnprobeError(f"{path} holds a {saved.kind!r}, which this unprobe does not know. Upgrade unprobe.")
