"""Scoring rows for all the labels of a column at once, each with its own probe."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from unprobe.applying.scoring import PREDICTION, Block, answers_on
from unprobe.applying.texts import Columns
from unprobe.corpus.multi_label import HAS
from unprobe.errors import UnprobeError
from unprobe.probes.base import Probe


def layer_of(probe: Probe) -> int:
    assert probe.origin_ is not None
    return probe.origin_.layer


def label_columns(probes: Sequence[Probe], given: Columns, rows: int, blocks: Iterable[tuple[int, Block]]) -> Columns:
    """`given`, with the labels predicted and each one's probability. Each of the `blocks` comes with its layer."""
    labels = [probe.origin_.task.partition("=")[2] for probe in probes if probe.origin_]
    added = [PREDICTION, *(f"probability_{label}" for label in labels)]
    if taken := [name for name in added if name in given]:
        raise UnprobeError(f"The table already has a column {taken[0]}. Rename it, so that it is not lost.")
    chances = np.empty((len(probes), rows))
    for layer, (positions, X) in blocks:
        for own, probe in zip(chances, probes, strict=True):
            if layer_of(probe) == layer:
                values = answers_on(probe, len(X), [(slice(None), X)]).values
                own[positions] = values[:, probe.classes_.tolist().index(HAS)]
    predicted = [";".join(compress(labels, has)) for has in chances.T > 0.5]
    return given | dict(zip(added, [predicted, *chances.tolist()], strict=True))
