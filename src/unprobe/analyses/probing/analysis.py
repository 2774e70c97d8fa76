"""Probes and their control tasks at each layer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from unprobe.analyses.base import BYTES_PER_PREDICTION, Analysis, Outcome, changed_values, dropped_values
from unprobe.analyses.probing.cells import at_each_layer, probe_readout, probed
from unprobe.analyses.probing.comparison import comparison_rows
from unprobe.analyses.probing.comparison_report import report_of_models
from unprobe.analyses.probing.method import method
from unprobe.analyses.probing.numbers import regression_rows
from unprobe.analyses.probing.report import report_part
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.tables import baseline_rows, control_rows, probe_rows, readability_rows
from unprobe.analyses.spec import FOLD_KEYS
from unprobe.errors import UnprobeError
from unprobe.measure.cells import Cell, Site
from unprobe.measure.conditions import CONTROL_TASK, Condition
from unprobe.measure.names import LINEAR, SPARSE, STRUCTURAL, USUAL_TOP_K
from unprobe.measure.probe_jobs import MOST_CLASSES
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import INDEPENDENT, MODEL, UNTRAINED, WORDS
from unprobe.measure.workspace import Subject
from unprobe.models.encoding.encoder import inputs_of
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.probes.kinds import PROBES
from unprobe.report.content import ReportPart
from unprobe.report.context import Context
from unprobe.report.rows import Row, Tables


class Probing(Analysis[ProbingSpec]):
    def __init__(self, spec: ProbingSpec, subject: Subject) -> None:
        super().__init__(spec, subject)
        layers = subject.checked_layers(spec.layers)
        if spec.layers is None and subject.corpus.synthetic:
            # The demo is meant to be quick.
            layers = sorted({layers[0], layers[-1]})
        self.layers = spec.layers = layers
        self.tasks = spec.tasks or []
        # A control task gives each word a tag, which whole texts have no use for.
        self._controlled = spec.class_tasks if subject.corpus.level == "word" else []
        self._settle_top_k()
        self._probed = probed(spec)
        named, used = [kind for kind in spec.probes[1:] if kind != STRUCTURAL], {kind for kind, _ in self._probed}
        self._idle = [
            f"The {PROBES[kind].title} is for numbers. Name such a task with --numeric."
            if PROBES[kind].reads_numbers
            else f"The {PROBES[kind].title} is for classes, and every task is numeric."
            for kind in named
            if kind not in used
        ]
        if named and len(self._idle) == len(named):
            raise UnprobeError(self._idle[0])
        self.reads_tokens = any(PROBES[kind].reads_tokens for kind in used)
        if self.reads_tokens and spec.activations:
            raise UnprobeError(
                "--activations has one vector a row, and a probe over tokens needs one a token. Give --model or, "
                "in Python, fit AttentionProbe or MaxProbe on a list of arrays."
            )
        if self.reads_tokens:
            inputs_of(subject.encoder, subject.corpus, tokens=True)

    def _settle_top_k(self) -> None:
        spec, subject = self.spec, self.subject
        if SPARSE not in spec.probes:
            if spec.top_k:
                raise UnprobeError("--top-k is for sparse probes. Add --probes sparse.")
            return
        units = min(map(subject.width_at, self.layers)) // subject.unit_width
        spec.top_k = sorted(spec.top_k or [k for k in USUAL_TOP_K if k <= units])
        if spec.top_k[-1] > units:
            raise UnprobeError(f"--top-k asks for {spec.top_k[-1]} units, and a layer has only {units}.")

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing

    def check(self, has_model: bool) -> TokenizerWarnings:
        return TokenizerWarnings([f"One kind of probe was not used. {why}" for why in self._idle])

    def _sources(self, results: Results, kind: str) -> list[str]:
        """The independent subspaces are planted to be linear, and only for classes. A user's own arrays are pooled."""
        if PROBES[kind].reads_tokens:
            made = {source for source, _ in results.workspace.tokens} or {UNTRAINED, WORDS}
            return [MODEL, *(each for each in results.workspace.baselines if each in made)]
        return [MODEL, *(each for each in results.workspace.baselines if kind == LINEAR or each != INDEPENDENT)]

    def _control(self, cell: Cell) -> Cell:
        return cell.under(Condition(control=CONTROL_TASK, draw=self.spec.seeds[0]))

    def cells(self, results: Results) -> Iterator[Cell]:
        for source, layer in product(self._sources(results, LINEAR), self.layers):
            for kind, task in (pair for pair in self._probed if source in self._sources(results, pair[0])):
                # No table of labels has a place for planted subspaces.
                if source == INDEPENDENT and task in self.spec.label_tasks:
                    continue
                site = Site(layer, self.spec.model.site)
                yield (cell := Cell(site, probe_readout(self.spec, task, kind), source=source))
                if (source, kind) == (MODEL, LINEAR) and task in self._controlled:
                    yield self._control(cell)

    def tables(self, results: Results) -> Iterator[Row]:
        sweeps = {(kind, task): at_each_layer(self.spec, task, kind) for kind, task in self._probed}
        best = set(map(results.best, sweeps.values()))
        for at_one_layer in zip(*sweeps.values(), strict=True):
            finished = [cell for cell in at_one_layer if cell in results]
            for cell in finished:
                yield from probe_rows(results, cell, is_best=cell in best)
            for cell in (cell for cell in finished if self._control(cell) in results):
                yield from control_rows(results, cell, self._control(cell))
        for (kind, task), cells in sweeps.items():
            baselines = [at_each_layer(self.spec, task, kind, source) for source in self._sources(results, kind)[1:]]
            if task not in self.spec.class_tasks:
                yield from regression_rows(results, cells, baselines)
                continue
            yield from readability_rows(results, cells, at_each_layer(self.spec, task), baselines)
            for baseline in baselines:
                yield from baseline_rows(results, cells, baseline)

    def disk_needed(self, labels: Rows) -> int:
        weights = 8 * self.subject.width_at(max(self.layers)) * sum(len(labels.classes[task]) for task in self.tasks)
        predictions = BYTES_PER_PREDICTION * labels.scored
        unsaved = len(self._controlled) + len(self._probed) * len(self.subject.baselines)
        for_each_kind = weights + len(self.tasks) * predictions
        for_each_kind += 4 * labels.scored * sum(min(len(labels.classes[task]), MOST_CLASSES) for task in self.tasks)
        starts = 0 if self.spec.cross_validates else weights * len(self.subject.baselines)
        return len(self.layers) * (len(self.spec.probes) * for_each_kind + unsaved * predictions + starts)

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        shown = replace(outcome, tables=outcome.tables.without("task", outcome.spec.label_tasks))
        return ReportPart([], [], method=method(outcome)) + report_part(shown)

    @staticmethod
    def compared(models: Sequence[tuple[ProbingSpec, Results]]) -> Iterator[Row]:
        return comparison_rows(models)

    @staticmethod
    def report_of_models(tables: Tables, context: Context) -> ReportPart:
        return report_of_models(tables, context)

    @classmethod
    def carried_on(cls, old: ProbingSpec, new: ProbingSpec) -> Mapping[str, object]:
        if new.probing or not old.probing:
            return {}
        model = new.model.model_copy(update=old.model.model_dump(include=set(OF_CACHED_VECTORS)))
        kept = (key for key in ProbingSpec.model_fields if key not in ("corpus", *FOLD_KEYS))
        return {key: getattr(old, key) for key in kept} | {"model": model}

    @staticmethod
    def replaced(old: ProbingSpec, new: ProbingSpec) -> list[str]:
        if not new.probing:
            return ["the probing results"]
        changes = [*dropped_values(old, new, "tasks", "layers", "probes", "top_k", "seeds", "baselines")]
        changes += [*changed_values(old, new, "recipe", "C"), *changed_values(old.model, new.model, *OF_CACHED_VECTORS)]
        if changes:
            return [f"the probing results that were made with {' or '.join(changes)}"]
        return ["the baselines"] if "references" in old.model_fields_set and old.references > new.references else []
