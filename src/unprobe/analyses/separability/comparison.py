"""The table of separability, in which the model stands beside its references."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from unprobe.analyses.conditions import Erasure
from unprobe.analyses.separability.plan import ErasurePlan
from unprobe.analyses.separability.rows import SeparabilityRow
from unprobe.analyses.separability.trial import Judged, Trial
from unprobe.jobs.job import Done
from unprobe.metrics.estimate import interval_of

ROOMY = 2
"""With this many times the dimensions that two tag sets can take, nothing presses their codes together."""


def separability_rows(
    model: ErasurePlan, references: Sequence[ErasurePlan], done: Done, erasures: Sequence[Erasure]
) -> Iterator[SeparabilityRow]:
    """`erasures` has the conditional ones, which give the verdicts, and the exact ones, which give the costs."""
    for erased, task in permutations(model.spec.class_tasks, 2):
        own = [erasure for erasure in erasures if erasure.erased == erased]
        conditional = next((each for each in own if each.method.spares_second and each.given == task), None)
        exact = next((each for each in own if each.method.exact), None)
        losses = {plan.source: _loss(plan, done, conditional, task) for plan in (model, *references)}
        for plan in (model, *references):
            loss, models = losses[plan.source], losses[model.source]
            overlap, overlaps = plan.overlap(done, erased, task), done.get(plan.overlaps())
            # A code has at most one direction fewer than its tags.
            directions = sum(int(plan.tasks[name].train.codes.max()) for name in (erased, task))
            difference = models.share - loss.share if plan is not model and models.share and loss.share else None
            yield SeparabilityRow(
                plan.source,
                plan.layer,
                erased,
                task,
                loss.verdict,
                overlap=overlap.mean_squared_cosine if overlap else None,
                chance=overlap.chance if overlap else None,
                relative_overlap=overlap.relative if overlap else None,
                share_lost=interval_of(loss.share),
                model_loses_more=interval_of(difference),
                cost=interval_of(_loss(plan, done, exact, task).share),
                directions=directions,
                dimensions=overlaps.dimensions if overlaps else None,
                is_expected=overlaps is not None and ROOMY * directions <= overlaps.dimensions,
                without_copies=loss.without_copies,
            )


def _loss(plan: ErasurePlan, done: Done, erasure: Erasure | None, task: str) -> Judged:
    if erasure is None:
        return Judged("not tested")
    trial = Trial(plan, done, erasure)
    evidence = trial.evidence(task)
    return trial.judged(task, evidence) if evidence else Judged("failed")
