"""Saying what a model does not see as it was written."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from unprobe.models.pieces import Splitter

MOSTLY_UNKNOWN = 0.5
"""With this share unknown, a probe reads little but positions and lengths, and no verdict is given."""


def examples(words: Iterable[str]) -> str:
    return ", ".join(repr(word[:40]) + "..." * (len(word) > 40) for word in list(words)[:3])


def unknown_share(
    counts: Counter[str], pieces: Mapping[str, list[int]], splitter: Splitter, whole_texts: bool
) -> tuple[float, list[str]]:
    """The share of words that hold the unknown token, or of tokens in whole texts, and a note on it if it is not 0."""
    affected = {word: count for word, count in counts.items() if splitter.unknown in pieces[word]}
    if not affected:
        return 0.0, []
    if whole_texts:
        tokens: Counter[int | None] = Counter()
        for text, count in counts.items():
            tokens.update([piece for piece in pieces[text] if piece not in splitter.markers] * count)
        unknown, total = tokens[splitter.unknown], tokens.total()
        what = f"Tokens that are this model's unknown token: {unknown:,} of {total:,}"
        # Labelled texts are often private or abusive, so none is quoted.
        where = f"in {sum(affected.values()):,} of the texts"
    else:
        unknown, total = sum(affected.values()), counts.total()
        what = f"Words that are, or hold, this model's unknown token: {unknown:,} of {total:,}"
        where = f"such as {examples(word for word, _ in Counter(affected).most_common())}"
    share = unknown / total
    note = f"{what} ({share:.1%}), {where}." if share >= 0.001 else f"{what}, {where}."
    return share, [note + " The model cannot read this corpus, so no verdict is given." * (share >= MOSTLY_UNKNOWN)]


def alterations(counts: Counter[str], vanished: set[str], splitter: Splitter, whole_texts: bool) -> Iterator[str]:
    unit = "Texts" if whole_texts else "Words"
    if vanished:
        listed = ", ".join(ascii(word[:40]) for word in sorted(vanished)[:3])
        count = sum(counts[word] for word in vanished)
        yield f"{unit} with no pieces in this model, encoded as its unknown token: {count} ({listed})."
    if spelt := {word: names for word in counts if (names := splitter.controls_spelt_in(word))}:
        listed = examples(dict.fromkeys(name for names in spelt.values() for name in names))
        yield (
            f"{unit} whose control tokens were spelt out as plain text: {sum(counts[word] for word in spelt):,} "
            f"({listed}). Pass --verbatim to give the model the tokens themselves."
        )
