"""A sweep over the strength with which a concept's direction is added, with its cost and samples."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from unprobe.analyses.base import Analysis, Outcome
from unprobe.analyses.reliance.scorings import in_jobs
from unprobe.analyses.reliance.spec import SteeringSpec
from unprobe.analyses.reliance.steering_report import REVERSES, STEERS, GenerationRow, SteeringRow, report_part
from unprobe.analyses.reliance.verdicts import NOT_BEYOND_PLACEBOS
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.measure.cells import Cell, Site
from unprobe.measure.conditions import PLACEBO, Addition, Condition
from unprobe.measure.in_model.behaviours import OfLanguage
from unprobe.measure.in_model.inputs import SUBWORDS_PER_WORD, check_model, inputs_for, reader_for, scored_sentences
from unprobe.measure.in_model.plan import ModelMeasurement, ModelReadout
from unprobe.measure.in_model.steering import (
    AlongProbe,
    Directions,
    DirectionsInModel,
    FindDirections,
    Generate,
    Sample,
    probe_to_steer_along,
)
from unprobe.measure.in_model.where import Where
from unprobe.measure.names import MODES, TASK_PREFIX
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.tables import FittedRow
from unprobe.measure.tasks import checked_tasks
from unprobe.measure.verdicts import Contrast, Reason, compare, decide
from unprobe.measure.workspace import Subject
from unprobe.metrics.estimate import Estimate, interval_of, resampled_mean
from unprobe.metrics.predictions import Target
from unprobe.models.loading.provenance import source_for
from unprobe.models.sites.hooks import check_layer
from unprobe.models.sites.positions import Positions
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row

CHAT_PROMPTS, PLAIN_PROMPTS = ["Tell me about your day.", "Describe a city."], ["Yesterday, the", "I think that"]
BYTES_PER_STATE_VALUE = 12
"""Three float32 copies: two layers of the walk, and the subwords."""


class Steering(Analysis[SteeringSpec]):
    reads_vectors = False

    def __init__(self, spec: SteeringSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        assert spec.steering is not None
        self._own = own = spec.steering
        (own.concept,) = self.tasks = checked_tasks(subject.corpus, [own.concept], spec)
        self._reader, labels = reader_for(subject), Rows.of(subject.corpus, self.tasks, spec)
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
        self._along = self._direction_of(Path(own.probe)) if own.probe else None
        self._layers = own.layers = sorted(own.layers or [(subject.encoder.depth + 1) // 2])
        for layer in self._layers:
            check_layer(layer, subject.encoder.depth, spec.model.site)
        Positions.of(own.positions)
        if not (strengths := sorted(float(strength) for strength in own.strengths if strength)):
            raise UnprobeError("--strengths needs one that is not 0.")
        self._strengths = strengths
        own.prompts = own.prompts or (CHAT_PROMPTS if self._reader.source.tokenizer().chat_template else PLAIN_PROMPTS)

    def _direction_of(self, path: Path) -> AlongProbe:
        (probe, origin), own, files = probe_to_steer_along(path), self._own, self._reader.source.files
        source_for(origin, f"{files.name}@{files.commit}" if files.commit else files.name, "probe")
        own.layers = own.layers or [origin.layer]
        if (own.layers, self.spec.model.site) != ([origin.layer], origin.site):
            raise UnprobeError(
                f"The probe's direction is of layer {origin.layer} at the site {origin.site}, and no other."
            )
        if own.toward not in probe.classes_:
            raise UnprobeError(
                f"--toward: the probe has no class {own.toward!r}, only {name_some(probe.classes_, 30)}."
            )
        return AlongProbe(probe.direction(own.toward).tolist(), self._sentences)

    @staticmethod
    def is_asked(spec: SteeringSpec) -> bool:
        return spec.steering is not None

    @staticmethod
    def added_tasks(spec: SteeringSpec) -> list[str]:
        return [spec.steering.concept] if spec.steering else []

    def check(self, has_model: bool) -> TokenizerWarnings:
        return check_model(self._reader, self.subject, self._layers if has_model else None)

    def _directions(self, results: Results) -> DirectionsInModel:
        own, inputs = self._own, inputs_for(self._reader, results.workspace)
        return DirectionsInModel(
            FindDirections(
                inputs,
                own.concept,
                self._toward,
                self._layers,
                own.placebos,
                own.seed,
                own.train_sentences,
                self._along,
            )
        )

    def _cells(self, directions: DirectionsInModel, layer: int, strength: float, is_by_tag: bool) -> list[Cell]:
        """The concept's direction, and then each placebo's. The cost is over all tokens, and the effect by tag."""
        own = self._own
        parts = {name: OfLanguage(part, MODES["next"]) for name, part in in_jobs("sentences", self._sentences)}
        readout = ModelReadout(TASK_PREFIX + "next", own.concept, Where(), "pieces", is_by_tag, parts, directions)
        edit = Addition(own.concept, own.toward, strength)
        conditions = [Condition(edit), *(Condition(edit, PLACEBO, draw) for draw in range(own.placebos))]
        return [Cell(Site(layer, self.spec.model.site), readout, condition) for condition in conditions]

    def _sampling(self, directions: DirectionsInModel, layer: int) -> Job[list[Sample]]:
        own, strengths = self._own, sorted([0.0, *self._strengths])

        def work(done: Done) -> Generate:
            real = directions.at(done, layer).real
            return Generate(directions.inputs, layer, real, strengths, own.prompts or [], own.new_tokens, own.positions)

        return Job(f"steering at layer {layer}, samples", work, needs=[directions.job])

    def cells(self, results: Results) -> Iterator[Cell | Job[Any]]:
        directions = self._directions(results)
        for layer in self._layers:
            for strength, is_by_tag in product(self._strengths, (True, False)):
                yield from self._cells(directions, layer, strength, is_by_tag)
            yield self._sampling(directions, layer)

    def tables(self, results: Results) -> Iterator[Row]:
        directions = self._directions(results)
        for found in results.done.get(directions.job) or []:
            yield FittedRow("direction", "steer", self._own.concept, None, found.layer, "pieces", found.real)
            for strength in self._strengths:
                by_tag, overall = (
                    [cell for cell in self._cells(directions, found.layer, strength, is_by_tag) if cell in results]
                    for is_by_tag in (True, False)
                )
                if by_tag:
                    yield self._row(results, found, strength, by_tag=by_tag, overall=overall)
            for sample in results.done.get(self._sampling(directions, found.layer)) or []:
                yield GenerationRow(found.layer, sample.strength, sample.prompt, sample.text)

    def _row(
        self, results: Results, directions: Directions, strength: float, *, by_tag: list[Cell], overall: list[Cell]
    ) -> SteeringRow:
        found, tried = results[by_tag[0]], len(self._layers) * len(self._strengths)
        assert isinstance(found, ModelMeasurement)
        added_losses = [_added_losses(results, cell) for cell in by_tag]
        members = [np.isin(found.words, directions.placebo_members[cell.condition.draw]) for cell in by_tag[1:]]

        def contrasts(test: Target) -> tuple[Contrast, Contrast]:
            """With what the placebos' directions do for the concept's class, and with what each does for its own.

            The mean of any set of words can favour those words, so a meaningless concept passes the first alone.
            """
            own, *placebos = (_effect(each, test.y == self._toward, test) for each in added_losses)
            on_their_own = (_effect(each, inside, test) for each, inside in zip(added_losses[1:], members, strict=True))
            defined = [effect for effect in on_their_own if effect.is_defined]
            return compare(own, placebos, drawn_at=tried), compare(own, defined, drawn_at=tried)

        def rule(test: Target) -> tuple[str, Estimate]:
            both = contrasts(test)
            return _verdict_on(strength, both), both[0].own

        reason = results.reason(by_tag[0])
        decision = decide(found.target, rule, claims=(STEERS, REVERSES), otherwise=NOT_BEYOND_PLACEBOS, reason=reason)
        own, *placebos = (resampled_mean(_added_losses(results, cell), results[cell].target) for cell in overall)
        (effect, beside_own), cost = contrasts(found.target), compare(own, placebos)
        return SteeringRow(
            by_tag[0].layer,
            self._own.concept,
            self._own.toward,
            strength,
            found.sentences,
            effect=effect.own.interval,
            added_loss=cost.own.interval,
            verdict=decision.verdict,
            placebo_effect=effect.null_range,
            placebo_added_loss=cost.null_range,
            effect_beyond_placebos=effect.interval,
            placebo_own_effect=beside_own.null_range,
            effect_beyond_placebo_own=beside_own.interval,
            without_copies=decision.without_copies,
        )

    def disk_needed(self, labels: Rows) -> int:
        words = sum(len(word.split()) for sentence in self.subject.corpus.sentences("train") for word in sentence)
        return int(BYTES_PER_STATE_VALUE * SUBWORDS_PER_WORD * words * self.subject.encoder.width)

    @staticmethod
    def report(outcome: Outcome[SteeringSpec]) -> ReportPart:
        assert outcome.spec.steering is not None
        return report_part(outcome.tables, outcome.context, outcome.spec.steering)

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


def _added_losses(results: Results, cell: Cell) -> np.ndarray:
    edited, untouched = (results[each].predictions.losses for each in (cell, cell.untouched))
    assert edited is not None and untouched is not None
    return edited - untouched


def _effect(added_losses: np.ndarray, is_ours: np.ndarray, test: Target) -> Estimate:
    ours, others = (resampled_mean(np.where(side, added_losses, np.nan), test) for side in (is_ours, ~is_ours))
    return others - ours


def _verdict_on(strength: float, contrasts: Sequence[Contrast]) -> str:
    """The effect, and each of its margins over the placebos', must all lie clearly on one side of zero."""
    if any(each.interval is None for each in contrasts):
        return Reason.TOO_FEW_PLACEBOS
    own = interval_of(contrasts[0].own)
    is_above, is_below = all(each.is_above for each in contrasts), all(each.is_below for each in contrasts)
    if own and ((is_above and own.low > 0) or (is_below and own.high < 0)):
        return STEERS if own.value * strength > 0 else REVERSES
    return NOT_BEYOND_PLACEBOS
