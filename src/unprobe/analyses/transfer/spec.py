"""The setting that names the other sets: the `[eval]` section of a study file."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.options import Flag, distinct

OWN_SPLITS = ("train", "dev", "test")


def _by_name(sets: object) -> object:
    """The flag gives a list of NAME=PATH."""
    if not (isinstance(sets, list) and all(isinstance(each, str) for each in sets)):
        return sets
    if faulty := [each for each in sets if "=" not in each]:
        raise ValueError(f"give NAME=PATH, as in negated=neg_cities.csv, and not {faulty[0]!r}")
    pairs = [(name.strip(), path) for name, path in (each.split("=", 1) for each in sets)]
    distinct([name for name, _ in pairs])
    return dict(pairs)


def _well_named(sets: dict[str, str] | None) -> dict[str, str] | None:
    for name, path in (sets or {}).items():
        if not name.strip() or not path:
            raise ValueError("each set needs both a name and a path")
        if name.lower() in OWN_SPLITS:
            raise ValueError(f"{name!r} is a split of the corpus itself. Choose another name")
    return sets


_EVAL = Flag("Also score the probes on this set, whole, as NAME=PATH. May be repeated.", repeats=True, splits=False)


class TransferSpec(ProbingSpec):
    eval: Annotated[
        Annotated[dict[str, str], Field(min_length=1)] | None,
        BeforeValidator(_by_name),
        AfterValidator(_well_named),
        _EVAL,
    ] = None
