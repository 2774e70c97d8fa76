"""Erasing a concept inside a model at each layer, and scoring what it then does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

from unprobe.analyses.base import Analysis, Outcome, changed_values, dropped_values
from unprobe.analyses.reliance.ablations import ablations
from unprobe.analyses.reliance.method import HEAD, method
from unprobe.analyses.reliance.report import report_part
from unprobe.analyses.reliance.scorings import Scoring, ScoringPlan, counterfactuals
from unprobe.analyses.reliance.spec import AmnesicSpec, AmnesicStudy
from unprobe.analyses.reliance.tables import recovery_rows, trial_rows
from unprobe.analyses.reliance.verdicts import Trial
from unprobe.erasers.methods import DEFAULT_ERASER, projecting_method
from unprobe.errors import UnprobeError
from unprobe.jobs.job import Done, Job
from unprobe.measure.cells import Cell, Site
from unprobe.measure.conditions import (
    COUNTERFACTUAL,
    COUNTERFACTUAL_PLACEBO,
    PLACEBO,
    RANDOM,
    RESTORED,
    Condition,
    Erasure,
    erasures,
)
from unprobe.measure.in_model.decoding import Decodability
from unprobe.measure.in_model.erasures import ErasersInModel
from unprobe.measure.in_model.fitting import InModel
from unprobe.measure.in_model.gold import Answers, column_of_answers, require_one_a_sentence
from unprobe.measure.in_model.inputs import SUBWORDS_PER_WORD, check_model, inputs_for, reader_for
from unprobe.measure.in_model.plan import ModelReadout, readout_of
from unprobe.measure.in_model.recovery import ProbeRecovery, Recovery
from unprobe.measure.in_model.where import ENOUGH_MASKS, MASK_STRIDE, Tokens
from unprobe.measure.names import ALL, CLASSIFIER, PAIRS
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.tables import FittedRow, WarningRow
from unprobe.measure.tasks import checked_tasks
from unprobe.measure.workspace import Subject
from unprobe.models.encoding.encoder import source_of
from unprobe.models.heads.classifier import output_names
from unprobe.models.sites.hooks import check_layer, layers_of
from unprobe.models.spec import RESIDUAL
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row

COPIES_OF_STATES = 5
"""The states and their subwords, at one layer and the next, and the states that every scrubbing starts from."""
BYTES_PER_SCORE = 22
"""Four float32 figures, in base64."""


class Amnesic(Analysis[AmnesicStudy]):
    reads_vectors = False

    def __init__(self, spec: AmnesicStudy, subject: Subject) -> None:
        super().__init__(spec, subject)
        corpus, depth, site = subject.corpus, subject.encoder.depth, spec.model.site
        assert spec.amnesic is not None
        self._amnesic = amnesic = spec.amnesic
        amnesic.concepts = checked_tasks(corpus, amnesic.concepts, spec)
        self.tasks = checked_tasks(corpus, [*(amnesic.tasks or spec.class_tasks), *amnesic.concepts], spec)
        if numeric := [task for task in spec.numeric or [] if task in self.tasks]:
            raise UnprobeError(f"Amnesic probing needs classes, and {numeric[0]} is numeric.")
        amnesic.tasks = None if self.tasks == spec.tasks else self.tasks
        if not (amnesic.erasers or amnesic.top_k or amnesic.units):
            amnesic.erasers = [DEFAULT_ERASER]
        for name in amnesic.erasers or []:
            projecting_method(name, "Amnesic probing")
        for layer in amnesic.layers or []:
            check_layer(layer, depth, site)
        self._layers = amnesic.layers = sorted(amnesic.layers or layers_of(depth, site))
        if site != RESIDUAL and "norms" in amnesic.scrub_at:
            raise UnprobeError(f"--scrub-at norms is for the residual stream, and this study is of the site {site}.")
        is_classifier = source_of(subject.encoder).classifier_kind() is not None
        if is_classifier and amnesic.pairs:
            raise UnprobeError(f"{spec.model.name} is a classifier, and minimal pairs need a language model.")
        self._reader = reader_for(subject, classifies=is_classifier and not amnesic.modes)
        self._recovered = self.tasks
        self._outputs = output_names(self._reader.source) if self._reader.classifies else ()
        self._settle_gold()
        labels = Rows.of(corpus, self.tasks, spec)
        ablated = ablations(amnesic, labels, self._layers, subject.encoder.width // subject.unit_width)
        self._erasures = list(erasures([*(amnesic.erasers or []), *ablated], amnesic.concepts, self.tasks))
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
    def is_asked(spec: AmnesicStudy) -> bool:
        return spec.amnesic is not None

    @staticmethod
    def added_tasks(spec: AmnesicStudy) -> list[str]:
        return spec.amnesic.concepts if spec.amnesic and not spec.amnesic.tasks else []

    def check(self, has_model: bool) -> TokenizerWarnings:
        scrubs_norms = self._amnesic.scrub and "norms" in self._amnesic.scrub_at
        blocks = [layer for layer in self._layers if layer and scrubs_norms]
        checked = check_model(self._reader, self.subject, self._layers if has_model else None, blocks)
        return replace(checked, notes=[*checked.notes, *self._notes])

    def _erasers(self, results: Results) -> ErasersInModel:
        own, inputs = self._amnesic, inputs_for(self._reader, results.workspace)
        return ErasersInModel(
            inputs,
            self._erasures,
            own.placebos,
            self._layers,
            own.train_sentences,
            own.seeds[0],
            self._counterfactuals,
            own.ablate_to,
        )

    def _sites(self, scoring: Scoring) -> list[Site]:
        """Scrubbing the study's site needs more than one layer, and scrubbing the norms a block."""
        sites, own = [Site(layer, self.spec.model.site) for layer in self._layers], self._amnesic
        if own.scrub and scoring.where.name == ALL:
            if "residual" in own.scrub_at and len(self._layers) > 1:
                sites.append(Site(None, self.spec.model.site))
            if "norms" in own.scrub_at and any(self._layers):
                sites.append(Site(None, "norms"))
        return sites

    def _controls(self, cell: Cell) -> list[Cell]:
        erasure, draws = cell.condition.erasure, range(self._amnesic.placebos)
        controls = [Condition(erasure, RESTORED)] if readout_of(cell).is_of_language else []
        controls += [Condition(erasure, RANDOM, seed) for seed in self._amnesic.seeds]
        controls += [Condition(erasure, PLACEBO, draw) for draw in draws]
        can_move = erasure.erased in self._counterfactuals and not readout_of(cell).is_of_language
        if can_move and cell.site.layer is not None:
            controls.append(Condition(erasure, COUNTERFACTUAL))
            controls += [Condition(erasure, COUNTERFACTUAL_PLACEBO, draw) for draw in draws]
        return list(map(cell.under, controls))

    def _sweeps(self, erasers: ErasersInModel, erasure: Erasure) -> Iterator[list[Cell]]:
        """For each behaviour that is scored, the erasure's own cell at each site."""
        for each in self._scorings[erasure.erased]:
            # A pair has no tag, and nor has a sentence whose words have them.
            is_untagged = each.task == PAIRS or (self._reader.head, self._reader.level) == ("sequence", "word")
            readout = ModelReadout(
                each.task, erasure.erased, each.where, each.tokens, not is_untagged, each.parts, erasers,
                answers=self._answers if each.task == CLASSIFIER else None, skipped=each.skipped, offered=each.offered,
            )  # fmt: skip
            yield [Cell(site, readout, Condition(erasure), eval_set=each.eval_set) for site in self._sites(each)]

    @property
    def _kinds_of_token(self) -> list[Tokens]:
        """Recovery, and the erasers that a run hands over, are of unmasked tokens in the masked mode too."""
        kinds = [scoring.tokens for own in self._scorings.values() for scoring in own]
        return list(dict.fromkeys(["pieces", *kinds] if "masking" in kinds else kinds))

    def _recovery(self, erasers: ErasersInModel, erasure: Erasure) -> list[Job[Recovery]]:
        """One job, or none. It goes with the language model's own predictions."""
        own, real = self._amnesic, Condition(erasure)

        def work(done: Done) -> ProbeRecovery:
            fitted = erasers.fitted(done, real, "pieces") or InModel()
            return ProbeRecovery(erasers.inputs, fitted.erasers, self._layers, self._recovered, own.recovery_sentences)

        if not (own.recovery and own.modes and ALL in (own.positions or [])):
            return []
        return [Job(f"in the model: recovery after {erasure.title}", work, needs=[erasers.job(real, "pieces")])]

    def cells(self, results: Results) -> Iterator[Cell | Job[Any]]:
        erasers = self._erasers(results)
        for erasure in self._erasures:
            yield from (erasers.job(Condition(erasure), tokens) for tokens in self._kinds_of_token)
            yield from self._recovery(erasers, erasure)
            for cell in chain.from_iterable(self._sweeps(erasers, erasure)):
                yield from (cell, *self._controls(cell))

    def tables(self, results: Results) -> Iterator[Row]:
        erasers, done = self._erasers(results), results.done
        for erasure in self._erasures:
            sweeps = list(self._sweeps(erasers, erasure))
            yield from self._fitting_rows(erasers, done, erasure, sweeps)
            for job in (job for job in self._recovery(erasers, erasure) if job in done):
                yield from recovery_rows(erasure, done[job], results.workspace.labels)
            for sweep in sweeps:
                cells = [cell for cell in sweep if cell in results]
                if cells and not results[cells[0]].sentences:
                    text = f"No sentence that was scored has a label for {erasure.erased}. Raise --max-sentences."
                    yield WarningRow(None, "nothing scored", f"in the model: {erasure.title}", text)
                    continue
                for cell in cells:
                    yield from trial_rows(self._trial(erasers, results, cell, sites=len(cells)))

    def _trial(self, erasers: ErasersInModel, results: Results, cell: Cell, sites: int) -> Trial:
        tokens = readout_of(cell).tokens
        alone, used = (erasers.fitted(results.done, cell.condition, tokens, site) for site in (None, cell.site))
        assert alone is not None and used is not None
        # Scrubbing needs the concept to be at any one of the layers.
        decodings = [each.decoding for each in alone.erasers if cell.site.layer in (each.layer, None)]
        varying = {each.layer for each in used.erasers if not each.collapsed}
        return Trial(
            results,
            cell,
            [control for control in self._controls(cell) if control in results],
            sites,
            Decodability.of(decodings, tried=len(alone.erasers)),
            has_collapsed=any(each.layer not in varying for each in used.erasers),
            units=tuple(
                dict.fromkeys(unit for each in used.erasers if cell.site.layer is not None for unit in each.units)
            ),
        )

    def _fitting_rows(
        self, erasers: ErasersInModel, done: Done, erasure: Erasure, sweeps: list[list[Cell]]
    ) -> Iterator[Row]:
        for tokens in self._kinds_of_token:
            for each in (erasers.fitted(done, Condition(erasure), tokens) or InModel()).erasers:
                if tokens == "masking" and not each.at_head:
                    continue
                kind = HEAD if each.at_head and tokens in ("pieces", "masking") else tokens
                yield FittedRow("eraser", erasure.eraser, erasure.erased, erasure.given, each.layer, kind, each.eraser)
        places: list[tuple[Tokens, Site | None]] = [(tokens, None) for tokens in self._kinds_of_token]
        places += dict.fromkeys(
            (readout_of(cell).tokens, cell.site) for cell in chain.from_iterable(sweeps) if cell.site.layer is None
        )
        for condition, (tokens, site) in product(erasers.fitted_conditions(erasure), places):
            # All the placebos share a subject, so that the report says once what befell several.
            title = erasure.title + (", a placebo" if condition.control else "")
            subject = f"in the model: scrubbing by {title}" if site else f"in the model: {title}"
            for caution in (erasers.fitted(done, condition, tokens, site) or InModel()).cautions:
                yield WarningRow(caution.layer, caution.kind, subject, caution.text)

    def disk_needed(self, labels: Rows) -> int:
        corpus, width, layers = self.subject.corpus, self.subject.encoder.width, len(self._layers)
        train, test = (
            sum(len(word.split()) for words in corpus.sentences(split) for word in words) for split in ("train", "test")
        )
        states = COPIES_OF_STATES * train * SUBWORDS_PER_WORD * width * 4
        placebos = self._amnesic.placebos
        # Alone and for scrubbing: the eraser, a table that is a quarter of its size, and the placebos' erasers.
        each_layer = sum(erasure.most_bytes(labels, width) for erasure in self._erasures) * self.subject.unit_width
        erasers = 2 * (1.25 + placebos) * layers * each_layer
        subwords = (
            SUBWORDS_PER_WORD * test * min((self._amnesic.max_sentences or math.inf) / len(corpus.sentences("test")), 1)
        )
        sweeps = sum(len(self._scorings[erasure.erased]) for erasure in self._erasures)
        if "masked" in (self._amnesic.modes or []):
            erasers *= 3
            states += COPIES_OF_STATES * MASK_STRIDE * min(train * SUBWORDS_PER_WORD, ENOUGH_MASKS) * width * 4
        elif self._reader.classifies:
            erasers *= 2
        variants = sweeps * (layers + 1) * (2 + len(self._amnesic.seeds) + placebos)
        return int(states + erasers + variants * subwords * BYTES_PER_SCORE)

    @staticmethod
    def report(outcome: Outcome[AmnesicStudy]) -> ReportPart:
        assert outcome.spec.amnesic is not None
        described = ReportPart([], [], method=method(outcome.spec.amnesic, outcome.tables))
        return described + report_part(outcome.tables, outcome.context)

    @classmethod
    def carried_on(cls, old: AmnesicStudy, new: AmnesicStudy) -> Mapping[str, object]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        lists = {"concepts", "tasks"}
        if earlier and later and earlier.model_dump(exclude=lists) == later.model_dump(exclude=lists):
            joined = {key: list(dict.fromkeys([*getattr(earlier, key), *getattr(later, key)])) for key in lists}
            later = later.model_copy(update=joined)
        return {"amnesic": later or earlier}

    @staticmethod
    def replaced(old: AmnesicStudy, new: AmnesicStudy) -> list[str]:
        earlier, later = _with_own_tasks(old), _with_own_tasks(new)
        assert earlier is not None
        if later is None:
            return [f"the amnesic results for {', '.join(earlier.concepts)}"]
        changes = [
            *dropped_values(
                earlier,
                later,
                "concepts",
                "tasks",
                "erasers",
                "layers",
                "seeds",
                "modes",
                "positions",
                "scrub_at",
                "top_k",
            )
        ]
        kept = {Path(path).resolve() for path in later.pairs or []}
        changes += [f"the pairs {Path(path).name}" for path in earlier.pairs or [] if Path(path).resolve() not in kept]
        changes += changed_values(
            earlier, later, "placebos", "max_sentences", "recovery", "recovery_sentences", "scrub", "train_sentences",
            "pair_columns", "pair_layout", "pair_scoring", "gold", "counterfactual", "toward", "units", "ablate_to",
        )  # fmt: skip
        return [f"the amnesic results that were made with {' or '.join(changes)}"] if changes else []


def _with_own_tasks(spec: AmnesicStudy) -> AmnesicSpec | None:
    return spec.amnesic.model_copy(update={"tasks": spec.amnesic.tasks or spec.tasks}) if spec.amnesic else None
