"""Running a prepared study into a folder."""

import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from unprobe.activations.cache import require_disk
from unprobe.analyses.base import Side, Workspace
from unprobe.analyses.baselines import baselines, label_overlap
from unprobe.analyses.coverage import coverage
from unprobe.analyses.labels import Labels
from unprobe.errors import UnprobeError, UnprobeWarning, concerning
from unprobe.execution import Progress, in_stage
from unprobe.jobs.job import Done, Job
from unprobe.jobs.running import JOBS_FOLDER, run_jobs
from unprobe.keeping import let_go
from unprobe.linalg.devices import full_precision
from unprobe.models.encoding.encoder import inputs_of, release_model
from unprobe.report.phrases import about
from unprobe.report.rows import Tables
from unprobe.selection.checks import corpus_warnings
from unprobe.storage import digest
from unprobe.study import folder as run_folder
from unprobe.study.earlier_work import data_hashes, input_checksums, replaced_results
from unprobe.study.preparation import Prepared, reads_vectors
from unprobe.study.record import Record, earlier_record
from unprobe.study.spec import Study, portable
from unprobe.study.vectors import encoded


def workspace_for(prepared: Prepared, folder: Path) -> Workspace:
    """With no vectors as yet, it is the same for every model."""
    labels = Labels.of(prepared.subject.corpus, prepared.tasks, prepared.study)
    return Workspace(folder, labels, folder / JOBS_FOLDER / f"codes-{digest([labels.key, prepared.tasks])}.npz")


def plan(prepared: Prepared, workspace: Workspace) -> list[Job[Any]]:
    """The jobs of one model."""
    return [job for analysis in prepared.analyses for job in analysis.plan(workspace)]


def folder_needed(prepared: Prepared, workspace: Workspace) -> int:
    """Roughly the most bytes of predictions, saved probes and erasers, and scratch files."""
    analyses = (analysis for model in prepared.by_model.values() for analysis in model.analyses)
    return sum(analysis.disk_needed(workspace.labels) for analysis in analyses)


@full_precision()
def execute(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> None:
    """Write run.json, study.toml and results.json in a claimed folder. Failed jobs are listed in run.json."""
    folder = out.resolve()
    bare, record, workspaces = workspace_for(prepared, folder), _first_record(prepared, folder), {}
    run_folder.make_way(folder, prepared.whole_study)
    run_folder.sweep(folder)
    require_disk(folder, folder_needed(prepared, bare))
    # Earlier results stay whole, and the folder stays their run, until the new ones are all computed.
    if is_new := earlier_record(folder) is None:
        run_folder.begin(folder, record)
    try:
        for label, model in prepared.by_model.items():
            with concerning(label):
                workspaces[label], notes = encoded(model, bare, executor, in_stage(progress, label))
            _record_vectors(record.by_model[label], workspaces[label], notes)
            if label:
                release_model(model.subject.encoder)
    except UnprobeError:
        if is_new:
            run_folder.abandon(folder)
        raise
    if not (folder / "results.json").exists():
        run_folder.begin(folder, record)

    bare.labels.save(bare.labels_file)
    sides = {}
    for label, model in prepared.by_model.items():
        done = _run_jobs(model, workspaces[label], executor, in_stage(progress, label))
        sides[label] = Side(model.study, model.subject, workspaces[label], done)
        record.failures |= {about(label, name): cause for name, cause in done.failures.items()}
    tables = _tables(prepared, sides, bare.labels)
    if replaced := replaced_results(prepared, folder):
        kept = out / run_folder.set_aside(folder).relative_to(folder)
        text = f"This run replaces {'; '.join(replaced)}. The earlier report and tables are kept in {kept}."
        warnings.warn(text, UnprobeWarning, stacklevel=4)
    record.status = "incomplete" if record.failures else "finished"
    run_folder.finish(folder, record, tables)
    run_folder.sweep(folder)


def _first_record(prepared: Prepared, folder: Path) -> Record:
    corpus = prepared.subject.corpus
    summary, cautions = corpus.summary(), corpus_warnings(corpus, prepared.tasks, prepared.study)

    def record_of(model: Prepared, study: Study) -> Record:
        return Record(
            spec=portable(study, folder, reads_vectors(study)),
            corpus_hash=corpus.fingerprint,
            model_revision=model.subject.encoder.revision,
            corpus=summary,
            width=model.subject.encoder.width,
            pooled_tokens=inputs_of(model.subject.encoder, corpus).pooled_tokens if reads_vectors(study) else "",
            hashes_all_files=True,
            notes=[*corpus.notes, *prepared.notes, *cautions],
        )

    record = record_of(prepared, prepared.whole_study)
    record.data_hashes = data_hashes(prepared.whole_study)
    record.input_checksums = input_checksums(prepared.whole_study)
    record.models = {label: record_of(model, model.study) for label, model in prepared.by_model.items() if label}
    return record


def _record_vectors(record: Record, workspace: Workspace, notes: list[str]) -> None:
    record.notes = list(dict.fromkeys([*record.notes, *notes]))
    record.unknown_share, record.constant_layers = workspace.unknown_share, list(workspace.constant_layers)


def _run_jobs(model: Prepared, workspace: Workspace, executor: Executor | None, progress: Progress) -> Done:
    for analysis in model.analyses:
        analysis.write_inputs(workspace)
    release_model(model.subject.encoder)
    try:
        return run_jobs(plan(model, workspace), workspace.folder, executor, progress)
    finally:
        let_go()
        # Workers read the corpus's text from these, and a run folder gets shared.
        for path in (workspace.folder / JOBS_FOLDER).glob("words-*.json"):
            path.unlink()


def _tables(prepared: Prepared, sides: dict[str, Side[Study]], labels: Labels) -> Tables:
    corpus, parts = prepared.subject.corpus, []
    for label, side in sides.items():
        analyses = prepared.by_model[label].analyses
        own = Tables.of(row for analysis in analyses for row in analysis.tables(side.workspace, side.done))
        parts.append(own.marked(model=label) if label else own)
    if len(sides) > 1:
        parts += [Tables.of(analysis.compared(list(sides.values()))) for analysis in prepared.analyses]
    of_labels = [*baselines(labels, by_word=corpus.level == "word"), *label_overlap(labels), *coverage(labels, corpus)]
    return sum(parts, Tables({})) + Tables.of(of_labels)
