"""What the best layer's probe is set beside: the other layers, and the strongest baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import stats

from unprobe.analyses.probing.verdicts import MEASURES, margin_in_words, measure_in
from unprobe.measure.cells import Cell, Site
from unprobe.measure.results import Results
from unprobe.measure.sources import INDEPENDENT, LENGTH, TFIDF, WORD_PAIR, source_named
from unprobe.measure.surface import surface_cells
from unprobe.measure.verdicts import margin_of
from unprobe.metrics.estimate import ERROR_RATE, Interval
from unprobe.report.phrases import joined, layer_list, sign_in_words


@dataclass(frozen=True)
class Rivals:
    """The baseline with the highest score, and the model's paired margins. All None but at the best layer."""

    strongest_baseline: str | None = None
    strongest_score: Interval | None = None
    over_strongest: Interval | None = None
    over_tfidf: Interval | None = None
    over_length: Interval | None = None
    over_word_pair: Interval | None = None

    @classmethod
    def of(cls, results: Results, best: Cell, baselines: Sequence[Sequence[Cell]], measure: str) -> "Rivals":
        """`baselines` has each one's cells by layer. Independent subspaces are planted, and so no rival."""
        cells = [cell for each in baselines if (cell := results.searched(each)) and cell.source != INDEPENDENT]
        cells += surface_cells(results.workspace.subject.corpus, best.probe.task)
        scores = {
            cell.source: score
            for cell in cells
            if (score := measure_in(results, cell, measure)) and score.is_defined and results[cell].converged
        }
        if not scores:
            return cls()
        own, strongest = measure_in(results, best, measure), max(scores, key=lambda source: scores[source].value)
        return cls(
            strongest,
            strongest_score=scores[strongest].interval,
            over_strongest=margin_of(own, scores[strongest]),
            over_tfidf=margin_of(own, scores.get(TFIDF)),
            over_length=margin_of(own, scores.get(LENGTH)),
            over_word_pair=margin_of(own, scores.get(WORD_PAIR)),
        )

    @property
    def over_surface(self) -> dict[str, Interval]:
        """Length is named only where it is the strongest."""
        margins = {TFIDF: self.over_tfidf, LENGTH: self.over_length if self.strongest_baseline == LENGTH else None}
        margins[WORD_PAIR] = self.over_word_pair
        return {source: margin for source, margin in margins.items() if margin}

    def strongest(self, measure: str) -> str:
        """Such as "61.0% for the strongest baseline, TF-IDF", or nothing."""
        if not (self.strongest_baseline and self.strongest_score):
            return ""
        score = MEASURES[measure].worded(self.strongest_score.value)
        return f"{score} for the strongest baseline, {source_named(self.strongest_baseline).title}"

    def sentence(self, measure: str) -> str:
        """To follow another."""
        if not (self.strongest_baseline and self.strongest_score and (margin := self.over_strongest)):
            return ""
        title = source_named(self.strongest_baseline).title
        text = f" The model's margin over {title} is {margin_in_words(margin, measure)}"
        if margin.low > 0:
            return f"{text}."
        return f"{text}: " + ("it is worse." if margin.high < 0 else "it may be no better.")


NO_RIVALS = Rivals()


def signs_in_words(margins: Mapping[str, Interval | None]) -> str:
    """A sentence, to follow another, on where the model stands beside each of these baselines."""
    titles = defaultdict(list)
    for source, margin in margins.items():
        if margin:
            titles[sign_in_words(margin)].append(source_named(source).title)
    # "Ahead of" comes first, so that it is not read as a part of "not clearly ahead of".
    parts = [f"{sign} {joined(titles[sign], 'or' if sign.startswith('not') else 'and')}" for sign in sorted(titles)]
    if len(parts) == 3:
        return f" The model is {parts[1]}. It is {parts[0]}, but {parts[2]}."
    return f" The model is {', but '.join(parts)}." if parts else ""


def near_best(results: Results, cells: Sequence[Cell], measure: str) -> set[Site]:
    """The sites that are not clearly worse than the best. That one was picked from all, so each is allowed for."""
    if (best := results.best(cells)) is None or (top := measure_in(results, best, measure)) is None:
        return set()
    margins = {cell.site: top - score for cell in cells if (score := measure_in(results, cell, measure))}
    quantile = stats.norm.isf(ERROR_RATE / max(len(margins) - 1, 2))
    return {
        site
        for site, margin in margins.items()
        if not (margin.is_defined and margin.value > quantile * margin.standard_error)
    }


def near_best_in_words(layers: Sequence[int], best: int) -> str:
    """To follow another sentence."""
    others = [layer for layer in layers if layer != best]
    return f" The probe is not clearly worse at {layer_list(others)} than at layer {best}." if others else ""
