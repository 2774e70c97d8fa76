"""Corpora: reading them from files or Python data, downloading them, and adding CCG tags."""

from unprobe.corpus.corpus import Corpus
from unprobe.corpus.reading import read_corpus

__all__ = ["Corpus", "read_corpus"]
