"""Several models side by side: each one's probes by relative depth, and their paired differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from unprobe.analyses.probing.cells import at_each_layer, probed
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.verdicts import ACCURACY, READS, judged, measure_in, measure_of
from unprobe.measure.cells import Cell
from unprobe.measure.results import Results
from unprobe.measure.sources import UNTRAINED
from unprobe.measure.verdicts import NO_COPIES, NO_LIMIT, Limit, WithoutCopies, compare, decide
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.predictions import Predictions, Target
from unprobe.report.rows import Row

AHEAD, BEHIND, LEVEL, UNREAD = "ahead", "behind", "unclear", "neither reads"
AT_BEST, AT_DEPTH, UNTRAINED_BEST = "best", "depth", "untrained"


@dataclass(frozen=True)
class DepthRow(Row):
    """One model's `score` at one layer. `depth` is the layer divided by the model's last."""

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
    """Two models on the same test rows.

    `difference` is the first's score less the second's, and `verdict` is on the first.

    Attributes:
        at: `best` for each one's best layer on dev, `depth` for layers of about the same relative depth, or `untrained`
            for the two with random weights, at their best layers.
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
    limit: Limit = NO_LIMIT


@dataclass(frozen=True)
class _Entrant:
    """One probe at one layer of one model."""

    results: Results
    cell: Cell

    @property
    def model(self) -> str:
        return self.results.workspace.subject.label

    @property
    def depth(self) -> float:
        return self.cell.layer / self.results.workspace.subject.model.depth

    @property
    def predictions(self) -> Predictions:
        return self.results[self.cell].predictions

    def score(self, measure: str) -> Estimate | None:
        return measure_in(self.results, self.cell, measure)


@dataclass(frozen=True)
class _Model:
    layers: list[_Entrant]
    best: _Entrant
    untrained: _Entrant | None


def comparison_rows(studies: Sequence[tuple[ProbingSpec, Results]]) -> Iterator[Row]:
    for kind, task in probed(studies[0][0]):
        models = [model for study in studies if (model := _model(*study, task, kind))]
        measures = [judged(each.best.results.task(each.best.cell), each.best.predictions).measure for each in models]
        # Where accuracy cannot show that one model reads the task, it cannot rank them either.
        measure = next((each for each in measures if each != ACCURACY), ACCURACY)
        for model in models:
            for each in model.layers:
                score, is_best = interval_of(each.score(measure)), each.cell.layer == model.best.cell.layer
                yield DepthRow(each.model, task, kind, each.cell.layer, each.depth, is_best, measure, score)
        for first, second in combinations(models, 2):
            yield from (_compared(measure, *pair) for pair in _pairs(first, second))


def _model(spec: ProbingSpec, results: Results, task: str, kind: str) -> _Model | None:
    cells = [cell for cell in at_each_layer(spec, task, kind) if cell in results]
    if (best := results.searched(cells)) is None:
        return None
    untrained = results.searched(at_each_layer(spec, task, kind, UNTRAINED))
    layers = [_Entrant(results, cell) for cell in cells]
    return _Model(layers, _Entrant(results, best), _Entrant(results, untrained) if untrained else None)


def _pairs(first: _Model, second: _Model) -> Iterator[tuple[str, _Entrant, _Entrant]]:
    """By depth, each layer of the model that has fewer meets the nearest of the other's."""

    def nearest(model: _Model, to: _Entrant) -> _Entrant:
        return min(model.layers, key=lambda each: abs(each.depth - to.depth))

    yield AT_BEST, first.best, second.best
    if first.untrained and second.untrained:
        yield UNTRAINED_BEST, first.untrained, second.untrained
    for each in min(first.layers, second.layers, key=len):
        yield AT_DEPTH, nearest(first, each), nearest(second, each)


def _compared(measure: str, at: str, first: _Entrant, second: _Entrant) -> ComparisonRow:
    task, both = first.results.task(first.cell), (first.predictions, second.predictions)

    def rule(test: Target) -> tuple[str, Estimate | None]:
        narrowed = replace(task, test=test)
        one, other = (measure_of(measure, narrowed, each) for each in both)
        contrast = compare(one, [other]) if one else None
        if not any(judged(narrowed, each).verdict == READS for each in both):
            verdict = UNREAD
        elif contrast and (contrast.is_above or contrast.is_below):
            verdict = AHEAD if contrast.is_above else BEHIND
        else:
            verdict = LEVEL
        return verdict, contrast.margin if contrast else None

    reason = first.results.reason(first.cell) or second.results.reason(second.cell)
    decision = decide(task.test, rule, claims=(AHEAD, BEHIND), otherwise=LEVEL, reason=reason)
    ours, theirs, difference = first.score(measure), second.score(measure), interval_of(decision.figure)
    return ComparisonRow(
        first.cell.probe.task,
        first.cell.probe.kind,
        first=first.model,
        second=second.model,
        at=at,
        first_layer=first.cell.layer,
        second_layer=second.cell.layer,
        measure=measure,
        first_score=ours.value if ours and difference else None,
        second_score=theirs.value if theirs and difference else None,
        difference=difference,
        verdict=decision.verdict,
        without_copies=decision.without_copies,
        limit=Limit.of(difference, task.test.row_count, either_way=True) if decision.verdict == LEVEL else NO_LIMIT,
    )
