"""The rows that have a label for each task."""

import math
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import cache

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import multi_label_column, real_rows, task_named
from unprobe.corpus.names import canonical, is_number
from unprobe.corpus.table import gap_fault
from unprobe.corpus.wording import clip, name_some
from unprobe.errors import UnprobeError, concerning
from unprobe.selection.spec import Selection


class Selected:
    """A selection on columns of text. `column` gives one by name, with "" for a gap. Only `rows` count."""

    def __init__(
        self, selection: Selection, column: Callable[[str], np.ndarray], rows: np.ndarray | bool = True
    ) -> None:
        self.selection, self.column = selection, cache(column)
        self._wanted = np.logical_and.reduce([self._matching(condition) for condition in selection.where or []]) & rows
        if selection.where and not self._wanted.any():
            raise UnprobeError(f"No row has {' and '.join(selection.where)}.")

    def _matching(self, condition: str) -> np.ndarray:
        name, equals, listed = condition.partition("=")
        if not (equals and name.strip()):
            raise UnprobeError(f"--where takes a column and its values, as in upos=NOUN,VERB, and not {condition!r}.")
        with concerning("--where"):
            present = set(tags := self.column(name.strip()))
        if absent := [value for value in _values(listed, present) if value not in present]:
            raise UnprobeError(
                f"--where: {name} is never {absent[0]!r}. It has {name_some(sorted(present - {''}), 30)}."
            )
        return _among(tags, _values(listed, present))

    def ignored(self, task: str) -> set[str]:
        present = set(self.column(task))
        return {value for listed in self.selection.ignore_labels or [] for value in _values(listed, present)}

    def has_label(self, task: str) -> np.ndarray:
        """Shape (rows,). A gap that was not asked to be left out counts as a label here."""
        return self._wanted & ~_among(self.column(task), self.ignored(task))

    def kept(self, task: str) -> np.ndarray:
        """The rows that are fitted and scored, shape (rows,)."""
        kept = self.has_label(task)
        if not all(tags := self.column(task)[kept]):
            raise gap_fault(task, tags)
        if not kept.any():
            raise UnprobeError(f"No row that --where or --ignore-label leaves has a label for {task}.")
        return kept

    def is_numeric(self, task: str) -> bool:
        return canonical(task) in map(canonical, self.selection.numeric or [])

    def numbers(self, task: str) -> np.ndarray:
        """Shape (rows,), with NaN for the rows that are left out."""
        kept = self.kept(task)
        numbers = np.full(len(kept), np.nan)
        numbers[kept] = [_number(task, tag) for tag in self.column(task)[kept]]
        return numbers

    def idle_labels(self, tasks: Sequence[str], where: str = "") -> list[str]:
        """Warnings of labels that were to be ignored, and that no task has."""
        named, present = set().union(*map(self.ignored, tasks)), set().union(*map(self.column, tasks))
        return [
            f"--ignore-label {label!r} changes nothing{where}: no task has that label."
            for label in sorted(named - present - {""})  # that one also leaves out rows with no text
        ]


def _values(listed: str, present: Collection[str]) -> list[str]:
    """Commas divide values, but a value may hold one too, as the tag `,` and the feature `Int,Rel` do."""
    whole = unicodedata.normalize("NFC", listed.strip())
    parts = [part.strip() for part in whole.split(",")]
    if whole not in present and whole != ",":
        return parts
    return [whole, *parts] if all(part and part in present for part in parts) else [whole]


def _among(tags: np.ndarray, values: Collection[str]) -> np.ndarray:
    return np.fromiter(map(set(values).__contains__, tags), bool, len(tags))


def _number(task: str, tag: str) -> float:
    if "," in tag or "%" in tag or not is_number(tag) or not math.isfinite(float(tag)):
        raise UnprobeError(
            f"{task} is numeric, and holds {clip(tag)!r}. Write numbers plainly, as in -1234.5. "
            "If that stands for no value, pass it to --ignore-label."
        )
    return float(tag)


def selected_in(corpus: Corpus, selection: Selection) -> Selected:
    """Its rows run through train, dev and test."""
    return Selected(
        selection,
        lambda name: np.concatenate([corpus.column(name, split) for split in corpus.splits]),
        real_rows(corpus),
    )


def by_split(corpus: Corpus, values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(corpus.sentence_ids(split)) for split in corpus.splits[:-1]]))


def chosen_tasks(corpus: Corpus, selected: Selected, named: Sequence[str] | None) -> list[str]:
    """As the corpus spells them: those named and the numeric ones, or else the usual ones that still vary."""
    if asked := [*(named or []), *(selected.selection.numeric or [])]:
        # The name of a column of several labels stands for its usual ones.
        whole = {multi_label_column(corpus): corpus.default_tasks}
        return list(
            dict.fromkeys(each for task in asked for each in whole.get(canonical(task)) or [task_named(corpus, task)])
        )
    varied = [task for task in corpus.default_tasks if len(set(selected.column(task)[selected.has_label(task)])) > 1]
    return varied or list(corpus.default_tasks)
