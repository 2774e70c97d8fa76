"""Studies of vectors whose structure is known."""

import numpy as np

import unprobe
from unprobe import read_corpus

TAGS = np.array(["S\\NP", "PRP$", "<b>", "=A1", "$x_1$", "</td><script>document.title='run'</script>"])


def planted_study(folder, shared, alter=lambda X, test: X, **settings):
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
    settings = {"erasers": ["leace"], "references": False} | settings
    return unprobe.run(
        corpus, activations={1: alter(X, slice(4400, None)).astype("f4")}, out=folder / "run", **settings
    ).results


def numbered_texts(labels, first=0, **columns):
    """Records of distinct texts, with these labels."""
    others = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    rows = zip(labels, others or [{}] * len(labels), strict=True)
    return [{"text": f"a dog {first + at}", "label": label, **other} for at, (label, other) in enumerate(rows)]


def in_thirds(records):
    """A corpus whose rows are in the order of the records: half train, a sixth dev and a third test."""
    half, rest = len(records) // 2, 2 * len(records) // 3
    return read_corpus({"train": records[:half], "dev": records[half:rest], "test": records[rest:]})


def saved(layers, path):
    """The path of a file with these arrays, by their layer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **{str(layer): X for layer, X in layers.items()})
    return str(path)


def run_on(layers, study, folder, corpus):
    return unprobe.run_study(study | {"activations": saved(layers, folder.with_suffix(".npz"))}, folder, corpus=corpus)


def with_signal(signal, strength, seed):
    """Standard normal noise of 48 columns, with the signal added along its first columns."""
    signal = np.asarray(signal, float).reshape(len(signal), -1)
    X = np.random.default_rng(seed).normal(size=(len(signal), 48))
    X[:, : signal.shape[1]] += strength * signal
    return X.astype(np.float32)
