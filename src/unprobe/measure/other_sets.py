"""Another set to score on, with its labels in the training set's ids."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from unprobe.activations.given import GivenArrays
from unprobe.corpus import Corpus
from unprobe.corpus.corpus import columns_of, copies_between, copies_in_train, has_column, is_chat, task_named
from unprobe.corpus.names import whole_number
from unprobe.corpus.relations import rows_of
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError
from unprobe.measure.folds import Folds
from unprobe.measure.rows import Rows
from unprobe.selection.spec import Selection
from unprobe.storage import digest


@dataclass(frozen=True)
class OtherSet:
    """All its rows are in test. `labels` has the classes and label ids of the study's own.

    Attributes:
        arrays: Its own, if the study is of the user's activations.
        held_out_by: For each row, the fold that was not fitted on its group, or the number of the saved fit if the
            group is new. None unless the study cross-validates and has some of these groups.
    """

    corpus: Corpus
    labels: Rows
    notes: list[str]
    arrays: GivenArrays | None
    held_out_by: np.ndarray | None = None

    @classmethod
    def of(
        cls, corpus: Corpus, arrays: GivenArrays | None, own: Corpus, trained: Rows, selection: Selection, wraps: bool
    ) -> "OtherSet":
        """With `wraps`, plain texts go in the chat template."""
        require_alike(corpus, own, list(trained.classes), wraps)
        labels = _recoded(Rows.of(corpus, list(trained.classes), selection), trained)
        if not trained.folds.is_cross_validation:
            trained_on = own.splits if trained.folds_key else ["train"]
            has_copy = copies_in_train(own, corpus, or_anywhere=bool(trained.folds_key))[corpus.sentence_ids("test")]
            is_known, held_out_by = _in_trained_group(corpus, own, trained_on), None
        else:
            held_out_by = _held_out_by(corpus, own, trained.folds)
            has_copy = _has_copy_in_another_fold(corpus, own, trained.folds, held_out_by)
            is_known = held_out_by != trained.folds.saved
            held_out_by = held_out_by if is_known.any() else None
        notes = [*corpus.notes, *_shared(corpus, own, has_copy, is_known, by_folds=held_out_by is not None)]
        # A probe can score by memory on a group that it was trained on, as on a copy.
        is_seen = has_copy if held_out_by is not None else has_copy | is_known
        return cls(corpus, replace(labels, has_copy=is_seen), notes, arrays, held_out_by)

    def scored_by(self, *tasks: str) -> list[int] | None:
        """`held_out_by`, for the rows that have these labels."""
        return None if self.held_out_by is None else self.held_out_by[self.labels.kept(*tasks)].tolist()


def _in_trained_group(corpus: Corpus, own: Corpus, trained_on: Sequence[str]) -> np.ndarray:
    if not (own.split_by and corpus.split_by):
        return np.zeros(len(corpus.sentence_ids("test")), bool)
    known = {value for split in trained_on for value in own.column(own.split_by, split)}
    return np.array([value in known for value in corpus.column(corpus.split_by, "test")])


def _has_copy_in_another_fold(corpus: Corpus, own: Corpus, folds: Folds, held_out_by: np.ndarray) -> np.ndarray:
    """For each row, whether the fit that scores it was given a copy of its sentence."""
    ours, theirs = copies_between(own, corpus, or_anywhere=True)
    lengths = [len(words) for split in own.splits for words in own.sentences(split)]
    ours, theirs = np.repeat(ours, lengths), theirs[corpus.sentence_ids("test")]
    has_copy = np.zeros(len(theirs), bool)
    for fold in np.unique(held_out_by):
        has_copy[held_out_by == fold] = np.isin(theirs[held_out_by == fold], ours[folds.parts[0] != fold])
    return has_copy


def _held_out_by(corpus: Corpus, own: Corpus, folds: Folds) -> np.ndarray:
    if not (own.split_by and corpus.split_by):
        return np.full(len(corpus.sentence_ids("test")), folds.saved)
    values = (value for split in own.splits for value in own.column(own.split_by, split))
    fold_of = dict(zip(values, folds.parts[0].tolist(), strict=True))
    return np.array([fold_of.get(value, folds.saved) for value in corpus.column(corpus.split_by, "test")])


def require_alike(corpus: Corpus, own: Corpus, tasks: list[str], wraps: bool) -> None:
    if corpus.row_kind != own.row_kind:
        usual = {"word": "each word", "text": "whole texts"}
        ours, theirs = (usual.get(each.row_kind, rows_of(each.row_kind)) for each in (own, corpus))
        raise UnprobeError(f"{own.name} has labels for {ours}, and {corpus.name} for {theirs}.")
    if is_chat(corpus) != is_chat(own) and not wraps:
        chats, texts = (corpus, own) if is_chat(corpus) else (own, corpus)
        advice = "Pass --chat to take each text as a user's turn."
        raise UnprobeError(f"{chats.name} holds conversations, and {texts.name} plain texts. {advice}")
    if absent := [task for task in tasks if not has_column(corpus, task_named(corpus, task))]:
        raise UnprobeError(
            f"{corpus.name} has no column {name_some(absent)}. It has {name_some(columns_of(corpus), 30)}. "
            "Name the tasks that both sets have with --tasks."
        )


def _recoded(found: Rows, trained: Rows) -> Rows:
    columns = dict(found.columns)
    for task in trained.class_tasks:
        seen = set(trained.subset(task).as_saved.task(task).trained_classes)
        known = {label: label_id for label_id, label in enumerate(trained.classes[task]) if label in seen}
        by_number = {whole_number(label): label_id for label, label_id in known.items()}
        ids_of = {label: known.get(label, by_number.get(whole_number(label))) for label in found.classes[task]}
        if unknown := [label for label, label_id in ids_of.items() if label_id is None]:
            rows = Counter(found.columns[task].tolist())
            affected = sum(rows[found.classes[task].index(label)] for label in unknown)
            raise UnprobeError(
                f"its labels for {task} do not match the training classes. {count(affected, 'row')} "
                f"{'has' if affected == 1 else 'have'} {name_some(unknown)}, and the classes are "
                f"{name_some(known, 20)}. Rename them, or leave those rows out with --ignore-label."
            )
        # The last id is that of a row with no label.
        label_ids = [*ids_of.values(), len(trained.classes[task])]
        columns[task] = np.array(label_ids)[found.columns[task]]
    return replace(found, key=digest([found.key, trained.classes]), classes=trained.classes, columns=columns)


def _shared(corpus: Corpus, own: Corpus, has_copy: np.ndarray, is_known: np.ndarray, by_folds: bool) -> Iterator[str]:
    """What would make this set easier than one that is truly new. The arrays have a value for each row."""
    if copied := len(np.unique(corpus.sentence_ids("test")[has_copy])):
        sentences = count(len(corpus.sentences("test")), "sentence")
        yield f"train has a copy or a near copy of {copied:,} of its {sentences}."
    if own.split_by and corpus.split_by:
        values = corpus.column(corpus.split_by, "test")
        if common := set(compress(values, is_known)):
            shared = f"train also has {len(common):,} of its {count(len(set(values)), 'value')} of {own.split_by}."
            fate = "The fold that held each out scores its rows" if by_folds else "Their rows count as copies"
            yield f"{shared} {fate}."
    elif own.split_by:
        yield f"it has no column {own.split_by}, so it is resampled by sentence."
