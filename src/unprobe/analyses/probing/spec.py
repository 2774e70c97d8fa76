"""The settings of probing, of its other sets and of code lengths, which stand at the top of a study file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from unprobe.analyses.spec import LAYERS, SEEDS, CommonSpec, TopK
from unprobe.corpus.splits import SPLITS
from unprobe.measure.names import LINEAR
from unprobe.options import Count, Counts, Flag, NamedPaths, Names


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
_PROBES = Flag(
    "Of linear, mass-mean, ridge, mlp, sparse, max, attention, structural. Default: linear, and ridge for numbers."
)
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
    top_k: Annotated[TopK | None, Flag("The units that a sparse probe may use. Default: 1,4,16.")] = None
    seeds: Annotated[Counts, SEEDS] = [0, 1, 2]
    references: Annotated[bool, Flag("Leave out the untrained model and the other baselines.")] = True
    baselines: Annotated[NamedPaths | None, _BASELINE] = None
    C: Annotated[list[Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)] | None = None
    positive: Annotated[Names | None, Flag("The class that a monitor is to flag. Sets a certified threshold.")] = None
    fpr: Annotated[float | None, Field(gt=0, lt=1), Flag("A monitor's false-positive rate. Default: 0.01.")] = None
    negatives: Annotated[str | None, Flag("Ordinary traffic for a monitor's threshold. Default: held-out rows.")] = None
    examples: Annotated[Count, Flag("Quote this many of the surest mistakes in the report, or draw as many trees.")] = 0


MONITOR_KEYS = ("positive", "fpr", "negatives")


def _not_our_splits(sets: dict[str, str] | None) -> dict[str, str] | None:
    if taken := [name for name in sets or {} if name.lower() in SPLITS]:
        raise ValueError(f"{taken[0]!r} is a split of the corpus itself. Choose another name")
    return sets


_EVAL = Flag("Also score the probes on this set, whole, as NAME=PATH. May be repeated.", repeats=True, splits=False)
_ARRAYS = Flag("With --activations, those of each --eval set, as NAME=PATH.", repeats=True, splits=False)


class TransferSpec(ProbingSpec):
    eval: Annotated[NamedPaths | None, AfterValidator(_not_our_splits), _EVAL] = None
    eval_activations: Annotated[NamedPaths | None, _ARRAYS] = None


class InformationSpec(ProbingSpec):
    mdl: Annotated[bool, Flag("Also give the labels' online code length, and its compression.")] = False
