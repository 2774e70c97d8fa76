"""Running a prepared study into a folder."""

import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from unprobe.amnesic.jobs import AmnesicInputs, write_sentences
from unprobe.corpus import corpus_warnings
from unprobe.encoding.activations import Activations, activations_key, layer_file
from unprobe.encoding.cache import require_disk
from unprobe.errors import UnprobeWarning
from unprobe.execution import Progress
from unprobe.storage import digest
from unprobe.study import folder as run_folder
from unprobe.study.amnesic_tables import amnesic_tables
from unprobe.study.jobs import Job, run_jobs
from unprobe.study.label_statistics import baselines, label_overlap
from unprobe.study.labels import SPLITS, Labels, class_names
from unprobe.study.plan import amnesic_plan, probing_plan
from unprobe.study.preparation import Prepared, prepare
from unprobe.study.probing_jobs import LayerInputs
from unprobe.study.probing_tables import ProbingTables
from unprobe.study.spec import load_study, portable


def _data_key(prepared: Prepared) -> str:
    return digest([prepared.corpus.fingerprint, prepared.tasks])


def with_earlier_half(prepared: Prepared, out: Path) -> Prepared:
    """Keep the probing or the amnesic half of a study already in `out`, if it has the same corpus, model and tasks."""
    if not ((out / "run.json").exists() and (out / "study.toml").exists()):
        return prepared
    record, earlier, study = run_folder.read_record(out), load_study(out / "study.toml"), prepared.study
    found = (record["corpus_hash"], record["model_revision"], earlier.model.dtype, earlier.tasks)
    if found != (prepared.corpus.fingerprint, prepared.encoder.revision, study.model.dtype, study.tasks):
        return prepared
    if earlier.probing and not study.probing:
        study = earlier.model_copy(update={"corpus": study.corpus, "amnesic": study.amnesic})
    elif earlier.amnesic and not study.amnesic:
        study = study.model_copy(update={"amnesic": earlier.amnesic})
    else:
        return prepared
    return prepare(study, prepared.machine)


def plan(prepared: Prepared, jobs_folder: Path, activations: Activations | None = None) -> list[Job]:
    """Without activations, the jobs can be listed but not run."""
    study, corpus, device = prepared.study, prepared.corpus, prepared.machine.device
    jobs = []
    if study.probing:
        labels = jobs_folder / f"labels-{_data_key(prepared)}.npz"
        identity = [activations and activations_key(activations), corpus.fingerprint, study.recipe]
        layers = {
            layer: LayerInputs(
                layer_file(activations, layer) if activations else Path(),
                labels,
                study.recipe,
                device,
                [*identity, layer],
            )
            for layer in prepared.layers
        }
        jobs += probing_plan(study, layers, control_task=corpus.level == "word")
    if study.amnesic:
        sentences = jobs_folder / f"sentences-{_data_key(prepared)}.json"
        inputs = AmnesicInputs(sentences, prepared.source, prepared.encoder.revision, corpus.fingerprint, device)
        available = len(corpus.sentences("test"))
        jobs += amnesic_plan(
            study.amnesic, prepared.tasks, inputs, min(study.amnesic.max_sentences or available, available)
        )
    return jobs


def disk_needed(prepared: Prepared) -> tuple[int, int]:
    """Bytes at most in the cache, and roughly in the run folder, where amnesic jobs keep one layer's states."""
    cache = prepared.encoder.disk_needed(prepared.corpus, prepared.layers) if prepared.study.probing else 0
    words = len(prepared.corpus.sentence_ids("train")) if prepared.study.amnesic else 0
    # Two copies, at about one and a half tokens a word.
    return cache, 3 * words * prepared.encoder.width * 4


def execute(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> None:
    """Write run.json, study.toml and results.json. Failed jobs are listed in run.json."""
    study, corpus, encoder, tasks = prepared.study, prepared.corpus, prepared.encoder, prepared.tasks
    out = out.resolve()
    require_disk(out, disk_needed(prepared)[1])
    about: dict[str, Any] = {
        "spec": portable(study, out),
        "corpus_hash": corpus.fingerprint,
        "model_revision": encoder.revision,
        "corpus": corpus.summary(),
        "width": encoder.width,
        "notes": [*corpus.notes, *corpus_warnings(corpus, tasks)],
    }
    record = run_folder.begin(out, about)
    labels, classes = Labels.of(corpus, tasks), {task: class_names(corpus, task) for task in tasks}
    activations = None
    if study.probing:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnprobeWarning)
            activations = encoder.encode(corpus, prepared.layers, executor=executor, progress=progress)
        record["notes"] += activations.notes
        labels.save(out / "jobs" / f"labels-{_data_key(prepared)}.npz")
    if study.amnesic:
        codes = {split: {task: labels.codes(task)[labels.rows(split)] for task in tasks} for split in SPLITS}
        write_sentences(out / "jobs" / f"sentences-{_data_key(prepared)}.json", corpus, codes)

    jobs = plan(prepared, out / "jobs", activations)
    results, failures = run_jobs(jobs, out / "jobs", executor, progress)

    tables = ProbingTables(results, labels, classes, encoder.width).tables
    for name, rows in amnesic_tables(jobs, results, classes).items():
        tables[name] += rows
    tables["baselines"] = baselines(labels, tasks, by_word=corpus.level == "word")
    tables["label_overlap"] = label_overlap(labels, tasks)
    run_folder.write_tables(out, tables)
    run_folder.write_record(out, record | {"status": "incomplete" if failures else "finished", "failures": failures})
