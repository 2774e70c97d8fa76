"""Erasing a concept inside a model at each layer, and scoring what it then does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from unprobe.analyses.base import (
    Analysis,
    Outcome,
    Subject,
    TokenizerWarnings,
    Workspace,
    changed_values,
    dropped_values,
)
from unprobe.analyses.conditions import Erasure, erasures
from unprobe.analyses.interventions.account import account
from unprobe.analyses.interventions.agenda import Scoring, ScoringPlan, counterfactuals
from unprobe.analyses.interventions.behaviour_tables import BehaviourTables
from unprobe.analyses.interventions.fitting import LayerEraser, Treatment
from unprobe.analyses.interventions.gold import Answers, column_of_answers, require_one_a_sentence
from unprobe.analyses.interventions.jobs import Sweep
from unprobe.analyses.interventions.plan import AmnesicPlan
from unprobe.analyses.interventions.rows import PAIRS
from unprobe.analyses.interventions.spec import AmnesicSpec, InterventionsSpec
from unprobe.analyses.interventions.swept import Swept
from unprobe.analyses.interventions.tables import SweepTables, recovery_rows
from unprobe.analyses.interventions.variants import Fits
from unprobe.analyses.interventions.where import ENOUGH_MASKS, MASK_STRIDE
from unprobe.analyses.interventions.workbench import (
    PIECES_PER_WORD,
    check_model,
    inputs_for,
    reader_for,
    write_sentences,
)
from unprobe.analyses.labels import Labels, checked_tasks
from unprobe.analyses.rows import FittedRow, WarningRow
from unprobe.erasers.methods import projecting_method
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.models.encoding.encoder import source_of
from unprobe.models.heads.classifier import output_names
from unprobe.models.sites.hooks import check_layer
from unprobe.report.content import Account
from unprobe.report.rows import Row

HEAD = "head"
COPIES_OF_STATES = 4
"""The states and their pieces, at one layer and the next."""
BYTES_PER_SCORE = 22
"""Four float32 figures, in base64."""


class Interventions(Analysis[InterventionsSpec]):
    reads_vectors = False

    def __init__(self, spec: InterventionsSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        corpus, depth = subject.corpus, subject.encoder.depth
        assert spec.amnesic is not None
        self._amnesic = amnesic = spec.amnesic
        amnesic.concepts = checked_tasks(corpus, amnesic.concepts, spec)
        self.tasks = checked_tasks(corpus, [*(amnesic.tasks or spec.class_tasks), *amnesic.concepts], spec)
        if numeric := [task for task in spec.numeric or [] if task in self.tasks]:
            raise UnprobeError(f"Amnesic probing needs classes, and {numeric[0]} is numeric.")
        amnesic.tasks = None if self.tasks == spec.tasks else self.tasks
        for name in amnesic.erasers:
            projecting_method(name, "Amnesic probing")
        self._erasures = list(erasures(amnesic.erasers, amnesic.concepts, self.tasks))
        for layer in amnesic.layers or []:
            check_layer(layer, depth)
        self._layers = amnesic.layers = sorted(amnesic.layers or range(depth + 1))
        is_classifier = source_of(subject.encoder).classifier_kind() is not None
        if is_classifier and amnesic.pairs:
            raise UnprobeError(f"{spec.model.name} is a classifier, and minimal pairs need a language model.")
        self._reader = reader_for(subject, spec, classifies=is_classifier and not amnesic.modes)
        self._recovered = self.tasks
        self._outputs = output_names(self._reader.source) if self._reader.classifies else ()
        self._settle_gold()
        labels = Labels.of(corpus, self.tasks, spec)
        for erasure in self._erasures:
            erasure.check(labels, subject.encoder.width)
        self._answers = Answers.of(self._outputs, labels, amnesic.gold, corpus) if self._outputs else None
        self._scorings = ScoringPlan(amnesic, self._reader, corpus, labels).scorings
        if not (amnesic.modes or any(erasure.given for erasure in self._erasures)):
            # Only recovery and a second concept have a use for the other tasks.
            self.tasks = [task for task in self.tasks if task in (*amnesic.concepts, amnesic.gold)]
        self._counterfactuals, self._notes = counterfactuals(
            amnesic, labels, is_scored=bool(amnesic.pairs or self._outputs)
        )

    def _settle_gold(self) -> None:
        amnesic, corpus = self._amnesic, self.subject.corpus
        if amnesic.gold and not self._outputs:
            raise UnprobeError("--gold is for a model's own classifier, and this study scores none.")
        if column := amnesic.gold or (self._outputs and column_of_answers(corpus, self._outputs)):
            (amnesic.gold,) = checked_tasks(corpus, [column], self.spec)
            self.tasks = list(dict.fromkeys([*self.tasks, amnesic.gold]))
            if self._reader.head == "sequence":
                require_one_a_sentence(corpus, amnesic.gold)

    @staticmethod
    def is_asked(spec: InterventionsSpec) -> bool:
        return spec.amnesic is not None

    @staticmethod
    def added_tasks(spec: InterventionsSpec) -> list[str]:
        return spec.amnesic.concepts if spec.amnesic and not spec.amnesic.tasks else []

    def check(self, has_model: bool) -> TokenizerWarnings:
        scrubs_norms = self._amnesic.scrub and "norms" in self._amnesic.scrub_at
        blocks = [layer for layer in self._layers if layer and scrubs_norms]
        unseen = check_model(self._reader, self.subject, self._layers if has_model else None, blocks)
        return replace(unseen, notes=[*unseen.notes, *self._notes])

    def _plan(self, workspace: Workspace) -> AmnesicPlan:
        inputs, scored = inputs_for(self._reader, self.subject, workspace), (self._scorings, self._counterfactuals)
        return AmnesicPlan(self._amnesic, inputs, self._erasures, self._layers, self._recovered, *scored)

    def plan(self, workspace: Workspace) -> Iterator[Job[Any]]:
        return self._plan(workspace).jobs()

    def write_inputs(self, workspace: Workspace) -> None:
        write_sentences(self._plan(workspace).inputs, self.subject.corpus)

    def tables(self, workspace: Workspace, done: Done) -> Iterator[Row]:
        plan, labels = self._plan(workspace), workspace.labels
        for erasure in self._erasures:
            yield from _fitting_rows(plan, done, erasure)
            for job in (job for job in plan.recovery(erasure) if job in done):
                yield from recovery_rows(erasure, done[job], labels)
            for scoring in self._scorings[erasure.erased]:
                jobs = plan.sweeps(erasure, scoring)
                # A sweep that lost a part would pass for one over all its sentences.
                if all(job in done and done[job].scored for job in jobs):
                    fits, sweeps = plan.fits(done, Treatment(erasure), scoring), [done[job] for job in jobs]
                    yield from self._sweep_rows(workspace, erasure, scoring, fits, sweeps)

    def _sweep_rows(
        self, workspace: Workspace, erasure: Erasure, scoring: Scoring, fits: Fits, sweeps: list[Sweep]
    ) -> Iterator[Row]:
        # A pair has no tag, and nor has a sentence whose words have them.
        is_untagged = scoring.task == PAIRS or (self._reader.head, self._reader.level) == ("sequence", "word")
        classes = [] if is_untagged else workspace.labels.classes[erasure.erased]
        parts = [sweep.scored for sweep in sweeps if sweep.scored]
        swept = Swept(parts, sweeps[0].variants, classes, None if scoring.task == PAIRS else workspace.labels)
        model = self.subject.model
        obstacles = _obstacles(workspace, fits, swept.units)
        if not swept.units:
            text = f"No sentence that was scored has a label for {erasure.erased}. Raise --max-sentences."
            yield WarningRow(None, "nothing scored", f"in the model: {erasure.title}", text)
        elif scoring.is_of_language:
            hits = sum(sweep.majority_hits for sweep in sweeps)
            yield from SweepTables(model, erasure, scoring.task, scoring.where.name, swept, hits).rows(obstacles, fits)
        else:
            yield from BehaviourTables(model, erasure, scoring, swept, self._answers).rows(obstacles, fits)

    def disk_needed(self, labels: Labels) -> int:
        corpus, width, layers = self.subject.corpus, self.subject.encoder.width, len(self._layers)
        train, test = (
            sum(len(word.split()) for words in corpus.sentences(split) for word in words) for split in ("train", "test")
        )
        states = COPIES_OF_STATES * train * PIECES_PER_WORD * width * 4
        placebos = self._amnesic.placebos
        # Alone and for scrubbing: the eraser, a table that is a quarter of its size, and the placebos' erasers.
        erasers = 2 * (1.25 + placebos) * layers * sum(erasure.most_bytes(labels, width) for erasure in self._erasures)
        pieces = (
            PIECES_PER_WORD * test * min((self._amnesic.max_sentences or math.inf) / len(corpus.sentences("test")), 1)
        )
        sweeps = sum(len(self._scorings[erasure.erased]) for erasure in self._erasures)
        if "masked" in (self._amnesic.modes or []):
            erasers *= 3
            states += COPIES_OF_STATES * MASK_STRIDE * min(train * PIECES_PER_WORD, ENOUGH_MASKS) * width * 4
        elif self._reader.classifies:
            erasers *= 2
        variants = sweeps * (layers + 1) * (2 + len(self._amnesic.seeds) + placebos)
        return int(states + erasers + variants * pieces * BYTES_PER_SCORE)

    @staticmethod
    def account(outcome: Outcome[InterventionsSpec]) -> Account:
        sample = outcome.spec.amnesic.train_sentences if outcome.spec.amnesic else 0
        method = f"Its erasers are fitted on a seeded sample of at most {sample:,} training sentences." * bool(sample)
        return account(outcome.tables) + Account([], [], method=method)

    @classmethod
    def carried_on(cls, old: InterventionsSpec, new: InterventionsSpec) -> Mapping[str, object]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        lists = {"concepts", "tasks"}
        if earlier and later and earlier.model_dump(exclude=lists) == later.model_dump(exclude=lists):
            joined = {key: list(dict.fromkeys([*getattr(earlier, key), *getattr(later, key)])) for key in lists}
            later = later.model_copy(update=joined)
        return {"amnesic": later or earlier}

    @staticmethod
    def replaced(old: InterventionsSpec, new: InterventionsSpec) -> list[str]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        assert earlier is not None
        if later is None:
            return [f"the amnesic results for {', '.join(earlier.concepts)}"]
        changes = [
            *dropped_values(
                earlier, later, "concepts", "tasks", "erasers", "layers", "seeds", "modes", "positions", "scrub_at"
            )
        ]
        kept = {Path(path).resolve() for path in later.pairs or []}
        changes += [f"the pairs {Path(path).name}" for path in earlier.pairs or [] if Path(path).resolve() not in kept]
        changes += changed_values(
            earlier, later, "placebos", "max_sentences", "recovery", "recovery_sentences", "scrub", "train_sentences",
            "pair_columns", "pair_layout", "pair_scoring", "gold", "counterfactual", "toward",
        )  # fmt: skip
        return [f"the amnesic results that were made with {' or '.join(changes)}"] if changes else []


def _with_own_tasks(spec: InterventionsSpec) -> AmnesicSpec | None:
    return spec.amnesic.model_copy(update={"tasks": spec.amnesic.tasks or spec.tasks}) if spec.amnesic else None


def _obstacles(workspace: Workspace, fits: Fits, units: int) -> dict[int, str]:
    """Why there is no verdict, for the layers that have none."""
    places = fits.by_place()
    if obstacle := workspace.obstacle(units):
        return dict.fromkeys(places, obstacle)
    return {place: "collapsed" for place, erasers in places.items() if _leave_nothing(erasers)}


def _leave_nothing(erasers: list[LayerEraser]) -> bool:
    """Whether at some site no kind of token still varies."""
    return bool({each.layer for each in erasers} - {each.layer for each in erasers if not each.collapsed})


def _fitting_rows(plan: AmnesicPlan, done: Done, erasure: Erasure) -> Iterator[Row]:
    kinds = [tokens for tokens in plan.kinds_of_token if plan.fit(tokens) in done]
    for tokens in kinds:
        for each in plan.fitted(done, Treatment(erasure), tokens).erasers:
            if tokens == "masking" and not each.at_head:
                continue
            fitted_on = HEAD if each.at_head and tokens in ("pieces", "masking") else tokens
            yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, each.layer, fitted_on, each.eraser)
    for treatment in plan.treatments(erasure):
        # All the placebos share a subject, so that the report says once what befell several.
        title = erasure.title + (", a placebo" if treatment.placebo else "")
        cautions = [(title, plan.fitted(done, treatment, tokens)) for tokens in kinds]
        scrubbings = (job for kind in plan.scrubbed_tokens(erasure) for job in plan.scrubbing(treatment, kind).values())
        cautions += [(f"scrubbing by {title}", done[job][0]) for job in scrubbings if job in done]
        for subject, fitted in cautions:
            yield from (
                WarningRow(each.layer, each.kind, f"in the model: {subject}", each.text) for each in fitted.cautions
            )
