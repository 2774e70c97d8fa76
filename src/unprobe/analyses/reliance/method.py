"""What the Methods paragraph says of amnesic probing."""

from unprobe.analyses.citing import cited
from unprobe.analyses.reliance.spec import AmnesicSpec
from unprobe.corpus.wording import count


def method(spec: AmnesicSpec) -> str:
    train = (
        f"a seeded sample of at most {spec.train_sentences:,} training sentences" if spec.train_sentences else "train"
    )
    scored = (
        f"A seeded sample of at most {spec.max_sentences:,} test sentences" if spec.max_sentences else "All of test"
    )
    sentences = [
        "Amnesic probing [@elazar2021amnesic] edits the model's forward pass at one layer at a time"
        + (f", by {cited(spec.erasers)}." if spec.erasers else "."),
        f"The edits are fitted on the subword tokens of {train}, and a next-token model is given a BOS token.",
        f"{scored} is scored.",
        f"The controls are the same edit for {spec.placebos} placebo concepts, which are decodable but meaningless, "
        f"and a random edit of the same rank, with {count(len(spec.seeds), 'seed')}.",
    ]
    if spec.top_k or spec.units:
        rows = "all rows" if spec.ablate_to is None else f"the class {spec.ablate_to}"
        sentences.append(
            f"An ablation sets units to their mean over {rows} in train. Its placebos ablate as many of their own top "
            "units, and its random control as many units of like variance."
        )
    if spec.scrub and len(spec.layers or []) > 1:
        sentences.append("Concept scrubbing [@belrose2023leace] edits all those layers at once.")
    if spec.pairs and spec.pair_scoring == "pll":
        sentences.append("An encoder scores minimal pairs by pseudo-log-likelihood [@salazar2020pll].")
    return " ".join(sentences)
