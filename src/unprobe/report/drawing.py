"""The look that all figures share."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which readers with any colour vision can tell apart. Markers repeat the distinction.
STYLES: dict[str, dict[str, Any]] = {
    "none": {"color": "#000000", "marker": "o"},
    "leace": {"color": "#0072B2", "marker": "s"},
    "conditional": {"color": "#009E73", "marker": "^"},
    "inlp": {"color": "#D55E00", "marker": "v"},
    "mean": {"color": "#56B4E9", "marker": "D"},
    "splince": {"color": "#CC79A7", "marker": "P"},
    "restored": {"color": "#E69F00", "marker": "*"},
    "random": {"color": "#777777", "marker": "x", "linestyle": "--"},
}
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


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure

    def rendered(self, kind: str) -> bytes:
        content = io.BytesIO()
        self.figure.savefig(content, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
        return content.getvalue()


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(count: int, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(6.4 if columns == 1 else 9, height * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, position + 1) for position in range(count)]


def shared_legend(figure: Figure) -> None:
    entries = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=min(len(entries), len(figure.axes) + 2, 4)
    )


def by_layer(axes: Axes, rows: pd.DataFrame, column: str, label: str, style: str, scale: float = 100) -> None:
    """A line with its 95% band, or a bar where there is one layer."""
    if rows.empty:
        return
    layers = rows["layer"].to_numpy(float)
    value, low, high = (scale * rows[column + end].to_numpy(float) for end in ("", "_low", "_high"))
    axes.plot(layers, value, label=label, **STYLES[style])
    if len(layers) > 1:
        axes.fill_between(layers, low, high, color=STYLES[style]["color"], alpha=0.18, linewidth=0)
    else:
        axes.vlines(layers, low, high, color=STYLES[style]["color"])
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
