"""Class transport."""

from typing import Any

import numpy as np
import torch

from unprobe.corpus.wording import name_some
from unprobe.edits.class_maps import ClassMaps
from unprobe.erasers.by_class import ByClassEraser
from unprobe.errors import UnprobeError
from unprobe.linalg.classes import Classes
from unprobe.linalg.transport import root_of, transport


class ClassTransport(ByClassEraser):
    """Give one class the mean and covariance of another, with the least squared change (MiMiC; Singh et al., 2024).

    It needs each row's label, and leaves the other classes as they are. Small classes are treated as in
    `QuadraticLEACE`.

    Args:
        source: The class that is moved. By default, every class but the target.
        target: The class that it is made like. By default, the largest other one.

    Example:
        >>> moved = ClassTransport(source="f", target="m").fit(X, gender).transform(X_test, gender_test)
    """

    def __init__(self, source: Any = None, target: Any = None) -> None:
        self.source = source
        self.target = target

    def _build(self, classes: Classes, labels: np.ndarray) -> ClassMaps:
        names = labels.tolist()
        source, target = _position("source", self.source, names), _position("target", self.target, names)
        if target is None:
            target = max(
                (label_id for label_id in range(len(names)) if label_id != source),
                key=lambda label_id: classes.counts[label_id],
            )
        if source == target:
            raise UnprobeError(f"The source and the target are both {names[target]!r}, so nothing would move.")
        covariances, width = classes.covariances(), classes.means.shape[1]
        # A class that stays is mapped about zero, so that its rows come back bit for bit.
        sources, targets = torch.zeros(2, *classes.means.shape, dtype=torch.float64)
        matrices, goal = torch.eye(width, dtype=torch.float64).repeat(len(names), 1, 1), root_of(covariances[target])
        moved = sorted(set(range(len(names))) - {target}) if source is None else [source]
        self._mind_shrinkage(classes, [*moved, target])
        for label_id in moved:
            sources[label_id], targets[label_id] = classes.means[label_id], classes.means[target]
            matrices[label_id] = transport(root_of(covariances[label_id]), goal)
        return ClassMaps(sources, targets, matrices, "transport", names)


def _position(role: str, label: object, names: list[object]) -> int | None:
    if label is not None and label not in names:
        raise UnprobeError(f"The {role} {label!r} is not a class. The classes are {name_some(map(repr, names))}.")
    return None if label is None else names.index(label)
