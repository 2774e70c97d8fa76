"""Pairs of codes whose geometry is known, on a corpus's own labels."""

from calibration.planting import planted_run, two_codes

SHARED = ("partly shared", "inseparable")


def separability_table(corpus, tasks, width, seeds, folder, erasers=("conditional",), C=None, **geometry):
    """One row for each seed, which is its `layer`, and each of the two directions."""
    draws = (two_codes(corpus, tasks, width, seed, **geometry) for seed in range(seeds))
    return planted_run(corpus, tasks, draws, folder, erasers=list(erasers), C=C).table("separability")


def overlaps(corpus, tasks, width, seeds, folder, **geometry):
    """One row for each seed. The probes play no part, so nothing is erased, and their C lets them finish at once."""
    table = separability_table(corpus, tasks, width, seeds, folder, erasers=(), C=[1e-5], **geometry)
    return table[table["erased"] == tasks[0]]
