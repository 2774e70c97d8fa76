"""Which vector each row of a table of labels belongs to."""

from collections import Counter

import numpy as np

from unprobe.corpus.names import canonical
from unprobe.errors import UnprobeError
from unprobe.vectors.files import Vectors

WORD_COLUMN = "word"


def _word_column(vectors: Vectors, labels: dict[str, list[str]]) -> str | None:
    """The column called `word`, or else one that lists the vectors' own words, whatever it is called."""
    words = set(vectors.words or ())
    named = (name for name in labels if name.lower() == WORD_COLUMN)
    listing = (name for name, values in labels.items() if len(words.intersection(values)) > len(values) / 2)
    return next(named, None) or (next(listing, None) if len(labels) > 1 else None)


def labelled_rows(vectors: Vectors, labels: dict[str, list[str]]) -> tuple[np.ndarray, dict[str, list[str]]]:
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
    places = {w: at for at, w in enumerate(vectors.words)}
    in_vectors = Counter(vectors.words)
    in_labels = Counter(labels[key])
    if absent := [word for word in labels[key] if word not in places]:
        alike = next((word for word in places if word.casefold() == absent[0].casefold()), None)
        hint = f" The vectors have {alike!r}, and case matters." if alike else ""
        raise UnprobeError(f"Labelled words with no vector: {len(absent)}, such as {absent[0]!r}.{hint}")
    if repeated := [word for word in labels[key] if in_vectors[word] > 1 or in_labels[word] > 1]:
        raise UnprobeError(f"The word {repeated[0]!r} occurs twice, so labels cannot be matched to vectors by word.")
    return np.array([places[word] for word in labels[key]]), concepts


def column_named(labels: dict[str, list[str]], name: str) -> np.ndarray:
    matches = [name] if name in labels else [found for found in labels if canonical(found) == canonical(name)]
    if len(matches) != 1:
        raise UnprobeError(f"The labels have no column {name!r}. They have {', '.join(labels)}.")
    return np.array(labels[matches[0]], dtype=object)
