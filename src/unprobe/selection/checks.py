"""What in a corpus's labels would make a probe's score misleading."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import regex

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import copied_from_train, spans_in
from unprobe.corpus.names import is_number
from unprobe.corpus.wording import count, name_some
from unprobe.selection.rows import by_split, selected_in
from unprobe.selection.spec import Selection

NO_LABEL = ("_", "O", "-100")
"""What CoNLL-U, BIO tags and transformers write for a word that has none."""
MOST_NUMBERED_CLASSES = 10
"""More numbers than this may well be a quantity, such as an age, and not the names of classes."""
MOST_INSIDE_WORDS = 0.05
"""A few spans do divide a word, as in "cannot". More suggest that the offsets were counted in another way."""


def class_warnings(task: str, tags: Collection[str]) -> Iterator[str]:
    """Of a task's labels, one a row."""
    counts, spellings = Counter(tags), defaultdict(list)
    for tag in sorted(counts):
        spellings[unicodedata.normalize("NFKC", tag).casefold().removesuffix(".0").removesuffix(".")].append(tag)
    if alike := [" / ".join(group) for group in spellings.values() if len(group) > 1]:
        yield f"{task}: tags that differ only in spelling count as different classes ({name_some(alike)})."
    for tag in (tag for tag in NO_LABEL if counts[tag] > len(tags) / 2):
        yield (
            f"{task}: {tag} is {counts[tag] / len(tags):.0%} of its labels, so scores mostly show whether a row has "
            f"any {task}. --ignore-label {tag} leaves those rows out."
        )
    if len(counts) > MOST_NUMBERED_CLASSES and all(map(is_number, counts)):
        yield (
            f"{task}: its {len(counts):,} different numbers are taken as that many classes. "
            f"If it is a quantity, pass --numeric {task}."
        )


def corpus_warnings(
    corpus: Corpus, tasks: Sequence[str], selection: Selection | None = None, of_its_split: bool = True
) -> list[str]:
    """Plain sentences on tags that are unseen, rare or no labels, and on test sentences with a copy in train."""
    selected, unit = selected_in(corpus, selection or Selection()), corpus.row_kind
    found = selected.idle_labels(tasks, f" in {corpus.name}")
    for task in (task for task in tasks if not selected.is_numeric(task)):
        tags, kept = selected.column(task), selected.kept(task)
        train, _, test = (own[rows] for own, rows in zip(by_split(corpus, tags), by_split(corpus, kept), strict=True))
        found += [*(_rare_tags(task, train, test, unit) if of_its_split else ()), *class_warnings(task, tags[kept])]
    if gaps := [task for task in corpus.tasks if task not in tasks and not all(selected.column(task))]:
        found.append(f"Columns that have gaps, and are not used: {name_some(gaps, 20)}.")
    found += _spans_inside_words(corpus) if corpus.level == "span" else ()
    if of_its_split and (has_copy := copied_from_train(corpus)).any():
        noun, verb = (
            "test sentence" if corpus.level == "word" else "test text",
            "has" if has_copy.sum() == 1 else "have",
        )
        found.append(
            f"{count(int(has_copy.sum()), noun)} of {len(has_copy):,} {verb} a copy or a near copy in train. "
            "Every verdict must also hold without them."
        )
    return found


def _spans_inside_words(corpus: Corpus) -> Iterator[str]:
    """Scripts with no case mostly have no blanks between words either, and are passed over."""
    spans = [(text, *span) for text, own in spans_in(corpus) for span in own]
    # Offsets, and not the text there: a warning goes into the report, which holds no corpus text.
    cut = [
        f"{start} to {stop}"
        for text, start, stop in spans
        if any(at and regex.match(r"\p{Cased}{2}", text[at - 1 : at + 1]) for at in (start, stop))
    ]
    if len(cut) > MOST_INSIDE_WORDS * len(spans):
        yield (
            f"{len(cut):,} of {len(spans):,} spans begin or end inside a word, such as one from {cut[0]}. Offsets "
            "count characters, not bytes or words, and the end is the first character after the span."
        )


def _rare_tags(task: str, train_tags: Iterable[str], test_tags: Iterable[str], unit: str) -> Iterator[str]:
    train, test = Counter(train_tags), Counter(test_tags)
    if unseen := [tag for tag, _ in test.most_common() if tag not in train]:
        wrong = count(sum(test[tag] for tag in unseen), f"test {unit}")
        absent = f"{count(len(unseen), 'test tag')} absent from train ({name_some(unseen)})"
        yield f"{task}: {absent}; {wrong} scored as wrong."
    if single := sorted(tag for tag, examples in train.items() if examples == 1):
        yield f"{task}: {count(len(single), 'tag')} with only 1 training example ({name_some(single)})."
