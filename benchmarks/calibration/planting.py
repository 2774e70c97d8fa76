"""Whole studies of planted vectors. Each layer is another draw."""

import math
import shutil

import numpy as np

from unprobe import open_run, read_corpus, run_study
from unprobe.measure.baselines import CODE_LENGTH
from unprobe.measure.rows import Rows


def planted_run(corpus, tasks, draws, folder, **settings):
    """`draws` has the vectors of each layer, shape (rows, width), for train, dev and test in turn."""
    (arrays := folder / "arrays").mkdir(parents=True, exist_ok=True)
    corpus = _in_order(corpus, tasks) if corpus.level == "word" else corpus
    for layer, X in enumerate(draws, 1):
        np.save(arrays / f"{layer}.npy", X.astype(np.float32))
    study = {"activations": str(arrays), "tasks": tasks, "references": False, "seeds": [0]}
    run_study(study | settings, folder / "run", corpus=corpus, cache=folder / "cache")
    for scratch in (arrays, folder / "cache"):
        shutil.rmtree(scratch)
    return open_run(folder / "run")


def _in_order(corpus, tasks):
    """The same tagged sentences and splits, as if read from train, dev and test in turn."""

    def records(split):
        tags = {task: iter(corpus.labels(task, split)) for task in tasks}
        return [
            {"tokens": list(words)} | {task: [next(tags[task]) for _ in words] for task in tasks}
            for words in corpus.sentences(split)
        ]

    return read_corpus({split: records(split) for split in corpus.splits})


def two_codes(corpus, tasks, width, seed, dimensions=None, degrees=90, strength=1.0):
    """A random vector for each tag of the two tasks, and standard normal noise.

    With no `dimensions`, both codes may use the whole space. Otherwise each has a subspace of that many, and every
    principal angle between the two is `degrees`.
    """
    labels, generator, size = Rows.of(corpus, tasks), np.random.default_rng(seed), dimensions or width
    first, second = (
        strength * CODE_LENGTH / size**0.5 * generator.normal(size=(len(labels.classes[task]), size)) for task in tasks
    )
    if dimensions:
        own, other = np.split(np.linalg.qr(generator.normal(size=(width, 2 * size)))[0].T, 2)
        angle = math.radians(degrees)
        first, second = first @ own, second @ (math.cos(angle) * own + math.sin(angle) * other)
    noise = generator.standard_normal((labels.sizes.sum(), width), np.float32)
    return (
        noise + first[labels.column(tasks[0])].astype(np.float32) + second[labels.column(tasks[1])].astype(np.float32)
    )
