"""The verbs that run a study, and return its `Run`."""

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

from unprobe.activations.given import ArraySource
from unprobe.api.options import (
    AmnesicOptions,
    Data,
    FairnessOptions,
    Names,
    Numbers,
    PaperOptions,
    PathLike,
    ProbingOptions,
    SteeringOptions,
)
from unprobe.api.progress import progress_bars
from unprobe.corpus import Corpus
from unprobe.errors import NoteWarning, UnprobeError
from unprobe.jobs.cluster import open_executor
from unprobe.jobs.files import keep_fitted
from unprobe.keywords import Group, into_groups
from unprobe.models.spec import Machine
from unprobe.options import IN_MEMORY
from unprobe.probes.base import Probe
from unprobe.storage import cache_root, digest
from unprobe.study import verbs
from unprobe.study.claims import claimed
from unprobe.study.data import InMemory
from unprobe.study.earlier_work import data_hashes, with_earlier_work
from unprobe.study.preparation import Prepared, prepare
from unprobe.study.publish import run_into
from unprobe.study.run import Run
from unprobe.study.spec import Study
from unprobe.study.vectors import disk_notes

Models = PathLike | list[str]
_USUAL = {"model": verbs.MODEL, "reading": verbs.READING}


def probe(
    corpus: Data = None,
    *,
    model: Models | None = None,
    activations: ArraySource | None = None,
    tasks: Names | None = None,
    layers: Numbers | None = None,
    out: PathLike | None = None,
    **options: Unpack[ProbingOptions],
) -> Run:
    """Probe each task at each layer, beside its baselines. Nothing is erased.

    Args:
        corpus: A path, a data frame, records, a data set, a dict of those by split, a `Corpus`, or a study file.
        model: A name on the hub or a folder, or several to compare.
        activations: Arrays in place of a model, with a row for each of the table's: `{layer: array}`, one array of
            shape (layers, rows, width), a path, or what `Encoder.encode` gave.
        tasks: The columns of labels. By default, all that look like labels.
        layers: All by default.
        out: The run's folder. By default, one in the cache that is this study's alone.
        options: Any other option of the verb. `executor` runs the jobs, and `progress` takes the bars' place.

    Raises:
        RuntimeError: If any job failed. The others' results and the report are written first.

    Example:
        >>> run = unprobe.probe(frame, model="distilbert/distilgpt2", tasks="label")
        >>> run.findings[0].verdict, run.predictions("label")
    """
    named = {"model": model, "activations": activations, "tasks": tasks, "layers": layers, "out": out}
    return _study(verbs.probe, {"study": verbs.PROBE, **_USUAL}, corpus, {**named, **options})


def run(
    corpus: Data = None,
    *,
    model: Models | None = None,
    activations: ArraySource | None = None,
    tasks: Names | None = None,
    layers: Numbers | None = None,
    erasers: Names | None = None,
    out: PathLike | None = None,
    **options: Unpack[ProbingOptions],
) -> Run:
    """Probe each task, and erase each in turn beside its controls. The other arguments are those of `probe`.

    Args:
        erasers: By default INLP, LEACE and conditional LEACE.

    Example:
        >>> run = unprobe.run(labels, activations={0: X0, 6: X6}, tasks=["digit", "speaker"], erasers="leace")
    """
    named = {"model": model, "activations": activations, "tasks": tasks, "layers": layers, "erasers": erasers}
    return _study(verbs.run, {"study": verbs.RUN, **_USUAL}, corpus, {**named, "out": out, **options})


def fair(
    corpus: Data,
    *,
    task: str,
    protected: Names,
    model: Models | None = None,
    activations: ArraySource | None = None,
    layers: Numbers | None = None,
    erasers: Names | None = None,
    out: PathLike | None = None,
    **options: Unpack[FairnessOptions],
) -> Run:
    """Measure a classifier's gaps between groups, before and after erasing those. The rest is as in `probe`.

    Args:
        task: The column that the classifier predicts.
        protected: The columns of groups.
    """
    named = {"task": task, "protected": protected, "model": model, "activations": activations, "layers": layers}
    groups = {"own": verbs.FAIR, "study": verbs.FAIR_STUDY, **_USUAL}
    return _study(verbs.fair, groups, corpus, {**named, "erasers": erasers, "out": out, **options})


def amnesic(
    corpus: Data,
    *,
    concept: Names,
    model: Models | None = None,
    layers: Numbers | None = None,
    erasers: Names | None = None,
    out: PathLike | None = None,
    **options: Unpack[AmnesicOptions],
) -> Run:
    """Erase a concept inside the model, and score its predictions, pairs or classifier. The rest is as in `probe`.

    Args:
        concept: The columns to erase, each in turn.
    """
    named = {"concept": concept, "model": model, "layers": layers, "erasers": erasers, "out": out}
    groups = {"own": verbs.AMNESIC, "study": verbs.AMNESIC_STUDY, **_USUAL}
    return _study(verbs.amnesic, groups, corpus, {**named, **options})


def steer(
    corpus: Data,
    *,
    concept: str | None = None,
    toward: str | None = None,
    probe: PathLike | Run | Probe | None = None,
    model: Models | None = None,
    layers: Numbers | None = None,
    out: PathLike | None = None,
    **options: Unpack[SteeringOptions],
) -> Run:
    """Add a concept's direction inside a decoder at several strengths. The rest is as in `probe`.

    Args:
        concept, toward: The column, and the class that a positive strength moves toward.
        probe: Steer along its direction, and not the difference of the means. It gives the model, layer and concept.
    """
    if isinstance(probe, Probe):
        # A study names its inputs by their files.
        (root := Path(options.get("cache") or cache_root()).expanduser()).mkdir(parents=True, exist_ok=True)
        probe = root / keep_fitted(root, probe.kind, probe.save, subfolder="probes")
    named = {
        "probe": probe.folder if isinstance(probe, Run) else probe,
        "concept": concept,
        "toward": toward,
        "model": model,
        "layers": layers,
        "out": out,
    }
    groups = {"own": verbs.STEER, "study": verbs.STEER_STUDY, **_USUAL}
    return _study(verbs.steer, groups, corpus, {**named, **options})


def paper(
    data: Data = None,
    *,
    model: Models | None = None,
    layers: Numbers | None = None,
    out: PathLike | None = None,
    **options: Unpack[PaperOptions],
) -> Run:
    """Rerun the paper by its own recipe. With no `data`, its splits are downloaded. The rest is as in `probe`."""
    named = {"model": model, "layers": layers, "out": out}
    return _study(verbs.paper, {"study": verbs.PAPER, "model": verbs.PAPER_MODEL}, data, {**named, **options})


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _study(verb: Callable[..., Study], groups: Mapping[str, Group], corpus: Data, given: Mapping[str, Any]) -> Run:
    keywords = dict(given)
    executor, progress = keywords.pop("executor", None), keywords.pop("progress", None)
    if keywords.get("dry_run"):
        raise TypeError("dry_run is for the command line.")
    in_memory = InMemory(
        corpus=None if _is_path(corpus) else corpus,
        activations=given.get("activations"),
        baselines=given.get("baseline") or {},
        eval=given.get("eval") or {},
        eval_activations=given.get("eval_activations") or {},
        negatives=given.get("negatives"),
    )
    for name in (name for name in ("activations", "negatives") if given.get(name) is not None):
        keywords[name] = given[name] if _is_path(given[name]) else IN_MEMORY
    for name in (name for name in ("baseline", "eval", "eval_activations") if isinstance(given.get(name), Mapping)):
        keywords[name] = {key: value if _is_path(value) else IN_MEMORY for key, value in given[name].items()}

    chosen = into_groups({**groups, "launch": verbs.LAUNCH, "machine": verbs.MACHINE}, keywords)
    how, machine = (
        verbs.Launch.parse(chosen.pop("launch"), "The options"),
        Machine.parse(chosen.pop("machine"), "The options"),
    )
    if isinstance(corpus, Corpus) and (idle := chosen.get("reading", {}).keys() - {"split_by"}):
        raise UnprobeError(f"The corpus is already read. Give {min(idle)} to read_corpus.")
    source = Path(corpus) if _is_path(corpus) else corpus
    prepared = prepare(verb(source, **chosen), machine, in_memory)
    for note in disk_notes(prepared):
        warnings.warn(note, NoteWarning, stacklevel=3)
    with (
        open_executor(how.workers, how.scheduler) as cluster,
        claimed(how.out.expanduser() if how.out else _own_folder(prepared)) as folder,
        progress_bars(progress) as bars,
    ):
        # A study file says all that is to be in the folder. Options add to what is there.
        prepared = prepared if verbs.is_study_file(source) else with_earlier_work(prepared, folder)
        return run_into(folder, prepared, executor or cluster, bars)


def _own_folder(prepared: Prepared) -> Path:
    """The same call resumes in it, and no other call replaces what a notebook's earlier `Run` shows."""
    subject, revisions = prepared.subject, [each.subject.model.revision for each in prepared.by_model.values()]
    labels = prepared.labels
    key = [
        prepared.whole_study.model_dump(),
        labels.key,
        digest(labels.places.tolist()),
        revisions,
        data_hashes(prepared),
    ]
    return Path(subject.machine.cache or cache_root()).expanduser() / "runs" / digest(key)
