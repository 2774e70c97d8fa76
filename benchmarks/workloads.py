"""One timed piece of work, in a process of its own. It uses only public names, so that any release can run it."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers
from memory import watched
from timing import timed

from unprobe import LEACE, Encoder, read_corpus

MODEL = "google-bert/bert-base-uncased"


def leace(folder):
    X, y = np.load(folder / "X.npy"), np.load(folder / "y.npy")
    fit = timed(lambda: LEACE().fit(X, y))
    erased = fit.answer.transform(X)
    return fit.seconds, np.stack([erased[y == label].mean(axis=0) for label in np.unique(y)])


def prompted(folder):
    corpus = read_corpus(folder / "texts.jsonl")
    with tempfile.TemporaryDirectory() as cache:
        encoder = Encoder("distilbert/distilgpt2", pooling="last", cache=cache, device="cpu")
        encoded = timed(lambda: encoder.encode(corpus))
        return encoded.seconds, np.array(encoded.answer[6, "train"])


def encoding(folder):
    """The time includes loading the model, but not importing its code."""
    corpus = read_corpus(folder / "corpus")
    with tempfile.TemporaryDirectory() as cache:
        transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(MODEL, num_hidden_layers=0))
        encoder = Encoder(MODEL, cache=cache, device="cpu")
        encoded = timed(lambda: encoder.encode(corpus))
        return encoded.seconds, np.array(encoded.answer[12, "test"])


if __name__ == "__main__":
    work, folder = {each.__name__: each for each in (leace, prompted, encoding)}[sys.argv[1]], Path(sys.argv[2])
    (seconds, answer), memory = watched(work, folder)
    np.savez(folder / "found.npz", seconds=seconds, answer=answer, memory=memory)
