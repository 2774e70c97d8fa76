"""The setting that names the other sets: the `[eval]` section of a study file."""

from typing import Annotated

from pydantic import AfterValidator

from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.options import Flag, NamedPaths

OWN_SPLITS = ("train", "dev", "test")


def _not_our_splits(sets: dict[str, str] | None) -> dict[str, str] | None:
    if taken := [name for name in sets or {} if name.lower() in OWN_SPLITS]:
        raise ValueError(f"{taken[0]!r} is a split of the corpus itself. Choose another name")
    return sets


_EVAL = Flag("Also score the probes on this set, whole, as NAME=PATH. May be repeated.", repeats=True, splits=False)
_ARRAYS = Flag("With --activations, those of each --eval set, as NAME=PATH.", repeats=True, splits=False)


class TransferSpec(ProbingSpec):
    eval: Annotated[NamedPaths | None, AfterValidator(_not_our_splits), _EVAL] = None
    eval_activations: Annotated[NamedPaths | None, _ARRAYS] = None
