"""The vectors of the baselines, which are kept in the cache beside the model's."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from unprobe.activations.cache import activations_root
from unprobe.activations.generated import cached_layer
from unprobe.activations.stored import Activations, split_sizes
from unprobe.corpus.corpus import Corpus, as_plain, heads_in, is_chat, one_side, plain_texts
from unprobe.corpus.relations import SIDE, has_two_parts
from unprobe.corpus.words import WORD
from unprobe.errors import UnprobeError
from unprobe.execution import Progress, in_stage
from unprobe.linalg.rows import spans
from unprobe.measure.cells import TEST
from unprobe.measure.rows import Rows
from unprobe.measure.sources import DEPENDENT, INDEPENDENT, PARTS, SECOND, UNTRAINED, WORDS
from unprobe.measure.workspace import Subject, Workspace
from unprobe.models.encoding.encoder import untrained_twin
from unprobe.models.encoding.relations import picking, side_by_side

CODE_LENGTH = 4.16
"""Beside noise of 1 in each direction. With this, a hundred or so tags are read about as well as they are in BERT."""


def cache_needed(subject: Subject, layers: Sequence[int], seed: int, tokens: bool = False) -> int:
    """The most bytes that the subject's baselines add to the cache, for pooled vectors or for `tokens`."""
    corpus, needed = subject.corpus, 0
    if not tokens and (given := subject.given_baselines):
        needed += sum(each.at_every(layers).disk_needed(corpus, layers) for each in given.values())
    if UNTRAINED in subject.baselines and UNTRAINED not in subject.given_baselines:
        twin, others = untrained_twin(subject.encoder, seed), (other.corpus for other in subject.other_sets.values())
        needed += sum(twin.disk_needed(each, layers, tokens=tokens) for each in (corpus, *others))
    if tokens:
        rows = sum(map(len, _words_in(_texts_of(subject)))) if WORDS in subject.baselines else 0
    else:
        rows = len({WORDS, INDEPENDENT} & set(subject.baselines)) * sum(split_sizes(corpus).values())
        needed += sum(subject.encoder.disk_needed(part, layers) for part in _parts_of(subject).values())
    return needed + rows * subject.width_at(max(layers)) * np.float32().itemsize


def baseline_activations(
    workspace: Workspace, tasks: Sequence[str], layers: Sequence[int], seed: int, executor: Executor | None,
    progress: Progress, tokens: bool = False,
) -> tuple[dict[tuple[str, str], Activations], list[str]]:  # fmt: skip
    """By their source and set, and a note if the untrained model gives none.

    Only that and the random word vectors have `tokens`.
    """
    subject, labels, notes = workspace.subject, workspace.labels, []
    found: dict[tuple[str, str], Activations] = {}
    corpus, width, root = subject.corpus, subject.width_at(max(layers)), activations_root(subject.machine.cache)
    if UNTRAINED in subject.baselines and UNTRAINED not in subject.given_baselines:
        encode = partial(untrained_twin(subject.encoder, seed).encode, layers=layers, tokens=tokens, executor=executor)
        try:
            untrained = {(UNTRAINED, TEST): encode(corpus, progress=in_stage(progress, "untrained"))}
            for name, other in subject.other_sets.items():
                untrained[UNTRAINED, name] = encode(other.corpus, progress=in_stage(progress, f"{name}, untrained"))
            found |= untrained
        except UnprobeError as refusal:
            notes.append(f"The findings are not compared with an untrained model, which failed: {refusal}")

    def at_every_layer(
        name: str, settings: list[object], blocks: Iterable[np.ndarray], lengths: np.ndarray | None = None
    ) -> Activations:
        file = cached_layer(root, corpus, width, name, settings, blocks, lengths=lengths)
        files = dict.fromkeys(layers, replace(file, unit_width=subject.unit_width))
        return Activations(files, split_sizes(corpus), corpus.fingerprint)

    if WORDS in subject.baselines and has_two_parts(corpus.row_kind) and not width % 2:
        blocks = side_by_side(*_two_parts(corpus, labels, width // 2, seed))
        found[WORDS, TEST] = at_every_layer("random word vectors", [seed], blocks)
    elif WORDS in subject.baselines:
        texts = _texts_of(subject) if corpus.level != "word" else None
        settings: list[object] = [seed, *(["messages", subject.model_spec.roles] if is_chat(corpus) else [])]
        if tokens and texts:
            words = _words_in(texts)
            lengths, blocks = np.array(list(map(len, words))), each_words_vector(words, width, seed)
            found[WORDS, TEST] = at_every_layer("random word vectors", [*settings, "tokens"], blocks, lengths)
        else:
            found[WORDS, TEST] = at_every_layer(
                "random word vectors", settings, word_vectors(texts, labels, width, seed)
            )
    if tokens:
        return found, notes
    for name, part in _parts_of(subject).items():
        encoded = subject.encoder.encode(part, layers, executor=executor, progress=in_stage(progress, name))
        found[name, TEST] = encoded
    if INDEPENDENT in subject.baselines:
        planted = [task for task in tasks if labels.classes[task]]
        settings = [seed, *planted]
        if labels.key != corpus.fingerprint:
            settings.append(labels.key)
        codes = independent_codes(labels, planted, width, seed)
        found[INDEPENDENT, TEST] = at_every_layer("independent codes", settings, codes)
    for name, given in subject.given_baselines.items():
        found[name, TEST] = given.at_every(layers).stored(corpus, layers, root)
    return found, notes


def _parts_of(subject: Subject) -> dict[str, Corpus]:
    corpus, wanted = subject.corpus, [name for name in subject.baselines if name in PARTS]
    return {name: as_plain(corpus) if name == DEPENDENT else one_side(corpus, int(name == SECOND)) for name in wanted}


def _two_parts(corpus: Corpus, labels: Rows, width: int, seed: int) -> tuple[list[sparse.csr_array], np.ndarray]:
    """The weights of each part of a row over the word types, and a vector for each type."""
    if corpus.level == "word":
        types = labels.word_types
        parts = [picking(own[:, None], types.max() + 1) for own in (types, types[heads_in(corpus)])]
    else:
        shares = word_shares(side for text in plain_texts(corpus) for side in text.split(SIDE))
        parts = [shares[::2], shares[1::2]]
    return parts, _table_of(parts[0].shape[1], width, seed)


def _texts_of(subject: Subject) -> list[str]:
    return plain_texts(subject.corpus, subject.model_spec.roles)


def _words_in(texts: Iterable[str]) -> list[list[str]]:
    return [WORD.findall(text.lower().replace(SIDE, " ")) or [""] for text in texts]


def _types_of(words: list[list[str]]) -> np.ndarray:
    return pd.factorize(np.array([word for own in words for word in own], dtype=object))[0]


def _table_of(types: int, width: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).standard_normal((types, width), np.float32)


def word_shares(texts: Iterable[str]) -> sparse.csr_array:
    """The share of each text's words that are of each type, shape (texts, types)."""
    words = _words_in(texts)
    rows = np.repeat(np.arange(len(words)), list(map(len, words)))
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, _types_of(words))), dtype=np.float32)


def word_vectors(texts: list[str] | None, labels: Rows, width: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of rows: a standard normal vector for each word type. A whole text gets the mean of its words'."""
    if texts is None:
        rows = np.arange(len(labels.word_types))
        shares = sparse.csr_array((np.ones(len(rows)), (rows, labels.word_types)), dtype=np.float32)
    else:
        shares = word_shares(texts)
    table = _table_of(shares.shape[1], width, seed)
    for block in spans(shares.shape[0]):
        yield shares[block] @ table


def each_words_vector(words: list[list[str]], width: int, seed: int) -> Iterator[np.ndarray]:
    """The same vectors, unpooled."""
    types = _types_of(words)
    table = _table_of(types.max() + 1, width, seed)
    yield from (table[types[block]] for block in spans(len(types)))


def independent_codes(labels: Rows, tasks: Sequence[str], width: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of rows: for each task a random vector for the row's tag, and standard normal noise, all added."""
    generator, scale = np.random.default_rng([seed, 2]), CODE_LENGTH / width**0.5
    codes = {task: scale * generator.standard_normal((len(labels.classes[task]), width), np.float32) for task in tasks}
    # A row with no label gets no code.
    codes = {task: np.pad(code, ((0, 1), (0, 0))) for task, code in codes.items()}
    for block in spans(int(labels.sizes.sum())):
        noise = generator.standard_normal((block.stop - block.start, width), np.float32)
        yield noise + sum(code[labels.column(task)[block]] for task, code in codes.items())
