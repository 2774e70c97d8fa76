"""The erasers that go past the classes' means: their speed beside concept-erasure, and what they leave."""

import numpy as np
import pandas as pd
import torch
from concept_erasure import OracleEraser, QuadraticEraser
from timing import comparison, side_by_side

from unprobe import LEACE, ClassTransport, CovarianceProjection, OracleLEACE, QuadraticLEACE, RandomProjection, audit


def _gendered(folder):
    X, labels = np.load(folder / "vectors.npy").astype(np.float32), pd.read_csv(folder / "labels.csv")["gender"]
    return X, labels.to_numpy(object)


def _drawn(rows, width, classes):
    """Each class has its own mean and covariance, and rows enough that neither side shrinks that."""
    generator, y = np.random.default_rng(0), np.arange(rows) % classes
    X = generator.standard_normal((rows, width), np.float32)
    for code in range(classes):
        shape = np.eye(width) + 0.3 * generator.standard_normal((width, width)) / width**0.5
        X[y == code] = X[y == code] @ shape + generator.standard_normal(width)
    return X, y


def _oracle(vectors, y):
    one_hot = torch.nn.functional.one_hot(y).to(vectors.dtype)
    fitted = OracleEraser.fit(vectors, one_hot, svd_tol=1e-6)
    return lambda: fitted(vectors, one_hot)


def _quadratic(vectors, y):
    fitted = QuadraticEraser.fit(vectors, y, shrinkage=False)
    return lambda: fitted(vectors, y)


def _timed(title, eraser, peer, shape, dtype, repeats):
    X, y = _drawn(*shape)
    X = X.astype(dtype)
    tensors = torch.from_numpy(X), torch.from_numpy(y)
    ours, theirs = side_by_side(lambda: eraser().fit(X, y), lambda: peer(*tensors), repeats)
    difference = np.abs(ours.answer.transform(X, y) - theirs.answer().numpy()).max()
    work = f"{title}, {shape[0]:,} x {shape[1]}, {shape[2]} classes, {dtype}"
    return comparison(
        work, "concept-erasure", ours, theirs, 1, f"largest difference {difference:.0e}", difference < 0.02
    )


def speed(repeats):
    for dtype in ("float32", "float64"):
        for classes in (2, 50):
            yield _timed("Oracle LEACE", OracleLEACE, _oracle, (24_000, 768, classes), dtype, repeats)
        for shape in ((24_000, 768, 2), (24_000, 384, 5)):
            yield _timed("Quadratic LEACE", QuadraticLEACE, _quadratic, shape, dtype, repeats)


def what_is_left(folder):
    X, y = _gendered(folder)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(y, ["male", "female"])))
    train, test = ((X[part], y[part]) for part in np.split(rows, [len(rows) * 7 // 10]))
    erasers = {
        "LEACE": LEACE(),
        **{f"Covariance projection, rank {rank}": CovarianceProjection(rank) for rank in (50, 150, 250)},
        "Oracle LEACE (needs labels)": OracleLEACE(),
        "Quadratic LEACE (needs labels)": QuadraticLEACE(),
        "Class transport (needs labels)": ClassTransport("female", "male"),
    }
    audits = {"None": audit(RandomProjection(rank=0).fit(*train), *train, *test)}
    audits |= {name: audit(eraser.fit(*train), *train, *test) for name, eraser in erasers.items()}
    for name, found in audits.items():
        figures = {
            "Variance changed %": found.variance_changed,
            "Linear %": found.linear_accuracy,
            "Linear, refitted %": found.refit_accuracy,
            "MLP %": found.mlp_accuracy,
            "Nearest neighbours %": found.nonlinear_accuracy,
        }
        yield {"Eraser": name} | {column: f"{100 * share:.1f}" for column, share in figures.items()}
