"""The negatives on which a monitor's threshold is set: a file of ordinary traffic, or groups held out of the corpus."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unprobe.activations.cache import activations_root
from unprobe.activations.given import GivenArrays
from unprobe.corpus import Corpus
from unprobe.corpus.corpus import (
    as_written,
    columns_of,
    copies_in_train,
    divided,
    groups_in,
    has_own_test,
    has_text,
    task_named,
)
from unprobe.corpus.label_tables import keyed_by, read_labelled_rows
from unprobe.corpus.names import SKIP
from unprobe.corpus.options import Options
from unprobe.corpus.whole import as_test_set, read_unlabelled
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError
from unprobe.measure.other_sets import OtherSet, require_alike
from unprobe.measure.rows import Rows
from unprobe.models.spec import Machine
from unprobe.probes.alarm import certified_rank, negatives_needed, too_few_negatives
from unprobe.study.spec import Study

USUAL_FPR = 0.01
HELD_OUT_SHARE = 0.25
"""Of the corpus's negatives, if that is more than are needed. More of them give a lower threshold."""
FEWEST_LEFT, LEAST_SHARE_LEFT = 20, 0.25
"""Of the groups of negatives, for fitting and scoring."""


def monitored_task(study: Study, corpus: Corpus) -> str:
    """The task that has the positive classes. It fills in the study's `fpr`, and spells those as the corpus does."""
    labels = Rows.of(corpus, study.class_tasks, study)
    choices = "; ".join(f"{task} has {name_some(classes, 10)}" for task, classes in labels.classes.items())
    if not study.positive:
        raise UnprobeError(f"--fpr and --negatives need --positive, the class to flag: {choices or 'no task has any'}.")
    if corpus.level != "sentence":
        raise UnprobeError(
            f"A threshold is set on whole texts, and {corpus.name} has a label for each {corpus.row_kind}."
        )
    spelt = {task: _spelt_as(classes, study.positive) for task, classes in labels.classes.items()}
    if not (tasks := [task for task, positive in spelt.items() if positive]):
        raise UnprobeError(f"--positive: no task has {' and '.join(study.positive)}: {choices or 'none has classes'}.")
    if len(tasks) > 1:
        raise UnprobeError(f"--positive could be of {' or '.join(tasks)}. Name one with --tasks.")
    study.positive, study.fpr = spelt[tasks[0]], study.fpr or USUAL_FPR
    if set(spelt[tasks[0]]) == set(labels.classes[tasks[0]]):
        raise UnprobeError(f"--positive names every class of {tasks[0]}, and leaves no negatives.")
    return tasks[0]


def _spelt_as(classes: list[str], names: list[str]) -> list[str]:
    """Empty unless all are classes. True and true are the same, unless both are."""
    by_name = {label.casefold(): label for label in classes} | {label: label for label in classes}
    found = [by_name.get(name) or by_name.get(name.casefold()) or "" for name in names]
    return list(dict.fromkeys(found)) if all(found) else []


def held_out(study: Study, corpus: Corpus, task: str) -> tuple[Corpus, Corpus]:
    """The corpus without some whole groups, and those groups' negatives. A dev and a test of its own stay whole."""
    labels, fpr = Rows.of(corpus, [task], study), study.fpr or USUAL_FPR
    is_negative = (
        labels.kept(task) & np.r_[~np.isin(labels.classes[task], study.positive or []), False][labels.column(task)]
    )
    spared = labels.groups[labels.rows("train").stop :] if has_own_test(corpus) else np.empty(0, int)
    groups = np.setdiff1d(labels.groups[is_negative], spared)
    left = max(FEWEST_LEFT, int(LEAST_SHARE_LEFT * len(groups)))
    if len(groups) - left < negatives_needed(fpr):
        where = f"after {left:,} to fit on, {'the train split of ' * has_own_test(corpus)}{corpus.name} can spare"
        raise UnprobeError(
            too_few_negatives(fpr, max(len(groups) - left, 0), where)
            + " Give ordinary traffic with --negatives, or raise --fpr."
        )
    wanted = negatives_needed(fpr, max(certified_rank(int(HELD_OUT_SHARE * len(groups)), fpr), 1))
    # A group's number depends on the cut, and its first row's place does not.
    by_place = pd.Series(labels.places).groupby(labels.groups).min()[groups].sort_values().index
    is_held = np.isin(labels.groups, np.random.default_rng(study.split_seed).permutation(by_place)[:wanted])
    note = (
        f"{count(int((is_held & is_negative).sum()), 'negative')} are held out to set the threshold, and nothing else."
    )
    note += f" That leaves {int((is_negative & ~is_held).sum()):,}."
    if others := int((is_held & ~is_negative).sum()):
        note += (
            f" The held-out groups have {count(others, 'other row')}, which go unused. With --negatives, none would."
        )
    return divided(corpus, kept=~is_held, apart=is_held & is_negative, note=note)


def as_negatives(corpus: Corpus, arrays: GivenArrays | None, notes: list[str] | None = None) -> OtherSet:
    return OtherSet(corpus, Rows.of(corpus, []), notes or [], arrays)


def read_negatives(study: Study, source: Any, own: Corpus, task: str, machine: Machine) -> OtherSet:
    """Without the groups that the corpus has too. With --activations, the source is arrays."""
    arrays = None
    if study.activations:
        arrays = GivenArrays.open(source, None, activations_root(machine.cache))
        rows = pd.DataFrame({"row": range(arrays.rows)})
        _, whole = read_labelled_rows(rows, Options(text_column=SKIP))
        keyed_by(whole, arrays.row_keys)
        corpus = as_test_set(arrays.name, whole, Options())
    else:
        is_lines = isinstance(source, str) and Path(source).suffix.lower() == ".txt"
        options = (
            Options(encoding=study.corpus.encoding)
            if is_lines
            else study.corpus.model_copy(update={"multi_label": None})
        )
        corpus = read_unlabelled(source, options, as_turns=study.model.chat)
        corpus = as_written(corpus) if study.model.verbatim else corpus
        require_alike(corpus, own, [], wraps=study.model.chat)
    flagged = " or ".join(study.positive or [])
    if (column := task_named(corpus, task)) in columns_of(corpus) and (
        positives := int(np.isin(corpus.column(column, "test"), study.positive or []).sum())
    ):
        raise UnprobeError(f"{corpus.name} has {count(positives, 'row')} whose {column} is {flagged}. Take those out.")

    is_known = np.zeros(len(groups := groups_in(corpus).numbers), bool)
    if has_text(corpus) == has_text(own):
        is_known = copies_in_train(own, corpus, or_anywhere=True)
    if own.split_by and corpus.split_by:
        values = {value for split in own.splits for value in own.column(own.split_by, split)}
        is_known |= pd.Series(corpus.column(corpus.split_by, "test")).isin(values).to_numpy()
    is_new, notes = ~np.isin(groups, groups[is_known]), list(corpus.notes)
    if not is_new.all():
        notes.append(f"{count(int((~is_new).sum()), 'row')} are left out, as {own.name} has their copy or their group.")
    if not certified_rank(found := len(np.unique(groups[is_new])), fpr := study.fpr or USUAL_FPR):
        where = f"{corpus.name} has" if is_new.all() else f"beyond those of {own.name}, {corpus.name} has"
        raise UnprobeError(too_few_negatives(fpr, found, where))
    return as_negatives(
        corpus if is_new.all() else divided(corpus, kept=is_new, apart=is_new, note="")[1], arrays, notes
    )
