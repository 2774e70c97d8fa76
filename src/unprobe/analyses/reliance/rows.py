"""The tables that amnesic probing has to itself. Losses are in nats a subword."""

from dataclasses import dataclass
from typing import Annotated

from unprobe.measure.conditions import Erasure
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies
from unprobe.metrics.estimate import Interval
from unprobe.report.phrases import EVERY_LAYER, EVERY_NORM
from unprobe.report.rows import Column, Row


class AtSite:
    """A row whose columns `layer` and `site` say where the edit was."""

    layer: int

    @property
    def is_of_one_layer(self) -> bool:
        return self.layer not in (EVERY_LAYER, EVERY_NORM)


@dataclass(frozen=True)
class AmnesicRow(Row, AtSite):
    """What one erasure at one layer does to a language model, beside its controls. Losses are in nats a subword token.

    Attributes:
        loss_undone: How much of the added loss goes when the gold label is restored.
        loss_beyond_placebos: The margin over the placebos' mean. Its interval holds at all layers at once.
        decodability: The margin over chance with which the removed directions predict the concept. Its interval also
            holds at all layers at once.
        units: Those that an ablation sets.
    """

    table = "amnesic"
    layer: int
    erasure: Erasure
    task: str
    title: Annotated[str, Column("erasure")]
    directions_removed: int
    sentences: int
    original_accuracy: float
    original_loss: float
    accuracy: float
    random_accuracy: float
    restored_accuracy: float
    kl: float
    added_loss: Interval
    random_added_loss: Interval
    restored_added_loss: Interval
    loss_beyond_random: Interval
    loss_undone: Interval
    # Release 1 wrote none of the columns below.
    verdict: str
    placebos: int | None
    placebo_added_loss: float | None
    least_placebo_loss: float | None
    most_placebo_loss: float | None
    loss_beyond_placebos: Interval | None
    state_change: float | None
    placebo_state_change: float | None
    random_state_change: float | None
    positions: str | None = None
    site: str | None = None
    decodability: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES
    units: str | None = None


@dataclass(frozen=True)
class Effect:
    """A share, with its placebos' mean, least and most. The last interval holds over all layers at once."""

    own: Annotated[Interval | None, Column("{}")] = None
    placebos: Annotated[float | None, Column("placebo_{}")] = None
    least: Annotated[float | None, Column("least_placebo_{}")] = None
    most: Annotated[float | None, Column("most_placebo_{}")] = None
    beyond_placebos: Annotated[Interval | None, Column("{}_beyond_placebos")] = None


@dataclass(frozen=True)
class BehaviourRow(Row, AtSite):
    """For minimal pairs or a classifier, the rows have these columns instead.

    Attributes:
        skipped, offered: How many of the file's pairs could not be scored or edited, and how many it has.
        damage: The accuracy lost on the pairs, or the share of the classifier's decisions that change.
        followed: The share of right choices, or of decisions, that the counterfactual flips.
    """

    table = "amnesic"
    layer: int
    erasure: Erasure
    task: str
    title: Annotated[str, Column("erasure")]
    directions_removed: int
    rows: int
    sentences: int
    original_accuracy: float | None
    accuracy: float | None
    verdict: str
    placebos: int
    state_change: float
    placebo_state_change: float | None
    positions: str
    site: str
    eval_set: str
    skipped: int
    offered: int
    damage: Effect
    random_damage: float
    followed: Effect
    counterfactual_accuracy: float | None
    counterfactual_verdict: str | None
    decodability: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES
    units: str | None = None


@dataclass(frozen=True)
class ShiftRow(Row):
    """A classifier's mean `probability` of its label `output` within one class of the concept, `group`, and the `shift`
    that an edit makes to it.
    """

    table = "classifier_shifts"
    layer: int
    erasure: Erasure
    positions: str
    edit: str
    group: str
    output: str
    rows: int
    probability: float
    shift: Interval
    least_placebo_shift: float | None
    most_placebo_shift: float | None


@dataclass(frozen=True)
class AmnesicTagRow(Row):
    """What an erasure inside the model does to the tokens of one tag.

    An ablation has a `verdict` on each of a few classes, whose interval holds over all of them and all layers.
    """

    table = "amnesic_tags"
    layer: int
    erasure: Erasure
    task: str
    tag: str
    count: int
    accuracy_before: float
    accuracy_after: float
    added_loss: float
    positions: str | None = None
    loss_beyond_placebos: Interval | None = None
    verdict: str | None = None


@dataclass(frozen=True)
class RecoveryRow(Row):
    """A probe at or above an erasure inside the model. `layer` is the erased one, or empty for no erasure."""

    table = "recovery"
    erasure: Erasure
    layer: int | None
    probed_layer: int
    task: str
    converged: bool
    majority: float
    accuracy: Interval
