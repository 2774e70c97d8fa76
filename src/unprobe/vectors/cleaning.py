"""Fitting and auditing an eraser on vectors that users bring."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unprobe.corpus import spelling_warnings
from unprobe.corpus.names import canonical
from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.audit import Audit, audit
from unprobe.erasers.methods import METHODS, projecting_method
from unprobe.errors import UnprobeError
from unprobe.linalg.moments import SharedRows
from unprobe.linalg.rows import is_constant
from unprobe.vectors.files import Vectors

AUDIT_FORMAT_VERSION = 1
WORD_COLUMN = "word"
MOST_NUMBERED_CLASSES = 10
"""More whole numbers than this are more likely a quantity, such as an age, than the names of classes."""


@dataclass(frozen=True)
class Record:
    """What goes in audit.json. `other` is the second concept, and `held_out` the rows that were not fitted on."""

    format_version: int
    eraser: str
    other: str | None
    seed: int
    stop_reason: str | None
    train_rows: int
    test_rows: int
    warnings: list[str]
    concepts: dict[str, Audit]
    held_out: list[int]


def _word_column(vectors: Vectors, labels: dict[str, list[str]]) -> str | None:
    """The column called `word`, or else one that lists the vectors' own words, whatever it is called."""
    words = set(vectors.words or ())
    named = (name for name in labels if name.lower() == WORD_COLUMN)
    listing = (name for name, values in labels.items() if len(words.intersection(values)) > len(values) / 2)
    return next(named, None) or (next(listing, None) if len(labels) > 1 else None)


def _labelled_rows(vectors: Vectors, labels: dict[str, list[str]]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """The vector of each row of the labels: by word if both have words, and otherwise by position."""
    key = _word_column(vectors, labels)
    concepts = {name: values for name, values in labels.items() if name != key}
    if key is None or vectors.words is None:
        if (count := len(next(iter(labels.values())))) != len(vectors.rows):
            hint = (
                f" To label some of the words, give the labels a column named {WORD_COLUMN}." if vectors.words else ""
            )
            raise UnprobeError(f"There are {len(vectors.rows):,} vectors and {count:,} rows of labels.{hint}")
        return np.arange(count), concepts
    places, in_vectors, in_labels = (
        {w: at for at, w in enumerate(vectors.words)},
        Counter(vectors.words),
        Counter(labels[key]),
    )
    if absent := [word for word in labels[key] if word not in places]:
        alike = next((word for word in places if word.casefold() == absent[0].casefold()), None)
        hint = f" The vectors have {alike!r}, and case matters." if alike else ""
        raise UnprobeError(f"Labelled words with no vector: {len(absent)}, such as {absent[0]!r}.{hint}")
    if repeated := [word for word in labels[key] if in_vectors[word] > 1 or in_labels[word] > 1]:
        raise UnprobeError(f"The word {repeated[0]!r} occurs twice, so labels cannot be matched to vectors by word.")
    return np.array([places[word] for word in labels[key]]), concepts


def _column(labels: dict[str, list[str]], name: str) -> np.ndarray:
    matches = [name] if name in labels else [found for found in labels if canonical(found) == canonical(name)]
    if len(matches) != 1:
        raise UnprobeError(f"The labels have no column {name!r}. They have {', '.join(labels)}.")
    return np.array(labels[matches[0]], dtype=object)


def _held_out(classes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A seeded share of each class. Every class keeps a row for training."""
    generator, chosen = np.random.default_rng(seed), np.zeros(len(classes), dtype=bool)
    codes = np.unique(classes, return_inverse=True)[1]
    for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        chosen[generator.permutation(members)[: min(round(share * len(members)), len(members) - 1)]] = True
    if not chosen.any():
        raise UnprobeError(f"No class has enough rows to hold out {share:g} of them. Is this column a concept?")
    return chosen


def _label_warnings(name: str, labels: dict[str, list[str]]) -> list[str]:
    values = set(_column(labels, name))
    said = spelling_warnings(name, values)
    if len(values) > MOST_NUMBERED_CLASSES and pd.to_numeric(pd.Series(list(values)), errors="coerce").notna().all():
        said.append(
            f"{name}: its {len(values):,} different numbers are taken as that many classes. If it is a quantity, "
            "group it into a few classes, or use LEACE(continuous=True) in Python."
        )
    return said


def fit_and_audit(
    vectors: Vectors,
    labels: dict[str, list[str]],
    concepts: list[str],
    eraser: str,
    second: tuple[str, str] | None,
    test_share: float,
    seed: int,
) -> tuple[Projection, Record]:
    """`second` is the flag that named a second concept, and that concept's column."""
    method, (flag, other) = projecting_method(eraser, "unprobe erase"), second or (None, None)
    if flag != (method.second.argument if method.second else None):
        need = f"needs --{method.second.argument}" if method.second else "takes neither --given nor --preserve"
        raise UnprobeError(f"The eraser {eraser} {need}.")
    if not 0 < test_share < 1:
        raise UnprobeError(f"--test-share must lie between 0 and 1, not {test_share}.")
    rows, labels = _labelled_rows(vectors, labels)
    concepts = concepts or [name for name in labels if canonical(name) != canonical(other or "")]
    if not concepts:
        raise UnprobeError("The labels have no column to erase.")
    y = np.stack([_column(labels, name) for name in concepts], axis=1)
    test = _held_out(np.array(["\0".join(row) for row in y], dtype=object), test_share, seed)
    X_train, X_test = vectors.rows[rows[~test]], vectors.rows[rows[test]]
    fitted = method.fit(SharedRows(X_train), y[~test], _column(labels, other)[~test] if other else None, seed=seed)
    projection = fitted.edit
    assert isinstance(projection, Projection)
    said = [text for name in [*concepts, *filter(None, [other])] for text in _label_warnings(name, labels)]
    if is_constant(X_train):
        raise UnprobeError("Every vector is the same, so there is nothing to erase.")
    if leaves_nothing(projection, X_train):
        classes = ", ".join(f"{name} has {len(set(y[:, at])):,} classes" for at, name in enumerate(concepts))
        cause = f"The erasure would leave every vector the same: {classes}, in {projection.dim} dimensions."
        raise UnprobeError(" ".join([cause, *said]))
    if projection.rank == 0:
        said.append("The eraser found nothing to remove, so the cleaned vectors are the same as the input.")
    if projection.rank > projection.dim / 2:
        said.append(f"The erasure removes {projection.rank} of the {projection.dim} dimensions.")
    if fitted.rounds and not fitted.rounds.finished:
        said.append(f"{method.title} stopped before it reached majority ({fitted.rounds.stop_reason}).")
    audits = {
        name: audit(projection, X_train, y[~test, at], X_test, y[test, at], seed=seed)
        for at, name in enumerate(concepts)
    }
    said += [
        f"{name}: a linear probe did not clearly read it before the erasure, so there may have been nothing to erase. "
        "Are the labels in the same order as the vectors?"
        for name, found in audits.items()
        if not found.was_readable
    ]
    stop_reason, held_out = fitted.rounds.stop_reason if fitted.rounds else None, np.sort(rows[test]).tolist()
    return projection, Record(
        AUDIT_FORMAT_VERSION, eraser, other, seed, stop_reason, len(X_train), len(X_test), said, audits, held_out
    )


def eraser_taking(argument: str) -> str:
    """The eraser that a flag for a second concept implies."""
    return next(name for name, method in METHODS.items() if method.second and method.second.argument == argument)
