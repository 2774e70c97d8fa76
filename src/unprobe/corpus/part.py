"""What a reader returns: tagged sentences, not yet divided into splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from unprobe.corpus import names
from unprobe.corpus.limits import check_length
from unprobe.corpus.relations import RowKind, Spans
from unprobe.corpus.table import Table
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError


@dataclass(frozen=True, slots=True)
class Sentence:
    words: tuple[str, ...]
    tags: Mapping[str, Sequence[str]]
    untrimmed: str | None = None  # a whole text as it was written, if that had blanks round it
    place: int = 0  # of its first word, or of the text, among all those of the input
    spans: Spans = ()  # of a whole text, if the row is of those
    heads: tuple[int, ...] | None = None  # of its words, from 1, if they are a tree


@dataclass
class Part:
    name: str
    tasks: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # further columns, such as ids, that are used only when they are named
    level: str = "word"
    relation: RowKind | None = None  # if a row is neither a single word nor a single text
    multi_label: str | None = None  # the column whose labels are each a task
    no_tree: str = ""  # where the first sentence is whose heads are no tree
    sentences: list[Sentence] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # one a sentence, where the file itself assigns them
    notes: list[str] = field(default_factory=list)
    documents: int = 0
    rows: int = 0  # the words or texts of the input, with any that were left out
    has_text: bool = True  # if not, each "text" is a key that copies of its vectors share
    tilde_is_space: bool = False
    is_chat: bool = False  # each text is a list of messages, in JSON
    is_synthetic: bool = False
    split_by: str | None = None
    groups_copies: bool = True
    dev_is_cut: bool = False  # from what the user gave for training
    test_is_cut: bool = False
    cut_notes: list[str] = field(default_factory=list)  # those of the notes that say how
    preferred_tasks: tuple[str, ...] = ()
    unset: str | None = None  # the tag that means "no value", in formats whose tasks vary from word to word
    task_hint: str = ""  # added to the error for an unknown task
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # in the order of their stored numbers
    unusable: Mapping[str, str] = field(default_factory=dict)  # why each of these columns cannot be a task
    empty_texts: list[str] = field(default_factory=list)  # where the rows are that were left out for having no text
    table: Table | None = None  # as it was read, where each of its rows is one text

    def add(
        self,
        where: str,
        words: Sequence[str],
        tags: Mapping[str, Sequence[str]],
        untrimmed: str | None = None,
        spans: Spans = (),
    ) -> None:
        """Every sentence of every format comes through here, so that none can be misaligned."""
        if not words:
            raise UnprobeError(f"{where}: a sentence with no words.")
        check_length(where, len(words))
        for task, values in tags.items():
            if len(values) != len(words):
                raise UnprobeError(f"{where}: {count(len(words), 'token')} but {count(len(values), 'tag')} in {task}.")
        self.sentences.append(Sentence(tuple(words), tags, untrimmed, self.rows, spans))
        self.rows += len(words)

    def label_all(self, task: str, value: str) -> None:
        self.tasks, self.table = (*self.tasks, task), None
        self.sentences = [replace(each, tags={**each.tags, task: [value] * len(each.words)}) for each in self.sentences]

    def add_in_document(self, where: str, words: Sequence[str], tags: Mapping[str, Sequence[str]]) -> None:
        """With the column `doc`, once a format that marks its documents has begun one."""
        document = {"doc": [f"{self.name} #{self.documents}"] * len(words)} if self.documents else {}
        self.extras = tuple(name for name in document if name not in tags)
        self.add(where, words, {**document, **tags})


def joined(parts: Sequence[tuple[str | None, Part]]) -> Part:
    """Parts of one kind as one. Each comes with the split that its name claims, if any."""
    _mark_withheld_labels(parts)
    first = parts[0][1]
    tasks = tuple(dict.fromkeys(task for _, part in parts for task in part.tasks))
    whole = replace(first, tasks=tasks, sentences=[], splits=[], notes=[], empty_texts=[], documents=0, rows=0)
    whole.table = first.table if len(parts) == 1 else None
    for claimed, part in parts:
        _check_alike(first, part)
        if claimed and len(parts) > 1 and (others := sorted(set(part.splits) - {claimed})):
            raise UnprobeError(f"{part.name} is named as {claimed}, but its split column says {name_some(others)}.")
        whole.sentences += (
            [replace(each, place=whole.rows + each.place) for each in part.sentences] if whole.rows else part.sentences
        )
        whole.rows += part.rows
        whole.splits += part.splits or [claimed or "train"] * len(part.sentences)
        whole.extras += tuple(name for name in part.extras if name not in (*tasks, *whole.extras))
        whole.documents += part.documents
        whole.no_tree = whole.no_tree or part.no_tree
        whole.notes += part.notes
        whole.empty_texts += part.empty_texts
        for task in (task for task in first.preferred_tasks if task in tasks and task not in part.tasks):
            whole.notes.append(f"{part.name} has no {task}, so all its words have the tag {first.unset}.")
    whole.notes = list(dict.fromkeys(whole.notes))
    return whole


def _mark_withheld_labels(parts: Sequence[tuple[str | None, Part]]) -> None:
    """A test file may lack the column of labels altogether."""
    labels = names.labels_among({task: None for claimed, part in parts if claimed != "test" for task in part.tasks})
    for claimed, part in parts:
        if claimed == "test" and part.unset is None and set(labels).isdisjoint((*part.tasks, *part.extras)):
            for task in labels:
                part.label_all(task, "")


def _check_alike(first: Part, part: Part) -> None:
    if not part.sentences:
        raise UnprobeError(" ".join([f"{part.name} holds no sentences.", *part.notes]))
    if any(
        getattr(part, kind) != getattr(first, kind)
        for kind in ("level", "tilde_is_space", "is_chat", "unset", "has_text")
    ):
        raise UnprobeError(f"{first.name} and {part.name} are not in the same format.")
    if part.unset is None and (set(part.tasks) ^ set(first.tasks)) - {*part.extras, *first.extras}:
        ours, theirs = name_some(first.tasks, 20), name_some(part.tasks, 20)
        raise UnprobeError(f"{first.name} has the labels ({ours}) but {part.name} has ({theirs}).")
    if bool(part.splits) != bool(first.splits):
        raise UnprobeError(f"Only one of {first.name} and {part.name} has a split column.")
