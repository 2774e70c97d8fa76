"""A corpus of 1.65 million words, from its zip to a report, on two workers."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

from memory import PeakMemory

from unprobe import run_study
from unprobe.jobs.cluster import open_executor

MODEL, WORKERS = "sentence-transformers/all-MiniLM-L6-v2", 2
TITLES = {"Jobs": "Probes, LEACE and its controls"}


class _Stages:
    """A progress callback that notes when each stage begins, and the memory that it took."""

    def __init__(self):
        self.memory, self.marks = PeakMemory(), []

    def begin(self, name):
        self.marks.append((name, time.perf_counter(), self.memory.taken()))

    def __call__(self, stage, done, total):
        if (title := TITLES.get(stage, stage)) not in (name for name, *_ in self.marks):
            self.begin(title)
        if stage == "Jobs" and done == total and self.marks[-1][0] == title:
            self.begin("Tables and report")

    def rows(self):
        stages = [(name, end - start, peaks) for (name, start, _), (_, end, peaks) in pairwise(self.marks)]
        most = [max(column) for column in zip(*(peaks for *_, peaks in stages), strict=True)]
        for name, seconds, (own, child) in [*stages, ("All", sum(stage[1] for stage in stages), most)]:
            yield {
                "Stage": name,
                "Time (s)": f"{seconds:,.0f}",
                "Larger worker (GB)": f"{child:.2f}" if child else "",
                "Main process (GB)": f"{own:.2f}",
            }


def silver(archive):
    study = {"corpus": {"path": str(archive), "quality": "silver"}, "model": {"name": MODEL}}
    study |= {"layers": [6], "erasers": ["leace"]}
    stages = _Stages()
    stages.begin("Starting the workers")
    with tempfile.TemporaryDirectory() as scratch, open_executor(WORKERS, None) as executor:
        stages.begin("Reading the zip, and tokenizing")
        where = {"cache": Path(scratch, "cache"), "device": "cpu", "executor": executor}
        results = run_study(study, Path(scratch, "run"), progress=stages, **where)
        stages.begin("")
    if not results["converged"].all():
        raise RuntimeError("A probe did not converge.")
    return list(stages.rows())
