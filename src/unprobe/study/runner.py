"""Running a prepared study into a folder."""

import warnings
from concurrent.futures import Executor
from pathlib import Path

from unprobe.activations.cache import require_disk
from unprobe.analyses.labels import baselines, coverage, label_overlap, surface_baselines
from unprobe.errors import UnprobeError, UnprobeWarning, concerning
from unprobe.execution import Progress, in_stage
from unprobe.linalg.devices import full_precision
from unprobe.measure.engine import Plan, Request, measure
from unprobe.measure.predictions import write_predictions
from unprobe.measure.results import Results
from unprobe.measure.rows import Rows
from unprobe.measure.surface import surface_cells
from unprobe.measure.workspace import Workspace
from unprobe.models.encoding.encoder import Encoder, inputs_of, release_model
from unprobe.report.phrases import about
from unprobe.report.rows import Tables
from unprobe.study import folder as run_folder
from unprobe.study.earlier_work import data_hashes, input_checksums, replaced_results
from unprobe.study.folding import sizes_of_cut
from unprobe.study.preparation import Prepared, reads_vectors
from unprobe.study.record import Record, earlier_record
from unprobe.study.spec import Study, portable
from unprobe.study.vectors import encoded


def workspaces_for(prepared: Prepared, folder: Path) -> dict[str, Workspace]:
    """For each model, with no vectors as yet."""
    labels = prepared.labels
    return {label: Workspace(model.subject, folder, labels) for label, model in prepared.by_model.items()}


def _request(model: Prepared) -> Request:
    surface = [cell for task in model.tasks for cell in surface_cells(model.subject.corpus, task)]
    return lambda results: [*(wanted for analysis in model.analyses for wanted in analysis.cells(results)), *surface]


def first_plan(model: Prepared, workspace: Workspace) -> Plan:
    """What is known before any result is. A few more jobs follow at the best layer."""
    return Plan(workspace, _request(model)(Results(workspace)))


def folder_needed(prepared: Prepared, labels: Rows) -> int:
    """Roughly the most bytes of predictions, saved probes and erasers, and scratch files."""
    analyses = (analysis for model in prepared.by_model.values() for analysis in model.analyses)
    return sum(analysis.disk_needed(labels) for analysis in analyses)


@full_precision()
def execute(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> None:
    """Write run.json, study.toml and results.json in a claimed folder. Failed jobs are listed in run.json."""
    folder = out.resolve()
    record, workspaces = _first_record(prepared, folder), workspaces_for(prepared, folder)
    labels = next(iter(workspaces.values())).labels
    run_folder.make_way(folder, prepared.whole_study)
    run_folder.clear_leftovers(folder)
    require_disk(folder, folder_needed(prepared, labels))
    # Earlier results stay whole, and the folder stays their run, until the new ones are all computed.
    if is_new := earlier_record(folder) is None:
        run_folder.begin(folder, record)
    try:
        for label, model in prepared.by_model.items():
            with concerning(label):
                workspaces[label], notes = encoded(model, workspaces[label], executor, in_stage(progress, label))
            _record_vectors(record.by_model[label], workspaces[label], notes)
            if label:
                release_model(model.subject.encoder)
    except UnprobeError:
        if is_new:
            run_folder.abandon(folder)
        raise
    if not (folder / "results.json").exists():
        run_folder.begin(folder, record)

    results = {}
    for label, model in prepared.by_model.items():
        if isinstance(model.subject.model, Encoder):
            release_model(model.subject.model)
        results[label] = measure(workspaces[label], _request(model), executor, in_stage(progress, label))
        record.failures |= {about(label, name): cause for name, cause in results[label].done.failures.items()}
    tables = _tables(prepared, results, labels)
    if replaced := replaced_results(prepared, folder):
        kept = out / run_folder.set_aside(folder).relative_to(folder)
        text = f"This run replaces {'; '.join(replaced)}. The earlier report and tables are kept in {kept}."
        warnings.warn(text, UnprobeWarning, stacklevel=4)
    record.status = "incomplete" if record.failures else "finished"
    run_folder.finish(folder, record, tables)
    run_folder.clear_leftovers(folder)


def _first_record(prepared: Prepared, folder: Path) -> Record:
    corpus = prepared.subject.corpus
    summary, cautions = corpus.summary(), prepared.corpus_warnings
    summary["notes"] = prepared.corpus_notes
    if (folds := prepared.subject.folds) and not folds.is_cross_validation:
        summary["splits"] = sizes_of_cut(corpus, folds)

    def record_of(model: Prepared, study: Study) -> Record:
        return Record(
            spec=portable(study, folder, reads_vectors(study)),
            corpus_hash=corpus.fingerprint,
            model_revision=model.subject.model.revision,
            corpus=summary,
            width=model.subject.width_at(max(model.layers)) if model.layers else model.subject.model.width,
            pooled_tokens=_tokens_in_words(model) if reads_vectors(study) and not study.activations else "",
            hashes_all_files=True,
            notes=[*prepared.corpus_notes, *prepared.notes, *cautions],
        )

    record = record_of(prepared, prepared.whole_study)
    record.data_hashes = data_hashes(prepared)
    record.input_checksums = input_checksums(prepared.whole_study)
    record.models = {label: record_of(model, model.study) for label, model in prepared.by_model.items() if label}
    return record


def _tokens_in_words(model: Prepared) -> str:
    inputs = inputs_of(model.subject.encoder, model.subject.corpus)
    text = inputs.pooled_tokens + (f" Probes over tokens score {inputs.scored_tokens}." if model.reads_tokens else "")
    return text + (" Baselines that are made of words get only those turns." if inputs.spec.roles else "")


def _record_vectors(record: Record, workspace: Workspace, notes: list[str]) -> None:
    record.notes = list(dict.fromkeys([*record.notes, *notes]))
    record.unknown_share, record.constant_layers = workspace.unknown_share, list(workspace.constant_layers)


def _tables(prepared: Prepared, results: dict[str, Results], labels: Rows) -> Tables:
    corpus, parts = prepared.subject.corpus, []
    for label, model in prepared.by_model.items():
        rows = (row for analysis in model.analyses for row in analysis.tables(results[label]))
        own = Tables.of([*rows, *write_predictions(results[label])])
        parts.append(own.marked(model=label) if label else own)
    if len(results) > 1:
        models = [(model.study, results[label]) for label, model in prepared.by_model.items()]
        parts += [Tables.of(analysis.compared(models)) for analysis in prepared.analyses]
    of_labels = [
        *baselines(labels, corpus.level == "word", prepared.study.label_tasks),
        *surface_baselines(next(iter(results.values()))),
    ]
    parts.append(Tables.of([*of_labels, *label_overlap(labels, prepared.study.label_tasks), *coverage(labels, corpus)]))
    return sum(parts, Tables({}))
