"""A probe's score of each token by itself, and of a text as far as it has got."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from unprobe.errors import UnprobeError
from unprobe.probes.alarm import Alarm, certified_threshold, log_odds
from unprobe.probes.base import Classifier, Probe
from unprobe.probes.over_tokens import MaxProbe, TokenProbe
from unprobe.probes.ridge import RidgeProbe
from unprobe.probes.scoring import AffineClassifier
from unprobe.saved import Origin

SETTLING_TOKENS = 16
"""A mean of fewer is so unsteady that a threshold which allowed for it would miss nearly everything."""


def why_not_running(kind: type[Probe], origin: Origin | None, is_decoder: bool) -> str:
    """Why such a probe's score of a text does not follow from its tokens' scores, if so."""
    if origin and origin.level != "sentence":
        return "it does not read whole texts"
    pooling = origin.pooling if origin else "mean"
    if kind.reads_tokens or (pooling == "mean" and issubclass(kind, AffineClassifier | RidgeProbe)):
        return ""
    if pooling == "mean":
        return f"a {kind.title} does not score a mean as it scores the tokens in it"
    if pooling == "last" and origin and (origin.roles or (is_decoder and not origin.chat)):
        return ""
    advice = " With --roles, it is a token of the turn." if pooling == "last" and origin and origin.chat else ""
    return f"with {pooling} pooling, its vector is not that of the text's latest token.{advice}".removesuffix(".")


def reads_reply(origin: Origin | None) -> bool:
    """Whether the tokens that a model generates are among those that the probe reads."""
    return origin is None or not origin.roles or "assistant" in origin.roles


class RunningScore:
    """Its arrays of outputs end in an axis with a score for each class, and then the logarithm of a weight.

    A token that does not count has no weight. A text so far is summed up in the same form as one token, so a text
    goes on by putting that before its new tokens.
    """

    def __init__(self, probe: Probe, positive: Any = None) -> None:
        self._probe = probe
        is_last = probe.origin_ is not None and probe.origin_.pooling == "last"
        self.pooling: Literal["max", "last", "mean"] = (
            "max" if isinstance(probe, MaxProbe) else "last" if is_last else "mean"
        )
        if positive is not None and not isinstance(probe, Classifier):
            raise UnprobeError("The probe gives a number, and has no positive class.")
        self.is_positive = probe.is_positive(positive) if isinstance(probe, Classifier) else None

    def outputs(self, states: np.ndarray) -> np.ndarray:
        """Of each token, from shape (tokens, width)."""
        probe = self._probe
        if isinstance(probe, TokenProbe):
            return probe.token_outputs(states)
        if isinstance(probe, AffineClassifier):
            scores = probe._scores(states)
        else:
            scores = probe._log_probabilities(states) if isinstance(probe, Classifier) else probe.predict(states)
        return np.column_stack([scores, np.zeros(len(states))])

    def so_far(self, outputs: np.ndarray) -> np.ndarray:
        """Of the text up to each token. The tokens lie along the last axis but one."""
        values, weights = outputs[..., :-1], outputs[..., -1:]
        counts, total = np.isfinite(weights), np.logaddexp.accumulate(weights, axis=-2)
        if self.pooling == "max":
            pooled = np.maximum.accumulate(np.where(counts, values, -np.inf), axis=-2)
        elif self.pooling == "last":
            latest = np.maximum.accumulate(counts * np.arange(outputs.shape[-2])[:, None], axis=-2)
            pooled = np.take_along_axis(values, latest, axis=-2)
        else:
            # Weights can differ by more than a float holds, so the sums are of logarithms, and so of positive terms.
            floor = values.min() - 1
            sums = np.logaddexp.accumulate(weights + np.log(values - floor), axis=-2)
            pooled = np.exp(sums - np.nan_to_num(total, neginf=0)) + floor
        return np.concatenate([np.where(np.isfinite(total), pooled, 0), total], axis=-1)

    def score(self, outputs: np.ndarray) -> np.ndarray:
        """The log odds of the positive class, or the number that the probe gives. NaN where no token counts."""
        values = outputs[..., :-1]
        scores = values[..., 0] if self.is_positive is None else log_odds(values, self.is_positive)
        return np.where(np.isfinite(outputs[..., -1]), scores, np.nan)

    def with_stop_threshold(self, alarm: Alarm, texts: np.ndarray, groups: np.ndarray) -> Alarm:
        """Set on the highest score that each of the negatives, given as its tokens' states, has on its way."""
        if not reads_reply(self._probe.origin_):
            # A prompt is whole when it is first scored, so it is checked only once.
            return replace(alarm, stop_threshold=alarm.threshold)
        after = min(SETTLING_TOKENS, *map(len, texts)) if self.pooling == "mean" else 1
        peaks = np.array([self.score(self.so_far(self.outputs(states)))[after - 1 :].max() for states in texts])
        return replace(alarm, stop_threshold=certified_threshold(peaks, groups, alarm.fpr), stop_after=after)
