"""Flaws of published corpora: a test split without its answers, empty rows, and one number spelt two ways."""

from dataclasses import replace

from unprobe.corpus import names
from unprobe.corpus.folders import without_values
from unprobe.corpus.part import Part
from unprobe.corpus.wording import count
from unprobe.errors import UnprobeError

_WITHHELD = {"", "-1"}


def set_aside_withheld_test(whole: Part) -> None:
    """Benchmarks publish their test texts with no labels, or with -1 for each."""
    is_test = [split == "test" for split in whole.splits]
    if all(is_test) or not any(is_test):
        return

    def values(task: str, of_test: bool) -> set[str]:
        chosen = (each for each, own in zip(whole.sentences, is_test, strict=True) if own == of_test)
        return {tag for sentence in chosen for tag in sentence.tags.get(task, ())}

    def is_withheld(task: str) -> bool:
        found = values(task, of_test=True)
        return len(found) == 1 and found <= _WITHHELD and not found & values(task, of_test=False)

    withheld = list(filter(is_withheld, whole.tasks))
    if withheld and set(names.labels_among(whole.tasks)) <= set(withheld):
        whole.notes.append(f"The test split has no {withheld[0]}, so its {sum(is_test):,} rows were set aside.")
        whole.sentences = [each for each, own in zip(whole.sentences, is_test, strict=True) if not own]
        whole.splits = [split for split in whole.splits if split != "test"]


def account_for_empty_texts(whole: Part, may_skip: bool) -> None:
    if whole.empty_texts and not may_skip:
        raise UnprobeError(f"{whole.empty_texts[0]} Fill it in, or delete the row. --ignore-label '' leaves it out.")
    if whole.empty_texts:
        first = without_values(whole.empty_texts[0])
        whole.notes.append(f"Left out {count(len(whole.empty_texts), 'row')} with no text. The first: {first}")


def merge_whole_numbers(whole: Part) -> None:
    """pandas writes 1 as 1.0 in any file that has a gap in that column. Where a column has both, they are one."""
    for column in (*whole.tasks, *whole.extras):
        values = {tag for sentence in whole.sentences for tag in sentence.tags.get(column, ())}
        plain = {value: bare for value in values if (bare := names.whole_number(value)) != value}
        if not values.isdisjoint(plain.values()):
            for at, sentence in enumerate(whole.sentences):
                if not plain.keys().isdisjoint(tags := sentence.tags.get(column, ())):
                    merged = [plain.get(tag, tag) for tag in tags]
                    whole.sentences[at] = replace(sentence, tags={**sentence.tags, column: merged})
