"""The metrics that every row of results has, by the names of their columns."""

from collections.abc import Callable

from unprobe.metrics.auc import auc
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.metrics.macro_f1 import macro_f1
from unprobe.metrics.means import accuracy, cross_entropy, divergence, state_change
from unprobe.metrics.predictions import Predictions, Target
from unprobe.metrics.r2 import r2
from unprobe.metrics.rank_correlation import rank_correlation
from unprobe.metrics.trees import distance_correlation

Metric = Callable[[Target, Predictions], Estimate | None]
"""It gives None for predictions that it does not apply to."""

METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "macro_f1": macro_f1,
    "cross_entropy": cross_entropy,
    "auc": auc,
    "kl": divergence,
    "state_change": state_change,
}
NUMERIC_METRICS: dict[str, Metric] = {"r2": r2, "rank_correlation": rank_correlation}
TREE_METRICS: dict[str, Metric] = {"uuas": accuracy, "rank_correlation": distance_correlation}


def measured(target: Target, predictions: Predictions) -> dict[str, Interval]:
    metrics = TREE_METRICS if target.is_tree else NUMERIC_METRICS if target.is_numeric else METRICS
    estimates = {name: metric(target, predictions) for name, metric in metrics.items()}
    return {name: estimate.interval for name, estimate in estimates.items() if estimate and estimate.is_defined}
