"""Checking a study against its corpus and model, and filling in its defaults, before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unprobe.activations.given import GivenArrays
from unprobe.analyses.base import Analysis
from unprobe.analyses.catalogue import asked_by
from unprobe.corpus.corpus import Corpus, cut_notes, has_text, task_named
from unprobe.errors import UnprobeError, concerning
from unprobe.measure.cells import NEGATIVES
from unprobe.measure.names import LINEAR, STRUCTURAL
from unprobe.measure.rows import Rows
from unprobe.measure.sources import BASELINES, PARTS_OF, SOURCES, UNTRAINED, WORDS
from unprobe.measure.tasks import checked_tasks, named_tasks
from unprobe.measure.workspace import Subject
from unprobe.models.encoding.encoder import Encoder, encoder_for, inputs_of, source_of
from unprobe.models.spec import OF_CACHED_VECTORS, Machine, ModelSpec
from unprobe.selection.checks import corpus_warnings
from unprobe.selection.rows import chosen_tasks, selected_in
from unprobe.study.data import InMemory, read_baselines, read_corpus_and_arrays, read_other_sets, with_negatives
from unprobe.study.folding import chosen_folds, folds_in_words, require_every_split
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
    given: InMemory | None = None

    @property
    def by_model(self) -> Mapping[str, "Prepared"]:
        """By their labels. A model that is studied alone needs none, and has ""."""
        return {each.subject.label: each for each in (self, *self.others)} if self.others else {"": self}

    @property
    def whole_study(self) -> Study:
        return together([each.study for each in self.by_model.values()])

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for analysis in self.analyses for task in analysis.tasks))

    @property
    def corpus_notes(self) -> list[str]:
        """How the corpus was read and, if this study keeps to that, cut."""
        corpus = self.subject.corpus
        notes = [note for note in corpus.notes if self._uses_corpus_split or note not in cut_notes(corpus)]
        return [*notes, folds_in_words(self.study)] if self.subject.folds else notes

    @property
    def corpus_warnings(self) -> list[str]:
        return corpus_warnings(self.subject.corpus, self.tasks, self.study, of_its_split=self._uses_corpus_split)

    @property
    def _uses_corpus_split(self) -> bool:
        return self.subject.folds is None or not all(analysis.reads_vectors for analysis in self.analyses)

    @property
    def labels(self) -> Rows:
        return Rows.of(self.subject.corpus, self.tasks, self.study, self.subject.folds)

    @property
    def reads_tokens(self) -> bool:
        return any(analysis.reads_tokens for analysis in self.analyses)

    @property
    def layers(self) -> list[int]:
        """Those whose vectors are wanted in the cache."""
        return sorted({layer for analysis in self.analyses for layer in analysis.layers})


def reads_vectors(study: Study) -> bool:
    return any(analysis.reads_vectors for analysis in asked_by(study))


def prepare(study: Study, machine: Machine, given: InMemory | None = None) -> Prepared:
    study, given = study.model_copy(deep=True), given or InMemory()
    if study.activations and (study.model != ModelSpec() or study.compare_with):
        raise UnprobeError("--activations takes the place of a model, so --model and its options do not apply.")
    corpus, arrays = read_corpus_and_arrays(study, given, machine)
    if not (asked := asked_by(study)):
        raise UnprobeError("The study has probing = false and no other section, so there is nothing to do.")
    added = [task for analysis in asked for task in analysis.added_tasks(study)]
    is_only_of_trees = not (study.tasks or study.numeric or study.erasing) and study.probes == [LINEAR, STRUCTURAL]
    tasks = [*([] if is_only_of_trees else chosen_tasks(corpus, selected_in(corpus, study), study.tasks)), *added]
    if not (tasks or is_only_of_trees):
        advice = "None of its columns looks like them. Name one with --tasks, or with --numeric if it holds numbers."
        raise UnprobeError(f"The labels are missing from {corpus.name}. {advice if corpus.tasks else ''}".strip())
    study.numeric = study.numeric and list(dict.fromkeys(task_named(corpus, task) for task in study.numeric))
    study.tasks = named_tasks(corpus, tasks, study) or None
    corpus, negatives = with_negatives(study, corpus, arrays, given, machine)
    if not all(analysis.reads_vectors for analysis in asked):
        # Edits inside a model keep to the corpus's own split.
        require_every_split(corpus)
        checked_tasks(corpus, tasks, study)
    folds, notes = chosen_folds(study, corpus) if reads_vectors(study) else (None, _drop_unused_settings(study.model))
    own_baselines = read_baselines(study, corpus, given, machine) if study.probing else {}
    baselines, lacking = _baselines(study, corpus)
    other_sets = read_other_sets(study, corpus, folds, given, machine)
    prepared = []
    for each, model, label in [(study, arrays, arrays.name)] if arrays else _each_model(study, corpus, machine):
        subject = Subject(
            corpus, model, each.model, label, machine, folds, baselines, own_baselines, other_sets, negatives
        )
        with concerning(label if study.compare_with else ""):
            prepared.append(Prepared(each, subject, [analysis(each, subject) for analysis in asked_by(each)], []))
        _check_given_arrays(prepared[-1])
        _check_roles(prepared[-1])
    return replace(prepared[0], notes=[*notes, *lacking], others=prepared[1:], given=given)


def _baselines(study: Study, corpus: Corpus) -> tuple[list[str], list[str]]:
    """Ours that can be made and then the user's, and a note on ours that cannot."""
    own = list(study.baselines or {}) if study.probing else []
    if taken := [name for name in own if name in SOURCES and not (name == UNTRAINED and study.activations)]:
        raise UnprobeError(f"--baseline: {taken[0]!r} is the name of one that unprobe makes. Choose another.")
    if not (study.probing and study.references):
        return own, []
    lacking = {}
    if study.activations and UNTRAINED not in own:
        lacking[UNTRAINED] = "there is no model. --baseline untrained=PATH gives its activations"
    if not has_text(corpus):
        lacking[WORDS] = "the table has no text"
    notes = [f"One baseline could not be made, {BASELINES[name].title}: {why}." for name, why in lacking.items()]
    parts = () if study.activations else PARTS_OF.get(corpus.row_kind, ())
    # Trees have no use for vectors that know no context.
    usual = [name for name in BASELINES if name not in lacking and (study.tasks or name == UNTRAINED)]
    return list(dict.fromkeys([*usual, *parts, *own])), notes


def _check_given_arrays(prepared: Prepared) -> None:
    subject, layers = prepared.subject, prepared.layers
    for name, arrays in subject.given_baselines.items():
        with concerning(f"--baseline {name}"):
            arrays.at_every(layers).checked_layers(layers)
    for name, other in subject.scored_sets.items():
        with concerning(name if name == NEGATIVES else f"--eval-activations {name}"):
            for layer in other.arrays.checked_layers(layers) if other.arrays else ():
                assert other.arrays is not None
                if (width := other.arrays.by_layer[layer].shape[1]) != subject.width_at(layer):
                    raise UnprobeError(f"Layer {layer} is {width} wide, and the study's {subject.width_at(layer)}.")


def _check_roles(prepared: Prepared) -> None:
    subject = prepared.subject
    if subject.model_spec.roles:
        inputs_of(subject.encoder, subject.corpus).require_roles(every_role=True)
        for name, other in subject.scored_sets.items():
            with concerning(name):
                inputs_of(subject.encoder, other.corpus).require_roles()


def _each_model(whole: Study, corpus: Corpus, machine: Machine) -> list[tuple[Study, Encoder | GivenArrays, str]]:
    """With its own study and its label."""
    studies = for_each_model(whole)
    encoders = [encoder_for(study.model, machine) for study in studies]
    typed_revisions = [study.model.revision for study in studies]
    for study, encoder in zip(studies, encoders, strict=True):
        files = source_of(encoder).files
        study.model.name, study.model.revision = files.name, files.commit
        if reads_vectors(study):
            study.model.bos = inputs_of(encoder, corpus).bos
    labels = distinct_labels([study.model for study in studies], typed_revisions)
    return list(zip(studies, encoders, labels, strict=True))


def _drop_unused_settings(model: ModelSpec) -> list[str]:
    defaults = ModelSpec()
    unused = [key for key in OF_CACHED_VECTORS if getattr(model, key) != getattr(defaults, key)]
    for key in unused:
        setattr(model, key, getattr(defaults, key))
    why = "It works on every subword, caches nothing, and always gives a decoder its beginning-of-text token."
    return [f"This study does not use {' or '.join(unused)}. {why}"] if unused else []
