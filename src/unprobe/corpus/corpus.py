"""The corpus that every reader produces and every study consumes."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, repeat
from itertools import count as count_from
from typing import NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from unprobe.corpus import limits, names
from unprobe.corpus.chats import words_said
from unprobe.corpus.groups import Groups, column_groups, copies_among
from unprobe.corpus.mending import merge_whole_numbers, set_aside_withheld_test
from unprobe.corpus.multi_label import is_label_of
from unprobe.corpus.part import Part, Sentence
from unprobe.corpus.relations import SIDE, RowKind, Spans
from unprobe.corpus.splits import SPLITS, complete_splits
from unprobe.corpus.table import Table, gap_fault
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError, concerning

FEWEST_TO_SPARE_ONE = 5


class Size(TypedDict):
    sentences: int
    words: int


class Summary(Size):
    name: str
    level: str
    row_kind: NotRequired[str]
    documents: int | None
    tags: dict[str, int]
    default_tasks: list[str]
    splits: dict[str, Size]
    synthetic: bool
    fingerprint: str
    notes: list[str]


class Corpus:
    """Sentences in three splits, with one label a word for each task. Made by `read_corpus`.

    Attributes:
        name: The base name of what was read.
        level: "word", or "sentence" where each text is a single "word" with one label a task. A pair of texts is such a
            "word" too. With "span", each is a text of which the row is one span, or two.
        row_kind: "word", "text", "pair", "span", "pair of spans" or "arc".
        tasks: The names of the label columns. `default_tasks` are those that a study takes unasked.
        splits: ("train", "dev", "test"). A tiny corpus may leave dev and test empty.
        notes: What a reader of the results must know about how the files were read.
        synthetic: Whether the sentences were generated.
        split_by: The column whose values no cut has divided, if any.
    """

    def __init__(
        self, name: str, description: Part, splits: Mapping[str, list[Sentence]], groups: Groups | None = None
    ) -> None:
        self.name = name
        self.level = description.level
        self.row_kind: RowKind = description.relation or ("word" if self.level == "word" else "text")
        self.tasks = description.tasks
        self.splits: tuple[str, ...] = SPLITS
        self.synthetic, self.split_by = description.is_synthetic, description.split_by
        self._description = description
        self._sentences, self._groups = splits, groups
        self.notes = (*description.notes, *trimming_notes(self))

    def __repr__(self) -> str:
        sizes = ", ".join(f"{split}={len(self._split(split))}" for split in self.splits)
        return f"Corpus({self.name!r}, level={self.level!r}, tasks={self.tasks}, {sizes})"

    def sentences(self, split: str) -> list[tuple[str, ...]]:
        """The words of each sentence of the split, as written. A whole text is a sentence of one word."""
        return [sentence.words for sentence in self._split(split)]

    def model_words(self, split: str) -> list[tuple[str, ...]]:
        """The words as a model should see them: the PMB's `ice~cream` is `ice cream`, and a lone `~` stays."""
        if not self._description.tilde_is_space:
            return self.sentences(split)
        return [tuple(w.replace("~", " ") if w.strip("~") else w for w in words) for words in self.sentences(split)]

    def labels(self, task: str, split: str) -> NDArray[np.object_]:
        """One class a word, shape (words,). The case of `task` does not matter. A gap is an error."""
        if not all(tags := self.column(task, split)):
            raise gap_fault(task, tags)
        if (classes := len(self._values.get(task_named(self, task), ()))) > limits.CLASSES:
            raise UnprobeError(f"{task} in {self.name} has {classes:,} classes, over the limit of {limits.CLASSES:,}.")
        return tags

    def column(self, name: str, split: str) -> NDArray[np.object_]:
        """As `labels`, for any column: it may hold ids or numbers, and has "" where it has no value."""
        if not has_column(self, name := task_named(self, name)):
            if cause := self._description.unusable.get(names.canonical(name)):
                raise UnprobeError(f"The column {name} of {self.name} {cause}.")
            known = f"Its tasks are {name_some(self.tasks, 60)}." if self.tasks else "It has no labels."
            if self._description.extras:
                known += f" Its other columns are {name_some(self._description.extras, 30)}."
            raise UnprobeError(f"{self.name} has no task {name!r}. {known} {self._description.task_hint}".strip())
        return np.array(self._tags(name, split), dtype=object)

    def sentence_ids(self, split: str) -> NDArray[np.int64]:
        """For each word, the position of its sentence in the split, shape (words,)."""
        lengths = np.array([len(sentence.words) for sentence in self._split(split)], dtype=np.int64)
        return np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the level, words, tags and splits, whatever file they came from."""
        state = hashlib.sha256(self.level.encode())
        for split in self.splits:
            state.update(json.dumps([split, self.sentences(split), self.model_words(split)]).encode())
            if self.level == "span" or self.row_kind == "arc":
                state.update(json.dumps([(each.spans, each.heads) for each in self._split(split)]).encode())
            for task in sorted(self.tasks):
                state.update(json.dumps([task, self._tags(task, split)]).encode())
        return state.hexdigest()

    @cached_property
    def default_tasks(self) -> tuple[str, ...]:
        """The tasks that a study probes when none is named."""
        if {"ccg", "sem"} <= set(self.tasks):
            return ("ccg", "sem")
        if preferred := tuple(task for task in self._description.preferred_tasks if task in self.tasks):
            return preferred
        words = sum(len(sentence.words) for split in self.splits for sentence in self._split(split))
        concepts = []
        for task, values in self._values.items():
            # Values that occur only a few times each identify their rows. A handful of rows cannot show that.
            rows_each = 2 if self.level == "word" or task in names.LABEL else 5
            is_varied = 1 < len(values - {""}) <= min(max(words // rows_each, 20), limits.CLASSES)
            is_of_several = self.level != "word" and names.are_lists_of_labels(values)
            if is_varied and task != self.split_by and names.is_concept(task, values - {""}) and not is_of_several:
                concepts.append(task)
        whole = [task for task in concepts if "" not in self._values[task] or task in names.LABEL]
        return tuple(whole or concepts)

    def summary(self) -> Summary:
        """What `unprobe inspect --json` prints. Counts are over all splits unless they are under "splits"."""
        splits: dict[str, Size] = {
            split: {"sentences": len(self._split(split)), "words": sum(map(len, self.sentences(split)))}
            for split in self.splits
        }
        return {
            "name": self.name,
            "level": self.level,
            "row_kind": self.row_kind,
            "sentences": sum(size["sentences"] for size in splits.values()),
            "words": sum(size["words"] for size in splits.values()),
            "documents": self._description.documents or None,
            "tags": {task: len(values - {""}) for task, values in self._values.items()},
            "default_tasks": list(self.default_tasks),
            "splits": splits,
            "synthetic": self.synthetic,
            "fingerprint": self.fingerprint,
            "notes": list(self.notes),
        }

    @cached_property
    def _values(self) -> dict[str, set[str]]:
        return {task: {tag for split in self.splits for tag in self._tags(task, split)} for task in self.tasks}

    def _split(self, split: str) -> list[Sentence]:
        if split not in self.splits:
            raise UnprobeError(f"There is no split {split!r}. The splits are {name_some(self.splits)}.")
        return self._sentences[split]

    def _tags(self, task: str, split: str) -> list[str]:
        unset = self._description.unset or ""
        return [tag for s in self._split(split) for tag in s.tags.get(task) or [unset] * len(s.words)]


def trimming_notes(corpus: Corpus) -> list[str]:
    trimmed = sum(sentence.untrimmed is not None for split in corpus.splits for sentence in corpus._split(split))
    advice = "Pass --verbatim to keep them as written."
    return (
        [f"Blanks or line breaks were trimmed from the ends of {count(trimmed, 'text')}. {advice}"] if trimmed else []
    )


def as_written(corpus: Corpus) -> Corpus:
    """The corpus with no text trimmed."""
    if not trimming_notes(corpus):
        return corpus
    splits = {
        split: [
            s if s.untrimmed is None else Sentence((s.untrimmed,), s.tags, place=s.place) for s in corpus._split(split)
        ]
        for split in corpus.splits
    }
    return Corpus(corpus.name, corpus._description, splits, corpus._groups)


def with_some_dev(corpus: Corpus) -> Corpus:
    """A study chooses on dev. Where train is too short for the usual tenth, its last sentence serves."""
    train = corpus._split("train")
    if corpus._split("dev") or corpus.split_by or len(train) < FEWEST_TO_SPARE_ONE:
        return corpus
    description, note = corpus._description, "The study takes the last sentence of train as dev."
    description = replace(description, notes=[*description.notes, note], cut_notes=[*description.cut_notes, note])
    splits = {"train": train[:-1], "dev": train[-1:], "test": corpus._split("test")}
    return Corpus(corpus.name, description, splits, corpus._groups)


def divided(corpus: Corpus, kept: np.ndarray, apart: np.ndarray, note: str) -> tuple[Corpus, Corpus]:
    """The `kept` sentences in their splits, with a note, and those set `apart` as a test split by themselves.

    Both masks run through train, dev and test. Sentences keep their groups, and their places in the input.
    """
    every = [(split, sentence) for split in corpus.splits for sentence in corpus._split(split)]

    def part(chosen: np.ndarray, notes: list[str], split: str | None) -> Corpus:
        splits: dict[str, list[Sentence]] = {each: [] for each in corpus.splits}
        for own, sentence in compress(every, chosen):
            splits[split or own].append(sentence)
        groups = groups_in(corpus).in_order(np.flatnonzero(chosen).tolist())
        return Corpus(corpus.name, replace(corpus._description, notes=notes, table=None), splits, groups)

    return part(kept, [*corpus._description.notes, note], None), part(apart, [], "test")


def groups_in(corpus: Corpus) -> Groups:
    """Of the sentences of train, dev and test, in that order."""
    if corpus._groups is None:
        corpus._groups = Groups.of(_every_sentence(corpus), corpus._description)
    return corpus._groups


def _given_as_train(corpus: Corpus) -> list[tuple[str, ...]]:
    """Train, and after it a dev that was cut from it."""
    return corpus.sentences("train") + (corpus.sentences("dev") if corpus._description.dev_is_cut else [])


def copied_from_train(corpus: Corpus) -> np.ndarray:
    """For each test sentence, whether train has a copy of it."""
    copies, train, test = groups_in(corpus).copies, len(_given_as_train(corpus)), len(corpus._split("test"))
    return np.isin(copies[len(copies) - test :], copies[:train])


def copies_in_train(corpus: Corpus, other: Corpus, or_anywhere: bool = False) -> np.ndarray:
    """The same for the sentences of another set."""
    own, theirs = copies_between(corpus, other, or_anywhere)
    return np.isin(theirs, own)


def copies_between(corpus: Corpus, other: Corpus, or_anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
    """A number that copies share, for each sentence of train, or of all splits, and for each of the other set."""
    train = [each for split in SPLITS for each in corpus.sentences(split)] if or_anywhere else _given_as_train(corpus)
    copies = copies_among([*train, *other.sentences("test")], has_text(corpus))
    return copies[: len(train)], copies[len(train) :]


def is_grouped(corpus: Corpus, in_test: bool) -> bool:
    """Whether any sentences, or any of test, are resampled together."""
    numbers = groups_in(corpus).numbers
    numbers = numbers[len(numbers) - len(corpus._split("test")) :] if in_test else numbers
    return len(np.unique(numbers)) < len(numbers)


def has_own_test(corpus: Corpus) -> bool:
    return not corpus._description.test_is_cut


def cut_notes(corpus: Corpus) -> list[str]:
    """Those of its notes that say how it was cut."""
    return corpus._description.cut_notes


def groups_copies(corpus: Corpus) -> bool:
    return corpus._description.groups_copies


def task_named(corpus: Corpus, name: str) -> str:
    """The column as the corpus spells it, given any spelling that a header could have. An unknown one is unchanged."""
    columns = columns_of(corpus)
    alike = (column for column in columns if names.canonical(column) == names.canonical(name))
    return name if name in columns else next(alike, name)


def places_in_input(corpus: Corpus) -> np.ndarray:
    """For each row of train, dev and test in turn, its place among the words or texts of the input, from 0."""
    sentences = (sentence for split in corpus.splits for sentence in corpus._split(split))
    return np.fromiter((at for each in sentences for at in range(each.place, each.place + len(each.words))), np.int64)


def rows_in_input(corpus: Corpus) -> int:
    return corpus._description.rows


def has_text(corpus: Corpus) -> bool:
    return corpus._description.has_text


def is_chat(corpus: Corpus) -> bool:
    return corpus._description.is_chat


def plain_texts(corpus: Corpus, roles: Sequence[str] | None = None) -> list[str]:
    """What each row of every split says: its text, its spans, or its messages, or those with these roles."""
    if corpus.level == "span":
        return [SIDE.join(text[start:stop] for start, stop in spans) for text, spans in spans_in(corpus)]
    if corpus.row_kind == "arc":
        words = [word for split in corpus.splits for sentence in corpus.sentences(split) for word in sentence]
        return [
            SIDE.join([words[at], words[head], str(head - at)]) for at, head in enumerate(heads_in(corpus).tolist())
        ]
    texts = [text for split in corpus.splits for (text,) in corpus.sentences(split)]
    return [words_said(text, roles) for text in texts] if is_chat(corpus) else texts


def _every_sentence(corpus: Corpus) -> list[Sentence]:
    return [sentence for split in corpus.splits for sentence in corpus._split(split)]


def spans_in(corpus: Corpus) -> list[tuple[str, Spans]]:
    """Each row's text, and its spans there."""
    return [(sentence.words[0], sentence.spans) for sentence in _every_sentence(corpus)]


def trees_in(corpus: Corpus) -> np.ndarray:
    """For each word: its position and its head's in the sentence, from 1, and whether it is punctuation.

    There are no columns unless every sentence is a tree.
    """
    sentences = _every_sentence(corpus)
    if not all(each.heads for each in sentences):
        return np.empty((sum(len(each.words) for each in sentences), 0), np.int32)
    words = (
        (position, head, tag == "PUNCT")
        for each in sentences
        for position, head, tag in zip(count_from(1), each.heads or (), each.tags.get("upos") or repeat(""))
    )
    return np.array(list(words), np.int32).reshape(-1, 3)


def require_trees(corpus: Corpus) -> None:
    if not all(each.heads for each in _every_sentence(corpus)):
        raise UnprobeError(corpus._description.no_tree or f"{corpus.name} has no trees. They are read from CoNLL-U.")


def heads_in(corpus: Corpus) -> np.ndarray:
    """For each word, the row of its head. A root has its own."""
    position, head, _ = trees_in(corpus).T
    return np.arange(len(head)) + np.where(head > 0, head - position, 0)


def real_rows(corpus: Corpus) -> np.ndarray | bool:
    """Which rows are of its kind: a root has no head, and so is no arc."""
    return corpus.row_kind != "arc" or trees_in(corpus)[:, 1] > 0


def as_plain(corpus: Corpus) -> Corpus:
    """A corpus of arcs as single words, or one of spans as its distinct texts."""
    description = replace(corpus._description, relation=None, tasks=(), notes=[])
    if corpus.level == "word":
        return Corpus(corpus.name, description, corpus._sentences)
    texts = [Sentence(words, {}) for words in dict.fromkeys(each.words for each in _every_sentence(corpus))]
    return Corpus(corpus.name, replace(description, level="sentence"), {"train": [], "dev": [], "test": texts})


def one_side(corpus: Corpus, side: int) -> Corpus:
    """A corpus of pairs with only the first text of each, or the second."""

    def alone(pair: Sentence) -> Sentence:
        return replace(pair, words=(pair.words[0].split(SIDE)[side],), untrimmed=None)

    splits = {split: list(map(alone, corpus._split(split))) for split in corpus.splits}
    return Corpus(corpus.name, replace(corpus._description, relation=None), splits)


def multi_label_column(corpus: Corpus) -> str | None:
    return corpus._description.multi_label


def has_column(corpus: Corpus, name: str) -> bool:
    """A set that is only scored may have no row with some label of several."""
    is_only_scored = not corpus._split("train")
    return name in columns_of(corpus) or (is_only_scored and is_label_of(multi_label_column(corpus), name))


def class_names(corpus: Corpus, column: str) -> Sequence[str]:
    """In the order of their numbers, if the data set stores its classes as numbers."""
    return corpus._description.class_names.get(column, ())


def table_of(corpus: Corpus) -> Table | None:
    """The one table that an uncut corpus of texts was read from, if there was one."""
    return corpus._description.table


def columns_of(corpus: Corpus) -> tuple[str, ...]:
    """The names that `column` takes."""
    return (*corpus.tasks, *corpus._description.extras)


def assemble(name: str, whole: Part, seed: int = 0, split_by: str | None = None, group_copies: bool = True) -> Corpus:
    """Cut whatever splits are missing."""
    set_aside_withheld_test(whole)
    merge_whole_numbers(whole)
    whole.groups_copies = group_copies and split_by != names.SKIP
    if split_by is not None and split_by != names.SKIP:
        uncut = Corpus(name, whole, {"train": whole.sentences, "dev": [], "test": []})
        with concerning("--split-by"):
            uncut.column(split_by, "dev")  # refuses a name that is no column
        whole.split_by = task_named(uncut, split_by)
        whole.notes += _divided_groups(whole, whole.split_by)
    if set(whole.splits) == set(SPLITS):
        # Nothing is cut, so the search for copies can wait until a study needs it.
        positions, groups = [[at for at, own in enumerate(whole.splits) if own == split] for split in SPLITS], None
    else:
        groups = Groups.of(whole.sentences, whole)
        positions, notes = complete_splits(whole.splits, groups.numbers.tolist(), whole.split_by or "sentence", seed)
        whole.notes += [*notes, *groups.notes]
        whole.cut_notes, whole.test_is_cut = notes, len(set(whole.splits)) == 1 or "test" not in whole.splits
        whole.dev_is_cut = not {"train", "dev"} <= set(whole.splits)
        groups = groups.in_order([at for own in positions for at in own])
    whole.notes += _lists_of_labels(whole)
    splits = {split: [whole.sentences[at] for at in own] for split, own in zip(SPLITS, positions, strict=True)}
    return Corpus(name, replace(whole, sentences=[], splits=[], table=None), splits, groups)


def _lists_of_labels(whole: Part) -> list[str]:
    tasks = whole.tasks if whole.level != "word" else ()
    return [
        f"Does {task} hold several labels a row? It is no default task. --multi-label {task} makes a task of each "
        f"label, and --tasks {task} takes each combination as a class."
        for task in tasks
        if task != whole.split_by
        if names.are_lists_of_labels({sentence.tags.get(task, [""])[0] for sentence in whole.sentences})
    ]


def _divided_groups(whole: Part, column: str) -> list[str]:
    values = column_groups(whole.sentences, column)
    splits_of = Counter(value for value, _ in dict.fromkeys(zip(values, whole.splits, strict=True)))
    if not (shared := [value for value, splits in splits_of.items() if splits > 1]):
        return []
    divided = f"{count(len(shared), 'value')} of {column}"
    return [f"The corpus's own splits were kept, though they divide {divided}, against --split-by."]
