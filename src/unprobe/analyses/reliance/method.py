"""What the Methods paragraph says of amnesic probing."""

from unprobe.analyses.citing import cited
from unprobe.analyses.reliance.rows import AmnesicRow
from unprobe.analyses.reliance.spec import AmnesicSpec
from unprobe.corpus.wording import count
from unprobe.measure.names import CLASSIFIER, PAIRS, TASK_PREFIX
from unprobe.measure.tables import FittedRow
from unprobe.report.phrases import joined
from unprobe.report.rows import Tables

HEAD = "head"
"""What an eraser is fitted on, if that is masks or the token that a classifier decides by."""
_OUTCOMES = {
    f"{TASK_PREFIX}next": "the loss added in predicting each next token, after a BOS token that is not edited",
    f"{TASK_PREFIX}unmasked": "the loss added in predicting each token while it is in view",
    f"{TASK_PREFIX}masked": "the loss added in predicting each token while it is masked",
    PAIRS: "the accuracy lost on minimal pairs",
    CLASSIFIER: "the share of the classifier's decisions that flip",
}


def method(spec: AmnesicSpec, tables: Tables) -> str:
    train = (
        f"a seeded sample of at most {spec.train_sentences:,} training sentences" if spec.train_sentences else "train"
    )
    rows = tables.rows(AmnesicRow)
    outcomes = [words for task, words in _OUTCOMES.items() if any(row.task == task for row in rows)]
    sentences = [
        f"Amnesic probing [@elazar2021amnesic] removes {joined(spec.concepts)} in the model's forward pass, at one "
        "layer at a time" + (f", by {cited(spec.erasers)}." if spec.erasers else "."),
        f"The edits are fitted on the subword tokens of {train}.",
    ]
    if tables.rows(FittedRow, fitted_on=HEAD):
        is_classifier = any(row.task == CLASSIFIER for row in rows)
        sentences.append(
            "The token that the classifier decides by has its own edit, and at the last layer only it is edited."
            if is_classifier
            else "Masks have their own edit."
        )
    if outcomes:
        sample = f", on a seeded sample of test if that has over {spec.max_sentences:,} sentences"
        sentences.append(f"We measure {joined(outcomes)}{sample if spec.max_sentences else ''}.")
    sentences.append(
        f"The controls are the same edit for {spec.placebos} placebo concepts, which are decodable but meaningless, "
        f"and a random edit of the same rank, with {count(len(spec.seeds), 'seed')}."
    )
    if spec.top_k or spec.units:
        units = f"the chosen units ({', '.join(map(str, spec.units))})" if spec.units else "the concept's top units"
        mean_of = "all rows" if spec.ablate_to is None else f"the class {spec.ablate_to}"
        sentences.append(
            f"An ablation sets {units} to their mean over {mean_of} in train. Its placebos ablate as many of their own "
            "top units, and its random control as many units of like variance."
        )
    if spec.scrub and len(spec.layers or []) > 1:
        sentences.append("Concept scrubbing [@belrose2023leace] edits all those layers at once.")
    if spec.pairs and spec.pair_scoring == "pll":
        sentences.append("An encoder scores minimal pairs by pseudo-log-likelihood [@salazar2020pll].")
    return " ".join(sentences)
