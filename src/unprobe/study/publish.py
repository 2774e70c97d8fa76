"""A whole study in one call, from its settings to its report."""

from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path, PurePath

import pandas as pd

from unprobe.corpus import Corpus
from unprobe.errors import UnprobeError
from unprobe.execution import Progress, no_progress
from unprobe.models.spec import Machine
from unprobe.report.content import Chart
from unprobe.report.exports import as_csv
from unprobe.storage import atomic_path, write_text
from unprobe.study.claims import claimed
from unprobe.study.data import InMemory
from unprobe.study.folder import remove_outdated
from unprobe.study.preparation import Prepared, prepare
from unprobe.study.record import blaming_unchecked, read_record
from unprobe.study.run import Run, page_for
from unprobe.study.runner import execute
from unprobe.study.spec import load_study, parse_study


def run_study(
    study: str | Path | Mapping[str, object],
    out: str | Path,
    *,
    corpus: Corpus | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
    device: str | None = None,
    cache: str | Path | None = None,
    trust_remote_code: bool = False,
    device_map: str | None = None,
) -> pd.DataFrame:
    """Run or resume a study into the folder `out`, write its report, and return the rows of `results.csv`.

    `open_run(out)` then gives its findings, tables, figures, probes and erasers.

    Args:
        study: A study file, or a mapping with the same keys.
        corpus: Used in place of the study's own, for data that is already in Python.
        executor: Runs the encoding shards and the jobs. Its workers must share `out` and the cache.
        progress: Called with a stage's name, the work done and the work in all.
        device, device_map, cache, trust_remote_code: As in `Encoder`.

    Raises:
        RuntimeError: If any job failed. The others' results and the report are written first.

    Example:
        >>> results = run_study({"layers": [12], "erasers": ["leace"]}, "runs/mine", corpus=corpus)
    """
    spec = parse_study(study) if isinstance(study, Mapping) else load_study(Path(study))
    placement = {"device": device and str(device), "device_map": device_map, "cache": Path(cache) if cache else None}
    machine = Machine.parse(placement | {"trust_remote_code": bool(trust_remote_code)}, "run_study")
    prepared = prepare(spec, machine, InMemory(corpus))
    with claimed(Path(out)) as folder:
        return run_into(folder, prepared, executor, progress).results


def run_into(folder: Path, prepared: Prepared, executor: Executor | None, progress: Progress) -> Run:
    """In a folder that is claimed. The report is written even if some jobs failed."""
    execute(prepared, folder, executor, progress)
    run = write_report(folder)
    if failures := page_for(run).failures:
        raise RuntimeError("These jobs failed: " + "; ".join(f"{name} ({why})" for name, why in failures.items()))
    return run


def _data_of(run: Run, chart: Chart) -> pd.DataFrame:
    """The tables that it is drawn from, one under another, with a column that says which each row is of."""
    frames = {name: run.table(name).dropna(axis="columns", how="all") for name in chart.tables if name in run.tables}
    return pd.concat(frames, names=["table"]).reset_index("table") if frames else pd.DataFrame()


def write_report(folder: Path) -> Run:
    """Draw a claimed folder's page, figures and tables from its run.json and results.json."""
    run = Run(folder)
    with blaming_unchecked(folder):
        html, exports = page_for(run).with_files()
    exports |= {f"tables/{name}.csv": as_csv(run.table(name)).encode() for name in run.tables if name != "results"}
    for name, chart in page_for(run).charts.items():
        exports[f"figures/{name}.csv"] = as_csv(_data_of(run, chart)).encode()
    if outside := [name for name in exports if len(PurePath(name).parts) != 2]:
        raise UnprobeError(f"{folder} is damaged: its results name the file {outside[0]!r}.")
    record = read_record(folder)
    record.model_copy(update={"files": sorted({*exports, *record.files})}).write(folder)
    for name, content in exports.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_bytes(content)
    write_text(folder / "results.csv", as_csv(run.results))
    write_text(folder / "report.html", html)
    remove_outdated(folder, record, kept=exports)
    record.model_copy(update={"files": sorted(exports)}).write(folder)
    return run
