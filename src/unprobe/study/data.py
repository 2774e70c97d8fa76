"""Reading a study's corpus, its other sets, and any arrays that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unprobe.activations.cache import activations_root
from unprobe.activations.given import ArraySource, GivenArrays
from unprobe.activations.stored import Activations
from unprobe.corpus.corpus import (
    Corpus,
    as_written,
    assemble,
    groups_copies,
    has_text,
    multi_label_column,
    places_in_input,
    rows_in_input,
    task_named,
    with_some_dev,
)
from unprobe.corpus.label_tables import keyed_by, read_labelled_rows
from unprobe.corpus.mending import account_for_empty_texts
from unprobe.corpus.names import SKIP
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.spec import CorpusSpec
from unprobe.corpus.whole import as_test_set, for_scoring, read_whole
from unprobe.errors import UnprobeError, concerning
from unprobe.measure.folds import Folds
from unprobe.measure.other_sets import OtherSet
from unprobe.measure.rows import Rows
from unprobe.models.spec import Machine
from unprobe.options import IN_MEMORY
from unprobe.study.negatives import as_negatives, held_out, monitored_task, read_negatives
from unprobe.study.spec import Study


@dataclass(frozen=True)
class InMemory:
    """What a caller in Python gives in place of paths. The study has `IN_MEMORY` for each but the corpus."""

    corpus: Any = None
    activations: ArraySource | None = None
    baselines: Mapping[str, ArraySource] = field(default_factory=dict)
    eval: Mapping[str, Any] = field(default_factory=dict)
    eval_activations: Mapping[str, ArraySource] = field(default_factory=dict)
    negatives: Any = None


def _source(path: str, in_memory: Any) -> Any:
    if path == IN_MEMORY and in_memory is None:
        raise UnprobeError("This study's data was given from Python. Repeat that call, or name a file in the study.")
    return in_memory if path == IN_MEMORY else path


def read_corpus_and_arrays(study: Study, given: InMemory, machine: Machine) -> tuple[Corpus, GivenArrays | None]:
    """It fills in the study's `corpus`, where that is already read."""
    arrays, source = None, _source(study.activations, given.activations) if study.activations else None
    if isinstance(given.corpus, Corpus):
        _adopt_cut(study, corpus := given.corpus)
    elif source is None or study.corpus.builtin:
        corpus = study.corpus.read(study.skips_gaps, given.corpus)
    else:
        spec = study.corpus
        if given.corpus is None and spec.path is None:
            raise UnprobeError("--activations needs a table of labels, with a row for each of theirs.")
        options = Options.model_construct(**spec.model_dump(include=set(Options.model_fields)))
        name, whole = read_labelled_rows(spec.path if given.corpus is None else given.corpus, options)
        arrays = _arrays_for(whole, source, machine)
        account_for_empty_texts(whole, study.skips_gaps)
        corpus = assemble(name, whole, spec.seed, spec.split_by, spec.group_copies)
    corpus = with_some_dev(as_written(corpus) if study.model.verbatim else corpus)
    if source is not None and arrays is None:
        arrays = arrays_of(corpus, source, machine, is_ambiguous=True)
    elif arrays:
        _require_its_own(arrays, corpus)
    return corpus, arrays


def _adopt_cut(study: Study, corpus: Corpus) -> None:
    if study.corpus.split_by == SKIP:
        is_as_asked = not (corpus.split_by or groups_copies(corpus))
    else:
        is_as_asked = not study.corpus.split_by or task_named(corpus, study.corpus.split_by) == corpus.split_by
    if not is_as_asked:
        raise UnprobeError("The corpus is already split. To split it by a column, give split_by to read_corpus.")
    study.corpus = CorpusSpec(split_by=corpus.split_by, group_copies=groups_copies(corpus))
    study.corpus.arcs, study.corpus.multi_label = corpus.row_kind == "arc", multi_label_column(corpus)


def _arrays_for(whole: Part, source: ArraySource, machine: Machine) -> GivenArrays:
    """Rows with no text are copies where their activations are equal."""
    arrays = GivenArrays.open(source, whole.rows, activations_root(machine.cache))
    if not whole.has_text:
        keyed_by(whole, arrays.row_keys)
    return arrays


def arrays_of(corpus: Corpus, source: ArraySource, machine: Machine, is_ambiguous: bool) -> GivenArrays:
    """With `is_ambiguous`, the user has seen the corpus's rows in its own order, and may have kept to that."""
    rows = None if isinstance(source, Activations) else rows_in_input(corpus)
    arrays = GivenArrays.open(source, rows, activations_root(machine.cache))
    _require_its_own(arrays, corpus)
    places = places_in_input(corpus)
    if is_ambiguous and not arrays.encoded and (places[1:] < places[:-1]).any():
        raise UnprobeError(
            "A Corpus has its rows in another order than its table, so the order of the arrays is ambiguous. "
            "Give the table itself, or what Encoder.encode gives for this Corpus."
        )
    return arrays


def _require_its_own(arrays: GivenArrays, corpus: Corpus) -> None:
    if arrays.encoded and arrays.encoded.corpus_hash != corpus.fingerprint:
        raise UnprobeError("These activations were encoded from another corpus, or from another cut of it.")


def read_baselines(study: Study, corpus: Corpus, given: InMemory, machine: Machine) -> dict[str, GivenArrays]:
    baselines = {}
    for name, path in (study.baselines or {}).items():
        with concerning(f"--baseline {name}"):
            source = _source(path, given.baselines.get(name))
            baselines[name] = arrays_of(corpus, source, machine, is_ambiguous=isinstance(given.corpus, Corpus))
    return baselines


def with_negatives(
    study: Study, corpus: Corpus, arrays: GivenArrays | None, given: InMemory, machine: Machine
) -> tuple[Corpus, OtherSet | None]:
    """A monitor's negatives, and the corpus without any that were taken from it."""
    if not (study.probing and (study.positive or study.fpr or study.negatives)):
        return corpus, None
    task = monitored_task(study, corpus)
    if study.negatives:
        with concerning("--negatives"):
            return corpus, read_negatives(study, _source(study.negatives, given.negatives), corpus, task, machine)
    if arrays and arrays.encoded:
        raise UnprobeError("No rows can be held out of what Encoder.encode gives. Give --negatives, or use embed.")
    rest, negatives = held_out(study, corpus, task)
    return with_some_dev(rest), as_negatives(negatives, arrays)


def read_other_sets(
    study: Study, own: Corpus, folds: Folds | None, given: InMemory, machine: Machine
) -> dict[str, OtherSet]:
    paths, of_arrays = (study.eval or {}) if study.probing else {}, study.eval_activations or {}
    if of_arrays.keys() != (paths.keys() if study.activations else set()):
        raise UnprobeError(
            "With --activations, and only then, each --eval NAME=TABLE needs --eval-activations NAME=PATH."
        )
    if not paths:
        return {}
    trained, sets = Rows.of(own, study.tasks or [], study, folds), {}
    for name, path in paths.items():
        with concerning(f"--eval {name}"):
            data, arrays = _source(path, given.eval.get(name)), None
            if study.activations:
                options = for_scoring(study.corpus)
                options = options if has_text(own) else options.model_copy(update={"text_column": SKIP})
                title, whole = read_labelled_rows(data, options)
                if whole.has_text != has_text(own):
                    raise UnprobeError(f"{own.name} has texts, by which copies are found, and {title} has none.")
                arrays = _arrays_for(whole, _source(of_arrays[name], given.eval_activations.get(name)), machine)
                corpus = as_test_set(title, whole, study.corpus, groups_copies(own), study.skips_gaps)
                _require_its_own(arrays, corpus)
            else:
                corpus = read_whole(data, study.corpus, groups_copies(own), study.skips_gaps)
            corpus = as_written(corpus) if study.model.verbatim else corpus
            sets[name] = OtherSet.of(corpus, arrays, own, trained, study, wraps=study.model.chat)
    return sets
