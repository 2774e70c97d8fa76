"""`measure`: from cells to their results."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

from unprobe.execution import Progress
from unprobe.jobs.files import JOBS_FOLDER
from unprobe.jobs.job import Job
from unprobe.jobs.running import run_jobs
from unprobe.keeping import let_go
from unprobe.measure.cells import NEGATIVES, AlarmReadout, Cell
from unprobe.measure.in_model.inputs import write_sentences
from unprobe.measure.in_model.plan import ModelPlan, ModelReadout
from unprobe.measure.negatives import encode_negatives
from unprobe.measure.on_arrays import ArrayPlan
from unprobe.measure.results import Results
from unprobe.measure.sources import SURFACE
from unprobe.measure.surface import write_texts
from unprobe.measure.workspace import Workspace

Request = Callable[[Results], Iterable[Cell | Job[Any]]]
"""Names cells, and any jobs that give no predictions. It may name more once it has results, as at the best layer."""


class Plan:
    """The jobs that give all that was asked for."""

    def __init__(self, workspace: Workspace, asked: Iterable[Cell | Job[Any]]) -> None:
        asked = dict.fromkeys(asked)
        self.cells = cells = [each for each in asked if isinstance(each, Cell)]
        self.in_model = [cell for cell in cells if isinstance(cell.readout, ModelReadout)]
        on_arrays = (cell for cell in cells if not isinstance(cell.readout, ModelReadout))
        self._plans = ArrayPlan(workspace, on_arrays), ModelPlan(self.in_model)
        plain = (job for each in asked if isinstance(each, Job) for job in (*each.needs, each))
        self.jobs = list(dict.fromkeys([*(job for plan in self._plans for job in plan.jobs()), *plain]))

    def collect(self, results: Results) -> None:
        for plan in self._plans:
            plan.collect(results)


def measure(workspace: Workspace, request: Request, executor: Executor | None, progress: Progress) -> Results:
    """Run whatever the run folder does not hold yet, until the request names nothing new."""
    results = Results(workspace)
    for labels in (workspace.labels, *(other.labels for other in workspace.subject.scored_sets.values())):
        labels.save(workspace.file_of(labels))
    try:
        plan = Plan(workspace, request(results))
        for inputs in {cell.readout.edits.inputs for cell in plan.in_model if isinstance(cell.readout, ModelReadout)}:
            write_sentences(inputs, workspace.subject.corpus)
        on_surface = [cell for cell in plan.cells if cell.source in SURFACE]
        for name in {NEGATIVES if isinstance(cell.readout, AlarmReadout) else cell.eval_set for cell in on_surface}:
            write_texts(workspace.texts_file(name), workspace.corpus_of(name), workspace.subject.model_spec.roles)
        while not all(map(results.done.has_tried, plan.jobs)):
            encode_negatives(workspace, plan.cells, executor, progress)
            run_jobs(plan.jobs, workspace.folder, executor, progress, results.done)
            plan.collect(results)
            plan = Plan(workspace, request(results))
    finally:
        let_go()
        # Workers read the corpus's text from these, and a run folder gets shared.
        for path in (workspace.folder / JOBS_FOLDER).glob("words-*.json"):
            path.unlink()
    return results
