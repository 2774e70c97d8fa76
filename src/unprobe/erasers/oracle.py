"""Oracle LEACE."""

import numpy as np

from unprobe.edits.class_maps import ClassMaps
from unprobe.erasers.by_class import ByClassEraser
from unprobe.linalg.classes import Classes


class OracleLEACE(ByClassEraser):
    """Shift each class so that its mean is the mean of all (Belrose, 2023).

    It needs each row's label, and can put into a row non-linear traces of that label which were not there.

    Example:
        >>> erased = OracleLEACE().fit(X, gender).transform(X_test, gender_test)
    """

    def _build(self, classes: Classes, labels: np.ndarray) -> ClassMaps:
        return ClassMaps(classes.means, classes.mean.expand_as(classes.means), None, "oracle", labels.tolist())
