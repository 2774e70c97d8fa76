"""Jobs, and running those whose result file does not exist yet."""

import json
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from unprobe.execution import Progress, run_calls
from unprobe.storage import check_version, digest, file_checksum, write_json

ALGORITHM_VERSION = 2
"""Raise this whenever a change alters what any job computes, so that no stale result is reused."""
FORMAT_VERSION = 1
Result = dict[str, Any]
log = logging.getLogger(__name__)


class Inputs(Protocol):
    """Paths to what a job reads."""

    @property
    def identity(self) -> Any:
        """What those files hold, for the job's key."""


@dataclass(frozen=True, eq=False)
class Job:
    """`function(inputs, **settings)`, where some settings may be taken from the results of other jobs."""

    name: str
    function: Callable[..., Result]
    inputs: Inputs
    settings: dict[str, Any]
    about: dict[str, Any] = field(default_factory=dict)
    """How the job's rows are labelled, beyond its settings."""
    needs: Mapping[str, tuple["Job | Mapping[str, Job]", str]] = field(default_factory=dict)
    """Setting -> (a job, or several by name, and the field of the result to take)."""

    def prerequisites(self) -> list["Job"]:
        sources = [source for source, _ in self.needs.values()]
        return [job for source in sources for job in ([source] if isinstance(source, Job) else source.values())]

    def all_settings(self, results: Mapping["Job", Result]) -> dict[str, Any]:
        taken = {
            setting: results[source][key]
            if isinstance(source, Job)
            else {n: results[j][key] for n, j in source.items()}
            for setting, (source, key) in self.needs.items()
        }
        return self.settings | taken


def _execute(function: Callable[..., Result], inputs: Inputs, settings: dict[str, Any], path: Path) -> None:
    """A result lists, under "files", whatever else the job wrote beside it."""
    result = function(inputs, **settings)
    files = {name: file_checksum(path.parent / name) for name in result.pop("files", [])}
    write_json(path, {"format_version": FORMAT_VERSION, "result": result, "files": files})


def _stored(path: Path) -> Result | None:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    check_version(content.get("format_version"), FORMAT_VERSION, path)
    for name, checksum in content.get("files", {}).items():
        if not (path.parent / name).is_file() or file_checksum(path.parent / name) != checksum:
            return None
    return content["result"]


def run_jobs(
    jobs: list[Job], folder: Path, executor: Executor | None, progress: Progress
) -> tuple[dict[Job, Result], dict[str, str]]:
    """The result of each job that finished, in the order given, and why each of the others did not, by name."""
    results: dict[Job, Result] = {}
    failures: dict[Job, str] = {}

    def settle(group: list[Job], result: Result | None, cause: str) -> None:
        for job in group:
            if result is None:
                failures[job] = cause
            else:
                results[job] = result
        progress("Jobs", len(results) + len(failures), len(jobs))

    while waiting := [job for job in jobs if job not in results and job not in failures]:
        # Jobs with one key, such as random controls of equal rank, run once.
        groups: dict[Path, list[Job]] = {}
        for job in waiting:
            if failed := [needed for needed in job.prerequisites() if needed in failures]:
                settle([job], None, f"It needs a job that failed: {failed[0].name}.")
            elif all(needed in results for needed in job.prerequisites()):
                key = digest([ALGORITHM_VERSION, job.function.__name__, job.inputs.identity, job.all_settings(results)])
                groups.setdefault(folder / f"{key}.json", []).append(job)
        for path in list(groups):
            if (result := _stored(path)) is not None:
                settle(groups.pop(path), result, "")
        progress("Jobs", len(results) + len(failures), len(jobs))
        todo = list(groups.items())
        calls = [partial(_execute, j.function, j.inputs, j.all_settings(results), path) for path, (j, *_) in todo]
        for position, error in run_calls(calls, executor):
            path, group = todo[position]
            if error is None:
                settle(group, _stored(path), f"Its result is not in {folder}. Every worker must share that folder.")
            else:
                log.info("The job %r failed.", group[0].name, exc_info=error)
                settle(group, None, f"{type(error).__name__}: {error}")
    return {job: results[job] for job in jobs if job in results}, {job.name: why for job, why in failures.items()}
