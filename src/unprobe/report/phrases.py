"""Numbers as the report words them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from unprobe.metrics.estimate import Interval

EVERY_LAYER = -1
"""Stands in the place of a layer for what is done at all of them at once."""
EVERY_NORM = -2
"""The same for what is done after each norm inside them, and not to the residual stream."""
NOTHING = "n/a"
NEGLIGIBLE = 0.05


def number(value: float | None, digits: int = 1, scale: float = 100) -> str:
    # Adding zero turns a negative zero into a plain one.
    return NOTHING if value is None else f"{round(value * scale, digits) + 0.0:.{digits}f}"


def percent(value: float | None, digits: int = 1) -> str:
    return NOTHING if value is None else f"{number(value, digits)}%"


def interval(found: Interval | None, digits: int = 1, scale: float = 100, unit: str = "") -> str:
    """Such as "93.4% (92.7 to 94.1)"."""
    if found is None:
        return NOTHING
    value, low, high = (number(figure, digits, scale) for figure in (found.value, found.low, found.high))
    return f"{value}{unit} ({low} to {high})"


def decimal(figure: Interval | float | None) -> str:
    """For a figure that is no percentage, such as "0.204" or "0.204 (0.144 to 0.267)"."""
    return interval(figure, digits=3, scale=1) if isinstance(figure, Interval) else number(figure, digits=3, scale=1)


def sign_in_words(margin: Interval) -> str:
    return "ahead of" if margin.low > 0 else "behind" if margin.high < 0 else "not clearly ahead of"


def is_negligible(difference: Interval) -> bool:
    """Whether two shares are shown to be alike. An interval that merely includes zero does not show that."""
    return difference.low > -NEGLIGIBLE and difference.high < NEGLIGIBLE


def joined(parts: Sequence[str], word: str = "and") -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def article(noun: str) -> str:
    """To open a sentence."""
    return "An" if noun[0] in "aeiou" else "A"


def about(subject: str, text: str) -> str:
    """The text, opened with what it is about, if that is named."""
    return f"{subject}: {text}" if subject else text


def layer_name(layer: int) -> str:
    return {EVERY_LAYER: "all", EVERY_NORM: "norms"}.get(layer, str(layer))


def layer_label(layer: int, is_best: bool) -> str:
    return f"{layer}, best" if is_best else str(layer)


def layer_list(layers: Iterable[int]) -> str:
    """Such as "layers 0 to 4, 8"."""
    ordered = sorted(set(layers))
    runs = [[layer for _, layer in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return ("layer " if len(ordered) == 1 else "layers ") + ", ".join(parts)


def at_best_layer(layer: int, layers: int, is_cross_validated: bool) -> str:
    """Where a headline figure is from, to stand between "Accuracy" and "is"."""
    if layers == 1:
        return f"at layer {layer}"
    if is_cross_validated:
        return f"in cross-validation, with the best of {layers} layers chosen in each fold,"
    return f"at layer {layer}, the best of {layers} on dev,"


def by_verdict(verdicts: Mapping[int, str], even_if_alike: bool = False) -> str:
    """A sentence that says which layers got which verdict. There is none for one layer."""
    layers = {verdict: [layer for layer in verdicts if verdicts[layer] == verdict] for verdict in verdicts.values()}
    listed = "; ".join(f"{verdict} at {layer_list(found)}" for verdict, found in layers.items())
    return f"By layer: {listed}." if len(verdicts if even_if_alike else layers) > 1 else ""
