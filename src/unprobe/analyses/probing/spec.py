"""The settings of probing, which stand at the top of a study file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from unprobe.analyses.spec import LAYERS, SEEDS, CommonSpec
from unprobe.options import Counts, Flag, Names


@dataclass(frozen=True)
class Recipe:
    """How probes are trained, and what INLP makes of them. `erasers` are the default ones."""

    solver: str
    guards_inlp: bool
    erasers: tuple[str, ...]
    is_the_papers: bool = False


RECIPES = {
    "converged": Recipe("lbfgs", guards_inlp=True, erasers=("inlp", "leace", "conditional")),
    "paper": Recipe("adam", guards_inlp=False, erasers=("inlp",), is_the_papers=True),
}
LINEAR = "linear"
"""The kind of probe that every study has, and that every verdict is about."""
RIDGE = "ridge"
"""It takes that place for a numeric task."""
MLP = "mlp"
"""A study that has this kind also attacks its erasers with it."""
_PROBES = Flag("Of linear, mass-mean, ridge, mlp. Default: linear, and ridge for numbers.")


def _known_kinds(names: list[str]) -> list[str]:
    from unprobe.probes.kinds import probe_named

    return [probe_named(name).kind for name in dict.fromkeys([LINEAR, *names])]


class ProbingSpec(CommonSpec):
    probing: bool = True
    erasing: bool = True
    recipe: Literal["converged", "paper"] = "converged"
    layers: Annotated[Counts | None, LAYERS] = None
    probes: Annotated[Names, AfterValidator(_known_kinds), _PROBES] = [LINEAR]
    seeds: Annotated[Counts, SEEDS] = [0, 1, 2]
    references: Annotated[bool, Flag("Leave out the untrained model and the other references.")] = True
    C: Annotated[list[Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)] | None = None
