"""The generated corpus."""

from collections import defaultdict
from functools import cache

from corpus.contents import tagged, total, words

from unprobe.corpus.demo import demo_corpus
from unprobe.selection.checks import corpus_warnings


@cache
def parse(category):
    """An atom, or (result, slash, argument)."""
    depth = 0
    for position in reversed(range(len(category))):
        depth += {")": 1, "(": -1}.get(category[position], 0)
        if depth == 0 and category[position] in "/\\":
            return parse(category[:position]), category[position], parse(category[position + 1 :])
    return parse(category[1:-1]) if category.startswith("(") else category


@cache
def derive(categories):
    """Everything that forward and backward application make of a sequence."""
    if len(categories) == 1:
        return {parse(categories[0])}
    results = set()
    for cut in range(1, len(categories)):
        left, right = derive(categories[:cut]), derive(categories[cut:])
        for functors, slash, arguments in ((left, "/", right), (right, "\\", left)):
            results |= {f[0] for f in functors if isinstance(f, tuple) and f[1] == slash and f[2] in arguments}
    return results


def test_every_sentence_derives_s():
    assert derive((r"S\NP", "NP")) == set()
    for sentence in tagged(demo_corpus(), "ccg"):
        assert "S" in derive(tuple(category for _, category in sentence)), sentence


def test_size_and_splits():
    corpus = demo_corpus()
    assert (corpus.name, corpus.synthetic, corpus.default_tasks) == ("demo", True, ("ccg", "sem"))
    assert 10_500 <= total(corpus)[1] <= 12_000
    assert all(15 <= classes <= 25 for classes in corpus.summary()["tags"].values())
    assert len(set(words(corpus))) == len(words(corpus))
    assert corpus_warnings(corpus, corpus.tasks) == []
    assert corpus.fingerprint == demo_corpus().fingerprint


def test_no_column_is_a_function_of_another():
    rows = [row for sentence in tagged(demo_corpus(), "ccg", "sem") for row in sentence]
    for given, other in ((0, 1), (0, 2), (1, 2), (2, 1)):
        seen = defaultdict(set)
        for row in rows:
            seen[row[given]].add(row[other])
        assert sum(len(seen[row[given]]) > 1 for row in rows) > 0.1 * len(rows)
