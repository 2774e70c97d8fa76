"""Choosing a study's folds: the corpus's own split, another cut, or cross-validation."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import Size, groups_in, has_own_test
from unprobe.corpus.splits import complete_splits
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError
from unprobe.measure.folds import DEV, TRAIN, Folds
from unprobe.measure.rows import Rows
from unprobe.measure.tasks import require_usable
from unprobe.study.spec import Study

STEADY_ROWS = 5000
"""From here, a fifth of the rows gives an accuracy to within about three points."""
USUAL_FOLDS, FEWEST_FOLDS = 5, 3
STEADY_PREDICTIONS, MOST_REPEATS = 600, 3
"""With fewer rows than that, one deal of the folds can move a figure by several points, so it is repeated."""
QUANTILES = 5


def chosen_folds(study: Study, corpus: Corpus) -> tuple[Folds | None, list[str]]:
    """None for the corpus's own split, and notes. It fills in the study's `folds` and `repeats`."""
    labels, asked = Rows.of(corpus, study.tasks or [], study), study.folds
    rows = min((int(labels.kept(task).sum()) for task in labels.classes), default=len(labels))
    notes: list[str] = []
    if asked > 1 if asked else not has_own_test(corpus) and (rows < STEADY_ROWS or study.repeats):
        repeats = study.repeats or min(math.ceil(STEADY_PREDICTIONS / rows), MOST_REPEATS)
        try:
            folds, notes = _cross_validation(labels, corpus, asked or USUAL_FOLDS, repeats, study.split_seed)
        except UnprobeError as refusal:
            if asked or study.repeats:
                raise
            notes = [f"{refusal} The study uses a single split."]
        else:
            study.folds, study.repeats = folds.count, repeats
            return folds, notes
    if study.repeats:
        raise UnprobeError("--repeats is for cross-validation, and this study has a single split. Give --folds too.")
    study.folds, other_cut = 1, _cut_again(corpus, study.split_seed) if study.split_seed else None
    if other_cut is None:
        require_every_split(corpus)
    require_usable(replace(labels, folds=other_cut or labels.folds))
    return other_cut, notes


def folds_in_words(study: Study) -> str:
    if not study.cross_validates:
        return f"The corpus was cut 72/8/20 with seed {study.split_seed}."
    times = f", {study.repeats} times over" if study.repeats != 1 else ""
    return (
        f"The study cross-validates in {study.folds} folds{times}, with seed {study.split_seed}. What it saves is "
        "fitted on all rows. --folds 1 uses a single split."
    )


def require_every_split(corpus: Corpus) -> None:
    for split in corpus.splits:
        if not corpus.sentences(split):
            raise UnprobeError(f"{corpus.name} is too small for a study: its {split} split is empty.")


def _cut_again(corpus: Corpus, seed: int) -> Folds:
    if has_own_test(corpus):
        raise UnprobeError(
            f"{corpus.name} has a test split of its own, so --split-seed has nothing to cut. --folds 5 sets it aside."
        )
    groups = groups_in(corpus).numbers.tolist()
    parts = np.empty(len(groups), np.int16)
    for part, sentences in zip(
        (TRAIN, DEV, 0), complete_splits(["train"] * len(groups), groups, "", seed)[0], strict=True
    ):
        if not sentences:
            raise UnprobeError(f"{corpus.name} is too small for a study: this cut leaves a split empty.")
        parts[sentences] = part
    lengths = [len(words) for split in corpus.splits for words in corpus.sentences(split)]
    return Folds(1, np.repeat(parts, lengths)[None])


def sizes_of_cut(corpus: Corpus, cut: Folds) -> dict[str, Size]:
    lengths = [len(words) for split in corpus.splits for words in corpus.sentences(split)]
    of_words, of_sentences = cut.parts[0], cut.parts[0][np.cumsum(lengths) - 1]
    return {
        split: {"sentences": int((of_sentences == part).sum()), "words": int((of_words == part).sum())}
        for split, part in zip(corpus.splits, (TRAIN, DEV, 0), strict=True)
    }


def _cross_validation(labels: Rows, corpus: Corpus, wanted: int, repeats: int, seed: int) -> tuple[Folds, list[str]]:
    """With the most folds, up to those wanted, that the classes and the groups allow."""
    unit = (
        f"value of {corpus.split_by}" if corpus.split_by else "sentence" if corpus.level == "word" else "distinct row"
    )
    units = f"values of {corpus.split_by}" if corpus.split_by else f"{unit}s"
    spread = {task: _groups_of_each_class(labels, task) for task in labels.class_tasks}
    most, why = wanted, ""
    # Any tag set has tags too rare for any number of folds, so those of words take none away.
    for task, groups in spread.items() if corpus.level != "word" else ():
        if (allowed := max(min(groups.values()), FEWEST_FOLDS)) < most:
            rarest = min(groups, key=groups.__getitem__)
            most, why = allowed, f"the class {rarest!r} of {task} is in only {groups[rarest]} of the {units}"
    for folds_count in range(most, 1, -1):
        folds = Folds.dealt(
            labels.groups, list(_strata(labels)) or [np.zeros(len(labels), int)], folds_count, repeats, seed
        )
        if not (fault := _fault(replace(labels, folds=folds), units)):
            notes = [f"There are {folds_count} folds and not {wanted}, as {why}."] if folds_count < wanted else []
            return folds, [*notes, *_unlearnable(spread, unit)]
        why = fault
    raise UnprobeError(f"{corpus.name} cannot be cross-validated, as {why}.")


def _groups_of_each_class(labels: Rows, task: str) -> dict[str, int]:
    own = labels.subset(task)
    pairs = np.unique(np.c_[own.column(task), own.groups], axis=0)
    return dict(zip(own.classes[task], np.bincount(pairs[:, 0]).tolist(), strict=True))


def _strata(labels: Rows) -> Iterator[np.ndarray]:
    """Each task's classes, or the quantiles of its numbers. A gap is one more."""
    for task, classes in labels.classes.items():
        y = labels.column(task)
        if not classes:
            shares = (rankdata(y, nan_policy="omit") - 1) / labels.kept(task).sum()
            y = np.nan_to_num(shares * QUANTILES, nan=QUANTILES).astype(int)
        yield y


def _fault(labels: Rows, units: str) -> str:
    """Why some fold could not be fitted or scored, if so."""
    if not (labels.classes or labels.folds.has_every_part):
        return f"it has only {len(np.unique(labels.groups))} {units}"
    for task, classes in labels.classes.items():
        own = labels.subset(task)
        if not own.folds.has_every_part:
            return f"{task} is in only {len(np.unique(own.groups))} of the {units}"
        for number in own.folds.numbers:
            if len(left := np.unique(np.delete(own.column(task), own.folds.test(number)))) < 2:
                return (
                    f"a fold would be fitted where {task} is always {classes[left[0]] if classes else float(left[0])!r}"
                )
    return ""


def _unlearnable(spread: dict[str, dict[str, int]], unit: str) -> Iterator[str]:
    for task, groups in spread.items():
        if lone := [label for label, found in groups.items() if found == 1]:
            yield (
                f"{task}: {count(len(lone), 'label')} in only one {unit} ({name_some(lone)}). "
                "The fold that scores such a label cannot have learnt it, and gets it wrong."
            )
