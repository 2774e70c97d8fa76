"""The figure of `unprobe erase --curve`."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from unprobe.erasers.audit import Audit
from unprobe.erasers.methods import NEEDS_LABELS, method_named
from unprobe.report.content import Chart
from unprobe.report.drawing import CONTROL, MAIN, drawn, panels, rendered, series_style, shared_legend


def curve_as_png(audits: Mapping[str, Audit], eraser: str) -> bytes:
    def draw() -> Figure:
        figure, grid = panels(len(audits))
        for axes, (concept, audit) in zip(grid, audits.items(), strict=True):
            places = [(100 * point.variance_changed, 100 * point.mlp_accuracy) for point in audit.curve]
            axes.plot(*zip(*places, strict=True), label="Covariance projection, by rank", **MAIN)
            for point, place in list(zip(audit.curve, places, strict=True))[1:]:
                axes.annotate(str(point.rank), place, xytext=(4, 4), textcoords="offset points", fontsize=8)
            label = method_named(eraser).title + (NEEDS_LABELS if audit.needs_labels else "")
            own = 100 * audit.variance_changed, 100 * (audit.mlp_accuracy or 0)
            axes.plot(*own, label=label, ms=9, **series_style(0) | {"linestyle": ""})
            axes.axhline(100 * audit.majority, color=CONTROL["color"], linestyle=":", label="Majority")
            axes.set(title=f"What is left of {concept}", xlabel="Variance changed (%)", ylabel="The MLP's accuracy (%)")
        return shared_legend(figure)

    return rendered(drawn(Chart("curve", "", draw)), "png")
