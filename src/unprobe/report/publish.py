"""A whole study in one call, from its settings to its report."""

from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from unprobe.corpus import Corpus
from unprobe.execution import Progress, no_progress
from unprobe.report.page import write_report
from unprobe.study.claims import claimed
from unprobe.study.preparation import Machine, prepare
from unprobe.study.runner import execute
from unprobe.study.spec import load_study, parse_study


def run_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    corpus: Corpus | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
    device: str | None = None,
    cache: str | Path | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Run or resume a study into the folder `out`, write its report, and return the rows of `results.csv`.

    Args:
        study: A study file, or a mapping with the same keys.
        corpus: Used in place of the study's own, for data that is already in Python.
        executor: Runs the encoding shards and the jobs. Its workers must share `out` and the cache.
        progress: Called with a stage's name, the work done and the work in all.
        device, cache, trust_remote_code: As in `Encoder`.

    Raises:
        RuntimeError: If any job failed. The others' results and the report are written first.
    """
    spec = parse_study(study) if isinstance(study, Mapping) else load_study(Path(study))
    prepared = prepare(spec, Machine(device, cache, trust_remote_code), corpus)
    with claimed(Path(out)) as folder:
        execute(prepared, folder, executor, progress)
        run = write_report(folder)
    if failures := run.record["failures"]:
        raise RuntimeError("These jobs failed: " + "; ".join(f"{name} ({why})" for name, why in failures.items()))
    return run.tables["results"]
