"""The vectors of spans and of arcs, which are pooled from those of their texts' tokens or their sentences' words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from unprobe.corpus.corpus import Corpus, as_plain, heads_in, places_in_input, spans_in
from unprobe.errors import UnprobeError
from unprobe.linalg.rows import spans
from unprobe.models.tokens.inputs import Inputs


def is_relation(corpus: Corpus) -> bool:
    return corpus.row_kind in ("span", "pair of spans", "arc")


@dataclass(frozen=True)
class Relations:
    """`inputs` are those of a corpus of spans or of arcs."""

    inputs: Inputs

    @property
    def base(self) -> Inputs:
        """What the model encodes: the words, or each token of each distinct text."""
        corpus = self.inputs.corpus
        return replace(self.inputs, corpus=as_plain(corpus), each_token=corpus.level == "span")

    def parts(self, base: Inputs) -> list[sparse.csr_array]:
        """For each part of a row's vector, its weights over the rows of `base`."""
        corpus = self.inputs.corpus
        if corpus.level == "word":
            words = np.arange(len(heads := heads_in(corpus)))
            return [picking(own[:, None], len(words)) for own in (words, heads)]
        texts, counts = [text for (text,) in base.sentences], base.row_counts
        offsets = dict(zip(texts, base.token_offsets(), strict=True))
        starts, chosen = dict(zip(texts, (np.cumsum(counts) - counts).tolist(), strict=True)), []
        taken = {"first": slice(1), "last": slice(-1, None)}.get(self.inputs.spec.pooling, slice(None))
        for (text, own), place in zip(spans_in(corpus), places_in_input(corpus), strict=True):
            where = f"{corpus.name}, row {place + 1}"
            if (places := offsets[text]) is None:
                raise UnprobeError(f"{where}: the tokenizer does not say which characters each of its tokens is from.")
            inside = [np.flatnonzero((places[:, 0] < stop) & (places[:, 1] > start)) for start, stop in own]
            if not all(map(len, inside)):
                raise UnprobeError(f"{where}: a span covers no token of this model.")
            chosen.append([starts[text] + tokens[taken] for tokens in inside])
        return [picking(part, int(counts.sum())) for part in zip(*chosen, strict=True)]


def picking(chosen: Sequence[np.ndarray] | np.ndarray, total: int) -> sparse.csr_array:
    """Each row gives the mean of its chosen rows, of that total."""
    sizes = np.array(list(map(len, chosen)))
    weights = np.repeat(1 / sizes, sizes).astype(np.float32)
    return sparse.csr_array((weights, np.concatenate(chosen), np.r_[0, np.cumsum(sizes)]), shape=(len(sizes), total))


def side_by_side(parts: Sequence[sparse.csr_array], X: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of rows. Only the rows of X that a block needs are read."""

    def pooled(weights: sparse.csr_array) -> np.ndarray:
        needed = np.unique(weights.indices)
        return weights[:, needed] @ X[needed].astype(np.float32)

    return (np.hstack([pooled(part[rows]) for part in parts]) for rows in spans(parts[0].shape[0]))
