"""Copy the small tables and the figures of runs/NAME to results/NAME, leaving out whatever holds corpus text."""

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd

from unprobe import open_run
from unprobe.report.exports import as_csv
from unprobe.study.record import read_record
from unprobe.study.run import page_for

ROOT = Path(__file__).resolve().parents[1]

TABLES = (
    "results",
    "verdicts",
    "readability",
    "references",
    "separability",
    "baselines",
    "selectivity",
    "audits",
    "label_overlap",
    "warnings",
    "amnesic",
    "recovery",
    "fairness",
    "group_rates",
    "trees",
    "tree_costs",
    "units",
    "sparse",
)
UNITS_KEPT = 10
FIGURES = {
    "demo": ("readability",),
    "gold": ("accuracy_by_layer",),
    "references": ("separability", "inlp_path"),
    "amnesic-gold": ("amnesic", "recovery"),
}


def keep(name: str) -> None:
    source, target = ROOT / "runs" / name, ROOT / "results" / name
    run, stored = open_run(source), read_record(source)
    if stored.status != "finished":
        raise SystemExit(f"runs/{name} has failed jobs.")
    tables = {table: run.table(table) for table in TABLES if table in run.tables}
    if "units" in tables:
        tables["units"] = tables["units"].head(UNITS_KEPT)
    for shown in (table for section in page_for(run).sections if section.is_printed for table in section.tables):
        tables[shown.name] = pd.DataFrame(shown.rows, columns=shown.header)
    for outdated in (*target.glob("*.csv"), *target.glob("*.png")):
        outdated.unlink()
    for table, rows in tables.items():
        if len(rows):
            (target / f"{table}.csv").write_text(as_csv(rows), encoding="utf-8")
    for figure in FIGURES.get(name, ()):
        shutil.copyfile(source / "figures" / f"{figure}.png", target / f"{figure}.png")
    record = stored.model_dump(include={"corpus_hash", "model_revision", "packages"})
    record["splits"] = stored.corpus["splits"]
    record["spec"] = {key: value for key, value in stored.spec.items() if key != "corpus"}
    if pairs := record["spec"].get("amnesic", {}).get("pairs"):
        record["spec"]["amnesic"]["pairs"] = [Path(path).name for path in pairs]
    (target / "provenance.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="folders of results/")
    for chosen in parser.parse_args().names:
        keep(chosen)
