"""A corpus as plain values, whichever splits its sentences fell into."""


def words(corpus):
    return [sentence for split in corpus.splits for sentence in corpus.sentences(split)]


def tags(corpus, task):
    return [tag for split in corpus.splits for tag in corpus.labels(task, split)]


def tagged(corpus, *tasks):
    """Sorted sentences, each a list of (word, tag, ...) rows."""
    rows = zip((w for s in words(corpus) for w in s), *(tags(corpus, task) for task in tasks), strict=True)
    return sorted([next(rows) for _ in sentence] for sentence in words(corpus))


def sizes(corpus):
    return [(size["sentences"], size["words"]) for size in corpus.summary()["splits"].values()]


def total(corpus):
    return corpus.summary()["sentences"], corpus.summary()["words"]
