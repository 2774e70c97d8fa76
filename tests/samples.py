"""Small generated data with known structure."""

import json

import numpy as np

from unprobe import read_corpus
from unprobe.report.context import Context

CONTEXT = Context("a model", "residual stream", "text")
KINDS = {"a": "DET", "the": "DET", "dog": "N", "cat": "N", "bird": "N", "ran": "V", "saw": "V", "sing": "V"}
KINDS |= {"big": "ADJ", "odd": "ADJ", "Tom": "N"}


def clusters(rows=600, width=12, classes=4, seed=0, spread=1.0):
    generator = np.random.default_rng(seed)
    y = generator.permutation(np.arange(rows) % classes)
    mixing = np.eye(width) + 0.3 * generator.normal(size=(width, width))
    X = (spread * generator.normal(size=(classes, width))[y] + generator.normal(size=(rows, width))) @ mixing
    return X + generator.normal(size=width), y


def largest_offset(X, y):
    X = np.asarray(X, dtype=np.float64)
    return max(np.linalg.norm(X[y == label].mean(axis=0) - X.mean(axis=0)) for label in np.unique(y))


def tagged_sentences(count=150, seed=0):
    generator = np.random.default_rng(seed)
    sentences = [generator.choice(list(KINDS), generator.integers(2, 9)).tolist() for _ in range(count)]
    return [
        {
            "tokens": words,
            "kind": [KINDS[w] for w in words],
            "place": ["early" if at < 2 else "late" for at in range(len(words))],
        }
        for words in sentences
    ]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def corpus_of(*sentences):
    """A corpus whose train split is exactly these sentences."""
    records = [{"tokens": list(words), "tags": ["X"] * len(words)} for words in sentences]
    return read_corpus({"train": records, "dev": records[:1], "test": records[:1]})
