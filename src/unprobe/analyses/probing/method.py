"""What the Methods paragraph says of probes and their baselines."""

from unprobe.analyses.base import Outcome
from unprobe.analyses.labels import BaselineRow
from unprobe.analyses.probing.numbers import RegressionRow
from unprobe.analyses.probing.spec import RECIPES, ProbingSpec
from unprobe.analyses.probing.tables import BaselineProbeRow, ReadabilityRow, SelectivityRow
from unprobe.measure.conditions import UNTOUCHED
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import INDEPENDENT, LENGTH, MODEL, TFIDF, UNTRAINED, WORD_PAIR, WORDS, source_named
from unprobe.measure.tables import ResultRow
from unprobe.report.phrases import joined
from unprobe.report.rows import Tables

_KINDS = {
    "mass-mean": "The mass-mean probe [@marks2023geometry] projects onto the differences between the class means.",
    "mlp": "The MLP probe has one hidden layer, and is stopped early on dev.",
    "max": "The max probe scores each token linearly, and a text by its highest score.",
    "attention": "The attention probe weights a text's token scores by a softmax with one learnt query.",
}
_SAME_PROBE_ON = {
    UNTRAINED: "the same architecture with random weights",
    WORDS: "a fixed random vector for each word type",
    INDEPENDENT: "synthetic vectors in which each task has an independent subspace",
}
_WITH_NO_MODEL = {
    "majority": "the majority class",
    "word": "each word's most frequent tag in train",
    TFIDF: "a linear model on TF-IDF of words and bigrams",
    LENGTH: "a linear model on length alone",
    WORD_PAIR: "a linear model on the two word types and their distance",
}


def method(outcome: Outcome[ProbingSpec]) -> str:
    spec, tables = outcome.spec, outcome.tables
    sentences = [
        _linear_probes(spec, tables),
        *(_KINDS.get(kind, "") for kind in spec.probes),
        _baselines(spec, tables),
    ]
    if tables.rows(SelectivityRow):
        sentences.append(
            "Selectivity is measured against a control task with a random tag for each word type [@hewitt2019control]."
        )
    return " ".join(filter(None, sentences))


def _linear_probes(spec: ProbingSpec, tables: Tables) -> str:
    if not spec.class_tasks:
        return ""
    if RECIPES[spec.recipe].is_the_papers:
        return "Linear probes [@alain2016probes] follow the paper's Adam recipe, and INLP has no guard."
    among = f"of {', '.join(map(str, spec.C))}" if spec.C else "power of ten"
    text = (
        "Linear probes [@alain2016probes] are L2-penalised logistic regressions, solved to convergence. For each task "
        f"and layer, the inverse penalty C is the smallest {among} within one standard error of the best dev accuracy."
    )
    chosen = [
        f"{row.C:g} for {best.task}"
        for best in tables.rows(ReadabilityRow, probe=LINEAR, is_best=True)
        for row in tables.rows(ResultRow, **UNTOUCHED.columns, task=best.task, probe=LINEAR, layer=best.layer)
        if row.C and best.task not in spec.label_tasks
    ]
    subject = "The probe on all rows at the best layer has" if spec.cross_validates else "The best layer has"
    return f"{text} {subject} a C of {joined(chosen)}." if chosen else text


def _baselines(spec: ProbingSpec, tables: Tables) -> str:
    sources = dict.fromkeys(row.source for row in tables.rows(BaselineProbeRow))
    sources |= dict.fromkeys(row.source for row in tables.rows(RegressionRow) if row.source != MODEL)
    if not spec.erasing:
        sources.pop(INDEPENDENT, None)
    probed = [_SAME_PROBE_ON.get(source) or source_named(source).title for source in sources]
    present = {row.baseline for row in tables.rows(BaselineRow)}
    others = [title for name, title in _WITH_NO_MODEL.items() if name in present]
    text = f"As baselines, the same probes are fitted on {_listed(probed)}. " if probed else ""
    return (text + (f"The probes are also compared with {_listed(others)}." if others else "")).strip()


def _listed(parts: list[str]) -> str:
    """With a comma before the last, since a part may have an "and" of its own."""
    return f"{', '.join(parts[:-1])}, and {parts[-1]}" if len(parts) > 2 else joined(parts)
