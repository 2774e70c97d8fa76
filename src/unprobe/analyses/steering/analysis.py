"""A sweep over the strength with which a concept's direction is added, with its cost and samples."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from unprobe.analyses.base import Analysis, Outcome, Subject, Unseen, Workspace
from unprobe.analyses.interventions.agenda import in_jobs
from unprobe.analyses.interventions.swept import Swept
from unprobe.analyses.interventions.verdicts import NOT_BEYOND_PLACEBOS, beyond_placebos
from unprobe.analyses.interventions.workbench import (
    PIECES_PER_WORD,
    check_model,
    inputs_for,
    reader_for,
    scored_sentences,
    write_sentences,
)
from unprobe.analyses.labels import Labels, checked_tasks
from unprobe.analyses.rows import FittedRow
from unprobe.analyses.steering.account import (
    REVERSES,
    STEERS,
    GenerationRow,
    SteeringRow,
    account,
)
from unprobe.analyses.steering.jobs import Directions, FindDirections, Generate, Sample, ScoreSteering, Steered
from unprobe.analyses.steering.spec import SteeringSpec
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.metrics.estimate import Estimate, Interval, resampled_mean
from unprobe.metrics.predictions import Predictions
from unprobe.models.positions import Positions
from unprobe.models.sites import check_layer
from unprobe.report.content import Account
from unprobe.report.rows import Row

CHAT_PROMPTS, PLAIN_PROMPTS = ["Tell me about your day.", "Describe a city."], ["Yesterday, the", "I think that"]
BYTES_PER_STATE_VALUE = 12
"""Three float32 copies: two layers of the walk, and the pieces."""


class Steering(Analysis[SteeringSpec]):
    reads_vectors = False

    def __init__(self, spec: SteeringSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        assert spec.steering is not None
        self._own = own = spec.steering
        (own.concept,) = self.tasks = checked_tasks(subject.corpus, [own.concept], spec)
        self._reader, labels = reader_for(subject, spec), Labels.of(subject.corpus, self.tasks, spec)
        if (is_classifier := self._reader.source.classifier_kind()) or not self._reader.predicts_next:
            what = "is a classifier" if is_classifier else "predicts masked tokens"
            raise UnprobeError(f"Steering needs a model that writes, and {spec.model.name} {what}.")
        if own.concept in (spec.numeric or []):
            raise UnprobeError(f"Steering needs classes, and {own.concept} is numeric.")
        if own.toward not in (classes := labels.task(own.concept).trained_classes):
            raise UnprobeError(
                f"--toward: {own.concept} is never {own.toward!r} in train. It has {name_some(classes, 30)}."
            )
        self._toward = classes.index(own.toward)
        self._sentences = scored_sentences(subject.corpus, labels, own.concept, own.max_sentences)
        scored = labels.column(own.concept)[labels.rows("test")][
            np.isin(subject.corpus.sentence_ids("test"), self._sentences)
        ]
        if len(set(scored[scored < len(labels.classes[own.concept])] == self._toward)) < 2:
            raise UnprobeError(
                f"The test sentences scored need both {own.toward!r} and another class. Raise --max-sentences."
            )
        self._layers = own.layers = sorted(own.layers or [(subject.encoder.depth + 1) // 2])
        for layer in self._layers:
            check_layer(layer, subject.encoder.depth)
        Positions.of(own.positions)
        if not (strengths := sorted(float(strength) for strength in own.strengths if strength)):
            raise UnprobeError("--strengths needs one that is not 0.")
        self._strengths = strengths
        own.prompts = own.prompts or (CHAT_PROMPTS if self._reader.source.tokenizer().chat_template else PLAIN_PROMPTS)

    @staticmethod
    def is_asked(spec: SteeringSpec) -> bool:
        return spec.steering is not None

    @staticmethod
    def added_tasks(spec: SteeringSpec) -> list[str]:
        return [spec.steering.concept] if spec.steering else []

    def check(self, has_model: bool) -> Unseen:
        return check_model(self._reader, self.subject, self._layers if has_model else None)

    def write_inputs(self, workspace: Workspace) -> None:
        write_sentences(inputs_for(self._reader, self.subject, workspace), self.subject.corpus)

    def _finding(self, workspace: Workspace) -> Job[list[Directions]]:
        own, inputs = self._own, inputs_for(self._reader, self.subject, workspace)
        work = FindDirections(
            inputs, own.concept, self._toward, self._layers, own.placebos, own.seed, own.train_sentences
        )
        return Job("steering: find the directions", lambda _: work)

    def _scoring(self, workspace: Workspace, layer: int) -> list[Job[Steered]]:
        inputs, finding = inputs_for(self._reader, self.subject, workspace), self._finding(workspace)

        def job(title: str, sentences: list[int]) -> Job[Steered]:
            def work(done: Done) -> ScoreSteering:
                directions = done[finding][self._layers.index(layer)]
                return ScoreSteering(inputs, self._own.concept, directions, self._strengths, sentences)

            return Job(f"steering at layer {layer}, {title}", work, needs=[finding])

        return [job(*part) for part in in_jobs("sentences", self._sentences)]

    def _sampling(self, workspace: Workspace, layer: int) -> Job[list[Sample]]:
        own, inputs, finding = self._own, inputs_for(self._reader, self.subject, workspace), self._finding(workspace)

        def work(done: Done) -> Generate:
            direction, strengths = done[finding][self._layers.index(layer)].real, sorted([0.0, *self._strengths])
            return Generate(inputs, layer, direction, strengths, own.prompts or [], own.new_tokens, own.positions)

        return Job(f"steering at layer {layer}, samples", work, needs=[finding])

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        yield self._finding(workspace)
        for layer in self._layers:
            yield from (*self._scoring(workspace, layer), self._sampling(workspace, layer))

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        labels, concept = workspace.labels, self._own.concept
        groups = labels.units[labels.rows("test")] if self.subject.corpus.split_by else None
        for directions in done.get(self._finding(workspace)) or []:
            layer, jobs = directions.layer, self._scoring(workspace, directions.layer)
            yield FittedRow("direction", "steer", concept, None, layer, "pieces", directions.real)
            if all(job in done for job in jobs):
                swept = Swept(
                    [done[job].scored for job in jobs], done[jobs[0]].variants, labels.classes[concept], groups
                )
                yield from (self._row(workspace, swept, layer, at) for at in range(len(self._strengths)))
            for sample in done.get(self._sampling(workspace, layer)) or []:
                yield GenerationRow(layer, sample.strength, sample.prompt, sample.text)

    def _row(self, workspace: Workspace, swept: Swept, layer: int, at: int) -> SteeringRow:
        runs = [run for variant, run in swept.edited.items() if variant.rank == at]
        (effect, *placebo_effects), (cost, *placebo_costs) = zip(
            *(self._measured(swept, run) for run in runs), strict=True
        )
        strength = self._strengths[at]
        excess = beyond_placebos(effect, placebo_effects, len(self._layers) * len(self._strengths))
        verdict = workspace.obstacle(swept.units) or _verdict_on(strength, effect.interval, excess)
        figures = (effect.interval, cost.interval, verdict, _range(placebo_effects), _range(placebo_costs), excess)
        return SteeringRow(layer, self._own.concept, self._own.toward, strength, swept.sentences, *figures)

    def _measured(self, swept: Swept, run: Predictions) -> tuple[Estimate, Estimate]:
        """The effect, and the loss added."""
        assert run.losses is not None and swept.untouched.losses is not None
        added = run.losses - swept.untouched.losses
        units = swept.target.units
        is_ours = swept.target.codes == self._toward
        ours, others = (resampled_mean(np.where(side, added, np.nan), units) for side in (is_ours, ~is_ours))
        return others - ours, resampled_mean(added, units)

    def disk_needed(self, labels: Labels) -> int:
        words = sum(len(word.split()) for sentence in self.subject.corpus.sentences("train") for word in sentence)
        return int(BYTES_PER_STATE_VALUE * PIECES_PER_WORD * words * self.subject.encoder.width)

    @staticmethod
    def account(outcome: Outcome[SteeringSpec]) -> Account:
        return account(outcome.tables)

    @classmethod
    def carried_on(cls, old: SteeringSpec, new: SteeringSpec) -> Mapping[str, object]:
        return {"steering": new.steering or old.steering}

    @staticmethod
    def replaced(old: SteeringSpec, new: SteeringSpec) -> list[str]:
        return (
            [f"the results of steering by {old.steering.concept}"]
            if old.steering and old.steering != new.steering
            else []
        )


def _verdict_on(strength: float, effect: Interval, excess: Interval | None) -> str:
    """The effect, and its excess over the placebos', must both lie clearly on one side of zero."""
    if excess is None:
        return "too few placebos"
    if min(effect.low, excess.low) > 0 or max(effect.high, excess.high) < 0:
        return STEERS if effect.value * strength > 0 else REVERSES
    return NOT_BEYOND_PLACEBOS


def _range(placebos: Sequence[Estimate]) -> Interval | None:
    """Their mean, from the least to the most."""
    values = [placebo.value for placebo in placebos]
    return Interval(fmean(values), min(values), max(values)) if values else None
