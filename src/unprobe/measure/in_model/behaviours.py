"""What one job scores: some sentences of test, or some pairs."""

from dataclasses import dataclass

import numpy as np

from unprobe.corpus.pairs import Pair
from unprobe.measure.in_model.decisions import DecisionScorer
from unprobe.measure.in_model.inputs import ModelAndCorpus
from unprobe.measure.in_model.language import LanguageScorer
from unprobe.measure.in_model.pairs import PairScorer
from unprobe.measure.in_model.scoring import Scorer
from unprobe.measure.in_model.where import Where
from unprobe.measure.names import Mode, PairScoring


@dataclass(frozen=True)
class OfLanguage:
    """`sentences` are positions in test."""

    sentences: list[int]
    mode: Mode

    def scorer(self, loaded: ModelAndCorpus, concept: str, where: Where) -> Scorer:
        passages, tags = loaded.passages("test", self.sentences), loaded.tags(concept, "test")
        return LanguageScorer(loaded.language_model, passages, tags, self.mode, where=where)

    def majority_hits(self, loaded: ModelAndCorpus, concept: str) -> int:
        """How many of its subwords are the commonest one of train."""
        train = loaded.passages("train", loaded.sample("train", 0, [concept]))
        test = loaded.passages("test", self.sentences)
        commonest = np.bincount(loaded.labelled_subwords(concept, "train", train)).argmax()
        return int((loaded.labelled_subwords(concept, "test", test) == commonest).sum())


@dataclass(frozen=True)
class OfClassifier:
    sentences: list[int]

    def scorer(self, loaded: ModelAndCorpus, concept: str, where: Where) -> Scorer:
        return DecisionScorer(
            loaded.classifier, loaded.passages("test", self.sentences), loaded.tags(concept, "test"), where
        )


@dataclass(frozen=True)
class OfPairs:
    pairs: list[Pair]
    way: PairScoring

    def scorer(self, loaded: ModelAndCorpus, concept: str, where: Where) -> Scorer:
        return PairScorer(loaded.language_model, self.pairs, self.way, where)


Behaviour = OfLanguage | OfClassifier | OfPairs
