"""Checking a study against its corpus and model, and filling in its defaults, before any long work."""

from dataclasses import dataclass
from pathlib import Path

from unprobe.amnesic.language_model import MODES
from unprobe.corpus import Corpus, as_written, demo_corpus, paper_corpus, read_corpus, task_named, with_some_dev
from unprobe.encoding.encoder import Encoder
from unprobe.encoding.models import ModelSource
from unprobe.encoding.sites import check_layer
from unprobe.erasers.methods import METHODS
from unprobe.errors import UnprobeError
from unprobe.probes.inputs import require_classes
from unprobe.study.spec import PROBING_ONLY, AmnesicSpec, CorpusSpec, ModelSpec, Study


@dataclass(frozen=True)
class Machine:
    """Settings that say where a study runs. No result depends on them, so no study file holds them."""

    device: str | None = None
    cache: str | Path | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Prepared:
    study: Study
    corpus: Corpus
    encoder: Encoder
    source: ModelSource
    machine: Machine
    tasks: list[str]
    layers: list[int]
    notes: list[str]


def prepare(study: Study, machine: Machine, corpus: Corpus | None = None) -> Prepared:
    study = study.model_copy(deep=True)
    if corpus is None:
        corpus = _open_corpus(study.corpus)
    else:
        study.corpus = CorpusSpec()
    corpus = with_some_dev(as_written(corpus) if study.model.verbatim else corpus)
    if not study.probing and study.amnesic is None:
        raise UnprobeError("The study has probing = false and no [amnesic] section, so there is nothing to do.")
    for split in corpus.splits:
        if not corpus.sentences(split):
            raise UnprobeError(f"{corpus.name} is too small for a study: its {split} split is empty.")
    concepts = study.amnesic.concepts if study.amnesic and not study.amnesic.tasks else []
    named = [*(study.tasks or corpus.default_tasks), *concepts]
    tasks = study.tasks = list(dict.fromkeys(_checked_task(corpus, task) for task in named))
    if not tasks:
        raise UnprobeError(f"{corpus.name} has no column that looks like labels. Name one with --tasks.")
    if study.erasers is None:
        defaults = ["inlp"] if study.recipe == "paper" else ["inlp", "leace", "conditional"]
        study.erasers = [name for name in defaults if len(tasks) > 1 or not METHODS[name].second]
    _check_erasers(study.erasers, tasks)

    model = study.model
    notes = _drop_unused_settings(study)
    encoder = Encoder(model.name, **model.model_dump(exclude={"name"}), **vars(machine))
    source = encoder._source
    if Path(model.name).is_dir():
        model.name = str(Path(model.name).resolve())
    else:
        model.revision = source.files.commit
    depth = encoder.depth
    ends = [0, depth] if corpus.synthetic else None
    study.layers = encoder._checked(corpus, study.layers or (None if model.pooling == "model" else ends))
    if study.amnesic:
        _prepare_amnesic(study.amnesic, corpus, source, depth, tasks)
        tasks = list(dict.fromkeys([*tasks, *(study.amnesic.tasks or [])]))
    return Prepared(study, corpus, encoder, source, machine, tasks, study.layers, notes)


def _check_erasers(erasers: list[str], tasks: list[str]) -> None:
    for name in erasers:
        if METHODS[name].second and len(tasks) < 2:
            raise UnprobeError(f"The eraser {name} needs a second task, and the study has only {tasks[0]}.")


def _drop_unused_settings(study: Study) -> list[str]:
    """Settings that only probing uses go back to their defaults in a study that has none, with a note."""
    defaults = ModelSpec()
    unused = [key for key in PROBING_ONLY if not study.probing and getattr(study.model, key) != getattr(defaults, key)]
    for key in unused:
        setattr(study.model, key, getattr(defaults, key))
    why = "It works on every piece, caches nothing, and always gives a decoder its beginning-of-text token."
    return [f"Amnesic probing does not use {' or '.join(unused)}. {why}"] if unused else []


def _open_corpus(spec: CorpusSpec) -> Corpus:
    options = spec.model_dump(exclude={"path", "builtin"}, exclude_defaults=True)
    if (spec.path is None) == (spec.builtin is None):
        raise UnprobeError('The study must give either corpus.path or corpus.builtin ("demo" or "paper").')
    if spec.path is not None:
        return read_corpus(spec.path, **options)
    if options:
        raise UnprobeError(f"The option {next(iter(options))} does not apply to the {spec.builtin} corpus.")
    return demo_corpus() if spec.builtin == "demo" else paper_corpus()


def _checked_task(corpus: Corpus, task: str) -> str:
    """The task as the corpus spells it."""
    require_classes(set(corpus.labels(task, "train")), f"In the train split, {task}")
    for split in ("dev", "test"):
        if set(corpus.labels(task, "train")).isdisjoint(corpus.labels(task, split)):
            raise UnprobeError(f"No {task} tag of the {split} split occurs in train.")
    return task_named(corpus, task)


def _checked_layers(layers: list[int] | None, depth: int) -> list[int]:
    for layer in layers or []:
        check_layer(layer, depth)
    return sorted(layers or range(depth + 1))


def _prepare_amnesic(spec: AmnesicSpec, corpus: Corpus, source: ModelSource, depth: int, probed: list[str]) -> None:
    if corpus.level != "word":
        raise UnprobeError(f"Amnesic probing needs a tag for each word, and {corpus.name} labels whole texts.")
    spec.concepts = list(dict.fromkeys(_checked_task(corpus, concept) for concept in spec.concepts))
    tasks = list(dict.fromkeys(_checked_task(corpus, task) for task in [*(spec.tasks or probed), *spec.concepts]))
    spec.tasks = None if tasks == probed else tasks
    _check_erasers(spec.erasers, tasks)
    spec.layers = _checked_layers(spec.layers, depth)
    possible = MODES[source.language_model_kind()]
    spec.modes = list(dict.fromkeys(spec.modes or possible))
    if impossible := [mode for mode in spec.modes if mode not in possible]:
        raise UnprobeError(f"{source.name} cannot be scored in the mode {impossible[0]}, only {', '.join(possible)}.")
