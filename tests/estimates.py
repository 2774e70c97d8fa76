"""Verdicts on accuracies that are simply stated."""

import numpy as np

from unprobe.analyses.separability.overlap import Overlap
from unprobe.analyses.separability.verdicts import Evidence, verdict_on
from unprobe.metrics.estimate import Estimate

NOISE = np.r_[0, np.random.default_rng(0).normal(0, 0.01, 1000)]


def verdict_for(after, random=0.9, shuffled=0.9, lead=0.5, noise=NOISE, relative=0.5):
    """On a conditional erasure. Majority is 0.2. The erased accuracy and lead have a standard error of a point."""
    steady = [None if value is None else Estimate(np.full(1001, value)) for value in (random, shuffled, 0.2)]
    # Two codes of 10 in 100 dimensions share 1 by chance.
    overlap = None if relative is None else Overlap("a", "b", (10, 10), 100, [1 + 9 * relative] * 11, ([10] * 11,) * 2)
    drop = Estimate(lead / 2 + noise)
    return verdict_on(Evidence(Estimate(after + noise), *steady, Estimate(lead + noise), drop, overlap))
