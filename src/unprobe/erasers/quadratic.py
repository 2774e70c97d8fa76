"""Quadratic LEACE."""

import numpy as np
import torch

from unprobe.edits.class_maps import ClassMaps
from unprobe.erasers.by_class import ByClassEraser
from unprobe.linalg.classes import Classes
from unprobe.linalg.transport import root_of, to_barycentre


class QuadraticLEACE(ByClassEraser):
    """Give every class the same mean and the same covariance, with the least squared change.

    It needs each row's label. The means are always made equal. A class with under ten rows a dimension has its
    covariance shrunk toward the pooled one first, by the share of their difference that noise explains. Such
    covariances are only brought nearer. Together, the classes' covariances may take up to 2 GiB.

    Example:
        >>> erased = QuadraticLEACE().fit(X, gender).transform(X_test, gender_test)
    """

    def _build(self, classes: Classes, labels: np.ndarray) -> ClassMaps:
        self._mind_shrinkage(classes, range(len(labels)))
        roots = torch.stack([root_of(covariance) for covariance in classes.covariances()])
        matrices = to_barycentre(roots, classes.shares)
        return ClassMaps(classes.means, classes.mean.expand_as(classes.means), matrices, "quadratic", labels.tolist())
