"""The report's sentences on whether each task is decodable."""

from collections.abc import Iterator

from unprobe.analyses.base import Outcome
from unprobe.analyses.labels import BaselineRow, scored_on
from unprobe.analyses.probing.rivals import near_best_in_words, signs_in_words
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.tables import BaselineProbeRow, ReadabilityRow, SelectivityRow
from unprobe.analyses.probing.verdicts import (
    ACCURACY,
    AUC,
    INVERTED,
    LOSS,
    MEASURES,
    READS,
    UNCLEAR,
    decodable,
    limit_in_words,
    margin_in_words,
)
from unprobe.measure.cells import TEST
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import INDEPENDENT, LENGTH, TFIDF, WORD_PAIR, source_named
from unprobe.measure.tables import rows_scored
from unprobe.measure.verdicts import Reason, is_reason, no_verdict
from unprobe.probes.kinds import PROBES
from unprobe.report.content import Finding
from unprobe.report.phrases import at_best_layer, by_verdict, interval, percent, sign_in_words
from unprobe.report.rows import Tables

MOST_NAMED = 3
"""With more tasks, the report opens with one line for them all."""
UNGROUPED = " So do look-alike rows with opposite labels in different folds. --split-by keeps such rows together."
NOT_BY_ACCURACY = {
    AUC: ", by its AUC though not by its accuracy",
    LOSS: ", by its loss though not by its accuracy",
}


def baselines_of(tables: Tables, task: str, kind: str = LINEAR) -> list[BaselineProbeRow]:
    """Independent subspaces are planted at a set strength, so their accuracy says nothing of the model."""
    return [row for row in tables.rows(BaselineProbeRow, task=task) if row.probe == kind and row.source != INDEPENDENT]


def findings(outcome: Outcome[ProbingSpec]) -> Iterator[Finding]:
    rows = outcome.tables.rows(ReadabilityRow)
    bests = [row for row in rows if row.is_best]
    linear = [row for row in bests if row.probe == LINEAR]
    for best in bests:
        layers = [row for row in rows if (row.task, row.probe) == (best.task, best.probe)]
        baselines = [row for row in baselines_of(outcome.tables, best.task, best.probe) if row.is_best]
        near = near_best_in_words(
            [row.layer for row in layers if row.is_near_best and best.verdict == READS], best.layer
        )
        evidence = [
            _scores(outcome, best, len(layers)) + near,
            *(_beside(outcome, row, len(layers)) for row in baselines),
        ]
        evidence += _on_surface(outcome.tables, best)
        evidence.append(by_verdict({row.layer: row.verdict for row in layers}))
        summary, is_inverted_in_folds = None, best.verdict == INVERTED and outcome.spec.cross_validates
        if len(bests) <= MOST_NAMED or best.probe == LINEAR:
            summary = _summary(outcome.tables, best) + near + (UNGROUPED if is_inverted_in_folds else "")
            summary = summary.strip()
        is_tallied = len(linear) > MOST_NAMED
        yield Finding(
            _claim(outcome, best, len(layers), baselines),
            " ".join(filter(None, evidence)),
            None if is_tallied else summary,
        ).of(best)
    if len(linear) > MOST_NAMED:
        figures = "; ".join(f"{row.task} {percent(row.accuracy.value)} ({_tallied(row)})" for row in linear)
        claim = f"A linear probe decodes {sum(row.verdict == READS for row in linear)} of the {len(linear)} tasks."
        tally = f"At the best layer of each, accuracy is: {figures}."
        yield Finding(claim, tally, summary=tally)


def _is_lifted_by_copies(row: ReadabilityRow) -> bool:
    seems_to_read = row.verdict != READS and row.accuracy.low > row.majority
    return row.without_copies.differs_from(row.accuracy) or (seems_to_read and row.without_copies.rows is not None)


def _tallied(row: ReadabilityRow) -> str:
    if (score := row.without_copies.score) and _is_lifted_by_copies(row):
        return f"{row.verdict}, and {percent(score.value)} without copies"
    return row.verdict


def _summary(tables: Tables, best: ReadabilityRow) -> str:
    """What the claim leaves out."""
    if best.verdict == Reason.ONE_LABEL:
        return "No probe can do better or worse than chance there. Give test rows of at least two classes."
    is_in_claim = _strongest(tables, best).endswith("the majority class") and not is_reason(best.verdict)
    scores = "" if is_in_claim else f"The majority class gives {percent(best.majority)}."
    scores += f" All figures are{some_rows}." if (some_rows := scored_on(tables, best.task)) else ""
    if best.measure != ACCURACY or is_reason(best.verdict):
        scores += f" The probe's accuracy is {interval(best.accuracy, unit='%')}."
    if best.verdict == INVERTED and best.chance is not None:
        scores += f" Chance is {percent(best.chance)}. On a small test set, luck alone sometimes does this."
    if _is_lifted_by_copies(best):
        scores += best.without_copies.sentence("accuracy", unit="%")
    elif best.verdict == UNCLEAR and best.accuracy.low > best.majority:
        scores += " The probe's paired margin over that, or over chance, may still be 0."
    if best.verdict != READS:
        return scores + limit_in_words(best.limit, best.measure)
    return scores + best.rivals.sentence(best.measure)


def _claim(outcome: Outcome[ProbingSpec], best: ReadabilityRow, layers: int, baselines: list[BaselineProbeRow]) -> str:
    if is_reason(best.verdict):
        return no_verdict(f"on decoding {best.task}", best.verdict)
    verdict = decodable(best.task, best.probe, is_clear=best.verdict == READS)
    if best.verdict == READS:
        verdict += (f", best at layer {best.layer}" if layers > 1 else "") + NOT_BY_ACCURACY.get(best.measure, "")
    elif best.verdict == INVERTED:
        verdict = f"The {PROBES[best.probe].title} for {best.task} is inverted, or well below chance on test"
    measure, score = MEASURES[best.measure], {AUC: best.auc, LOSS: best.loss_saved}.get(best.measure, best.accuracy)
    figure = measure.as_published(score, outcome.context.rows(rows_scored(outcome.tables, best.task)))
    where = at_best_layer(best.layer, layers, outcome.spec.cross_validates)
    claim = outcome.context.claim(
        verdict, f"{measure.in_sentence} {where} is {figure}", _strongest(outcome.tables, best)
    )
    if best.verdict != READS:
        return claim
    claim += f" There it is {sign_in_words(best.over_linear)} the linear probe." if best.over_linear else ""
    rivals = (row for row in baselines if row.converged)
    return claim + signs_in_words({row.source: row.best_lead for row in rivals} | best.rivals.over_surface)


def _strongest(tables: Tables, best: ReadabilityRow) -> str:
    """In accuracy, a guess that needs no probe may be stronger than any baseline that has one."""
    if best.measure != ACCURACY:
        chance = "0.5 by chance" if best.measure == AUC else "0 for guessing by the classes' frequencies"
        return best.rivals.strongest(best.measure) or chance
    guesses = {"the majority class": best.majority}
    for lookup in tables.rows(BaselineRow, task=best.task, baseline="word"):
        guesses["each word's most frequent tag"] = lookup.metrics["accuracy"].value
    title = max(guesses, key=guesses.__getitem__)
    if best.rivals.strongest_score and best.rivals.strongest_score.value > guesses[title]:
        return best.rivals.strongest(ACCURACY)
    return f"{percent(guesses[title])} for the strongest baseline, {title}"


def _on_surface(tables: Tables, best: ReadabilityRow) -> list[str]:
    margins = {TFIDF: best.rivals.over_tfidf, LENGTH: best.rivals.over_length, WORD_PAIR: best.rivals.over_word_pair}
    return [
        f"On {source_named(row.baseline).title}, logistic regression gets {percent(row.metrics['accuracy'].value)}; "
        f"the model's margin is {margin_in_words(margins[row.baseline], best.measure)}."
        for row in tables.rows(BaselineRow, task=best.task, eval_set=TEST)
        if margins.get(row.baseline)
    ]


def _scores(outcome: Outcome[ProbingSpec], best: ReadabilityRow, layers: int) -> str:
    tables, where = outcome.tables, at_best_layer(best.layer, layers, outcome.spec.cross_validates)
    text = f"Accuracy {where} is {interval(best.accuracy, unit='%')}{scored_on(tables, best.task)}; "
    text += f"the majority class gives {percent(best.majority)}"
    if best.chance is not None and (best.verdict == INVERTED or best.chance > best.majority):
        text += f", and chance {percent(best.chance)}"
    for lookup in tables.rows(BaselineRow, task=best.task, baseline="word"):
        text += f", and each word's most frequent tag {percent(lookup.metrics['accuracy'].value)}"
    if best.auc:
        text += f". AUC is {interval(best.auc, digits=2, scale=1)}"
    if best.over_linear:
        text += f". Its margin over the linear probe is {margin_in_words(best.over_linear, best.measure)}"
    if best.measure == LOSS:
        text += f". It saves {interval(best.loss_saved, 3, 1, ' nats')} on guessing by the classes' frequencies"
    for control in tables.rows(SelectivityRow, layer=best.layer, task=best.task) if best.probe == LINEAR else []:
        text += f". Selectivity over a random tag for each word is {interval(control.selectivity, unit=' points')}"
    return f"{text}.{best.without_copies.sentence('accuracy', unit='%')}{limit_in_words(best.limit, best.measure)}"


def _beside(outcome: Outcome[ProbingSpec], row: BaselineProbeRow, layers: int) -> str:
    source = source_named(row.source)
    where = " in each fold" if outcome.spec.cross_validates else f", {row.layer}"
    title = source.title + (f" at its best layer{where}" if source.has_layers and layers > 1 else "")
    text = f"On {title}, the probe gets {percent(row.accuracy.value)}"
    text += f" and an AUC of {row.auc.value:.2f}" if row.auc else ""
    if not row.converged:
        return f"{text}, but did not converge."
    return f"{text}; the model's margin is {margin_in_words(row.best_lead, row.measure)}."
