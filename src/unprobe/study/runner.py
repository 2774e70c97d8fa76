"""Running a prepared study into a folder."""

import warnings
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from unprobe.analyses.base import Workspace
from unprobe.analyses.baselines import baselines, label_overlap
from unprobe.analyses.coverage import coverage
from unprobe.analyses.labels import Labels
from unprobe.analyses.sources import MODEL
from unprobe.errors import NoteWarning, UnprobeError, UnprobeWarning
from unprobe.execution import Progress
from unprobe.jobs.job import Job
from unprobe.jobs.running import JOBS_FOLDER, run_jobs
from unprobe.keeping import let_go
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import is_constant
from unprobe.models.activations import unknown_share
from unprobe.models.cache import require_disk
from unprobe.models.encoder import release_model
from unprobe.report.rows import Tables
from unprobe.selection.checks import corpus_warnings
from unprobe.storage import digest
from unprobe.study import folder as run_folder
from unprobe.study.earlier_work import replaced_results
from unprobe.study.preparation import Prepared, reads_vectors
from unprobe.study.record import Record, earlier_record, write_tables
from unprobe.study.spec import portable


def workspace_for(prepared: Prepared, folder: Path) -> Workspace:
    labels = Labels.of(prepared.subject.corpus, prepared.tasks, prepared.study)
    return Workspace(folder, labels, folder / JOBS_FOLDER / f"codes-{digest([labels.key, prepared.tasks])}.npz")


def plan(prepared: Prepared, workspace: Workspace) -> list[Job[Any]]:
    return [job for analysis in prepared.analyses for job in analysis.plan(workspace)]


def cache_needed(prepared: Prepared, workspace: Workspace) -> int:
    """The most bytes that the study adds to the cache."""
    own = prepared.subject.encoder.disk_needed(prepared.subject.corpus, prepared.layers) if prepared.layers else 0
    return own + (prepared.references.cache_needed(workspace.labels) if prepared.references else 0)


def folder_needed(prepared: Prepared, workspace: Workspace) -> int:
    """Roughly the most bytes of predictions, saved probes and erasers, and scratch files."""
    return sum(analysis.disk_needed(workspace.labels) for analysis in prepared.analyses)


@full_precision()
def execute(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> None:
    """Write run.json, study.toml and results.json in a claimed folder. Failed jobs are listed in run.json."""
    folder, corpus = out.resolve(), prepared.subject.corpus
    workspace, record = workspace_for(prepared, folder), _first_record(prepared, folder)
    run_folder.sweep(folder)
    require_disk(folder, folder_needed(prepared, workspace))
    # Earlier results stay where they are until the model has passed its checks.
    if is_new := earlier_record(folder) is None:
        run_folder.begin(folder, record)
    try:
        workspace, notes = _show_corpus_to_model(prepared, workspace, executor, progress)
    except UnprobeError:
        if is_new:
            run_folder.abandon(folder)
        raise
    if replaced := replaced_results(prepared, folder):
        kept = out / run_folder.set_aside(folder).relative_to(folder)
        text = f"This run replaces {'; '.join(replaced)}. The earlier report and tables are kept in {kept}."
        warnings.warn(text, UnprobeWarning, stacklevel=4)
    record.notes = list(dict.fromkeys([*record.notes, *notes]))
    record.unknown_share, record.constant_layers = workspace.unknown_share, list(workspace.constant_layers)
    run_folder.begin(folder, record)

    workspace.labels.save(workspace.labels_file)
    for analysis in prepared.analyses:
        analysis.write_inputs(workspace)
    release_model(prepared.subject.encoder)
    try:
        done = run_jobs(plan(prepared, workspace), folder, executor, progress)
    finally:
        let_go()

    rows = [row for analysis in prepared.analyses for row in analysis.tables(workspace, done)]
    rows += [*baselines(workspace.labels, by_word=corpus.level == "word"), *label_overlap(workspace.labels)]
    write_tables(folder, Tables.of([*rows, *coverage(workspace.labels, corpus)]))
    record.status, record.failures = "incomplete" if done.failures else "finished", done.failures
    record.write(folder)
    run_folder.sweep(folder)


def _first_record(prepared: Prepared, folder: Path) -> Record:
    corpus, encoder = prepared.subject.corpus, prepared.subject.encoder
    return Record(
        spec=portable(prepared.study, folder, reads_vectors(prepared.study)),
        corpus_hash=corpus.fingerprint,
        model_revision=encoder.revision,
        corpus=corpus.summary(),
        width=encoder.width,
        notes=[*corpus.notes, *prepared.notes, *corpus_warnings(corpus, prepared.tasks, prepared.study)],
    )


def _show_corpus_to_model(
    prepared: Prepared, workspace: Workspace, executor: Executor | None, progress: Progress
) -> tuple[Workspace, list[str]]:
    """Encode the corpus, and refuse a model or vectors from which nothing true could come."""
    # Workers make the same checks, and this process may have no room for the model.
    unseen = [analysis.check(has_model=executor is None) for analysis in prepared.analyses]
    notes, share = [note for each in unseen for note in each.notes], max(each.unknown_share for each in unseen)
    if not (layers := prepared.layers):
        return replace(workspace, unknown_share=share), notes
    with warnings.catch_warnings():
        # The report gives these.
        warnings.simplefilter("ignore", NoteWarning)
        own = prepared.subject.encoder.encode(prepared.subject.corpus, layers, executor=executor, progress=progress)
        if (constant := [layer for layer in layers if is_constant(own[layer, "train"])]) == layers:
            raise UnprobeError(
                f"Every training vector is the same at layer {', '.join(map(str, constant))}, so there is nothing to "
                f"probe. With {prepared.study.model.pooling} pooling, does the model see anything that differs?"
            )
        wanted = prepared.references
        references, missing = wanted.encode(workspace.labels, executor, progress) if wanted else ({}, [])
    share, activations = max(share, unknown_share(own)), {MODEL: own, **references}
    workspace = replace(workspace, activations=activations, unknown_share=share, constant_layers=constant)
    return workspace, [*own.notes, *notes, *missing]
