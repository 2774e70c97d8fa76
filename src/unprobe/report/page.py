"""The report as one page, with its figures and tables as files beside it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

import jinja2

from unprobe.execution import LASTING_FAULTS, NEEDS_A_FAILED_JOB
from unprobe.report.citations import as_bibtex, as_natbib, as_plain_text
from unprobe.report.content import Chart, Finding, Section
from unprobe.report.drawing import drawn, laid_out, rendered, warn_of_boxes
from unprobe.report.exports import as_latex

PIXELS_PER_INCH = 105
MOST_ANSWERS = 6


@dataclass(frozen=True)
class Page:
    """`failures` gives the cause for each job that failed, and `provenance` a text for each term.

    `resampled` is what the bootstrap draws, such as "test sentences". `opening` is the first chart. `method` is
    the Methods paragraph, with its citations as keys.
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
    method: str
    provenance: Mapping[str, str]
    command: str
    opening: Chart | None

    @property
    def answers(self) -> list[Finding]:
        """The few findings that open the page, and that the terminal prints."""
        answers = [each for each in self.findings if each.summary is not None] or list(self.findings[:2])
        if (rest := len(answers) - MOST_ANSWERS) <= 1:
            return answers
        return [*answers[:MOST_ANSWERS], Finding(f"{rest} more such findings are in the report.", "")]

    @property
    def charts(self) -> dict[str, Chart]:
        return {chart.name: chart for section in self.sections for chart in section.charts}

    @property
    def advice(self) -> str:
        """On the jobs that failed."""
        causes = [cause for cause in self.failures.values() if not cause.startswith(NEEDS_A_FAILED_JOB)]
        lasting = [cause.startswith(LASTING_FAULTS) for cause in causes]
        if not any(lasting):
            return "Repeat the command to retry them."
        advice = (
            "A numerical failure or a refusal comes of the data or the settings, and will recur until those change."
        )
        return advice + (" The other jobs are tried again by the same command." if not all(lasting) else "")

    def with_files(self) -> tuple[str, dict[str, bytes]]:
        """The HTML, and the content of each figure and table by its path."""
        bibtex = as_bibtex(self.method)
        exports = {"tables/methods.tex": as_natbib(self.method).encode(), "tables/methods.bib": bibtex.encode()}
        pictures, undrawn = {}, set[str]()
        for section in self.sections:
            exports |= {f"tables/{table.name}.tex": as_latex(table).encode() for table in section.tables}
            for chart in section.charts:
                figure = laid_out(drawn(chart, undrawn))
                exports[f"figures/{chart.name}.png"] = rendered(figure, "png")
                exports[f"figures/{chart.name}.pdf"] = rendered(laid_out(drawn(chart, undrawn, for_column=True)), "pdf")
                png = base64.b64encode(exports[f"figures/{chart.name}.png"]).decode()
                pictures[chart.name] = {"png": png, "width": round(PIXELS_PER_INCH * figure.get_figwidth())}
        rest = (
            replace(each, charts=[chart for chart in each.charts if chart != self.opening]) for each in self.sections
        )
        shown: dict[str, object] = {"answers": self.answers, "advice": self.advice, "pictures": pictures}
        shown |= {"method": as_plain_text(self.method), "bibtex": bibtex}
        shown["below"] = [each for each in rest if each.charts or each.tables]
        shown["warnings"] = [*self.warnings, *([warn_of_boxes(undrawn)] if undrawn else [])]
        return _template("page.html").render(vars(self) | shown), exports

    def summary(self) -> str:
        """The findings, the main figure and the warnings, as HTML for a notebook."""
        png = base64.b64encode(rendered(laid_out(drawn(self.opening)), "png")).decode() if self.opening else ""
        return _template("summary.html").render(vars(self), answers=self.answers, png=png)


def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(files(__package__).joinpath(name).read_text("utf-8"))
