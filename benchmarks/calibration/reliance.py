"""Amnesic probing of meaningless concepts, which no model can rely on as concepts."""

import numpy as np

from unprobe import open_run, read_corpus, run_study


def with_meaningless_concepts(corpus, task, count, seed=0):
    """The corpus with `task` and `count` more columns, each a random tag for each word type at the task's frequencies.

    They are drawn with no knowledge of how placebos are, as a user would draw them.
    """
    generator, train_tags = np.random.default_rng(seed), corpus.labels(task, "train")
    words = sorted({word for split in corpus.splits for sentence in corpus.sentences(split) for word in sentence})
    concepts = {
        f"meaningless{number}": dict(zip(words, generator.choice(train_tags, len(words)), strict=True))
        for number in range(count)
    }

    def records(split):
        tags = iter(corpus.labels(task, split))
        for sentence in corpus.sentences(split):
            invented = {name: [tag_of[word] for word in sentence] for name, tag_of in concepts.items()}
            yield {"tokens": list(sentence), task: [next(tags) for _ in sentence], **invented}

    return read_corpus({split: list(records(split)) for split in corpus.splits}), list(concepts)


def amnesic_table(model, corpus, task, count, folder, **settings):
    corpus, meaningless = with_meaningless_concepts(corpus, task, count)
    amnesic = {"concepts": [task, *meaningless], "seeds": [0], "recovery": False, "scrub": False, **settings}
    run_study({"model": {"name": model}, "tasks": [task], "probing": False, "amnesic": amnesic}, folder, corpus=corpus)
    return open_run(folder).table("amnesic")


def relied_on(table):
    return set(table.query("verdict == 'relies'")["erased"])
