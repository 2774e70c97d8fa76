"""Pairs of codes whose geometry is known, on a corpus's own labels."""

from calibration.planting import planted_run, two_codes

SHARED = ("partly shared", "inseparable")


def separability_table(corpus, tasks, width, seeds, folder, erasers=("conditional",), **geometry):
    """One row for each seed, which is its `layer`, and each of the two directions."""
    draws = (two_codes(corpus, tasks, width, seed, **geometry) for seed in range(seeds))
    return planted_run(corpus, tasks, draws, folder, erasers=list(erasers)).table("separability")


def overlaps(corpus, tasks, width, seeds, folder, **geometry):
    """One row for each seed. Nothing is erased."""
    table = separability_table(corpus, tasks, width, seeds, folder, erasers=(), **geometry)
    return table[table["erased"] == tasks[0]]
