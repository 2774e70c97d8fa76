"""Finding the texts that are copies of each other, but for case, spacing, punctuation or a few words.

Near copies are found by weighted MinHash and confirmed by their Dice similarity. Words weigh by their inverse document
frequency, so that a template counts for nothing.
"""

import unicodedata
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import regex
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from unprobe.corpus.words import UNSPACED

SIMILARITIES = (0.5, 0.5, 0.65, 0.8, 0.9)
"""What a near copy must reach. Texts that it chains into a template's family are compared again at the next."""

LARGEST_SHARE, FEW_WORDS = 0.1, 4
"""A group has at most this share of the texts. Unless it is small, they are within a few words of a single text."""

SMALL_SHARE, SMALL_SIZES = 0.02, (4, 20)
"""A small group has this share of the texts, within these bounds. To keep one together by mistake costs little."""

FEW_TEXTS = 3
"""What two copies share must be as rare as a word that only this many texts have."""

HASH_ORDERS, HASHES_PER_ORDER = 24, 3
"""Texts are sorted by that many hashes, that many times, and each is compared only with the next."""

PAIRS_AT_ONCE = 100_000

_UNSPACED_RUN = regex.compile(f"{UNSPACED}+")


def copy_groups(texts: Sequence[str]) -> np.ndarray:
    """A number for each text, which its copies share. The groups do not depend on the order of the texts."""
    of_text, distinct = _numbered(texts)
    bare = _without_punctuation(distinct)
    spellings = [own.replace(" ", "") or text for own, text in zip(bare, distinct, strict=True)]
    of_spelling, _ = _numbered(spellings)
    # Where so many texts differ only in punctuation, as strings of brackets do, that is their content.
    is_content = np.bincount(of_spelling)[of_spelling] > max(SMALL_SIZES[1], LARGEST_SHARE * len(distinct))
    first_spelt = np.unique(of_spelling, return_index=True)[1]
    groups = _near_copies(_word_matrix([bare[at] for at in first_spelt]))[of_spelling]
    return _numbered(np.where(is_content, -1 - np.arange(len(distinct)), groups))[0][of_text]


def joined_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups that divide no group of either. Each array has a number from 0 for every text."""
    offset = first.max() + 1
    return _components(first, second + offset, offset + second.max() + 1)[first]


def _numbered(values: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's position among the distinct ones, and those, sorted."""
    if isinstance(values, np.ndarray):
        distinct, positions = np.unique(values, return_inverse=True)
        return positions, distinct
    numbers = {value: number for number, value in enumerate(sorted(set(values)))}
    return np.fromiter(map(numbers.__getitem__, values), np.int64, len(values)), np.array(list(numbers), dtype=object)


def _components(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _without_punctuation(texts: np.ndarray) -> list[str]:
    """In one case and one Unicode form. A symbol, such as an emoji, becomes a word."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    replacements = {}
    for character in set("".join(folded)):
        kind = unicodedata.category(character)[0]
        replacements[ord(character)] = character if kind in "LNM" else f" {character} " if kind == "S" else " "
    return [text.translate(replacements) for text in folded]


def _as_bigrams(run: regex.Match[str]) -> str:
    """In a script with no spaces, each two adjacent characters stand for a word."""
    bigrams = " ".join(map("".join, pairwise(run[0])))
    return f" {bigrams or run[0]} "


def _word_matrix(texts: list[str]) -> sparse.csr_array:
    """Which words each text has, shape (texts, words)."""
    words = [set((text if text.isascii() else _UNSPACED_RUN.sub(_as_bigrams, text)).split()) for text in texts]
    columns, vocabulary = _numbered(list(chain.from_iterable(words)))
    starts = np.cumsum([0, *map(len, words)])
    matrix = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(len(words), len(vocabulary)))
    return matrix.sorted_indices()


def _near_copies(words: sparse.csr_array) -> np.ndarray:
    count = words.shape[0]
    rarities = np.log(count / np.bincount(words.indices))
    groups, pending = np.arange(count), np.flatnonzero(np.diff(words.indptr))
    families, links = np.zeros(len(pending), np.int64), _candidates(words[pending], rarities)
    for similarity in SIMILARITIES:
        if not len(pending):
            break
        own = words[pending]
        links = links[:, _are_alike(own, links, families, rarities, similarity, np.log(count / FEW_TEXTS))]
        families = _components(links[0], links[1], len(pending))
        is_settled = _are_copies(own, families, rarities, count)[families]
        groups[pending[is_settled]] = groups.max() + 1 + families[is_settled]
        renumbered = np.cumsum(~is_settled) - 1
        pending, families, links = (
            pending[~is_settled],
            families[~is_settled],
            renumbered[links[:, ~is_settled[links[0]]]],
        )
    return groups


def _by_family(words: sparse.csr_array, families: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each stored entry: its family, a number for its word in that family, and the share there that have it."""
    import pandas as pd  # slow to load, and `--help` comes through this module

    family = np.repeat(families, np.diff(words.indptr))
    column, _ = pd.factorize(family * words.shape[1] + words.indices)
    return family, column, np.bincount(column)[column] / np.bincount(families)[family]


def _are_alike(
    words: sparse.csr_array,
    pairs: np.ndarray,
    families: np.ndarray,
    rarities: np.ndarray,
    similarity: float,
    least_evidence: float,
) -> np.ndarray:
    """Which pairs of texts are near copies. Words weigh by their rarity in the text's own family."""
    _, column, share = _by_family(words, families)
    own = sparse.csr_array((words.data, column, words.indptr))
    weights, evidence = np.zeros((2, own.shape[1]))
    weights[column], evidence[column] = -np.log(share), rarities[words.indices]
    sizes, totals = np.diff(own.indptr), own @ weights

    are_alike = np.zeros(pairs.shape[1], bool)
    for start in range(0, len(are_alike), PAIRS_AT_ONCE):
        first, second = pairs[:, start : start + PAIRS_AT_ONCE]
        shared = own[first].multiply(own[second])
        are_alike[start : start + PAIRS_AT_ONCE] = (
            (2 * (shared @ weights) > similarity * (totals[first] + totals[second]))
            & (2 * np.diff(shared.indptr) > similarity * (sizes[first] + sizes[second]))
            & (shared @ evidence >= least_evidence)
        )
    return are_alike


def _candidates(words: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """Shape (2, pairs). Two texts have one hash with a chance that is the share of their weight that is common."""
    # NumPy promises that this generator's stream never changes, so neither does a corpus's cut.
    generator, count = np.random.RandomState(0), words.shape[0]

    def min_hashes() -> np.ndarray:
        arrivals = (generator.exponential(size=len(weights)) / (weights + 1e-9)).astype(np.float32)
        return np.minimum.reduceat(arrivals[words.indices], words.indptr[:-1])

    pairs = []
    for _ in range(HASH_ORDERS):
        hashes = [min_hashes() for _ in range(HASHES_PER_ORDER)]
        order = np.lexsort(hashes)
        share_one = np.diff(hashes[-1][order]) == 0
        pairs.append(order[:-1][share_one] * count + order[1:][share_one])
    # On millions of numbers, a sort is several times as fast as np.unique's hashing.
    ordered = np.sort(np.concatenate(pairs))
    return np.stack(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count))


def _are_copies(words: sparse.csr_array, families: np.ndarray, rarities: np.ndarray, count: int) -> np.ndarray:
    """For each family, whether it is one text's copies, and not the many fillings of a template."""
    sizes, (family, _, share) = np.bincount(families), _by_family(words, families)
    is_common, weights = share > 0.5, rarities[words.indices]
    own_words = np.bincount(family, ~is_common) / sizes
    is_mostly_common = np.bincount(family, weights * is_common) > np.bincount(family, weights * ~is_common)
    is_small = sizes <= np.clip(SMALL_SHARE * count, *SMALL_SIZES)
    return is_small | ((sizes <= LARGEST_SHARE * count) & (own_words <= FEW_WORDS) & is_mostly_common)
