"""The vectors of the references, which are kept in the cache beside the model's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from unprobe.activations.cache import activations_root
from unprobe.activations.generated import cache_generated
from unprobe.activations.stored import Activations
from unprobe.analyses.base import Subject
from unprobe.analyses.labels import Labels
from unprobe.analyses.sources import INDEPENDENT, UNTRAINED, WORDS
from unprobe.corpus import Corpus
from unprobe.corpus.words import WORD
from unprobe.errors import UnprobeError
from unprobe.execution import Progress, in_stage
from unprobe.linalg.rows import spans
from unprobe.models.encoding.encoder import untrained_twin

CODE_LENGTH = 4.16
"""Beside noise of 1 in each direction. With this, a hundred or so tags are read about as well as they are in BERT."""


class References:
    def __init__(self, subject: Subject, tasks: Sequence[str], layers: Sequence[int], seed: int) -> None:
        self._subject, self._tasks, self._layers, self._seed = subject, tasks, layers, seed

    def cache_needed(self, labels: Labels, others: Mapping[str, Corpus]) -> int:
        twin = untrained_twin(self._subject.encoder, self._seed)
        untrained = sum(twin.disk_needed(corpus, self._layers) for corpus in (self._subject.corpus, *others.values()))
        return untrained + 2 * int(labels.sizes.sum()) * self._subject.encoder.width * np.float32().itemsize

    def encode(
        self, labels: Labels, others: Mapping[str, Corpus], executor: Executor | None, progress: Progress
    ) -> tuple[dict[str, Activations], dict[str, Activations], list[str]]:
        """The corpus's vectors by source, the untrained model's of the `others`, and a note if it gives none."""
        encoder, corpus, seed = self._subject.encoder, self._subject.corpus, self._seed
        found, elsewhere, notes = {}, {}, []
        encode = partial(untrained_twin(encoder, seed).encode, layers=self._layers, executor=executor)
        try:
            own = encode(corpus, progress=in_stage(progress, "untrained"))
            for name, other in others.items():
                elsewhere[name] = encode(other, progress=in_stage(progress, f"{name}, untrained"))
            found[UNTRAINED] = own
        except UnprobeError as refusal:
            notes.append(f"The findings are not compared with an untrained model, which failed: {refusal}")
        words = word_vectors(corpus, labels, encoder.width, seed)
        planted = [task for task in self._tasks if labels.classes[task]]
        codes = independent_codes(labels, planted, encoder.width, seed)
        settings: list[object] = [seed, *planted, *[labels.key] * (labels.key != corpus.fingerprint)]
        cached = partial(cache_generated, activations_root(self._subject.machine.cache), corpus, encoder.width)
        found[WORDS] = cached("random word vectors", [seed], words)
        found[INDEPENDENT] = cached("independent codes", settings, codes)
        return found, elsewhere, notes


def word_shares(texts: Iterable[str]) -> sparse.csr_array:
    """The share of each text's words that are of each type, shape (texts, types)."""
    words = [WORD.findall(text.lower()) or [""] for text in texts]
    rows = np.repeat(np.arange(len(words)), list(map(len, words)))
    types = pd.factorize(np.array([word for own in words for word in own], dtype=object))[0]
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, types)), dtype=np.float32)


def word_vectors(corpus: Corpus, labels: Labels, width: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of rows: a standard normal vector for each word type. A whole text gets the mean of its words'."""
    if corpus.level == "word":
        rows = np.arange(len(labels.word_types))
        shares = sparse.csr_array((np.ones(len(rows)), (rows, labels.word_types)), dtype=np.float32)
    else:
        shares = word_shares(text for split in corpus.splits for (text,) in corpus.sentences(split))
    table = np.random.default_rng([seed, 1]).standard_normal((shares.shape[1], width), np.float32)
    for block in spans(shares.shape[0]):
        yield shares[block] @ table


def independent_codes(labels: Labels, tasks: Sequence[str], width: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of rows: for each task a random vector for the row's tag, and standard normal noise, all added."""
    generator, scale = np.random.default_rng([seed, 2]), CODE_LENGTH / width**0.5
    codes = {task: scale * generator.standard_normal((len(labels.classes[task]), width), np.float32) for task in tasks}
    # A row with no label gets no code.
    codes = {task: np.pad(code, ((0, 1), (0, 0))) for task, code in codes.items()}
    for block in spans(int(labels.sizes.sum())):
        noise = generator.standard_normal((block.stop - block.start, width), np.float32)
        yield noise + sum(code[labels.column(task)[block]] for task, code in codes.items())
