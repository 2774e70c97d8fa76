"""Checking a study against its corpus and model, and filling in its defaults, before any long work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unprobe.analyses.base import Analysis, Subject
from unprobe.analyses.catalogue import asked_by
from unprobe.analyses.labels import checked_tasks
from unprobe.analyses.references import References
from unprobe.corpus.corpus import Corpus, as_written, groups_copies, task_named, with_some_dev
from unprobe.corpus.names import SKIP
from unprobe.corpus.spec import CorpusSpec
from unprobe.errors import UnprobeError, concerning
from unprobe.models.encoding.encoder import encoder_for, inputs_of, source_of
from unprobe.models.spec import OF_CACHED_VECTORS, Machine, ModelSpec
from unprobe.selection.rows import chosen_tasks, selected_in
from unprobe.study.lineup import distinct_labels, for_each_model, together
from unprobe.study.spec import Study


@dataclass(frozen=True)
class Prepared:
    """The study of one model. The first of several has those of the rest as its `others`."""

    study: Study
    subject: Subject
    analyses: list[Analysis[Any]]
    notes: list[str]
    others: Sequence["Prepared"] = ()

    @property
    def by_model(self) -> Mapping[str, "Prepared"]:
        """By their labels. A model that is studied alone needs none, and has ""."""
        return {each.subject.model: each for each in (self, *self.others)} if self.others else {"": self}

    @property
    def whole_study(self) -> Study:
        return together([each.study for each in self.by_model.values()])

    @property
    def other_corpora(self) -> dict[str, Corpus]:
        return {name: corpus for analysis in self.analyses for name, corpus in analysis.other_corpora.items()}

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


def prepare(study: Study, machine: Machine, corpus: Corpus | None = None) -> Prepared:
    study = study.model_copy(deep=True)
    if corpus is None:
        corpus = study.corpus.read(study.skips_gaps)
    else:
        if study.corpus.split_by == SKIP:
            is_as_asked = not (corpus.split_by or groups_copies(corpus))
        else:
            is_as_asked = not study.corpus.split_by or task_named(corpus, study.corpus.split_by) == corpus.split_by
        if not is_as_asked:
            raise UnprobeError("The corpus is already split. To split it by a column, give split_by to read_corpus.")
        study.corpus = CorpusSpec(split_by=corpus.split_by, group_copies=groups_copies(corpus))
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
    first, *others = _each_model(study, corpus, machine)
    return replace(first, notes=notes, others=others)


def _each_model(whole: Study, corpus: Corpus, machine: Machine) -> Iterator[Prepared]:
    studies = for_each_model(whole)
    encoders = [encoder_for(study.model, machine) for study in studies]
    typed_revisions = [study.model.revision for study in studies]
    for study, encoder in zip(studies, encoders, strict=True):
        files = source_of(encoder).files
        study.model.name, study.model.revision = files.name, files.commit
        if reads_vectors(study):
            study.model.bos = inputs_of(encoder, corpus).bos
    labels = distinct_labels([study.model for study in studies], typed_revisions)
    for study, encoder, label in zip(studies, encoders, labels, strict=True):
        subject = Subject(corpus, encoder, label, machine)
        with concerning(label if whole.compare_with else ""):
            analyses = [analysis(study, subject) for analysis in asked_by(study)]
        yield Prepared(study, subject, analyses, [])


def _drop_unused_settings(model: ModelSpec) -> list[str]:
    defaults = ModelSpec()
    unused = [key for key in OF_CACHED_VECTORS if getattr(model, key) != getattr(defaults, key)]
    for key in unused:
        setattr(model, key, getattr(defaults, key))
    why = "It works on every piece, caches nothing, and always gives a decoder its beginning-of-text token."
    return [f"This study does not use {' or '.join(unused)}. {why}"] if unused else []
