"""The amnesic sweep, against one that shares no layers between its conditions."""

import numpy as np
import torch
from timing import comparison, side_by_side
from workloads import MODEL

from unprobe import RandomProjection
from unprobe.measure.in_model.language import LanguageScorer
from unprobe.measure.in_model.scoring import Intervention
from unprobe.measure.names import MODES
from unprobe.models.heads.language_model import LanguageModel
from unprobe.models.loading.source import ModelSource
from unprobe.models.tokens.reader import Reader


def _amnesic(model, passages, tags, mode, repeats):
    removal = RandomProjection(rank=16).fit(np.zeros((2, 768))).projection_
    conditions = [Intervention({layer: removal}) for layer in range(13)]

    def losses(shared):
        scored = LanguageScorer(model, passages, tags, MODES[mode], shares_lower_layers=shared).score(conditions)
        return np.stack([predictions.losses for predictions in scored.edited])

    ours, peer = side_by_side(lambda: losses(shared=True), lambda: losses(shared=False), repeats)
    difference = np.abs(ours.answer - peer.answer).max()
    name, check = f"Amnesic sweep, {mode}", f"largest difference {difference:.0e}"
    return comparison(name, "a full pass a condition", ours, peer, 1.5, check, difference < 1e-3)


def sweeps(corpus, activations, repeats):
    model = LanguageModel(Reader(ModelSource.of(MODEL)), torch.device("cpu"))
    tags = np.unique(corpus.labels("sem", "test"), return_inverse=True)[1]
    for mode, sentences in (("unmasked", 40), ("masked", 8)):
        yield _amnesic(model, model.passages(corpus.model_words("test"), range(sentences)), tags, mode, repeats)
