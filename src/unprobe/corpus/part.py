"""What a reader returns: tagged sentences, not yet divided into splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from unprobe.corpus import limits
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError


@dataclass(frozen=True, slots=True)
class Sentence:
    words: tuple[str, ...]
    tags: Mapping[str, Sequence[str]]
    untrimmed: str | None = None  # a whole text as it was written, if that had blanks round it


@dataclass
class Part:
    name: str
    tasks: tuple[str, ...] = ()
    level: str = "word"
    sentences: list[Sentence] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # one a sentence, where the file itself assigns them
    notes: list[str] = field(default_factory=list)
    documents: int = 0
    tilde_is_space: bool = False
    preferred_tasks: tuple[str, ...] = ()
    unset: str | None = None  # the tag that means "no value", in formats whose tasks vary from word to word
    task_hint: str = ""  # added to the error for an unknown task

    def add(
        self, where: str, words: Sequence[str], tags: Mapping[str, Sequence[str]], untrimmed: str | None = None
    ) -> None:
        """Every sentence of every format comes through here, so that none can be misaligned."""
        if not words:
            raise UnprobeError(f"{where}: a sentence with no words.")
        check_length(where, len(words))
        for task, values in tags.items():
            if len(values) != len(words):
                raise UnprobeError(f"{where}: {count(len(words), 'token')} but {count(len(values), 'tag')} in {task}.")
            if not all(values):
                raise UnprobeError(f"{where}: word {list(values).index('') + 1} of the sentence has no {task} tag.")
        self.sentences.append(Sentence(tuple(words), tags, untrimmed))


def check_length(where: str, words: int) -> None:
    if words > limits.SENTENCE_WORDS:
        raise UnprobeError(
            f"{where}: a sentence longer than the limit of {limits.SENTENCE_WORDS:,} words. "
            "Are the marks between sentences missing?"
        )


def describe_together(parts: Sequence[Part]) -> Part:
    """Check that the parts are of one kind, and return what they share, without sentences."""
    first = parts[0]
    for part in parts:
        if not part.sentences:
            raise UnprobeError(" ".join([f"{part.name} holds no sentences.", *part.notes]))
        if (part.level, part.tilde_is_space, part.unset) != (first.level, first.tilde_is_space, first.unset):
            raise UnprobeError(f"{first.name} and {part.name} are not in the same format.")
        if part.unset is None and set(part.tasks) != set(first.tasks):
            raise UnprobeError(
                f"{first.name} has the labels ({name_some(first.tasks, 20)}) "
                f"but {part.name} has ({name_some(part.tasks, 20)})."
            )
    tasks = tuple(dict.fromkeys(task for part in parts for task in part.tasks))
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if first.unset is not None:
        notes += [
            f"{part.name} has no {task}, so all its words have the tag {first.unset}."
            for part in parts
            for task in first.preferred_tasks
            if task in tasks and task not in part.tasks
        ]
    return replace(first, tasks=tasks, sentences=[], splits=[], notes=notes, documents=sum(p.documents for p in parts))
