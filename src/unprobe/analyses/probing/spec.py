"""The settings of probing, which stand at the top of a study file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from unprobe.analyses.spec import LAYERS, SEEDS, CommonSpec
from unprobe.measure.names import LINEAR
from unprobe.options import Counts, Flag, NamedPaths, Names


@dataclass(frozen=True)
class Recipe:
    """How probes are trained. `erasers` are the default ones."""

    solver: str
    erasers: tuple[str, ...]
    is_the_papers: bool = False


RECIPES = {
    "converged": Recipe("lbfgs", erasers=("inlp", "leace", "conditional")),
    "paper": Recipe("adam", erasers=("inlp",), is_the_papers=True),
}
_PROBES = Flag("Of linear, mass-mean, ridge, mlp. Default: linear, and ridge for numbers.")
_BASELINE = Flag("Arrays of your own to set beside the model, as NAME=PATH.", "--baseline", repeats=True, splits=False)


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
    references: Annotated[bool, Flag("Leave out the untrained model and the other baselines.")] = True
    baselines: Annotated[NamedPaths | None, _BASELINE] = None
    C: Annotated[list[Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)] | None = None
