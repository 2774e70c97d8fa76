"""The labels of one column of several, in one table with their mean."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from unprobe.analyses.base import Outcome
from unprobe.analyses.probing.cells import AfterProbing, at_each_layer
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.tables import ReadabilityRow
from unprobe.analyses.probing.transfer_report import TransferRow
from unprobe.analyses.probing.verdicts import AUC, READS, RULE, margin_in_words, measure_in
from unprobe.corpus.wording import count, name_some
from unprobe.measure.cells import TEST, Cell
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.sources import INDEPENDENT, MODEL, source_named
from unprobe.measure.surface import surface_cells
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import margin_of
from unprobe.metrics.estimate import Estimate, Interval
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import CONTROL, ORIGINAL, one_panel
from unprobe.report.phrases import NOTHING, article, decimal, interval, number, sign_in_words
from unprobe.report.rows import Row, Tables

METHOD = (
    "Each label is a task of two classes, with its own probes and its own best layer. We report their mean AUC, and do "
    "not correct their verdicts for the number of labels."
)


@dataclass(frozen=True)
class LabelMeanRow(Row):
    """For several labels a row, their mean AUC, each at its best layer. `labels` counts those that have an AUC."""

    table = "label_means"
    task: str
    probe: str
    eval_set: str
    labels: int
    auc: Interval
    strongest_baseline: str | None = None
    strongest_score: Interval | None = None
    over_strongest: Interval | None = None


class SeveralLabels(AfterProbing[ProbingSpec]):
    """Each label's own figures and verdict are those of probing."""

    @staticmethod
    def is_asked(spec: ProbingSpec) -> bool:
        return spec.probing and bool(spec.label_tasks)

    def tables(self, results: Results) -> Iterator[LabelMeanRow]:
        tasks = self.spec.label_tasks
        for kind in (kind for kind in self.spec.probes if not (PROBES[kind].reads_numbers or PROBES[kind].reads_trees)):
            sources = [MODEL, *(source for source in results.workspace.baselines if source != INDEPENDENT)]
            best = {
                source: [results.searched(at_each_layer(self.spec, task, kind, source)) for task in tasks]
                for source in sources
            }
            surface = zip(*(surface_cells(self.subject.corpus, task) for task in tasks), strict=True)
            yield from self._mean(results, kind, TEST, best | {cells[0].source: list(cells) for cells in surface})
            for name in self.subject.other_sets:
                own = [cell and replace(cell, eval_set=name, is_searched=False) for cell in best[MODEL]]
                yield from self._mean(results, kind, name, {MODEL: own})

    def _mean(
        self, results: Results, kind: str, name: str, cells: dict[str, list[Cell | None]]
    ) -> Iterator[LabelMeanRow]:
        areas = {
            source: [measure_in(results, cell, AUC) if cell else None for cell in own] for source, own in cells.items()
        }
        counted = [at for at, area in enumerate(areas[MODEL]) if area and area.is_defined]
        found = {source: [area for at in counted if (area := own[at])] for source, own in areas.items()}
        means = {source: Estimate.mean_of(own) for source, own in found.items() if own and len(own) == len(counted)}
        if (own := means.pop(MODEL, None)) is None or not own.is_defined:
            return
        row = LabelMeanRow(self.spec.title_of(self.spec.label_tasks[0]), kind, name, len(counted), own.interval)
        if strongest := max(means, key=lambda source: means[source].value, default=None):
            theirs = means[strongest]
            row = replace(
                row,
                strongest_baseline=strongest,
                strongest_score=theirs.interval,
                over_strongest=margin_of(own, theirs),
            )
        yield row

    def disk_needed(self, labels: Rows) -> int:
        return 0

    @staticmethod
    def report(outcome: Outcome[ProbingSpec]) -> ReportPart:
        tables, means = outcome.tables, outcome.tables.rows(LabelMeanRow)
        rows = [row for row in tables.rows(ReadabilityRow, is_best=True) if row.task in outcome.spec.label_tasks]
        caption = "Each label's AUC at its best layer, with 95% intervals."
        drawn = [row for row in rows if row.probe == rows[0].probe]
        charts = [Chart("labels", caption, lambda: _draw(drawn), ["readability"])] if rows else []
        findings = [_finding(tables, outcome.context, rows, mean) for mean in means]
        return ReportPart(findings, [Section("The labels", charts, [_table(rows, means)])], RULE, METHOD)


def _area(found: Interval | None) -> str:
    return interval(found, digits=2, scale=1)


def _table(rows: list[ReadabilityRow], means: list[LabelMeanRow]) -> Table:
    def strongest(source: str | None) -> str:
        return source_named(source).label if source else NOTHING

    header = ["Label", "Probe", "Layer", "AUC", "Accuracy %", "Majority %", "Verdict", "Strongest baseline", "Margin"]
    cells = [
        [row.task, row.probe, str(row.layer), _area(row.auc), interval(row.accuracy), number(row.majority),
         row.verdict, strongest(row.rivals.strongest_baseline), margin_in_words(row.rivals.over_strongest, row.measure)]
        for row in rows
    ]  # fmt: skip
    cells += [
        ["Mean" if mean.eval_set == TEST else f"Mean on {mean.eval_set}", mean.probe, "", _area(mean.auc), "", "",
         "", strongest(mean.strongest_baseline), margin_in_words(mean.over_strongest, AUC)]
        for mean in means
    ]  # fmt: skip
    caption = "Each label at its own best layer, with its margin over the strongest baseline, and their mean."
    return Table("labels", caption, header, cells)


def _finding(tables: Tables, context: Context, rows: list[ReadabilityRow], mean: LabelMeanRow) -> Finding:
    verdicts, title = {row.task: row.verdict for row in rows if row.probe == mean.probe}, PROBES[mean.probe].title
    scored = rows_scored(tables, next(iter(verdicts), ""))
    if mean.eval_set != TEST:
        elsewhere = tables.rows(TransferRow, eval_set=mean.eval_set, probe=mean.probe, source=MODEL, is_best=True)
        verdicts = {row.task: row.verdict for row in elsewhere if row.task in verdicts}
        scored = next((row.rows for row in elsewhere), None)
    decoded = [task.partition("=")[2] for task, own in verdicts.items() if own == READS]
    verdict = f"{article(title)} {title} decodes {len(decoded)} of the {len(verdicts)} labels in the column {mean.task}"
    verdict += "" if mean.eval_set == TEST else f" on {mean.eval_set}"
    area = as_published(mean.auc, context.rows(scored), digits=2, scale=1)
    measured = f"the mean AUC over {mean.labels} labels, each at its best layer, is {area}"
    claim, text = context.claim(verdict, measured), ""
    if mean.strongest_baseline and mean.strongest_score and (margin := mean.over_strongest):
        baseline = source_named(mean.strongest_baseline).title
        claim = context.claim(
            verdict, measured, f"{mean.strongest_score.value:.2f} for the strongest baseline, {baseline}"
        )
        claim += f" On their mean, the model is {sign_in_words(margin)} {baseline}."
        text = f"The margin is {decimal(margin)}."
        margins = [row.rivals.over_strongest for row in rows if row.probe == mean.probe]
        signs = Counter(sign_in_words(each) for each in margins if each)
        ahead, behind = signs["ahead of"], signs["behind"]
        text += f" The model is ahead of each label's own strongest baseline on {count(ahead, 'label')}, and behind it "
        text += f"on {count(behind, 'label')}."
    if 0 < len(decoded) < len(verdicts):
        text += f" It decodes {name_some(decoded, 10)}."
    evidence = f"{text} Each verdict stands by itself, so one label in forty may seem decodable by chance."
    return Finding(claim, evidence.strip(), text.strip()).of(mean)


def _draw(rows: list[ReadabilityRow]) -> Figure:
    areas = sorted(((row.auc, row.task) for row in rows if row.auc), key=lambda pair: pair[0].value)
    figure, axes = one_panel(1 + 0.2 * len(areas))
    for place, (area, _) in enumerate(areas):
        axes.plot([area.low, area.high], [place, place], color=ORIGINAL["color"], linewidth=1)
        axes.plot(area.value, place, **ORIGINAL)
    axes.axvline(0.5, color=CONTROL["color"], linestyle=":")
    axes.set_yticks(range(len(areas)), [task.partition("=")[2] for _, task in areas])
    axes.set(xlabel="Test AUC", ylim=(-0.7, len(areas) - 0.3))
    return figure
