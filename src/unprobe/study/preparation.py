"""Checking a study against its corpus and model, and filling in its defaults, before any long work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprobe.analyses.base import Analysis, Subject
from unprobe.analyses.catalogue import asked_by
from unprobe.analyses.labels import checked_tasks
from unprobe.analyses.references import References
from unprobe.corpus.corpus import Corpus, as_written, task_named, with_some_dev
from unprobe.corpus.spec import CorpusSpec
from unprobe.errors import UnprobeError
from unprobe.models.encoder import encoder_for, source_of
from unprobe.models.spec import OF_CACHED_VECTORS, Machine, ModelSpec
from unprobe.selection.rows import chosen_tasks, selected_in
from unprobe.study.spec import Study


@dataclass(frozen=True)
class Prepared:
    study: Study
    subject: Subject
    analyses: list[Analysis[Any]]
    notes: list[str]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for analysis in self.analyses for task in analysis.tasks))

    @property
    def layers(self) -> list[int]:
        """Those whose vectors are wanted in the cache."""
        return sorted({layer for analysis in self.analyses for layer in analysis.layers})

    @property
    def references(self) -> References | None:
        wanting = next((analysis for analysis in self.analyses if analysis.reference_seed is not None), None)
        return References(self.subject, wanting.tasks, self.layers, wanting.reference_seed or 0) if wanting else None


def reads_vectors(study: Study) -> bool:
    return any(analysis.reads_vectors for analysis in asked_by(study))


def model_label(model: ModelSpec) -> str:
    """For tables, which are shared: a hub model's whole name, and only the last part of a path."""
    is_path = Path(model.name).is_absolute() or model.name.startswith(".") or model.revision is None
    return Path(model.name).name if is_path else model.name


def prepare(study: Study, machine: Machine, corpus: Corpus | None = None) -> Prepared:
    study = study.model_copy(deep=True)
    if corpus is None:
        corpus = study.corpus.read()
    else:
        if study.corpus.split_by and task_named(corpus, study.corpus.split_by) != corpus.split_by:
            raise UnprobeError("The corpus is already split. To split it by a column, give split_by to read_corpus.")
        study.corpus = CorpusSpec(split_by=corpus.split_by)
    corpus = with_some_dev(as_written(corpus) if study.model.verbatim else corpus)
    if not (asked := asked_by(study)):
        raise UnprobeError("The study has probing = false and no other section, so there is nothing to do.")
    added = [task for analysis in asked for task in analysis.added_tasks(study)]
    if not (tasks := [*chosen_tasks(corpus, selected_in(corpus, study), study.tasks), *added]):
        advice = "None of its columns looks like them. Name one with --tasks, or with --numeric if it holds numbers."
        raise UnprobeError(f"The labels are missing from {corpus.name}. {advice if corpus.tasks else ''}".strip())
    for split in corpus.splits:
        if not corpus.sentences(split):
            raise UnprobeError(f"{corpus.name} is too small for a study: its {split} split is empty.")
    study.numeric = study.numeric and list(dict.fromkeys(task_named(corpus, task) for task in study.numeric))
    study.tasks = checked_tasks(corpus, tasks, study)

    notes = [] if reads_vectors(study) else _drop_unused_settings(study.model)
    encoder = encoder_for(study.model, machine)
    files = source_of(encoder).files
    study.model.name, study.model.revision = files.name, files.commit
    subject = Subject(corpus, encoder, model_label(study.model), machine)
    return Prepared(study, subject, [analysis(study, subject) for analysis in asked], notes)


def _drop_unused_settings(model: ModelSpec) -> list[str]:
    defaults = ModelSpec()
    unused = [key for key in OF_CACHED_VECTORS if getattr(model, key) != getattr(defaults, key)]
    for key in unused:
        setattr(model, key, getattr(defaults, key))
    why = "It works on every piece, caches nothing, and always gives a decoder its beginning-of-text token."
    return [f"This study does not use {' or '.join(unused)}. {why}"] if unused else []
