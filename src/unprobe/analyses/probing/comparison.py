"""Several models side by side: each one's probes by relative depth, and their paired differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from unprobe.analyses.base import Side
from unprobe.analyses.copies import NO_COPIES, WithoutCopies
from unprobe.analyses.probing.plan import LayerPlan
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.sweep import Sweep, probed
from unprobe.analyses.probing.verdicts import ACCURACY, READS, judged, measure_of
from unprobe.analyses.sources import UNTRAINED
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.predictions import Target
from unprobe.probes.base import Reading
from unprobe.report.rows import Row

AHEAD, BEHIND, LEVEL, UNREAD = "ahead", "behind", "unclear", "neither reads"
AT_BEST, AT_DEPTH, UNTRAINED_BEST = "best", "depth", "untrained"


@dataclass(frozen=True)
class DepthRow(Row):
    """`depth` is the layer as a share of the model's last, and `score` is in `measure`."""

    table = "by_depth"
    model: str
    task: str
    probe: str
    layer: int
    depth: float
    is_best: bool
    measure: str
    score: Interval | None


@dataclass(frozen=True)
class ComparisonRow(Row):
    """`difference` is the first model's score less the second's, on the same test rows.

    Attributes:
        at: "best", for each one's best layer on dev; "depth", for layers of about the same relative depth; or
            "untrained", for the two with random weights, at their best layers.
        verdict: Where the first stands.
    """

    table = "comparison"
    task: str
    probe: str
    first: str
    second: str
    at: str
    first_layer: int
    second_layer: int
    measure: str
    first_score: float | None
    second_score: float | None
    difference: Interval | None
    verdict: str
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class _Entrant:
    """One probe at one layer of one model."""

    plan: LayerPlan
    reading: Reading
    task: str

    @property
    def depth(self) -> float:
        return self.plan.layer / self.plan.subject.encoder.depth

    def score(self, measure: str) -> Estimate | None:
        return measure_of(measure, self.plan.tasks[self.task], self.reading.test)

    @property
    def obstacle(self) -> str | None:
        return self.plan.obstacle(self.task) or (None if self.reading.converged else "not converged")


@dataclass(frozen=True)
class _Model:
    layers: list[_Entrant]
    best: _Entrant
    untrained: _Entrant | None


def comparison_rows(sides: Sequence[Side[ProbingSpec]]) -> Iterator[Row]:
    for kind, task in probed(sides[0].spec):
        models = [model for side in sides if (model := _model(side, task, kind))]
        measures = [judged(model.best.plan.tasks[task], model.best.reading.test).measure for model in models]
        # Where accuracy cannot show that one model reads the task, it cannot rank them either.
        measure = next((each for each in measures if each != ACCURACY), ACCURACY)
        for model in models:
            for each in model.layers:
                name, score = each.plan.subject.model, interval_of(each.score(measure))
                yield DepthRow(name, task, kind, each.plan.layer, each.depth, each is model.best, measure, score)
        for first, second in combinations(models, 2):
            yield from (_compared(kind, measure, *pair) for pair in _pairs(first, second))


def _model(side: Side[ProbingSpec], task: str, kind: str) -> _Model | None:
    def entrants(sweep: Sweep) -> tuple[list[_Entrant], _Entrant | None]:
        every = [_Entrant(plan, reading, task) for plan, reading in sweep.readings(side.done, task, kind).items()]
        best = sweep.best(side.done, task, kind)
        return every, next((each for each in every if each.plan is best), None)

    layers, best = entrants(Sweep(side.spec, side.subject, side.workspace))
    _, untrained = entrants(Sweep(side.spec, side.subject, side.workspace, UNTRAINED))
    return _Model(layers, best, untrained) if best else None


def _pairs(first: _Model, second: _Model) -> Iterator[tuple[str, _Entrant, _Entrant]]:
    """By depth, each layer of the model that has fewer meets the nearest of the other's."""

    def nearest(model: _Model, to: _Entrant) -> _Entrant:
        return min(model.layers, key=lambda each: abs(each.depth - to.depth))

    yield AT_BEST, first.best, second.best
    if first.untrained and second.untrained:
        yield UNTRAINED_BEST, first.untrained, second.untrained
    for each in min(first.layers, second.layers, key=len):
        yield AT_DEPTH, nearest(first, each), nearest(second, each)


def _compared(kind: str, measure: str, at: str, first: _Entrant, second: _Entrant) -> ComparisonRow:
    ours, theirs = first.score(measure), second.score(measure)
    difference = interval_of(ours - theirs if ours and theirs else None)
    task = first.plan.tasks[first.task]

    def judge(test: Target) -> tuple[str, Estimate | None]:
        narrowed, both = replace(task, test=test), (first.reading.test, second.reading.test)
        one, other = (measure_of(measure, narrowed, each) for each in both)
        lead = one - other if one and other else None
        if not any(judged(narrowed, each).verdict == READS for each in both):
            return UNREAD, lead
        found = interval_of(lead)
        return LEVEL if not found else AHEAD if found.low > 0 else BEHIND if found.high < 0 else LEVEL, lead

    without_copies = WithoutCopies.of(task.test, judge)
    verdict = without_copies.confirmed(judge(task.test)[0], claims=(AHEAD, BEHIND), otherwise=LEVEL)
    return ComparisonRow(
        first.task,
        kind,
        first.plan.subject.model,
        second.plan.subject.model,
        at,
        first.plan.layer,
        second.plan.layer,
        measure,
        first_score=ours.value if ours and difference else None,
        second_score=theirs.value if theirs and difference else None,
        difference=difference,
        verdict=first.obstacle or second.obstacle or verdict,
        without_copies=without_copies,
    )
