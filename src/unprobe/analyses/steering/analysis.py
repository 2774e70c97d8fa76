"""A sweep over the strength with which a concept's direction is added, with its cost and samples."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from unprobe.analyses.base import Analysis, Outcome, Subject, TokenizerWarnings, Workspace
from unprobe.analyses.copies import WithoutCopies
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
from unprobe.metrics.estimate import Estimate, Interval, interval_of, resampled_mean
from unprobe.metrics.predictions import Target
from unprobe.models.sites.hooks import check_layer
from unprobe.models.sites.positions import Positions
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

    def check(self, has_model: bool) -> TokenizerWarnings:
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
        for directions in done.get(self._finding(workspace)) or []:
            layer, jobs = directions.layer, self._scoring(workspace, directions.layer)
            yield FittedRow("direction", "steer", concept, None, layer, "pieces", directions.real)
            if all(job in done for job in jobs):
                parts, variants = [done[job].scored for job in jobs], done[jobs[0]].variants
                labelled, every_piece = (Swept(parts, variants, own, labels) for own in (labels.classes[concept], []))
                for at in range(len(self._strengths)):
                    yield self._row(workspace, layer, at, labelled=labelled, every_piece=every_piece)
            for sample in done.get(self._sampling(workspace, layer)) or []:
                yield GenerationRow(layer, sample.strength, sample.prompt, sample.text)

    def _row(self, workspace: Workspace, layer: int, at: int, *, labelled: Swept, every_piece: Swept) -> SteeringRow:
        strength, tried = self._strengths[at], len(self._layers) * len(self._strengths)

        def effects_on(target: Target) -> list[Estimate]:
            return [self._effect(added, target) for added in _added_losses(labelled, at)]

        def judge(target: Target) -> tuple[str, Estimate]:
            effect, *placebos = effects_on(target)
            return _verdict_on(strength, effect, beyond_placebos(effect, placebos, tried)), effect

        effect, *placebo_effects = effects_on(labelled.target)
        cost, *placebo_costs = (
            resampled_mean(added, every_piece.target.units) for added in _added_losses(every_piece, at)
        )
        without_copies = WithoutCopies.of(labelled.target, judge)
        verdict, _ = judge(labelled.target)
        verdict = without_copies.confirmed(verdict, claims=(STEERS, REVERSES), otherwise=NOT_BEYOND_PLACEBOS)
        return SteeringRow(
            layer,
            self._own.concept,
            self._own.toward,
            strength,
            labelled.sentences,
            effect=effect.interval,
            added_loss=cost.interval,
            verdict=workspace.obstacle(labelled.units) or verdict,
            placebo_effect=_range(placebo_effects),
            placebo_added_loss=_range(placebo_costs),
            effect_beyond_placebos=beyond_placebos(effect, placebo_effects, tried),
            without_copies=without_copies,
        )

    def _effect(self, added_losses: np.ndarray, target: Target) -> Estimate:
        is_ours = target.codes == self._toward
        ours, others = (
            resampled_mean(np.where(side, added_losses, np.nan), target.units) for side in (is_ours, ~is_ours)
        )
        return others - ours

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


def _added_losses(swept: Swept, at: int) -> Iterator[np.ndarray]:
    """For each piece, at the strength in that position: under the concept's direction, and then each placebo's."""
    for variant, run in swept.edited.items():
        assert run.losses is not None and swept.untouched.losses is not None
        if variant.rank == at:
            yield run.losses - swept.untouched.losses


def _verdict_on(strength: float, estimate: Estimate, excess: Interval | None) -> str:
    """The effect, and its excess over the placebos', must both lie clearly on one side of zero."""
    if excess is None:
        return "too few placebos"
    if (effect := interval_of(estimate)) is None:
        return NOT_BEYOND_PLACEBOS
    if min(effect.low, excess.low) > 0 or max(effect.high, excess.high) < 0:
        return STEERS if effect.value * strength > 0 else REVERSES
    return NOT_BEYOND_PLACEBOS


def _range(placebos: Sequence[Estimate]) -> Interval | None:
    """Their mean, from the least to the most."""
    values = [placebo.value for placebo in placebos]
    return Interval(fmean(values), min(values), max(values)) if values else None
