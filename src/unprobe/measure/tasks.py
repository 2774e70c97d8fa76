"""Refusing a task that no probe could be fitted to or scored on."""

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import task_named
from unprobe.corpus.splits import SPLITS
from unprobe.errors import UnprobeError
from unprobe.measure.folds import DEV, TRAIN
from unprobe.measure.rows import Rows
from unprobe.probes.inputs import require_classes
from unprobe.selection.rows import selected_in
from unprobe.selection.spec import Selection


def named_tasks(corpus: Corpus, tasks: list[str], selection: Selection) -> list[str]:
    """The distinct ones, as the corpus spells them. An unknown one is refused."""
    for task in tasks:
        selected_in(corpus, selection).kept(task)
    return list(dict.fromkeys(task_named(corpus, task) for task in tasks))


def checked_tasks(corpus: Corpus, tasks: list[str], selection: Selection) -> list[str]:
    """The same, for work on the corpus's own split."""
    require_usable(Rows.of(corpus, tasks := named_tasks(corpus, tasks, selection), selection))
    return tasks


def require_usable(labels: Rows) -> None:
    """Of a single split."""
    for task, classes in labels.classes.items():
        own = labels.subset(task)
        values = own.column(task)
        is_in = (own.folds.parts[0] == part for part in (TRAIN, DEV, 0))
        found = [set(np.unique(values[rows]).tolist()) for rows in is_in]
        for split, present in zip(SPLITS, found, strict=True):
            if not present:
                raise UnprobeError(f"--where and --ignore-label leave {task} no row in the {split} split.")
            if not classes and len(present) == 1 and split != "dev":
                raise UnprobeError(f"In the {split} split, {task} is always {min(present):g}.")
        if classes:
            require_classes([classes[label_id] for label_id in found[0]], f"In the train split, {task}")
            for split, present in zip(SPLITS, found, strict=True):
                if present.isdisjoint(found[0]):
                    raise UnprobeError(f"No {task} tag of the {split} split occurs in train.")
