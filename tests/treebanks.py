"""Random trees, as CoNLL-U, with vectors whose squared distances are the trees'."""

import numpy as np

WIDTH, MOST_WORDS = 24, 11
WORDS = [first + second for first in "bcdefghijklmnopq" for second in "aeiou"]


def random_heads(sentences, seed=0):
    generator, trees = np.random.default_rng(seed), []
    for length in generator.integers(5, MOST_WORDS + 1, sentences):
        order, heads = generator.permutation(length), np.zeros(length, int)
        for at in range(1, length):
            heads[order[at]] = order[generator.integers(at)] + 1
        trees.append(heads.tolist())
    return trees


def tree_vectors(trees, seed=0):
    """Each edge of a sentence is a step along an axis of its own. The other columns are loud noise."""
    generator, blocks = np.random.default_rng(seed), []
    for heads in trees:
        X = np.zeros((len(heads), WIDTH), np.float32)
        for word in range(len(heads)):
            above = word
            while heads[above]:
                X[word, above], above = 1, heads[above] - 1
        X[:, MOST_WORDS:] = generator.normal(size=(len(heads), WIDTH - MOST_WORDS))
        blocks.append(X)
    return np.concatenate(blocks)


def write_conllu(path, trees, seed=0, **columns):
    """`columns` has an array for upos, xpos or deprel, with a tag for every word. By default they are random."""
    generator, total, lines = np.random.default_rng(seed), sum(map(len, trees)), []
    tags = {name: columns.get(name, generator.choice(["x", "y"], total)) for name in ("upos", "xpos", "deprel")}
    rows = zip(generator.choice(WORDS, total), tags["upos"], tags["xpos"], tags["deprel"], strict=True)
    for heads in trees:
        for position, (head, (word, upos, xpos, deprel)) in enumerate(zip(heads, rows, strict=False), 1):
            lines.append(f"{position}\t{word}\t_\t{upos}\t{xpos}\t_\t{head}\t{deprel}\t_\t_")
        lines.append("")
    path.write_text("\n".join(lines) + "\n")
    return path
