"""The report's sentences on separability, each made from rows of its tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from unprobe.analyses.separability.rows import SeparabilityRow
from unprobe.analyses.separability.verdicts import (
    COSTLY,
    INCONCLUSIVE,
    INSEPARABLE,
    NOT_TESTED,
    PARTLY_SHARED,
    SEPARABLE,
)
from unprobe.analyses.separability.view import SeparabilityView
from unprobe.erasers.methods import METHODS
from unprobe.measure.sources import MODEL, UNTRAINED, source_named
from unprobe.measure.verdicts import no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Finding
from unprobe.report.context import Context, as_published
from unprobe.report.phrases import by_verdict, decimal, interval, is_negligible, joined, number, percent

ERASER = "conditional LEACE"
_CLAIMS = {
    SEPARABLE: "{task} is linearly separable from {erased}",
    PARTLY_SHARED: "The subspaces of {erased} and {task} are partly shared",
    INSEPARABLE: "{task} is linearly inseparable from {erased}",
    COSTLY: "Erasing what {erased} adds beyond {task} is costly, but no overlap of subspaces is shown",
    INCONCLUSIVE: "The test set is inconclusive on whether {task} is separable from {erased}",
}
_DECIDED = (SEPARABLE, PARTLY_SHARED, INSEPARABLE)


def findings(shown: SeparabilityView) -> Iterator[Finding]:
    rows = [row for row in shown.separability(source=MODEL, layer=shown.focus) if row.verdict != NOT_TESTED]
    for row in rows:
        baselines = shown.baselines(row.erased, row.task)
        yield Finding(
            _claim(shown, row, baselines),
            _evidence(shown, row, baselines),
            _summary(row, shown.exact) if len(rows) <= 2 else None,
        ).of(row)
    if len(rows) > 2:
        yield _tally(shown, rows)
    for first, second in combinations(shown.tasks, 2):
        for row in shown.separability(source=MODEL, layer=shown.focus, erased=first, task=second):
            yield _overlap(shown.context, row, shown.baselines(first, second))


def _summary(row: SeparabilityRow, exact: str | None) -> str:
    if row.share_lost is None:
        return ""
    lost = row.without_copies.sentence(unit="%") if row.without_copies.differs_from(row.share_lost) else ""
    if row.cost and exact:
        lost += f" {METHODS[exact].title} of all of {row.erased} costs it {interval(row.cost, unit='%')}."
    return lost.strip()


def _tally(shown: SeparabilityView, rows: list[SeparabilityRow]) -> Finding:
    def counted(own: list[SeparabilityRow]) -> str:
        return "; ".join(f"{verdict}: {pairs}" for verdict, pairs in Counter(row.verdict for row in own).most_common())

    separable, untrained = sum(row.verdict == SEPARABLE for row in rows), shown.separability(source=UNTRAINED)
    claim = (
        f"At layer {shown.focus} of {shown.context.place}, {ERASER} finds one task separable from another in "
        f"{separable} of {len(rows)} cases."
    )
    figures = f"The verdicts are {counted(rows)}." + (
        f" In the untrained model, {counted(untrained)}." if untrained else ""
    )
    return Finding(claim, figures, figures)


def _claim(shown: SeparabilityView, row: SeparabilityRow, baselines: list[SeparabilityRow]) -> str:
    if row.verdict not in _CLAIMS:
        return no_verdict(f"on what {ERASER} of {row.erased} costs {row.task}", row.verdict)
    lost = as_published(row.share_lost, shown.rows_of(row.task), unit="%")
    in_untrained = [each.share_lost for each in baselines if each.source == UNTRAINED]
    claim = shown.context.claim(
        _CLAIMS[row.verdict].format(task=row.task, erased=row.erased),
        f"{ERASER} of {row.erased} at layer {row.layer} costs {row.task} {lost} of its margin over the majority class",
        "".join(f"{percent(share.value)} in the untrained model" for share in in_untrained if share),
    )
    if row.verdict not in _DECIDED or not baselines:
        return claim
    alike = [each.source for each in baselines if each.verdict == row.verdict]
    same = f"{claim} The same is true of {joined([source_named(source).title for source in alike])}" if alike else ""
    if UNTRAINED in alike:
        return f"{same}, so that verdict does not depend on training."
    untrained = next((each for each in baselines if each.source == UNTRAINED), None)
    if untrained and untrained.verdict not in _DECIDED:
        opening = f"{same}." if alike else claim
        return f"{opening} The untrained model gets no verdict, so nothing shows that this one depends on training."
    if not alike:
        return f"{claim} No baseline gets that verdict."
    return f"{same}, but not of the untrained model." if untrained else f"{same}."


def _evidence(shown: SeparabilityView, row: SeparabilityRow, baselines: list[SeparabilityRow]) -> str:
    sentences = []
    if row.share_lost:
        sentences.append(
            f"At layer {row.layer}, that conditional erasure costs {row.task} {interval(row.share_lost, unit='%')} "
            "of its margin over the majority class." + row.without_copies.sentence(unit="%")
        )
    for each in baselines:
        title = source_named(each.source).title
        if each.share_lost is None:
            sentences.append(f"There is none to compare in {title} ({each.verdict}).")
        else:
            sentences.append(f"In {title} it is {number(each.share_lost.value)}% ({each.verdict}){_gap(each)}.")
    if row.verdict == INSEPARABLE and row.relative_overlap:
        alike = interval(row.relative_overlap, unit="%")
        sentences.append(f"The two subspaces overlap {alike} as much as each does with itself.")
    if row.is_expected and row.verdict == SEPARABLE:
        room = f"the two subspaces need at most {row.directions} of {row.dimensions} dimensions"
        sentences.append(f"Separability is to be expected: {room}.")
    every_layer = shown.separability(source=MODEL, erased=row.erased, task=row.task)
    sentences.append(by_verdict({each.layer: each.verdict for each in every_layer}, even_if_alike=True))
    return " ".join(filter(None, sentences))


def _gap(baseline: SeparabilityRow) -> str:
    if (gap := baseline.model_loses_more) is None:
        return ""
    if gap.low > 0 or gap.high < 0:
        return f", clearly {'less' if gap.low > 0 else 'more'} than in the model"
    return ", much as in the model" if is_negligible(gap) else ", not clearly different from the model's"


def _overlap(context: Context, row: SeparabilityRow, baselines: list[SeparabilityRow]) -> Finding:
    subspaces = f"subspaces of {row.erased} and {row.task}"
    if row.overlap is None or row.chance is None:
        cause = "That needs two frequent tags of each task, which the other task's tags do not tell apart."
        return Finding(f"The overlap of the {subspaces} could not be measured.", cause)
    overlap = "overlap" if row.overlap.low > row.chance else "do not clearly overlap"
    cosine = f"their mean squared cosine at layer {row.layer} is {as_published(row.overlap, '', digits=3, scale=1)}"
    claim = context.claim(f"The {subspaces} {overlap} more than by chance", cosine, f"{decimal(row.chance)} by chance")
    evidence = f"At layer {row.layer}, their mean squared cosine is {decimal(row.overlap)}, "
    evidence += f"and chance is {decimal(row.chance)}."
    sources = defaultdict(list)
    for each in baselines:
        if each.overlap and each.chance is not None:
            title = source_named(each.source).title
            sources[_beside(row.overlap, row.chance, each.overlap, each.chance)].append(title)
            evidence += f" In {title} it is {decimal(each.overlap)}, and chance {decimal(each.chance)}."
    if comparisons := [f"{how} in {joined(titles, 'or')}" for how, titles in sources.items()]:
        claim += f" They overlap {joined(comparisons)}."
    return Finding(claim, evidence)


def _beside(own: Interval, own_chance: float, theirs: Interval, their_chance: float) -> str:
    """Each is taken beyond its own chance, as a baseline may vary in fewer dimensions."""
    shift = own_chance - their_chance
    if own.low > theirs.high + shift:
        return "more than"
    return "less than" if own.high < theirs.low + shift else "neither clearly more nor less than"
