"""What each layer adds to what layer 0 already tells of a task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome, Workspace
from unprobe.analyses.copies import NO_COPIES, WithoutCopies
from unprobe.analyses.information.joined import ProbeJoined
from unprobe.analyses.information.spec import InformationSpec
from unprobe.analyses.labels import Labels
from unprobe.analyses.probing.following import AfterProbing
from unprobe.analyses.probing.measures import MEASURES, lead_in_words
from unprobe.analyses.probing.plan import BYTES_PER_PREDICTION, LayerPlan
from unprobe.analyses.probing.sweep import Sweep
from unprobe.analyses.probing.verdicts import LOSS, R2, UNCLEAR, measure_of
from unprobe.jobs.job import Done, Job
from unprobe.metrics.estimate import Estimate, Interval, interval_of
from unprobe.metrics.predictions import Target
from unprobe.probes.base import Reading
from unprobe.report.content import Account, Chart, Finding, Section, Table
from unprobe.report.drawing import CONTROL, ORIGINAL, by_layer, panels
from unprobe.report.phrases import standing
from unprobe.report.rows import Row

ADDS = "adds"
RULE = (
    "A layer adds to layer 0 when a probe on the two together has a lower test loss than one on layer 0 alone, or a "
    "higher R², with the whole paired 95% interval."
)
_BESIDE_UNTRAINED = {"ahead of": "more than", "behind": "less than", "not clearly ahead of": "not clearly more than"}


@dataclass(frozen=True)
class BeyondRow(Row):
    """In nats a row or in R², as `measure` says.

    Attributes:
        layer_0: The loss that layer 0 alone saves, beside guessing by frequency, or its R².
        added: How much this layer and layer 0 together improve on that. It can be negative.
        untrained, lead: At the layer that dev chose, what it adds in the untrained model, and `added` less that.
    """

    table = "beyond_layer_0"
    layer: int
    task: str
    verdict: str
    is_best: bool
    measure: str
    layer_0: Interval | None
    added: Interval | None
    untrained: Interval | None
    lead: Interval | None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class _Jobs:
    """Those of one task in one source. Each is of layer 0, alone or with one other."""

    sweep: Sweep
    task: str
    grid: tuple[float, ...] | None

    def _work(self, *layers: int) -> ProbeJoined:
        inputs = {plan.layer: plan.inputs for plan in self.sweep.plans if plan.layer in layers}
        return ProbeJoined(tuple(inputs[layer] for layer in layers), self.task, self.grid)

    def _name(self, what: str) -> str:
        return self.sweep.plans[0].named(f"probe {self.task} {what}")

    @property
    def alone(self) -> Job[Reading]:
        return Job(self._name("alone"), lambda _: self._work(0))

    @property
    def joined(self) -> dict[LayerPlan, Job[Reading]]:
        def job(layer: int) -> Job[Reading]:
            return Job(self._name(f"with layer {layer}"), lambda _: self._work(0, layer))

        return {plan: job(plan.layer) for plan in self.sweep.plans[1:]}

    def best(self, done: Done) -> LayerPlan:
        """It needs at least one finished job."""
        losses = {plan: done[job].dev_loss for plan, job in self.joined.items() if job in done}
        return min(losses, key=losses.__getitem__)

    def at_best_of(self, model: "_Jobs") -> Job[Reading]:
        name, needs = self._name("with the model's best layer"), list(model.joined.values())
        return Job(name, lambda done: self._work(0, model.best(done).layer), needs)

    @property
    def measure(self) -> str:
        return R2 if self.sweep.tasks[self.task].train.is_numeric else LOSS

    def score(self, done: Done, job: Job[Reading], test: Target | None = None) -> Estimate | None:
        task = self.sweep.tasks[self.task]
        return measure_of(self.measure, replace(task, test=test or task.test), done[job].test) if job in done else None

    def added(self, done: Done, job: Job[Reading], test: Target | None = None) -> Estimate | None:
        alone, together = self.score(done, self.alone, test), self.score(done, job, test)
        return together - alone if alone and together else None

    def judged(self, done: Done, job: Job[Reading]) -> tuple[str, WithoutCopies]:
        def judge(test: Target) -> tuple[str, Estimate | None]:
            added = self.added(done, job, test)
            return ADDS if added and added.exceeds() else UNCLEAR, added

        without_copies = WithoutCopies.of(test := self.sweep.tasks[self.task].test, judge)
        return without_copies.confirmed(judge(test)[0], claims=[ADDS], otherwise=UNCLEAR), without_copies


class BeyondLayerZero(AfterProbing[InformationSpec]):
    @staticmethod
    def is_asked(spec: InformationSpec) -> bool:
        return spec.probing and (spec.mdl or not spec.erasing)

    def _jobs(self, workspace: Workspace) -> Iterator[tuple[_Jobs, _Jobs | None]]:
        """For each task, the model's and the untrained model's. There are none without layer 0 and another."""
        model, untrained = self.sweep(workspace), self.untrained(workspace)
        for task in self.tasks if 0 in self.layers and len(self.layers) > 1 else []:
            yield _Jobs(model, task, self.grid), _Jobs(untrained, task, self.grid) if untrained else None

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        for model, untrained in self._jobs(workspace):
            yield from (model.alone, *model.joined.values())
            yield from (untrained.alone, untrained.at_best_of(model)) if untrained else ()

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        for model, untrained in self._jobs(workspace):
            for plan, job in model.joined.items():
                if (added := model.added(done, job)) is None:
                    continue
                is_best, converged = plan is model.best(done), done[job].converged and done[model.alone].converged
                null = untrained.added(done, untrained.at_best_of(model)) if untrained and is_best else None
                verdict, without_copies = model.judged(done, job)
                yield BeyondRow(
                    plan.layer,
                    model.task,
                    verdict=plan.obstacle(model.task) or (verdict if converged else "not converged"),
                    is_best=is_best,
                    measure=model.measure,
                    layer_0=interval_of(model.score(done, model.alone)),
                    added=interval_of(added),
                    untrained=interval_of(null),
                    lead=interval_of(null and added - null),
                    without_copies=without_copies,
                )

    def disk_needed(self, labels: Labels) -> int:
        """Its predictions, and a copy of two layers."""
        predictions = BYTES_PER_PREDICTION * int(labels.sizes[-1]) * len(self.tasks) * (len(self.layers) + 2)
        return predictions + 2 * 4 * int(labels.sizes.sum()) * self.subject.encoder.width

    @staticmethod
    def account(outcome: Outcome[InformationSpec]) -> Account:
        if not (rows := outcome.tables.rows(BeyondRow)):
            return Account([], [])
        table = Table.of(
            "beyond_layer_0",
            "What a probe gains from each layer, when it already has layer 0.",
            rows,
            {
                "Task": lambda row: row.task,
                "Layer": lambda row: f"{row.layer}, best on dev" if row.is_best else row.layer,
                "Added": lambda row: lead_in_words(row.added, row.measure),
                "Verdict": lambda row: row.verdict,
            },
        )
        chart = Chart("beyond_layer_0", "What each layer adds beyond layer 0, with 95% intervals.", lambda: _draw(rows))
        findings = [_finding(row) for row in rows if row.is_best]
        return Account(findings, [Section("Beyond layer 0", [chart], [table])], RULE)

    @staticmethod
    def replaced(old: InformationSpec, new: InformationSpec) -> list[str]:
        return ["what each layer adds beyond layer 0"] * (new.probing and not BeyondLayerZero.is_asked(new))


def _finding(best: BeyondRow) -> Finding:
    if best.verdict == ADDS:
        beside = f", {_BESIDE_UNTRAINED[standing(best.lead)]} it does in the untrained model" if best.lead else ""
        claim = f"Layer {best.layer} adds to what layer 0 tells of {best.task}{beside}."
    elif best.verdict == UNCLEAR:
        claim = f"Layer {best.layer}, the best on dev, does not clearly add to what layer 0 tells of {best.task}."
    else:
        claim = f"There is no verdict on what layer {best.layer} adds for {best.task} ({best.verdict})."
    measure = MEASURES[best.measure]
    evidence = f"{measure.title} with layer 0 alone is {measure.with_interval(best.layer_0)}, and this layer adds "
    evidence += f"{lead_in_words(best.added, best.measure)}."
    evidence += best.without_copies.sentence(digits=measure.digits, scale=measure.scale, unit=measure.lead_unit)
    evidence += f" Untrained, it adds {lead_in_words(best.untrained, best.measure)}." if best.untrained else ""
    return Finding(claim, evidence)


def _draw(rows: list[BeyondRow]) -> Figure:
    measures = {row.task: row.measure for row in rows}
    figure, grid = panels(len(measures), height=2.4)
    for axes, (task, measure) in zip(grid, measures.items(), strict=True):
        by_layer(axes, {row.layer: row.added for row in rows if row.task == task and row.added}, task, ORIGINAL, 1)
        axes.axhline(0, color=CONTROL["color"], linestyle=":")
        axes.set(title=f"{task}, beyond layer 0", ylabel="R² added" if measure == R2 else "Nats a row added")
    return figure
