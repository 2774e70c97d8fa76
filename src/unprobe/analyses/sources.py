"""Where a layer's vectors come from: the model, or a reference that shows what a finding is worth without it."""

from dataclasses import dataclass

from unprobe.report.drawing import ORIGINAL, REFERENCE_STYLES, Style


@dataclass(frozen=True)
class Source:
    """`title` is for a sentence, and `label` for a legend. One with no layers has the same vectors at every layer."""

    title: str
    label: str
    has_layers: bool = True


MODEL, UNTRAINED, WORDS, INDEPENDENT = "model", "untrained", "words", "independent"
REFERENCES = {
    UNTRAINED: Source("the untrained model", "Untrained model"),
    WORDS: Source("random word vectors", "Random word vectors", has_layers=False),
    INDEPENDENT: Source("independent codes", "Independent codes", has_layers=False),
}
SOURCES = {MODEL: Source("the model", "Model"), **REFERENCES}
SOURCE_STYLES: dict[str, Style] = {MODEL: ORIGINAL, **dict(zip(REFERENCES, REFERENCE_STYLES, strict=True))}
