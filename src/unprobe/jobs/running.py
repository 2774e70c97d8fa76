"""Running the jobs whose results are not stored yet."""

import logging
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from unprobe.execution import NEEDS_A_FAILED_JOB, Progress, run_calls
from unprobe.jobs.files import JOBS_FOLDER, run_and_store, stored_result
from unprobe.jobs.job import Done, Job, Work, key_of

log = logging.getLogger(__name__)


@dataclass
class _Shared:
    """Jobs with one key, such as random controls of equal rank, run once."""

    work: Work[Any]
    path: Path
    jobs: list[Job[Any]]


def run_jobs(jobs: Iterable[Job[Any]], folder: Path, executor: Executor | None, progress: Progress, done: Done) -> None:
    """Run each job after those that it needs, in the run folder `folder`. One failure stops only what needs it.

    Their results are added to `done`, and any that it already has is left out.
    """
    waiting = dict.fromkeys(job for job in jobs if not done.has_tried(job))
    total = len(done) + len(waiting)

    def settle(settled: list[Job[Any]], result: Any, cause: str = "") -> None:
        for job in settled:
            del waiting[job]
            if result is None:
                done.failures[job.name] = cause
            else:
                done[job] = result
        progress("Jobs", total - len(waiting), total)

    while waiting:
        ready: dict[str, _Shared] = {}
        for job in list(waiting):
            if failed := [needed.name for needed in job.needs if needed.name in done.failures]:
                settle([job], None, f"{NEEDS_A_FAILED_JOB}: {failed[0]}.")
            elif all(needed in done for needed in job.needs):
                key = key_of(work := job.work(done))
                ready.setdefault(key, _Shared(work, folder / JOBS_FOLDER / f"{key}.json", [])).jobs.append(job)
        to_run = []
        for shared in ready.values():
            if (result := stored_result(shared.work, folder, shared.path)) is None:
                to_run.append(shared)
            else:
                settle(shared.jobs, result)
        progress("Jobs", total - len(waiting), total)
        calls = [partial(run_and_store, shared.work, folder, shared.path) for shared in to_run]
        for position, error in run_calls(calls, executor):
            shared = to_run[position]
            if error is None:
                absent = f"Its result is not in {folder}. Every worker must share that folder."
                settle(shared.jobs, stored_result(shared.work, folder, shared.path), absent)
            else:
                log.info("The job %r failed.", shared.jobs[0].name, exc_info=error)
                settle(shared.jobs, None, f"{type(error).__name__}: {error}")
