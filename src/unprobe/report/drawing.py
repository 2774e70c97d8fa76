"""The look that all figures share."""

import io
import math
import textwrap
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product
from typing import Any, TypedDict, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator

from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeWarning
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart
from unprobe.report.fonts import supply_fonts

Place = TypeVar("Place", int, float)
SERIES, ITS_MARK = "series", "mark of the series before it"
"""The `gid` of the lines that `by_layer` draws."""
SIDE_BY_SIDE_LETTERS = 22
"""A longer name would take the height that its panel needs."""
MOST_COLUMNS, TITLE_LETTERS_PER_INCH = 5, 13
LEVEL_LETTERS = 12
"""For names that have room to stand unturned."""
MOST_TICKS = 13
COLUMN_INCHES, MOST_STACKED = 3.3, 12
"""One column of a paper, and the panels that go one under another in it."""
LEGEND_LINE_INCHES, TURNED_NAMES_INCHES = 0.19, 1.3
_is_for_column = ContextVar("is_for_column", default=False)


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
BASELINE_STYLES = [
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


def drawn(chart: Chart, undrawn: set[str] | None = None, for_column: bool = False) -> Figure:
    """The characters that no font has are added to `undrawn`, or else warned of."""
    before = _is_for_column.set(for_column)
    try:
        with house_style():
            figure = chart.draw()
            missing = set(supply_fonts(figure))
    finally:
        _is_for_column.reset(before)
    if undrawn is not None:
        undrawn |= missing
    elif missing:
        warn_of_boxes(missing)
    return figure


def warn_of_boxes(characters: set[str]) -> str:
    """It also returns the warning."""
    text = f"No installed font has {name_some(sorted(characters))}, so the figures show boxes in their place. "
    text += "Install one, such as Noto Sans CJK, and run `unprobe report` on the folder. The tables are not affected."
    warnings.warn(text, UnprobeWarning, stacklevel=2)
    return text


def laid_out(figure: Figure) -> Figure:
    """Lay it out once and for all, which otherwise takes a drawing of its own when it is saved."""
    with house_style():
        if engine := figure.get_layout_engine():
            engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def rendered(figure: Figure, kind: str) -> bytes:
    with house_style():
        content = io.BytesIO()
        if kind == "pdf":
            # In a narrow figure, a title may reach past the edge.
            figure.savefig(content, format=kind, metadata={"CreationDate": None}, bbox_inches="tight", pad_inches=0.02)
        else:
            figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def blank(width: float, height: float) -> Figure:
    return _HouseFigure(figsize=(width, height), layout="constrained")


def panels(count: int, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    """The more there are, the smaller each is, so that the whole stays near the shape of a screen."""
    if _is_for_column.get() and count <= MOST_STACKED:
        figure = blank(COLUMN_INCHES, 0.8 * height * count)
        return figure, [figure.add_subplot(count, 1, position + 1) for position in range(count)]
    columns = min(count, 2 if count <= 4 else 3 if count <= 12 else MOST_COLUMNS)
    rows = math.ceil(count / columns)
    width, shrunk = {1: (6.4, 1), 2: (9, 1), 3: (11, 0.9)}.get(columns, (14, 0.7))
    figure = blank(width, shrunk * height * rows + 0.5)
    return figure, [figure.add_subplot(rows, columns, position + 1) for position in range(count)]


def pairs_of_panels(count: int, height: float) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """The two of a pair are side by side, except in a paper's column."""
    if _is_for_column.get() and 2 * count <= MOST_STACKED:
        figure, grid = panels(2 * count, height)
    else:
        figure = blank(9, height * count + 0.3)
        grid = list(figure.subplots(count, 2, squeeze=False).flat)
    return figure, list(zip(grid[::2], grid[1::2], strict=True))


def one_panel(height: float) -> tuple[Figure, Axes]:
    """For a list, which needs its height at any width."""
    figure = blank(COLUMN_INCHES if _is_for_column.get() else 6.4, height)
    return figure, figure.add_subplot()


def _make_taller(figure: Figure, inches: float) -> None:
    """Only a figure for a column lacks the room."""
    if figure.get_figwidth() == COLUMN_INCHES:
        figure.set_figheight(figure.get_figheight() + inches)


def shared_legend(figure: Figure) -> Figure:
    """The last step of a chart. It also fits the titles to their panels, and parts series that share one place."""
    is_narrow = figure.get_figwidth() == COLUMN_INCHES
    named_on_axis = {line for axes in figure.axes for line in _set_side_by_side(axes, 90 if is_narrow else 30)}
    _make_taller(figure, TURNED_NAMES_INCHES * len({line.axes for line in named_on_axis}))
    for axes in figure.axes:
        _tick_measured_layers(axes)
    entries = {
        name: handle
        for axes in figure.axes
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
        if handle not in named_on_axis
    }
    for axes in figure.axes:
        letters = int(TITLE_LETTERS_PER_INCH * (figure.get_figwidth() / axes.get_gridspec().ncols - 0.6))  # type: ignore[union-attr]
        axes.set_title("\n".join(textwrap.fill(line, letters) for line in axes.get_title().split("\n")))
    if entries:
        widest = max(map(len, entries)) / TITLE_LETTERS_PER_INCH + 0.6
        columns = max(1, min(len(entries), int(figure.get_figwidth() / widest), 4))
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
        _make_taller(figure, LEGEND_LINE_INCHES * math.ceil(len(entries) / columns))
    return figure


def _tick_measured_layers(axes: Axes) -> None:
    """So that a line between two does not pass for figures at the layers between them."""
    places = {place for line in axes.lines if line.get_gid() == SERIES for place in np.ravel(line.get_xdata())}
    if places and axes.get_xlabel().startswith("Layer") and isinstance(axes.xaxis.get_major_locator(), MaxNLocator):
        axes.xaxis.set_major_locator(FixedLocator(sorted(places), nbins=MOST_TICKS))


def _set_side_by_side(axes: Axes, rotation: float) -> list[Line2D]:
    """Where every series has only the same one layer, each gets a place and a name of its own on that axis."""
    lines = [line for line in axes.lines if line.get_gid() in (SERIES, ITS_MARK)]
    if len(places := {place for line in lines for place in np.ravel(line.get_xdata())}) != 1:
        return []
    series: list[Line2D] = []
    for line in lines:
        series += [line] if line.get_gid() == SERIES else []
        line.set_xdata(np.full(np.size(line.get_xdata()), len(series) - 1))
    for line in series:
        line.set(linestyle="", markersize=7)
    names = [textwrap.fill(str(line.get_label()), SIDE_BY_SIDE_LETTERS, break_long_words=False) for line in series]
    inches_each = (axes.figure.get_figwidth() / axes.get_gridspec().ncols - 0.8) / len(series)  # type: ignore[union-attr]
    level = [textwrap.fill(str(line.get_label()), LEVEL_LETTERS, break_long_words=False) for line in series]
    if rotation < 90 and max(map(len, "\n".join(level).splitlines())) < TITLE_LETTERS_PER_INCH * inches_each:
        axes.set_xticks(range(len(series)), level)
    else:
        axes.set_xticks(
            range(len(series)), names, rotation=rotation, ha="right", va="center_baseline", rotation_mode="anchor"
        )
    axes.set(xlim=(-0.6, len(series) - 0.4), xlabel=f"{axes.get_xlabel()}: {places.pop():g}")
    return series


def in_legend(name: str) -> str:
    """matplotlib leaves out a name that begins with an underscore."""
    return f" {name}" if name.startswith("_") else name


def by_layer(
    axes: Axes,
    figures: Mapping[Place, Interval],
    label: str,
    style: Style,
    scale: float = 100,
    unfinished: Collection[int] = (),
) -> None:
    """A line with its 95% band, or a dot with a bar where there is one layer. `unfinished` layers get a ring."""
    if not figures:
        return
    layers: np.ndarray = np.array(list(figures))
    values: np.ndarray = scale * np.array([(each.value, each.low, each.high) for each in figures.values()])
    value, low, high = values[:, 0], values[:, 1], values[:, 2]
    axes.plot(layers, value, label=in_legend(label), gid=SERIES, **style)
    if len(layers) > 1:
        axes.fill_between(layers, low, high, color=style["color"], alpha=0.18, linewidth=0)
    else:
        axes.plot(layers.repeat(2), values[0, 1:], color=style["color"], gid=ITS_MARK)
    if (ringed := np.isin(layers, list(unfinished))).any():
        label = "The erasure did not finish"
        axes.plot(layers[ringed], value[ringed], "o", ms=13, mfc="none", mec="#cc0000", label=label, gid=ITS_MARK)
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
