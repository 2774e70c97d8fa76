"""What in a corpus would make a probe's score misleading."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from unprobe.corpus.corpus import Corpus
from unprobe.corpus.wording import count, name_some


def spelling_warnings(task: str, tags: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for tag in sorted(set(tags)):
        spellings[unicodedata.normalize("NFKC", tag).casefold().removesuffix(".0").removesuffix(".")].append(tag)
    alike = [" / ".join(group) for group in spellings.values() if len(group) > 1]
    return (
        [f"{task}: tags that differ only in spelling count as different classes ({name_some(alike)})."] if alike else []
    )


def corpus_warnings(corpus: Corpus, tasks: Iterable[str]) -> list[str]:
    """Plain sentences on unseen tags, rare tags, near-identical tags and test sentences that train also holds."""
    unit = "word" if corpus.level == "word" else "text"
    found = []
    for task in tasks:
        train, test = Counter(corpus.labels(task, "train")), Counter(corpus.labels(task, "test"))
        if unseen := [tag for tag, _ in test.most_common() if tag not in train]:
            wrong = count(sum(test[tag] for tag in unseen), f"test {unit}")
            found.append(
                f"{task}: {count(len(unseen), 'test tag')} absent from train ({name_some(unseen)}); "
                f"{wrong} scored as wrong."
            )
        if single := sorted(tag for tag, examples in train.items() if examples == 1):
            found.append(f"{task}: {count(len(single), 'tag')} with only 1 training example ({name_some(single)}).")
        found += spelling_warnings(task, {*train, *test})
    seen = set(corpus.sentences("train"))
    if repeated := [" ".join(words) for words in corpus.sentences("test") if words in seen]:
        verb = "occurs" if len(repeated) == 1 else "occur"
        examples = name_some(map(repr, dict.fromkeys(repeated)), 3)
        found.append(f"{count(len(repeated), 'test sentence')} also {verb} in train ({examples}).")
    return found
