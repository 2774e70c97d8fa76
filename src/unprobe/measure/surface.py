"""The baselines that see only a text's surface: its words, by TF-IDF, and its length."""

import json
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import ThreadpoolController

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import has_text, plain_texts
from unprobe.corpus.relations import SIDE
from unprobe.corpus.words import WORD
from unprobe.keeping import kept
from unprobe.measure.cells import TEST, Cell, ProbeReadout, Site
from unprobe.measure.names import LINEAR
from unprobe.measure.out_of_fold import on_other_set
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
    roles: tuple[str, ...] | None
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
        # On sparse rows, BLAS's threads only get in each other's way.
        with _thread_pools().limit(limits=1, user_api="blas"):
            for fold in labels.folds.numbers:
                model, converged = self.fitted(texts, labels, fold)
                test = labels.in_fold(fold).task(self.task).test
                predictions = _predictions(model[-1], self._features(texts, labels, fold).test, test)
                results.append(ProbeResult(predictions, DevScore(), converged, C))
        return Probed(results)

    def fitted(self, texts: np.ndarray, labels: Rows, fold: int) -> tuple[Pipeline, bool]:
        """And whether it converged."""
        train, features = labels.in_fold(fold).task(self.task).train, self._features(texts, labels, fold)
        solver = "newton-cg" if len(train.classes) == 2 else "lbfgs"
        predictor = Ridge(alpha=1) if train.is_numeric else LogisticRegression(C=C, solver=solver, max_iter=1000)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            predictor.fit(features.train, train.y)
        converged = bool(train.is_numeric or predictor.n_iter_.max() < predictor.max_iter)
        return make_pipeline(features.transformer, predictor), converged

    def _features(self, texts: np.ndarray, labels: Rows, fold: int) -> "_Features":
        """The jobs of tasks that have the same rows share them."""
        own, order = labels.in_fold(fold), labels.order_in_fold(fold)
        terms = MOST_WEIGHTS // max(len(own.classes[self.task]), 1)
        shared: dict[Hashable, _Features] = kept((_Features, self.inputs, labels.places.tobytes(), terms), dict)
        if (self.source, fold) not in shared:
            transformer, scored = _transformer(self.source, terms), texts[labels.folds.test(fold)]
            train = transformer.fit_transform((texts if order is None else texts[order])[own.rows("train")])
            shared[self.source, fold] = _Features(
                transformer, train, transformer.transform(scored) if len(scored) else None
            )
        return shared[self.source, fold]


@dataclass(frozen=True)
class _Features:
    """A transformer that is fitted on one fold's train, and what it makes of that and of the fold's test."""

    transformer: Any
    train: Any
    test: Any


def _transformer(source: str, terms: int) -> Any:
    if source == WORD_PAIR:
        return TfidfVectorizer(analyzer=_of_arc, use_idf=False, max_features=terms // 8)
    if source == TFIDF:
        return TfidfVectorizer(
            tokenizer=_words, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True, max_features=terms
        )
    return make_pipeline(FunctionTransformer(_lengths), StandardScaler())


_thread_pools = cache(ThreadpoolController)


@dataclass(frozen=True)
class ScoreSurface:
    fitting: FitSurface
    other: Texts
    scored_by: list[int] | None

    def run(self, folder: Path) -> Predictions:
        task = self.fitting.task
        (texts, labels), (other_texts, other_labels) = self.fitting.inputs.open(task), self.other.open(task)

        def predict(fold: int, rows: np.ndarray | slice, test: Target) -> Predictions:
            return _predictions(self.fitting.fitted(texts, labels, fold)[0], other_texts[rows], test)

        return on_other_set(labels, lambda own: own.task(task), other_labels.task(task).test, self.scored_by, predict)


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


def _predictions(model: Any, rows: Any, target: Target) -> Predictions:
    if target.is_numeric:
        return Predictions(numbers=model.predict(rows))
    return Predictions.from_logs(np.log(model.predict_proba(rows).clip(min=1e-300)), target.y)
