"""The look that all figures share."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any, TypedDict, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart

Place = TypeVar("Place", int, float)


class Style(TypedDict):
    color: str
    marker: str
    linestyle: str


# Okabe and Ito's colours, which readers with any colour vision can tell apart. Markers repeat the distinction.
_SERIES = (("#D55E00", "v"), ("#0072B2", "s"), ("#009E73", "^"), ("#56B4E9", "D"), ("#CC79A7", "P"), ("#E69F00", "*"))
_STYLES = [
    Style(color=colour, marker=marker, linestyle=line) for line, (colour, marker) in product(("-", "-.", ":"), _SERIES)
]
ORIGINAL = Style(color="#000000", marker="o", linestyle="-")
CONTROL = Style(color="#777777", marker="x", linestyle="--")
MAIN, PLACEBO, RESTORED = _STYLES[1], _STYLES[4], _STYLES[5]
REFERENCE_STYLES = [
    Style(color=colour, marker=marker, linestyle="--")
    for colour, marker in (("#882255", "d"), ("#999933", "<"), ("#332288", ">"))
]
_SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}


def series_style(position: int) -> Style:
    return _STYLES[position % len(_STYLES)]


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class _HouseFigure(Figure):
    """It keeps its style wherever it is drawn later, and shows itself in a notebook without pyplot."""

    def draw(self, renderer: Any) -> None:
        with house_style():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def drawn(chart: Chart) -> Figure:
    with house_style():
        return chart.draw()


def laid_out(figure: Figure) -> Figure:
    """Lay it out once and for all, which otherwise is done again for each file that it is saved to."""
    with house_style():
        if engine := figure.get_layout_engine():
            engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def rendered(figure: Figure, kind: str) -> bytes:
    with house_style():
        content = io.BytesIO()
        figure.savefig(content, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
    return content.getvalue()


def blank(width: float, height: float) -> Figure:
    return _HouseFigure(figsize=(width, height), layout="constrained")


def panels(count: int, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    figure = blank(6.4 if columns == 1 else 9, height * rows + 0.5)
    return figure, [figure.add_subplot(rows, columns, position + 1) for position in range(count)]


def shared_legend(figure: Figure) -> Figure:
    entries = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = min(len(entries), len(figure.axes) + 2, 4)
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
    return figure


def in_legend(name: str) -> str:
    """matplotlib leaves out a name that begins with an underscore."""
    return f" {name}" if name.startswith("_") else name


def by_layer(axes: Axes, figures: Mapping[Place, Interval], label: str, style: Style, scale: float = 100) -> None:
    """A line with its 95% band, or a bar where there is one layer."""
    if not figures:
        return
    layers = list(figures)
    value, low, high = scale * np.array([(each.value, each.low, each.high) for each in figures.values()]).T
    axes.plot(layers, value, label=in_legend(label), **style)
    if len(layers) > 1:
        axes.fill_between(layers, low, high, color=style["color"], alpha=0.18, linewidth=0)
    else:
        axes.vlines(layers, low, high, color=style["color"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("Layer")


def heat_map(axes: Axes, values: np.ndarray, rows: list[str], columns: list[str], digits: int, size: int = 9) -> None:
    """Percentages, each written in its cell."""
    axes.imshow(values, cmap="cividis", vmin=0, vmax=100, aspect="auto")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            ink = "white" if value < 55 else "black"
            axes.text(column, row, f"{value:.{digits}f}", ha="center", va="center", color=ink, fontsize=size)
