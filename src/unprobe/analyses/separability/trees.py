"""The structural probe at each layer beside its baselines, and what each erasure costs it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from unprobe.analyses.base import BYTES_PER_PREDICTION, Outcome
from unprobe.analyses.probing.cells import AfterProbing, probe_readout
from unprobe.analyses.probing.verdicts import READS, UNCLEAR
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.separability.trees_report import (
    CHAIN,
    COSTS,
    NO_COST,
    ExampleRow,
    TreeCostRow,
    TreeRow,
    report_part,
)
from unprobe.analyses.separability.trial import Trial
from unprobe.corpus.corpus import require_trees
from unprobe.errors import UnprobeError, concerning
from unprobe.measure.cells import TEST, Cell, Site
from unprobe.measure.cohort import WholeTrees
from unprobe.measure.conditions import erasures
from unprobe.measure.names import STRUCTURAL
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import MODEL, UNTRAINED
from unprobe.measure.tables import FittedRow
from unprobe.measure.verdicts import Reason, compare, decide, margin_of
from unprobe.measure.workspace import Subject
from unprobe.metrics.estimate import Estimate, interval_of
from unprobe.metrics.means import accuracy
from unprobe.metrics.predictions import TREE, Predictions, Target
from unprobe.metrics.trees import as_chain, distance_correlation, sentences_in
from unprobe.models.spec import RESIDUAL
from unprobe.report.content import ReportPart
from unprobe.report.rows import Row

EXAMPLE_LENGTHS = range(6, 19)
"""Words. A longer sentence does not fit across a page."""


class Trees(AfterProbing[SeparabilitySpec]):
    def __init__(self, spec: SeparabilitySpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        require_trees(subject.corpus)
        for name, other in subject.other_sets.items():
            with concerning(f"--eval {name}"):
                require_trees(other.corpus)
        if spec.where or subject.corpus.row_kind == "arc":
            raise UnprobeError(
                "The structural probe takes every word of a sentence, so --where and --arcs do not apply."
            )
        self._readout = replace(probe_readout(spec, TREE), kind=STRUCTURAL, labelling=WholeTrees())
        self._readout = replace(self._readout, tuning=replace(self._readout.tuning, grid=None, seed=spec.seeds[0]))
        self._own_layers = list(self.layers)
        self._has_layer_0 = 0 in self.layers or (
            spec.references and not spec.activations and spec.model.site == RESIDUAL
        )
        self.layers = sorted({*self.layers, *([0] if self._has_layer_0 else [])})

    @staticmethod
    def is_asked(spec: SeparabilitySpec) -> bool:
        return spec.probing and STRUCTURAL in spec.probes

    def _at(self, layer: int, source: str = MODEL) -> Cell:
        return Cell(Site(layer, self.spec.model.site), self._readout, source=source)

    def _sweep(self, source: str = MODEL) -> list[Cell]:
        return [self._at(layer, source) for layer in self._own_layers]

    def _trials(self, results: Results, source: str) -> list[Trial]:
        """Only the deepest layer has the untrained model's."""
        concepts = self.spec.class_tasks if self.spec.erasing else []
        layers = (
            self._own_layers
            if source == MODEL
            else self._own_layers[-1:]
            if source in results.workspace.baselines
            else []
        )
        found = product(layers, erasures(self.spec.erasers or [], concepts, self.tasks))
        return [Trial(self.spec, results, source, layer, erasure) for layer, erasure in found]

    def _under(self, trial: Trial) -> list[Cell]:
        """The erasure's cell, and then its controls'. Shuffled labels come last."""
        conditions = [trial.real, *trial.randoms, *([trial.shuffled] if trial.source == MODEL else [])]
        return [self._at(trial.layer, trial.source).under(condition) for condition in conditions]

    def cells(self, results: Results) -> Iterator[Cell]:
        yield from (self._at(layer) for layer in self.layers)
        yield from self._sweep(UNTRAINED) if UNTRAINED in results.workspace.baselines else ()
        yield from (replace(cell, eval_set=name) for name in self.subject.other_sets for cell in self._sweep())
        for trial in (*self._trials(results, MODEL), *self._trials(results, UNTRAINED)):
            yield from (*self._under(trial), trial.cell(trial.erasure.erased, trial.real))

    def tables(self, results: Results) -> Iterator[Row]:
        for name in (TEST, *self.subject.other_sets):
            yield from self._on_set(results, name)
        untrained = {(trial.layer, trial.erasure): trial for trial in self._trials(results, UNTRAINED)}
        for trial in self._trials(results, MODEL):
            if all(cell in results for cell in self._under(trial)):
                yield from map(results.row, self._under(trial))
                yield self._cost(results, trial, untrained.get((trial.layer, trial.erasure)))
        if best := results.searched(self._sweep()):
            yield from self._examples(results, best)

    def _on_set(self, results: Results, name: str) -> Iterator[Row]:
        """Each layer's row, and then the baselines'."""
        if (target := results.get(replace(self._sweep()[0], eval_set=name))) is None:
            return
        test, chain = target.target, as_chain(target.target.y)
        baselines = {
            "layer 0": self._at(0) if self._has_layer_0 else None,
            UNTRAINED: results.searched(self._sweep(UNTRAINED)),
        }
        nulls = {title: cell for title, cell in baselines.items() if name == TEST and cell and cell in results}
        for own, searched, is_best in results.reported(self._sweep()):
            if (cell := searched if name == TEST else replace(own, eval_set=name)) not in results:
                continue
            row = _judged(results, cell, chain, is_best)
            margins = {title: margin_of(_uuas(results, cell), _uuas(results, null)) for title, null in nulls.items()}
            yield replace(row, over_layer_0=margins.get("layer 0"), over_untrained=margins.get(UNTRAINED))
            yield results.row(replace(own, eval_set=name))
            if name == TEST and (file := results[own].probe):
                yield FittedRow("probe", STRUCTURAL, TREE, None, own.layer, "vectors", file, is_best)
        if "layer 0" in nulls and 0 not in self._own_layers:
            yield _judged(results, nulls["layer 0"], chain, is_best=False)
        for _, cell, is_best in results.reported(self._sweep(UNTRAINED)) if name == TEST else ():
            yield _judged(results, cell, chain, is_best)
        uuas, correlation = (interval_of(metric(test, chain)) for metric in (accuracy, distance_correlation))
        yield TreeRow(name, CHAIN, layer=None, is_best=False, uuas=uuas, rank_correlation=correlation)

    def _cost(self, results: Results, trial: Trial, untrained: Trial | None) -> TreeCostRow:
        real, *randoms, shuffled = self._under(trial)

        def lost(test: Target, cells: list[Cell]) -> Estimate:
            """Beside random directions."""
            erased, *controls = (accuracy(test, results[cell].predictions) for cell in cells)
            return Estimate.mean_of(controls) - erased

        def rule(test: Target) -> tuple[str, Estimate]:
            beyond_random, beyond_shuffled = lost(test, [real, *randoms]), lost(test, [real, shuffled])
            return COSTS if beyond_random.exceeds() and beyond_shuffled.exceeds() else NO_COST, beyond_random

        test, concept = results[real].target, trial.cell(trial.erasure.erased, trial.real)
        reason = results.reason(real, *randoms, shuffled) or (trial.reason() if concept in results else Reason.FAILED)
        decision = decide(test, rule, claims=[COSTS], otherwise=NO_COST, reason=reason)
        theirs = self._under(untrained) if untrained else []
        in_untrained = lost(test, theirs) if theirs and all(cell in results for cell in theirs) else None
        return TreeCostRow(
            trial.layer,
            trial.erasure,
            results[real].rank,
            verdict=decision.verdict,
            before=_uuas(results, real.untouched).interval,
            after=_uuas(results, real).interval,
            random=Estimate.mean_of([_uuas(results, cell) for cell in randoms]).interval,
            shuffled=_uuas(results, shuffled).interval,
            lost=interval_of(decision.figure),
            untrained_before=_uuas(results, theirs[0].untouched).interval if in_untrained else None,
            untrained_lost=interval_of(in_untrained),
            beyond_untrained=margin_of(decision.figure, in_untrained),
            without_copies=decision.without_copies,
        )

    def _examples(self, results: Results, best: Cell) -> Iterator[ExampleRow]:
        """The first test sentences that fit, so that they are not chosen by how well they did."""
        found, corpus = results[best], self.subject.corpus
        links = np.asarray(found.predictions.numbers)
        fitting = [rows for rows in sentences_in(found.target.y) if rows.stop - rows.start in EXAMPLE_LENGTHS]
        words = [word for split in corpus.splits for own in corpus.sentences(split) for word in own]
        for number, rows in enumerate(fitting[: self.spec.examples]):
            own = zip(results.folded(best).rows[rows], found.target.y[rows], links[rows], strict=True)
            for row, (position, head, is_punctuation), link in own:
                yield ExampleRow(number, int(position), words[row], int(head), int(link), bool(is_punctuation))

    def disk_needed(self, labels: Rows) -> int:
        fits = 2 + len(self.spec.erasers or []) * len(self.tasks) * (2 + len(self.spec.seeds))
        return len(self.layers) * (fits * BYTES_PER_PREDICTION * labels.scored + 8 * 128 * self.subject.model.width)

    @staticmethod
    def report(outcome: Outcome[SeparabilitySpec]) -> ReportPart:
        return report_part(outcome.tables, outcome.context)


def _uuas(results: Results, cell: Cell) -> Estimate:
    return accuracy(results[cell].target, results[cell].predictions)


def _judged(results: Results, cell: Cell, chain: Predictions, is_best: bool) -> TreeRow:
    found = results[cell]

    def rule(test: Target) -> tuple[str, Estimate]:
        own = accuracy(test, found.predictions)
        return READS if compare(own, [accuracy(test, chain)]).is_above else UNCLEAR, own

    decision = decide(found.target, rule, claims=[READS], otherwise=UNCLEAR, reason=results.reason(cell))
    return TreeRow(
        cell.eval_set,
        cell.source,
        cell.layer,
        is_best,
        uuas=interval_of(decision.figure),
        rank_correlation=interval_of(distance_correlation(found.target, found.predictions)),
        verdict=decision.verdict,
        over_chain=margin_of(decision.figure, accuracy(found.target, chain)),
        without_copies=decision.without_copies,
    )
