"""Probes that score each token of a text, and pool the scores: by their maximum, or by attention."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix, read, require_finite, working_dtype
from unprobe.probes.inputs import encode_classes, require_classes, require_whole_numbers, target_column, train_and_dev
from unprobe.probes.scoring import ScoringClassifier, shortest_step
from unprobe.probes.token_descent import Problem, TokenFit, TokenPooling, descend

MOST_STEPS = 20_000


class TokenProbe(ScoringClassifier):
    """X is a list with an array of shape (tokens, dimensions) for each text. The arrays may be mapped from disk.

    Attributes:
        coef_, intercept_: A token's score for each class is `state @ coef_.T + intercept_`. With two classes, one
            row of each is zero.
    """

    kind: ClassVar[TokenPooling]
    reads_tokens = stops_on_dev = True
    max_iter: int
    seed: int

    def fit(self, X: Any, y: Any, *, dev: tuple[Any, Any] | None = None) -> Self:
        """Fit to the texts X and y of shape (texts,). Without `dev`, a tenth is set aside as that, to stop on."""
        require_whole_numbers(self, max_iter=1, seed=0)
        X = self._vectors(X, reset=True)
        self.classes_, label_ids = encode_classes(target_column(y, len(X)))
        require_classes(self.classes_)
        (X, label_ids), (X_dev, dev_ids) = train_and_dev(self, X, label_ids, dev, self.classes_, self.seed)
        texts, labels = np.concatenate([X, X_dev]), np.concatenate([label_ids, dev_ids])
        problem = Problem(np.arange(len(X)), np.arange(len(X), len(texts)), labels)
        fit_together([self], texts, [problem], torch.device("cpu"))
        if not self.converged_:
            warnings.warn(f"The probe had not converged after {self.max_iter} steps.", ConvergenceWarning, 2)
        return self

    def _orders(self) -> list[np.ndarray]:
        """The orders of the classes that are tried. With two, tokens are scored for the second."""
        return [np.arange(len(self.classes_))]

    def _adopt(self, fit: TokenFit, order: np.ndarray) -> None:
        self.coef_, self.intercept_ = fit.coef[order], fit.intercept[order]
        self.n_iter_, self.converged_ = fit.steps, fit.converged

    def _vectors(self, X: Any, reset: bool, least_rows: int = 1) -> np.ndarray:
        """X as an array of arrays. No states are copied, unless they are on an accelerator or in bfloat16."""
        if reset:
            self._forget_study()
        else:
            check_is_fitted(self)
        if isinstance(X, str) or not hasattr(X, "__len__") or len(X) < least_rows:
            raise UnprobeError("X must be a list with an array of shape (tokens, dimensions) for each text.")
        texts = np.fromiter((_states_of(text, f"Text {at} of X") for at, text in enumerate(X)), object, len(X))
        if reset:
            self.n_features_in_ = texts[0].shape[1]
        for at, states in enumerate(texts):
            if states.shape[1] != self.n_features_in_:
                raise UnprobeError(f"Text {at} of X has {states.shape[1]} dimensions, and not {self.n_features_in_}.")
        return texts

    def token_outputs(self, states: np.ndarray) -> np.ndarray:
        """Each token's score for each class, and then its attention logit. From (tokens, dimensions)."""
        slopes = np.vstack([self.coef_, getattr(self, "query_", np.zeros(self.n_features_in_))])
        products = read(states, slice(None), torch.float64) @ torch.from_numpy(slopes).T
        return products.numpy() + np.append(self.intercept_, 0)

    def direction(self, toward: Any = None) -> np.ndarray:
        """What `Steer` adds to move toward that class, as in `LinearProbe`. It raises each token's score by 1."""
        return shortest_step(self._contrast(self.coef_, toward))


class AttentionProbe(TokenProbe):
    """Each token's linear score, weighted by the softmax of a second linear score over the text's tokens.

    It is trained by AdamW on standardised hidden states, and stops early on dev.

    Args:
        max_iter: The most steps of AdamW, each on 32 texts.
        seed: For the order of the texts, and the dev texts that it sets aside when given none.

    Attributes:
        query_: A token's attention logit is `state @ query_`.
        classes_, coef_, intercept_, origin_, alarm_: As in `LinearProbe`, but `coef_` always has a row a class.
        n_iter_, converged_: The step whose weights were kept, and whether the dev loss had stopped falling.

    Example:
        >>> X = encoder.embed(texts, layers=[12], tokens=True)[12]
        >>> AttentionProbe().fit(X, y).predict_proba(X)
    """

    kind, title = "attention", "attention probe"

    def __init__(self, *, max_iter: int = MOST_STEPS, seed: int = 0) -> None:
        self.max_iter = max_iter
        self.seed = seed

    def _adopt(self, fit: TokenFit, order: np.ndarray) -> None:
        super()._adopt(fit, order)
        self.query_ = fit.query

    def _scores(self, block: Matrix) -> np.ndarray:
        return np.stack([softmax(each[:, -1]) @ each[:, :-1] for each in map(self.token_outputs, block)])


class MaxProbe(TokenProbe):
    """The highest linear score of any of a text's tokens, for each class.

    It is trained as `AttentionProbe` is, through a soft maximum.

    Args:
        positive: Of two classes, the one that a single token can show. By default, whichever does better on dev.
        max_iter, seed: As in `AttentionProbe`, whose attributes it has too, but for `query_`.

    Example:
        >>> MaxProbe(positive="harmful").fit(X, y).predict_proba(X)
    """

    kind, title = "max", "max probe"

    def __init__(self, positive: Any = None, *, max_iter: int = MOST_STEPS, seed: int = 0) -> None:
        self.positive = positive
        self.max_iter = max_iter
        self.seed = seed

    def _orders(self) -> list[np.ndarray]:
        classes, (usual,) = self.classes_.tolist(), super()._orders()
        if self.positive is not None and self.positive not in classes:
            raise UnprobeError(f"positive is {self.positive!r}, which is no class of y.")
        if len(classes) > 2:
            return [usual]
        return [order for order in (usual, usual[::-1]) if self.positive in (None, classes[order[1]])]

    @property
    def _usual_positive(self) -> int:
        return int(self.coef_[1].any())

    def _scores(self, block: Matrix) -> np.ndarray:
        return np.stack([each[:, :-1].max(axis=0) for each in map(self.token_outputs, block)])


def fit_together(
    probes: Sequence[TokenProbe], texts: np.ndarray, problems: Sequence[Problem], device: torch.device
) -> None:
    """Fit probes of one kind and setting, which have their `classes_`, each to its problem."""
    tried = [(at, order) for at, probe in enumerate(probes) for order in probe._orders()]
    # A label that is no class stays outside them.
    reordered = [replace(problems[at], y=_positions(order, problems[at].y)) for at, order in tried]
    first = probes[0]
    fits = descend(texts, reordered, first.kind, seed=int(first.seed), max_iter=int(first.max_iter), device=device)
    for at, probe in enumerate(probes):
        own = [(fit, order) for fit, (owner, order) in zip(fits, tried, strict=True) if owner == at]
        probe._adopt(*min(own, key=lambda pair: pair[0].dev_loss))
        probe.n_features_in_ = texts[0].shape[1]


def _positions(order: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(np.isin(y, order), np.argsort(order)[y.clip(0, len(order) - 1)], -1)


def _states_of(text: Any, name: str) -> np.ndarray:
    states = read(text, ..., working_dtype(text)).numpy() if isinstance(text, torch.Tensor) else np.asarray(text)
    if states.ndim != 2 or 0 in states.shape or states.dtype.kind not in "fiu":
        raise UnprobeError(
            f"{name} is {states.dtype} of shape {states.shape}, and not numbers of shape (tokens, dimensions). "
            "Encoder.embed gives those with tokens=True."
        )
    require_finite(states, name)
    return states
