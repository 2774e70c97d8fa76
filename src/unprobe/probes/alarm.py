"""A threshold whose false-positive rate is certified: an order statistic of held-out negatives (Tong et al., 2018)."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import stats

from unprobe.errors import UnprobeError

CONFIDENCE = 0.95
ROUNDING = 1e-4
"""A text's score moves by about this much with its batch, which must not take it over a threshold that it set."""


@dataclass(frozen=True)
class Alarm:
    """When a probe flags a text.

    Attributes:
        positive: The classes that are to be flagged. A text's score is their log odds.
        fpr: With 95% confidence, at most this share of traffic like the negatives is flagged.
        threshold: A score above this is flagged.
        negatives: How many groups of negatives set it.
        shortest, longest: Their lengths in tokens, if those are known.
        stop_threshold: Gives the same `fpr` where a text is checked again after every token, from its
            `stop_after`-th. None if the probe cannot follow a text token by token.
    """

    positive: tuple[str | int, ...]
    fpr: float
    threshold: float
    negatives: int
    shortest: int | None = None
    longest: int | None = None
    stop_threshold: float | None = None
    stop_after: int = 1

    def is_outside(self, lengths: np.ndarray) -> np.ndarray:
        assert self.shortest is not None and self.longest is not None
        return (lengths < self.shortest) | (lengths > self.longest)


def certified_rank(negatives: int, fpr: float) -> int:
    """The largest k for which the k-th highest of their scores is a certified threshold, or 0.

    Its false-positive rate is distributed as Beta(k, n + 1 - k), so it exceeds `fpr` as often as a binomial is under k.
    """
    return int((stats.binom.cdf(np.arange(negatives), negatives, fpr) <= 1 - CONFIDENCE).sum())


def negatives_needed(fpr: float, rank: int = 1) -> int:
    """The fewest that give that rank."""
    return rank + int(stats.nbinom.ppf(CONFIDENCE, rank, fpr))


def too_few_negatives(fpr: float, found: int, where: str) -> str:
    least = 1 - (1 - CONFIDENCE) ** (1 / max(found, 1))
    text = (
        f"A false-positive rate of {fpr:g} needs {negatives_needed(fpr):,} negatives that are used for nothing else, "
    )
    text += f"where a group counts once, and {where} {found:,}."
    return text + (f" Those can certify {np.ceil(1000 * least) / 1000:g}." if least < 0.5 else "")


def certified_threshold(scores: np.ndarray, groups: np.ndarray, fpr: float) -> float:
    """From the negatives' scores. A group counts once, by its highest.

    A text that is often repeated is one group and much of the traffic, so the rate must hold of the rows as well.
    """
    if isinstance(fpr, bool) or not (isinstance(fpr, Real) and 0 < float(fpr) < 1):
        raise UnprobeError(f"fpr must be between 0 and 1, such as 0.01, and not {fpr!r}.")
    highest = pd.Series(scores).groupby(groups).max().to_numpy()
    if not certified_rank(len(highest), fpr):
        raise UnprobeError(too_few_negatives(fpr, len(highest), "there are"))
    return float(max(np.sort(each)[-certified_rank(len(each), fpr)] for each in (highest, scores))) + ROUNDING


def log_odds(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """From a score or a log probability for each class, along the last axis."""
    ours, others = (np.logaddexp.reduce(scores[..., side], axis=-1) for side in (is_positive, ~is_positive))
    return ours - others
