"""Running a prepared study into a folder."""

import warnings
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprobe.amnesic.jobs import AmnesicInputs, check_model, write_sentences
from unprobe.amnesic.language_model import Reader
from unprobe.corpus import corpus_warnings
from unprobe.encoding.activations import Activations, layer_checksum, layer_file, unknown_share
from unprobe.encoding.cache import require_disk
from unprobe.errors import NoteWarning, UnprobeError, UnprobeWarning
from unprobe.execution import Progress
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import is_constant
from unprobe.storage import digest, remove_leftovers
from unprobe.study import folder as run_folder
from unprobe.study.amnesic_tables import amnesic_tables
from unprobe.study.earlier_work import replaced_results
from unprobe.study.jobs import Job, run_jobs
from unprobe.study.label_statistics import baselines, label_overlap
from unprobe.study.labels import SPLITS, Labels, class_names
from unprobe.study.plan import amnesic_plan, probing_plan
from unprobe.study.preparation import Prepared
from unprobe.study.probing_jobs import LayerInputs
from unprobe.study.probing_tables import ProbingTables
from unprobe.study.spec import portable


@dataclass(frozen=True)
class _Seen:
    """What the model made of the corpus."""

    activations: Activations | None
    notes: list[str]
    unknown_share: float
    constant_layers: list[int]


def _data_key(prepared: Prepared) -> str:
    return digest([prepared.corpus.fingerprint, prepared.tasks])


def _amnesic_inputs(prepared: Prepared, jobs_folder: Path) -> AmnesicInputs:
    sentences = jobs_folder / f"sentences-{_data_key(prepared)}.json"
    reader = Reader(prepared.source, prepared.study.model.verbatim)
    return AmnesicInputs(sentences, reader, prepared.corpus.fingerprint, prepared.machine.device)


def plan(prepared: Prepared, jobs_folder: Path, activations: Activations | None = None) -> list[Job]:
    """Without activations, the jobs can be listed but not run."""
    study, corpus, device = prepared.study, prepared.corpus, prepared.machine.device
    jobs = []
    if study.probing:
        labels = jobs_folder / f"labels-{_data_key(prepared)}.npz"
        layers = {
            layer: LayerInputs(
                layer_file(activations, layer) if activations else Path(),
                labels,
                study.recipe,
                device,
                [activations and layer_checksum(activations, layer), corpus.fingerprint, study.recipe],
            )
            for layer in prepared.layers
        }
        jobs += probing_plan(study, layers, control_task=corpus.level == "word")
    if study.amnesic:
        available = len(corpus.sentences("test"))
        sentences = min(study.amnesic.max_sentences or available, available)
        tasks = study.amnesic.tasks or study.tasks or []
        jobs += amnesic_plan(study.amnesic, tasks, _amnesic_inputs(prepared, jobs_folder), sentences)
    return jobs


def disk_needed(prepared: Prepared) -> tuple[int, int]:
    """Bytes at most in the cache, and roughly in the run folder, where amnesic jobs keep one layer's states."""
    cache = prepared.encoder.disk_needed(prepared.corpus, prepared.layers) if prepared.study.probing else 0
    words = len(prepared.corpus.sentence_ids("train")) if prepared.study.amnesic else 0
    # Two copies each of the states and of their pieces, at about one and a half tokens a word.
    return cache, 6 * words * prepared.encoder.width * 4


@full_precision()
def execute(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> None:
    """Write run.json, study.toml and results.json in a claimed folder. Failed jobs are listed in run.json."""
    study, corpus, encoder, tasks = prepared.study, prepared.corpus, prepared.encoder, prepared.tasks
    shown_as, out = out, out.resolve()
    remove_leftovers(out / "jobs")
    require_disk(out, disk_needed(prepared)[1])
    about: dict[str, Any] = {
        "spec": portable(study, out),
        "corpus_hash": corpus.fingerprint,
        "model_revision": encoder.revision,
        "corpus": corpus.summary(),
        "width": encoder.width,
        "notes": [*corpus.notes, *prepared.notes, *corpus_warnings(corpus, tasks)],
    }
    # Earlier results stay where they are until the model has passed its checks.
    if (earlier := run_folder.earlier_run(out)) is None:
        run_folder.begin(out, about)
    try:
        seen = _show_corpus_to_model(prepared, out, executor, progress)
    except UnprobeError:
        if earlier is None:
            run_folder.abandon(out)
        raise
    if replaced := replaced_results(prepared, earlier):
        kept = shown_as / run_folder.set_aside(out).relative_to(out)
        text = f"This run replaces {'; '.join(replaced)}. The earlier report and tables are kept in {kept}."
        warnings.warn(text, UnprobeWarning, stacklevel=4)
    about |= {"notes": list(dict.fromkeys([*about["notes"], *seen.notes])), "unknown_share": seen.unknown_share}
    record = run_folder.begin(out, about | {"constant_layers": seen.constant_layers})

    labels, classes = Labels.of(corpus, tasks), {task: class_names(corpus, task) for task in tasks}
    if study.probing:
        labels.save(out / "jobs" / f"labels-{_data_key(prepared)}.npz")
    if study.amnesic:
        codes = {split: {task: labels.codes(task)[labels.rows(split)] for task in tasks} for split in SPLITS}
        write_sentences(_amnesic_inputs(prepared, out / "jobs").sentences, corpus, codes)

    jobs = plan(prepared, out / "jobs", seen.activations)
    results, failures = run_jobs(jobs, out / "jobs", executor, progress)

    probed = {task: classes[task] for task in study.tasks or []}
    tables = ProbingTables(results, labels, probed, encoder.width, seen.unknown_share, seen.constant_layers).tables
    for name, rows in amnesic_tables(jobs, results, classes).items():
        tables[name] += rows
    tables["baselines"] = baselines(labels, tasks, by_word=corpus.level == "word")
    tables["label_overlap"] = label_overlap(labels, tasks)
    run_folder.write_tables(out, tables)
    run_folder.write_record(out, record | {"status": "incomplete" if failures else "finished", "failures": failures})
    remove_leftovers(out)


def _show_corpus_to_model(prepared: Prepared, out: Path, executor: Executor | None, progress: Progress) -> _Seen:
    """Encode the corpus, and refuse a model or vectors from which nothing true could come."""
    study, corpus = prepared.study, prepared.corpus
    activations, notes, share, constant = None, [], 0.0, []
    if study.amnesic:
        inputs = _amnesic_inputs(prepared, out / "jobs")
        # Workers make the same checks. This process may have no room for the model.
        if executor is None:
            check_model(inputs, study.amnesic.layers or [])
        cut = inputs.reader.cut([words for split in corpus.splits for words in corpus.model_words(split)])
        notes, share = cut.notes, cut.unknown_share
    if study.probing:
        with warnings.catch_warnings():
            # The report gives these.
            warnings.simplefilter("ignore", NoteWarning)
            activations = prepared.encoder.encode(corpus, prepared.layers, executor=executor, progress=progress)
        notes, share = [*activations.notes, *notes], unknown_share(activations)
        constant = [layer for layer in prepared.layers if is_constant(activations[layer, "train"])]
        if constant == prepared.layers:
            raise UnprobeError(
                f"Every training vector is the same at layer {', '.join(map(str, constant))}, so there is nothing to "
                f"probe. With {study.model.pooling} pooling, does the model see anything that differs between the rows?"
            )
    return _Seen(activations, notes, share, constant)
