"""The cases of the verdicts that need no model: decodability, transfer, separability and fairness gaps."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import unprobe
from calibration.cases import SIZES, Case
from calibration.separability import SHARED

WIDTH, LAYERS, NEW_ROWS = 32, 3, 20_000
QUIET = {"progress": lambda *_: None}


@dataclass(frozen=True)
class Labels:
    """How rows and their classes are drawn. The rows of a group share their class and half their variance."""

    title: str
    shares: tuple[float, ...]
    group_size: int = 1

    def drawn(self, rows, generator):
        return generator.choice(len(self.shares), rows // self.group_size, p=self.shares).repeat(self.group_size)

    def noise(self, rows, generator):
        """Standard normal in each column."""
        own = generator.normal(size=(rows, WIDTH))
        if self.group_size == 1:
            return own
        return (own + generator.normal(size=(rows // self.group_size, WIDTH)).repeat(self.group_size, axis=0)) / 2**0.5

    def signal(self, y, distance, first_column=0):
        """Any two classes' means are that far apart."""
        return distance / 2**0.5 * np.eye(WIDTH)[first_column + y]

    def table(self, first_cluster=0, **columns):
        rows = len(next(iter(columns.values())))
        return pd.DataFrame(columns | {"cluster": first_cluster + np.arange(rows) // self.group_size})

    @property
    def options(self):
        return {"split_by": "cluster"} if self.group_size > 1 else {}


BALANCED, UNBALANCED = Labels("two equal classes", (0.5, 0.5)), Labels("a class of 15%", (0.85, 0.15))
MANY, GROUPED = Labels("six classes", (1 / 6,) * 6), Labels("groups of five", (0.5, 0.5), group_size=5)
KINDS = (BALANCED, UNBALANCED, MANY, GROUPED)


def _probed(kind, rows, distance, generator, folder, layers=LAYERS, **options):
    """The last layer has the signal."""
    y = kind.drawn(rows, generator)
    arrays = {layer + 1: kind.noise(rows, generator) for layer in range(layers)}
    arrays[layers] += kind.signal(y, distance)
    options |= kind.options | QUIET | {"tasks": "label", "references": False, "out": folder / "run", "cache": folder}
    return unprobe.probe(kind.table(label=y), activations=arrays, **options)


def decodability(kind, rows, distance, seed, folder):
    return [_probed(kind, rows, distance, np.random.default_rng(seed), folder).findings[0].verdict]


def coverage(kind, rows, distance, seed, folder):
    """The truth is what the probe that the study saves gets on new rows."""
    generator = np.random.default_rng(seed)
    run, y = _probed(kind, rows, distance, generator, folder), kind.drawn(NEW_ROWS, generator)
    probe, found = run.probe("label", "best"), run.findings[0].figures["accuracy"]
    X = kind.noise(NEW_ROWS, generator) + (probe.origin_.layer == LAYERS) * kind.signal(y, distance)
    return ["holds" if found.low <= probe.score(X, y.astype(str)) <= found.high else "misses"]


def transfer(kind, rows, distance, seed, folder, sets=5):
    """A probe that reads its own corpus, on other sets of as many rows, each with its own groups, labels and noise."""
    generator = np.random.default_rng(seed)
    labels = {f"set{number}": kind.drawn(rows, generator) for number in range(sets)}
    arrays = {name: {1: kind.noise(rows, generator) + kind.signal(y, distance)} for name, y in labels.items()}
    tables = {name: kind.table(first_cluster=rows, label=y) for name, y in labels.items()}
    run = _probed(kind, rows, 3, generator, folder, layers=1, eval=tables, eval_activations=arrays)
    return run.table("transfer")["verdict"].tolist()


def transfer_to_known_groups(kind, rows, distance, seed, folder):
    """The other set has new rows of the corpus's groups, which the saved probe can tell by their shared noise."""
    generator = np.random.default_rng(seed)
    table = kind.table(label=(y := kind.drawn(rows, generator)))
    shared = generator.normal(size=(rows // kind.group_size, WIDTH)).repeat(kind.group_size, axis=0)
    own, other = (generator.normal(size=(2, rows, WIDTH)) + shared) / 2**0.5 + kind.signal(y, distance)
    options = kind.options | QUIET | {"tasks": "label", "references": False, "out": folder / "run", "cache": folder}
    options |= {"eval": {"other": table}, "eval_activations": {"other": {1: other}}}
    return unprobe.probe(table, activations={1: own}, **options).table("transfer")["verdict"].tolist()


def separability(kind, rows, is_shared, seed, folder):
    """Two tasks that agree on a third of the rows more than by chance, in the same directions or in others.

    The verdict is on what erasing the first costs the second.
    """
    generator = np.random.default_rng(seed)
    first, second = kind.drawn(rows, generator), kind.drawn(rows, generator)
    second = np.where((generator.random(rows // kind.group_size) < 1 / 3).repeat(kind.group_size), first, second)
    X = kind.noise(rows, generator) + kind.signal(first, 6) + kind.signal(second, 6, 0 if is_shared else WIDTH // 2)
    options = kind.options | QUIET | {"references": False, "seeds": 0, "out": folder / "run", "cache": folder}
    table = kind.table(one=first, two=second)
    run = unprobe.run(table, activations={1: X}, tasks="one,two", erasers="conditional", **options)
    return run.table("separability").query("erased == 'one'")["verdict"].tolist()


def fairness(kind, rows, other_distance, seed, folder):
    """Two protected groups, which the vectors tell apart. In one, the classes are 3 standard deviations apart."""
    generator = np.random.default_rng(seed)
    y, group = kind.drawn(rows, generator), replace(BALANCED, group_size=kind.group_size).drawn(rows, generator)
    signal = kind.signal(y, 1) - kind.signal(np.arange(len(kind.shares)), 1).mean(axis=0)
    X = kind.noise(rows, generator) + np.where(group, other_distance, 3)[:, None] * signal + kind.signal(group, 2, 16)
    options = kind.options | QUIET | {"erasers": "mean", "out": folder / "run", "cache": folder}
    run = unprobe.fair(kind.table(label=y, group=group), activations={1: X}, task="label", protected="group", **options)
    return run.table("fairness").query("eraser == 'none'")["verdict"].tolist()


def _each_size(question, title, kinds, study, effect, claims, is_null, studies):
    for kind, rows in product(kinds, SIZES):
        yield Case(
            question, f"{title}; {kind.title}", rows, is_null, claims, partial(study, kind, rows, effect), studies
        )


def cases():
    decoded = ("reads", "inverted")
    yield from _each_size("Decodability", "Noise", KINDS, decodability, 0, decoded, True, 40)
    yield from _each_size("Decodability", "Means 1.5 apart", KINDS, decodability, 1.5, ["reads"], False, 10)
    yield from _each_size("Interval", "Means 1.5 apart", KINDS, coverage, 1.5, ["holds"], False, 20)
    yield from _each_size("Transfer", "Noise", KINDS, transfer, 0, decoded, True, 24)
    yield from _each_size("Transfer", "Means 1 apart", KINDS, transfer, 1, ["reads"], False, 4)
    known = ([GROUPED], transfer_to_known_groups)
    yield from _each_size("Transfer", "Noise, in known groups", *known, 0, decoded, True, 40)
    yield from _each_size("Transfer", "Means 1.5 apart, in known groups", *known, 1.5, ["reads"], False, 10)
    for question, claims, is_true_if_shared in (("Separable", ["separable"], False), ("Shared", SHARED, True)):
        for is_shared, title in ((False, "Orthogonal subspaces"), (True, "One subspace")):
            is_null = is_shared != is_true_if_shared
            yield from _each_size(question, title, KINDS, separability, is_shared, claims, is_null, 8)
    yield from _each_size("Fairness gap", "Means 3 apart in both groups", KINDS, fairness, 3, ["gap"], True, 25)
    yield from _each_size("Fairness gap", "Means 3 and 1 apart", KINDS, fairness, 1, ["gap"], False, 8)
