"""A run's page, put together from what each of its analyses has to say of each model."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from unprobe.analyses.base import Outcome
from unprobe.analyses.catalogue import asked_by
from unprobe.analyses.labels import BaselineRow, report_of_coverage, report_of_labels
from unprobe.corpus.wording import count
from unprobe.measure.names import STRUCTURAL
from unprobe.measure.tables import ResultRow, WarningRow
from unprobe.measure.verdicts import FEWEST_SENTENCES, Reason, is_reason, no_verdict
from unprobe.models.spec import ATTENTION, HEADS, MLP, NEURONS, RESIDUAL
from unprobe.models.tokens.warnings import MOSTLY_UNKNOWN
from unprobe.report.content import Chart, Finding, ReportPart, Section
from unprobe.report.context import Context
from unprobe.report.page import Page
from unprobe.report.phrases import about, joined, layer_list, percent
from unprobe.report.rows import Tables
from unprobe.storage import digest
from unprobe.study import method
from unprobe.study.migrate import UNCHECKED, as_reported, is_of_release_1
from unprobe.study.preparation import reads_vectors
from unprobe.study.record import Record
from unprobe.study.spec import Study, parse_study

SYNTHETIC = (
    "This corpus is synthetic: it was generated from a small grammar to show the tool at work. "
    "Its results are no evidence about English."
)
QUOTES_CORPUS = "This page holds text of the corpus, and so do the run's tables. Run it without --examples to share it."
_SITES = {
    RESIDUAL: "residual stream",
    ATTENTION: "attention output",
    MLP: "MLP output",
    HEADS: "attention heads",
    NEURONS: "MLP neurons",
}


@dataclass(frozen=True)
class _Model:
    """One model's part of the page. `label` is empty if it is the only one."""

    label: str
    record: Record
    every_table: Tables
    file_ending: str

    @cached_property
    def study(self) -> Study:
        return parse_study(self.record.spec)

    @cached_property
    def tables(self) -> Tables:
        """The analyses take the rows of results to be of test. The other sets have a table of their own."""
        tables = self.every_table.narrowed("eval_set", "test", only=ResultRow.table)
        return Tables(as_reported(tables.of_model(self.label).stored, self.record.constant_layers))

    @cached_property
    def context(self) -> Context:
        study, corpus = self.study, self.record.corpus
        row_kind = corpus.get("row_kind", "word" if corpus["level"] == "word" else "text")
        name = self.label or PurePath(study.subject_name).name
        if study.activations:
            return Context(name, "", "word" if corpus["level"] == "word" else "row")
        is_embedding = study.model.pooling == "model" and not (study.amnesic or study.steering)
        return Context(name, "sentence embedding" if is_embedding else _SITES[study.model.site], row_kind)

    @cached_property
    def parts(self) -> list[ReportPart]:
        outcome = Outcome(self.study, self.tables, self.record.width, self.context)
        parts = (analysis.report(outcome) for analysis in asked_by(self.study))
        return [replace(part, sections=list(map(self._marked, part.sections))) for part in parts]

    def _marked(self, section: Section) -> Section:
        charts = [replace(chart, name=chart.name + self.file_ending) for chart in section.charts]
        tables = [
            replace(each, name=each.name + self.file_ending, caption=about(self.label, each.caption))
            for each in section.tables
        ]
        return replace(section, title=about(self.label, section.title), charts=charts, tables=tables)

    @property
    def findings(self) -> list[Finding]:
        parts = sorted(self.parts, key=lambda part: not part.comes_first)
        found = _no_verdict(self.record) or [finding for part in parts for finding in part.findings]
        return [
            each if self.context.place in each.claim else replace(each, claim=about(self.label, each.claim))
            for each in found
        ]

    @property
    def pooled_tokens(self) -> str:
        if self.study.activations or not reads_vectors(self.study):
            return ""
        opening = ", and a BOS token" if self.study.model.bos else ""
        return about(
            self.label, self.record.pooled_tokens or f"Vectors use {self.study.model.pooling} pooling{opening}."
        )

    @cached_property
    def warnings(self) -> list[str]:
        return [*_warnings(self.tables), *self.record.notes]


def _file_ending(label: str, labels: Iterable[str]) -> str:
    """Two models never share a file, even where a file system ignores case."""

    def plain(text: str) -> str:
        return re.sub(r"[^\w.@-]", "_", text)

    if sum(plain(each).casefold() == plain(label).casefold() for each in labels) > 1:
        return f"-{plain(label)}-{digest(label)[:6]}"
    return f"-{plain(label)}" if label else ""


def page_of(record: Record, study: Study, tables: Tables) -> Page:
    models = [
        _Model(label, own, tables, _file_ending(label, record.by_model)) for label, own in record.by_model.items()
    ]
    context = models[0].context
    comparisons = [
        analysis.report_of_models(tables, replace(context, model="both models")) for analysis in asked_by(study)
    ]
    of_labels = [report_of_labels(tables.without("task", study.label_tasks)), report_of_coverage(tables, study)]
    parts = [*comparisons, *(part for model in models for part in model.parts), *of_labels]
    findings = [finding for part in comparisons for finding in part.findings]
    findings += [finding for model in models for finding in model.findings]
    if not all(_no_verdict(model.record) for model in models):
        findings += [finding for part in of_labels for finding in part.findings]
    sections = [
        replace(section, tables=[table for table in section.tables if table.rows])
        for part in parts
        for section in part.sections
    ]
    tasks = dict.fromkeys(study.title_of(row.task) for row in tables.rows(BaselineRow))
    if study.amnesic and not (study.probing or study.fairness or study.steering):
        # The other tasks are only probed for recovery.
        tasks = dict.fromkeys(study.amnesic.concepts)
    tasks |= dict.fromkeys(["trees"] if STRUCTURAL in study.probes and study.probing else [])
    data = f"{record.corpus['name']}: {method.data(context, record, study)}"
    sentences = [
        *(method.subject(model.context, model.record, model.study) for model in models),
        f"The corpus is {data}",
        "Texts are given to the model verbatim." if study.model.verbatim else "",
        "Each plain text is put in the model's chat template, as a user's turn." if study.model.chat else "",
        *dict.fromkeys(model.pooled_tokens for model in models),
        method.fitting(record, study),
        *dict.fromkeys(part.method for part in parts),
        method.intervals(record, study),
        f"The study was run with unprobe {record.packages.get('unprobe', '')}.",
    ]
    alerts = {
        SYNTHETIC: record.corpus["synthetic"],
        UNCHECKED: is_of_release_1(record.packages),
        QUOTES_CORPUS: any(part.quotes_corpus for part in parts),
    }
    return Page(
        title=f"{', '.join(tasks)} in {joined([PurePath(each.label or study.subject_name).name for each in models])}",
        subtitle=f"An unprobe study of the corpus {data}",
        alerts=[text for text, holds in alerts.items() if holds],
        failures=record.failures,
        findings=findings,
        resampled=method.resampled(record, study),
        rules=list(dict.fromkeys(part.rule for part in parts if part.rule)),
        sections=sorted((each for each in sections if each.charts or each.tables), key=lambda each: each.is_supporting),
        warnings=_every_warning(models),
        method=" ".join(filter(None, sentences)),
        provenance={
            "Model": "; ".join(f"{each.study.subject_name}, revision {each.record.model_revision}" for each in models),
            "Corpus hash": record.corpus_hash,
            "Packages": ", ".join(f"{name} {version}" for name, version in record.packages.items()),
        },
        command=f"unprobe run {record.study_file} --out DIR",
        opening=_opening_chart([*models[0].parts, *comparisons]),
    )


def _opening_chart(parts: list[ReportPart]) -> Chart | None:
    """The first chart of the last analysis that has an answer, since each builds on those before it."""
    answering = [
        part
        for part in parts
        if any(each.summary is not None and not is_reason(each.verdict) for each in part.findings)
    ] or parts[:1]
    charts = (chart for part in reversed(answering) for section in part.sections for chart in section.charts)
    return next(charts, None)


def _every_warning(models: list[_Model]) -> list[str]:
    """One that holds for every model is given once."""
    shared = [text for text in models[0].warnings if all(text in model.warnings for model in models)]
    return [*(about(model.label, text) for model in models for text in model.warnings if text not in shared), *shared]


def _no_verdict(record: Record) -> list[Finding]:
    """What stands in place of every finding, if none can be trusted."""
    if record.unknown_share >= MOSTLY_UNKNOWN:
        evidence = (
            f"It sees {percent(record.unknown_share)} of it as its unknown token, so the figures below reflect little "
            "but positions and lengths. Choose a model whose vocabulary covers this script."
        )
        return [_withheld(Reason.UNKNOWN_WORDS, evidence)]
    scored = record.corpus if parse_study(record.spec).cross_validates else record.corpus["splits"]["test"]
    if (sentences := scored["sentences"]) < FEWEST_SENTENCES:
        evidence = f"It has {count(sentences, 'sentence')}, and an interval needs at least {FEWEST_SENTENCES}."
        return [_withheld(Reason.TOO_FEW_SENTENCES, evidence)]
    return []


def _withheld(reason: Reason, evidence: str) -> Finding:
    return Finding(no_verdict("in this study", reason), evidence, summary=evidence, verdict=reason.value)


def _warnings(tables: Tables) -> list[str]:
    """One sentence for all the layers at which the same thing happened."""
    layers: dict[WarningRow, list[int]] = defaultdict(list)
    for row in tables.rows(WarningRow):
        layers[replace(row, layer=None)] += [] if row.layer is None else [row.layer]
    places = {row: f"{row.subject}, {layer_list(found)}" if found else row.subject for row, found in layers.items()}
    return [f"{row.kind[0].upper()}{row.kind[1:]} ({place}). {row.text}" for row, place in places.items()]
