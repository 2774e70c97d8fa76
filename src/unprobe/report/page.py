"""The report as one page, with its figures and tables as files beside it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from unprobe.report.content import Finding, Section
from unprobe.report.drawing import drawn, laid_out, rendered
from unprobe.report.exports import as_latex

PIXELS_PER_INCH = 105


@dataclass(frozen=True)
class Page:
    """`failures` gives the cause for each job that failed, and `provenance` a text for each term.

    `resampled` is what the bootstrap draws, such as "test sentences".
    """

    title: str
    subtitle: str
    alerts: Sequence[str]
    failures: Mapping[str, str]
    findings: Sequence[Finding]
    resampled: str
    rules: Sequence[str]
    sections: Sequence[Section]
    warnings: Sequence[str]
    provenance: Mapping[str, str]
    command: str

    def with_files(self) -> tuple[str, dict[str, bytes]]:
        """The HTML, and the content of each figure and table by its path."""
        exports: dict[str, bytes] = {}
        pictures = {}
        for section in self.sections:
            exports |= {f"tables/{table.name}.tex": as_latex(table).encode() for table in section.tables}
            for chart in section.charts:
                figure = laid_out(drawn(chart))
                exports |= {f"figures/{chart.name}.{kind}": rendered(figure, kind) for kind in ("png", "pdf")}
                png = base64.b64encode(exports[f"figures/{chart.name}.png"]).decode()
                pictures[chart.name] = {"png": png, "width": round(PIXELS_PER_INCH * figure.get_figwidth())}
        return _template("page.html").render(vars(self), pictures=pictures), exports

    def summary(self) -> str:
        """The findings and warnings alone, as HTML for a notebook."""
        return _template("summary.html").render(vars(self))


def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(files(__package__).joinpath(name).read_text("utf-8"))
