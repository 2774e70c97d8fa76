"""Erasers as the Methods paragraph names them."""

from collections.abc import Iterable

from unprobe.erasers.methods import NEEDS_LABELS, family_of, method_named, needs_labels
from unprobe.report.phrases import joined

_SOURCES = {
    "inlp": "ravfogel2020inlp",
    "leace": "belrose2023leace",
    "conditional": "belrose2023leace",
    "mean": "haghighatkhah2022mean",
    "splince": "holstege2025splince",
    "oracle": "belrose2023oracle",
    "quadratic": "quirke2025quadratic",
    "transport": "singh2024surgery",
}


def cited(erasers: Iterable[str]) -> str:
    """Such as "INLP [@ravfogel2020inlp] and LEACE [@belrose2023leace]". A source is cited once."""
    titles, seen = [], set()
    for name in erasers:
        source = _SOURCES.get(family_of(name))
        title = method_named(name).title + (NEEDS_LABELS if needs_labels(name) else "")
        titles.append(title + (f" [@{source}]" if source and source not in seen else ""))
        seen.add(source)
    return joined(titles)
