"""Writing a run's report: the page, and its figures and tables as files."""

import base64
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

import jinja2

from unprobe.report import paper
from unprobe.report.drawing import house_style
from unprobe.report.exports import as_csv, as_latex
from unprobe.report.figures import charts
from unprobe.report.findings import AMNESIC_RULE, findings, warnings
from unprobe.report.run import Run
from unprobe.report.tables import tables
from unprobe.storage import atomic_path, write_text
from unprobe.study.folder import write_record
from unprobe.study.verdicts import RULE

# Each section shows the figures and tables with these names, where the run has them.
SECTIONS = {
    "Beside the paper": ("table_2",),
    "Accuracy by layer": ("accuracy_by_layer", "verdicts"),
    "Erased by probed": ("erased_by_probed", "scores"),
    "Directions removed": ("inlp_path",),
    "Overlap of the subspaces": ("principal_angles",),
    "Tags that suffer most": ("worst_tags",),
    "What the erasers leave": ("audits",),
    "Baselines and the control task": ("baselines", "selectivity"),
    "Does the model use it?": ("amnesic", "amnesic_worst_tags"),
    "Recovery": ("recovery",),
}


def write_report(folder: Path) -> Run:
    run = Run(folder)
    shown = tables(run) + ([paper.table_two(run)] if paper.is_paper_run(run) else [])
    exports = {f"tables/{name}.csv": as_csv(frame).encode() for name, frame in run.tables.items() if name != "results"}
    exports |= {f"tables/{table.name}.tex": as_latex(table).encode() for table in shown}
    pictures: list[dict[str, Any]] = []
    with house_style():
        for chart in charts(run):
            exports |= {f"figures/{chart.name}.{kind}": chart.rendered(kind) for kind in ("png", "pdf")}
            png = base64.b64encode(exports[f"figures/{chart.name}.png"]).decode()
            width = round(105 * chart.figure.get_figwidth())
            pictures.append({"name": chart.name, "caption": chart.caption, "png": png, "width": width})
    write_record(folder, run.record | {"files": sorted(exports)})
    for name, content in exports.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_bytes(content)
    write_text(folder / "results.csv", as_csv(run.tables["results"]))

    sections = [
        {
            "title": title,
            "charts": [picture for picture in pictures if picture["name"] in names],
            "tables": [table for table in shown if table.name in names],
            "remarks": list(paper.remarks(run)) if "table_2" in names and paper.is_paper_run(run) else [],
        }
        for title, names in SECTIONS.items()
    ]
    template = jinja2.Environment(autoescape=True).from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    )
    page = template.render(
        title=f"{', '.join(run.tasks)} in {PurePath(run.spec['model']['name']).name}",
        subtitle=_subtitle(run),
        record=run.record,
        findings=findings(run),
        rules=[rule for table, rule in (("verdicts", RULE), ("amnesic", AMNESIC_RULE)) if table in run.tables],
        sections=[section for section in sections if section["charts"] or section["tables"]],
        warnings=[*warnings(run), *run.record["notes"]],
    )
    write_text(folder / "report.html", page)
    return run


def _subtitle(run: Run) -> str:
    corpus = run.record["corpus"]
    unit = "words" if corpus["level"] == "word" else "texts"
    sizes = ", ".join(f"{size['words']:,} {split}" for split, size in corpus["splits"].items())
    return f"An unprobe study of the corpus {corpus['name']}: {sizes} {unit}."
