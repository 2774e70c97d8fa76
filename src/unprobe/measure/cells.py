"""What an analysis asks the engine for: a readout of one source's activations, at one site, under one condition."""

from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from unprobe.measure.cohort import Cohort, Labelling, OwnRows
from unprobe.measure.conditions import NO_EDIT, UNTOUCHED, Condition
from unprobe.measure.sources import MODEL
from unprobe.models.spec import RESIDUAL, Component
from unprobe.probes.base import Tuning
from unprobe.probes.kinds import PROBES
from unprobe.report.phrases import EVERY_LAYER, EVERY_NORM
from unprobe.saved import Origin

TEST, NEGATIVES = "test", "--negatives"
FAIRNESS, FROZEN, REFITTED = "fairness", "frozen", "refitted"


@dataclass(frozen=True, order=True)
class Site:
    """A place in a model, or just one `head` there. With no `layer`, it is that component of every layer at once."""

    layer: int | None
    component: Component | Literal["norms"] = RESIDUAL
    head: int | None = None

    @property
    def number(self) -> int:
        """As the column `layer` has it."""
        if self.layer is not None:
            return self.layer
        return EVERY_NORM if self.component == "norms" else EVERY_LAYER


class Readout(Protocol):
    """What turns activations into predictions."""

    @property
    def columns(self) -> dict[str, str | None]:
        """Its `task`, `probe` and `positions` in results.csv."""


@dataclass(frozen=True)
class ProbeReadout:
    """A probe for one task. Under an edit it is fitted again, with the C that dev chose before, unless it is `frozen`.

    With `beside_layer_0`, it gets layer 0 together with its own, and takes the C with the least loss. One that
    only adds a point to a curve or a map is not saved, and nor are its predictions. `together` names the tasks that
    are solved in one batch, its own among them.
    """

    task: str
    kind: str
    tuning: Tuning
    labelling: Labelling = field(default_factory=OwnRows)
    frozen: bool = False
    beside_layer_0: bool = False
    is_saved: bool = True
    together: tuple[str, ...] = ()

    @property
    def reads_tokens(self) -> bool:
        return PROBES[self.kind].reads_tokens

    def with_top_k(self, k: int | None) -> "ProbeReadout":
        """With that k alone, if it is a sparse probe's."""
        return replace(self, tuning=replace(self.tuning, top_k=(k,))) if k else self

    @property
    def columns(self) -> dict[str, str | None]:
        if isinstance(self.labelling, Cohort):
            return {"task": FAIRNESS, "probe": FROZEN if self.frozen else REFITTED, "positions": None}
        return {"task": self.task, "probe": self.kind, "positions": None}


@dataclass(frozen=True)
class AlarmReadout:
    """Whether a probe's score is over its certified threshold. Its target has two classes, and the second is positive.

    Attributes:
        layers: The one that each fold chose and, last, that of the saved probe.
        lengths: Those of the shortest and the longest negative, if they are known.
    """

    probe: ProbeReadout
    positive: tuple[str, ...]
    fpr: float
    layers: tuple[int, ...] = ()
    lengths: tuple[int, int] | None = None

    @property
    def columns(self) -> dict[str, str | None]:
        return self.probe.columns


@dataclass(frozen=True)
class EraserReadout:
    """The eraser itself, which is then saved. It gives no predictions, but an audit if that is asked for."""

    labelling: Labelling = field(default_factory=OwnRows)
    is_audited: bool = False
    with_mlp: bool = False
    origin: Origin | None = None

    @property
    def columns(self) -> dict[str, str | None]:
        return {}


@dataclass(frozen=True)
class Cell:
    """One measurement of one model, over all its folds.

    One that `is_searched` is never asked for. `Results.searched` makes it, of each fold's own best layer.
    """

    site: Site
    readout: Readout
    condition: Condition = UNTOUCHED
    source: str = MODEL
    eval_set: str = TEST
    is_searched: bool = False

    @property
    def layer(self) -> int:
        assert self.site.layer is not None
        return self.site.layer

    @property
    def probe(self) -> ProbeReadout:
        """The one that it reads out, or sets a threshold on."""
        assert isinstance(self.readout, ProbeReadout | AlarmReadout)
        return self.readout if isinstance(self.readout, ProbeReadout) else self.readout.probe

    @property
    def reads_tokens(self) -> bool:
        return isinstance(self.readout, ProbeReadout | AlarmReadout) and self.probe.reads_tokens

    def under(self, condition: Condition) -> "Cell":
        return replace(self, condition=condition)

    @property
    def untouched(self) -> "Cell":
        """The same with no edit. A cohort's first classifier counts as frozen."""
        readout = self.readout
        if not isinstance(readout, ProbeReadout):
            # The model's own predictions are scored afresh beside each edit.
            return self.under(Condition(self.condition.edit, NO_EDIT))
        if isinstance(readout.labelling, Cohort):
            readout = replace(readout, frozen=True)
        return replace(self, readout=readout, condition=UNTOUCHED)
