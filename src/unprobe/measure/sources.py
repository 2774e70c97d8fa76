"""Where a layer's vectors come from: the model, or a baseline that shows what a finding is worth without it."""

from collections.abc import Iterable
from dataclasses import dataclass

from unprobe.report.drawing import BASELINE_STYLES, ORIGINAL, Style, series_style


@dataclass(frozen=True)
class Source:
    """`title` is for a sentence, and `label` for a legend. One with no layers has the same vectors at every layer."""

    title: str
    label: str
    has_layers: bool = True


MODEL, UNTRAINED, WORDS, INDEPENDENT = "model", "untrained", "words", "independent"
BASELINES = {
    UNTRAINED: Source("the untrained model", "Untrained model"),
    WORDS: Source("random word vectors", "Random word vectors", has_layers=False),
    INDEPENDENT: Source("independent subspaces", "Independent subspaces", has_layers=False),
}
FIRST, SECOND, DEPENDENT = "first", "second", "dependent"
PARTS = {
    FIRST: Source("the first text alone", "First text alone"),
    SECOND: Source("the second text alone", "Second text alone"),
    DEPENDENT: Source("the dependent alone", "Dependent alone"),
}
"""The model's own vectors of one part of a row, which show whether the other is needed."""
PARTS_OF = {"pair": (FIRST, SECOND), "arc": (DEPENDENT,)}
TFIDF, LENGTH, WORD_PAIR = "tfidf", "length", "word pair"
SURFACE = {
    TFIDF: Source("TF-IDF", "TF-IDF of words and bigrams", has_layers=False),
    LENGTH: Source("length alone", "Length", has_layers=False),
    WORD_PAIR: Source("the two words and their distance", "The two words and their distance", has_layers=False),
}
SOURCES = {MODEL: Source("the model", "Model"), **BASELINES, **PARTS, **SURFACE}


def source_named(name: str) -> Source:
    """Any that is not one of ours is a user's own baseline."""
    return SOURCES.get(name) or Source(f"the baseline {name}", name)


def source_styles(names: Iterable[str]) -> dict[str, Style]:
    """Ours look the same in every study, whichever it has."""
    theirs = dict.fromkeys(name for name in names if name not in SOURCES or name in PARTS)
    ours = {MODEL: ORIGINAL, **dict(zip(BASELINES, BASELINE_STYLES, strict=True))}
    return ours | {name: series_style(position) for position, name in enumerate(theirs)}
