"""Studies of vectors whose structure is known, in place of a model's."""

import numpy as np

from unprobe import Encoder, read_corpus, run_study
from unprobe.activations.cache import write_with_checksum

TAGS = np.array(["S\\NP", "PRP$", "<b>", "=A1", "$x_1$", "</td><script>document.title='run'</script>"])


def planted_study(model, folder, shared, alter=lambda X, test: X, **settings):
    """Two independent labels, each with class means in four directions, of which `shared` are common to both."""
    generator = np.random.default_rng(0)
    first, second = generator.integers(6, size=(2, 1500, 4))
    records = [
        {
            "tokens": [*generator.choice(["a", "dog", "cat"], 4)[1:].tolist(), str(at)],
            "one": TAGS[a].tolist(),
            "two": TAGS[b].tolist(),
        }
        for at, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    corpus = read_corpus({"train": records[:1000], "dev": records[1000:1100], "test": records[1100:]})
    X = generator.normal(size=(6000, 48))
    X[:, :4] += 2 * generator.normal(size=(6, 4))[first.ravel()]
    X[:, 4 - shared : 8 - shared] += 2 * generator.normal(size=(6, 4))[second.ravel()]
    X = X @ np.linalg.qr(generator.normal(size=(48, 48)))[0]
    Encoder(model, cache=folder / "cache").encode(corpus, [1])
    write_with_checksum(next(folder.rglob("layer-1.npy")), X.shape, np.float32, [alter(X, slice(4400, None))])
    study = {"model": {"name": model}, "layers": [1], "erasers": ["leace"], "references": False, **settings}
    return run_study(study, folder / "run", corpus=corpus, cache=folder / "cache")


def numbered_texts(labels, first=0, **columns):
    """Records of distinct texts, with these labels."""
    others = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    rows = zip(labels, others or [{}] * len(labels), strict=True)
    return [{"text": f"a dog {first + at}", "label": label, **other} for at, (label, other) in enumerate(rows)]


def in_thirds(records):
    """A corpus whose rows are in the order of the records: half train, a sixth dev and a third test."""
    half, rest = len(records) // 2, 2 * len(records) // 3
    return read_corpus({"train": records[:half], "dev": records[half:rest], "test": records[rest:]})


def plant(model, corpus, layers):
    """Put vectors, by their layer, where the cache would keep the model's."""
    encoder = Encoder(model)
    writer = encoder._writer(encoder._inputs(corpus), edited=False)
    writer.entry.describe(writer.manifest([], 0.0))
    for layer, X in layers.items():
        write_with_checksum(writer.entry.layer_path(layer), X.shape, np.float32, [X])


def with_signal(signal, strength, seed):
    """Standard normal noise of a tiny model's width, with the signal added along its first columns."""
    signal = np.asarray(signal, float).reshape(len(signal), -1)
    X = np.random.default_rng(seed).normal(size=(len(signal), 48))
    X[:, : signal.shape[1]] += strength * signal
    return X
