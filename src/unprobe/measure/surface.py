"""The baselines that see only a text's surface: its words, by TF-IDF, and its length."""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import has_text, plain_texts
from unprobe.corpus.relations import SIDE
from unprobe.corpus.words import WORD
from unprobe.measure.cells import TEST, Cell, ProbeReadout, Site
from unprobe.measure.names import LINEAR
from unprobe.measure.probe_jobs import Probed
from unprobe.measure.rows import Rows
from unprobe.measure.sources import LENGTH, TFIDF, WORD_PAIR
from unprobe.metrics.predictions import Predictions, Target
from unprobe.probes.base import DevScore, ProbeResult, Tuning
from unprobe.storage import write_json

C = 10.0
"""Both kinds of feature have a set scale, so one penalty serves, and nothing is chosen."""
MOST_WEIGHTS = 4_000_000
"""Terms times classes. The solver keeps some twenty copies of the weights, so the rarest terms go beyond this."""
FARTHEST = 10
"""Words. All longer arcs count as this long."""


def surface_cells(corpus: Corpus, task: str, eval_set: str = TEST) -> list[Cell]:
    """Single words have none."""
    readout = ProbeReadout(task, LINEAR, Tuning("lbfgs", None))
    sources = {"word": [], "arc": [WORD_PAIR]}.get(corpus.row_kind, [TFIDF, LENGTH]) if has_text(corpus) else []
    return [Cell(Site(None), readout, source=source, eval_set=eval_set) for source in sources]


def write_texts(path: Path, corpus: Corpus, roles: list[str] | None) -> None:
    write_json(path, plain_texts(corpus, roles))


@dataclass(frozen=True)
class Texts:
    """Where a set's texts and labels are. The two hashes and the `roles` say what they are."""

    corpus_hash: str
    folds_hash: str
    roles: list[str] | None
    texts: Path = field(compare=False)
    labels: Path = field(compare=False)

    def open(self, *tasks: str) -> tuple[np.ndarray, Rows]:
        """Those that have a label for all these tasks."""
        labels = Rows.load(self.labels)
        return np.array(json.loads(self.texts.read_bytes()), object)[labels.kept(*tasks)], labels.subset(*tasks)


@dataclass(frozen=True)
class FitSurface:
    inputs: Texts
    source: str
    task: str

    def run(self, folder: Path) -> Probed:
        texts, labels = self.inputs.open(self.task)
        results = []
        for fold in labels.folds.numbers:
            model, converged = self.fitted(texts, labels, fold)
            test = labels.in_fold(fold).task(self.task).test
            predictions = _predictions(model, texts[labels.folds.test(fold)], test)
            results.append(ProbeResult(predictions, DevScore(), converged, C))
        return Probed(results)

    def fitted(self, texts: np.ndarray, labels: Rows, fold: int) -> tuple[Pipeline, bool]:
        """And whether it converged."""
        train, order = labels.in_fold(fold).task(self.task).train, labels.order_in_fold(fold)
        predictor = Ridge(alpha=1) if train.is_numeric else LogisticRegression(C=C, max_iter=1000)
        terms = MOST_WEIGHTS // max(len(train.classes), 1)
        if self.source == WORD_PAIR:
            model = make_pipeline(TfidfVectorizer(analyzer=_of_arc, use_idf=False, max_features=terms // 8), predictor)
        elif self.source == TFIDF:
            words = TfidfVectorizer(
                tokenizer=_words, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True, max_features=terms
            )
            model = make_pipeline(words, predictor)
        else:
            model = make_pipeline(FunctionTransformer(_lengths), StandardScaler(), predictor)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit((texts if order is None else texts[order])[train.rows], train.y)
        return model, bool(train.is_numeric or predictor.n_iter_.max() < predictor.max_iter)


@dataclass(frozen=True)
class ScoreSurface:
    fitting: FitSurface
    other: Texts

    def run(self, folder: Path) -> Predictions:
        task = self.fitting.task
        (texts, labels), (other_texts, other_labels) = self.fitting.inputs.open(task), self.other.open(task)
        test = other_labels.task(task).test.in_classes(tuple(labels.as_saved.classes[task]))
        return _predictions(self.fitting.fitted(texts, labels, labels.folds.saved)[0], other_texts, test)


def _words(text: str) -> list[str]:
    """A text of blanks alone still has one, so that the vocabulary is never empty."""
    # The second text of a pair has a vocabulary of its own.
    return [SIDE * side + word for side, own in enumerate(text.split(SIDE)) for word in WORD.findall(own)] or [""]


def _of_arc(arc: str) -> list[str]:
    """The word, its head, their distance, and each word with the side on which the head lies."""
    word, head, offset = arc.lower().split(SIDE)[-3:]
    side, distance = "left" if int(offset) < 0 else "right", min(abs(int(offset)), FARTHEST)
    return [f"word {word}", f"head {head}", f"{side} {distance}", f"word {word} {side}", f"head {head} {side}"]


def _lengths(texts: np.ndarray) -> np.ndarray:
    return np.log1p([[size for own in text.split(SIDE) for size in (len(own), len(_words(own)))] for text in texts])


def _predictions(model: Pipeline, texts: np.ndarray, target: Target) -> Predictions:
    if target.is_numeric:
        return Predictions(numbers=model.predict(texts))
    return Predictions.from_logs(np.log(model.predict_proba(texts).clip(min=1e-300)), target.y)
