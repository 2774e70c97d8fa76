"""The linear probe, as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from unprobe.errors import UnprobeError
from unprobe.metrics.predictions import Task
from unprobe.probes.base import DevScore, ProbeResult, Trained, Tuning
from unprobe.probes.features import Features
from unprobe.probes.fitting import MOST_ITERATIONS, TOLERANCE, Fit, check_settings, fit_adam, fit_converged, start_like
from unprobe.probes.inputs import encode_classes, require_classes, target_column, train_and_dev
from unprobe.probes.layer import Layer, View
from unprobe.probes.least_loss import least_loss_fit
from unprobe.probes.penalty import USUAL_C, choose_C, scaled_C
from unprobe.probes.ridge import fit_ridge
from unprobe.probes.scoring import AffineClassifier
from unprobe.probes.weights import row_weights


class LinearProbe(AffineClassifier):
    """Softmax regression with an L2 penalty. It streams over a memmap that is too large for memory.

    It is solved by minibatch descent and then L-BFGS, to within 1% of the optimum. That can leave a probability out by
    a tenth, and a smaller `tol` goes nearer. Rows with massive activations are treated exactly in that judgement. On
    very wide rows, the gradient must prove the objective within 0.4%, provided that each intercept is within 1 of its
    own optimum. A study solves its folds by Newton's method instead, until a step promises under 0.001%.

    Args:
        C: The inverse of the penalty, as in scikit-learn's `LogisticRegression`. By default, one that suits the
            scale and the width of the vectors.
        solver: "lbfgs" solves to convergence. "adam" is the paper's recipe, and ignores `C`, `tol` and `max_iter`.
        tol: Stop when the latest iterations together improve the objective by less than this share of it or, on
            under 2,000 rows, a tenth of that.
        max_iter: The most L-BFGS iterations.
        seed: For Adam's start, and the dev rows that it sets aside when given none.
        class_weight: A dict of weights by class, or "balanced" for the same total in each, as in scikit-learn.

    Attributes:
        classes_, coef_, intercept_: As in `LogisticRegression`.
        C_: The `C` that was used.
        n_iter_: Iterations or epochs run.
        converged_: Whether the objective is judged to be at its optimum. At the default `tol`, that is within 1%.
        origin_: For a probe that a study fitted, the `Origin` of its vectors. Otherwise None.
        alarm_: The `Alarm` that `set_threshold` or a study gave it. Otherwise None.

    Example:
        >>> probe = LinearProbe().fit(X, y)
        >>> probe.score(X_test, y_test)
    """

    kind, title = "linear", "linear probe"
    class_weight: Mapping[Any, float] | str | None = None  # for pickles that are older than the setting

    def __init__(
        self,
        C: float | None = None,
        *,
        solver: str = "lbfgs",
        tol: float = TOLERANCE,
        max_iter: int = MOST_ITERATIONS,
        seed: int = 0,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.seed = seed
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, dev: tuple[Any, Any] | None = None) -> Self:
        """Fit to X of shape (rows, dimensions) and y of shape (rows,). Adam stops early on `dev=(X_dev, y_dev)`.

        A row whose `sample_weight` is 2 counts as two such rows, and one with 0 as none.
        """
        check_settings(self.solver, self.C)
        X = self._vectors(X, reset=True)
        self.classes_, label_ids = encode_classes(labels := target_column(y, len(X)))
        weights = None
        if sample_weight is not None or self.class_weight is not None:
            if self.solver != "lbfgs":
                raise UnprobeError("The paper's Adam recipe takes no weights. Use the solver lbfgs.")
            weights = row_weights(self.classes_, label_ids, sample_weight, self.class_weight)
            if len(counted := np.flatnonzero(weights)) < len(weights):
                X, weights, (self.classes_, label_ids) = X[counted], weights[counted], encode_classes(labels[counted])
        require_classes(self.classes_)
        if self.solver == "lbfgs":
            features = Features(X)
            self.C_ = self.C or scaled_C(features)
            fit = fit_converged(features, label_ids, self.C_, tol=self.tol, max_iter=self.max_iter, row_weights=weights)
        else:
            train, held_out = train_and_dev(self, X, label_ids, dev, self.classes_, self.seed)
            fit = fit_adam(train, held_out, len(self.classes_), self.seed)
        self._adopt(fit)
        if not self.converged_:
            warnings.warn(f"The probe had not converged after {self.n_iter_} iterations.", ConvergenceWarning, 2)
        return self

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """For a study: fit on the layer's own vectors, with C chosen on dev. The paper's Adam has no C."""
        view, C, at_edge = layer.original, None, False
        if tuning.solver == "adam":
            fit = fit_on_view(view, task, tuning.solver, C)
        elif tuning.by_loss:
            dev = view.labelled(task.dev)
            C, fit = least_loss_fit(view.features, task.train.y, lambda fit: fit.mean_loss(*dev), tuning.grid)
        else:
            choice = choose_C(view.features, task.train.y, view.labelled(task.dev), tuning.grid)
            fit, C, at_edge = choice.probe, choice.C, choice.at_edge
        return Trained(probe_of(fit, task, C, tuning.solver), replace(result_of(fit, view, task), C=C, at_edge=at_edge))

    def _adopt(self, fit: Fit) -> None:
        slopes, intercepts, centre = (part.cpu().double().numpy() for part in (fit.slopes, fit.intercepts, fit.centre))
        self._keep(slopes, intercepts - slopes @ centre)
        self.n_iter_, self.converged_ = fit.solution.iterations, fit.solution.converged


def probe_of(fit: Fit, task: Task, C: float | None, solver: str = "lbfgs") -> LinearProbe:
    """One that a study has fitted."""
    probe = LinearProbe(C or USUAL_C, solver=solver)
    probe.classes_, probe.n_features_in_ = np.array(task.train.classes[: len(fit.slopes)], object), len(fit.centre)
    probe._adopt(fit)
    probe.C_ = C or USUAL_C
    return probe


def fit_on_view(view: View, task: Task, solver: str, C: float | None, like: LinearProbe | None = None) -> Fit:
    """A study's linear probe, which reads the view's rows as they are stored. `like` only tells it where to start."""
    if task.train.is_numeric:
        assert C is not None
        return fit_ridge(view.features, task.train.y, [1 / C])[0]
    if solver == "adam":
        # The paper's probe has an output for every tag of any split.
        train, dev, outputs = view.labelled(task.train), view.labelled(task.dev), len(task.train.classes)
        return fit_adam(train, dev, outputs, seed=0, mapping=view.matrix, device=view.train.device)
    assert C is not None
    start = None if like is None else start_like(view.features, like.coef_, like.intercept_)
    return fit_converged(view.features, task.train.y, C, start)


def result_of(fit: Fit, view: View, task: Task) -> ProbeResult:
    dev, test = (fit.predictions(*view.labelled(target)) for target in (task.dev, task.test))
    return ProbeResult(test, DevScore.of(dev, task.dev.y, task.train.y), fit.solution.converged)
