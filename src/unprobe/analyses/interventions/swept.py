"""The parts of one sweep, which several jobs scored, put end to end."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from unprobe.analyses.interventions.scoring import Scored
from unprobe.analyses.interventions.variants import Variant
from unprobe.analyses.labels import Labels
from unprobe.metrics.predictions import Predictions, Target


def numbered(units: np.ndarray) -> np.ndarray:
    return np.unique(units, return_inverse=True)[1]


def joined(parts: Sequence[Predictions], kept: np.ndarray) -> Predictions:
    names = [part.name for part in fields(Predictions) if getattr(parts[0], part.name) is not None]
    return Predictions(**{name: np.concatenate([getattr(part, name) for part in parts])[kept] for name in names})


class Swept:
    """Only the rows that have one of `classes` count. With no classes, all do, as one group.

    Args:
        labels: The corpus's, if the rows are of its test split. Its groups are then resampled, and not sentences.

    Attributes:
        words: Each row's place in test.
        units, sentences: How many of each were scored.
    """

    def __init__(
        self, parts: Sequence[Scored], variants: Sequence[Variant], classes: Sequence[str], labels: Labels | None
    ) -> None:
        firsts = np.cumsum([0, *(part.units.max() + 1 for part in parts)])
        sentences = np.concatenate([part.units + first for part, first in zip(parts, firsts, strict=False)])
        words = np.concatenate([part.units if part.words is None else part.words for part in parts])
        units, has_copy = sentences, np.zeros(len(words), bool)
        if labels is not None:
            units, has_copy = (column[labels.rows("test")][words] for column in (labels.units, labels.has_copy))
        tags = np.concatenate([part.tags for part in parts]) if classes else np.zeros(len(words), int)
        kept = tags < max(len(classes), 1)
        self.target = Target(slice(None), tags[kept], tuple(classes) or ("all",), numbered(units[kept]), has_copy[kept])
        self.words = words[kept]
        self.units = len(np.unique(units[kept]))
        self.sentences = len(np.unique(sentences[kept]))
        self.untouched = joined([part.untouched for part in parts], kept)
        self.edited = {
            variant: joined([part.edited[at] for part in parts], kept) for at, variant in enumerate(variants)
        }
